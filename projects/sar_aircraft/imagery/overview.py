"""An image at a quarter of its size, and the grid of cells on which a screen scores it."""

import cv2
import numpy as np

SHRINK = 4
CELL = 32
"""The side of a screen's cell, in the pixels of the full-size image."""


def overview_of(pixels: np.ndarray) -> np.ndarray:
    """The means of squares of a uint8 (H, W, C) image, whose sides are multiples of `SHRINK`."""
    for _ in range(SHRINK.bit_length() - 1):  # OpenCV halves several times as fast as it quarters.
        size = pixels.shape[1] // 2, pixels.shape[0] // 2
        pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
    return np.atleast_3d(pixels)


def cells_of(box: np.ndarray) -> tuple[slice, slice]:
    """The rows and columns of the cells that an (x1, y1, x2, y2) box touches."""
    x1, y1, x2, y2 = (max(0, int(corner // CELL)) for corner in box - (0, 0, 0.01, 0.01))
    return slice(y1, y2 + 1), slice(x1, x2 + 1)
