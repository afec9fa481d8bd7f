"""One detection an object, from a model's overlapping guesses."""

import numpy as np
import shapely

from sar_aircraft.boxes import Detections, ious

_ROUND = 64
_SAME_BOX = 0.65


def merge_duplicates(found: Detections, iou_threshold: float, min_score: float = 0) -> Detections:
    """Non-maximum suppression in each class, where a kept box is the weighted mean of its group.

    Guesses under `min_score` only help to place the boxes of better ones.
    """
    found = found.best_first()
    candidates = int((found.scores >= min_score).sum())
    leader = _leaders(found, iou_threshold, candidates)
    kept = np.flatnonzero(leader[:candidates] == np.arange(candidates))
    merit = found.scores * ious(found.boxes, found.boxes[leader])
    weights = merit.astype(np.float64) ** 2 + 1e-12
    sums = np.stack([np.bincount(leader, weights * edge)[kept] for edge in found.boxes.T], 1)
    boxes = sums / np.bincount(leader, weights)[kept, None]
    return Detections(boxes.astype(found.boxes.dtype), found.scores[kept], found.labels[kept])


def one_class_each(found: Detections) -> Detections:
    """Where several classes claim one box, the best. `found` must be best first."""
    if (found.labels == found.labels[:1]).all():
        return found
    unlabelled = Detections(found.boxes, found.scores, np.zeros_like(found.labels))
    return found[_leaders(unlabelled, _SAME_BOX, len(found)) == np.arange(len(found))]


def _leaders(found: Detections, iou_threshold: float, candidates: int) -> np.ndarray:
    """For each box, best first, the one that suppresses it, or itself. No all-pairs matrix."""
    shapes = shapely.box(*found.boxes.T)
    tree = shapely.STRtree(shapes)
    leader = np.arange(len(found))
    # In rounds, so that boxes already suppressed are never looked up.
    for start in range(0, candidates, _ROUND):
        indices = np.arange(start, min(start + _ROUND, candidates))
        indices = indices[leader[indices] == indices]
        which, worse = tree.query(shapes[indices])
        better = indices[which]
        rivals = (worse > better) & (leader[worse] == worse)
        rivals &= found.labels[better] == found.labels[worse]
        better, worse = better[rivals], worse[rivals]
        close = ious(found.boxes[better], found.boxes[worse]) > iou_threshold
        for first, second in zip(better[close].tolist(), worse[close].tolist(), strict=True):
            if leader[first] == first and leader[second] == second:
                leader[second] = first
    return leader
