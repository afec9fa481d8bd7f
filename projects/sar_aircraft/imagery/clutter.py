"""Each pixel against the clutter around it, as a CFAR test sees it.

A pixel becomes the number of speckle deviations by which its logarithm lies above that of the
darker ground nearby. Neither a gain nor an exponent changes that, so amplitude, power and decibels
give the same bytes.
"""

from collections.abc import Iterable, Iterator
from itertools import chain

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

# The logarithm of speckle has a long dark tail that is all noise, and would drown a faint object.
CLUTTER_BYTE, BYTES_A_DEVIATION = 16, 8
"""So black is 2 deviations under the clutter, and white 30 above it. Zero stands for no data."""
_CELL, _SAMPLE_ROWS, _SAMPLE_COLUMNS = 64, 8, 16
_RADIUS = 3
REACH = _RADIUS + 1
"""A pixel depends on the cells that are at most this many away."""

# A low quantile of the cells takes the sea beside a coast, and the apron beside a terminal.
_DARKER_GROUND = 0.3
# The bright side of speckle is measured, as stretches often clip the dark side.
_QUANTILES, _DEVIATIONS_APART = np.linspace(0.405, 0.845, 8), 0.69
_FEWEST_SAMPLES = 12
_TINY, _NO_DATA = 1e-37, -85
_LEAST_DEVIATION = 0.01
# In 8 bits, the darkest levels are mostly rounding, and the sea may be black.
_BYTE_OFFSET, _BYTE_NOISE, _MOST_BYTE_DEVIATION = 3, 1.5, 0.6
BYTE_LOGS = np.log(np.arange(256, dtype=np.float32) + _BYTE_OFFSET)
_ALONE_IN_NO_DATA = CLUTTER_BYTE + 10 * BYTES_A_DEVIATION
_ROWS_A_STEP = 8
_BATCH_PIXELS, _SLAB_PIXELS = 2**23, 2**18


def cell_for(scale: float) -> int:
    """The side of a cell in a scene's pixels, for a model that sees the scene at this scale."""
    return _CELL * 2 ** max(0, round(-np.log2(scale)))


def against_clutter(strips: Iterable[np.ndarray], cell: int) -> Iterator[np.ndarray]:
    """From strips of (bands, H, W) amplitude, from the top down, to strips of (H, W) bytes.

    Each band is measured against its own clutter, and a pixel takes its highest value.
    """
    held: list[np.ndarray] = []
    measured: list[np.ndarray] = []
    done = 0
    for rows in chain(_rows_of_cells(strips, cell), [None]):
        if rows is not None:
            held.append(rows)
            if len(held) < 2 * REACH or len(held) * rows[0].size < _BATCH_PIXELS:
                continue
        if fresh := held[len(measured) - done :]:
            measured += list(_cell_statistics(fresh, cell))
        ready = len(held) if rows is None else len(held) - REACH
        first = max(0, done - REACH)
        maps = _gains_and_offsets(np.stack(measured[first:]), held[0].dtype == np.uint8)
        # The map of each row of cells is needed with those of the rows above and below it.
        maps = np.pad(maps, [(0, 0), (0, 0), (1, 1), (0, 0)], "edge")[:, :, done - first :]
        for index, values in enumerate(held[:ready]):
            yield _levelled(values, maps[:, :, index : index + 3], cell)
        held, done = held[ready:], done + ready


def _rows_of_cells(strips: Iterable[np.ndarray], cell: int) -> Iterator[np.ndarray]:
    parts: list[np.ndarray] = []
    for strip in strips:
        while strip.shape[1]:
            lacking = cell - sum(part.shape[1] for part in parts)
            parts.append(strip[:, :lacking])
            if parts[-1].shape[1] == lacking:
                yield np.concatenate(parts, 1) if parts[1:] else parts[0]
                parts = []
            strip = strip[:, lacking:]
    if parts:
        yield np.concatenate(parts, 1)


def _logs(values: np.ndarray) -> np.ndarray:
    """For no data, this gives a value under `_NO_DATA`."""
    if values.dtype == np.uint8:
        return cv2.LUT(values, BYTE_LOGS)
    logs = values.astype(np.float32)
    return cv2.log(cv2.max(logs, _TINY, logs), logs)


