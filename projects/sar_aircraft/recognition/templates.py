"""Template matching: the best normalised correlation of two chips over small shifts."""

import cv2
import numpy as np

_SIDE, _REACH = 32, 2


def patterns(chips: np.ndarray) -> np.ndarray:
    """Framed chips as unit vectors of their detail, in which their boxes' edges do not show."""
    window = (chips.shape[1] // 4 | 1,) * 2
    result = np.empty((len(chips), _SIDE, _SIDE), np.float32)
    for pattern, chip in zip(result, chips, strict=True):
        roots, inside = np.sqrt(chip, dtype=np.float32), (chip > 0).astype(np.float32)
        level = cv2.blur(roots, window) / np.maximum(cv2.blur(inside, window), 1e-3)
        cv2.resize((roots - level) * inside, (_SIDE, _SIDE), pattern, interpolation=cv2.INTER_AREA)
    norms = np.sqrt(np.square(result).sum((1, 2), keepdims=True))
    return result / np.maximum(norms, 0.01)


def correlations(queries: np.ndarray, templates: np.ndarray) -> np.ndarray:
    """(queries, templates), from `patterns` of each."""
    padded = np.pad(queries, [(0, 0), (_REACH, _REACH), (_REACH, _REACH)])
    shifted = np.lib.stride_tricks.sliding_window_view(padded, (_SIDE, _SIDE), axis=(1, 2))
    products = shifted.reshape(-1, _SIDE**2) @ templates.reshape(-1, _SIDE**2).T
    return products.reshape(len(queries), -1, len(templates)).max(1)
