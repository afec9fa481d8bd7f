"""COCO JSON: one label file a split."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

from sar_aircraft.datasets.class_names import canonical_name
from sar_aircraft.datasets.formats.layout import IMAGE_FOLDER, Layout, read_text, split_named_in
from sar_aircraft.datasets.labels import LabelledObject, LabelSet, parse_number
from sar_aircraft.errors import UserError
from sar_aircraft.imagery.raster import image_size


def find_label_files(layout: Layout) -> list[Path]:
    files = [
        path
        for path in layout.files(".json")
        if layout.in_label_folder(path)
        or split_named_in([path.stem])
        or b'"annotations"' in path.read_bytes()
    ]
    return [path for path in files if path.name.startswith("instances")] or files


def read(layout: Layout) -> LabelSet:
    labels = LabelSet(layout.root, "COCO")
    files: dict[str, Path] = {}
    for path in find_label_files(layout):
        split = split_named_in(layout.parts(path)) or "train"
        if files.setdefault(split, path) != path:
            raise UserError(
                f"{files[split]} and {path} both read as the {split} split. "
                "Keep one file each with train, val and test in its name."
            )
    for split in ("train", "val", "test"):
        if split in files:
            try:
                _read_file(layout, files[split], split, labels)
            except (KeyError, TypeError, AttributeError) as error:
                fault = f"{error} is missing" if isinstance(error, KeyError) else error
                raise UserError(
                    f"{files[split]}: not COCO labels ({fault}); expected `images`, "
                    "`annotations` and `categories`, each a list of records."
                ) from error
    return labels


def _read_file(layout: Layout, path: Path, split: str, labels: LabelSet) -> None:
    try:
        document = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise UserError(f"{path}: broken JSON ({error}). Mend it or export it again.") from error
    if "annotations" not in document and "images" in document and split == "test":
        labels.notes.append(f"{path} lists images without labels and is not used.")
        return
    categories = sorted(document["categories"], key=lambda category: category["id"])
    names = {str(category["id"]): canonical_name(category["name"]) for category in categories}
    if any(category["name"] in (None, "") for category in categories):
        raise UserError(f"{path}: a category has no name. Give it one.")
    labels.declared_classes = tuple(dict.fromkeys((*labels.declared_classes, *names.values())))
    labels.coco_category_ids[split] = {names[str(c["id"])]: c["id"] for c in categories}

    image_ids = {str(record["id"]) for record in document["images"]}
    if len(image_ids) < len(document["images"]):
        raise UserError(f"{path}: two images have the same id. Give each its own.")
    objects = defaultdict(list)
    for number, record in enumerate(document["annotations"], 1):
        where = f"{path}, annotation {record.get('id', number)}"
        if str(record["image_id"]) not in image_ids:
            raise UserError(f"{where}: image_id {record['image_id']} is not among the images.")
        objects[str(record["image_id"])].append((where, _object(record, names, where)))

    folders = _image_folders(layout, path, split)
    for record in document["images"]:
        image = _find_image(layout, folders, record["file_name"], path)
        labels.add(split, image, image_size(image), objects[str(record["id"])], record["id"])


def _object(record: dict[str, Any], names: dict[str, str], where: str) -> LabelledObject:
    if (name := names.get(str(record["category_id"]))) is None:
        raise UserError(
            f"{where}: category_id {record['category_id']} is not among the categories."
        )
    if len(record.get("bbox") or ()) != 4:
        raise UserError(f"{where}: expected a bbox of [x, y, width, height]. Mend the label.")
    x, y, width, height = (parse_number(value, where) for value in record["bbox"])
    return LabelledObject(name, (x, y, x + width, y + height), record.get("iscrowd") in (1, "1"))


def _image_folders(layout: Layout, path: Path, split: str) -> list[Path]:
    """Never another split's folder: its images may have the same names."""
    own = [f for f in layout.images if split_named_in(layout.parts(f)) == split]
    shared = [f for f in layout.images if split_named_in(layout.parts(f)) is None]
    shared.sort(key=lambda folder: not IMAGE_FOLDER.fullmatch(folder.name))
    above = [folder for folder in layout.root.iterdir() if IMAGE_FOLDER.fullmatch(folder.name)]
    return list(dict.fromkeys([path.parent, *own, *above, layout.root, *shared]))


def _find_image(layout: Layout, folders: list[Path], file_name: str, path: Path) -> Path:
    relative = Path(file_name.replace("\\", "/"))
    for tail in (relative, Path(relative.name)):
        for folder in folders:
            wanted = folder / tail
            for image in layout.images.get(wanted.parent, {}).get(wanted.stem, []):
                if image.suffix.lower() == wanted.suffix.lower():
                    return image
    raise UserError(
        f"{path}: the image {file_name} is missing from {layout.root}. Add it or remove its record."
    )
