import json
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from builders import only_message, run, scene_set

from sar_aircraft import Detector, Recognizer
from sar_aircraft.labels.label_set import LabelledObject

NAMES = ("upper", "lower", "other")


class ByRow:
    """Knows the ships of the first two rows, and is less sure of the second."""

    gallery = SimpleNamespace(types=["lower", "upper"])

    def retype(self, result):
        rows = (result.boxes[:, 1] // 100).astype(int)
        classes = ("upper", "lower", "unknown")
        return replace(result, classes=classes, labels=rows, type_confidences=0.5**rows / 4)


def test_a_one_class_detector_is_scored_with_a_recognisers_types(tmp_path, monkeypatch, capsys):
    rng, level = np.random.default_rng(0), np.full((300, 200), 20, np.uint8)
    for y in (50, 150, 250):
        cv2.ellipse(level, (100, y), (24, 6), 30, 0, 360, 230, cv2.FILLED)
    pixels = cv2.GaussianBlur(level * rng.rayleigh(0.8, level.shape), (3, 3), 0).clip(1, 255)
    pixels = pixels.astype(np.uint8)
    plain = Detector.load("ship", "torch").detect(pixels)
    plain = plain[np.argsort(plain.boxes[:, 1])]
    objects = [*map(LabelledObject, NAMES, map(tuple, plain.boxes.tolist()), strict=False)]
    data = scene_set(tmp_path / "set", {"a": (pixels, objects)}, test=["a"])
    monkeypatch.setattr(Recognizer, "load", lambda *_: ByRow())
    monkeypatch.setattr("sar_aircraft.evaluation.plots.save", lambda *_: None)

    command = ("test", "fast/ship.py", "ship", "--data", data, "--recognizer", "types.onnx")
    monkeypatch.setattr("sar_aircraft.cli.arguments.announce_export", lambda *_: None)
    assert run(*command, "--work-dir", tmp_path / "out") == 0
    metrics = json.loads((tmp_path / "out/metrics.json").read_text())
    assert metrics["AP50"] == dict.fromkeys(NAMES, 1)
    # The products are all under the threshold, which holds for the detector's score.
    assert (metrics["P"], metrics["R"], metrics["any_type"]["mAP50"]) == (1, 1, 1)
    found = json.loads((tmp_path / "out/detections.json").read_text())
    best = [max(each["score"] for each in found if each["category"] == name) for name in NAMES]
    assert best == pytest.approx(plain.scores / (4, 8, 16), rel=1e-3)

    capsys.readouterr()
    assert run(*command, "--cfg-options", "model_input.scale=2") == 1
    assert "only its score_thr" in only_message(capsys)
