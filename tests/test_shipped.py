"""The shipped files are in format 1, so these also show that stored models keep opening."""

import json

import cv2
import numpy as np
import pytest
from builders import run

from sar_aircraft import Detector
from sar_aircraft.boxes import ious
from sar_aircraft.shipped import find_model


def test_both_forms_together_are_small():
    assert sum(find_model("ship", exported=form).stat().st_size for form in (True, False)) < 5e6


@pytest.mark.parametrize("backend", ["auto", "onnxruntime", "torch"])
def test_ship_finds_a_drawn_ship(backend):
    rng, level = np.random.default_rng(0), np.full((300, 400), 20, np.uint8)
    cv2.ellipse(level, (250, 120), (24, 6), 30, 0, 360, 230, cv2.FILLED)
    image = cv2.GaussianBlur(level * rng.rayleigh(0.8, level.shape), (3, 3), 0).clip(1, 255)
    found = Detector.load("ship", backend).detect(image.astype(np.uint8))
    assert found.names == ["ship"]
    assert ious(found.boxes[0], np.array([229, 107, 272, 134])) > 0.6


def test_info_gives_the_same_size_for_both_forms(capsys):
    answers = []
    for exported in (True, False):
        assert run("info", find_model("ship", exported=exported), "--json") == 0
        answers.append(json.loads(capsys.readouterr().out))
    assert answers[0] == answers[1]
    assert answers[0]["classes"] == ["ship"]
