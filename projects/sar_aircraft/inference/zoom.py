"""Detection where the scale is unknown."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sar_aircraft.metadata import ModelMetadata
from sar_aircraft.structures.boxes import Detections
from sar_aircraft.structures.nms import suppressors

Zoom = tuple[float, float]
"""The least and the most that objects may be enlarged, against the model's training."""

_STEP = math.sqrt(2)
_AGREEING = 3
_WEAK_SCORE = 0.1
_DOUBT = 0.25


def across_zooms(
    look: Callable[[float, float], Detections],
    zoom: Zoom,
    min_score: float,
    metadata: ModelMetadata,
) -> Detections:
    """The objects, best first. `look` takes a shrinkage and a least score.

    An object scores its mean over three neighbouring scales. Enlarged speckle scores as high as
    a real object at one scale, but seldom with the same box at the next.
    """
    low, high = zoom
    if low == high:
        return look(low, min_score)
    # One step past the top, so that the largest zoom has a neighbour on each side.
    shrinks = low * _STEP ** np.arange(max(_AGREEING, round(math.log(high / low, _STEP)) + 2))
    levels = [look(shrink, min(min_score, _WEAK_SCORE)) for shrink in shrinks]
    found = Detections.joined(levels)
    order = np.argsort(-found.scores, kind="stable")
    found, level = found[order], np.repeat(range(len(levels)), [*map(len, levels)])[order]
    same = suppressors(found, min(metadata.iou_threshold, 0.5), len(found), metadata.shared_score)
    kept, group = np.unique(same, return_inverse=True)
    by_level = np.zeros((len(kept), len(levels)), np.float32)
    np.maximum.at(by_level, (group, level), found.scores)
    agreed = sliding_window_view(by_level, _AGREEING, axis=1).mean(2)
    # One image has one zoom, so doubt the scales whose best object is weak.
    best = agreed.max(0, initial=0)
    agreed *= np.exp((best - best.max()) / _DOUBT)
    objects = replace(found[kept], scores=agreed.max(1))
    return objects[objects.scores >= min_score].best_first()
