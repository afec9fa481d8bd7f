"""One detection an object, from a model's overlapping guesses."""

import numpy as np
import shapely

from sar_aircraft.boxes import Detections, ious


def touching_pairs(boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Index pairs of boxes that touch, in order of the first, found with no all-pairs matrix."""
    shapes = shapely.box(*boxes.T)
    first, second = shapely.STRtree(shapes).query(shapes)
    return first, second


def merge_duplicates(found: Detections, iou_threshold: float, *, vote: bool = True) -> Detections:
    """Non-maximum suppression in each class. With `vote`, a kept box is the mean of its group."""
    found = found.best_first()
    first, second = touching_pairs(found.boxes)
    later = (second > first) & (found.labels[first] == found.labels[second])
    first, second = first[later], second[later]
    overlap = ious(found.boxes[first], found.boxes[second])
    first, second = first[overlap > iou_threshold], second[overlap > iou_threshold]

    leaders = list(range(len(found)))
    for better, worse in zip(first.tolist(), second.tolist(), strict=True):
        if leaders[better] == better and leaders[worse] == worse:
            leaders[worse] = better
    leader = np.array(leaders, np.int64)
    kept = np.flatnonzero(leader == np.arange(len(found)))
    if not vote:
        return found[kept]

    weights = (found.scores * ious(found.boxes, found.boxes[leader])).astype(np.float64) ** 2 + 1e-12
    sums = np.stack([np.bincount(leader, weights * edge)[kept] for edge in found.boxes.T], 1)
    boxes = sums / np.bincount(leader, weights)[kept, None]
    return Detections(boxes.astype(found.boxes.dtype), found.scores[kept], found.labels[kept])
