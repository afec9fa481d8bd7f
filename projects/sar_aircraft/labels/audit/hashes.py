"""Perceptual hashes of a whole image and of its keypoints, which survive contrast and re-encoding.

Each bit says whether a point is brighter than its surroundings. At a fine scale that is mostly
speckle, which no two acquisitions share. An orientation is one of the 8 flips and quarter turns.
"""

from typing import NamedTuple

import cv2
import numpy as np

from sar_aircraft.imagery.scene import Scene, resized

_ORIENTATIONS = 8
_GRID, _STEP = 16, 2
_RADIUS = _GRID * _STEP // 2
_FLAT, _MOST_FLAT = 1e-4, 0.25
_MAX_KEYPOINTS = 2000
_BAND_PIXELS = 2**23
_PROJECTIONS = np.random.default_rng(0).standard_normal((4 * _GRID**2, _GRID**2), np.float32)


class ImageHashes(NamedTuple):
    thumbnail: np.ndarray
    global_hashes: np.ndarray
    """(N, 32) bytes: hashes of the thumbnail in each orientation. A flat image has none."""
    descriptors: np.ndarray
    """(N, 32) bytes: a binary descriptor of the patch around each keypoint."""
    keypoints: np.ndarray
    """The (x, y) of each keypoint."""


def hash_image(scene: Scene, spacing: int) -> ImageHashes:
    """Keypoints are the local maxima within `spacing`, so two crops of a scene share them.

    The scene is read in bands of rows, so that memory does not grow with its size.
    """
    rows = max(_BAND_PIXELS // scene.width, 4 * _RADIUS)
    tops, bands, thinned = range(0, scene.height, rows), [], []
    for top in tops:
        pixels = scene.read(0, top, scene.width, min(rows, scene.height - top))
        bands.append(_keypoints(pixels, spacing, top))
        thinned.append(pixels[-top % len(tops) :: len(tops), :: len(tops)].copy())
    descriptors, keypoints = map(np.concatenate, zip(*bands, strict=True))
    small = np.sqrt(np.concatenate(thinned), dtype=np.float32)
    small = resized(small, 2 * _GRID, 2 * _GRID)
    coarse = _orientations(_high_pass(resized(small, _GRID, _GRID), 3))
    # In a dark, compressed chip the signs are noise. Random projections follow what is bright.
    projected = _orientations(_high_pass(small, 9)).reshape(_ORIENTATIONS, -1) @ _PROJECTIONS
    global_hashes = [_bits(coarse[_is_textured(coarse)]), _bits(projected.reshape(coarse.shape))]
    kept = np.concatenate(global_hashes)[: None if small.std() > _FLAT else 0]
    return ImageHashes(small.astype(np.float16), kept, descriptors, keypoints)


def orientation_between(first: np.ndarray, second: np.ndarray) -> int | None:
    """The orientation that makes one thumbnail a copy of the other, if there is one."""
    pair = first.astype(np.float32), second.astype(np.float32)
    fine, broad = ([_high_pass(small, window) for small in pair] for window in (3, 9))
    products = _orientations(fine[0]) * fine[1]
    clear = (np.abs(products) > _FLAT**2).sum((1, 2))
    differing = (products < -(_FLAT**2)).sum((1, 2)) / np.maximum(clear, 1)
    norms = np.linalg.norm(broad[0]) * np.linalg.norm(broad[1])
    correlations = (_orientations(broad[0]) * broad[1]).sum((1, 2)) / norms
    # Neighbouring views of one vehicle reach a correlation of 0.9, with 0.25 of signs differing.
    same = ((differing <= 0.2) & (clear > 600)) | (
        (differing <= 0.38) & (clear > 300) & (correlations >= 0.92)
    )
    return int(np.argmax(same * (2 + correlations))) if same.any() else None


def orientation_matrix(orientation: int) -> np.ndarray:
    """An orientation as an affine map of the unit square. Its bits flip x, flip y and transpose."""
    flips = np.array([orientation & 1, orientation >> 1 & 1])
    matrix = np.eye(3)
    matrix[:2] = np.column_stack([np.diag(1 - 2 * flips), flips])[:: -1 if orientation & 4 else 1]
    return matrix


def _high_pass(values: np.ndarray, window: int) -> np.ndarray:
    return values - cv2.blur(values, (window, window))


def _orientations(detail: np.ndarray) -> np.ndarray:
    flips = np.array([detail, detail[:, ::-1], detail[::-1], detail[::-1, ::-1]])
    return np.concatenate([flips, flips.mT])


def _keypoints(pixels: np.ndarray, spacing: int, top: int) -> tuple[np.ndarray, np.ndarray]:
    smooth = cv2.GaussianBlur(np.sqrt(pixels, dtype=np.float32), (5, 5), 1.0)
    detail = _high_pass(smooth, 5)
    window = np.ones((spacing | 1, spacing | 1), np.uint8)
    inner = np.s_[_RADIUS:-_RADIUS, _RADIUS:-_RADIUS]
    peaks = (smooth == cv2.dilate(smooth, window))[inner]
    rows, columns = np.divmod(np.flatnonzero(peaks), max(peaks.shape[1], 1))
    sharp = np.flatnonzero(detail[inner][rows, columns] > 0.01)
    brightest = np.argsort(-smooth[inner][rows[sharp], columns[sharp]], kind="stable")
    rows, columns = (axis[sharp[brightest[:_MAX_KEYPOINTS]]] for axis in (rows, columns))
    steps = np.arange(_GRID) * _STEP
    grids = detail[(rows[:, None] + steps)[..., None], (columns[:, None] + steps)[:, None]]
    textured = _is_textured(grids)
    keypoints = np.column_stack([columns, rows + top]) + _RADIUS
    return _bits(grids[textured]), keypoints[textured].astype(np.int32)


def _is_textured(grids: np.ndarray) -> np.ndarray:
    """Flat patches are rejected, because blank borders and clipped white match in every image."""
    return (np.abs(grids) < _FLAT).mean((1, 2)) <= _MOST_FLAT


def _bits(grids: np.ndarray) -> np.ndarray:
    return np.packbits(grids.reshape(-1, grids.shape[1] ** 2) > 0, axis=1)
