"""Where to look: areas of interest less excluded ground, and where they lie in one scene."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely
from shapely import Geometry

from sar_aircraft.errors import UserError
from sar_aircraft.geo import coastline
from sar_aircraft.geo.area_sources import features_of, file_and_layer, name_of
from sar_aircraft.geo.georeference import Georeference, pixel_grid
from sar_aircraft.geo.polygons import Bounds, clipped, merged, unwrapped, wrapped

__all__ = ["AreaSource", "Ground", "OutsideAreaError", "SearchArea", "file_and_layer"]

type AreaSource = Any
"""A vector file, "LON,LAT,RADIUS", a GeoDataFrame, a geometry or GeoJSON, or a list of them."""

LAND = "land"
# A scene's straight edge is curved on the map, so it is followed in this many steps.
_STEPS = 64
_TOUCHING_DEGREES = 1e-6


class OutsideAreaError(UserError):
    """None of a scene's ground is to be searched."""


@dataclass(frozen=True)
class SearchArea:
    """The polygons of `aoi` and `exclude` in WGS 84, read once for any number of scenes."""

    names: tuple[str, ...]
    polygons: np.ndarray
    """One geometry for each name. With none, the whole of each scene is of interest."""
    excluded: np.ndarray
    excludes_land: bool
    excluded_by: tuple[str, ...] = ()
    """The source of each excluded geometry."""

    @classmethod
    def read(cls, aoi: AreaSource = None, exclude: AreaSource = None) -> SearchArea | None:
        """None stands for everywhere. A SearchArea that is given as `aoi` is used as it is."""
        if isinstance(aoi, SearchArea):
            return aoi
        if aoi is None and exclude is None:
            return None
        named: dict[str, list[Geometry]] = {}
        features = [each for source in _listed(aoi) for each in features_of(source)]
        for number, (name, geometry) in enumerate(features, 1):
            named.setdefault(name or f"area {number}", []).append(geometry)
        if aoi is not None and not named:
            raise UserError("aoi: is an empty list. Give polygons, or None to search everywhere.")
        sources = _listed(exclude)
        files = [each for each in sources if not (isinstance(each, str) and each == LAND)]
        if excludes_land := len(files) < len(sources):
            coastline.data_folder()
        pairs = [(name_of(each), polygon) for each in files for _, polygon in features_of(each)]
        excluded = np.array([polygon for _, polygon in pairs], object)
        polygons = np.array([merged(parts) for parts in named.values()], object)
        return cls(tuple(named), polygons, excluded, excludes_land, tuple(n for n, _ in pairs))

    def digest(self) -> str:
        content = b"".join(shapely.to_wkb([*self.polygons, *self.excluded]))
        return hashlib.sha256(repr((self.names, self.excludes_land)).encode() + content).hexdigest()

    def parts_in(self, bounds: Bounds) -> dict[str, Geometry]:
        """The ground to search within the bounds, by area. With no areas, its name is empty."""
        parts = {"": shapely.box(*bounds)}
        if self.names:
            every = zip(self.names, self.polygons[:, None], strict=True)
            parts = {name: clipped(polygon, bounds) for name, polygon in every}
            parts = {name: part for name, part in parts.items() if not part.is_empty}
        if not parts:
            return parts
        needed = tuple(shapely.total_bounds(list(parts.values())))
        excluded = clipped(self.excluded, bounds)
        if self.excludes_land:
            excluded |= coastline.inland(needed)
        return {name: merged([part - excluded]) for name, part in parts.items()}

    def idle_exclusions(self, footprints: Iterable[Geometry]) -> list[str]:
        """A message for each source of `exclude` that borders none of the searched ground."""
        excluded = np.array([wrapped(each) for each in self.excluded], object)
        near = shapely.STRtree(list(footprints)).query(excluded, "dwithin", _TOUCHING_DEGREES)[0]
        used, sources = {self.excluded_by[index] for index in near}, np.array(self.excluded_by)
        return [
            f"{name}: touches none of the ground that was searched, so nothing was excluded there. "
            f"It covers {_bounds_text(shapely.total_bounds(excluded[sources == name]))}."
            for name in dict.fromkeys(self.excluded_by)
            if name not in used
        ]

    def share_covered(self, name: str, footprints: list[Geometry]) -> float:
        """How much of an area the footprints cover."""
        return merged(footprints).area / self.polygons[self.names.index(name)].area


