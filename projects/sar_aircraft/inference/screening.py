"""Skip empty ground: give the detector only the windows around the cells that a screen passes."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import cv2
import numpy as np

from sar_aircraft.imagery.overview import CELL
from sar_aircraft.inference.metadata import ModelMetadata
from sar_aircraft.structures.boxes import Detections, box_areas, box_centres, box_sizes

if TYPE_CHECKING:
    from sar_aircraft.inference.backends import Backend

Screen = Callable[[np.ndarray], np.ndarray]
"""From a tile's overview to a value for each cell, which is 0 or more where an object may be."""

# In cells. An object lies within one of the cells that pass, and the second is its context.
_MARGIN = 2
_MOST_SHARE = 0.8
_MOST_WINDOWS = 400
_CANVAS_WIDTH = 32


def detect_screened(
    backend: "Backend",
    tile: np.ndarray,
    passing: np.ndarray,
    min_score: float,
    metadata: ModelMetadata,
) -> Detections:
    """What `backend` finds in a tile, near the cells that are true in `passing`."""
    windows = plan_windows(passing)
    if windows is None:
        return backend(tile, min_score)
    parts = []
    for members, corners in _packed(windows):
        sources, places = CELL * windows[members], CELL * corners
        ends = places + box_sizes(sources)
        canvas = np.zeros((*ends.max(0)[::-1], tile.shape[2]), np.uint8)
        for (x1, y1, x2, y2), (x, y), (right, bottom) in zip(sources, places, ends, strict=True):
            canvas[y:bottom, x:right] = tile[y1:y2, x1:x2]
        found = backend(canvas, min_score)
        # A window answers for all but its outer cells, where it may show part of another object.
        at_edge = np.hstack([sources[:, :2] == 0, sources[:, 2:] == tile.shape[1::-1]])
        cores = np.hstack([places, ends]) + CELL * ~at_edge * (1, 1, -1, -1)
        centres = box_centres(found.boxes).clip(0, ends.max(0) - 1)[:, None]
        which, owners = ((cores[:, :2] <= centres) & (centres < cores[:, 2:])).all(2).nonzero()
        parts.append(found[which].shifted(*(sources[:, :2] - places)[owners].T))
    return Detections.joined(parts, 4 + metadata.rotated)


def plan_windows(passing: np.ndarray) -> np.ndarray | None:
    """Rows of (x1, y1, x2, y2) in cells, or None where they would save too little."""
    # Cells with one between them may be the two ends of one object.
    near = cv2.dilate(passing.astype(np.uint8), np.ones((2, 2), np.uint8), anchor=(1, 1))
    stats = cv2.connectedComponentsWithStats(near)[2][1:]
    if len(stats) > _MOST_WINDOWS or near.mean() > _MOST_SHARE:
        return None
    extent = np.array(passing.shape[::-1])
    ends = stats[:, :2] + stats[:, 2:4]
    ends -= ends < extent  # Dilation added a cell.
    windows = np.hstack([stats[:, :2] - _MARGIN, ends + _MARGIN]).clip(0, np.tile(extent, 2))
    windows = _merged(windows)
    return windows if box_areas(windows).sum() <= _MOST_SHARE * passing.size else None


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


def _packed(windows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each canvas, its windows and their top left corners. Large windows go alone."""
    sizes = box_sizes(windows)
    is_large = sizes.max(1) > _CANVAS_WIDTH // 2
    for index in np.flatnonzero(is_large):
        yield np.array([index]), np.zeros((1, 2), int)
    members = np.flatnonzero(~is_large)
    members = members[np.argsort(-sizes[members, 1], kind="stable")]
    # Each window goes where it lies highest, on the skyline of those before it.
    width = min(_CANVAS_WIDTH, max(_CANVAS_WIDTH // 2, int(sizes[members].prod(1).sum() ** 0.5)))
    skyline, corners = np.zeros(width, int), []
    for across, down in sizes[members]:
        tops = np.lib.stride_tricks.sliding_window_view(skyline, across).max(1)
        x = tops.argmin()
        corners.append((x, tops[x]))
        skyline[x : x + across] = tops[x] + down
    if corners:
        yield members, np.array(corners)
