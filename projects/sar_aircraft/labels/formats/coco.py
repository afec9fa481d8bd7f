"""COCO JSON: one label file a split."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

from sar_aircraft.labels.class_names import canonical_name
from sar_aircraft.labels.formats.layout import Layout, read_start, read_text
from sar_aircraft.labels.formats.listings import ListedImage, read_listings, splits_of_files
from sar_aircraft.labels.formats.naming import split_named_in
from sar_aircraft.labels.formats.output import Output
from sar_aircraft.labels.formats.samples import OUR_NAME, rotated_about_centre
from sar_aircraft.labels.label_set import (
    ACCEPTED,
    KEPT_FILE,
    REJECTED,
    UNREVIEWED,
    Box,
    LabelledObject,
    LabelSet,
    Sample,
    box_corners,
)
from sar_aircraft.labels.problems import LabelError, Place, parse_number

if TYPE_CHECKING:
    import shapely

Record = dict[str, Any]

_LISTS = ("images", "annotations", "categories")
_REVIEW_VERSION = 2
_IMAGE_KEYS = ("id", "file_name", "width", "height")
_OBJECT_KEYS = ("id", "image_id", "category_id", "bbox", "iscrowd")
_BETWEEN_RECORDS = re.compile(r"[\s,]*")
_LIST_OF_RECORDS = re.compile(rb'"(?:images|annotations)"\s*:\s*\[\s*[{\]]')
_COCO_KEY = re.compile(rb'"(?:file_name|image_id)"|"categories"\s*:\s*\[')


def find(layout: Layout) -> list[Path]:
    """COCO files, and broken files that stand where a split's labels should."""
    files = [
        path
        for paths in layout.candidates(".json").values()
        for path in paths
        if path.name != KEPT_FILE
        and (not layout.has_image_named(path.stem) or '"shapes"' not in read_start(path))
    ]
    files = [path for path in files if not layout.holds_predictions(path.parent)] or files
    splits = splits_of_files(layout, files)
    found = {path for path in files if _is_coco(path)}
    if covered := {splits[path] for path in found}:
        uncovered = (path for path in files if splits[path] not in (None, *covered))
        found |= {p for p in uncovered if not layout.has_image_named(p.stem) and _is_broken(p)}
    # COCO itself keeps captions and keypoints of the same images beside its instances.
    with_instances = {splits[path] for path in found if path.name.startswith("instances")}
    return [
        path
        for path in files
        if path in found
        and (path.name.startswith("instances") or splits[path] not in with_instances)
    ]


def find_broken(layout: Layout) -> list[Path]:
    """For a set in which no labels were found: the unreadable JSON files that may be the cause."""
    return [
        path
        for folder, paths in layout.candidates(".json").items()
        for path in paths
        if (layout.is_label_folder(folder) or split_named_in([path.stem])) and _is_broken(path)
    ]


def _is_coco(path: Path) -> bool:
    content = path.read_bytes() if path.is_file() else b""
    return bool(_LIST_OF_RECORDS.search(content) and _COCO_KEY.search(content))


def _is_broken(path: Path) -> bool:
    if read_start(path).startswith("[") or not path.is_file():  # A list holds results.
        return False
    try:
        parse_json(path)
    except LabelError:
        return True
    return False


def read(layout: Layout, files: list[Path]) -> LabelSet:
    labels = LabelSet(layout.root, "coco")
    parents: set[str] = set()

    def parse(path: Path, split: str) -> Iterator[ListedImage]:
        text, document = parse_json(path)
        with expecting(
            path, "COCO", "`images`, `annotations` and `categories`, as lists of records"
        ):
            if split == "test":  # Its labels may be withheld.
                document = {"categories": [], **document}
                document["annotations"] = document.get("annotations") or []
            yield from _listed_images(path, text, document, split, labels)
            parents.update(_parent_categories(document["categories"]))

    read_listings(layout, files, labels, parse)
    unused = parents - labels.first_uses.keys()
    labels.declared_classes = tuple(c for c in labels.declared_classes if c not in unused)
    for ids in labels.coco_category_ids.values():
        for name in unused:
            ids.pop(name, None)
    return labels


def _parent_categories(categories: list[Record]) -> set[str]:
    """Roboflow lists the project as a category, which is the supercategory of the classes."""
    named = {c.get("supercategory") for c in categories if c.get("supercategory") != c["name"]}
    roots = (c for c in categories if c.get("supercategory") == "none" or c["id"] == 0)
    return {canonical_name(c["name"]) for c in roots if c["name"] in named}


@contextmanager
def expecting(path: Path, format: str, expected: str) -> Iterator[None]:
    """Around the use of parsed JSON, where these errors mean that it has another structure."""
    try:
        yield
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        fault = f"{error} is missing" if isinstance(error, KeyError) else error
        raise LabelError(
            Place(path), f"not {format} labels ({fault}); expected {expected}."
        ) from error


def parse_json(path: Path) -> tuple[str, Any]:
    text = read_text(path)
    try:
        return text, json.loads(text)
    except json.JSONDecodeError as error:
        raise LabelError(
            Place(path, error.lineno),
            f"broken JSON ({error.msg}, column {error.colno}). Mend it or export it again.",
        ) from error


