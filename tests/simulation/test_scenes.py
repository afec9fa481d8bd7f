import numpy as np
import pytest
import rasterio
from builders import run

from sar_aircraft.datasets.simulator import simulate_scene, write_simulated_set
from sar_aircraft.errors import UserError
from sar_aircraft.labels.class_names import AIRCRAFT_TYPES
from sar_aircraft.labels.formats import read_labels
from sar_aircraft.simulation.aircraft import random_airframe
from sar_aircraft.simulation.airport import simulate_airport
from sar_aircraft.simulation.formation import Radar, Site, heading
from sar_aircraft.simulation.sea import simulate_sea
from sar_aircraft.simulation.ships import Hull, add_ship
from sar_aircraft.simulation.storage import degraded_picture
from sar_aircraft.simulation.town import simulate_town
from sar_aircraft.structures.boxes import box_sizes


def test_aircraft_are_bright_where_their_boxes_say():
    image, objects = simulate_scene(np.random.default_rng(0), 320, 6)
    assert len(objects) == 6
    for found in objects:
        x1, y1, x2, y2 = map(int, found.box)
        assert np.quantile(image[y1:y2, x1:x2], 0.97) > 2.5 * np.median(image)


def test_a_written_set_reads_back_and_is_never_written_over(scenes):
    samples = read_labels(scenes).splits["train"]
    assert [bool(sample.objects) for sample in samples] == [True] * 9 + [False]
    with pytest.raises(UserError, match="not empty"):
        write_simulated_set(scenes, 1)


@pytest.mark.parametrize(("simulate", "metres"), [(simulate_airport, 1.0), (simulate_sea, 10.0)])
def test_a_seed_gives_the_same_scene(simulate, metres):
    first, again, other = (simulate(np.random.default_rng(seed), 192, metres) for seed in (3, 3, 4))
    np.testing.assert_array_equal(first.amplitude, again.amplitude)
    assert first.objects == again.objects
    assert np.isfinite(first.amplitude).all()
    assert not np.array_equal(first.amplitude[0], other.amplitude[0])


def test_types_and_boxes_follow_the_labels_of_sar_aircraft_1_0():
    rng = np.random.default_rng(0)
    names = [random_airframe(rng).name for _ in range(5000)]
    counts = np.array([2645, 2557, 3730, 1187, 309, 1771, 4264])
    shares = [names.count(name) / len(names) for name in AIRCRAFT_TYPES]
    assert shares == pytest.approx(counts / counts.sum(), abs=0.02)
    scenes = (simulate_airport(rng, 192, 2.0) for _ in range(20))
    boxes = np.array([each.box for scene in scenes for each in scene.objects if each.is_clear])
    # That set's median box is 81 px at 0.5 m.
    assert 2 * np.median(box_sizes(boxes)) == pytest.approx(40.5, rel=0.1)


def test_a_ships_image_has_its_hulls_length_axis_and_brightness():
    site = Site(np.random.default_rng(1), Radar(1, 2, 2, incidence=80, looks=3), 256)
    add_ship(site, Hull(128 + 128j, heading(0.5), 160, 24), 30, is_moored=True)
    image = site.intensity()
    rows, columns = np.nonzero(image > 100)
    in_its_frame = (columns - 128 + 1j * (rows - 128)) / heading(0.5)
    assert np.ptp(np.quantile(in_its_frame.real, [0.002, 0.998])) == pytest.approx(160, abs=10)
    assert np.ptp(np.quantile(in_its_frame.imag, [0.01, 0.99])) == pytest.approx(26, abs=5)
    assert 10 * np.log10(image.sum() / (160 * 24)) == pytest.approx(30, abs=3)


def test_the_command_writes_each_kind_of_scene(tmp_path, capsys):
    small = ("--images", 3, "--size", 256)
    assert run("data", "simulate", tmp_path / "sea", "--scene", "sea", *small) == 0
    ships = [o for s in read_labels(tmp_path / "sea").samples for o in s.objects]
    assert {each.name for each in ships} == {"ship"}
    airport = ("--scene", "airport", "--resolution", 2)
    assert run("data", "simulate", tmp_path / "a.tif", *airport, "--size", 1031) == 0
    with rasterio.open(tmp_path / "a.tif") as file:
        assert (file.res, file.shape, file.read().min() > 0) == ((2, 2), (1031, 1031), True)
    assert run("data", "simulate", tmp_path / "b", "--scene", "sea", "--resolution", 90) != 0
    assert "take 0.5 to 40 m" in capsys.readouterr().err


@pytest.mark.parametrize("seed", range(3))
def test_a_town_has_bright_things_and_no_label(seed):
    scene = simulate_town(np.random.default_rng(seed), 256, 0.2)
    assert not scene.objects
    assert scene.amplitude.max() > 8 * np.median(scene.amplitude) > 0


@pytest.mark.parametrize("seed", range(6))
def test_a_degraded_picture_loses_its_speckle_and_keeps_its_ship(seed):
    rng = np.random.default_rng(seed)
    pixels = rng.rayleigh(20, (96, 96)).astype(np.uint8)
    pixels[40:56, 30:70] = 255
    degraded = degraded_picture(rng, pixels)
    assert degraded[:30].std() < 0.7 * pixels[:30].std()
    rows, columns = (degraded > 140).nonzero()
    assert (rows.min(), rows.max(), columns.min(), columns.max()) == (40, 55, 30, 69)
