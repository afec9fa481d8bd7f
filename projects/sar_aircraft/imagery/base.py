"""What every source of pixels offers, and the sources that need no file format."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from sar_aircraft.errors import UserError
from sar_aircraft.geo.georeference import Georeference

MAX_SIDE, MAX_PIXELS, MAX_BANDS = 200_000, 10**10, 16


class Band(NamedTuple):
    name: str = ""
    unit: str = ""
    """What the file or its product says that the values are, as in "dB" or "power"."""


class Raster:
    """Bands of one size, of which any window can be read. Reading top down is cheapest."""

    name: str
    width: int
    height: int
    bands: list[Band]
    block: tuple[int, int]
    """The rows and columns that are stored as one piece."""
    nodata: float | None = None
    is_picture = False
    """The bands are the colours of an 8-bit picture."""
    has_pages = False
    """The bands are a file's separate images, which need not show the same scene."""
    pixel_size: tuple[float, float] | None = None
    """Metres on the ground along x and y, where a product with no georeferencing states them."""
    stated_georeference: Georeference | None = None
    """Set by a product whose metadata places it better than its image file does."""

    def read(
        self, x: int, y: int, width: int, height: int, bands: Sequence[int] | None = None
    ) -> np.ndarray:
        """The stored values of a window, as (bands, height, width). Bands count from zero."""
        raise NotImplementedError

    def georeference(self) -> Georeference | None:
        return self.stated_georeference

    def close(self) -> None:
        pass

    def check_size(self, most_bands: int = MAX_BANDS) -> None:
        is_too_large = max(self.width, self.height) > MAX_SIDE or len(self.bands) > most_bands
        if is_too_large or not 0 < self.width * self.height <= MAX_PIXELS:
            raise UserError(
                f"{self.name}: claims {self.width:,} x {self.height:,} px in {len(self.bands)} "
                f"bands. Expected from 1 to {MAX_SIDE:,} px a side, {MAX_PIXELS:,} px in all and "
                f"{most_bands} bands. If its header is right, cut it into parts."
            )


class ArrayRaster(Raster):
    """An array of (height, width), or with a few bands first or last. A mask marks no data."""

    name = "array"

    def __init__(self, array: np.ndarray) -> None:
        if array.ndim not in (2, 3) or array.dtype.kind not in "uifc":
            raise UserError(
                f"Found an array of {array.dtype} with shape {array.shape}; expected numbers as "
                "(height, width), (height, width, bands) or (bands, height, width)."
            )
        if array.ndim == 2:
            array = array[None]
        elif array.shape[2] < array.shape[0]:
            array = np.moveaxis(array, 2, 0)
        is_rgba = array.dtype == np.uint8 and len(array) == 4 and (array[3] == 255).all()
        self._array = array[:3] if is_rgba else array
        self.height, self.width = array.shape[1:]
        self.bands = [Band()] * len(self._array)
        self.block = (1, self.width)
        self.is_picture = array.dtype == np.uint8 and len(self.bands) in (1, 3)
        self.check_size()

    def read(
        self, x: int, y: int, width: int, height: int, bands: Sequence[int] | None = None
    ) -> np.ndarray:
        window = self._array[:, y : y + height, x : x + width]
        return filled(window if bands is None else window[list(bands)])


class StackedRaster(Raster):
    """Rasters of one size as the bands of one, such as a product's file for each polarisation."""

    def __init__(self, name: str, parts: Sequence[Raster]) -> None:
        self.name, self._parts, first = name, parts, parts[0]
        self.width, self.height, self.block = first.width, first.height, first.block
        self.bands = [band for part in parts for band in part.bands]
        self._sources = [(part, index) for part in parts for index in range(len(part.bands))]
        for part in parts:
            if (part.width, part.height) != (self.width, self.height):
                raise UserError(
                    f"{part.name}: is {part.width} x {part.height} px, but {first.name} is "
                    f"{self.width} x {self.height}. Give each of these files by itself."
                )
        # Products carry many bands of metadata, which are never read.
        self.check_size(4 * MAX_BANDS)

    def read(
        self, x: int, y: int, width: int, height: int, bands: Sequence[int] | None = None
    ) -> np.ndarray:
        sources = self._sources if bands is None else [self._sources[n] for n in bands]

        def read_part(part: Raster) -> Iterator[np.ndarray]:
            layers = part.read(x, y, width, height, [n for each, n in sources if each is part])
            if part.nodata is not None:  # Each part may have its own.
                layers = filled(np.ma.masked_array(layers, layers == part.nodata))
            return iter(layers)

        # Files in a zip are mostly decompression, which GDAL does for each on a core of its own.
        parts = list(dict.fromkeys(part for part, _ in sources))
        with ThreadPoolExecutor(len(parts)) as pool:
            layers = dict(zip(parts, pool.map(read_part, parts), strict=True))
        return np.stack([next(layers[part]) for part, _ in sources])

    def georeference(self) -> Georeference | None:
        return self.stated_georeference or self._parts[0].georeference()

    def close(self) -> None:
        for part in self._parts:
            part.close()


class ComplexRaster(Raster):
    """A raster of real and imaginary parts, as one complex band."""

    def __init__(self, pair: Raster) -> None:
        self._pair, self.name, self.block = pair, pair.name, pair.block
        self.width, self.height, self.bands = pair.width, pair.height, [Band()]

    def read(
        self, x: int, y: int, width: int, height: int, bands: Sequence[int] | None = None
    ) -> np.ndarray:
        values = np.empty((1, height, width), np.complex64)
        values.real, values.imag = self._pair.read(x, y, width, height)
        return values

    def georeference(self) -> Georeference | None:
        return self.stated_georeference or self._pair.georeference()

    def close(self) -> None:
        self._pair.close()


def filled(values: np.ndarray) -> np.ndarray:
    """Masked values as zero where they are unsigned, and otherwise as NaN."""
    if isinstance(values, np.ma.MaskedArray) and values.dtype.kind == "i":
        values = values.astype(np.float32)  # Zero would be a bright value among decibels.
    return np.ma.filled(values, 0 if values.dtype.kind in "ui" else np.nan)
