"""A two-parameter CFAR detector with the default settings of ESA's SNAP, on box filters."""

from statistics import NormalDist

import cv2
import numpy as np

TARGET, GUARD, BACKGROUND = 50, 500, 800
SHORTEST, LONGEST = 50, 600
DEVIATIONS = -NormalDist().inv_cdf(10**-6.5)


def cfar(power: np.ndarray, metres: float) -> np.ndarray:
    """The (x1, y1, x2, y2) of each cluster whose windows' means stand out from the ring around."""
    power = power.astype(np.float32, copy=False)
    target, guard, background = (round(side / metres) | 1 for side in (TARGET, GUARD, BACKGROUND))

    def ring(values: np.ndarray) -> np.ndarray:
        outer, inner = (cv2.blur(values, (side, side)) for side in (background, guard))
        area = background**2 - guard**2
        return cv2.addWeighted(outer, background**2 / area, inner, -(guard**2) / area, 0)

    mean = ring(power)
    deviation = np.sqrt((ring(power * power) - mean * mean).clip(min=0))
    passing = (cv2.blur(power, (target, target)) > mean + DEVIATIONS * deviation) & (power > 0)
    stats = cv2.connectedComponentsWithStats(passing.view(np.uint8))[2][1:, :4]
    lengths = np.hypot(stats[:, 2], stats[:, 3]) * metres
    stats = stats[(lengths >= SHORTEST) & (lengths <= LONGEST)]
    return np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:]]).astype(float)
