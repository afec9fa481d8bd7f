"""A result of `detect` or of its report, from a file that an analyst may have edited."""

from collections import defaultdict
from pathlib import Path, PureWindowsPath

import numpy as np
import shapely

from sar_aircraft.changes.observations import (
    Footprint,
    Observation,
    ObservedScene,
    Sightings,
)
from sar_aircraft.changes.tables import read_table
from sar_aircraft.errors import UserError
from sar_aircraft.geo.georeference import ground_steps, metres_per_degree
from sar_aircraft.geo.polygons import merged, unwrapped
from sar_aircraft.geo.vectors import FOOTPRINTS
from sar_aircraft.imagery.acquisition import parse_time, time_in_name
from sar_aircraft.imagery.scene_ref import SceneRef
from sar_aircraft.labels.formats import map_features
from sar_aircraft.labels.formats.map_layers import CANDIDATES, Layer, layer_of, read_layers
from sar_aircraft.labels.label_set import REJECTED
from sar_aircraft.results.result import SceneResult
from sar_aircraft.results.writers import maps

_REMEDY = "Give a .gpkg, .geojson or .csv file that `detect` wrote for georeferenced scenes."
_UNMOVED_METRES = 0.1


def read_observation(source: str | Path | SceneResult, folder: Path | None = None) -> Observation:
    """Objects that were rejected in review are left out. `folder` may hold the scenes."""
    if isinstance(source, SceneResult):
        return _observation_of_result(source)
    path = Path(source).expanduser()
    if path.suffix.lower() not in (".csv", ".gpkg", ".geojson"):
        raise UserError(f"{path}: is no result with places on the map. {_REMEDY}")
    layers = [read_table(path)] if path.suffix.lower() == ".csv" else [*read_layers(path)]
    if not layers:
        raise UserError(f"{path}: has no layer of polygons. {_REMEDY}")
    layers.sort(key=lambda layer: layer.name != "detections")
    return _observation(str(path), layers[0], layers[1:], folder)


def _observation_of_result(result: SceneResult) -> Observation:
    path = Path(result.image)
    objects = Layer(path, "", maps.outlines_of([result]), result.columns())
    others = [
        layer_of(path, FOOTPRINTS, *maps.footprints_of([result], Path())),
        layer_of(path, CANDIDATES, *maps.candidates_of([result])),
    ]
    observation = _observation(result.image, objects, others, None)
    for scene in observation.scenes:
        scene.source, scene.is_at_sea_level = result.scene, result.is_at_sea_level
    return observation


def _observation(
    name: str, objects: Layer, others: list[Layer], folder: Path | None
) -> Observation:
    scenes = _Scenes()
    for layer in others:
        if layer.name == FOOTPRINTS:
            _add_footprints(layer, scenes, folder)
    is_drawn = ~(shapely.is_missing(objects.shapes) | shapely.is_empty(objects.shapes))
    is_kept = is_drawn & ~_rejected(objects)
    has_class = "class" in objects.columns or not len(objects)
    if not has_class or not (shapely.area(objects.shapes[is_kept]) > 0).all():
        raise UserError(f"{name}: not all of its features are polygons with a class. {_REMEDY}")
    parts = [_sightings(objects, is_kept, scenes, is_candidate=False)]
    for layer in filter(map_features.holds_candidates, others):
        candidates = _sightings(layer, shapely.area(layer.shapes) > 0, scenes, is_candidate=True)
        parts.append(candidates[~_are_reviewed(candidates, others)])
    notes = []
    if not is_drawn.all():
        notes.append(
            f"{objects.place_of(int(is_drawn.argmin()))}: has no geometry, and is left out "
            f"({(~is_drawn).sum()} such features)."
        )
    return Observation(name, list(scenes.all.values()), Sightings.joined(parts), tuple(notes))


class _Scenes:
    """A file's scenes, by their name and time."""

    def __init__(self) -> None:
        self.all: dict[tuple[str, object], ObservedScene] = {}
        self._by_name: dict[str, list[ObservedScene]] = defaultdict(list)

    def of_features(self, layer: Layer) -> np.ndarray:
        keys = list(zip(layer.texts("image"), layer.texts("time"), strict=True))
        # Features that state a time go first, so that those without one can join their scene.
        distinct = sorted(dict.fromkeys(keys), key=lambda key: not key[1])
        scenes = {key: self._scene(layer, *key) for key in distinct}
        return np.array([scenes[key] for key in keys], object)

    def _scene(self, layer: Layer, image: str, stated: str) -> ObservedScene:
        if image and not stated and len(self._by_name[image]) == 1:
            return self._by_name[image][0]
        try:
            time = parse_time(stated) if stated else time_in_name(image)
        except UserError as error:
            raise UserError(f"{layer.place}: {error}") from None
        if (image, time) not in self.all:
            self.all[image, time] = ObservedScene(image, time)
            self._by_name[image].append(self.all[image, time])
        return self.all[image, time]