def _listed_images(
    path: Path, text: str, document: Record, split: str, labels: LabelSet
) -> Iterator[ListedImage]:
    names = _read_categories(document, path, split, labels)
    image_ids = {str(record["id"]) for record in document["images"]}
    if len(image_ids) < len(document["images"]):
        raise LabelError(Place(path), "two images have the same id. Give each its own.")
    is_ours = f"by {OUR_NAME}" in str(document.get("info"))
    info = document["info"] if isinstance(document.get("info"), dict) else {}
    if info.get("review_version", 0) > _REVIEW_VERSION:
        raise LabelError(Place(path), "written by a later release. Upgrade sar-aircraft.")
    objects, rejected = defaultdict(list), defaultdict(list)
    if masks := _masks_marked_as_crowds(document["annotations"]):
        labels.note(Place(path), f"{len(masks)} masks have iscrowd 1, and count as single objects.")
    for record in masks:
        record["iscrowd"] = 0
    for place, record in _placed_records(path, text, document, "annotations"):
        with labels.going_on():
            if (image_id := str(record.get("image_id"))) not in image_ids:
                raise LabelError(place, f"image_id {image_id} is not among the images.")
            found = _object(record, names, place)
            state = record.get("review") or (UNREVIEWED if is_ours and "score" in record else "")
            if state == REJECTED:
                rejected[image_id].append(found.box)
            else:
                is_proposal = state == UNREVIEWED and info.get("review") != ACCEPTED
                objects[image_id].append((place, found._replace(unreviewed=is_proposal)))

    is_unfinished = any(found.unreviewed for some in objects.values() for _, found in some)
    for place, record in _placed_records(path, text, document, "images"):
        fields = {"coco_id": record["id"]}
        listed = (_box(each, place) for each in record.get("hard_negatives") or ())
        fields["hard_negatives"] = (*listed, *rejected[str(record["id"])])
        proposals = [found.unreviewed for _, found in objects[str(record["id"])]]
        only_proposals = bool(proposals) and all(proposals) and not fields["hard_negatives"]
        if "reviewed_area" in record:
            area, searched = _area(record["reviewed_area"], place), record.get("searched_area")
            fields["reviewed_area"] = area & _area(searched, place) if searched else area
        elif is_unfinished and not (proposals or fields["hard_negatives"]):
            # Only the model says that this image is empty.
            fields["reviewed_area"] = _area({"type": "Polygon", "coordinates": []}, place)
        elif record.get("searched_area") and not only_proposals:
            # Nobody was shown the ground that `detect` did not search.
            fields["reviewed_area"] = _area(record["searched_area"], place)
        used = ("hard_negatives",) if only_proposals else ("hard_negatives", "searched_area")
        fields["extras"] = _extras(record, (*_IMAGE_KEYS, *used, "reviewed_area"))
        yield ListedImage(
            place,
            record["file_name"].strip(),
            (record.get("width"), record.get("height")),
            objects[str(record["id"])],
            fields | {"ignores_exif": is_ours},
        )


def _masks_marked_as_crowds(records: list[Record]) -> list[Record]:
    """In COCO only a crowd is a run-length mask, so CVAT and others mark every mask as one.

    CVAT gives each record `attributes`. Another tool's file shows it by having nothing but crowds.
    """
    masks = [r for r in records if _is_crowd(r) and isinstance(r.get("segmentation"), dict)]
    if len(masks) < len(records):
        masks = [record for record in masks if isinstance(record.get("attributes"), dict)]
    return [record for record in masks if not (record.get("attributes") or {}).get("is_crowd")]


def _is_crowd(record: Record) -> bool:
    return record.get("iscrowd") in (1, "1")


def _area(geometry: Record, place: Place) -> shapely.Geometry:
    import shapely

    area = shapely.from_geojson(json.dumps(geometry), on_invalid="ignore")
    if not isinstance(area, shapely.Polygon | shapely.MultiPolygon):
        raise LabelError(
            place, "its searched or reviewed area is no GeoJSON polygon. Mend or remove it."
        )
    return shapely.make_valid(area, method="structure")


def _read_categories(document: Record, path: Path, split: str, labels: LabelSet) -> dict[str, str]:
    categories = sorted(document["categories"], key=lambda category: category["id"])
    if any(category["name"] in (None, "") for category in categories):
        raise LabelError(Place(path), "a category has no name. Give it one.")
    names = {str(category["id"]): canonical_name(category["name"]) for category in categories}
    if len(names) < len(categories):
        raise LabelError(Place(path), "two categories have the same id. Give each its own.")
    labels.declare(names.values())
    if ids := {names[str(category["id"])]: category["id"] for category in categories}:
        labels.coco_category_ids.setdefault(split, ids)
    described = {names[str(c["id"])]: _others(c, ("id", "name")) for c in categories}
    if others := _others(document, _LISTS) | _others({"categories": _others(described, ())}, ()):
        labels.extras.setdefault("coco", others)
    return names


