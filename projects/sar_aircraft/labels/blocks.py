"""Cut a scene into blocks along a grid that is fixed to the ground.

The grid is that of web map tiles, so every date of a place has the same blocks, whatever its
projection or resolution. A scene with no georeferencing has a grid that is fixed to its pixels.
"""

import hashlib
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
import shapely
from shapely.affinity import translate

from sar_aircraft.labels.ground import SceneMap
from sar_aircraft.labels.label_set import Block, LabelledObject, Sample
from sar_aircraft.labels.review import as_ignored
from sar_aircraft.structures.boxes import box_centres

LARGEST_BLOCK = 2048
_LARGEST_WHOLE_IMAGE = 8192**2
_PIXEL_GRID_SIDE = 2**18
_HIGHEST_LATITUDE = 85.0
_SMALLEST_GAP, _GAP_SHARE = 24, 1 / 16
_SMALLEST_WINDOW = 8
_WHOLE_ENOUGH = 0.8

EARTH = "earth"
"""The name of the grid that georeferenced scenes share."""
SPLIT_MARK, PART_MARK = "@", "#"
"""A block's name has the first if it got its split by itself, and the second if its scene did."""


class Tile(NamedTuple):
    """A square of the grid, which has 2 ** zoom of them along each side."""

    zoom: int
    x: int
    y: int

    def __str__(self) -> str:
        return f"{self.zoom}-{self.x}-{self.y}"

    @property
    def square(self) -> shapely.Polygon:
        """Its outline in grid coordinates, which run from 0 to 1."""
        return shapely.box(*np.array([self.x, self.y, self.x + 1, self.y + 1]) / 2**self.zoom)

    def children(self) -> list[Tile]:
        steps = product((0, 1), repeat=2)
        return [Tile(self.zoom + 1, 2 * self.x + x, 2 * self.y + y) for x, y in steps]

    def ancestors(self) -> list[Tile]:
        """The tiles that hold this one, the smallest first."""
        return [Tile(self.zoom - up, self.x >> up, self.y >> up) for up in range(1, self.zoom + 1)]

    def key(self, grid: str) -> int:
        """63 bits by which a checkpoint knows this ground."""
        return int.from_bytes(hashlib.sha256(f"{grid}/{self}".encode()).digest()[:8]) >> 1


