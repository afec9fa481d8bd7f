"""Changes of tone for images that are given against their local clutter."""

import cv2
import numpy as np

from sar_aircraft.datasets.transforms.augment import factors
from sar_aircraft.imagery.clutter import BYTE_LOGS, BYTES_A_DEVIATION, CLUTTER_BYTE

_DEVIATIONS = (np.arange(256, dtype=np.float32) - CLUTTER_BYTE) / BYTES_A_DEVIATION
_IS_CLUTTER = (np.abs(_DEVIATIONS - 0.3) < 1.5).view(np.uint8)
_USUAL_DEVIATION = 0.45
"""Of the logarithm of amplitude, in speckle of one or two looks."""
PICTURE_LEVEL = 20


def misjudged_curves(rng: np.random.Generator, count: int, gain: float, gamma: float) -> np.ndarray:
    """Look-up tables for clutter whose level is off by `gain`, and its deviation by `gamma`."""
    shifts = np.log(factors(rng, gain, (count, 1))) / _USUAL_DEVIATION
    deviations = (_DEVIATIONS + shifts) * factors(rng, gamma, (count, 1))
    curves = np.rint(CLUTTER_BYTE + BYTES_A_DEVIATION * deviations).clip(1, 255).astype(np.uint8)
    curves[:, 0] = 0
    return curves


_AS_PICTURE = (PICTURE_LEVEL * np.exp(_USUAL_DEVIATION * _DEVIATIONS)).clip(1, 255).astype(np.uint8)
_AS_PICTURE[0] = 0


def as_picture(crop: np.ndarray) -> np.ndarray:
    """An 8-bit picture of amplitude that would have given this crop."""
    return cv2.LUT(crop, _AS_PICTURE).reshape(crop.shape)


def from_picture(picture: np.ndarray, crop: np.ndarray) -> np.ndarray:
    """A changed picture of `crop` against its clutter, which a crop is too small to measure."""
    mask, logs = cv2.LUT(crop, _IS_CLUTTER), cv2.LUT(picture, BYTE_LOGS)
    (level, spread), (wanted, wanted_spread) = (
        map(np.ndarray.item, cv2.meanStdDev(each, mask=mask)) for each in (logs, crop)
    )
    if spread < 0.03 or not wanted_spread:
        return crop
    curve = np.rint((BYTE_LOGS - level) * wanted_spread / spread + wanted).clip(1, 255)
    curve[0] = 0
    return cv2.LUT(picture, curve.astype(np.uint8)).reshape(crop.shape) * (crop > 0)
