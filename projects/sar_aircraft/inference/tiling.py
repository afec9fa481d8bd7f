"""Cut a scene into overlapping tiles, each of which answers for the objects centred in its core."""

import itertools
import math
from collections.abc import Generator, Iterable
from typing import NamedTuple

import numpy as np
import shapely

STRIDE = 32
"""Tiles start and end on the network's coarsest grid, so all see an object in the same phase."""

# Two tiles never quite agree on a centre. Each claims a little more, and merging settles it.
_TOLERANCE = 16
_CONTEXT = 16
_SMALLEST_INPUT = 64
# A network sees this far around an object, so an area is read with it.
_SURROUNDINGS = 96


class Span(NamedTuple):
    """A tile's extent along one axis. The last may run past the scene."""

    start: int
    stop: int
    core_start: float
    core_stop: float


class Tile(NamedTuple):
    columns: Span
    rows: Span

    @property
    def window(self) -> tuple[int, int, int, int]:
        return self.columns.start, self.rows.start, self.columns.stop, self.rows.stop


def overlap_for(largest_object: float) -> int:
    """Enough that an object centred in a core is whole in its tile, and a cut one lies outside."""
    return _round_up(largest_object + 2 * (_TOLERANCE + _CONTEXT))


def padded_length(length: float) -> int:
    """The shortest side that a network takes, and that holds `length`."""
    return max(_round_up(length), _SMALLEST_INPUT)


def plan_spans(length: int, tile: int, overlap: int) -> list[Span]:
    """The fewest tiles of one size, at most `tile` or twice the overlap, that cover `length`."""
    length = padded_length(length)
    tile = max(_round_up(tile), 2 * overlap)
    count = max(1, math.ceil((length - overlap) / (tile - overlap)))
    step = _round_up((length - overlap) / count)
    starts = [index * step for index in range(count)]
    seams = [-math.inf, *(start + overlap / 2 for start in starts[1:]), math.inf]
    return [
        Span(start, min(start + step + overlap, length), low - _TOLERANCE, high + _TOLERANCE)
        for start, (low, high) in zip(starts, itertools.pairwise(seams), strict=True)
    ]


def tiles_on(ground: shapely.Geometry, tiles: list[Tile], overlap: int) -> list[Tile]:
    """The tiles cut down to what the ground needs. They stay on the grid of a full scan."""
    margin = overlap / 2 + _SURROUNDINGS
    smaller = []
    for tile in tiles:
        (left, right), (top, bottom) = (
            (max(span.start, span.core_start), min(span.stop, span.core_stop)) for span in tile
        )
        parts = shapely.get_parts(ground & shapely.box(left, top, right, bottom))
        bounds = shapely.bounds(parts[shapely.area(parts) > 0])
        # Parts whose surroundings overlap share a tile.
        around = shapely.box(*(bounds[:, :2] - margin).T, *(bounds[:, 2:] + margin).T)
        for group in shapely.get_parts(shapely.union_all(around)):
            x1, y1, x2, y2 = group.bounds
            smaller.append(
                Tile(_cut_down(tile.columns, x1, x2, margin), _cut_down(tile.rows, y1, y2, margin))
            )
    return smaller


def _cut_down(span: Span, low: float, high: float, margin: float) -> Span:
    return Span(
        max(span.start, math.floor(low / STRIDE) * STRIDE),
        min(span.stop, _round_up(high)),
        max(span.core_start, low + margin - 2 * _TOLERANCE),
        min(span.core_stop, high - margin + 2 * _TOLERANCE),
    )


def in_core(boxes: np.ndarray, columns: Span, rows: Span) -> np.ndarray:
    x, y = ((boxes[:, :2] + boxes[:, 2:]) / 2).T
    across = (columns.core_start <= x) & (x < columns.core_stop)
    return across & (rows.core_start <= y) & (y < rows.core_stop)


def bands(
    strips: Iterable[np.ndarray], spans: list[Span], width: int, fill: int
) -> Generator[np.ndarray]:
    """For each span of rows, its pixels as (rows, width, channels), from strips read only once."""
    pending = (np.atleast_3d(strip) for strip in strips)
    rest = next(pending)
    band, band_start = rest[:0], 0
    for span in spans:
        shared = band[span.start - band_start :]
        band = np.empty((span.stop - span.start, width, rest.shape[2]), np.uint8)
        band_start, filled = span.start, len(shared)
        band[:filled, : shared.shape[1]] = shared
        del shared
        band[:, rest.shape[1] :] = fill
        while filled < len(band) and len(rest := rest if len(rest) else next(pending, rest)):
            part, rest = np.split(rest, [len(band) - filled])
            band[filled : filled + len(part), : part.shape[1]] = part
            filled += len(part)
        band[filled:] = fill
        yield band


def _round_up(length: float) -> int:
    return math.ceil(length / STRIDE) * STRIDE
