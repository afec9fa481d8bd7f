"""Pixel access to image files, through rasterio, and to arrays."""

import warnings
from pathlib import Path

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.windows import Window

from sar_aircraft.errors import UserError
from sar_aircraft.imagery.georeference import Georeference

IMAGE_SUFFIXES = frozenset({".bmp", ".jp2", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"})
MAX_SIDE, MAX_PIXELS, MAX_BANDS = 200_000, 10**10, 16

# Plain pictures are ordinary input. The filter is global because a scoped one is not thread-safe.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)

_GDAL_OPTIONS = {
    # Without these two, a cut-off JPEG or PNG reads without complaint.
    "GDAL_ERROR_ON_LIBJPEG_WARNING": "TRUE",
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": "NO",
    # (GTIFF_DIRECT_IO would be quicker, and does the same to a cut-off TIFF.)
    # Listing the folder for side-car files makes opening cost as much as the data set is large.
    "GDAL_DISABLE_READDIR_ON_OPEN": "TRUE",
    # The default is a twentieth of the machine's memory, and blocks are read only once.
    "GDAL_CACHEMAX": 8 * 2**20,
}
# Only formats that hold their own pixels: a VRT under any name could point to other files or hosts.
_DRIVERS = ["JPEG", "GTiff", "PNG", "BMP", "JP2OpenJPEG", "WEBP"]


def _check_size(name: str, bands: int, height: int, width: int) -> None:
    if max(width, height) > MAX_SIDE or not 0 < width * height <= MAX_PIXELS or bands > MAX_BANDS:
        raise UserError(
            f"{name}: claims {width:,} x {height:,} px in {bands} bands. Expected from 1 to "
            f"{MAX_SIDE:,} px a side, {MAX_PIXELS:,} px in all and {MAX_BANDS} bands. "
            "If its header is right, cut it into parts."
        )


class FileRaster:
    """An open image file."""

    def __init__(self, path: Path) -> None:
        self.name = str(path)
        if not path.is_file():
            raise UserError(f"{path}: no such image.")
        try:
            with rasterio.Env(**_GDAL_OPTIONS):
                self._file = rasterio.io.DatasetReader(path.absolute(), driver=_DRIVERS)
        except RasterioError as error:
            raise UserError(
                f"{path}: not a readable TIFF, JPEG, PNG, BMP, JPEG 2000 or WebP image; "
                "it may be damaged or cut short. Copy it again or remove it."
            ) from error
        self.height: int = self._file.height
        self.width: int = self._file.width
        _check_size(self.name, self._file.count, self.height, self.width)
        roles = self._file.colorinterp
        self._bands = [n for n, role in enumerate(roles, 1) if role != ColorInterp.alpha]
        self._palette = self._read_palette() if roles[0] == ColorInterp.palette else None
        self._packing = (self._file.scales[0], self._file.offsets[0])
        # Unpacking changes the values, so there nodata is masked as it is read.
        is_plain = self._palette is None and self._packing == (1, 0)
        self._masked = not is_plain or MaskFlags.per_dataset in self._file.mask_flag_enums[0]
        self.nodata: float | None = self._file.nodata if is_plain else None
        self.block: tuple[int, int] = self._file.block_shapes[0]
        """The rows and columns that the file stores as one piece."""
        self.band_text = " ".join(filter(None, (*self._file.descriptions, *self._file.units)))

    def close(self) -> None:
        self._file.close()

    def georeference(self) -> Georeference | None:
        with rasterio.Env(**_GDAL_OPTIONS):
            return Georeference.of(self._file)

    def read(self, x: int, y: int, width: int, height: int) -> np.ndarray:
        """The stored values of a window, as (bands, height, width)."""
        try:
            with rasterio.Env(**_GDAL_OPTIONS):
                window = Window(x, y, width, height)
                values = self._file.read(self._bands, window=window, masked=self._masked)
        except RasterioError as error:
            raise UserError(
                f"{self.name}: the pixels cannot be read; the file is damaged or cut short. "
                "Copy it again or remove it."
            ) from error
        if self._palette is not None:
            return self._palette[:, values.data[0]] * ~np.ma.getmaskarray(values)
        if self._packing != (1, 0):
            values = values * np.float32(self._packing[0]) + np.float32(self._packing[1])
        return _filled(values)

    def _read_palette(self) -> np.ndarray:
        colours = self._file.colormap(1)
        table = np.array([colours[index][:3] for index in range(len(colours))], np.uint8).T
        return table[:1] if (table == table[0]).all() else table


class ArrayRaster:
    """An array of (height, width), or with a few bands first or last. A mask marks no data."""

    name, nodata, band_text = "array", None, ""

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
        _check_size(self.name, *array.shape)
        is_rgba = array.dtype == np.uint8 and len(array) == 4 and (array[3] == 255).all()
        self._array = array[:3] if is_rgba else array
        self.height, self.width = array.shape[1:]
        self.block = (1, self.width)

    def close(self) -> None:
        pass

    def georeference(self) -> None:
        return None

    def read(self, x: int, y: int, width: int, height: int) -> np.ndarray:
        return _filled(self._array[:, y : y + height, x : x + width])


def _filled(values: np.ndarray) -> np.ndarray:
    return np.ma.filled(values, 0 if values.dtype.kind in "ui" else np.nan)


def image_size(path: Path) -> tuple[int, int]:
    """Width and height, from the header alone."""
    raster = FileRaster(path)
    raster.close()
    return raster.width, raster.height
