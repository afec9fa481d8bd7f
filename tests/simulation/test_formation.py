"""Image formation against radar theory."""

import numpy as np
import pytest
from scipy import stats

from sar_aircraft.simulation import land
from sar_aircraft.simulation.formation import Radar, Site, rectangle

MIDDLE = 128.5 + 128.5j


def site_with(seed=0, side=256, **radar):
    settings = {"pixel_size": 1, "range_resolution": 2, "azimuth_resolution": 2} | radar
    return Site(np.random.default_rng(seed), Radar(**settings), side)


def point_response(decibels=100, **radar):
    site = site_with(**radar)
    site.points(MIDDLE * site.radar.pixel_size, decibels)
    return site.intensity()


def half_power_width(profile):
    fine = np.interp(np.arange(0, len(profile), 0.01), np.arange(len(profile)), profile)
    return (fine > fine.max() / 2).sum() / 100


# Widths in resolution cells and first side lobes, as Harris (1978) tabulates them.
@pytest.mark.parametrize(
    ("weighting", "width", "side_lobe"), [(1, 0.89, -13.3), (0.54, 1.30, -42.7)]
)
def test_a_point_has_the_main_lobe_and_side_lobes_of_its_window(weighting, width, side_lobe):
    image = point_response(range_resolution=10, azimuth_resolution=5, weighting=weighting)
    assert np.unravel_index(image.argmax(), image.shape) == (128, 128)
    assert half_power_width(image[128]) == pytest.approx(10 * width, rel=0.05)
    assert half_power_width(image[:, 128]) == pytest.approx(5 * width, rel=0.05)
    beyond = image[128, 128 + (10 if weighting == 1 else 21) :]
    assert 10 * np.log10(beyond.max() / image.max()) == pytest.approx(side_lobe, abs=1.2)


def test_the_look_direction_turns_the_response():
    sizes = {"range_resolution": 10, "azimuth_resolution": 4}
    east, south = point_response(**sizes), point_response(**sizes, look=1j)
    np.testing.assert_allclose(south / south.max(), east.T / east.max(), atol=1e-3)


@pytest.mark.parametrize("pixel_size", [0.5, 2])
def test_a_points_peak_is_its_cross_section_over_the_cell_whatever_the_pixel_size(pixel_size):
    radar = {"pixel_size": pixel_size, "range_resolution": 4, "azimuth_resolution": 5}
    peak = point_response(80, weighting=1, **radar).max()
    assert peak == pytest.approx(1e8 / 20, rel=0.08)


def test_defocus_spreads_a_point_along_the_track_and_keeps_its_energy():
    sharp, blurred = point_response(), point_response(defocus=12)
    assert blurred.sum() == pytest.approx(sharp.sum(), rel=0.01)
    assert half_power_width(blurred[:, 128]) > 3 * half_power_width(sharp[:, 128])
    assert half_power_width(blurred[128]) == pytest.approx(half_power_width(sharp[128]), rel=0.02)


@pytest.mark.parametrize("looks", [1, 3])
def test_speckle_is_gamma_distributed_about_the_ground_and_the_noise_floor(looks):
    site = site_with(looks=looks)
    site.ground[:] = 4
    apart = site.intensity()[::4, ::4].ravel()
    assert stats.kstest(apart, stats.gamma(looks, scale=5 / looks).cdf).pvalue > 0.01


@pytest.mark.parametrize("looks", [4.4, 25])
def test_many_looks_give_their_equivalent_number(looks):
    image = site_with(looks=looks).intensity()
    assert image.mean() ** 2 / image.var() == pytest.approx(looks, rel=0.1)
    assert image.mean() == pytest.approx(1, rel=0.05)


def test_speckle_is_correlated_as_the_square_of_the_point_response():
    image = site_with(side=512, range_resolution=4, weighting=1).intensity()
    for lag in (1, 2, 4):
        measured = np.corrcoef(image[:, lag:].ravel(), image[:, :-lag].ravel())[0, 1]
        assert measured == pytest.approx(np.sinc(lag / 4) ** 2, abs=0.02)


def test_what_is_high_leans_towards_the_radar_and_shades_the_ground_behind_it():
    radar = Radar(1, 2, 2, look=1j, incidence=30)
    assert radar.layover(10) == pytest.approx(-17.32j, abs=0.01)
    assert radar.shadow(10) == pytest.approx(5.774j, abs=0.01)
    site = site_with(incidence=45)
    site.ground[:] = 100
    land.building(site, MIDDLE, 1, 40, 40, 20)
    assert site.ground[128, 149] == 0
    assert site.ground[128, 106] not in (0, 100)
    assert site.values_at(site.ground, rectangle(MIDDLE, 1, 40, 50)).min() == 100
