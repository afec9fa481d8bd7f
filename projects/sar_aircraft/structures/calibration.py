"""From a head's estimate of a box's IoU to the probability that an object is there."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import shapely

from sar_aircraft.structures.boxes import Detections, box_centres, box_sizes, ious

_LENGTHS, _COARSE_METRES = (6, 24, 96), (2, 8)
_LOWEST_ESTIMATE = 0.03
"""Boxes under this are not worth calibrating."""
EVEN_ODDS = 0.5
"""The threshold of a calibrated model."""
CLUTTER_FROM = 0.1
# A box is all clutter between the middle two estimates, and none at all beyond the outer two.
_CLUTTER_ESTIMATES = (CLUTTER_FROM, 0.2, 0.3, 0.45)
_CLUTTER_RADIUS = 160


def calibration_terms(found: Detections, metres: float | None = None) -> np.ndarray:
    """(N, 6): a constant, the estimate's logit, smallness, largeness, clutter and coarseness.

    A small box is placed less exactly, so it gets a lower estimate however plain its object is.
    And only where pixels are known to be coarse, by `metres`, is a speck as large as a ship.
    """
    estimates = found.scores.clip(1e-4, 1 - 1e-4)
    small, usual, large = np.log(_LENGTHS)
    lengths = np.log(box_sizes(found.boxes).max(1).clip(min=1))
    sizes = usual - lengths.clip(small, usual), lengths.clip(usual, large) - usual
    logits = np.log(estimates / (1 - estimates))
    ones, clutter = np.ones(len(found)), np.log1p(_clutter_around(found))
    coarseness = np.interp(metres or 0, _COARSE_METRES, (0, 1))
    return np.column_stack([ones, logits, *sizes, clutter, coarseness * ones])


def _clutter_around(found: Detections) -> np.ndarray:
    """How many weak boxes lie around each box, with the nearer ones counting for more.

    Ground that yields many weak false boxes also yields the odd strong one. So, as in a CFAR test,
    a box needs more evidence there than alone on open water.
    """
    weights = np.interp(found.scores, _CLUTTER_ESTIMATES, (0, 1, 1, 0))
    centres, weak = box_centres(found.boxes), np.flatnonzero(weights)
    squares = shapely.box(*(centres - _CLUTTER_RADIUS).T, *(centres + _CLUTTER_RADIUS).T)
    own, others = shapely.STRtree(shapely.points(centres[weak])).query(squares)
    others = weak[others]
    nearness = 1 - np.linalg.norm(centres[own] - centres[others], axis=1) / _CLUTTER_RADIUS
    # A box that overlaps it is most often part of the same object.
    is_apart = ious(found.boxes[own], found.boxes[others]) == 0
    return np.bincount(own, weights[others] * nearness.clip(min=0) * is_apart, len(found))


def calibrated(
    found: Detections, weights: Sequence[float], metres: float | None = None
) -> Detections:
    """Platt scaling, best first. With no weights, the scores stay as they are."""
    if not weights:
        return found
    logits = calibration_terms(found, metres) @ np.asarray(weights)
    return replace(found, scores=(1 / (1 + np.exp(-logits))).astype(np.float32)).best_first()


def least_estimate(min_score: float, weights: Sequence[float]) -> float:
    """The lowest estimate that can reach a probability of `min_score`, or that bears on others."""
    if not weights or min_score <= 0:
        return min_score
    bias, slope, of_small, of_large, _, of_coarse = weights
    most = bias + max(0, of_coarse) + max(0, *np.diff(np.log(_LENGTHS)) * (of_small, of_large))
    logit = (np.log(min_score / max(1 - min_score, 1e-9)) - most) / slope
    lowest = min(min_score, _LOWEST_ESTIMATE)
    return float(np.clip(1 / (1 + np.exp(-logit)), lowest, CLUTTER_FROM))
