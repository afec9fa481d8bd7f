"""Labels from a map: polygons in any coordinate system, over georeferenced scenes."""

from collections import defaultdict
from dataclasses import replace
from itertools import filterfalse
from pathlib import Path

import numpy as np
import shapely
from rasterio import Affine

from sar_aircraft.errors import UserError
from sar_aircraft.geo.vectors import FOOTPRINTS
from sar_aircraft.imagery.products.search import find_products
from sar_aircraft.imagery.signature import is_drawn_by_us
from sar_aircraft.labels.class_names import is_ship
from sar_aircraft.labels.formats import map_features
from sar_aircraft.labels.formats.layout import Layout
from sar_aircraft.labels.formats.map_layers import Layer, read_layers
from sar_aircraft.labels.formats.map_scenes import Feature, MapScene, MapScenes
from sar_aircraft.labels.formats.samples import add_sample, image_fault, open_sample
from sar_aircraft.labels.ground import SceneMap
from sar_aircraft.labels.label_set import (
    ACCEPTED,
    REJECTED,
    UNREVIEWED,
    LabelledObject,
    LabelSet,
)
from sar_aircraft.labels.problems import LabelError, Place
from sar_aircraft.structures.boxes import box_areas, box_centres, ious

_MOVED_PIXELS = 0.5
# An edge that is straight in degrees bends in pixels, so it is followed in steps of this length.
_STEP_IN_DEGREES = 0.01
_UPRIGHT_FILL = 0.99
_SAME_BOX_IOU = 0.9
_STILL_ON_IT = 0.1


def read(layout: Layout, files: list[Path]) -> LabelSet:
    labels = LabelSet(layout.root, "map")
    layers: list[Layer] = []
    for path in files:
        with labels.going_on():
            layers += filterfalse(map_features.holds_candidates, read_layers(path))
    scenes = MapScenes(_georeferenced_scenes(layout, labels, files[0]), layers)
    footprints = [layer for layer in layers if layer.name == FOOTPRINTS]
    layers = [layer for layer in layers if layer.name != FOOTPRINTS]
    for layer in footprints:
        _take_levels(layer, scenes)
    others = (layer for layer in layers if not map_features.holds_reviewed_areas(layer))
    for layer, column in map_features.object_layers(others, labels) if scenes else ():
        with labels.going_on():
            _place_objects(layer, column, scenes, labels)
    for layer in layers if scenes else ():
        with labels.going_on():
            if len(layer) and map_features.holds_reviewed_areas(layer):
                _place_areas(layer, scenes)
    for layer in footprints:
        _place_footprints(layer, scenes)

    splits = layout.splits_named(scene.image.parent for scene in scenes)
    unlabelled = []
    for scene in scenes:
        if scene.label_files or scene.areas:
            _add_scene(layout, labels, scene, splits[scene.image.parent] or "train")
        else:
            unlabelled.append(scene)
    if unlabelled:
        labels.note(
            Place(unlabelled[0].image),
            f"has no labels and no reviewed area, and is not used ({len(unlabelled)} such scenes).",
        )
    return labels


def _georeferenced_scenes(layout: Layout, labels: LabelSet, first_file: Path) -> list[MapScene]:
    images = [path for by_stem in layout.images.values() for ps in by_stem.values() for path in ps]
    images = [*filterfalse(is_drawn_by_us, images)]
    scenes, plain = [], []
    # The files of one product's polarisations count once, under the name that `detect` gives them.
    for image in (product.path for product in find_products(images)):
        try:
            scene_map = SceneMap.of(image)
        except UserError as error:
            labels.problems.append(image_fault(image, error).problem)
            continue
        if scene_map:
            scenes.append(MapScene(image, scene_map))
        else:
            plain.append(image)
    if plain:
        report = labels.note if scenes else labels.error
        text = f"has no georeferencing, so {first_file.name} cannot be laid over it"
        report(Place(plain[0]), f"{text} ({len(plain)} such images).")
    elif not images:
        labels.error(Place(first_file), "has no scene to label. Put the GeoTIFFs in its folder.")
    return scenes


