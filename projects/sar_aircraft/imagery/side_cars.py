"""A file's georeferencing, with the side-car files that GDAL does not read by itself."""

from typing import Any

from rasterio.crs import CRS
from rasterio.errors import CRSError
from rasterio.io import MemoryFile
from rasterio.rpc import RPC

from sar_aircraft.errors import UserError
from sar_aircraft.geo.georeference import WGS84, Georeference, is_on_earth
from sar_aircraft.geo.locations import Location, sibling

# A world file with pixels this small, and a corner on the globe, can only be in degrees.
_LARGEST_PIXEL_IN_DEGREES = 0.01


def side_car_names(file: Location) -> list[str]:
    """The names of the files beside an image that can change how it is read or placed."""
    after_name = (".aux.xml", ".aux", ".msk", ".hdr")
    after_stem = (*_world_file_suffixes(file), ".prj", ".tab", ".aux")
    after_stem_too = (".hdr", ".rpb", ".rpc", "_rpc.txt")
    return [
        start + spelling
        for start, endings in ((file.name, after_name), (file.stem, after_stem + after_stem_too))
        for ending in endings
        for spelling in (ending, ending.upper())
    ]


def georeference_of(dataset: Any, file: Location) -> Georeference | None:
    """From an open rasterio dataset, and the file that it was opened from."""
    if not dataset.transform.is_identity:
        crs = dataset.crs or _crs_of_world_file(dataset, file)
        if is_on_earth(crs):
            return Georeference(crs, dataset.transform)
    points, crs = dataset.gcps
    if len(points) >= 3 and is_on_earth(crs):
        return Georeference.from_control_points(points, crs, str(file))
    rpcs = dataset.rpcs or _gaofen_rpcs(file)
    if rpcs:
        return Georeference(WGS84, rpcs)
    for suffix in _world_file_suffixes(file) if dataset.transform.is_identity else ():
        # GDAL passes over such a file without a word.
        if (world := _beside(file, suffix)) and not world.read_bytes().isascii():
            raise UserError(
                f"{world}: holds more than six plain numbers, such as a byte-order mark. "
                "Save it as ASCII."
            )
    return None


def _world_file_suffixes(file: Location) -> tuple[str, ...]:
    suffix = file.suffix.lower()
    return f"{suffix[:2]}{suffix[-1:]}w", f"{suffix}w", ".wld"


def _beside(file: Location, suffix: str) -> Location | None:
    spellings = (sibling(file, file.stem + each) for each in (suffix, suffix.upper()))
    return next((each for each in spellings if each.is_file()), None)


def _crs_of_world_file(dataset: Any, file: Location) -> CRS | None:
    if projection := _beside(file, ".prj"):
        try:
            return CRS.from_wkt(projection.read_text(encoding="utf-8-sig", errors="replace"))
        except CRSError as error:
            raise UserError(
                f"{projection}: holds no coordinate system in WKT. Mend it or remove it."
            ) from error
    corner = dataset.transform
    is_on_globe = -180 <= corner.c <= 360 and abs(corner.f) <= 90
    # A scan's world file may start at zero, and count in inches.
    is_placed = max(abs(corner.c), abs(corner.f)) > max(dataset.res)
    is_in_degrees = is_on_globe and is_placed and max(dataset.res) < _LARGEST_PIXEL_IN_DEGREES
    return WGS84 if is_in_degrees else None


def _gaofen_rpcs(file: Location) -> RPC | None:
    """Gaofen-3's .rpc is in the RPB format, which GDAL parses only under that extension."""
    if (source := _beside(file, ".rpc")) is None:
        return None
    with MemoryFile(filename="a.tif") as image:
        image.open(driver="GTiff", width=1, height=1, count=1, dtype="uint8").close()
        folder = image.name.split("/")[-2]
        with MemoryFile(source.read_bytes(), folder, "a.rpb"), image.open() as dataset:
            rpcs = dataset.rpcs
    if not rpcs:
        raise UserError(f"{source}: holds no complete RPCs. Copy it again or remove it.")
    return rpcs
