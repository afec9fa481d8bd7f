"""Vector files in any coordinate system, read as WGS 84."""

import json
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely
from rasterio import warp
from rasterio.crs import CRS
from rasterio.errors import CRSError
from shapely.errors import ShapelyError
from shapely.geometry import shape

from sar_aircraft.errors import UserError
from sar_aircraft.geo.gdal import GDAL_ERRORS
from sar_aircraft.geo.georeference import WGS84, is_on_earth
from sar_aircraft.geo.locations import Location, first_bytes, gdal_name, locate, open_zip
from sar_aircraft.geo.polygons import cut_at_antimeridian, longest_step
from sar_aircraft.geo.xml_files import parse_xml

FOOTPRINTS = "footprints"
"""The name of the GeoPackage's layer, and of the GeoJSON's member."""
GEOJSON_SUFFIXES = (".geojson", ".json")
# GDAL picks a driver by content. A VRT under one of these names could point to other hosts.
_SIGNATURES = {".gpkg": b"SQLite format 3\0", ".shp": b"\0\0\x27\x0a", ".fgb": b"fgb\3fgb"}
# A straight edge on a projected map is curved in degrees, so it is cut into steps this long.
_STEP_IN_METRES = 1000
# An edge that spans more longitude than this can only be meant to cross the antimeridian.
_SURELY_ACROSS = 270
_SUFFIXES = (*_SIGNATURES, ".geojson", ".kml")


class Layer(NamedTuple):
    geometries: np.ndarray
    """In longitude and latitude. A feature that has no geometry has None."""
    rows: list[dict[str, Any]]


def layer_names(path: Path) -> list[str]:
    """The layers that hold geometries, in a GeoPackage."""
    with _opening(path) as (pyogrio, name):
        return [layer for layer, kind in pyogrio.list_layers(name) if kind]


def files_in_archive(path: Path) -> list[Path]:
    """The vector files in a zip or a KMZ, as paths that lead into it."""
    _existing(path)
    names = (name for name in open_zip(path).root.namelist() if name.lower().endswith(_SUFFIXES))
    return [path / name for name in names if not re.search(r"(^|/)(\.|__MACOSX)", name)]


def read_layer(path: Path, layer: str | int = 0) -> Layer:
    """One layer of a GeoPackage, Shapefile, FlatGeobuf, KML or GeoJSON file."""
    if path.suffix.lower() == ".kml":
        return _read_kml(path)
    if path.suffix.lower() in GEOJSON_SUFFIXES:
        return geojson_layer(read_geojson(path), path)
    with _opening(path) as (pyogrio, name):
        meta, _, geometries, columns = pyogrio.raw.read(name, layer=layer, force_2d=True)
    values = [column.tolist() for column in columns]
    rows = [
        {name: column[index] for name, column in zip(meta["fields"], values, strict=True)}
        for index in range(len(geometries))
    ]
    return Layer(in_wgs84(shapely.from_wkb(geometries, on_invalid="fix"), meta["crs"], path), rows)


@contextmanager
def _opening(path: Path) -> Iterator[tuple[Any, str]]:
    """Check a file, and give pyogrio with the name by which it opens the file."""
    import pyogrio  # It loads a GDAL of its own, so only when it is needed.
    from pyogrio.errors import DataLayerError, DataSourceError

    file = _existing(path)
    if (signature := _SIGNATURES.get(path.suffix.lower())) is None:
        raise UserError(
            f"{path}: expected a .gpkg, .geojson, .shp, .kml, .kmz, .fgb or .zip file. Convert it, "
            "as with `ogr2ogr areas.gpkg FILE`."
        )
    damaged = UserError(
        f"{path}: not a readable {path.suffix} file. It may be damaged, or lack the files that "
        "belong beside it. Save it again."
    )
    if not first_bytes(file).startswith(signature):
        raise damaged
    try:
        with warnings.catch_warnings(action="ignore"):
            yield pyogrio, gdal_name(file)
    except (DataLayerError, DataSourceError) as error:
        raise damaged from error


def _existing(path: Path) -> Location:
    if not (file := locate(path)).is_file():
        raise UserError(f"{path}: no such file.")
    return file


