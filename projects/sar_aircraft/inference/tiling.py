"""Cut a scene into overlapping tiles, each of which answers for the objects centred in its core."""

import itertools
import math
from collections.abc import Generator, Iterable
from typing import NamedTuple

import numpy as np

STRIDE = 32
"""Tiles start and end on the network's coarsest grid, so all see an object in the same phase."""

# Two tiles never quite agree on a centre. Each claims a little more, and merging settles it.
_TOLERANCE = 16
_CONTEXT = 16
_SMALLEST_INPUT = 64


class Span(NamedTuple):
    """A tile's extent along one axis. The last may run past the scene."""

    start: int
    stop: int
    core_start: float
    core_stop: float


def overlap_for(largest_object: float) -> int:
    """Enough that an object centred in a core is whole in its tile, and a cut one lies outside."""
    return _round_up(largest_object + 2 * (_TOLERANCE + _CONTEXT))


def plan_spans(length: int, tile: int, overlap: int) -> list[Span]:
    """The fewest tiles of one size, at most `tile` or twice the overlap, that cover `length`."""
    length = max(_round_up(length), _SMALLEST_INPUT)
    tile = max(_round_up(tile), 2 * overlap)
    count = max(1, math.ceil((length - overlap) / (tile - overlap)))
    step = _round_up((length - overlap) / count)
    starts = [index * step for index in range(count)]
    seams = [-math.inf, *(start + overlap / 2 for start in starts[1:]), math.inf]
    return [
        Span(start, min(start + step + overlap, length), low - _TOLERANCE, high + _TOLERANCE)
        for start, (low, high) in zip(starts, itertools.pairwise(seams), strict=True)
    ]


def in_core(boxes: np.ndarray, columns: Span, rows: Span) -> np.ndarray:
    x, y = ((boxes[:, :2] + boxes[:, 2:]) / 2).T
    across = (columns.core_start <= x) & (x < columns.core_stop)
    return across & (rows.core_start <= y) & (y < rows.core_stop)


def bands(
    strips: Iterable[np.ndarray], spans: list[Span], width: int, fill: int
) -> Generator[np.ndarray, None, None]:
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
