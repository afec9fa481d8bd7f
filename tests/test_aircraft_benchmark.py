"""Chip matching, which the aircraft benchmark uses."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
from builders import chip_folders

from sar_aircraft.labels.formats import read_labels


def benchmark(name):
    return SimpleNamespace(**runpy.run_path(Path(__file__).parents[1] / f"benchmarks/{name}.py"))


def test_a_chip_labels_the_scene_that_it_was_cut_from(tmp_path):
    rng = np.random.default_rng(0)
    chips = read_labels(chip_folders(tmp_path / "chips", {"bar": 1, "cross": 1}, seed=1)).samples
    (cross,) = (chip for chip in chips if chip.objects[0].name == "cross")
    for name in ("with", "without"):
        scene = (10 * rng.rayleigh(0.8, (200, 260))).astype(np.uint8)
        if name == "with":
            darker = cv2.imread(str(cross.image), cv2.IMREAD_GRAYSCALE) // 2
            scene[71 : 71 + cross.height, 100 : 100 + cross.width] = darker
        cv2.imwrite(str(tmp_path / f"{name}.png"), scene)
    scenes = tmp_path / "with.png", tmp_path / "without.png"
    (found,), nothing = benchmark("chip_matching").matched_objects(chips, scenes)
    assert (found.name, found.box) == ("cross", (100, 71, 100 + cross.width, 71 + cross.height))
    assert nothing == []