def _add_footprints(layer: Layer, scenes: _Scenes, folder: Path | None) -> None:
    versions, thresholds, shares = layer.numbers("version", "threshold", "share").T
    if (versions > maps.FOOTPRINTS_VERSION).any():
        raise UserError(f"{layer.path}: was written by a later release. Upgrade sar-aircraft.")
    areas, models, levels, ways, values, bands = map(
        layer.texts, ("area", "model", "level", "source", "values", "bands")
    )
    for at, scene in enumerate(scenes.of_features(layer)):
        scene.footprints.append(Footprint(areas[at], merged([layer.shapes[at]]), shares[at]))
        if models[at] and np.isfinite(thresholds[at]):
            scene.run = f"{models[at]} from {thresholds[at]:.3g}"
        names = scene.image, PureWindowsPath(scene.image).name
        paths = [folder / name for name in names] if folder and scene.image else []
        paths += [layer.path.parent / name for name in (ways[at], *names) if name]
        if path := next((each for each in paths if _is_there(each)), None):
            scene.source = SceneRef(path, values[at] or "auto", bands[at] or None)
            scene.is_at_sea_level = levels[at] != "terrain"


def _is_there(path: Path) -> bool:
    return path.exists() or any(each.is_file() for each in path.parents)  # It may lie in a zip.


def _rejected(layer: Layer) -> np.ndarray:
    stated = layer.texts("review")
    states = {
        word: map_features.review_state(layer, stated.index(word), word)
        for word in dict.fromkeys(stated)
        if word
    }
    return np.array([states.get(word) == REJECTED for word in stated], bool)


def _are_reviewed(candidates: Sightings, layers: list[Layer]) -> np.ndarray:
    """Where an analyst has said that every object has its box, a candidate is no object."""
    inside = np.zeros(len(candidates), bool)
    for layer in filter(map_features.holds_reviewed_areas, layers):
        for image, area in zip(layer.texts("image"), layer.shapes, strict=True):
            is_meant = (candidates.images == image) | (not image)
            inside |= is_meant & shapely.intersects_xy(area, *candidates.places.T)
    return inside


def _sightings(layer: Layer, kept: np.ndarray, scenes: _Scenes, *, is_candidate: bool) -> Sightings:
    """Places and sizes come from the polygons, since an analyst may have moved or added some."""
    outlines = layer.shapes[kept]
    places, sides = _measured(outlines)
    stored = layer.numbers("lon", "lat", "length_m", "width_m", "score")[kept]
    if layer.path.suffix.lower() == ".csv":  # Its polygons only stand in for the boxes.
        sides = stored[:, 2:4]
    moved = np.hypot(*ground_steps(places, stored[:, :2]))
    is_as_found = (moved < _UNMOVED_METRES) & np.isfinite(stored[:, 2:4]).all(1)
    classes = map_features.class_names(layer, "class")
    return Sightings(
        scenes.of_features(layer)[kept],
        np.array(classes, object)[kept],
        np.where(moved >= _UNMOVED_METRES, "", np.array(layer.texts("area"), object)[kept]),
        stored[:, 4],
        np.full(len(outlines), is_candidate),
        outlines,
        places,
        sides,
        np.where(is_as_found[:, None], stored[:, 2:4], sides),
    )


def _measured(outlines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The centre and the sides of the smallest rectangle around each outline."""
    points, owners = shapely.get_coordinates(outlines, return_index=True)
    _, starts, counts = np.unique(owners, return_index=True, return_counts=True)
    origins = points[starts]
    metres = np.column_stack(ground_steps(origins[owners], points))
    corners = metres[np.minimum(starts[:, None] + np.arange(4), len(metres) - 1)]
    # Nearly all are boxes already, whose diagonals have one middle.
    skew = np.abs(corners[:, ::2].sum(1) - corners[:, 1::2].sum(1)).max(1, initial=0)
    if (is_other := (counts != 5) | (skew > _UNMOVED_METRES)).any():
        lines = shapely.linestrings(metres, indices=owners)[is_other]
        rectangles = shapely.get_coordinates(shapely.oriented_envelope(lines))
        corners[is_other] = rectangles.reshape(-1, 5, 2)[:, :4]
    centres = origins + corners.mean(1) / metres_per_degree(origins[:, 1])
    sides = np.linalg.norm(np.diff(corners[:, :3], axis=1), axis=2)
    return unwrapped(centres, 0), np.sort(sides, axis=1)[:, ::-1]