def _read_kml(path: Path) -> Layer:
    """Each placemark's shapes, name and extended data, from all of the file's folders."""

    def points(element: Any, below: str = "") -> list[list[list[float]]]:
        texts = (each.text for each in element.iterfind(f".{below}//{{*}}coordinates"))
        lists = (re.sub(r"\s*,\s*", ",", text).split() for text in texts)
        return [[[*map(float, point.split(",")[:2])] for point in each] for each in lists]

    def shape_of(element: Any) -> shapely.Geometry:
        if element.tag.endswith("Polygon"):
            (outer,) = points(element, "/{*}outerBoundaryIs")
            return shapely.Polygon(outer, points(element, "/{*}innerBoundaryIs"))
        (line,) = points(element)
        return shapely.LineString(line) if len(line) > 1 else shapely.Point(line)

    geometries, rows = [], []
    try:
        for mark in parse_xml(_existing(path).read_bytes()).iter("{*}Placemark"):
            parts = [*map(shape_of, mark.iter("{*}Polygon", "{*}Point", "{*}LineString"))]
            geometries.append(shapely.GeometryCollection(parts))
            data = mark.iter("{*}Data", "{*}SimpleData")
            row = {each.get("name", ""): each.findtext("{*}value", each.text) for each in data}
            rows.append(row | {"name": mark.findtext("{*}name") or row.get("name")})
    except (ShapelyError, SyntaxError, TypeError, ValueError) as error:
        raise UserError(f"{path}: is not KML, or is damaged. Save it again.") from error
    return Layer(in_wgs84(np.array(geometries, object), None, path), rows)


def read_geojson(path: Path) -> Any:
    """GDAL would drop the members that it does not know, and follow a link to a CRS."""
    try:
        return json.loads(_existing(path).read_bytes())
    except ValueError as error:
        raise UserError(f"{path}: not valid JSON ({error}). Save it again as GeoJSON.") from error


def geojson_layer(document: Any, name: object) -> Layer:
    """From a feature collection, a feature or a bare geometry. `name` is for messages."""
    try:
        if document["type"] == "FeatureCollection":
            features = document["features"]
        else:
            features = [document if document["type"] == "Feature" else {"geometry": document}]
        geometries = [shape(each["geometry"]) if each["geometry"] else None for each in features]
        rows = [dict(each.get("properties") or {}) for each in features]
        crs = document["crs"]["properties"]["name"] if document.get("crs") else None
    except (AttributeError, KeyError, ShapelyError, TypeError, ValueError) as error:
        raise UserError(f"{name}: is not GeoJSON, or is damaged. Save it again.") from error
    if crs and not str(crs).upper().startswith(("EPSG:", "URN:OGC:DEF:CRS:", "OGC:")):
        raise UserError(f"{name}: names its coordinate system {crs!r}. Save it in WGS 84.")
    return Layer(in_wgs84(shapely.force_2d(np.array(geometries, object)), crs, name), rows)


def in_wgs84(geometries: np.ndarray, stated_crs: Any, name: object) -> np.ndarray:
    """Geometries with no stated coordinate system must be in degrees already."""
    try:
        crs = CRS.from_user_input(stated_crs) if stated_crs else WGS84
        if is_on_earth(crs) and crs != WGS84:
            present = ~(shapely.is_missing(geometries) | shapely.is_empty(geometries))
            given, geometries = geometries[present], geometries.copy()
            if crs.is_projected:
                given = shapely.segmentize(given, _STEP_IN_METRES / crs.linear_units_factor[1])
            geometries[present] = [*map(shape, warp.transform_geom(crs, WGS84, list(given)))]
    except (CRSError, ShapelyError, *GDAL_ERRORS) as error:
        raise UserError(
            f"{name}: its coordinates cannot be turned into longitude and latitude. Set its "
            "coordinate system in a GIS, and save it again."
        ) from error
    if not (np.abs(shapely.get_coordinates(geometries)) <= (360.001, 90.001)).all():
        raise UserError(
            f"{name}: its coordinates are not longitude and latitude, in that order, and it names "
            "no other coordinate system. Save it with one; a Shapefile needs its .prj file."
        )
    west, _, east, _ = shapely.bounds(geometries).T
    for index in np.flatnonzero(east - west > 180):
        if (step := longest_step(geometries[index])) > _SURELY_ACROSS:
            geometries[index] = cut_at_antimeridian(geometries[index])
        elif step > 180:
            raise UserError(
                f"{name}: an edge spans {step:g} degrees of longitude, and could run either way "
                "round the Earth. Add a corner in its middle."
            )
    return geometries
