"""Fresh speckle and rougher seas, so that a model does not depend on one sensor's noise."""

from functools import cache

import cv2
import numpy as np

_SIDE = 768
_MEAN = 64
_BRIGHTEST_CLUTTER = 60
_LEAST_CONTRAST = 0.45


@cache
def _patterns() -> list[np.ndarray]:
    """Amplitude speckle of one to four looks, with grains of one to three pixels."""
    rng, patterns = np.random.default_rng(0), []
    for looks, grain in ((1, 1), (1, 1.5), (1, 2.5), (2, 1), (4, 1), (4, 2)):
        side = round(_SIDE / grain)
        parts = rng.standard_normal((2 * looks, side, side), np.float32)
        power = sum(cv2.resize(p, (_SIDE,) * 2, interpolation=cv2.INTER_CUBIC) ** 2 for p in parts)
        amplitude = np.sqrt(power)
        patterns.append(cv2.convertScaleAbs(amplitude, alpha=_MEAN / amplitude.mean()))
    return patterns


def speckled(rng: np.random.Generator, crop: np.ndarray) -> np.ndarray:
    """A uint8 (H, W, C) crop, multiplied by speckle, or over a brighter speckled background."""
    patterns, (height, width, channels) = _patterns(), crop.shape
    pattern = patterns[rng.integers(len(patterns))]
    rows, columns = ((np.arange(side) + rng.integers(_SIDE)) % _SIDE for side in (height, width))
    noise = pattern[rows][:, columns, None].repeat(channels, 2)
    if (kind := rng.random()) < 0.5:
        product = cv2.multiply(crop, noise, scale=rng.uniform(1, 2) / _MEAN, dtype=cv2.CV_16U)
        # A careless cast to 8 bits wraps the brightest values round, which peppers objects.
        return (
            (product if kind < 0.3 else product.clip(max=255)).astype(np.uint8).reshape(crop.shape)
        )
    contrast, clutter = rng.uniform((_LEAST_CONTRAST, 0), (1, _BRIGHTEST_CLUTTER / _MEAN))
    # Echoes add in power.
    mixed = cv2.magnitude(crop * np.float32(contrast), noise * np.float32(clutter))
    return cv2.convertScaleAbs(mixed).reshape(crop.shape)
