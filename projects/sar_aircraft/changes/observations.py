"""What one file or one date says: its scenes, the ground that they searched, and their objects."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from shapely import Geometry

from sar_aircraft.geo.polygons import merged
from sar_aircraft.imagery.acquisition import time_text
from sar_aircraft.imagery.scene_ref import SceneRef


class Footprint(NamedTuple):
    area: str
    polygon: Geometry
    share: float
    """How much of its area it covers, or NaN."""


@dataclass(eq=False)
class ObservedScene:
    image: str
    """Empty for the objects that name no scene, such as those drawn in a GIS."""
    time: datetime | None
    footprints: list[Footprint] = field(default_factory=list)
    run: str = ""
    """The model and its threshold."""
    source: SceneRef | None = None
    """Its pixels as `detect` read them, if they can still be found."""
    is_at_sea_level: bool = False

    @cached_property
    def ground(self) -> Geometry:
        return merged(each.polygon for each in self.footprints)


@dataclass(frozen=True)
class Sightings:
    """Objects as scenes show them. Each array has a row for each."""

    scenes: np.ndarray
    classes: np.ndarray
    areas: np.ndarray
    scores: np.ndarray
    is_candidate: np.ndarray
    """It fell just under the threshold, and counts only where another date has the object."""
    outlines: np.ndarray
    places: np.ndarray
    """The (lon, lat) of each centre."""
    sides: np.ndarray
    """The box's longer and shorter side in metres; NaN where the file does not tell."""
    sizes: np.ndarray
    """The length and width to report: those of `detect`, unless the box was changed."""

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, which: Any) -> Sightings:
        return Sightings(*(getattr(self, each.name)[which] for each in fields(self)))

    @classmethod
    def joined(cls, parts: Iterable[Sightings]) -> Sightings:
        parts = list(parts)
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    @property
    def images(self) -> np.ndarray:
        return np.array([scene.image for scene in self.scenes], object)

    def in_scenes(self, scenes: Iterable[ObservedScene]) -> np.ndarray:
        wanted = set(scenes)
        return np.array([scene in wanted for scene in self.scenes], bool)


@dataclass(frozen=True)
class Observation:
    name: str
    scenes: list[ObservedScene]
    found: Sightings
    notes: tuple[str, ...] = ()

    @cached_property
    def time(self) -> datetime | None:
        return min((scene.time for scene in self.scenes if scene.time), default=None)

    @property
    def label(self) -> str:
        return time_text(self.time) or self.name

    @cached_property
    def ground(self) -> Geometry | None:
        """All that was searched, if the file records it."""
        searched = [scene.ground for scene in self.scenes if scene.footprints]
        return merged(searched) if searched else None
