"""Chip matching and distillation, which the aircraft benchmark uses."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch
from builders import chip_folders

from sar_aircraft.datasets.formats import read_labels


def benchmark(name):
    return SimpleNamespace(**runpy.run_path(Path(__file__).parents[1] / f"benchmarks/{name}.py"))


def test_a_chip_labels_the_scene_that_it_was_cut_from_and_the_rest_is_ignored(tmp_path):
    rng = np.random.default_rng(0)
    chips = read_labels(chip_folders(tmp_path / "chips", {"bar": 1, "cross": 1}, seed=1)).samples
    (cross,) = (chip for chip in chips if chip.objects[0].name == "cross")
    for name in ("with", "without"):
        scene = (10 * rng.rayleigh(0.8, (200, 260))).astype(np.uint8)
        if name == "with":
            darker = cv2.imread(str(cross.image), cv2.IMREAD_GRAYSCALE) // 2
            scene[71 : 71 + cross.height, 100 : 100 + cross.width] = darker
        cv2.imwrite(str(tmp_path / f"{name}.png"), scene)
    (found,) = benchmark("chip_matching").matched_scenes(chips, sorted(tmp_path.glob("*.png")))
    assert found.name == "with.png"
    assert [(each.name, each.box, each.crowd) for each in found.objects] == [
        ("cross", (100, 71, 100 + cross.width, 71 + cross.height), False),
        ("cross", (0, 0, 260, 200), True),
    ]


def maps_from_pixels(views):
    """What a perfect detector gives for the one bright ellipse in each view."""
    maps = []
    for pixels in views.pixels[:, 0].numpy():
        points = np.argwhere(pixels > pixels.max() / 2)[:, ::-1] + 0.5
        cells = np.dstack(np.meshgrid(*[np.arange(len(pixels) // 8) + 0.5] * 2))
        offsets = points.mean(0) / 8 - cells
        maps.append(np.dstack([offsets, np.broadcast_to(4 * points.std(0) / 8, offsets.shape)]))
    return torch.tensor(np.array(maps)).float()


def test_a_teacher_s_boxes_land_on_the_same_object_in_the_student_s_view():
    distillation, rng = benchmark("distillation"), np.random.default_rng(0)
    image = cv2.ellipse(np.zeros((300, 300), np.uint8), (150, 140), (24, 12), 0, 0, 360, 200, -1)
    places = np.tile([0, 150, 140], (24, 1))
    ours, theirs = (
        distillation._views([image], places, rng, side, zoom=1.2, rotation=5) for side in (128, 160)
    )
    moved, _ = distillation._as_seen_in(maps_from_pixels(theirs), theirs, ours, 8)
    middle = np.s_[:, 5:11, 5:11]
    assert moved[middle].numpy() == pytest.approx(maps_from_pixels(ours)[middle].numpy(), abs=0.2)
