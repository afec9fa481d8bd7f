import cv2
import numpy as np
import pytest
import rasterio
from builders import write_raster
from PIL import Image

from sar_aircraft.datasets.simulator import simulate_scene
from sar_aircraft.errors import UserError
from sar_aircraft.imagery.filters import lee_filter, log_scale
from sar_aircraft.imagery.model_input import ModelInput, is_grey
from sar_aircraft.imagery.scene_ref import SceneRef

GREY = ModelInput(channels=1, scale=1)
SCENE = simulate_scene(np.random.default_rng(0), 160, 3)[0]
FLOAT = SCENE.astype(np.float32)
PHASES = np.exp(1j * np.random.default_rng(0).uniform(0, 6.28, SCENE.shape))


@pytest.mark.parametrize(
    "stored",
    [
        SCENE,
        np.stack([SCENE] * 3),
        SCENE.astype(np.uint16) * 90,
        SCENE.astype(np.int16),
        FLOAT / 255,
        FLOAT / 10,
        FLOAT * 3e4,
        20 * np.log10(FLOAT),
        20 * np.log10(FLOAT / 40),
        20 * np.log10(FLOAT / 900),
        (FLOAT * PHASES).astype(np.complex64),
    ],
    ids=lambda stored: f"{stored.dtype}-{np.abs(stored).max():.0f}",
)
def test_one_scene_reads_alike_however_it_is_stored(stored, tmp_path):
    image = GREY.load(write_raster(tmp_path / "scene.tif", stored))
    assert np.abs(image - FLOAT).max() <= 1


def test_power_is_read_as_told(tmp_path):
    image = GREY.load(SceneRef(write_raster(tmp_path / "scene.tif", FLOAT**2), "power"))
    assert np.abs(image - FLOAT).max() <= 1


@pytest.mark.parametrize(("border", "nodata"), [(np.nan, None), (0, None), (-99, -99), (9e9, 9e9)])
def test_a_border_of_no_data_changes_nothing(border, nodata, tmp_path):
    stored = np.pad(FLOAT, 80, constant_values=border)
    image = GREY.load(write_raster(tmp_path / "scene.tif", stored, nodata=nodata))
    np.testing.assert_array_equal(image, np.pad(SCENE, 80))


def test_packed_decibels_are_unpacked(tmp_path):
    packed = np.rint(2000 * np.log10(FLOAT)).astype(np.uint16) + 1
    path = write_raster(tmp_path / "scene.tif", np.pad(packed, 40), nodata=0)
    with rasterio.open(path, "r+") as file:
        file.scales, file.offsets = [0.01], [-50]
    assert np.abs(GREY.load(path) - np.pad(FLOAT, 40)).max() <= 1


def test_a_transparent_border_is_no_data(tmp_path):
    layers = np.pad(SCENE, 40, constant_values=255), np.pad(np.full_like(SCENE, 255), 40)
    Image.fromarray(np.dstack(layers)).save(tmp_path / "scene.png")
    np.testing.assert_array_equal(GREY.load(tmp_path / "scene.png"), np.pad(SCENE, 40))


def test_a_few_very_bright_points_do_not_darken_the_scene(tmp_path):
    stored = np.random.default_rng(0).rayleigh(50, (200, 200)).astype(np.uint16)
    stored[0, :6] = 3000
    assert GREY.load(write_raster(tmp_path / "scene.tif", stored)).mean() == pytest.approx(
        255 / 20, abs=0.5
    )


def test_palette_and_alpha_pictures_give_their_colours(tmp_path):
    reversed_palette = Image.fromarray(255 - SCENE).convert("P")
    reversed_palette.putpalette([255 - level for level in range(256) for _ in range(3)])
    reversed_palette.save(tmp_path / "palette.png")
    Image.fromarray(SCENE).convert("RGBA").save(tmp_path / "alpha.png")
    for name in ("palette.png", "alpha.png"):
        np.testing.assert_array_equal(GREY.load(tmp_path / name), SCENE)
        assert is_grey(tmp_path / name)


def test_colour_comes_in_rgb_order(tmp_path):
    colours = np.pad([[(255, 100, 20)]], ((0, 7), (0, 7), (0, 0)), constant_values=30)
    Image.fromarray(colours.astype(np.uint8)).save(tmp_path / "colour.png")
    assert ModelInput(size=64).load(tmp_path / "colour.png")[0, 0].tolist() == [255, 100, 20]
    assert not is_grey(tmp_path / "colour.png")


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
def test_a_file_cut_short_is_refused(suffix, tmp_path):
    content = cv2.imencode(suffix, SCENE)[1]
    content[: len(content) // 2].tofile(path := tmp_path / f"cut{suffix}")
    with pytest.raises(UserError, match=rf"cut\{suffix}: .*cut short"):
        GREY.load(path)


def test_lee_filter_follows_its_formula():
    filtered = lee_filter(SCENE, 5)
    for y, x in np.random.default_rng(0).integers(2, 158, (300, 2)):
        window = SCENE[y - 2 : y + 3, x - 2 : x + 3].astype(float)
        weight = max(0, 1 - 0.5227**2 * window.mean() ** 2 / window.var())
        expected = window.mean() + weight * (SCENE[y, x] - window.mean())
        assert filtered[y, x] == pytest.approx(expected, abs=0.6)


def test_log_scale_keeps_the_ends_and_lifts_the_dark():
    assert log_scale(np.array([[0, 16, 255]], np.uint8)).tolist() == [[0, 62, 255]]
