"""A few of a large raster's values, which stand for all of them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sar_aircraft.imagery.base import Raster

_GRID, _SIDE = 8, 128
_ENOUGH_VALID = 20_000
_STRIP_PIXELS = 2**21


class Sample(NamedTuple):
    values: np.ndarray
    """(bands, height, width): the whole raster, or windows of it one below the other."""
    edges: np.ndarray
    """(bands, count): values from the outermost rows and columns, where fill lies."""

    @classmethod
    def whole(cls, values: np.ndarray) -> Sample:
        sides = values[:, 0], values[:, -1], values[:, :, 0], values[:, :, -1]
        return cls(values, np.concatenate(sides, axis=1))


def sample_of(raster: Raster, bands: Sequence[int] | None, top_will_do: bool = False) -> Sample:
    """Windows spread over the raster; or, where they miss its data, a little of every row.

    With `top_will_do`, counts whose first rows hold data are sampled there alone.
    """
    if top_will_do:
        first = Sample.whole(raster.read(0, 0, raster.width, min(_SIDE, raster.height), bands))
        few = first.values[:, :, :: 1 + raster.width // 2048]
        if few.dtype.kind == "u" and _is_valid(few, raster.nodata).mean() > 0.5:
            return first._replace(values=np.ascontiguousarray(few))
    sample = _windows(raster, bands)
    if _is_valid(sample.values, raster.nodata).sum() >= _ENOUGH_VALID:
        return sample
    width, step = sample.values.shape[2], max(8, _STRIP_PIXELS // raster.width)
    kept = []
    for top in range(0, raster.height, step):
        strip = raster.read(0, top, raster.width, min(step, raster.height - top), bands)
        valid = strip[:, _is_valid(strip, raster.nodata)]
        if count := min(-(-valid.shape[1] // width), 64):
            kept.append(np.stack([np.resize(band, (count, width)) for band in valid]))
    return sample._replace(values=np.concatenate(kept, axis=1)) if kept else sample


def _windows(raster: Raster, bands: Sequence[int] | None) -> Sample:
    """The raster is read from the top down, since a zipped or compressed one cannot go back."""
    width, height = min(_SIDE, raster.width), min(_SIDE, raster.height)
    lefts = np.linspace(0, raster.width - width, _GRID + 2, dtype=int)[1:-1].tolist()
    tops = np.linspace(0, raster.height - height, _GRID + 2, dtype=int)[1:-1].tolist()

    def across(y: int, rows: int, spans: list[tuple[int, int]]) -> list[np.ndarray]:
        if raster.block[1] < raster.width:
            return [raster.read(x, y, columns, rows, bands) for x, columns in spans]
        # Stored by rows: going back for a second window would decode them again.
        strip = raster.read(0, y, raster.width, rows, bands)
        return [strip[:, :, x : x + columns].copy() for x, columns in spans]

    spans = [(x, width) for x in lefts]
    windows, edges = [], across(0, 1, spans)
    for y in tops:
        left, *middle, right = across(y, height, [(0, 1), *spans, (raster.width - 1, 1)])
        windows += middle
        edges += [left, right]
    if not raster.is_picture:  # Its fill is never looked for, and its last row is far off.
        edges += across(raster.height - 1, 1, spans)
    flat = [edge.reshape(len(edge), -1) for edge in edges]
    return Sample(np.concatenate(windows, axis=1), np.concatenate(flat, axis=1))


def _is_valid(values: np.ndarray, nodata: float | None) -> np.ndarray:
    band = values[0]
    valid = np.isfinite(band) & (band != 0)
    if nodata is not None:
        valid &= band != nodata
    if band.dtype != np.uint8 and valid.any() and not np.iscomplexobj(band):
        # A fill with no tag is the lowest or the highest value.
        for extreme in (band[valid].min(), band[valid].max()):
            if np.mean(is_extreme := band == extreme) > 0.01:
                valid &= ~is_extreme
    return valid
