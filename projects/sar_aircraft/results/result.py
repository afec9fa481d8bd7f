"""What `Detector.detect` returns."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from shapely import Geometry

from sar_aircraft.errors import UserError
from sar_aircraft.geo.georeference import Georeference, ground_steps
from sar_aircraft.geo.polygons import merged
from sar_aircraft.imagery.acquisition import time_text
from sar_aircraft.imagery.products import Product, open_raster
from sar_aircraft.imagery.scene import Scene
from sar_aircraft.imagery.scene_ref import SceneRef
from sar_aircraft.results.counts import counts_text
from sar_aircraft.structures.boxes import Detections

if TYPE_CHECKING:
    from geopandas import GeoDataFrame
    from matplotlib.axes import Axes

_FOR_EACH_OBJECT = (
    *("boxes", "scores", "labels", "places", "rotated"),
    *("type_confidences", "tracks", "areas", "hulls"),
)


@dataclass(frozen=True, repr=False)
class SceneResult:
    """The objects found in one scene, best first.

    Iterating gives a dict for each object, and so does `result[0]`. A slice, a mask or a list of
    indexes gives a result with those objects.
    """

    image: str
    width: int
    height: int
    classes: tuple[str, ...]
    boxes: np.ndarray
    """(x1, y1, x2, y2) in pixels of the input."""
    scores: np.ndarray
    labels: np.ndarray
    places: np.ndarray | None
    """(lon, lat) of each box's centre and then its four corners; None with no georeferencing."""
    note: str
    """How the scene was read."""
    scene: SceneRef
    """With the values and the bands that were settled on, so that it reads the same again."""
    resolution: float | None = None
    """Metres a pixel, where known."""
    rotated: np.ndarray | None = None
    """From a rotated model: (cx, cy, w, h, angle), with `boxes` around them."""
    type_confidences: np.ndarray | None = None
    """A recogniser's, if one named the types."""
    tracks: np.ndarray | None = None
    """In a video: the number that each object keeps from frame to frame."""
    pixel_size: np.ndarray | None = None
    """Metres for a pixel along x and y, where sizes are not taken from `places`."""
    areas: np.ndarray | None = None
    """With areas of interest: the name of each object's."""
    footprints: dict[str, Geometry] | None = None
    """The ground that was searched in each area, in WGS 84. With no areas, its name is empty."""
    windows: np.ndarray | None = None
    """The (x1, y1, x2, y2) that were read, if not the whole scene."""
    model: str = ""
    notice: str = ""
    """The model's caveat."""
    threshold: float | None = None
    """The lowest score that is reported."""
    areas_in_pixels: dict[str, Geometry] | None = None
    """With `aoi` or `exclude`: the pixels that were searched in each area, the smallest first."""
    time: datetime | None = None
    """When the scene was acquired, in UTC."""
    is_at_sea_level: bool = False
    """Whether the objects were placed on the map at sea level, and not on the terrain."""
    shares: dict[str, float] = field(default_factory=dict)
    """For each area of interest, how much of it this scene's footprint covers."""
    candidate_share: float = 2 / 3
    """On a map, what scores this share of the threshold is kept as a candidate.

    Speckle seldom takes an object lower, and an empty gate often scores half of the threshold.
    """
    candidate_scores: np.ndarray = field(default_factory=lambda: np.zeros(0, np.float32))
    """On a map: the scores of what fell just under the threshold. `changes` consults them."""
    candidate_places: np.ndarray = field(default_factory=lambda: np.zeros((0, 5, 2)))
    """Their places, in the form of `places`."""
    hulls: np.ndarray | None = None
    """From a ship model: each ship's own length and width, as two (x, y) vectors in pixels."""

    @property
    def path(self) -> Path | None:
        """The scene's file, folder or zip, unless it was given in memory."""
        source = self.scene.source
        return Path(str(source)) if isinstance(source, str | Path | Product) else None

    def georeference(self) -> Georeference | None:
        """The mapping that placed the objects. The scene is opened again for it."""
        with closing(open_raster(self.scene.source)) as raster:
            georeference = raster.georeference()
        return (
            georeference.at_sea_level() if georeference and self.is_at_sea_level else georeference
        )

    def open_scene(self) -> Scene:
        """The scene in grey, read as it was for detection."""
        scene = Scene(self.scene, 1)
        scene.windows = self.windows
        return scene

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def names(self) -> list[str]:
        return [self.classes[label] for label in self.labels]

    @property
    def detections(self) -> Detections:
        return Detections(self.boxes, self.scores, self.labels, self.rotated)

    @property
    def searched_area(self) -> Geometry | None:
        """The pixels that were searched. None is the whole scene."""
        return None if self.areas_in_pixels is None else merged(self.areas_in_pixels.values())

    @property
    def corners(self) -> np.ndarray:
        """(N, 4, 2) in pixels."""
        return self.detections.corners

    @property
    def sizes_m(self) -> np.ndarray | None:
        """(N, 2): each hull's length and width, or else its box's, if the ground scale is known."""
        sides = self._box_sides if self.hulls is None else self.hulls
        if self.pixel_size is not None:
            sides = sides * self.pixel_size
        elif self.places is not None:
            sides = self._on_ground(sides)
        else:
            return None
        return np.sort(np.linalg.norm(sides, axis=2))[:, ::-1]

    @property
    def bearings(self) -> np.ndarray | None:
        """Of each hull, or else each rotated box: degrees clockwise from true north, to 180."""
        return self._box_bearings if self.hulls is None else self._bearings_of(self.hulls)

    @property
    def _box_sides(self) -> np.ndarray:
        return np.diff(self.corners[:, :3], axis=1)

    @property
    def _box_bearings(self) -> np.ndarray | None:
        return None if self.rotated is None else self._bearings_of(self._box_sides)

    def _on_ground(self, vectors: np.ndarray) -> np.ndarray:
        """From pixels to metres east and north, as each object's own box maps to the ground."""
        assert self.places is not None
        steps = np.stack(ground_steps(self.places[:, 1:3], self.places[:, 2:4]), axis=2)
        sides = self._box_sides
        # The two sides are at right angles, so a vector is the sum of its shares of them.
        shares = vectors @ sides.mT / np.square(sides).sum(2)[:, None].clip(min=1e-12)
        return shares @ steps

    def _bearings_of(self, sides: np.ndarray) -> np.ndarray | None:
        if self.places is None:
            return None
        sides = self._on_ground(sides)
        east, north = sides[np.arange(len(self)), np.linalg.norm(sides, axis=2).argmax(1)].T
        return np.degrees(np.arctan2(east, north)).round(2) % 180

    def columns(self) -> dict[str, list[Any]]:
        """The result as a table. Its rows, and the columns of every output, come from this."""
        table: dict[str, list[Any]] = {"image": [self.image] * len(self), "class": self.names}

        def add(names: str, values: np.ndarray | None, digits: int = 2) -> None:
            if values is not None:
                columns = np.atleast_2d(values.T).astype(np.float64).round(digits)
                table.update(zip(names.split(), columns.tolist(), strict=True))

        add("score", self.scores, 4)
        add("x1 y1 x2 y2", self.boxes)
        add("lon lat", None if self.places is None else self.places[:, 0], 7)
        if self.rotated is not None:
            add("cx cy w h angle_deg", self.rotated * (1, 1, 1, 1, math.degrees(1)))
            add("axis_deg", self._box_bearings)
        add("type_confidence", self.type_confidences, 4)
        add("length_m width_m", self.sizes_m)
        if self.areas is not None:
            table["area"] = self.areas.tolist()
        add("bearing_deg", self.bearings)
        if self.time:
            table["time"] = [time_text(self.time)] * len(self)
        if self.tracks is not None:
            table["track"] = self.tracks.tolist()
        return table

    def __iter__(self) -> Iterator[dict[str, Any]]:
        table = self.columns()
        return (dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True))

    def __getitem__(self, which: Any) -> Any:
        if isinstance(which, int | np.integer):
            return next(iter(self.select([which])))
        if isinstance(which, str):
            return np.array([row[which] for row in self])
        return self.select(which)

    def select(self, which: Any) -> SceneResult:
        """The objects that a slice, a mask or a list of indexes picks."""
        indexes = np.arange(len(self))[which]
        given = {name: getattr(self, name) for name in _FOR_EACH_OBJECT}
        return replace(self, **{k: v[indexes] for k, v in given.items() if v is not None})

    def best(self, count: int) -> SceneResult:
        return self.select(slice(count))

    def filter(
        self,
        *,
        min_score: float | None = None,
        classes: str | Iterable[str] | None = None,
        areas: str | Iterable[str] | None = None,
        min_length: float | None = None,
        max_length: float | None = None,
    ) -> SceneResult:
        """The objects that pass every test that is given.

        Args:
            min_score: The lowest score.
            classes: The name of a class, or several.
            areas: The name of an area of interest, or several.
            min_length: The least `length_m`.
            max_length: The greatest `length_m`.
        """
        result, kept = self, np.ones(len(self), bool)
        if min_score is not None:
            kept &= self.scores >= min_score
            result = self._with_threshold(max(min_score, self.threshold or 0))
        if classes is not None:
            kept &= np.isin(self.names, _among(classes, self.classes, "class"))
        if areas is not None:
            footprints = {name: each for name, each in (self.footprints or {}).items() if name}
            wanted = _among(areas, footprints, "searched area")
            kept &= np.isin(np.asarray(self.areas), wanted)
            result = replace(
                result,
                footprints={name: footprints[name] for name in wanted},
                areas_in_pixels=_ground_of(wanted, self.areas_in_pixels or {}),
            )
        if min_length is not None or max_length is not None:
            if (sizes := self.sizes_m) is None:
                raise UserError(f"{self.image}: its ground scale is unknown. Give resolution=.")
            longest = math.inf if max_length is None else max_length
            kept &= ((min_length or 0) <= sizes[:, 0]) & (sizes[:, 0] <= longest)
        return result.select(kept)

    def _with_threshold(self, threshold: float) -> SceneResult:
        """The objects that fall just under a new threshold join the candidates."""
        if self.places is None:
            return replace(self, threshold=threshold)
        scores = np.concatenate([self.scores, self.candidate_scores])
        places = np.concatenate([self.places, self.candidate_places])
        near = (scores < threshold) & (scores >= self.candidate_share * threshold)
        return replace(
            self, threshold=threshold, candidate_scores=scores[near], candidate_places=places[near]
        )

    def to_geodataframe(self) -> GeoDataFrame:
        """A row for each object, with its polygon: in WGS 84, or else in pixels with no CRS."""
        from sar_aircraft.results.notebook import to_geodataframe

        return to_geodataframe(self)

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the scene and its boxes with matplotlib, in the scene's pixels.

        Args:
            ax: The axes to draw on. By default a new figure is made.
        """
        from sar_aircraft.results.notebook import plot

        return plot(self, ax)

    def __repr__(self) -> str:
        return f"<SceneResult of {self.image}: {counts_text(Counter(self.names))}>"

    def _repr_html_(self) -> str:
        from sar_aircraft.results.notebook import as_html

        return as_html(self)

    def save(
        self, path: str | Path, *, overwrite: bool = False, coco_ids: str | Path | None = None
    ) -> None:
        """Write the result to a file.

        Args:
            path: The file, whose extension names the format.
            overwrite: Replace the file even if it was edited, or written by something else.
            coco_ids: For `.bbox.json`, the COCO file whose image and category ids are used.
        """
        from sar_aircraft.results.writers import write
        from sar_aircraft.results.writers.coco_results import CocoIds

        ids = CocoIds.read(Path(coco_ids)) if coco_ids else None
        write([self], Path(path), overwrite=overwrite, coco_ids=ids)


def _ground_of(wanted: list[str], areas: dict[str, Geometry]) -> dict[str, Geometry]:
    """The wanted areas, without any smaller one inside them, whose objects are filtered out."""
    kept: dict[str, Geometry] = {}
    dropped: list[Geometry] = []
    for name, area in areas.items():
        if name in wanted:
            kept[name] = merged([area - merged(dropped)])
        else:
            dropped.append(area)
    return kept


def _among(wanted: str | Iterable[str], known: Iterable[str], what: str) -> list[str]:
    """A misspelt name must not pass for a filter that matches nothing."""
    names, known = [wanted] if isinstance(wanted, str) else list(wanted), list(known)
    for name in names:
        if name not in known:
            raise UserError(
                f"No {what} is named {name!r}. There are: {', '.join(known) or 'none'}."
            )
    return names
