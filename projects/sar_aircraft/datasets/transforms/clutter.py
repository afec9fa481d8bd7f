"""Where the training images show clutter, such as towns and quays, and no object."""

import numpy as np

from sar_aircraft.datasets.image_cache import ImageCache
from sar_aircraft.imagery.overview import CELL, SHRINK, overview_of

_PIXELS_A_POINT = 128**2


def cluttered_points(cache: ImageCache) -> tuple[np.ndarray, np.ndarray]:
    """Rows of (image, x, y), and weights that draw them by the contrast of the ground there."""
    rng, points, weights = np.random.default_rng(0), [np.zeros((1, 3))], [np.full(1, 1e-9)]
    for image, size in enumerate(cache.sizes):
        columns, rows = size // CELL
        if not (columns and rows):
            continue
        pixels = cache.rows(image, 0, rows * CELL)[:, : columns * CELL, 0]
        # Averaging first keeps speckle from counting as contrast.
        pooled = overview_of(pixels)
        variances = pooled.reshape(rows, -1, columns, CELL // SHRINK).var((1, 3), np.float32)
        boxes = cache.boxes[cache.first_box[image] : cache.first_box[image + 1]]
        for x1, y1, x2, y2 in (boxes // CELL).astype(int):
            variances[y1 : y2 + 1, x1 : x2 + 1] = 0
        if total := variances.sum(dtype=np.float64):
            count = 1 + size.prod() // _PIXELS_A_POINT
            y, x = np.divmod(
                rng.choice(variances.size, count, p=variances.ravel() / total), columns
            )
            points.append(
                np.column_stack([np.full(count, image), CELL * (x + 0.5), CELL * (y + 0.5)])
            )
            weights.append(np.full(count, total / count))
    return np.concatenate(points), np.concatenate(weights)
