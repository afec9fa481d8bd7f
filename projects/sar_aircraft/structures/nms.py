"""One detection an object, from a model's overlapping raw detections."""

import numpy as np

from sar_aircraft.rotated import aligned_with
from sar_aircraft.structures.boxes import Detections, box_centres, box_sizes, shape_ious

_ROUND, _MOST_ROUNDS = 128, 64
_ROW_HEIGHT = 32
_SAME_BOX = 0.65
VOTING_SCORE = 0.1
"""Detections from this score up help to place a better one's box, whatever is reported."""


def weighted_nms(
    found: Detections,
    iou_threshold: float,
    min_score: float = 0,
    across_classes: bool = False,
    voting: bool = True,
) -> Detections:
    """Non-maximum suppression in each class, where a kept box is the weighted mean of its group.

    Detections under `min_score` only help to place the boxes of better ones. Without `voting`,
    this is plain NMS.
    """
    found = found.best_first()
    candidates = int((found.scores >= min_score).sum())
    suppressor = suppressors(found, iou_threshold, candidates, across_classes)
    kept = np.flatnonzero(suppressor[:candidates] == np.arange(candidates))
    if not voting:
        return found[kept]
    # Only what suppression has touched, and the kept boxes themselves, have a say.
    may_vote = (found.scores >= VOTING_SCORE) | (suppressor == np.arange(len(found)))
    voters = np.flatnonzero((suppressor < candidates) & may_vote)
    suppressor, shapes = suppressor[voters], found.shapes[voters]
    alignment = found.scores[voters] * shape_ious(shapes, found.shapes[suppressor])
    weights = alignment.astype(np.float64) ** 2 + 1e-12
    if found.rotated is not None:
        shapes = aligned_with(shapes, found.rotated[suppressor])
    sums = np.stack([np.bincount(suppressor, weights * column)[kept] for column in shapes.T], 1)
    means = sums / np.bincount(suppressor, weights)[kept, None]
    return found[kept].with_shapes(means.astype(shapes.dtype))


def one_class_each(found: Detections) -> Detections:
    """Where several classes claim one box, the best. `found` must be best first."""
    if (found.labels == found.labels[:1]).all():
        return found
    return found[suppressors(found, _SAME_BOX, len(found), True) == np.arange(len(found))]


class _PointIndex:
    """Points sorted by row, then along it. Several times quicker to build than a tree."""

    def __init__(self, points: np.ndarray) -> None:
        self._low = points.min(0, initial=0).astype(np.float64)
        self._extent = points.max(0, initial=0) - self._low
        rows, along = self._place(points)
        keys = rows * (self._extent[0] + 1) + along
        self._order = np.argsort(keys)
        self._keys = keys[self._order]

    def within(self, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Pairs of (rectangle, point), by rectangle: all points inside, and some just off."""
        (first_row, left), (last_row, right) = self._place(low), self._place(high)
        rectangle, rows = _ranges(first_row, last_row + 1)
        base = rows * (self._extent[0] + 1)
        starts = np.searchsorted(self._keys, base + left[rectangle])
        stops = np.searchsorted(self._keys, base + right[rectangle], side="right")
        run, positions = _ranges(starts, np.maximum(starts, stops))
        return rectangle[run], self._order[positions]

    def _place(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x, y = (points - self._low).clip(0, self._extent).T
        return (y // _ROW_HEIGHT).astype(np.int64), x


def _ranges(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every number of every range, with the range that it is from."""
    lengths = stops - starts
    owners = np.repeat(np.arange(len(starts)), lengths)
    return owners, np.arange(len(owners)) + (stops - np.cumsum(lengths))[owners]


def suppressors(
    found: Detections, iou_threshold: float, candidates: int, across_classes: bool
) -> np.ndarray:
    """For each box, best first, the one that suppresses it, or itself. No all-pairs matrix."""
    centres = box_centres(found.boxes)
    index = _PointIndex(centres)
    # No box overlaps one by more than the threshold with its centre further off than this.
    bound = iou_threshold if found.rotated is None else min(iou_threshold, 0.5)
    reach = box_sizes(found.boxes) * (1 - bound) / max(2 * bound, 0.01)
    suppressor = np.arange(len(found))
    # In rounds, so that boxes already suppressed are never looked up.
    step = max(_ROUND, candidates // _MOST_ROUNDS)
    for start in range(0, candidates, step):
        indices = np.arange(start, min(start + step, candidates))
        indices = indices[suppressor[indices] == indices]
        which, worse = index.within(
            centres[indices] - reach[indices], centres[indices] + reach[indices]
        )
        better = indices[which]
        rivals = (worse > better) & (suppressor[worse] == worse)
        rivals &= across_classes | (found.labels[better] == found.labels[worse])
        better, worse = better[rivals], worse[rivals]
        close = shape_ious(found.shapes[better], found.shapes[worse]) > iou_threshold
        for first, second in zip(better[close].tolist(), worse[close].tolist(), strict=True):
            if suppressor[first] == first and suppressor[second] == second:
                suppressor[second] = first
    return suppressor
