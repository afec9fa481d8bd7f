"""Pixel access to image files, through rasterio."""

import warnings
from pathlib import Path
from typing import Self

import numpy as np
import rasterio
from rasterio.enums import ColorInterp
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.windows import Window

from sar_aircraft.errors import UserError

IMAGE_SUFFIXES = frozenset({".bmp", ".jp2", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"})

# Plain pictures are ordinary input. The filter is global because a scoped one is not thread-safe.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)

_GDAL_OPTIONS = {
    # Without these two, a cut-off JPEG or PNG reads without complaint.
    "GDAL_ERROR_ON_LIBJPEG_WARNING": "TRUE",
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": "NO",
    # Listing the folder for side-car files makes opening cost as much as the data set is large.
    "GDAL_DISABLE_READDIR_ON_OPEN": "TRUE",
}
# Only formats that hold their own pixels: a VRT under any name could point to other files or hosts.
_DRIVERS = ["JPEG", "GTiff", "PNG", "BMP", "JP2OpenJPEG", "WEBP"]


class Raster:
    """An open image file."""

    def __init__(self, path: Path) -> None:
        self.name = str(path)
        if not path.is_file():
            raise UserError(f"{path}: no such image.")
        try:
            with rasterio.Env(**_GDAL_OPTIONS):
                self.file = rasterio.io.DatasetReader(path.absolute(), driver=_DRIVERS)
        except RasterioError as error:
            raise UserError(
                f"{path}: not a readable TIFF, JPEG, PNG, BMP, JPEG 2000 or WebP image; "
                "it may be damaged or cut short. Copy it again or remove it."
            ) from error
        self.height: int = self.file.height
        self.width: int = self.file.width
        roles = self.file.colorinterp
        self._bands = [n for n, role in enumerate(roles, 1) if role != ColorInterp.alpha]
        self._palette = self._read_palette() if roles[0] == ColorInterp.palette else None
        self.nodata: float | None = self.file.nodata if self._palette is None else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.file.close()

    @property
    def band_text(self) -> str:
        """What the file says its bands hold."""
        return " ".join(filter(None, (*self.file.descriptions, *self.file.units)))

    def read(self, x: int, y: int, width: int, height: int) -> np.ndarray:
        """The stored values of a window, as (bands, height, width)."""
        try:
            with rasterio.Env(**_GDAL_OPTIONS):
                values = self.file.read(self._bands, window=Window(x, y, width, height))
        except RasterioError as error:
            raise UserError(
                f"{self.name}: the pixels cannot be read; the file is damaged or cut short. "
                "Copy it again or remove it."
            ) from error
        return values if self._palette is None else self._palette[:, values[0]]

    def _read_palette(self) -> np.ndarray:
        colours = self.file.colormap(1)
        return np.array([colours[index][:3] for index in range(len(colours))], np.uint8).T


def image_size(path: Path) -> tuple[int, int]:
    """Width and height, from the header alone."""
    with Raster(path) as raster:
        return raster.width, raster.height
