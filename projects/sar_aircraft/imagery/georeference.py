"""Pixels to longitude and latitude."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from rasterio import transform, warp
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS

_WGS84 = "EPSG:4326"
_EQUATOR_RADIUS, _ECCENTRICITY_SQUARED = 6_378_137.0, 0.00669438
# A spline passes through every control point, where GDAL's polynomial can miss by many pixels on
# a swath. It needs enough points, and costs the cube of their number.
_POINTS_FOR_A_SPLINE = range(6, 1500)


@dataclass(frozen=True)
class Georeference:
    crs: CRS
    mapping: Any
    """An affine transform, ground control points, or rational polynomial coefficients."""

    @classmethod
    def of(cls, file: Any) -> "Georeference | None":
        if _is_on_earth(file.crs) and not file.transform.is_identity:
            return cls(file.crs, file.transform)
        points, crs = file.gcps
        if len(points) >= 3 and _is_on_earth(crs):
            return cls(crs, _unwrapped(points) if crs.is_geographic else points)
        return cls(CRS.from_string(_WGS84), file.rpcs) if file.rpcs else None

    def lonlat(self, points: np.ndarray) -> np.ndarray:
        """(..., 2) pixel positions, counted from the image's corner, to WGS 84 degrees."""
        if not points.size:
            return np.zeros(points.shape)
        columns, rows = points.reshape(-1, 2).astype(np.float64).T
        is_spline = isinstance(self.mapping, list) and len(self.mapping) in _POINTS_FOR_A_SPLINE
        transformer = transform.get_transformer(self.mapping)
        with transformer(**({"tps": True} if is_spline else {})) as to_map:
            # RPCs need a height; with no terrain model, the scene's mean is the best guess.
            heights = np.full(len(rows), getattr(self.mapping, "height_off", 0.0))
            xs, ys = to_map.xy(rows, columns, zs=heights, offset="ul")
        lons, lats = map(np.asarray, warp.transform(self.crs, _WGS84, xs, ys))
        lons = np.where(np.abs(lons) > 180, (lons + 180) % 360 - 180, lons)
        return np.stack([lons, lats], axis=-1).reshape(points.shape)

    def resolution(self, width: int, height: int) -> tuple[float, float]:
        """Metres on the ground for a pixel along x and along y, across the middle of the image."""
        ends = np.array([[(0.25, 0.5), (0.75, 0.5)], [(0.5, 0.25), (0.5, 0.75)]]) * (width, height)
        places = self.lonlat(ends)
        metres = np.hypot(*ground_steps(places[:, 0], places[:, 1]))
        along_x, along_y = (metres / (width / 2, height / 2)).tolist()
        return along_x, along_y


def ground_steps(start: np.ndarray, end: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Metres east and north between (..., 2) places that are near each other."""
    east, north = np.moveaxis(np.radians((end - start + 180) % 360 - 180), -1, 0)
    latitude = np.radians(start[..., 1] + end[..., 1]) / 2
    bulge = 1 - _ECCENTRICITY_SQUARED * np.sin(latitude) ** 2
    radius = _EQUATOR_RADIUS / np.sqrt(bulge)
    return east * radius * np.cos(latitude), north * radius * (1 - _ECCENTRICITY_SQUARED) / bulge


def _is_on_earth(crs: CRS | None) -> bool:
    return crs is not None and (crs.is_geographic or crs.is_projected)


def _unwrapped(points: list[GroundControlPoint]) -> list[GroundControlPoint]:
    """Longitudes without the jump at the antimeridian, which no fit could follow."""
    first = points[0].x
    return [
        GroundControlPoint(p.row, p.col, first + (p.x - first + 180) % 360 - 180, p.y, p.z)
        for p in points
    ]
