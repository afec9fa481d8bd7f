"""The one way from raster values to 8-bit pixels, for training and detection alike."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Self

import cv2
import numpy as np

from sar_aircraft.choices import VALUE_KINDS
from sar_aircraft.errors import UserError
from sar_aircraft.imagery.radiometry import Radiometry
from sar_aircraft.imagery.raster import ArrayRaster, FileRaster
from sar_aircraft.imagery.value_kinds import infer_kind, untagged_fill

ImageSource = str | Path | np.ndarray

_WHOLE_PIXELS = 2**22
_SAMPLE_GRID, _SAMPLE_SIDE = 8, 128
_ENOUGH_VALID = 20_000
_STRIP_PIXELS = 2**21
# Simple scales such as 2/3 map this many rows to a whole number of rows.
_STRIP_ROWS = 12


class AmbiguousValuesError(UserError):
    """The caller knows which option settles it, and adds that to the message."""


class Scene:
    """An image of any size, with its radiometry measured once."""

    def __init__(self, source: ImageSource, channels: int, kind: str = "auto") -> None:
        if kind not in ("auto", *VALUE_KINDS):
            raise UserError(f"Pixel values {kind!r}: expected auto, {', '.join(VALUE_KINDS)}.")
        self.raster = (
            ArrayRaster(source) if isinstance(source, np.ndarray) else FileRaster(Path(source))
        )
        self.name, self.width, self.height = self.raster.name, self.raster.width, self.raster.height
        is_small = self.width * self.height <= _WHOLE_PIXELS
        self._whole = self.raster.read(0, 0, self.width, self.height) if is_small else None
        sample = self._sample() if self._whole is None else self._whole

        nodata = self._nodata(sample)
        taken = infer_kind(sample, nodata, self.raster.band_text) if kind == "auto" else kind
        if taken is None:
            raise AmbiguousValuesError(f"{self.name}: its values could be linear or decibels.")
        if taken == "iq" and len(sample) % 2:
            raise UserError(f"{self.name}: has {len(sample)} bands, but iq needs pairs of them.")
        self.radiometry = Radiometry.measure(sample, taken, nodata, channels)
        bands = f" in {len(sample)} bands" if len(sample) > 1 else ""
        self.values_text = f"{sample.dtype}{bands} taken as {taken}"
        if kind == "auto" and taken == "amplitude" and sample.dtype.kind == "f":
            # Multi-look power cannot be told from amplitude by its statistics.
            self.values_text += " (if it is power, give --values power)"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.raster.close()

    def strips(
        self, width: int, height: int, filtered: Callable[[np.ndarray], np.ndarray] | None = None
    ) -> Iterator[np.ndarray]:
        """The scene resized to `width` x `height`, as uint8 strips from the top down."""
        pieces = map(filtered, self._native_strips()) if filtered else self._native_strips()
        if (width, height) == (self.width, self.height):
            yield from pieces
            return
        ratio = self.height / height
        rows = int(_STRIP_PIXELS / max(self.width * ratio, width))
        rows = max(rows // _STRIP_ROWS * _STRIP_ROWS or rows, int(np.ceil(1 / ratio)))
        rows = rows if self._whole is None else height
        held, held_from = next(pieces), 0
        for top in range(0, height, rows):
            bottom = min(top + rows, height)
            first = min(round(top * ratio), self.height - 1)
            count = max(1, round(bottom * ratio) - first)
            held, held_from = held[first - held_from :], first
            while len(held) < count:
                held = np.concatenate([held, next(pieces)])
            yield resized(held[:count], width, bottom - top)

    def _native_strips(self) -> Iterator[np.ndarray]:
        """Each of the file's blocks is read once, in order: the one way that suits every layout."""
        if self._whole is not None:
            yield self.radiometry.to_bytes(self._whole)
            return
        block_rows, block_columns = self.raster.block
        if block_rows * block_columns > 8 * _STRIP_PIXELS:
            block_rows = 1
        rows = block_rows * max(1, _STRIP_PIXELS // (self.width * block_rows))
        columns = block_columns * max(1, _STRIP_PIXELS // (rows * block_columns))
        for y in range(0, self.height, rows):
            height = min(rows, self.height - y)
            parts = [
                self.radiometry.to_bytes(
                    self.raster.read(x, y, min(columns, self.width - x), height)
                )
                for x in range(0, self.width, columns)
            ]
            yield np.hstack(parts) if len(parts) > 1 else parts[0]

    def _sample(self) -> np.ndarray:
        """Windows spread over the scene; or, where they miss its data, a little of every row."""
        width, height = min(_SAMPLE_SIDE, self.width), min(_SAMPLE_SIDE, self.height)
        lefts = np.linspace(0, self.width - width, _SAMPLE_GRID + 2, dtype=int)[1:-1]
        tops = np.linspace(0, self.height - height, _SAMPLE_GRID + 2, dtype=int)[1:-1]
        if self.raster.block[1] < self.width:
            windows = [self.raster.read(x, y, width, height) for y in tops for x in lefts]
        else:  # Stored by rows: going back for a second window would decode them again.
            strips = (self.raster.read(0, y, self.width, height) for y in tops)
            windows = [strip[:, :, x : x + width].copy() for strip in strips for x in lefts]
        sample = np.concatenate(windows, axis=1)
        if self._valid(sample).sum() >= _ENOUGH_VALID:
            return sample
        step = max(8, _STRIP_PIXELS // self.width)
        kept = [sample[:, :0, :width]]
        for top in range(0, self.height, step):
            strip = self.raster.read(0, top, self.width, min(step, self.height - top))
            valid = strip[:, self._valid(strip)]
            if count := min(-(-valid.shape[1] // width), 64):
                kept.append(np.stack([np.resize(band, (count, width)) for band in valid]))
        return np.concatenate(kept, axis=1) if len(kept) > 1 else sample

    def _nodata(self, values: np.ndarray) -> float | None:
        return untagged_fill(values) if self.raster.nodata is None else self.raster.nodata

    def _valid(self, values: np.ndarray) -> np.ndarray:
        nodata = self._nodata(values)
        valid = np.isfinite(values[0]) & (values[0] != 0)
        return valid if nodata is None else valid & (values[0] != nodata)


def resized(image: np.ndarray, width: int, height: int) -> np.ndarray:
    if image.shape[:2] == (height, width):
        return image
    # Averaging over areas keeps a point scatterer that plain interpolation would step over.
    method = cv2.INTER_AREA if width < image.shape[1] else cv2.INTER_LINEAR
    return cv2.resize(image, (width, height), interpolation=method)
