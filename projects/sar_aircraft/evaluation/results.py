"""Results files: detections as COCO results, ours or anyone's, and a recogniser's answers."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import shapely

from sar_aircraft.errors import UserError
from sar_aircraft.evaluation.peer_classes import given_ids, ids_by_place
from sar_aircraft.files import atomic_write_text
from sar_aircraft.labels.class_names import canonical_name
from sar_aircraft.labels.formats.coco import parse_json
from sar_aircraft.labels.label_set import Sample
from sar_aircraft.labels.problems import LabelError, Place, parse_number
from sar_aircraft.structures.boxes import Detections, box_centres, box_sizes

Record = dict[str, Any]

_TYPES_FILE = "types.json"
# Ultralytics writes a rotated box under the same key, with the same angle in radians.
_BOX_KEYS = {"rbox": 5, "bbox": 4}


def coco_results(
    samples: Sequence[Sample],
    found: Sequence[Detections],
    classes: Sequence[str],
    category_ids: Mapping[str, int],
) -> list[Record]:
    """With a COCO set's own ids; else images and classes are numbered from 1.

    What was found in a block is given in the pixels of its scene.
    """
    numbers = {name: number for number, name in enumerate(_by_scene(samples), 1)}
    found = [
        each.shifted(*sample.origin) if sample.block else each
        for sample, each in zip(samples, found, strict=True)
    ]
    ids = category_ids or {name: index for index, name in enumerate(classes, 1)}
    return [
        {
            "image_id": numbers[sample.scene_name] if sample.coco_id is None else sample.coco_id,
            "file_name": sample.scene_name,
            "category_id": ids[classes[label]],
            "category": classes[label],
            "bbox": [*box[:2].tolist(), *box_sizes(box).tolist()],
            "score": float(confidence),
        }
        | ({"rbox": shape.tolist()} if len(shape) == 5 else {})
        for sample, each in zip(samples, found, strict=True)
        for box, shape, label, confidence in zip(
            each.boxes, each.shapes, each.labels, each.scores, strict=True
        )
        if classes[label] in ids
    ]


def read_results(
    path: Path,
    samples: Sequence[Sample],
    classes: Sequence[str],
    category_ids: Mapping[str, int],
    order: Sequence[str] = (),
) -> tuple[list[Detections], dict[str, str]]:
    """The detections by sample, and the class of each id if the file does not name its classes.

    Names of images and classes count before ids, which tools give as they please. `order` has the
    words of `--peer-classes`, and counts before the set's own `category_ids`.
    """
    key, records = _records(path)
    scenes = _by_scene(samples)
    images = _image_index(list(scenes.values()), records)
    ids = _class_ids(classes, category_ids, order, records, path)
    names = ids or {name: name for name in classes}
    labels = {key: classes.index(name) for key, name in names.items()}
    rows: list[list[list[float]]] = [[] for _ in scenes]
    for number, record in enumerate(records, 1):
        place = Place(path, part=f"result {number}")
        name, category = record.get("file_name", record["image_id"]), _category(record)
        if (image := next((images[k] for k in _spellings(name) if k in images), None)) is None:
            raise LabelError(
                place,
                f"its image {name} is not one of the {len(scenes)} that are scored, or "
                "several are named so. Give results for the split that is compared on.",
            )
        if category not in labels:
            raise LabelError(place, f"its class {category} is none of {', '.join(labels)}.")
        *box, score = (parse_number(value, place) for value in (*record[key], record["score"]))
        if key == "bbox":
            box[2:] = box[0] + box[2], box[1] + box[3]
        rows[image].append([*box, score, labels[category]])
    tables = (np.array(each).reshape(-1, _BOX_KEYS[key] + 2) for each in rows)
    found = [Detections.of(t[:, :-2], t[:, -2], t[:, -1].astype(np.int64)) for t in tables]
    in_scene = dict(zip(scenes, found, strict=True))
    return [_on_its_ground(sample, in_scene[sample.scene_name]) for sample in samples], ids


def write_types(folder: Path, types: Sequence[str], probabilities: np.ndarray) -> None:
    """The likeliest type of each scored chip and its probability, in the split's order."""
    answers = [(types[row.argmax()], float(row.max())) for row in probabilities]
    atomic_write_text(folder / _TYPES_FILE, json.dumps(answers))


def read_types(folder: Path) -> list[tuple[str, float]]:
    return json.loads((folder / _TYPES_FILE).read_bytes())


def _by_scene(samples: Sequence[Sample]) -> dict[str, Sample]:
    return {sample.scene_name: sample for sample in samples}


def _on_its_ground(sample: Sample, found: Detections) -> Detections:
    """Of a whole scene's detections, those on the ground that a sample covers, in its pixels."""
    if sample.reviewed_area is None:
        return found
    found = found.shifted(*np.negative(sample.origin))
    return found[shapely.intersects_xy(sample.reviewed_area, box_centres(found.boxes))]


def _records(path: Path) -> tuple[str, list[Record]]:
    """With the key that holds their boxes."""
    _, document = parse_json(path)
    try:
        if isinstance(document, dict):  # A data set with scores, as `detect` writes.
            files = {image["id"]: image["file_name"] for image in document["images"]}
            names = {category["id"]: category["name"] for category in document["categories"]}
            document = [
                each
                | {"file_name": files[each["image_id"]], "category": names[each["category_id"]]}
                for each in document["annotations"]
            ]
        needed = {"image_id", "category_id", "score"}
        for key, length in _BOX_KEYS.items():
            if all(needed <= each.keys() and len(each.get(key, ())) == length for each in document):
                return key, document
    except AttributeError, KeyError, TypeError:
        pass
    raise LabelError(
        Place(path), "expected COCO results: a list of image_id, category_id, bbox and score."
    )


def _spellings(name: object) -> list[str]:
    """The most exact first. Ultralytics turns the name 000011.jpg into the id 11."""
    path = PureWindowsPath(str(name))
    tails = ["/".join(path.parts[start:]) for start in range(len(path.parts))]
    return [*tails, str(name), path.stem, path.stem.lstrip("0") or "0"]


def _image_index(samples: Sequence[Sample], records: list[Record]) -> dict[str, int | None]:
    named = any("file_name" in record for record in records)
    by_id = not named and all(sample.coco_id is not None for sample in samples)
    index: dict[str, int | None] = {}
    for number, sample in enumerate(samples):
        for key in [str(sample.coco_id)] if by_id else _spellings(sample.scene_name):
            index[key] = number if index.get(key, number) == number else None
    return index


def _category(record: Record) -> str:
    return canonical_name(record.get("category", record["category_id"]))


def _class_ids(
    classes: Sequence[str],
    category_ids: Mapping[str, int],
    order: Sequence[str],
    records: list[Record],
    path: Path,
) -> dict[str, str]:
    if all("category" in record for record in records):
        return {}
    used = set(map(_category, records))
    if not order:
        own = {str(number): name for name, number in category_ids.items()}
        return own or ids_by_place(classes, used, path)
    ids = given_ids(order, used, path)
    if unknown := [name for name in ids.values() if name not in classes]:
        raise UserError(f"--peer-classes {unknown[0]}: the classes are {', '.join(classes)}.")
    return ids
