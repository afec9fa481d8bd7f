"""Skip empty ground: give the detector only the windows around the cells that a screen passes."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import cv2
import numpy as np

from sar_aircraft.imagery.overview import CELL
from sar_aircraft.metadata import ModelMetadata
from sar_aircraft.structures.boxes import Detections, box_areas, box_centres, box_sizes, covered

if TYPE_CHECKING:
    from sar_aircraft.inference.backends import Backend

Screen = Callable[[np.ndarray], np.ndarray]
"""From a tile's overview to a value for each cell, which is 0 or more where an object may be."""

_MOST_SHARE = 0.8
_MOST_WINDOWS = 400
# Each new shape of input costs an engine milliseconds. So only windows of a megapixel go alone, and
# canvases come in few sizes.
_LARGE_WINDOW, _WIDTH_STEP = 1024, 8


def detect_screened(
    backend: Backend,
    tile: np.ndarray,
    passing: np.ndarray,
    min_score: float,
    metadata: ModelMetadata,
) -> Detections:
    """What `backend` finds in a tile, near the cells that are true in `passing`."""
    if (plan := plan_windows(passing)) is None:
        return backend(tile, min_score)
    windows, owners = plan
    parts = []
    for members, corners, extent in _packed(windows):
        canvas = np.zeros((*CELL * extent[::-1], tile.shape[2]), np.uint8)
        # For each cell of the canvas: whether it answers for its objects, and its shift.
        is_own, shifts = np.zeros(extent[::-1], bool), np.zeros((*extent[::-1], 2))
        for member, (x, y) in zip(members.tolist(), corners.tolist(), strict=True):
            x1, y1, x2, y2 = windows[member].tolist()
            pixels = tile[CELL * y1 : CELL * y2, CELL * x1 : CELL * x2]
            canvas[CELL * y :, CELL * x :][: len(pixels), : pixels.shape[1]] = pixels
            cells = np.s_[y : y + y2 - y1, x : x + x2 - x1]
            # A window may also show part of an object that is whole in another.
            is_own[cells], shifts[cells] = owners[y1:y2, x1:x2] == member, (x1 - x, y1 - y)
        found = backend(canvas, min_score)
        columns, rows = (box_centres(found.boxes) // CELL).clip(0, extent - 1).astype(int).T
        kept = is_own[rows, columns]
        parts.append(found[kept].shifted(*CELL * shifts[rows[kept], columns[kept]].T))
    return Detections.joined(parts, 4 + metadata.rotated)


def plan_windows(passing: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Rows of (x1, y1, x2, y2) in cells, and for each cell the window that answers for it, or -1.

    None where the windows would save too little.
    """
    # The screen's threshold is set so that all of an object lies beside cells that pass. One more
    # cell shows the detector its surroundings, without which it scores lower.
    near = cv2.dilate(passing.astype(np.uint8), np.ones((5, 5), np.uint8))
    count, patches, stats, _ = cv2.connectedComponentsWithStats(near, connectivity=4)
    if count > _MOST_WINDOWS or near.mean() > _MOST_SHARE:
        return None
    own = np.hstack([stats[1:, :2], stats[1:, :2] + stats[1:, 2:4]])
    windows = _merged(own.copy())
    if box_areas(windows).sum() > _MOST_SHARE * passing.size:
        return None
    holders = covered(own[:, None], windows).argmax(1) if len(own) else np.zeros(0, int)
    return windows, np.append(-1, holders).take(np.asarray(patches, int))


def _merged(windows: np.ndarray) -> np.ndarray:
    """Joins any two windows that cost no more as one."""
    while len(windows) > 1:
        low = np.minimum(windows[:, None, :2], windows[:, :2])
        high = np.maximum(windows[:, None, 2:], windows[:, 2:])
        areas = box_areas(windows)
        savings = np.triu(1 + areas[:, None] + areas - (high - low).prod(2), 1)
        firsts, seconds = (savings > 0).nonzero()
        if not len(firsts):
            break
        is_free, is_kept = np.ones((2, len(windows)), bool)
        for pair in np.argsort(-savings[firsts, seconds], kind="stable"):
            first, second = firsts[pair], seconds[pair]
            if is_free[first] and is_free[second]:
                is_free[first] = is_free[second] = is_kept[second] = False
                windows[first] = *low[first, second], *high[first, second]
        windows = windows[is_kept]
    return windows


def _packed(windows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For each canvas: its windows, their top left corners, and its width and height."""
    sizes = box_sizes(windows)
    is_large = box_areas(windows) >= _LARGE_WINDOW
    for index in np.flatnonzero(is_large):
        yield np.array([index]), np.zeros((1, 2), int), sizes[index]
    if is_large.all():
        return
    members = np.flatnonzero(~is_large)
    members = members[np.argsort(-sizes[members, 1], kind="stable")]
    width = max(sizes[members, 0].max(), int(box_areas(windows[members]).sum() ** 0.5))
    width += -width % _WIDTH_STEP
    # Each window goes where it lies highest, on the skyline of those before it.
    skyline, corners = np.zeros(width, int), []
    for across, down in sizes[members]:
        tops = np.lib.stride_tricks.sliding_window_view(skyline, across).max(1)
        x = tops.argmin()
        corners.append((x, tops[x]))
        skyline[x : x + across] = tops[x] + down
    yield members, np.array(corners), np.array([width, skyline.max() + skyline.max() % 2])