class GriddedScene:
    """A labelled scene, and its place on the grid."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        self._map = SceneMap.of(sample.scene.source) if sample.has_image else None
        if self._map and np.abs(self._map.footprint.bounds[1::2]).max() > _HIGHEST_LATITUDE:
            self._map = None
        self.is_on_earth = self._map is not None
        # Plain scenes of one size may be registered dates of one place, so they share a grid.
        self.grid = EARTH if self._map else f"{sample.width}x{sample.height}"

    @cached_property
    def footprint(self) -> shapely.Geometry:
        if self._map:
            return shapely.transform(self._map.footprint, _mercator)
        return shapely.box(0, 0, *self.to_grid(np.array([self.sample.width, self.sample.height])))

    @property
    def reviewed_ground(self) -> shapely.Geometry:
        if (area := self.sample.reviewed_area) is None:
            return self.footprint
        ground = shapely.transform(area, self.to_grid)
        # Across the antimeridian, this simple conversion fails.
        return shapely.make_valid(ground) if np.ptp(ground.bounds[::2]) < 0.5 else self.footprint

    @cached_property
    def pixels_across(self) -> float:
        """The whole grid's side, in this scene's pixels."""
        return math.sqrt(self.sample.width * self.sample.height / self.footprint.area)

    @property
    def top_zoom(self) -> int:
        """The zoom of the largest blocks."""
        return max(0, math.ceil(math.log2(self.pixels_across / LARGEST_BLOCK) - 1e-6))

    def to_grid(self, pixels: np.ndarray) -> np.ndarray:
        if self._map:
            return _mercator(self._map.georeference.lonlat(pixels))
        return pixels / _PIXEL_GRID_SIDE

    def _to_pixels(self, points: np.ndarray) -> np.ndarray:
        return self._map.pixels(_degrees(points)) if self._map else points * _PIXEL_GRID_SIDE

    def tiles(self, zoom: int) -> Iterator[Tile]:
        """The tiles of this zoom that the scene reaches into."""
        for part in shapely.get_parts(self.footprint):
            x1, y1, x2, y2 = np.array(part.bounds) * 2**zoom
            for x, y in product(range(int(x1), math.ceil(x2)), range(int(y1), math.ceil(y2))):
                if part.intersects((tile := Tile(zoom, x, y)).square):
                    yield tile

    def blocks(self, tiles: Sequence[Tile], mark: str, *, gap: bool = False) -> list[Sample]:
        """The block of each tile that holds reviewed ground, from the top of the scene down.

        With `gap`, each leaves out a strip along the edges of its tile.
        """
        sample = self.sample
        squares = np.array([tile.square for tile in tiles], object)
        outlines = shapely.segmentize(squares, shapely.length(squares) / 16)
        outlines = shapely.make_valid(shapely.transform(outlines, self._to_pixels))
        if gap:
            widths = np.maximum(_SMALLEST_GAP, _GAP_SHARE * np.sqrt(shapely.area(outlines)))
            outlines = shapely.buffer(outlines, -widths)
        areas = shapely.intersection(outlines, _usable_area(sample))
        index = shapely.STRtree(shapely.box(*sample.boxes.T))
        blocks = []
        for tile, area in zip(tiles, areas, strict=True):
            if area.is_empty or area.area < _SMALLEST_WINDOW**2:
                continue
            bounds = np.array(area.bounds).round(2)
            left, top, right, bottom = map(int, (*np.floor(bounds[:2]), *np.ceil(bounds[2:])))
            if min(right - left, bottom - top) >= _SMALLEST_WINDOW:
                near = tuple(sample.objects[n] for n in sorted(index.query(area)))
                block = Block(sample.name, left, top, self.grid, tile, mark == SPLIT_MARK)
                part = _within(replace(sample, objects=near), area, left, top)
                part = replace(part, width=right - left, height=bottom - top, block=block)
                blocks.append(replace(part, name=f"{sample.name}{mark}{tile}"))
        return sorted(blocks, key=lambda each: each.origin[::-1])


def in_readable_parts(samples: Iterable[Sample], *, for_training: bool) -> list[Sample]:
    """Images limited to their reviewed ground, and in blocks where they are too large to load.

    A large scene that is scored whole needs no blocks, because it is scanned as `detect` scans it.
    """
    parts = []
    for sample in samples:
        pixels, area = sample.width * sample.height, sample.reviewed_area
        limit = LARGEST_BLOCK**2 if area is not None else _LARGEST_WHOLE_IMAGE
        if pixels > limit and (for_training or area is not None):
            scene = GriddedScene(sample)
            parts += scene.blocks([*scene.tiles(scene.top_zoom)], PART_MARK)
        else:
            parts.append(sample if area is None else _within(sample, area, 0, 0))
    return parts


def parse_block_name(name: str) -> tuple[str, str, Tile] | None:
    """A block's scene, mark and tile."""
    at = max(name.rfind(SPLIT_MARK), name.rfind(PART_MARK))
    numbers = name[at + 1 :].split("-")
    if at < 0 or len(numbers) != 3 or not all(map(str.isdecimal, numbers)):
        return None
    return name[:at], name[at], Tile(*map(int, numbers))


def _usable_area(sample: Sample) -> shapely.Geometry:
    frame = shapely.box(0, 0, sample.width, sample.height)
    return frame if sample.reviewed_area is None else sample.reviewed_area & frame


def _within(sample: Sample, area: shapely.Geometry, left: int, top: int) -> Sample:
    """The labels in an area, counted from (left, top). An object that it cuts is ignored."""
    frame = shapely.box(0, 0, sample.width, sample.height)
    boxes = shapely.intersection(shapely.box(*sample.boxes.T), frame)
    shares = shapely.area(shapely.intersection(boxes, area)) / shapely.area(boxes).clip(min=1e-9)
    bounds = np.array(area.bounds).round(2)
    low, high = np.tile(np.floor(bounds[:2]), 2), np.tile(np.ceil(bounds[2:]), 2)

    def moved(values: Sequence[float]) -> tuple[float, ...]:
        return tuple((np.reshape(values, (-1, 2)) - (left, top)).ravel().tolist())

    objects: list[LabelledObject] = []
    for found, share in zip(sample.objects, shares.tolist(), strict=True):
        if share > 0:
            found = found if share >= _WHOLE_ENOUGH or found.crowd else as_ignored(found)
            x1, y1, x2, y2 = moved(np.clip(found.box, low, high).tolist())
            objects.append(
                found._replace(box=(x1, y1, x2, y2), outline=(*map(moved, found.outline),))
            )
    negatives = np.array(sample.hard_negatives).reshape(-1, 4)
    negatives = negatives[shapely.intersects_xy(area, box_centres(negatives))]
    return replace(
        sample,
        objects=tuple(objects),
        hard_negatives=tuple(map(tuple, (negatives - (left, top, left, top)).tolist())),
        reviewed_area=translate(area, -left, -top),
    )


def _mercator(places: np.ndarray) -> np.ndarray:
    lons, lats = np.radians(places).T
    return np.column_stack([lons, -np.arcsinh(np.tan(lats))]) / (2 * np.pi) + 0.5


def _degrees(points: np.ndarray) -> np.ndarray:
    x, y = (2 * np.pi * (points - 0.5)).T
    return np.degrees(np.column_stack([x, -np.arctan(np.sinh(y))]))
