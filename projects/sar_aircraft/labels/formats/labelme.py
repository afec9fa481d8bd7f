"""labelme's JSON, one file an image. X-AnyLabeling and AnyLabeling write it too."""

import math
import re
from pathlib import Path
from typing import Any

from sar_aircraft.labels.class_names import canonical_name
from sar_aircraft.labels.formats.coco import expecting, parse_json
from sar_aircraft.labels.formats.layout import Layout
from sar_aircraft.labels.formats.pairing import find_label_files, read_pairs
from sar_aircraft.labels.formats.samples import Placed, add_sample, open_sample
from sar_aircraft.labels.label_set import LabelledObject, LabelSet, envelope, outlined
from sar_aircraft.labels.problems import LabelError, Place, parse_number

_KEYS = re.compile(r'"(shapes|imagePath|imageData)"\s*:')
_OUTLINES = ("polygon", "rotation", "oriented_rectangle", "quadrilateral")
_UNDERSTOOD = ("label", "points", "shape_type", "difficult", "direction", "mask")


def _recognises(start: str) -> bool:
    return bool(_KEYS.search(start))


def find(layout: Layout) -> list[Path]:
    return find_label_files(layout, ".json", _recognises)


def read(layout: Layout, files: list[Path]) -> LabelSet:
    labels = LabelSet(layout.root, "labelme")

    def read_one(path: Path, image: Path, splits: list[str]) -> None:
        _, document = parse_json(path)
        with expecting(path, "labelme", "a list of `shapes`, each with a `label` and `points`"):
            if not image.exists() and (stated := document.get("imagePath")):
                image = layout.find_image(stated, path.parent, Place(path)) or image
            objects = _objects(document["shapes"], path, labels)
            size = document.get("imageWidth"), document.get("imageHeight")
        add_sample(labels, splits, open_sample(layout, labels, image, Place(path), size), objects)

    return read_pairs(layout, files, labels, _recognises, read_one)


def _objects(shapes: list[dict[str, Any]], path: Path, labels: LabelSet) -> list[Placed]:
    """Polygons of one class that share a `group_id` are the parts of one object."""
    objects: dict[object, Placed] = {}
    for number, shape in enumerate(shapes, 1):
        place, kind = Place(path, None, f"shape {number}"), shape.get("shape_type") or "polygon"
        if kind in ("point", "points", "line", "linestrip"):
            labels.note(place, f"a shape of type {kind!r} gives no box, and is left out.")
            continue
        with labels.going_on():
            found = _object(shape, kind, place)
            is_part = kind == "polygon" and shape.get("group_id") is not None
            key = (found.name, shape["group_id"]) if is_part else number
            if key in objects:
                place, first = objects[key]
                box = envelope((*first.box, *found.box))
                found = first._replace(box=box, outline=first.outline + found.outline)
            objects[key] = place, found
    return list(objects.values())


def _object(shape: dict[str, Any], kind: str, place: Place) -> LabelledObject:
    if not (name := canonical_name(shape["label"] or "")):
        raise LabelError(place, "the shape has no label. Give it one.")
    if kind not in (*_OUTLINES, "rectangle", "circle", "mask"):
        raise LabelError(place, f"a shape of type {kind!r} is not supported. Draw it as a polygon.")
    points = shape["points"]
    if len(points) < 2 + (kind in _OUTLINES) or any(len(point) != 2 for point in points):
        raise LabelError(place, f"these are not the [x, y] points of a {kind}. Mend the label.")
    values = [parse_number(value, place) for point in points for value in point]
    others = {k: v for k, v in shape.items() if k not in _UNDERSTOOD and (v or v == 0)}
    fields: dict[str, Any] = {
        "difficult": bool(shape.get("difficult")),
        "extras": {"labelme": others} if others else {},
    }
    if kind in _OUTLINES:
        return outlined(name, values, **fields)
    if kind == "circle":  # Its centre, and a point on its rim.
        (x, y), radius = values[:2], math.dist(values[:2], values[2:4])
        values = [x - radius, y - radius, x + radius, y + radius]
    elif kind == "mask":  # Its first and its last pixel.
        values[2:4] = values[2] + 1, values[3] + 1
    return LabelledObject(name, envelope(values), **fields)
