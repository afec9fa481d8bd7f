"""Which cells of a map answer for which object. Boxes are (cx, cy, w, h) in cells."""

from typing import NamedTuple

import torch
from torch import Tensor


class Assignment(NamedTuple):
    """One row for each positive cell."""

    objects: Tensor
    cells: Tensor
    """Indices into the flattened (batch, height, width)."""
    quality: Tensor
    """The score to learn: the cell's IoU, lowered for all but its object's best cell."""
    weight: Tensor
    """The cell's share of its object's box loss; an object's shares add up to 1."""


def _iou(first: Tensor, second: Tensor) -> Tensor:
    sizes, other_sizes = first[..., 2:], second[..., 2:]
    reach = (sizes + other_sizes) / 2 - (first[..., :2] - second[..., :2]).abs()
    shared = torch.minimum(reach, torch.minimum(sizes, other_sizes)).clamp(min=0).prod(-1)
    return shared / (sizes.prod(-1) + other_sizes.prod(-1) - shared)


@torch.no_grad()
def assign(
    predicted: Tensor, images: Tensor, boxes: Tensor, radius: int, spread: float, iou_power: float
) -> Assignment:
    """Rank the cells around each object's centre by nearness, and by how well they already box it.

    Nearness alone decides at first, which is what makes the start of training quick.
    `predicted` is (batch, height, width, 4), and `images` gives each box's place in the batch.
    """
    _, height, width, _ = predicted.shape
    steps = torch.arange(-radius, radius + 1, device=boxes.device)
    grid = boxes[:, None, :2].floor() + torch.cartesian_prod(steps, steps)
    deviations = (spread * boxes[:, None, 2:]).clamp(0.5, radius / 2)
    nearness = (-0.5 * ((grid + 0.5 - boxes[:, None, :2]) / deviations).square().sum(-1)).exp()
    columns, rows = grid.long().unbind(-1)
    inside = (columns >= 0) & (columns < width) & (rows >= 0) & (rows < height)
    objects, around = (inside & (nearness > 0.05)).nonzero(as_tuple=True)
    cells = ((images[:, None] * height + rows) * width + columns)[objects, around]

    overlap = _iou(predicted.reshape(-1, 4)[cells], boxes[objects])
    merit = nearness[objects, around] * (overlap + 0.05) ** iou_power
    merit = merit / _group_maximum(merit, objects, len(boxes))
    # A cell that two objects claim goes to the one that needs it more.
    won = merit >= _group_maximum(merit, cells, predicted.numel() // 4)
    objects, cells, overlap, merit = objects[won], cells[won], overlap[won], merit[won]
    totals = merit.new_zeros(len(boxes)).index_add_(0, objects, merit)
    return Assignment(objects, cells, overlap * merit, merit / totals[objects])


def _group_maximum(values: Tensor, groups: Tensor, count: int) -> Tensor:
    return values.new_zeros(count).scatter_reduce_(0, groups, values, "amax")[groups]
