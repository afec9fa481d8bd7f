"""A set's georeferenced scenes, and which of them each feature of a map is meant for."""

import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import numpy as np
import shapely
from shapely.affinity import translate

from sar_aircraft.imagery.acquisition import acquisition_time, time_in_name
from sar_aircraft.imagery.products import open_raster
from sar_aircraft.labels.class_names import is_ship
from sar_aircraft.labels.formats.map_layers import Layer
from sar_aircraft.labels.ground import SceneMap, overlapping_pairs
from sar_aircraft.labels.label_set import LabelledObject
from sar_aircraft.labels.problems import Place

# Scenes that share more of their ground than this are dates of one place, and not neighbours.
_SAME_GROUND = 0.5
_WHOLE_SCENE = 0.99


class Feature(NamedTuple):
    place: Place
    found: LabelledObject
    state: str


@dataclass(eq=False)
class MapScene:
    image: Path
    map: SceneMap
    other_dates: list[MapScene] = field(default_factory=list)
    features: list[Feature] = field(default_factory=list)
    label_files: set[Path] = field(default_factory=set)
    areas: list[shapely.Geometry] | None = None
    """The reviewed areas in pixels. None where no layer of them speaks for this scene."""
    searched: dict[Path, shapely.Geometry] = field(default_factory=dict)
    """The pixels that `detect` searched, by the file that it wrote."""
    is_at_sea_level: bool | None = None
    """How `detect` placed the scene and its picture, if a file records that."""

    @cached_property
    def time(self) -> datetime | None:
        with closing(open_raster(self.image)) as raster:
            return acquisition_time(self.image, raster)

    @property
    def frame(self) -> shapely.Polygon:
        return shapely.box(0, 0, *self.map.size)

    def ground_in_pixels(self, shapes: np.ndarray) -> np.ndarray:
        ships = sum(is_ship(feature.found.name) for feature in self.features)
        at_sea = self.is_at_sea_level
        at_sea = 2 * ships > len(self.features) if at_sea is None else at_sea
        scene_map = self.map.at_sea_level if at_sea else self.map
        areas = shapely.make_valid(scene_map.in_pixels(shapes), method="structure")
        return shapely.intersection(areas, self.frame)

    @property
    def limited_search(self) -> shapely.Geometry | None:
        """What `--aoi` and `--exclude` left, if every label file comes from such a search."""
        if not self.label_files <= self.searched.keys():
            return None
        area = shapely.union_all([self.searched[path] for path in self.label_files])
        return area if 0 < area.area < _WHOLE_SCENE * self.frame.area else None


class MapScenes(list[MapScene]):
    """A set's scenes, which can be looked up by name and by place."""

    def __init__(self, scenes: list[MapScene], layers: Iterable[Layer]) -> None:
        super().__init__(scenes)
        self._by_stem = defaultdict(list)
        for scene in scenes:
            self._by_stem[scene.image.stem.casefold()].append(scene)
        footprints = np.array([scene.map.footprint for scene in scenes], object)
        for first, second in overlapping_pairs(footprints, _SAME_GROUND).tolist():
            scenes[first].other_dates.append(scenes[second])
            scenes[second].other_dates.append(scenes[first])
        # Ships lie a little off a footprint that follows the terrain.
        reaches = [scene.map.footprint | scene.map.at_sea_level.footprint for scene in scenes]
        # Some files count longitudes from 0 to 360.
        self._index = shapely.STRtree([each | translate(each, 360) for each in reaches])
        self.listed_in: dict[Path, set[MapScene]] = defaultdict(set)
        """The scenes that the `image` of any of a file's layers names."""
        self._times_in: dict[Path, set[datetime | None]] = defaultdict(set)
        for layer in layers:
            self.listed_in[layer.path].update(*self.in_column(layer).values())
            for image, time in set(zip(layer.texts("image"), layer.texts("time"), strict=True)):
                if image:
                    self._times_in[layer.path].add(time_in_name(time or image))

    def named_like(self, file: Path) -> list[MapScene]:
        """The scene that a file is named for, as port.gpkg and port_labels.shp are for port.tif."""
        ends = [len(file.stem), *(gap.start() for gap in re.finditer(r"[\W_]", file.stem))]
        return self._called((file.stem[:end] for end in sorted(ends, reverse=True)), file)

    def _called(self, stems: Iterable[str], near: Path) -> list[MapScene]:
        """Those with the first of these names that any has, whose folders are most like `near`."""
        found = next(filter(None, (self._by_stem.get(stem.casefold()) for stem in stems)), [])
        likeness = [len({*scene.image.parts[:-1]} & {*near.parts[:-1]}) for scene in found]
        return [scene for scene, each in zip(found, likeness, strict=True) if each == max(likeness)]

    def in_column(self, layer: Layer) -> dict[str, list[MapScene]]:
        """The scene that each value of a layer's `image` names, if the set has it."""
        paths = {text: Path(PureWindowsPath(text).as_posix()) for text in {*layer.texts("image")}}
        return {text: self._called((p.name, p.stem), p) for text, p in paths.items() if text}

    def under(self, layer: Layer, shapes: np.ndarray) -> list[list[MapScene]]:
        """For each feature, the scenes that it labels: by its `image`, its file and its place."""
        named, own = self.in_column(layer), self.named_like(layer.path)
        listed = self.listed_in[layer.path]
        under: list[list[MapScene]] = [[] for _ in shapes]
        for index, number in self._index.query(shapes, "intersects").T.tolist():
            if listed or self._may_stand_in(self[number], layer.path):
                under[index].append(self[number])
        for text, some in zip(layer.texts("image"), under, strict=True):
            if text and listed:
                some[:] = [scene for scene in some if scene in named[text]]
            elif own and not listed:
                some[:] = [scene for scene in some if scene in own]
            else:
                some[:] = [s for s in some if s in listed or listed.isdisjoint(s.other_dates)]
        return under

    def _may_stand_in(self, scene: MapScene, file: Path) -> bool:
        """Whether a scene can be the one that a file was made for, under another name."""
        if not self._times_in[file]:
            return True
        if scene.time and (times := [time for time in self._times_in[file] if time]):
            return any(abs(time - scene.time) < timedelta(days=1) for time in times)
        return not any(scene in listed for listed in self.listed_in.values())
