"""Skipping empty ground and the overview, with a stand-in network that boxes bright blobs."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tests.inference.test_tiling import blob_detector, scene_with

from sar_aircraft import Detector
from sar_aircraft.engine.hooks.screen import passing_scores
from sar_aircraft.inference.pyramid import across_levels
from sar_aircraft.inference.screening import plan_windows
from sar_aircraft.structures.boxes import Detections


def screened_detector(tile=1024):
    detector = blob_detector(tile=tile)
    detector.backend.screen = lambda small: (
        small.reshape(len(small) // 8, 8, -1, 8).max((1, 3)) - 60.0
    )
    return detector


def scattered(rng, count, width, height):
    """Boxes that do not touch, of which some lie on the scene's edges."""
    cells = rng.choice((width // 50) * (height // 50), count, replace=False)
    corners = 50 * np.column_stack(np.divmod(cells, height // 50))
    return np.hstack([corners, corners + rng.integers(4, 49, (count, 2))]).tolist()


@given(st.integers(0, 2**32), st.integers(1, 150), st.sampled_from([512, 1024, 2048]))
def test_a_screened_scan_finds_each_object_once_and_whole(seed, count, tile):
    boxes = scattered(np.random.default_rng(seed), count, 1500, 1100)
    found = screened_detector(tile).detect(scene_with(boxes, 1500, 1100))
    assert sorted(found.boxes.round().tolist()) == sorted(boxes)


def test_the_network_sees_little_of_an_empty_sea_unless_told():
    image = scene_with(scattered(np.random.default_rng(0), 8, 3000, 3000), 3000, 3000)
    seen = []
    for screen in (True, False):
        detector = screened_detector()
        assert len(detector.detect(image, screen=screen)) == 8
        seen.append(sum(map(np.prod, detector.backend.shapes)) / image.size)
    assert seen[0] < 0.1
    assert seen[1] >= 1


def test_a_small_image_is_not_screened():
    detector = blob_detector()
    detector.backend.screen = lambda small: -np.ones((len(small) // 8, small.shape[1] // 8))
    assert len(detector.detect(scene_with([(20, 20, 50, 50)], 800, 800))) == 1


@given(st.integers(0, 2**32), st.floats(0, 0.005))
def test_each_cell_that_passes_lies_with_its_neighbours_in_the_window_that_owns_it(seed, share):
    passing = np.random.default_rng(seed).random((30, 40)) < share
    windows, owners = plan_windows(passing)
    for y, x in np.argwhere(passing):
        wanted, window = (
            np.clip([x - 2, y - 2, x + 3, y + 3], 0, [40, 30] * 2),
            windows[owners[y, x]],
        )
        assert (window[:2] <= wanted[:2]).all()
        assert (window[2:] >= wanted[2:]).all()
    assert (owners >= 0).sum() <= 25 * passing.sum()


def test_busy_ground_is_run_whole():
    assert plan_windows(np.indices((30, 40)).sum(0) % 4 == 0) is None


def test_an_object_passes_while_a_window_holds_all_of_it():
    logits = np.full((6, 8), -9, np.float32)
    logits[1, 1], logits[1, 4] = 5, 2
    boxes = np.array([(0, 0, 96, 96), (0, 32, 160, 64), (0, 32, 200, 64)], float)
    assert passing_scores(logits, boxes) == [5, 2, -9]


@pytest.mark.parametrize("tile", [256, 2048])
def test_an_object_longer_than_a_tiles_overlap_comes_from_the_overview(tile):
    plain = blob_detector(tile=tile)
    detector = Detector(replace(plain.metadata, overview_from=40), plain.backend)
    boxes = [[100, 120, 320, 160], [700, 500, 720, 510]]
    found = detector.detect(scene_with(boxes, 1400, 700))
    assert sorted(found.boxes.round().tolist()) == boxes


@pytest.mark.parametrize(("score", "part"), [(0.8, 0.7 * 0.2), (0.5, 0.7)])
def test_only_a_sure_long_object_lowers_the_scores_of_its_parts(score, part):
    def detections(boxes, scores):
        return Detections(np.array(boxes, float), np.float32(scores), np.zeros(len(boxes), int))

    fine = detections([(10, 10, 40, 30), (500, 0, 530, 20), (0, 200, 300, 240)], [0.7, 0.6, 0.9])
    coarse = detections([(0, 0, 400, 60), (500, 0, 530, 20)], [score, 0.99])
    found = across_levels(fine, coarse, replace(blob_detector().metadata, overview_from=160))
    assert dict(zip(found.boxes[:, 2], found.scores, strict=True)) == pytest.approx(
        {40: part, 400: score, 530: 0.6}
    )
