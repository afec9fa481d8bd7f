"""Hulls, calibrated scores and what counts as a ship, from a back end that gives known boxes."""

import numpy as np
import pytest
import rasterio
from pyproj import Geod, Transformer

from sar_aircraft import Detector
from sar_aircraft.imagery.model_input import ModelInput
from sar_aircraft.labels.class_names import ship_classes
from sar_aircraft.metadata import Coverage, ModelMetadata
from sar_aircraft.structures.boxes import Detections
from sar_aircraft.structures.calibration import calibrated, least_estimate

SEA = np.random.default_rng(0).integers(1, 40, (256, 256), np.uint8)
BOX = [100, 100, 140, 130]  # Its diagonal is 50 px.
# A hull of 25 x 5 px that points 30 degrees below the x axis.
CODE = [np.log(25 / 50), np.log(5 / 50), np.cos(np.pi / 3), np.sin(np.pi / 3)]


def detector(boxes=(BOX,), scores=(0.6,), classes=("ship",), **fields):
    def backend(_, min_score):
        codes = np.tile(CODE, (len(boxes), 1))
        return Detections.above(np.float32(scores)[:, None], np.array(boxes), min_score, codes)

    vars(backend).update(name="known", screen=None, streams=1)
    facts = ModelInput(1, scale=1, gain="local"), Coverage(1, 256, 200), 0.5
    return Detector(ModelMetadata(classes, *facts, hulls=True, **fields), backend)


def test_sizes_are_the_hulls_and_not_the_boxes():
    (row,) = detector().detect(SEA, resolution=10)
    assert (row["length_m"], row["width_m"]) == (250, 50)
    assert [row[key] for key in ("x1", "y1", "x2", "y2")] == BOX


@pytest.mark.parametrize("box", [BOX, [105, 95, 135, 135]])
def test_on_a_map_length_and_bearing_are_those_of_the_geodesic(tmp_path, box):
    grid = rasterio.Affine(10, 0, 300_000, 0, -10, 7_000_000) @ rasterio.Affine.rotation(20)
    with rasterio.open(tmp_path / "a.tif", "w", "GTiff", 256, 256, 1, 32633, grid, "uint8") as file:
        file.write(SEA, 1)
    (row,) = detector([box]).detect(tmp_path / "a.tif")
    ends = (120, 115) + np.outer([-12.5, 12.5], [np.cos(np.pi / 6), np.sin(np.pi / 6)])
    to_lonlat = Transformer.from_crs(32633, 4326, always_xy=True).transform
    bow, stern = (to_lonlat(*grid @ tuple(end)) for end in ends)
    bearing, _, length = Geod(ellps="WGS84").inv(*bow, *stern)
    assert row["length_m"] == pytest.approx(length, rel=0.002)
    assert row["bearing_deg"] == pytest.approx(bearing % 180, abs=0.1)
    nothing = detector(scores=[0.01]).detect(tmp_path / "a.tif")
    assert list(nothing.columns()) == list(row)


def test_nothing_longer_than_any_ship_is_called_one():
    boxes = [BOX, [10, 10, 240, 60]]
    assert len(detector(boxes, [0.6, 0.9]).detect(SEA)) == 2
    assert detector(boxes, [0.6, 0.9]).detect(SEA, resolution=10).boxes.round().tolist() == [BOX]
    assert len(detector(boxes, [0.6, 0.9], ("bridge",)).detect(SEA, resolution=10)) == 2


def test_a_coarse_scene_is_told_the_shortest_ship():
    assert "ships under 90 m" in detector().detect(SEA, resolution=30).note
    assert "ships under" not in detector().detect(SEA, resolution=10).note


def test_a_small_box_reaches_the_threshold_by_its_calibration():
    boxes = [[10, 10, 16, 16], [100, 100, 124, 124]]
    found = detector(boxes, [0.25, 0.25], calibration=(0, 1, 1, 0, 0, 0)).detect(SEA)
    # Odds of 1 to 3, times four for a quarter of the usual length.
    assert found.boxes.round().tolist() == boxes[:1]
    assert found.scores[0] == pytest.approx(4 / 7)


@pytest.mark.parametrize("min_score", [0.05, 0.3])
def test_weak_boxes_nearby_lower_a_score_whatever_is_reported(min_score):
    corners = np.array([[20, 20], [100, 20], [20, 140], [220, 220], [32, 32]])
    boxes, scores = np.hstack([corners, corners + 24]), [0.5, 0.25, 0.15, 0.25, 0.25]
    found = detector(boxes, scores, calibration=(0, 1, 0, 0, -1, 0)).detect(
        SEA, min_score=min_score
    )
    # Of the four weak boxes, one is too far and one overlaps. The others count for a half, and
    # for half of a quarter, so even odds are divided by 1.625.
    assert found.scores[0] == pytest.approx(1 / 2.625)


@pytest.mark.parametrize(("metres", "odds"), [(None, 1), (1, 1), (5, 2), (10, 4), (30, 4)])
def test_a_box_is_likelier_a_ship_where_pixels_are_known_to_be_coarse(metres, odds):
    model = detector([[100, 100, 110, 110]], [0.5], calibration=(0, 1, 0, 0, 0, np.log(4)))
    found = model.detect(SEA, resolution=metres, min_score=0.1)
    assert found.scores[0] == pytest.approx(odds / (1 + odds))


@pytest.mark.parametrize("weights", [(1, 2, 1.5, -0.5, -1, 0), (-1, 1.2, -0.3, 0.8, 0, 0.5)])
def test_no_box_under_the_least_estimate_could_have_been_reported(weights):
    sides = np.geomspace(1, 500, 200)[:, None]
    scores = np.full(200, least_estimate(0.05, weights))
    found = calibrated(Detections(sides * (0, 0, 1, 1), scores, np.zeros(200, int)), weights, 10)
    assert found.scores.max() == pytest.approx(0.05, abs=1e-4)


@pytest.mark.parametrize(
    ("ships", "others"),
    [
        ([], ["KC-135 tanker"]),
        ([], ["cargo plane", "airship", "shipyard"]),
        ([], ["tanker", "fighter"]),
        (["Cargo", "Tanker", "Fishing"], []),
        (["CargoShip", "warship", "aircraft carrier", "ship1", "油船"], ["tanker truck", "A220"]),
    ],
)
def test_which_names_are_ships(ships, others):
    assert ship_classes(ships + others) == ships
