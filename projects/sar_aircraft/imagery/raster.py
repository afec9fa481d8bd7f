"""Pixel access to one image file, through rasterio."""

import re
import warnings
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from functools import cached_property
from pathlib import Path

import numpy as np
from rasterio.enums import ColorInterp, Interleaving, MaskFlags
from rasterio.errors import NotGeoreferencedWarning
from rasterio.windows import Window

from sar_aircraft.errors import UnsupportedError, UserError
from sar_aircraft.geo import gdal
from sar_aircraft.geo.gdal import GDAL_ERRORS, IMAGE_SUFFIXES, gdal_settings
from sar_aircraft.geo.georeference import Georeference
from sar_aircraft.geo.locations import Location, size_of
from sar_aircraft.imagery.base import Band, Raster, filled
from sar_aircraft.imagery.side_cars import georeference_of

__all__ = ["IMAGE_SUFFIXES", "FileRaster", "image_size", "is_measurement"]

# Plain pictures are ordinary input. The filter is global because a scoped one is not thread-safe.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)

_PICTURE_DRIVERS = ("JPEG", "PNG", "BMP", "WEBP")
# GDAL's cache drops a block larger than this before the next window can use it.
_LARGE_BLOCK_BYTES = 2**22
_MOST_HELD_BYTES = 2**31
# The tags in which products say what their values are. The first is OPERA's.
_UNIT_TAG = re.compile(".*BACKSCATTER_EXPRESSION_CONVENTION|UNITS?", re.IGNORECASE)


