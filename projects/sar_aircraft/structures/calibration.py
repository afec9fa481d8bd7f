"""From a head's estimate of a box's IoU to the probability that an object is there."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sar_aircraft.structures.boxes import Detections, box_sizes

_LENGTHS = (6, 24, 96)
_LOWEST_ESTIMATE = 0.03
"""Boxes under this are not worth calibrating."""


def calibration_terms(found: Detections) -> np.ndarray:
    """(N, 4): a constant, the estimate's logit, and how small and how large each box is.

    A small box is placed less exactly, so it gets a lower estimate however plain its object is.
    """
    estimates = found.scores.clip(1e-4, 1 - 1e-4)
    small, usual, large = np.log(_LENGTHS)
    lengths = np.log(box_sizes(found.boxes).max(1).clip(min=1))
    sizes = usual - lengths.clip(small, usual), lengths.clip(usual, large) - usual
    return np.column_stack([np.ones(len(found)), np.log(estimates / (1 - estimates)), *sizes])


def calibrated(found: Detections, weights: Sequence[float]) -> Detections:
    """Platt scaling, best first. With no weights, the scores stay as they are."""
    if not weights:
        return found
    logits = calibration_terms(found) @ np.asarray(weights)
    return replace(found, scores=(1 / (1 + np.exp(-logits))).astype(np.float32)).best_first()


def least_estimate(min_score: float, weights: Sequence[float]) -> float:
    """The lowest estimate at which a box of any size can reach a probability of `min_score`."""
    if not weights or min_score <= 0:
        return min_score
    bias, slope, of_small, of_large = weights
    most = bias + max(0, *np.diff(np.log(_LENGTHS)) * (of_small, of_large))
    logit = (np.log(min_score / max(1 - min_score, 1e-9)) - most) / slope
    return max(float(1 / (1 + np.exp(-logit))), min(min_score, _LOWEST_ESTIMATE))
