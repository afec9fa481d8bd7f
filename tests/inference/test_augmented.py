import json

import cv2
import numpy as np
import pytest
from builders import run

from sar_aircraft.imagery.model_input import ModelInput
from sar_aircraft.inference.augmented import AugmentedBackend
from sar_aircraft.metadata import Coverage, ModelMetadata
from sar_aircraft.structures.boxes import Detections, shape_ious


class Outliner:
    """Outlines what is bright, and raises a false alarm in its first view."""

    name = "outliner"

    def __init__(self, rotated):
        self.rotated, self.views = rotated, 0

    def __call__(self, tile, min_score):
        assert tile.shape[0] % 32 == tile.shape[1] % 32 == 0
        points = np.argwhere(tile[..., 0] > 127)[:, ::-1].astype(np.float32) + 0.5
        centre, sides, degrees = cv2.minAreaRect(points)
        shapes = [[*points.min(0) - 0.5, *points.max(0) + 0.5], [170, 2, 180, 12]]
        if self.rotated:
            shapes = [[*centre, *sides, np.radians(degrees)], [175, 7, 10, 10, 0]]
        self.views += 1
        found = Detections.of(np.array(shapes, float), np.array([0.6, 0.9]), np.zeros(2, int))
        return found if self.views == 1 else found[np.arange(1)]


@pytest.mark.parametrize("rotated", [False, True])
def test_views_agree_on_an_object_and_outvote_a_false_alarm(rotated):
    tile = np.zeros((128, 192, 1), np.uint8)
    cv2.fillConvexPoly(tile, cv2.boxPoints(((60, 70), (80, 36), 25)).astype(int), 255)
    metadata = ModelMetadata(
        ("a",), ModelInput(1, scale=1), Coverage(1, 192, 80), iou_threshold=0.5
    )
    found = AugmentedBackend(Outliner(rotated), metadata)(tile, 0.01)
    assert found.scores == pytest.approx([0.6, 0.9 / 6])
    assert shape_ious(found.shapes[:1], Outliner(rotated)(tile, 0).shapes[:1]) > 0.95


def test_test_takes_tta(learnt, tmp_path, capsys):
    scores = []
    for name, *flags in (["plain"], ["tta", "--tta"]):
        model = learnt / "config.py", learnt / "best.pth"
        assert run("test", *model, "--no-audit", "--work-dir", tmp_path / name, *flags) == 0
        scores.append(json.loads((tmp_path / name / "metrics.json").read_text())["mAP50-95"])
    assert "each also flipped" in capsys.readouterr().out
    assert scores[0] != scores[1] > 0.9 * scores[0] > 0
