"""Distil the mean of some detectors, over flips, scales and shifts, into one of them.

The student and a teacher see the same ground, each through a random transform of its own. The
loss is least where the student gives the teachers' mean over all those views, so one view a step
is enough. No labels are needed.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from sar_aircraft.datasets.transforms.augment import factors, random_affines, tone_curves
from sar_aircraft.engine.checkpoint import Checkpoint, write_plain
from sar_aircraft.engine.optimizers.bfloat16 import has_fast_bfloat16
from sar_aircraft.engine.optimizers.muon import ConvMuon
from sar_aircraft.models.dense_heads.single_map import at_cell_centres
from sar_aircraft.models.description import build_stored_model
from sar_aircraft.models.layers.conv import fold_all

_BATCH = 16
_STUDENT_SIDE, _TEACHER_SIDE = 128, 160
_LEARNING_RATE = 0.004


class Views(NamedTuple):
    pixels: Tensor
    matrices: Tensor
    """For each view, the 3x3 matrix from its pixels to those of the image that it shows."""


def distil(teachers: Sequence[Path], images: Sequence[np.ndarray], steps: int, out: Path) -> None:
    """The student starts as the first teacher. `images` are grey, as the networks take them."""
    rng, first = np.random.default_rng(0), Checkpoint.read(teachers[0])
    student = _network(first).train()
    frozen = [fold_all(_network(Checkpoint.read(path)).eval()) for path in teachers]
    optimizer = ConvMuon(
        [
            {"params": [p for p in student.parameters() if p.ndim == 4], "weight_decay": 0.1},
            {"params": [p for p in student.parameters() if p.ndim < 4], "weight_decay": 0.0},
        ],
        lr=_LEARNING_RATE,
        betas=(0.9, 0.99),
    )
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / 20, 1 - step / steps)
    )
    places = np.concatenate([_busy_places(image, n, rng) for n, image in enumerate(images)])
    for step in range(steps):
        chosen = places[rng.integers(len(places), size=_BATCH)]
        ours = _views(images, chosen, rng, _STUDENT_SIDE, zoom=1.15, rotation=15, floor=0.3)
        theirs = _views(images, chosen, rng, _TEACHER_SIDE, zoom=1.2, rotation=10)
        with torch.no_grad():
            wanted = _maps(frozen[step % len(frozen)], theirs.pixels)
            wanted, seen = _as_seen_in(wanted, theirs, ours, student.bbox_head.stride)
        loss = _loss(_maps(student, ours.pixels), wanted, seen)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
    weights = {name: value.contiguous() for name, value in student.state_dict().items()}
    write_plain({"meta": first.content["meta"], "state_dict": weights}, out)


def _network(checkpoint: Checkpoint) -> Any:
    network: Any = build_stored_model(checkpoint.model, checkpoint.path)
    checkpoint.load_weights(network)
    return network.to(memory_format=torch.channels_last)


def _busy_places(image: np.ndarray, number: int, rng: np.random.Generator) -> np.ndarray:
    """Rows of (image, x, y), most of them where the image varies: bare ground teaches little."""
    smooth = cv2.blur(image.astype(np.float32), (3, 3))
    weights = np.square(smooth - cv2.blur(smooth, (21, 21)), dtype=np.float64).ravel()
    chosen = rng.choice(image.size, image.size // 200, p=weights / weights.sum())
    rows, columns = np.divmod(chosen, image.shape[1])
    return np.column_stack([np.full(len(chosen), number), columns, rows])


def _views(
    images: Sequence[np.ndarray],
    places: np.ndarray,
    rng: np.random.Generator,
    side: int,
    *,
    zoom: float,
    rotation: float,
    floor: float = 0.0,
) -> Views:
    """Squares around `places`, augmented as `PackedCrops` does."""
    count = len(places)
    # Resampling smooths speckle, so half of the views get no random zoom or rotation.
    resampled = rng.random(count) < 0.5
    linear = random_affines(rng, count, 0.5, 0.5, 0.5, rotation * resampled)
    linear *= (factors(rng, zoom, (count, 1)) ** resampled[:, None])[..., None]
    matrices = np.tile(np.eye(3), (count, 1, 1))
    matrices[:, :2, :2] = linear
    centres = places[:, 1:] + rng.integers(-16, 16, (count, 2))
    matrices[:, :2, 2] = np.rint(centres - linear.sum(2) * side / 2)
    by_centres = matrices[:, :2].copy()
    by_centres[..., 2] += linear.sum(2) / 2 - 0.5  # OpenCV counts from pixel centres.
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    crops = [
        cv2.LUT(cv2.warpAffine(images[number], matrix, (side, side), flags=flags), tones)
        for number, matrix, tones in zip(
            places[:, 0], by_centres, tone_curves(rng, count, 1.2, 1.15, floor), strict=True
        )
    ]
    return Views(torch.from_numpy(np.stack(crops))[:, None], torch.from_numpy(matrices).float())


def _maps(network: Any, pixels: Tensor) -> Tensor:
    """By (batch, row, column): a box's offset from its cell, its size, and the logits."""
    scaling = network.data_preprocessor
    with torch.autocast("cpu", torch.bfloat16, has_fast_bfloat16("cpu")):
        logits, boxes = network.bbox_head(
            network.extract_feat((pixels - scaling.mean) / scaling.std)
        )
    return torch.cat([boxes - at_cell_centres(torch.zeros_like(boxes)), logits], -1)


def _as_seen_in(maps: Tensor, source: Views, target: Views, stride: int) -> tuple[Tensor, Tensor]:
    """The `_maps` of one view at the cells of another, and which of those cells both show."""
    matrices = torch.linalg.inv(source.matrices) @ target.matrices
    cells = target.pixels.shape[-1] // stride
    centres = stride * at_cell_centres(torch.zeros(len(maps), cells, cells, 2))
    there = centres @ matrices[:, None, :2, :2].mT + matrices[:, None, None, :2, 2]
    grid = 2 * there / source.pixels.shape[-1] - 1
    moved = functional.grid_sample(
        maps.permute(0, 3, 1, 2), grid, "bicubic", "border", align_corners=False
    ).permute(0, 2, 3, 1)
    back = torch.linalg.inv(matrices[:, None, :2, :2]).mT
    offsets, sizes = moved[..., :2] @ back, (moved[..., 2:4].square() @ back.square()).sqrt()
    return torch.cat([offsets, sizes, moved[..., 4:]], -1), grid.abs().amax(-1) < 0.9


def _loss(ours: Tensor, wanted: Tensor, seen: Tensor) -> Tensor:
    """For a head with a shared score, which comes first among its logits."""
    ours, wanted = ours[seen], wanted[seen]
    scores = wanted[:, 4].sigmoid()
    score_loss = functional.binary_cross_entropy_with_logits(ours[:, 4], scores, reduction="none")
    offset_loss = ((ours[:, :2] - wanted[:, :2]) / wanted[:, 2:4]).abs().sum(1)
    size_loss = (ours[:, 2:4] / wanted[:, 2:4]).log().abs().sum(1)
    type_loss = functional.cross_entropy(ours[:, 5:], wanted[:, 5:].softmax(1), reduction="none")
    return (score_loss + scores.square() * (offset_loss + size_loss + 0.1 * type_loss)).mean()
