"""The tiling, with a stand-in network that boxes every bright blob, or part of one."""

import itertools

import cv2
import numpy as np
import pytest
from builders import write_raster
from hypothesis import given
from hypothesis import strategies as st
from rasterio import Affine

from sar_aircraft import Detector
from sar_aircraft.errors import UserError
from sar_aircraft.imagery import scene as scene_module
from sar_aircraft.imagery.model_input import ModelInput
from sar_aircraft.inference import tiling
from sar_aircraft.metadata import Coverage, ModelMetadata
from sar_aircraft.structures.boxes import Detections

LARGEST = 60


class Blobs:
    name, screen, streams = "blobs", None, 2

    def __init__(self):
        self.shapes = []

    def __call__(self, tile, min_score):
        self.shapes.append(tile.shape)
        stats = cv2.connectedComponentsWithStats((tile > 128).astype(np.uint8))[2][1:, :4]
        boxes = np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:]]).astype(np.float32)
        # A part scores higher than the whole, so suppression alone would keep the wrong one.
        scores = (0.5 + 0.4 / stats[:, 2:].prod(1)).astype(np.float32)
        return Detections(boxes, scores, np.zeros(len(boxes), np.int64))


def blob_detector(scale=1.0, resolution=None, tile=256):
    coverage = Coverage(scale, 100, LARGEST, resolution)
    return Detector(
        ModelMetadata(
            ("blob",), ModelInput(1, scale=scale), coverage, 0.3, iou_threshold=0.5, tile=tile
        ),
        Blobs(),
    )


def scene_with(boxes, width, height):
    image = np.full((height, width), 10, np.uint8)
    for x1, y1, x2, y2 in boxes:
        image[y1:y2, x1:x2] = 255
    return image


@given(st.integers(1, 40_000), st.integers(64, 4000), st.integers(1, 900))
def test_an_object_centred_in_a_core_is_whole_in_its_tile(length, tile, largest):
    overlap = tiling.overlap_for(largest)
    spans = tiling.plan_spans(length, tile, overlap)
    assert spans[0].start == 0
    assert length <= spans[-1].stop < max(length, 64) + 32
    for span in spans:
        assert span.start % 32 == span.stop % 32 == 0
        assert 64 <= span.stop - span.start < max(tile, 2 * overlap) + 32
    for first, second in itertools.pairwise(spans):
        assert second.core_start < first.core_stop <= first.stop - largest / 2
        assert second.core_start >= second.start + largest / 2


@given(st.integers(1, 700), st.integers(1, 150), st.integers(1, 300))
def test_bands_are_the_scenes_rows_padded(height, width, strip_rows):
    image = np.random.default_rng(0).integers(1, 255, (height, width), np.uint8)
    spans = tiling.plan_spans(height, 192, 96)
    strips = (image[top : top + strip_rows] for top in range(0, height, strip_rows))
    padded = np.pad(image, ((0, 64), (0, 160 - width)), constant_values=7)
    for span, band in zip(spans, tiling.bands(strips, spans, 160, 7), strict=True):
        np.testing.assert_array_equal(band[..., 0], padded[span.start : span.stop])


@given(st.data(), st.integers(130, 900), st.integers(70, 700), st.integers(64, 500))
def test_objects_wing_to_wing_come_out_once_and_whole(data, width, height, tile):
    x, y = data.draw(st.integers(0, width - 121)), data.draw(st.integers(0, height - LARGEST))
    w, h = (data.draw(st.integers(5, LARGEST)) for _ in range(2))
    boxes = [[x, y, x + w, y + h], [x + w + 1, y, x + 2 * w + 1, y + h]]
    found = blob_detector(tile=tile).detect(scene_with(boxes, width, height))
    np.testing.assert_allclose(sorted(found.boxes.tolist()), boxes, atol=1e-6)


def test_no_cap_drops_detections_in_a_crowded_scene(monkeypatch):
    monkeypatch.setattr(scene_module, "_WHOLE_PIXELS", 0)
    monkeypatch.setattr(scene_module, "_STRIP_PIXELS", 50_000)
    boxes = [[x, y, x + 4, y + 4] for x in range(0, 1000, 10) for y in range(0, 800, 10)]
    found = blob_detector().detect(scene_with(boxes, 1000, 800))
    assert sorted(found.boxes.round().tolist()) == boxes


def test_tiles_with_no_data_are_skipped():
    image = np.pad(scene_with([(20, 20, 50, 50)], 100, 100), (0, 2900))
    detector = blob_detector()
    assert detector.detect(image).boxes.tolist() == [[20, 20, 50, 50]]
    assert len(detector.backend.shapes) == 1


@pytest.mark.parametrize("scale", [1 / 3, 0.5, 1.5])
def test_boxes_come_back_in_the_inputs_pixels(scale, monkeypatch):
    monkeypatch.setattr(scene_module, "_WHOLE_PIXELS", 0)
    monkeypatch.setattr(scene_module, "_STRIP_PIXELS", 50_000)
    boxes = [(30, 60, 66, 90), (600, 840, 630, 876)]
    found = blob_detector(scale).detect(scene_with(boxes, 901, 1003))
    np.testing.assert_allclose(sorted(found.boxes.tolist()), boxes, atol=1.1 / min(scale, 1))


def test_a_scene_is_resampled_to_the_models_ground_resolution(tmp_path):
    grid = Affine(0.5, 0, 500_000, 0, -2, 4_000_000)
    image = scene_with([(40, 10, 120, 30)], 256, 64)
    path = write_raster(tmp_path / "scene.tif", image, crs="EPSG:32650", transform=grid)
    detector = blob_detector(resolution=1.0)
    found = detector.detect(path)
    assert detector.backend.shapes == [(128, 128, 1)]
    assert "to the model's 1 m" in found.note
    np.testing.assert_allclose(found.boxes, [(40, 10, 120, 30)], atol=1)
    with pytest.raises(UserError, match="too coarse"):
        detector.detect(path, resolution=20)


@pytest.mark.parametrize("layout", ["plain", "bands last", "bands first", "masked"])
def test_arrays_of_every_layout(layout):
    image = scene_with([(20, 30, 50, 45)], 120, 80)
    array = {
        "plain": image,
        "bands last": np.dstack([image] * 3),
        "bands first": np.stack([image] * 2),
        "masked": np.ma.masked_equal(np.pad(image, (0, 30), constant_values=254), 254),
    }[layout]
    assert blob_detector().detect(array).boxes.tolist() == [[20, 30, 50, 45]]
