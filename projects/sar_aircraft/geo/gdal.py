"""Opening files with GDAL, in such a way that no file can send it to another file or host."""

import os
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import rasterio
from rasterio._err import CPLE_BaseError
from rasterio.errors import RasterioError
from rasterio.io import DatasetReader

from sar_aircraft.errors import UnsupportedError, UserError
from sar_aircraft.geo.locations import Location, first_bytes, gdal_name, sibling

GDAL_ERRORS = (RasterioError, CPLE_BaseError)
IMAGE_SUFFIXES = frozenset({".bmp", ".jp2", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"})
NITF_SUFFIXES = frozenset({".nitf", ".ntf", ".nsf", ".sicd", ".sidd"})
RADAR_SUFFIXES = NITF_SUFFIXES | {".cos", ".cphd", ".img"}
CONVERT = "Convert it to GeoTIFF, as with `gdal_translate -co TILED=YES FILE scene.tif`."

_OPTIONS = {
    # Without this, a cut-off PNG reads without complaint.
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": "NO",
    # (GTIFF_DIRECT_IO would be quicker, and does the same to a cut-off TIFF.)
    # Listing the folder for side-car files makes opening cost as much as the data set is large.
    "GDAL_DISABLE_READDIR_ON_OPEN": "TRUE",
    # The default is a twentieth of the machine's memory, and blocks are read only once.
    "GDAL_CACHEMAX": 8 * 2**20,
}
# Only formats that hold their own pixels: a VRT under any name could point to other files or hosts.
_DRIVERS = ("JPEG", "GTiff", "PNG", "BMP", "JP2OpenJPEG", "WEBP")
_PRODUCT_DRIVERS = ("NITF", "HFA", "ENVI", "COSAR", "SAR_CEOS")
# Each holds a zero byte, after which GDAL's drivers for text formats look no further.
_TIFF_OR_ERDAS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+", b"EHFA_HEADER_TAG\0")
_OTHER_FORMATS = re.compile(rb"GIF8|\x89HDF|CDF|8BPS|%PDF|P[1-7]\s|\s*<VRT|....ftyp", re.DOTALL)
# GDAL looks for control points in every quarter of a CEOS image, and with a step of 0 never ends.
_SHORT_CEOS = re.compile(rb"\0...[2?]\xc0\x12\x12.{228}[ 0]*[1-4] *$", re.DOTALL)
_thread = threading.local()


@contextmanager
def gdal_settings() -> Iterator[None]:
    """The context for every call into GDAL. Within itself it costs nothing."""
    if getattr(_thread, "is_set_up", False):
        yield
        return
    _thread.is_set_up = True
    try:
        with rasterio.Env(**_OPTIONS):
            yield
    finally:
        _thread.is_set_up = False


def open_dataset(file: Location, page: int = 0) -> DatasetReader:
    """Open an image, or the one at index `page` of a TIFF or NITF, within `gdal_settings`."""
    if not file.is_file():
        raise UserError(f"{file}: no such image.")
    is_image = file.suffix.lower() in IMAGE_SUFFIXES
    if not is_image and _SHORT_CEOS.match(first_bytes(file, 244)):
        raise damaged(file, "a CEOS image of under five lines")
    try:
        return _open(file, _DRIVERS if is_image else _DRIVERS + _PRODUCT_DRIVERS, page)
    except GDAL_ERRORS as error:
        raise _why_unreadable(file) from error


def _open(file: Location, drivers: Sequence[str], page: int = 0) -> DatasetReader:
    _check_side_cars(file)
    name = gdal_name(file)
    if page:
        is_tiff = first_bytes(file).startswith(_TIFF_OR_ERDAS)
        name = f"GTIFF_DIR:{page + 1}:{name}" if is_tiff else f"NITF_IM:{page}:{name}"
    dataset = DatasetReader(name, driver=list(drivers))
    if any(key.upper() == "OVERVIEW_FILE" for key in dataset.tags(ns="OVERVIEWS")):
        dataset.close()
        raise UserError(
            f"{file}: its metadata points to another file or host for its overviews. Remove "
            "OVERVIEW_FILE from the image or from its .aux.xml file."
        )
    return dataset


def _check_side_cars(file: Location) -> None:
    """GDAL opens an image's mask and overviews with any driver, so they are checked first."""
    names = [file.name + ending for ending in (".msk", ".MSK", ".ovr", ".OVR", ".aux", ".AUX")]
    names += [file.stem + ending for ending in (".aux", ".AUX")]
    if isinstance(file, Path):
        # This runs for every training image, and pathlib would cost more than the look-ups.
        folder = str(file.parent)
        names = [name for name in names if os.access(f"{folder}/{name}", os.F_OK)]
    for name in names:
        if name == file.name or not (side_car := sibling(file, name)).is_file():
            continue
        start = first_bytes(side_car)
        if name.lower().endswith(".aux"):
            # GDAL passes over an .aux file that does not start like ERDAS's.
            if start.startswith(_TIFF_OR_ERDAS) or not start.upper().startswith(b"EHFA"):
                continue
        elif start.startswith(_TIFF_OR_ERDAS):
            _open(side_car, ("GTiff", "HFA")).close()
            continue
        raise UserError(
            f"{side_car}: this side-car file is no TIFF, and could point to other files or "
            "hosts. Remove it."
        )


def damaged(file: object, fault: str) -> UserError:
    """GDAL fails alike on a damaged file and on one whose compression it lacks."""
    return UserError(
        f"{file}: {fault}; it may be damaged or cut short. Copy it again or remove it. If other "
        f"programs read it, its compression or layout is unsupported. {CONVERT}"
    )


def _why_unreadable(file: Location) -> UserError:
    suffix, start = file.suffix.lower(), first_bytes(file)
    formats = "TIFF, JPEG, PNG, BMP, JPEG 2000 or WebP image"
    if suffix in (".gz", ".tgz", ".tar", ".7z", ".rar", ".bz2", ".xz"):
        return UnsupportedError.of(file, "this kind of archive", "Unpack it, and give the folder.")
    if suffix == ".cphd":
        return UnsupportedError.of(file, "CPHD, which is phase history,", "Give a formed image.")
    if suffix == ".cos" or (file.name.startswith("IMG-") and suffix not in IMAGE_SUFFIXES):
        return damaged(file, f"not a readable {'COSAR' if suffix == '.cos' else 'CEOS'} image")
    if suffix == ".img" and not start.startswith(_TIFF_OR_ERDAS):
        return UserError(f"{file}: no ENVI header that fits it lies beside it. Copy its .hdr too.")
    if _OTHER_FORMATS.match(start) or suffix not in IMAGE_SUFFIXES | NITF_SUFFIXES:
        return UnsupportedError.of(file, f"not a readable {formats}, and its format", CONVERT)
    return damaged(file, f"not a readable {'NITF file' if suffix in NITF_SUFFIXES else formats}")
