"""Which cells of a map answer for which object. Boxes are (cx, cy, w, h[, angle]) in cells."""

from typing import NamedTuple

import torch
from torch import Tensor

from sar_aircraft import rotated

_TINY = 1e-30


class Assignment(NamedTuple):
    """One row for each positive cell. On a GPU there are other rows too, with no weight."""

    objects: Tensor
    cells: Tensor
    """Indices into the flattened (batch, height, width)."""
    quality: Tensor
    """The score to learn: the cell's IoU, lowered for all but its object's best cell."""
    weight: Tensor
    """The cell's share of its object's box loss; an object's shares add up to 1."""

    def mask(self, cells: int) -> Tensor:
        """Whether each of so many cells is positive."""
        return _any_by_group(self.weight > 0, self.cells, cells)

    def class_targets(self, labels: Tensor, logits: Tensor) -> Tensor:
        """The scores to learn, shaped like the (cell, class) `logits`. `labels` are by row."""
        places = self.cells * logits.shape[1] + labels
        scores = logits.new_zeros(logits.numel())
        return scores.scatter_reduce_(0, places, self.quality, "amax").view_as(logits)


def _rows_to_keep(wanted: Tensor) -> Tensor:
    """The flat indices of the wanted rows on a CPU, where dropping the others saves work.

    Elsewhere it is all the indices, because counting the wanted rows would wait for the device.
    """
    if wanted.is_cpu:
        return wanted.flatten().nonzero()[:, 0]
    return torch.arange(wanted.numel(), device=wanted.device)


def _iou(first: Tensor, second: Tensor) -> Tensor:
    if first.shape[-1] == 5:
        return rotated.ious(first, second, torch)
    sizes, other_sizes = first[..., 2:], second[..., 2:]
    reach = (sizes + other_sizes) / 2 - (first[..., :2] - second[..., :2]).abs()
    shared = torch.minimum(reach, torch.minimum(sizes, other_sizes)).clamp(min=0).prod(-1)
    return shared / (sizes.prod(-1) + other_sizes.prod(-1) - shared)


def cells_around(
    boxes: Tensor, images: Tensor, radius: int, height: int, width: int
) -> tuple[Tensor, Tensor, Tensor]:
    """By object and cell near it: its centre, its flat index, and whether it is on the map."""
    steps = torch.arange(-radius, radius + 1, device=boxes.device)
    grid = boxes[:, None, :2].floor() + torch.cartesian_prod(steps, steps)
    columns, rows = grid.long().unbind(-1)
    inside = (columns >= 0) & (columns < width) & (rows >= 0) & (rows < height)
    return grid + 0.5, ((images[:, None] * height + rows) * width + columns) * inside, inside


@torch.no_grad()
def assign(
    predicted: Tensor,
    images: Tensor,
    boxes: Tensor,
    least_nearness: Tensor,
    radius: int,
    spread: float,
    iou_power: float,
) -> Assignment:
    """Rank the cells around each object's centre by nearness, and by how well they already box it.

    Nearness alone decides at first, which is what makes the start of training quick.
    `predicted` is (batch, height, width, 4 or 5), and `images` gives each box's place in the batch.
    """
    batch, height, width, _ = predicted.shape
    centres, cells, inside = cells_around(boxes, images, radius, height, width)
    offsets = centres - boxes[:, None, :2]
    if boxes.shape[1] == 5:
        (x, y), cos, sin = offsets.unbind(-1), boxes[:, 4:].cos(), boxes[:, 4:].sin()
        offsets = torch.stack([x * cos + y * sin, y * cos - x * sin], -1)
    deviations = (spread * boxes[:, None, 2:4]).clamp(0.5, radius / 2)
    nearness = (-0.5 * (offsets / deviations).square().sum(-1)).exp()
    is_near = inside & (nearness > least_nearness[:, None])
    rows = _rows_to_keep(is_near)
    objects = rows // cells.shape[1]
    cells, nearness = cells.flatten()[rows], (nearness * is_near).flatten()[rows]

    overlap = _iou(predicted.flatten(0, 2)[cells], boxes[objects])
    alignment = nearness * (overlap + 0.05) ** iou_power
    alignment = alignment / group_maximum(alignment, objects, len(boxes)).clamp(min=_TINY)
    # A cell that two objects claim goes to the one that needs it more.
    won = alignment >= group_maximum(alignment, cells, batch * height * width)
    rows = _rows_to_keep(won)
    objects, alignment = objects[rows], (alignment * won)[rows]
    shares = _shares(alignment, objects, len(boxes))
    return Assignment(objects, cells[rows], overlap[rows] * alignment, shares)


@torch.no_grad()
def assign_by_iou(
    priors: Tensor, images: Tensor, boxes: Tensor, least: Tensor, margin: float, radius: int
) -> tuple[Assignment, Tensor]:
    """R3Det's rule, among the (batch, height, width, priors, 5) within `radius` of an object.

    A prior is positive from an IoU of `least`, as is each object's best. Also gives a mask of
    the priors that come within `margin` of that, which are no negatives either.
    """
    _, height, width, each, _ = priors.shape
    _, cells, inside = cells_around(boxes, images, radius, height, width)
    rows, count = _rows_to_keep(inside), priors.numel() // 5
    places = cells.flatten()[rows, None] * each + torch.arange(each, device=boxes.device)
    places, objects = places.flatten(), (rows // cells.shape[1]).repeat_interleave(each)
    inside = inside.flatten()[rows].repeat_interleave(each)
    overlap = _iou(priors.flatten(0, 3)[places], boxes[objects]) * inside
    is_best = (overlap >= group_maximum(overlap, objects, len(boxes))) & (overlap > 0)
    won = inside & (overlap >= group_maximum(overlap, places, count))
    positive = won & (is_best | (overlap >= least[objects]))
    doubtful = _any_by_group(inside & (overlap >= least[objects] - margin), places, count)
    rows = _rows_to_keep(positive)
    objects, ones = objects[rows], positive[rows].to(overlap.dtype)
    return Assignment(objects, places[rows], ones, _shares(ones, objects, len(boxes))), doubtful


def _any_by_group(flags: Tensor, groups: Tensor, count: int) -> Tensor:
    return torch.zeros(count, device=flags.device).index_add_(0, groups, flags.float()) > 0


def group_maximum(values: Tensor, groups: Tensor, count: int) -> Tensor:
    return values.new_zeros(count).scatter_reduce_(0, groups, values, "amax")[groups]


def _shares(values: Tensor, groups: Tensor, count: int) -> Tensor:
    return values / values.new_zeros(count).index_add_(0, groups, values)[groups].clamp(min=_TINY)
