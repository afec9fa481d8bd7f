"""Polygons in longitude and latitude, which may lie across the antimeridian."""

from collections.abc import Iterable

import numpy as np
import shapely
from shapely import Geometry
from shapely.affinity import translate

Bounds = tuple[float, float, float, float]
"""West, south, east and north. Across the antimeridian, the longitudes run on past 180 degrees."""


def polygons_in(geometries: Geometry | np.ndarray) -> np.ndarray:
    """The single polygons, without the lines and points that clipping leaves."""
    parts = shapely.get_parts(shapely.get_parts(geometries))
    is_polygon = shapely.get_type_id(parts) == shapely.GeometryType.POLYGON
    return parts[is_polygon & ~shapely.is_empty(parts)]


def merged(geometries: Iterable[Geometry]) -> Geometry:
    """One valid polygon or multipolygon that covers them all, and may be empty."""
    valid = shapely.make_valid(np.array(list(geometries), object), method="structure")
    parts = polygons_in(valid)
    return shapely.union_all(parts) if len(parts) else shapely.Polygon()


def clipped(geometries: np.ndarray, bounds: Bounds) -> Geometry:
    """All of the geometries that lies within the bounds, in the bounds' own longitudes."""
    west, south, east, north = bounds
    low_x, low_y, high_x, high_y = shapely.bounds(geometries).T
    parts = []
    for turn in (-360, 0, 360):
        near = (low_x < east + turn) & (high_x > west + turn) & (low_y < north) & (high_y > south)
        cut = shapely.clip_by_rect(geometries[near], west + turn, south, east + turn, north)
        parts += [translate(each, -turn) if turn else each for each in cut]
    return merged(parts)


def wrapped(geometry: Geometry) -> Geometry:
    """Anticlockwise, and cut in two at the antimeridian, as RFC 7946 asks."""
    west, _, east, _ = geometry.bounds
    if west < -180 or east > 180:
        geometry = clipped(np.array([geometry]), (-180, -90, 180, 90))
    return shapely.orient_polygons(geometry)


def cut_at_antimeridian(geometry: Geometry) -> Geometry:
    """Polygons whose edges go the short way round, as a person means them, cut in two at 180."""
    parts = []
    for polygon in polygons_in(geometry):
        outer, *holes = map(_ring_area, shapely.get_rings(polygon))
        parts.append(outer - merged(holes))
    return merged(parts)


def longest_step(geometry: Geometry) -> float:
    """The most degrees of longitude that an edge of the polygons spans."""
    rings = shapely.get_rings(polygons_in(geometry))
    return max((np.abs(_steps(ring)).max() for ring in rings), default=0.0)


def _steps(ring: Geometry) -> np.ndarray:
    """An edge from -180 to 180 degrees is the rim of the map, and counts as no step."""
    steps = np.diff(shapely.get_coordinates(ring)[:, 0])
    return np.where(np.abs(np.abs(steps) - 360) < 1e-6, 0, steps)


def _ring_area(ring: Geometry) -> Geometry:
    places = shapely.get_coordinates(ring)
    places[1:, 0] -= 360 * np.rint(_steps(ring) / 360).cumsum()
    (first, latitude), last = places[0], places[-1, 0]
    if abs(last - first) > 180:  # The ring goes round a pole.
        pole = np.copysign(90, latitude)
        places = np.vstack([places, (last, pole), (first, pole)])
    return wrapped(merged([shapely.Polygon(places)]))


def unwrapped(places: np.ndarray, longitude: float) -> np.ndarray:
    """(..., 2) places, with longitudes that lie within 180 degrees of the given one."""
    turns = np.rint((places[..., :1] - longitude) / 360)
    return places - turns * (360, 0)
