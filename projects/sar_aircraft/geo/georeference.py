"""Pixels to longitude and latitude, and back."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from rasterio import transform, warp
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS
from rasterio.rpc import RPC

from sar_aircraft.errors import UserError

WGS84 = CRS.from_epsg(4326)
_EQUATOR_RADIUS, _ECCENTRICITY_SQUARED = 6_378_137.0, 0.00669438
# A spline passes through every control point, where GDAL's polynomial can miss by many pixels on
# a swath. It needs enough points, and costs the cube of their number.
_POINTS_FOR_A_SPLINE = range(6, 1500)
_GRID_SIDE = 12


@dataclass(frozen=True)
class Georeference:
    crs: CRS
    mapping: Any
    """An affine transform, ground control points, or rational polynomial coefficients."""
    sea_mapping: Any = None
    """The same for objects at sea level, where `mapping` follows the terrain."""
    is_for_sea: bool = False

    @classmethod
    def from_control_points(
        cls, points: list[GroundControlPoint], crs: CRS, name: str
    ) -> Georeference:
        """Points that repeat each other count once. `name` is the file's, for messages."""
        points = _unwrapped(points) if crs.is_geographic else points
        table = np.array([(p.col, p.row, p.x, p.y) for p in points], float)
        if fault := _fault_in(table):
            raise UserError(f"{name}: its ground control points {fault}. Mend or remove them.")
        firsts = np.unique(table[:, :2], axis=0, return_index=True)[1]
        firsts = firsts[np.unique(table[firsts, 2:], axis=0, return_index=True)[1]]
        return cls(crs, [points[index] for index in sorted(firsts)])

    @classmethod
    def from_places(cls, pixels: np.ndarray, places: np.ndarray, name: str) -> Georeference:
        """From (N, 2) pixel positions, and their longitudes and latitudes."""
        points = [
            GroundControlPoint(row, column, lon, lat)
            for column, row, lon, lat in np.hstack([pixels, places]).tolist()
        ]
        return cls.from_control_points(points, WGS84, name)

    def at_sea_level(self) -> Georeference:
        """For ships. Radar measures range, so a wrong height moves an object along the ground."""
        return replace(self, mapping=self.sea_mapping or self.mapping, is_for_sea=True)

    def lonlat(self, points: np.ndarray) -> np.ndarray:
        """(..., 2) pixel positions, counted from the image's corner, to WGS 84 degrees."""
        if not points.size:
            return np.zeros(points.shape)
        columns, rows = points.reshape(-1, 2).astype(np.float64).T
        with self._transformer() as to_map:
            xs, ys = to_map.xy(rows, columns, zs=np.full(len(rows), self._height), offset="ul")
        lons, lats = map(np.asarray, warp.transform(self.crs, WGS84, xs, ys))
        lons = np.where(np.abs(lons) > 180, (lons + 180) % 360 - 180, lons)
        return np.stack([lons, lats], axis=-1).reshape(points.shape)

    def pixels(self, places: np.ndarray) -> np.ndarray:
        """(..., 2) WGS 84 degrees to pixel positions. The places must be in or near the image."""
        if not places.size:
            return np.zeros(places.shape)
        xs, ys = map(np.asarray, warp.transform(WGS84, self.crs, *places.reshape(-1, 2).T))
        with self._transformer() as to_map:
            if self.crs.is_geographic:  # The image's own longitudes may run on past 180 degrees.
                corner = to_map.xy(0, 0, zs=self._height)[0]
                xs = xs - 360 * np.rint((xs - corner) / 360)
            rows, columns = to_map.rowcol(xs, ys, zs=np.full(len(xs), self._height), op=np.positive)
        return np.stack([columns, rows], axis=-1).reshape(places.shape)

    def _transformer(self) -> Any:
        is_spline = isinstance(self.mapping, list) and len(self.mapping) in _POINTS_FOR_A_SPLINE
        return transform.get_transformer(self.mapping)(**({"tps": True} if is_spline else {}))

    @property
    def _height(self) -> float:
        """RPCs need a height. With no terrain model, the scene's mean is the best guess."""
        if not isinstance(rpcs := self.mapping, RPC):
            return 0.0
        reaches_the_sea = abs(rpcs.height_off) <= rpcs.height_scale
        return 0.0 if self.is_for_sea and reaches_the_sea else rpcs.height_off

    def resolution(self, width: int, height: int) -> tuple[float, float]:
        """Metres on the ground for a pixel along x and along y, across the middle of the image."""
        ends = np.array([[(0.25, 0.5), (0.75, 0.5)], [(0.5, 0.25), (0.5, 0.75)]]) * (width, height)
        places = self.lonlat(ends)
        metres = np.hypot(*ground_steps(places[:, 0], places[:, 1]))
        along_x, along_y = (metres / (width / 2, height / 2)).tolist()
        return along_x, along_y


def ground_steps(start: np.ndarray, end: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Metres east and north between (..., 2) places that are near each other."""
    degrees = (end - start + 180) % 360 - 180
    metres = degrees * metres_per_degree((start[..., 1] + end[..., 1]) / 2)
    return metres[..., 0], metres[..., 1]


def metres_per_degree(latitude: np.ndarray | float) -> np.ndarray:
    """(..., 2): the length of a degree of longitude and of latitude."""
    angle = np.radians(latitude)
    bulge = 1 - _ECCENTRICITY_SQUARED * np.sin(angle) ** 2
    arc = np.radians(_EQUATOR_RADIUS / np.sqrt(bulge))
    return np.stack([arc * np.cos(angle), arc * (1 - _ECCENTRICITY_SQUARED) / bulge], axis=-1)


def pixel_grid(width: int, height: int, points_a_side: int = _GRID_SIDE) -> np.ndarray:
    """(N, 2) positions over an image, dense enough for a spline to follow a sensor model."""
    columns, rows = (np.linspace(0, side, points_a_side) for side in (width, height))
    return np.stack(np.meshgrid(columns, rows), axis=-1).reshape(-1, 2)


def _fault_in(table: np.ndarray) -> str | None:
    """Why no mapping could follow these rows of (column, row, x, y), if none could."""
    if not np.isfinite(table).all():
        return "are not all numbers"
    pixels, places = table[:, :2], table[:, 2:]
    if any(np.linalg.matrix_rank(each - each[0], rtol=1e-9) < 2 for each in (pixels, places)):
        return "lie on one line"
    a_pixel = np.hypot(*np.ptp(places, axis=0)) / np.hypot(*np.ptp(pixels, axis=0))
    for keys, values, tolerance in ((pixels, places, a_pixel), (places, pixels, 1.0)):
        _, firsts, groups = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        apart = np.hypot(*(values - values[firsts[groups.ravel()]]).T)
        if apart.max() > tolerance:
            column, row = pixels[apart.argmax()]
            return f"disagree about pixel ({column:g}, {row:g})"
    return None


def is_on_earth(crs: CRS | None) -> bool:
    return crs is not None and (crs.is_geographic or crs.is_projected)


def _unwrapped(points: list[GroundControlPoint]) -> list[GroundControlPoint]:
    """Longitudes without the jump at the antimeridian, which no fit could follow."""
    first = points[0].x
    return [
        GroundControlPoint(p.row, p.col, first + (p.x - first + 180) % 360 - 180, p.y, p.z)
        for p in points
    ]
