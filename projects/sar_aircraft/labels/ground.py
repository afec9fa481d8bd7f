"""Where a labelled scene lies on the ground, and the way from there back to its pixels."""

from contextlib import closing
from functools import cached_property
from pathlib import Path

import numpy as np
import shapely
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from shapely.affinity import translate

from sar_aircraft.errors import UserError
from sar_aircraft.geo.gdal import GDAL_ERRORS
from sar_aircraft.geo.georeference import Georeference, pixel_grid
from sar_aircraft.imagery.products import Product, open_raster

_MOST_STEPS = 30
_CLOSE_ENOUGH = 1e-4
_POINTS_ON_AN_EDGE = 16


class SceneMap:
    """The georeferencing of one scene, in both directions."""

    def __init__(self, georeference: Georeference, width: int, height: int) -> None:
        self.georeference, self.size = georeference, np.array([width, height])
        self._grid = pixel_grid(width, height)
        self._places = georeference.lonlat(self._grid)

    @classmethod
    def of(cls, image: Path | Product) -> SceneMap | None:
        """None for an image with no georeferencing."""
        with closing(open_raster(image)) as raster:
            if (georeference := raster.georeference()) is None:
                return None
        fault = UserError(
            f"{image}: its georeferencing gives no place on Earth. Mend or remove it."
        )
        try:
            found = cls(georeference, raster.width, raster.height)
        except GDAL_ERRORS as error:
            raise fault from error
        if not np.isfinite(found._places).all():
            raise fault
        return found

    @cached_property
    def at_sea_level(self) -> SceneMap:
        """The mapping by which `detect` places ships. It is this one unless heights matter."""
        at_sea = SceneMap(self.georeference.at_sea_level(), *self.size.tolist())
        return self if np.array_equal(at_sea._places, self._places) else at_sea

    @cached_property
    def footprint(self) -> shapely.Geometry:
        """In longitude and latitude, cut in two where it crosses the antimeridian."""
        frame = shapely.box(0, 0, *self.size).segmentize(self.size.max() / _POINTS_ON_AN_EDGE)
        lons, lats = self.georeference.lonlat(shapely.get_coordinates(frame)).T
        lons = np.unwrap(lons, period=360)
        if abs(lons[-1] - lons[0]) > 180:  # The outline goes round a pole.
            south, north = (lats.min(), 90) if lats[0] > 0 else (-90, lats.max())
            return shapely.box(-180, south, 180, north)
        outline = shapely.make_valid(shapely.Polygon(np.column_stack([lons, lats])))
        copies = [translate(outline, shift) for shift in (-360, 0, 360)]
        return shapely.union_all(shapely.clip_by_rect(copies, -180, -90, 180, 90))

    def pixels(self, places: np.ndarray) -> np.ndarray:
        """The pixel positions of (N, 2) longitudes and latitudes.

        It solves `Georeference.lonlat` for them. GDAL's own inverse of a spline is a second
        spline, which would not bring `detect`'s output back to the same pixels.
        """
        wanted = self._roughly(places)
        pixels = wanted.copy()
        # A sensor model means nothing far from its scene, and there the rough position will do.
        active = np.flatnonzero((np.abs(wanted - self.size / 2) < self.size + 4096).all(1))
        best, errors = pixels.copy(), np.full(len(pixels), np.inf)
        for _ in range(_MOST_STEPS):
            if not len(active):
                break
            steps = wanted[active] - self._roughly(self.georeference.lonlat(pixels[active]))
            lengths = np.hypot(*steps.T)
            is_closer = lengths < errors[active]
            active, steps, lengths = active[is_closer], steps[is_closer], lengths[is_closer]
            best[active], errors[active] = pixels[active], lengths
            pixels[active] += steps
            active = active[lengths > _CLOSE_ENOUGH]
        return best

    def in_pixels(self, shapes: np.ndarray) -> np.ndarray:
        """Shapely geometries in longitude and latitude, as geometries in pixels."""
        return shapely.transform(shapes, self.pixels)

    def _roughly(self, places: np.ndarray) -> np.ndarray:
        return self._flattened(places) @ self._affine

    @cached_property
    def _affine(self) -> np.ndarray:
        return np.linalg.lstsq(self._flattened(self._places), self._grid)[0]

    def _flattened(self, places: np.ndarray) -> np.ndarray:
        """Rows of (x, y, 1) in a stereographic projection, which has no seam near the scene."""
        lon0, lat0 = np.radians(self._places[len(self._places) // 2])
        with np.errstate(all="ignore"):
            lons, lats = np.radians(places).T
            towards = np.cos(lats) * np.cos(lons - lon0)
            east = np.cos(lats) * np.sin(lons - lon0)
            north = np.cos(lat0) * np.sin(lats) - np.sin(lat0) * towards
            up = np.sin(lat0) * np.sin(lats) + np.cos(lat0) * towards
            return np.column_stack([east / (1 + up), north / (1 + up), np.ones(len(places))])


def overlapping_pairs(shapes: np.ndarray, least_share: float = 0.0) -> np.ndarray:
    """(N, 2) indexes of the shapes that share more than `least_share` of the smaller one's area."""
    first, second = shapely.STRtree(shapes).query(shapes, "intersects")
    first, second = first[first < second], second[first < second]
    shared = shapely.area(shapely.intersection(shapes[first], shapes[second]))
    smaller = np.minimum(shapely.area(shapes[first]), shapely.area(shapes[second]))
    return np.column_stack([first, second])[shared > least_share * smaller]


def connected(count: int, pairs: np.ndarray) -> np.ndarray:
    """For each of `count` items, the number of its group, where (N, 2) `pairs` join items."""
    graph = coo_array((np.ones(len(pairs)), pairs.T), (count, count))
    return connected_components(graph, directed=False)[1]