class FileRaster(Raster):
    """An open image file, or the image at index `page` of a file that holds several."""

    def __init__(self, path: Location, page: int = 0) -> None:
        self.name, self.path = str(path), path
        self._opened = ExitStack()
        self._held: tuple[tuple[int, list[int]], np.ndarray] | None = None
        with gdal_settings():
            self.dataset = gdal.open_dataset(path, page)
            self._opened.callback(self.dataset.close)
            try:
                self._read_header()
            except BaseException:
                self.close()
                raise

    def _read_header(self) -> None:
        file = self.dataset
        self.height, self.width = file.height, file.width
        try:
            roles = file.colorinterp
        except GDAL_ERRORS:  # GDAL reports a side-car file that it cannot parse once, here.
            roles = file.colorinterp
        self._numbers = [n for n, role in enumerate(roles, 1) if role != ColorInterp.alpha]
        self.bands = [Band()] * len(self._numbers)
        self.check_size()
        self.is_picture = file.driver in _PICTURE_DRIVERS and file.dtypes[0] == "uint8"
        self.block = file.block_shapes[0]
        self._packing = file.scales, file.offsets
        self._is_packed = self._packing != ((1,) * file.count, (0,) * file.count)
        self.palette = self._read_palette() if roles[0] == ColorInterp.palette else None
        self._white = 0
        if self.palette is not None:
            self.bands, self.is_picture = [Band()] * len(self.palette), True
        elif not self.is_picture:
            self.bands = [self._band(number) for number in self._numbers]
            self._read_layout()
        # Where reading changes the values, nodata is masked as it is read.
        is_plain = self.palette is None and not self._is_packed and not self._white
        self._masked = not is_plain or MaskFlags.per_dataset in file.mask_flag_enums[0]
        self.nodata = file.nodata if is_plain else None

    def _band(self, number: int) -> Band:
        file = self.dataset
        tags = file.tags() | file.tags(number)
        unit = next((value for key, value in tags.items() if _UNIT_TAG.fullmatch(key)), "")
        return Band(file.descriptions[number - 1] or "", file.units[number - 1] or unit)

    def _read_layout(self) -> None:
        file = self.dataset
        structure = file.tags(ns="IMAGE_STRUCTURE") | file.tags(1, ns="IMAGE_STRUCTURE")
        if structure.get("MINISWHITE") == "YES":
            if not file.dtypes[0].startswith("uint"):  # Such values have no set white.
                raise UnsupportedError.of(
                    self.name,
                    f"WhiteIsZero in {file.dtypes[0]}",
                    "Invert it if bright objects have low values, and save it with "
                    "`gdal_translate -co PHOTOMETRIC=MINISBLACK`.",
                )
            self._white = 2 ** int(structure.get("NBITS", 8 * self._item_bytes)) - 1
        if file.driver == "ENVI":  # GDAL would give zeros for what is missing.
            header = file.tags(ns="ENVI")
            needed = self.width * self.height * file.count * self._item_bytes
            needed += int(header.get("header_offset", 0))
            if header.get("file_compression", "0") == "0" and size_of(self.path) < needed:
                raise self._damaged()
        if file.driver == "COSAR" and size_of(self.path) < 4 * (self.width + 2) * (self.height + 4):
            raise self._damaged()  # Four rows and two columns of annotation come with the pixels.

    @property
    def _item_bytes(self) -> int:
        return np.dtype(self.dataset.dtypes[0].replace("complex_int16", "complex64")).itemsize

    def _read_palette(self) -> np.ndarray:
        colours = self.dataset.colormap(1)
        table = np.array([colours[index][:3] for index in range(len(colours))], np.uint8).T
        return table[:1] if (table == table[0]).all() else table

    def close(self) -> None:
        self._held = None
        self._opened.close()

    def tags(self, domain: str | None = None) -> dict[str, str]:
        with gdal_settings():
            return self.dataset.tags(ns=domain)

    def page_count(self) -> int:
        """How many images the file holds. A TIFF's overviews and masks do not count."""
        if self.dataset.driver not in ("GTiff", "NITF"):
            return 1
        return max(1, sum(key.endswith("_NAME") for key in self.tags("SUBDATASETS")))

    def georeference(self) -> Georeference | None:
        with gdal_settings():
            return self.stated_georeference or georeference_of(self.dataset, self.path)

    def read(
        self, x: int, y: int, width: int, height: int, bands: Sequence[int] | None = None
    ) -> np.ndarray:
        if self.palette is not None:
            indexes = self._stored(x, y, width, height, [1])
            table = self.palette if bands is None else self.palette[list(bands)]
            return table[:, indexes.data[0]] * ~np.ma.getmaskarray(indexes)
        numbers = self._numbers if bands is None else [self._numbers[n] for n in bands]
        values = self._stored(x, y, width, height, numbers)
        if self._white:
            values = values.dtype.type(self._white) - values
        if self._is_packed:
            packing = np.array(self._packing, np.float32)
            scales, offsets = packing[:, np.subtract(numbers, 1), None, None]
            values = values * scales + offsets
        return filled(values)

    def _stored(
        self, x: int, y: int, width: int, height: int, numbers: list[int]
    ) -> np.ma.MaskedArray:
        rows = self._rows_to_hold
        if not rows:
            return self._decode(Window(x, y, width, height), numbers)
        pieces = []
        for top in range(y - y % rows, y + height, rows):
            if self._held is None or self._held[0] != (top, numbers):
                self._held = None
                window = Window(0, top, self.width, min(rows, self.height - top))
                self._held = (top, numbers), self._decode(window, numbers)
            pieces.append(self._held[1][:, max(y - top, 0) : y + height - top, x : x + width])
        return np.ma.concatenate(pieces, axis=1)

    @cached_property
    def _rows_to_hold(self) -> int:
        """The rows to decode at once and keep, where each window would decode them all again."""
        file, (rows, columns) = self.dataset, self.block
        if file.driver != "GTiff" or not file.compression:
            return 0
        pixel_bytes = self._item_bytes * file.count
        if rows == 1 and file.count > 1 and file.interleaving == Interleaving.band:
            # GDAL shows an 8-bit single strip as rows, and starts over at each change of band.
            with gdal_settings():
                offsets = {file.get_tag_item(f"BLOCK_OFFSET_0_{n}", "TIFF", 1) for n in (0, 1)}
            rows = self.height if None in offsets else 1
        if rows * columns * pixel_bytes <= _LARGE_BLOCK_BYTES:
            return 0
        if rows * self.width * pixel_bytes > _MOST_HELD_BYTES:
            raise UnsupportedError.of(self.name, "a compressed strip of over 2 GB", gdal.CONVERT)
        return rows

    def _decode(self, window: Window, numbers: list[int]) -> np.ma.MaskedArray:
        with gdal_settings():
            try:
                return self.dataset.read(numbers, window=window, masked=self._masked)
            except GDAL_ERRORS as error:
                raise self._damaged() from error

    def _damaged(self) -> UserError:
        return gdal.damaged(self.name, "the pixels cannot be read")


def is_measurement(tags: Mapping[str, str]) -> bool:
    """Whether a TIFF's tags are those of a measurement file of Sentinel-1."""
    return tags.get("TIFFTAG_IMAGEDESCRIPTION", "").startswith("Sentinel-1")


def image_size(path: Path) -> tuple[int, int]:
    """Width and height, from the header alone."""
    with closing(FileRaster(path)) as raster:
        return raster.width, raster.height
