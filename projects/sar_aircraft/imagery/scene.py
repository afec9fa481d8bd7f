"""The one way from raster values to 8-bit pixels, for training and detection alike."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from itertools import pairwise
from typing import Self

import cv2
import numpy as np

from sar_aircraft.errors import UserError
from sar_aircraft.geo.gdal import gdal_settings
from sar_aircraft.imagery import clutter, fill
from sar_aircraft.imagery.bands import (
    BandChoice,
    describe_bands,
    named_bands,
    require_agreement,
    speckled_bands,
)
from sar_aircraft.imagery.base import ArrayRaster
from sar_aircraft.imagery.composites import has_ratio_as_blue
from sar_aircraft.imagery.products import open_raster
from sar_aircraft.imagery.radiometry import Kind, Radiometry
from sar_aircraft.imagery.sampling import Sample, sample_of
from sar_aircraft.imagery.scene_ref import ImageSource, SceneRef
from sar_aircraft.imagery.value_kinds import exceed_decibels, infer_kinds, stated_kind
from sar_aircraft.imagery.windows import read_window

Box = tuple[int, int, int, int]
"""(x1, y1, x2, y2) in whole pixels."""

_WHOLE_PIXELS = 2**22
_STRIP_PIXELS = 2**21
# Simple scales such as 2/3 map this many rows to a whole number of rows.
_STRIP_ROWS = 12
_NO_SCALE = "it may lack a scale, which `gdal_translate -a_scale 0.01` sets."


class AmbiguousValuesError(UserError):
    """The caller knows which option settles it, and adds that to the message."""


class Scene:
    """An image of any size, with its bands chosen and its radiometry measured once.

    Args:
        image: The scene, and how it is to be read.
        channels: 1 for grey pixels, 3 for colour.
        cell: If not 0, each pixel is given against its local clutter, which is measured in cells
            of this side. Otherwise the whole scene has one gain.
    """

    windows: np.ndarray | None = None
    """Rows of (x1, y1, x2, y2). If set, `strips` reads these only, and the rest is black."""

    def __init__(self, image: ImageSource, channels: int, cell: int = 0) -> None:
        ref = SceneRef.of(image)
        source = ref.source
        if ref.window:
            self._adopt(read_window(Scene, ref, channels, cell), str(source), channels)
            return
        self.cell = cell
        # Setting GDAL up is a tenth of the cost of a small image, so it is done once for all calls.
        with nullcontext() if isinstance(source, np.ndarray | ArrayRaster) else gdal_settings():
            self.raster = raster = open_raster(source)
            self.name, self.width, self.height = raster.name, raster.width, raster.height
            try:
                self._measure(channels, ref.values, ref.bands)
            except BaseException:
                raster.close()
                raise

    def _measure(self, channels: int, kind: str, choice: BandChoice) -> None:
        self.bands = named_bands(self.raster, choice)
        """The raster's bands that are read, counted from zero."""
        is_small = self.width * self.height <= _WHOLE_PIXELS
        if is_small:
            sample = Sample.whole(self.raster.read(0, 0, self.width, self.height, self._subset))
        else:
            # With no gain to measure, a product that says what it holds is read only once.
            is_stated = all(stated_kind(self.raster.bands[index]) for index in self.bands)
            sample = sample_of(self.raster, self._subset, top_will_do=bool(self.cell) and is_stated)
        self._high_fill = fill.high_fill(sample, self.raster.nodata)
        if self._high_fill:
            sample = sample._replace(values=self._high_fill.removed(sample.values, True, True))
        if choice is None:
            kept = speckled_bands(self.raster, self.bands, sample.values)
            # A grey model would average the ratio in, but a colour model has learnt from it.
            if channels == 1 and len(kept) == 3 and has_ratio_as_blue(sample.values):
                kept = kept[:2]
            if len(kept) < len(self.bands):
                self.bands = [self.bands[index] for index in kept]
                sample = Sample(sample.values[kept], sample.edges[kept])
        values = sample.values
        self._whole = values if is_small else None
        self._some_values = values[:, :1, :1].copy()

        nodata = self.raster.nodata
        if nodata is None or np.isnan(nodata):
            nodata = fill.low_fill(sample)
        taken = self._infer_kind(values, nodata, choice) if kind == "auto" else kind
        if kind == "db" and exceed_decibels(values, nodata):
            raise UserError(f"{self.name}: its values lie outside the range of dB; {_NO_SCALE}")
        if taken == "iq" and len(values) % 2:
            raise UserError(f"{self.name}: has {len(values)} bands, but iq needs pairs of them.")
        self.radiometry = Radiometry.measure(values, taken, nodata, channels)

        shown = taken if isinstance(taken, str) else " and ".join(taken)
        self.values_text = (
            f"{values.dtype}{describe_bands(self.raster, self.bands)} taken as {shown}"
        )
        could_be_power = kind == "auto" and taken == "amplitude" and values.dtype.kind == "f"
        if could_be_power and not self.cell and not stated_kind(self.raster.bands[self.bands[0]]):
            # Multi-look power cannot be told from amplitude by its statistics.
            self.values_text += " (if it is power, give --values power)"

    @property
    def value_kind(self) -> str:
        """What the values were taken for, or `auto` if its bands differ in that."""
        return self.radiometry.kind if isinstance(self.radiometry.kind, str) else "auto"

    def keep_bytes(self) -> None:
        """Give 8-bit amplitude as it is stored, with no gain."""
        is_amplitude = self.radiometry.white and self.radiometry.kind == "amplitude"
        if is_amplitude and self._values(0, 0, 1, 1).dtype == np.uint8:
            self.radiometry = replace(self.radiometry, white=255.0)

    def _adopt(self, pixels: np.ndarray, name: str, channels: int) -> None:
        """Take pixels that are under their scene's gain already."""
        self.raster = open_raster(pixels)
        self.name, self.width, self.height = name, self.raster.width, self.raster.height
        self.bands, self._high_fill, self.cell = list(range(channels)), None, 0
        self._whole = self.raster.read(0, 0, self.width, self.height)
        self.radiometry = Radiometry("amplitude", None, channels, 255.0)
        self.values_text = "a window under its scene's gain"

    def _infer_kind(self, values: np.ndarray, nodata: float | None, choice: BandChoice) -> Kind:
        bands = [self.raster.bands[index] for index in self.bands]
        if self.raster.is_picture and values.dtype == np.uint8:
            return "amplitude"
        kinds = infer_kinds(values, nodata, bands)
        if choice is None:
            require_agreement(self.raster, self.bands, kinds, values, nodata)
        known = tuple(kind for kind in kinds if kind)
        if len(known) < len(kinds):
            if stated_kind(bands[kinds.index(None)]) == "db":
                raise AmbiguousValuesError(
                    f"{self.name}: says that it is in dB, but its values lie outside their range; "
                    f"{_NO_SCALE}"
                )
            raise AmbiguousValuesError(f"{self.name}: its values could be linear or decibels.")
        return known[0] if len(set(known)) == 1 else known

    @property
    def _subset(self) -> list[int] | None:
        return None if self.bands == list(range(len(self.raster.bands))) else self.bands

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.raster.close()

    def read(self, x: int, y: int, width: int, height: int) -> np.ndarray:
        """A window at the scene's own resolution, as the uint8 that it is in the whole scene."""
        return np.concatenate(list(self._native_strips((x, y, x + width, y + height))))

    def _values(self, x1: int, y1: int, x2: int, y2: int) -> np.ndarray:
        if self._whole is not None:
            return self._whole[:, y1:y2, x1:x2]
        values = self.raster.read(x1, y1, x2 - x1, y2 - y1, self._subset)
        if self._high_fill:
            values = self._high_fill.removed(values, x1 == 0, x2 == self.width)
        return values

    def strips(
        self,
        width: int,
        height: int,
        filtered: Callable[[np.ndarray], np.ndarray] | None = None,
        view: Box | None = None,
    ) -> Iterator[np.ndarray]:
        """The scene, or a view of it, resized to `width` x `height`, as strips from the top."""
        x1, y1, x2, y2 = view or (0, 0, self.width, self.height)
        pieces = self._native_strips((x1, y1, x2, y2))
        if filtered:
            pieces = (filtered(strip) if strip.flags.writeable else strip for strip in pieces)
        if (width, height) == (x2 - x1, y2 - y1):
            yield from pieces
            return
        ratio = (y2 - y1) / height
        rows = int(_STRIP_PIXELS / max((x2 - x1) * ratio, width))
        rows = max(rows // _STRIP_ROWS * _STRIP_ROWS or rows, int(np.ceil(1 / ratio)))
        rows = rows if self._whole is None else height
        held, held_from = next(pieces), 0
        for top in range(0, height, rows):
            bottom = min(top + rows, height)
            first = min(round(top * ratio), y2 - y1 - 1)
            count = max(1, round(bottom * ratio) - first)
            if not self._wanted((x1, y1 + first, x2, y1 + first + count)):
                yield self._black(width, bottom - top)
                continue
            while held_from + len(held) <= first:
                held, held_from = next(pieces), held_from + len(held)
            held, held_from = held[first - held_from :], first
            while len(held) < count:
                held = np.concatenate([held, next(pieces)])
            yield resized(held[:count], width, bottom - top)

    def _native_strips(self, view: Box) -> Iterator[np.ndarray]:
        x1, y1, x2, y2 = view
        wanted = self._wanted(view) or (x1, y2, x2, y2)
        left, top, right, bottom = wanted
        if top > y1:
            yield self._black(x2 - x1, top - y1)
        strips = self._against_clutter(wanted) if self.cell else self._under_one_gain(wanted)
        for strip in strips if bottom > top else ():
            sides = [(0, 0), (left - x1, x2 - right), (0, 0)][: strip.ndim]
            yield strip if right - left == x2 - x1 else np.pad(strip, sides)
        if bottom < y2:
            yield self._black(x2 - x1, y2 - bottom)

    def _under_one_gain(self, view: Box) -> Iterator[np.ndarray]:
        def converted(values: np.ndarray) -> np.ndarray:
            return np.atleast_3d(self.radiometry.to_bytes(values)).transpose(2, 0, 1)

        for strip in self._read_strips(view, converted):
            yield strip[0] if len(strip) == 1 else np.ascontiguousarray(strip.transpose(1, 2, 0))

    def _against_clutter(self, view: Box) -> Iterator[np.ndarray]:
        """The cells lie on one grid for the whole scene, so that no view changes a pixel."""
        x1, y1, x2, y2 = view
        corners = (np.array(view) + (0, 0, -1, -1)) // self.cell + (0, 0, 1, 1)
        corners += clutter.REACH * np.array([-1, -1, 1, 1])
        left, top, right, bottom = (corners * self.cell).clip(0, (self.width, self.height) * 2)
        reach = (clutter.REACH + 1) * self.cell
        linear = self._read_strips((left, top, right, bottom), self.radiometry.to_linear, reach)
        for strip in clutter.against_clutter(linear, self.cell):
            if top < y2 and top + len(strip) > y1:
                yield strip[max(y1 - top, 0) : y2 - top, x1 - left : x2 - left]
            top += len(strip)

    def _read_strips(
        self, view: Box, converted: Callable[[np.ndarray], np.ndarray], reach: int = 0
    ) -> Iterator[np.ndarray]:
        """Strips of (bands, H, W), which are zero further than `reach` from the `windows`.

        Each of the file's blocks is read once, in order: the one way that suits every layout.
        """
        x1, y1, x2, y2 = map(int, view)
        if self._whole is not None:
            yield converted(self._values(x1, y1, x2, y2))
            return
        block_rows, block_columns = self.raster.block
        if block_rows * block_columns > 8 * _STRIP_PIXELS:
            block_rows = 1
        rows = block_rows * max(1, _STRIP_PIXELS // (self.width * block_rows))
        columns = block_columns * max(1, _STRIP_PIXELS // (rows * block_columns))
        like = converted(self._some_values)
        for top, bottom in _steps(y1, y2, rows):
            cells = [(left, top, right, bottom) for left, right in _steps(x1, x2, columns)]
            wanted = [part for cell in cells if (part := self._wanted(cell, reach))]
            parts = [converted(self._values(*part)) for part in wanted]
            if wanted == cells[:1] == cells:
                yield parts[0]
                continue
            strip = np.zeros((len(like), bottom - top, x2 - x1), like.dtype)
            for (x, y, right, low), values in zip(wanted, parts, strict=True):
                strip[:, y - top : low - top, x - x1 : right - x1] = values
            yield strip

    def _wanted(self, cell: Box, reach: int = 0) -> Box | None:
        """The part of a cell that holds all that `windows` has in it, and `reach` around that."""
        if self.windows is None:
            return cell
        parts = (self.windows + (-reach, -reach, reach, reach)).clip(cell[:2] * 2, cell[2:] * 2)
        parts = parts[(parts[:, 2:] > parts[:, :2]).all(1)]
        if not len(parts):
            return None
        x1, y1, x2, y2 = np.hstack([parts[:, :2].min(0), parts[:, 2:].max(0)]).tolist()
        return x1, y1, x2, y2

    def _black(self, width: int, height: int) -> np.ndarray:
        """It takes no memory, and cannot be written to."""
        row = np.zeros((width,) if self.radiometry.channels == 1 else (width, 3), np.uint8)
        return np.broadcast_to(row, (height, *row.shape))


def _steps(start: int, stop: int, step: int) -> Iterator[tuple[int, int]]:
    """A range, cut at the multiples of `step`."""
    return pairwise([start, *range(start - start % step + step, stop, step), stop])


def resized(image: np.ndarray, width: int, height: int) -> np.ndarray:
    if image.shape[:2] == (height, width):
        return image
    if (width - image.shape[1]) * (height - image.shape[0]) < 0:
        # OpenCV averages only where neither side grows, so the shrinking is done first.
        smaller = min(width, image.shape[1]), min(height, image.shape[0])
        image = cv2.resize(image, smaller, interpolation=cv2.INTER_AREA)
    # Averaging over areas keeps a point scatterer that plain interpolation would step over.
    method = cv2.INTER_AREA if width < image.shape[1] else cv2.INTER_LINEAR
    return cv2.resize(image, (width, height), interpolation=method)
