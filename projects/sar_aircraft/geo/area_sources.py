"""The named polygons that `--aoi` and `--exclude` stand for."""

import logging
import re
from pathlib import Path
from typing import Any

import numpy as np
from rasterio import warp
from rasterio.crs import CRS
from shapely import Geometry, Point, get_coordinates, get_parts
from shapely.geometry import shape

from sar_aircraft.errors import UserError
from sar_aircraft.geo import vectors
from sar_aircraft.geo.georeference import WGS84
from sar_aircraft.geo.polygons import merged, polygons_in

_NAME_FIELDS = ("name", "area", "label", "title")
_METRES = {"": 1.0, "m": 1.0, "km": 1000.0, "nm": 1852.0}
_LARGEST_RADIUS = 2_000_000
_LENGTH = re.compile(r"(\d+(?:\.\d+)?) ?(m|km|nm|)", re.IGNORECASE)
_CIRCLE = re.compile(r"([-+]?\d+\.?\d*), ?([-+]?\d+\.?\d*)(?:, ?(.*))?")
_FILE = re.compile(
    r"(?P<file>.*?)(?:(?:(?<=\.gpkg)|(?<=\.zip)):(?P<layer>.*?))?"
    r"(?:@(?P<radius>\d+(?:\.\d+)? ?[a-z]*))?",
    re.IGNORECASE | re.DOTALL,
)
_RADIUS_FIELD = re.compile(r"radius[ _(]*(m|km|nm|)\)?", re.IGNORECASE)


def name_of(source: Any) -> str:
    """For messages."""
    return (
        str(source) if isinstance(source, str | Path) else f"The {type(source).__name__} of areas"
    )


def features_of(source: Any) -> list[tuple[str, Geometry]]:
    """Each feature's name, which may be empty, and its polygons."""
    name, radius = name_of(source), None
    if not isinstance(source, str | Path):
        layer = vectors.geojson_layer(_as_geojson(source), name)
    elif circle := _CIRCLE.fullmatch(name):
        centre = Point(float(circle[1]), float(circle[2]))
        if abs(centre.x) > 360 or abs(centre.y) > 90 or not circle[3]:
            raise UserError(f"{name}: expected longitude, latitude and radius, as in 4.1,51.9,5km.")
        layer, radius = vectors.Layer(np.array([centre]), [{"name": name}]), circle[3]
    else:
        path, wanted, radius = _parts_of(name)
        layer = _read_file(path, wanted)
    geometries = [
        _area_of(geometry, radius or _radius_in(row), name)
        for geometry, row in zip(*layer, strict=True)
    ]
    features = zip(_names(layer.rows), geometries, strict=True)
    found = [(its_name, geometry) for its_name, geometry in features if not geometry.is_empty]
    remedy = "Give points and lines a field `radius` in metres, or add one to the name: FILE@5km."
    if not found:
        raise UserError(f"{name}: holds no polygon. {remedy}")
    if others := len(geometries) - len(found):
        logging.getLogger(__name__).warning(
            "%s: %d of its features are no polygons, and are left out. %s", name, others, remedy
        )
    return found


def _radius_in(row: dict[str, Any]) -> str | None:
    for field, value in row.items():
        if (named := _RADIUS_FIELD.fullmatch(field.strip())) and (text := _as_text(value)):
            return text if text[-1].isalpha() else text + named[1]
    return None


def _area_of(geometry: Geometry | None, radius: str | None, name: str) -> Geometry:
    """A feature's polygons or, if it has none, the ground within the radius of it."""
    polygons = merged([geometry])
    if not polygons.is_empty or radius is None or geometry is None or geometry.is_empty:
        return polygons
    length = _LENGTH.fullmatch(radius)
    metres = float(length[1]) * _METRES[length[2].lower()] if length else 0
    if not 0 < metres <= _LARGEST_RADIUS:
        raise UserError(
            f"{name}: found the radius {radius!r}, expected a length such as 500m, 5km or 3nm, of "
            f"up to {_LARGEST_RADIUS // 1000:,} km."
        )
    areas = []
    for part in get_parts(get_parts(geometry)):
        # This projection keeps every distance from its centre true.
        lon, lat = get_coordinates(part)[0]
        local = CRS.from_dict(proj="aeqd", lon_0=lon, lat_0=lat, datum="WGS84")
        area = shape(warp.transform_geom(WGS84, local, part)).buffer(metres, quad_segs=32)
        areas.append(shape(warp.transform_geom(local, WGS84, area.segmentize(metres))))
    return merged(areas)


def _as_geojson(source: Any) -> Any:
    if getattr(source, "crs", None):  # GeoPandas leaves its coordinate system out of GeoJSON.
        source = source.to_crs(4326)
    return getattr(source, "__geo_interface__", source)


def _parts_of(source: str) -> tuple[Path, str | None, str | None]:
    """The file, the layer and the radius in a name such as `sites.gpkg:airfields@5km`."""
    parts = _FILE.fullmatch(source)
    assert parts
    return Path(parts["file"]).expanduser(), parts["layer"], parts["radius"]


def file_and_layer(source: str | Path) -> tuple[Path, str | None]:
    return _parts_of(str(source))[:2]


def _read_file(path: Path, wanted: str | None) -> vectors.Layer:
    suffix = path.suffix.lower()
    places: dict[str, tuple[Path, str | int]]
    if suffix == ".gpkg":
        places = {name: (path, name) for name in vectors.layer_names(path)}
    elif suffix == ".zip":
        files = vectors.files_in_archive(path)
        places = {file.relative_to(path).with_suffix("").as_posix(): (file, 0) for file in files}
    elif suffix == ".kmz":
        parts = [vectors.read_layer(file) for file in vectors.files_in_archive(path)]
        geometries = [geometry for part in parts for geometry in part.geometries]
        return vectors.Layer(np.array(geometries, object), [r for p in parts for r in p.rows])
    else:
        return vectors.read_layer(path)
    if wanted in places:
        return vectors.read_layer(*places[wanted])
    layers = {name: vectors.read_layer(*place) for name, place in places.items()}
    useful = [name for name, layer in layers.items() if len(polygons_in(layer.geometries))]
    useful = useful or [name for name, layer in layers.items() if layer.rows]
    if not useful:
        return vectors.Layer(np.array([], object), [])
    if wanted or len(useful) > 1:
        raise UserError(
            f"{path}: has areas in {', '.join(useful)}. Name one of these layers, as in "
            f"{path}:{useful[0]}"
        )
    return layers[useful[0]]


def _as_text(value: Any) -> str:
    """A number that is missing is NaN, which differs from itself."""
    return "" if value is None or value != value else str(value).strip()


def _names(rows: list[dict[str, Any]]) -> list[str]:
    """From a field that is called a name, or else from the first that tells the features apart."""

    def texts(field: str) -> list[str]:
        return [_as_text(row.get(field)) for row in rows]

    fields = list(dict.fromkeys(field for row in rows for field in row))
    textual = [each for each in fields if any(isinstance(row.get(each), str) for row in rows)]
    textual = [each for each in textual if not _RADIUS_FIELD.fullmatch(each)]
    candidates = [
        *(each for each in fields if each.lower() == "name"),
        *(each for name in _NAME_FIELDS for each in textual if each.lower() == name),
        *(each for each in textual if "name" in each.lower()),
        *(each for each in textual if len(set(texts(each))) == len(rows)),
    ]
    return next((texts(each) for each in candidates if any(texts(each))), [""] * len(rows))
