"""Pixels against their local clutter."""

import numpy as np
import pytest
import rasterio
from scipy import stats

from sar_aircraft.errors import UserError
from sar_aircraft.imagery import clutter, scene
from sar_aircraft.imagery.model_input import ModelInput
from sar_aircraft.imagery.scene import Scene
from sar_aircraft.imagery.scene_ref import SceneRef, Window

LOCAL = ModelInput(1, scale=1, gain="local")


def sea(height=700, width=900, seed=0):
    """The power of four looks, with a ship 25 dB above it."""
    power = np.random.default_rng(seed).gamma(4, 1e-3 / 4, (height, width)).astype(np.float32)
    power[100:104, 100:120] = 10**-0.5
    return power


def deviations(pixels):
    return (pixels.astype(float) - clutter.CLUTTER_BYTE) / clutter.BYTES_A_DEVIATION


def test_a_pixel_is_its_logarithms_distance_from_the_median_in_deviations():
    median, above = np.log(stats.gamma(4, scale=1e-3 / 4).ppf([0.5, 0.75]))
    expected = (np.log(sea()) - median) / ((above - median) / stats.norm.ppf(0.75))
    found = deviations(LOCAL.load(sea()))
    assert found[100:104, 100:120].mean() == pytest.approx(expected[100, 100], rel=0.15)
    assert np.median(np.abs(found - expected)) < 0.2
    assert found.min() == pytest.approx(-2, abs=0.13)


def test_amplitude_power_and_decibels_give_the_same_bytes_unasked():
    forms = (np.sqrt(sea()), 1e4 * sea(), 10 * np.log10(sea()))
    first, *others = (LOCAL.load(values).astype(int) for values in forms)
    assert all(np.abs(each - first).max() <= 1 for each in others)
    assert "--values" not in Scene(sea(), 1, cell=LOCAL.cell()).values_text


@pytest.mark.parametrize("beside", [0.2, 0, np.nan])
def test_land_or_no_data_beside_the_sea_leaves_its_ships_as_they_were(beside):
    coast = sea()
    coast[:, 200:] *= beside / 1e-3
    alone, with_land = (
        deviations(LOCAL.load(SceneRef(each, "power")))[100:104, 100:120] for each in (sea(), coast)
    )
    assert with_land.mean() == pytest.approx(alone.mean(), rel=0.1)
    assert LOCAL.load(SceneRef(coast, "power"))[:, 200:].any() == (beside > 0)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_a_ship_in_a_sea_that_is_clipped_to_black_stands_out(dtype):
    pixels = np.zeros((300, 300), dtype)
    pixels[100:104, 100:120] = 200
    assert deviations(LOCAL.load(SceneRef(pixels, "amplitude")))[101, 110] > 6


def test_a_ship_that_one_polarisation_shows_keeps_its_contrast():
    rough = np.random.default_rng(1).gamma(4, 0.1, (700, 900)).astype(np.float32)
    both = LOCAL.load(SceneRef(np.stack([rough, sea()]), "power", [1, 2]))
    np.testing.assert_array_equal(both[100:104, 100:120], LOCAL.load(sea())[100:104, 100:120])


@pytest.mark.parametrize("layout", [{}, {"tiled": True}])
def test_strips_windows_and_areas_give_the_pixels_of_the_whole(tmp_path, monkeypatch, layout):
    power = sea(1500, 1100) * np.geomspace(1, 300, 1500, dtype=np.float32)[:, None]
    whole = LOCAL.load(SceneRef(power, "power"))
    with rasterio.open(
        tmp_path / "a.tif", "w", "GTiff", 1100, 1500, 1, dtype="float32", **layout
    ) as f:
        f.write(power, 1)
    monkeypatch.setattr(scene, "_WHOLE_PIXELS", 0)
    monkeypatch.setattr(scene, "_STRIP_PIXELS", 50_000)
    monkeypatch.setattr(clutter, "_BATCH_PIXELS", 0)
    np.testing.assert_array_equal(LOCAL.load(SceneRef(tmp_path / "a.tif", "power")), whole)
    part = np.s_[707:900, 333:500]
    window = SceneRef(tmp_path / "a.tif", "power", window=Window(333, 707, 167, 193))
    np.testing.assert_array_equal(LOCAL.load(window), whole[part])
    with Scene(SceneRef(tmp_path / "a.tif", "power"), 1, cell=LOCAL.cell()) as opened:
        opened.windows = np.array([[333, 707, 500, 900], [1000, 1400, 1100, 1500]])
        np.testing.assert_array_equal(np.vstack([*opened.strips(1100, 1500)])[part], whole[part])


def test_settings_that_need_one_gain_are_refused():
    with pytest.raises(UserError, match="does not go with"):
        ModelInput(1, scale=1, log_scale=True, gain="local")
