import numpy as np
import pytest
from builders import write_raster

from sar_aircraft.imagery import scene as scene_module
from sar_aircraft.imagery.radiometry import Radiometry
from sar_aircraft.imagery.scene import Scene, resized

PIXELS = np.random.default_rng(0).rayleigh(300, (600, 450)).astype(np.uint16)


@pytest.fixture(autouse=True)
def as_if_large(monkeypatch):
    monkeypatch.setattr(scene_module, "_WHOLE_PIXELS", 0)
    monkeypatch.setattr(scene_module, "_STRIP_PIXELS", 20_000)


@pytest.mark.parametrize("factor", [1, 2 / 3, 1 / 3])
@pytest.mark.parametrize("layout", [{}, {"tiled": True, "blockxsize": 64, "blockysize": 112}])
def test_strips_add_up_to_the_whole_scene_resized(layout, factor, tmp_path):
    size = round(450 * factor), round(600 * factor)
    with Scene(write_raster(tmp_path / "a.tif", PIXELS, compress="deflate", **layout), 1) as scene:
        strips = list(scene.strips(*size))
        whole = np.rint(np.minimum(PIXELS / scene.radiometry.white, 1) * 255).astype(np.uint8)
    assert len(strips) > 3
    assert np.abs(np.concatenate(strips) - resized(whole, *size).astype(int)).max() <= 1


def test_data_that_the_sample_misses_is_still_measured():
    image = np.zeros((3000, 3000), np.uint16)
    image[:150, :150] = PIXELS[:150, :150]
    white = Scene(image, 1).radiometry.white
    assert white == pytest.approx(5 * PIXELS.mean(), rel=0.05)


@pytest.mark.parametrize("fill", [-9999, -99, 0])
def test_an_untagged_border_among_decibels_is_no_data(fill):
    decibels = np.pad(20 * np.log10(PIXELS / 5000 + 1e-4), 200, constant_values=fill)
    scene = Scene(decibels, 1)
    image = np.concatenate(list(scene.strips(scene.width, scene.height)))
    assert scene.radiometry.kind == "db"
    assert not image[:200].any()
    assert image[200:-200, 200:-200].mean() == pytest.approx(255 / 5, rel=0.02)


@pytest.mark.parametrize("bands", [1, 2, 3])
@pytest.mark.parametrize("nodata", [None, 0, 700])
def test_16_bit_amplitude_gives_the_bytes_that_its_floats_do(bands, nodata):
    values = np.random.default_rng(0).integers(0, 1200, (bands, 200, 300), np.uint16)
    values[:, 0, 0] = 65535
    radiometry = Radiometry("amplitude", nodata, 1, 913.0)
    expected = radiometry.to_bytes(values.astype(np.float32))
    np.testing.assert_array_equal(radiometry.to_bytes(values), expected)
