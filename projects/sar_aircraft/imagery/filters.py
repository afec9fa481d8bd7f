"""Optional filters on 8-bit amplitude."""

import cv2
import numpy as np

_LOG_KNEE = 16.0
_LOG_TABLE = np.rint(255 * np.log1p(np.arange(256) / _LOG_KNEE) / np.log1p(255 / _LOG_KNEE)).astype(
    np.uint8
)


def lee_filter(image: np.ndarray, window: int, looks: float = 1.0) -> np.ndarray:
    """Lee's despeckling: the local mean where only speckle varies, the pixel where more does."""
    amplitude = image.astype(np.float32)
    mean = cv2.blur(amplitude, (window, window))
    variance = cv2.blur(amplitude * amplitude, (window, window)) - mean * mean
    speckle_variance = (4 / np.pi - 1) / looks * mean * mean
    weight = (1 - speckle_variance / np.maximum(variance, 1e-6)).clip(0, 1)
    return cv2.convertScaleAbs(mean + weight * (amplitude - mean))


def log_scale(image: np.ndarray) -> np.ndarray:
    return cv2.LUT(image, _LOG_TABLE)