class Ground:
    """The part of one scene that is to be searched.

    Args:
        georeference: The scene's.
        size: The scene's width and height.
        area: Where to look. None is the whole scene.
    """

    def __init__(
        self, georeference: Georeference, size: tuple[int, int], area: SearchArea | None
    ) -> None:
        self._georeference, self._area = georeference, area
        self._frame, self._step = shapely.box(0, 0, *size), max(size) / _STEPS
        self._parts: dict[str, Geometry] = {}
        self.in_pixels: Geometry | None = None
        """None is the whole scene."""
        self.areas_in_pixels: dict[str, Geometry] | None = None
        """The same for each area, the smallest first. With no areas, its name is empty."""
        if area is None:
            return
        places = georeference.lonlat(pixel_grid(*size))
        places = unwrapped(places, places[0, 0])
        self._longitude = places[:, 0].mean()
        low, high = places.min(0), places.max(0)
        room = (high - low) / 50
        self.bounds: Bounds = (*(low - room), *(high + room))
        self._parts = area.parts_in(self.bounds)
        sizes = dict(zip(area.names, shapely.area(area.polygons), strict=True))
        self._smallest_first = sorted(self._parts, key=lambda name: sizes.get(name, 0))
        parts = np.array([self._parts[name] for name in self._smallest_first], object)
        parts = shapely.segmentize(parts, (high - low).max() / _STEPS)
        parts = shapely.transform(parts, georeference.pixels)
        self.areas_in_pixels = {
            name: merged([merged([part]) & self._frame])
            for name, part in zip(self._smallest_first, parts, strict=True)
        }
        self.in_pixels = merged(self.areas_in_pixels.values())

    def areas_at(self, places: np.ndarray) -> np.ndarray:
        """The name of the smallest area that holds each (lon, lat), or None for no area."""
        names = np.full(len(places), None, object)
        # Of areas that are equally large, the first in the file is written last.
        for name in self._smallest_first[::-1]:
            shapely.prepare(part := self._parts[name])
            names[shapely.intersects_xy(part, *unwrapped(places, self._longitude).T)] = name
        return names

    def footprints(self, valid: Geometry) -> dict[str, Geometry]:
        """The ground that was searched in each area, given the scene's valid pixels."""

        def on_map(pixels: np.ndarray) -> np.ndarray:
            places = self._georeference.lonlat(pixels)
            return unwrapped(places, self._longitude if self._area else places[0, 0])

        if valid.is_empty:
            return {}
        seen = merged([shapely.transform(shapely.segmentize(valid, 2 * self._step), on_map)])
        parts = {name: merged([part & seen]) for name, part in self._parts.items()} or {"": seen}
        return {name: wrapped(part) for name, part in parts.items() if not part.is_empty}

    def missed(self, scene: str) -> OutsideAreaError:
        """The error for a scene that has no ground to search."""
        assert self._area
        if not self._area.names:
            fault = "lies wholly in the excluded ground"
        elif self._parts and self._area.excludes_land + len(self._area.excluded):
            fault = "has no valid pixel that is in the area of interest and not excluded"
        elif self._parts:
            fault = "has no valid pixel in the area of interest"
        else:
            wanted = _bounds_text(shapely.total_bounds(self._area.polygons))
            fault = (
                f"the area of interest ({wanted}) misses this scene ({_bounds_text(self.bounds)})"
            )
        return OutsideAreaError(f"{scene}: {fault}, so it was not searched.")


def _bounds_text(bounds: Any) -> str:
    return "lon {0:.3f} to {2:.3f}, lat {1:.3f} to {3:.3f}".format(*bounds)


def _listed(source: AreaSource) -> list[Any]:
    if source is None:
        return []
    return list(source) if isinstance(source, list | tuple) else [source]