def _take_levels(footprints: Layer, scenes: MapScenes) -> None:
    under = scenes.under(footprints, shapely.make_valid(footprints.shapes))
    for level, some in zip(footprints.texts("level"), under, strict=True):
        for scene in some if level else ():
            scene.is_at_sea_level = level == "sea"


def _place_objects(layer: Layer, column: str, scenes: MapScenes, labels: LabelSet) -> None:
    shapes, names = layer.shapes, map_features.class_names(layer, column)
    is_polygon = map_features.is_polygon(shapes)
    if not is_polygon.all():
        report = labels.note if is_polygon.any() else labels.error
        text = f"is no polygon, and is left out ({(~is_polygon).sum()} such features)."
        report(layer.place_of(int(is_polygon.argmin())), f"{text} Draw each object's outline.")
    states = map_features.review_states(layer, np.flatnonzero(is_polygon).tolist(), labels)
    under = scenes.under(layer, shapes)
    if (named := scenes.in_column(layer)) and not any(named.values()):
        text = f"was made for {min(named)}, which the set lacks. It labels the scenes under it."
        labels.note(layer.place, text)
    by_scene: dict[MapScene, list[int]] = defaultdict(list)
    for index in states:
        with labels.going_on():
            if not names[index] and states[index] != REJECTED:
                raise LabelError(layer.place_of(index), f"its `{column}` is empty. Fill it in.")
            _require_one_date(under[index], layer, index)
            for scene in under[index]:
                by_scene[scene].append(index)
    if outside := [index for index in states if not under[index]]:
        misses_its_scene = len(outside) == len(states) and scenes.named_like(layer.path)
        (labels.error if misses_its_scene else labels.note)(
            layer.place_of(outside[0]),
            f"lies in none of the set's scenes, and is left out ({len(outside)} of {len(states)} "
            "features). If it should, check the layer's coordinate system and its `image`.",
        )
    stored = layer.numbers("lon", "lat", "x1", "y1", "x2", "y2")
    for scene, indexes in by_scene.items():
        scene.label_files.add(layer.path)
        at_sea = np.array([is_ship(names[index]) for index in indexes])
        if scene.is_at_sea_level is not None:  # What was drawn lies on the picture from `detect`.
            at_sea[:] = scene.is_at_sea_level
        outlines, moved = _in_pixels(scene.map, shapes[indexes], at_sea, stored[indexes])
        if len(dragged := _dragged(scene.map, shapes[indexes], outlines, stored[indexes, 2:])):
            labels.error(
                layer.place_of(indexes[dragged[0]]),
                f"was moved off its object ({len(dragged)} such features), probably onto "
                f"{scene.image.name} as a GIS places it. Detect again with `--out picture.tif`, "
                "and correct the new map over that picture.",
            )
        for index, outline, is_moved in zip(indexes, outlines, moved, strict=True):
            state = ACCEPTED if is_moved and states[index] == UNREVIEWED else states[index]
            for found in _objects_of(names[index], outline, scene):
                scene.features.append(Feature(layer.place_of(index), found, state))


def _require_one_date(scenes: list[MapScene], layer: Layer, index: int) -> None:
    if dates := [scene for scene in scenes if any(each in scenes for each in scene.other_dates)]:
        raise LabelError(
            layer.place_of(index),
            f"lies in both {dates[0].image.name} and {dates[1].image.name}, and objects move "
            "between dates. Give its scene's name in an attribute `image`, or give each scene a "
            "label file of its own name.",
        )


