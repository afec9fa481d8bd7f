"""COCO JSON: one label file a split."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from sar_aircraft.datasets.class_names import canonical_name
from sar_aircraft.datasets.formats.kept import KEPT_FILE
from sar_aircraft.datasets.formats.layout import IMAGE_FOLDER, Layout, read_text, split_named_in
from sar_aircraft.datasets.formats.output import Output
from sar_aircraft.datasets.formats.samples import add_sample, open_sample
from sar_aircraft.datasets.labels import SPLITS, UNLISTED, LabelledObject, LabelSet, Sample
from sar_aircraft.datasets.problems import LabelError, Place, parse_number
from sar_aircraft.errors import UserError

Record = dict[str, Any]

_LISTS = ("images", "annotations", "categories")
_IMAGE_KEYS = ("id", "file_name", "width", "height")
_OBJECT_KEYS = ("id", "image_id", "category_id", "bbox", "iscrowd")
_BETWEEN_RECORDS = re.compile(r"[\s,]*")


def find_label_files(layout: Layout) -> list[Path]:
    files = [
        path
        for path in layout.files(".json")
        if path.name != KEPT_FILE
        and (
            layout.in_label_folder(path)
            or (
                not layout.chosen
                and (split_named_in([path.stem]) or b'"annotations"' in path.read_bytes())
            )
        )
    ]
    return [path for path in files if path.name.startswith("instances")] or files


def read(layout: Layout) -> LabelSet:
    labels = LabelSet(layout.root, "coco")
    files: dict[str, Path] = {}
    for path in find_label_files(layout):
        split = split_named_in(layout.parts(path)) or "train"
        if files.setdefault(split, path) != path:
            raise UserError(
                f"{files[split]} and {path} both read as the {split} split. Give the one to use, "
                "or keep one file each with train, val and test in its name."
            )
    for split in filter(files.__contains__, (*SPLITS, UNLISTED)):
        with labels.going_on():
            try:
                _read_file(layout, files[split], split, labels)
            except (KeyError, TypeError, AttributeError) as error:
                fault = f"{error} is missing" if isinstance(error, KeyError) else error
                raise LabelError(
                    Place(files[split]),
                    f"not COCO labels ({fault}); expected `images`, `annotations` and "
                    "`categories`, each a list of records.",
                ) from error
    return labels


def parse_json(path: Path) -> tuple[str, Any]:
    text = read_text(path)
    try:
        return text, json.loads(text)
    except json.JSONDecodeError as error:
        raise LabelError(
            Place(path, error.lineno),
            f"broken JSON ({error.msg}, column {error.colno}). Mend it or export it again.",
        ) from error


def _read_file(layout: Layout, path: Path, split: str, labels: LabelSet) -> None:
    text, document = parse_json(path)
    if "annotations" not in document and "images" in document and split == "test":
        labels.note(Place(path), "lists images without labels and is not used.")
        return
    names = _read_categories(document, path, split, labels)
    image_ids = {str(record["id"]) for record in document["images"]}
    if len(image_ids) < len(document["images"]):
        raise LabelError(Place(path), "two images have the same id. Give each its own.")
    objects = defaultdict(list)
    for place, record in _placed_records(path, text, document, "annotations"):
        with labels.going_on():
            if (image_id := str(record.get("image_id"))) not in image_ids:
                raise LabelError(place, f"image_id {image_id} is not among the images.")
            objects[image_id].append((place, _object(record, names, place)))

    folders = _image_folders(layout, path, split)
    for place, record in _placed_records(path, text, document, "images"):
        sample = open_sample(
            labels,
            _find_image(layout, folders, record["file_name"], split),
            place,
            (record.get("width"), record.get("height")),
            coco_id=record["id"],
            extras=_extras(record, _IMAGE_KEYS),
        )
        add_sample(labels, [split], sample, objects[str(record["id"])])


def _read_categories(document: Record, path: Path, split: str, labels: LabelSet) -> dict[str, str]:
    categories = sorted(document["categories"], key=lambda category: category["id"])
    if any(category["name"] in (None, "") for category in categories):
        raise LabelError(Place(path), "a category has no name. Give it one.")
    names = {str(category["id"]): canonical_name(category["name"]) for category in categories}
    if len(names) < len(categories):
        raise LabelError(Place(path), "two categories have the same id. Give each its own.")
    labels.declared_classes = tuple(dict.fromkeys((*labels.declared_classes, *names.values())))
    labels.coco_category_ids[split] = {names[str(c["id"])]: c["id"] for c in categories}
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


def _object(record: Record, names: dict[str, str], place: Place) -> LabelledObject:
    if (name := names.get(category := str(record.get("category_id")))) is None:
        raise LabelError(place, f"category_id {category} is not among the categories.")
    if not isinstance(record.get("bbox"), list) or len(record["bbox"]) != 4:
        raise LabelError(place, "expected a bbox of [x, y, width, height]. Mend the label.")
    x, y, width, height = (parse_number(value, place) for value in record["bbox"])
    understood: tuple[str, ...] = _OBJECT_KEYS
    outline: tuple[tuple[float, ...], ...] = ()
    parts = record.get("segmentation")
    if isinstance(parts, list) and all(
        isinstance(part, list) and len(part) >= 6 and len(part) % 2 == 0 for part in parts
    ):
        outline = tuple(tuple(parse_number(value, place) for value in part) for part in parts)
        understood += ("segmentation",)
    if record.get("area") == width * height:
        understood += ("area",)
    return LabelledObject(
        name,
        (x, y, round(x + width, 9), round(y + height, 9)),
        record.get("iscrowd") in (1, "1"),
        outline,
        extras=_extras(record, understood),
    )


def _image_folders(layout: Layout, path: Path, split: str) -> list[Path]:
    """Never another split's folder: its images may have the same names."""
    own = [f for f in layout.images if split_named_in(layout.parts(f)) == split]
    shared = [f for f in layout.images if split_named_in(layout.parts(f)) is None]
    shared.sort(key=lambda folder: not IMAGE_FOLDER.fullmatch(folder.name))
    above = [folder for folder in layout.root.iterdir() if IMAGE_FOLDER.fullmatch(folder.name)]
    return list(dict.fromkeys([path.parent, *own, *above, layout.root, *shared]))


def _find_image(layout: Layout, folders: list[Path], file_name: str, split: str) -> Path:
    relative = Path(file_name.replace("\\", "/"))
    for tail in (relative, Path(relative.name)):
        for folder in folders:
            wanted = folder / tail
            for image in layout.images.get(wanted.parent, {}).get(wanted.stem, []):
                if image.suffix.lower() == wanted.suffix.lower():
                    return image
    return layout.root.joinpath(split, *(part for part in relative.parts if part not in "/.."))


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
        for found in sample.objects:
            x1, y1, x2, y2 = found.box
            width, height = round(x2 - x1, 9), round(y2 - y1, 9)
            record = {
                "id": len(annotations) + 1,
                "image_id": image_id,
                "category_id": ids[found.name],
                "bbox": [x1, y1, width, height],
                "area": width * height,
                "iscrowd": int(found.crowd),
                "segmentation": found.outline,
            }
            annotations.append(record | found.extras.get("coco", {}))
    described = extras.get("categories", {})
    categories = [{"id": i, "name": name, **described.get(name, {})} for name, i in ids.items()]
    lists = dict(zip(_LISTS, (images, annotations, categories), strict=True))
    return {"info": {}, **extras, **lists}