def _placed_records(
    path: Path, text: str, document: Record, key: str
) -> Iterator[tuple[Place, Record]]:
    """The records of one list, with their lines, which the JSON parser does not keep."""
    start = "\n" in text.strip() and re.search(rf'"{key}"\s*:\s*\[', text)
    decoder, line, counted, end = json.JSONDecoder(), 1, 0, start.end() if start else 0
    for number, record in enumerate(document[key], 1):
        if start and (gap := _BETWEEN_RECORDS.match(text, end)) and text[gap.end()] == "{":
            line, counted = line + text.count("\n", counted, gap.end()), gap.end()
            _, end = decoder.raw_decode(text, counted)
        yield Place(path, line, f"{key[:-1]} {record.get('id', number)}"), record


def _others(record: Record, understood: tuple[str, ...]) -> Record:
    return {
        key: value
        for key, value in record.items()
        if key not in understood and value not in (None, [], {})
    }


def _extras(record: Record, understood: tuple[str, ...]) -> Record:
    return {"coco": others} if (others := _others(record, understood)) else {}


def _numbers_of_box(bbox: object, place: Place) -> list[float]:
    if not isinstance(bbox, list) or len(bbox) != 4:
        raise LabelError(place, "expected a bbox of [x, y, width, height]. Mend the label.")
    return [parse_number(value, place) for value in bbox]


def _box(bbox: object, place: Place) -> Box:
    x, y, width, height = _numbers_of_box(bbox, place)
    return x, y, round(x + width, 9), round(y + height, 9)


def _bbox(box: Box) -> list[float]:
    x1, y1, x2, y2 = box
    return [x1, y1, round(x2 - x1, 9), round(y2 - y1, 9)]


def _object(record: Record, names: dict[str, str], place: Place) -> LabelledObject:
    if (name := names.get(category := str(record.get("category_id")))) is None:
        raise LabelError(place, f"category_id {category} is not among the categories.")
    x, y, width, height = _numbers_of_box(record.get("bbox"), place)
    understood: tuple[str, ...] = _OBJECT_KEYS
    if record.get("review") == UNREVIEWED:
        understood += ("review",)
    outline: tuple[tuple[float, ...], ...] = ()
    parts = record.get("segmentation")
    if isinstance(parts, list) and all(
        isinstance(part, list) and len(part) >= 6 and len(part) % 2 == 0 for part in parts
    ):
        outline = tuple(tuple(parse_number(value, place) for value in part) for part in parts)
        understood += ("segmentation",)
    if record.get("area") == width * height:
        understood += ("area",)
    box = x, y, round(x + width, 9), round(y + height, 9)
    found = LabelledObject(name, box, _is_crowd(record), outline)
    attributes = record.get("attributes")
    if (
        isinstance(attributes, dict)
        and outline in ((), (box_corners(box),))
        and (degrees := parse_number(attributes.get("rotation") or 0, place))
    ):
        # The rotation is now in the outline, and must not be written out a second time.
        found = rotated_about_centre(found, degrees)
        record = record | {"attributes": _others(attributes, ("rotation",))}
    return found._replace(extras=_extras(record, understood))


def write(output: Output) -> None:
    labels = output.labels
    images: dict[str, list[tuple[str, Sample]]] = defaultdict(list)
    for split, stem, sample in output.each():
        name = output.place_image(sample, f"{split}/{stem}")
        images[split].append((PurePosixPath(name).name, sample))
    # One numbering for all splits, which starts from the set's own.
    ids = dict(next(iter(labels.coco_category_ids.values()), {}))
    for name in output.classes:
        ids.setdefault(name, 1 + max(ids.values(), default=0))
    for split, named in images.items():
        text = json.dumps(_document(named, ids, labels.extras.get("coco", {})), ensure_ascii=False)
        output.write(f"annotations/instances_{split}.json", text)


def _document(named: list[tuple[str, Sample]], ids: dict[str, int], extras: Record) -> Record:
    keeps_ids = len({sample.coco_id for _, sample in named} - {None}) == len(named)
    images: list[Record] = []
    annotations: list[Record] = []
    for number, (file_name, sample) in enumerate(named, 1):
        image_id = sample.coco_id if keeps_ids else number
        values = (image_id, file_name, sample.width, sample.height)
        images.append(dict(zip(_IMAGE_KEYS, values, strict=True)) | sample.extras.get("coco", {}))
        if sample.hard_negatives:
            images[-1]["hard_negatives"] = [*map(_bbox, sample.hard_negatives)]
        for found in sample.objects:
            x1, y1, width, height = _bbox(found.box)
            record = {
                "id": len(annotations) + 1,
                "image_id": image_id,
                "category_id": ids[found.name],
                "bbox": [x1, y1, width, height],
                "area": width * height,
                "iscrowd": int(found.crowd),
                "segmentation": found.outline,
            }
            record |= {"review": UNREVIEWED} if found.unreviewed else {}
            annotations.append(record | found.extras.get("coco", {}))
    described = extras.get("categories", {})
    categories = [{"id": i, "name": name, **described.get(name, {})} for name, i in ids.items()]
    lists = dict(zip(_LISTS, (images, annotations, categories), strict=True))
    return {"info": {}, **extras, **lists}
