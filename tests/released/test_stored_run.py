"""Tiny models as earlier releases stored them.

`run/` is a work folder from 0.1.0, killed in the third of four epochs on the simulated `scenes/`.
`two_sets/` has a checkpoint and an export in format 3, with what that release found with them.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from builders import FAST, TINY, run

from sar_aircraft import Detector
from sar_aircraft.engine.checkpoint import read_plain

# The sum of the squares of its weights, when that release let it run to the end.
FINAL_NORM = 57.789


@pytest.fixture
def scenes():
    return Path(__file__).with_name("scenes")


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).with_name("run"), tmp_path / "run")


def test_it_resumes_to_the_weights_that_the_release_reached(stored, scenes):
    config = stored / "config.py"
    assert run("train", config, "--data", scenes, "--work-dir", stored, "--resume") == 0
    content = read_plain(stored / "last.pth")
    assert content["meta"]["epoch"] == 4
    kernels = torch.cat([w.flatten() for w in content["state_dict"].values() if w.ndim == 4])
    assert kernels.square().sum().item() == pytest.approx(FINAL_NORM, rel=1e-3)


def test_it_is_tested_with_its_own_config_or_the_bundled_one(stored, scenes):
    common = [stored / "best.pth", "--data", scenes, "--no-audit"]
    assert run("test", stored / "config.py", *common) == 0
    assert run("test", FAST, *common, "--cfg-options", *TINY[FAST]) == 0
    first, second = (
        json.loads((stored / n / "metrics.json").read_text()) for n in ("test", "test_2")
    )
    assert first["images"] == second["images"] == 2


def test_it_detects(stored, scenes):
    image = min(scenes.rglob("*.png"))
    assert len(Detector.load(stored / "best.pth", "torch").detect(image, min_score=0.005))


@pytest.mark.parametrize(("name", "backend"), [("best.pth", "torch"), ("model.onnx", "auto")])
def test_format_3_finds_what_it_found(scenes, name, backend):
    folder = Path(__file__).with_name("two_sets")
    expected = json.loads((folder / "found.json").read_text())
    detector = Detector.load(folder / name, backend)
    found = detector.detect(min(scenes.rglob("*.png")), min_score=0.01).best(3)
    assert (found.names, detector.metadata.model_input.gain) == (expected["names"], "scene")
    np.testing.assert_allclose(found.boxes, expected["boxes"], atol=0.3)
    np.testing.assert_allclose(found.scores, expected["scores"], atol=0.005)