def _dragged(
    scene_map: SceneMap, shapes: np.ndarray, outlines: np.ndarray, boxes: np.ndarray
) -> np.ndarray:
    """The detections that were moved to where a GIS shows a scene that has no map grid.

    They are clear of their `boxes`, and either alike in that or back on them by the terrain.
    """
    now = shapely.bounds(outlines)
    shifts = box_centres(now) - box_centres(boxes)
    lengths = np.hypot(*shifts.T)
    far = np.flatnonzero(np.isfinite(lengths) & (ious(now, boxes) < _STILL_ON_IT))
    if not len(far) or isinstance(scene_map.georeference.mapping, Affine):
        return far[:0]
    shifts, lengths = shifts[far], lengths[far]
    on_terrain = box_centres(shapely.bounds(scene_map.in_pixels(shapes[far])))
    is_back = np.hypot(*(on_terrain - box_centres(boxes[far])).T) < lengths / 2
    is_alike = np.hypot(*(shifts - np.median(shifts, axis=0)).T) < lengths / 4
    return far[is_back | (is_alike & (is_alike.sum() > 2))]


def _in_pixels(
    scene_map: SceneMap, shapes: np.ndarray, at_sea: np.ndarray, stored: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The shapes in pixels, and whether each was moved since `detect` wrote it.

    `stored` has the centre's longitude and latitude, and the box, that `detect` wrote, or NaN.
    """
    on_land, on_sea = (each.pixels(stored[:, :2]) for each in (scene_map, scene_map.at_sea_level))
    # A feature that was given another class still lies where its first class put it.
    land_miss, sea_miss = (np.hypot(*(c - box_centres(stored[:, 2:])).T) for c in (on_land, on_sea))
    at_sea = np.where(np.fmin(land_miss, sea_miss) < 1, sea_miss < land_miss, at_sea)
    outlines = np.empty(len(shapes), object)
    outlines[at_sea] = scene_map.at_sea_level.in_pixels(shapes[at_sea])
    outlines[~at_sea] = scene_map.in_pixels(shapes[~at_sea])
    shifts = box_centres(shapely.bounds(outlines)) - np.where(at_sea[:, None], on_sea, on_land)
    moved = np.hypot(*shifts.T) > _MOVED_PIXELS
    # A shift of the whole layer, such as a change of datum gives, is no review of each object.
    if moved.any():
        is_alike = np.hypot(*(shifts - np.median(shifts[moved], axis=0)).T) <= _MOVED_PIXELS
        if is_alike.sum() > max(1, np.isfinite(shifts[:, 0]).sum() / 2):
            moved &= ~is_alike
    return outlines, moved


def _objects_of(name: str, outline: shapely.Geometry, scene: MapScene) -> list[LabelledObject]:
    """One object for each separate part. Halves that the antimeridian cut are joined again."""
    parts = shapely.get_parts(outline)
    if len(parts) > 1:
        grown = shapely.union_all(shapely.buffer(parts, 0.2, join_style="mitre"))
        parts = shapely.buffer(shapely.get_parts(grown), -0.2, join_style="mitre")
        parts = shapely.simplify(parts[~shapely.is_empty(parts)], 0.2)
    objects = []
    for part in parts:
        whole = np.array(part.bounds)
        box = whole.clip(0, np.tile(scene.map.size, 2)).round(2) + 0.0
        if box_areas(whole) > 0 and not box_areas(box):
            continue
        is_upright = part.convex_hull.area >= _UPRIGHT_FILL * box_areas(whole)
        corners = shapely.get_coordinates(shapely.get_exterior_ring(part))[:-1].round(2)
        x1, y1, x2, y2 = box.tolist()
        objects.append(
            LabelledObject(
                name,
                (x1, y1, x2, y2),
                # A sliver of an object on the scene's edge is neither a target nor background.
                crowd=bool(box_areas(box) < box_areas(whole) / 4),
                outline=() if is_upright else (tuple(corners.ravel().tolist()),),
            )
        )
    return objects


def _place_areas(layer: Layer, scenes: MapScenes) -> None:
    shapes = shapely.segmentize(layer.shapes, _STEP_IN_DEGREES)
    if not (is_polygon := map_features.is_polygon(shapes) | shapely.is_missing(shapes)).all():
        raise LabelError(layer.place_of(int(is_polygon.argmin())), "a reviewed area is a polygon.")
    # Areas in a file of objects speak for that file's scenes, and areas by themselves for all.
    labelled = [scene for scene in scenes if layer.path in scene.label_files]
    listed = [*scenes.listed_in[layer.path], *labelled]
    for scene in listed or scenes.named_like(layer.path) or scenes:
        scene.areas = scene.areas or []
    by_scene = defaultdict(list)
    states_image = layer.texts("image")
    for index, some in enumerate(scenes.under(layer, shapely.make_valid(shapes))):
        if not states_image[index]:
            some = [s for s in some if _was_looked_at(s, layer.path if labelled else None)]
        if any(feature.state == UNREVIEWED for scene in some for feature in scene.features):
            _require_one_date(some, layer, index)
        for scene in some:
            by_scene[scene].append(index)
    if not by_scene:
        raise LabelError(
            layer.place,
            "no reviewed area lies in a labelled scene. Check its coordinate system, and that the "
            "set has the scene on which it was drawn.",
        )
    for scene, indexes in by_scene.items():
        scene.areas = [*(scene.areas or ()), *scene.ground_in_pixels(shapes[indexes])]


def _place_footprints(layer: Layer, scenes: MapScenes) -> None:
    shapes = shapely.segmentize(layer.shapes, _STEP_IN_DEGREES)
    by_scene = defaultdict(list)
    for index, some in enumerate(scenes.under(layer, shapely.make_valid(shapes))):
        for scene in some:
            by_scene[scene].append(index)
    for scene, indexes in by_scene.items():
        scene.searched[layer.path] = shapely.union_all(scene.ground_in_pixels(shapes[indexes]))


def _was_looked_at(scene: MapScene, object_file: Path | None) -> bool:
    """Whether an area that lies in a scene, and names none, can be meant for this one."""
    if scene.label_files:
        return object_file is None or object_file in scene.label_files
    return not any(other.label_files for other in scene.other_dates)


def _add_scene(layout: Layout, labels: LabelSet, scene: MapScene, split: str) -> None:
    area = None if scene.areas is None else shapely.union_all(scene.areas)
    area = None if area is None else shapely.set_precision(area, 0.01)
    shapely.prepare(area)
    objects, rejected = [], []
    for place, found, state in _without_repeats(scene.features):
        if state == REJECTED:
            rejected.append(found.box)
            continue
        is_inside = area is not None and shapely.intersects_xy(
            area, *box_centres(np.array(found.box))
        )
        objects.append((place, found._replace(unreviewed=state == UNREVIEWED and not is_inside)))
    sample = open_sample(layout, labels, scene.image, Place(scene.image), ignores_exif=True)
    sample = replace(sample, hard_negatives=tuple(rejected), reviewed_area=area)
    is_reviewed = rejected or not all(found.unreviewed for _, found in objects)
    if area is None and is_reviewed and (searched := scene.limited_search):
        # Nobody was shown the rest, so it is no background.
        sample = replace(sample, reviewed_area=shapely.set_precision(searched, 0.01))
    add_sample(labels, [split], sample, objects)


def _without_repeats(features: list[Feature]) -> list[Feature]:
    """An object that two files hold counts once, and a decision on it wins over a proposal."""
    if len({feature.place.file for feature in features}) < 2:
        return features
    features = sorted(features, key=lambda feature: feature.state == UNREVIEWED)
    boxes = np.array([feature.found.box for feature in features])
    frames = shapely.box(*boxes.T)
    repeats = {
        later
        for earlier, later in shapely.STRtree(frames).query(frames).T.tolist()
        if earlier < later
        and features[earlier].place.file != features[later].place.file
        and ious(boxes[earlier], boxes[later]) > _SAME_BOX_IOU
    }
    return [feature for index, feature in enumerate(features) if index not in repeats]