def _cell_statistics(rows: list[np.ndarray], cell: int) -> np.ndarray:
    """(rows, 2, bands, columns): the level and the deviation, or NaN where there is no data."""
    bands, _, width = rows[0].shape
    down, across, columns = cell // _SAMPLE_ROWS, cell // _SAMPLE_COLUMNS, -(-width // cell)
    shape = (len(rows), bands, _SAMPLE_ROWS, columns * _SAMPLE_COLUMNS)
    samples = np.full(shape, -np.inf, np.float32)
    for target, values in zip(samples, rows, strict=True):
        for band, few in zip(target, values[:, ::down, ::across], strict=True):
            band[: len(few), : few.shape[1]] = _logs(few)
    samples = (
        samples.reshape(*shape[:3], columns, -1).swapaxes(2, 3).reshape(*shape[:2], columns, -1)
    )
    samples.sort()
    counts = (samples > _NO_DATA).sum(-1, np.int16, keepdims=True)
    picked = np.take_along_axis(samples, -1 - (counts * (1 - _QUANTILES)).astype(int), -1)
    middle, upper = picked[..., :4].mean(-1), picked[..., 4:].mean(-1)
    has_data = counts[..., 0] >= _FEWEST_SAMPLES
    if rows[0].dtype == np.uint8:
        # Zeros count among bytes, but a cell of nothing else has no data.
        has_data &= samples[..., -1] > BYTE_LOGS[:2].mean()
    middle, upper = np.where(has_data, [middle, upper], np.nan)
    return np.stack([middle, (upper - middle) / _DEVIATIONS_APART], 1)


def _gains_and_offsets(statistics: np.ndarray, are_bytes: bool) -> np.ndarray:
    """(2, bands, rows, columns): what takes a logarithm to a byte in the middle of each cell."""
    around = [(0, 0), (0, 0), (_RADIUS, _RADIUS), (_RADIUS, _RADIUS)]
    padded = np.pad(statistics.transpose(1, 2, 0, 3), around, constant_values=np.nan)
    near = sliding_window_view(padded, (2 * _RADIUS + 1,) * 2, (2, 3))
    near = np.sort(near.reshape(*near.shape[:4], -1))
    counts = (near[:1] == near[:1]).sum(-1, np.int16, keepdims=True)
    level, deviation = np.take_along_axis(near, (counts * _DARKER_GROUND).astype(int), -1)[..., 0]
    if are_bytes:
        level = np.fmax(level, BYTE_LOGS[1])
        deviation = np.fmax(deviation, _BYTE_NOISE / np.exp(level)).clip(max=_MOST_BYTE_DEVIATION)
    gain = BYTES_A_DEVIATION / np.maximum(deviation, _LEAST_DEVIATION)
    offset = np.nan_to_num(CLUTTER_BYTE - level * gain, nan=_ALONE_IN_NO_DATA)
    return np.stack([np.nan_to_num(gain, nan=1e-6), offset])


def _levelled(values: np.ndarray, maps: np.ndarray, cell: int) -> np.ndarray:
    """One row of cells as bytes. `maps` has that row, between the two beside it."""
    _, height, width = values.shape
    steps = cell // _ROWS_A_STEP
    slab = _ROWS_A_STEP * max(1, _SLAB_PIXELS // (_ROWS_A_STEP * width))
    # Each step of rows takes its share of the three rows of cells.
    places = (np.arange(steps, dtype=np.float32)[:, None] + 0.5) / steps + 0.5
    shares = (1 - np.abs(places - np.arange(3, dtype=np.float32))).clip(min=0)
    result = np.zeros((height, width), np.uint8)
    for index, (band, coarse) in enumerate(zip(values, shares @ maps.swapaxes(0, 1), strict=True)):
        # A grey picture is often saved in colour, and its bands then repeat.
        if index and np.array_equal(maps[:, index], maps[:, 0]) and np.array_equal(band, values[0]):
            continue
        coarse = coarse.reshape(2 * steps, -1)
        fine = cv2.resize(coarse, (coarse.shape[1] * cell, 2 * steps))[:, None, :width]
        for top in range(0, height, slab):
            part = band[top : top + slab]
            logs = _logs(part)
            if lacking := -len(part) % _ROWS_A_STEP:
                logs = np.pad(logs, [(0, lacking), (0, 0)])
            by_step, first = logs.reshape(-1, _ROWS_A_STEP, width), top // _ROWS_A_STEP
            by_step *= fine[first:][: len(by_step)]
            by_step += fine[steps + first :][: len(by_step)]
            pixels = cv2.convertScaleAbs(cv2.max(logs, 1.0, logs)[: len(part)])
            pixels *= part > 0
            np.maximum(result[top : top + slab], pixels, out=result[top : top + slab])
    return result
