"""YOLO text labels, with a data.yaml or a plain list of classes."""

import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from sar_aircraft.datasets.class_names import canonical_name
from sar_aircraft.datasets.formats.layout import (
    IMAGE_FOLDER,
    Layout,
    read_lines,
    read_text,
    split_named_in,
)
from sar_aircraft.datasets.labels import LabelledObject, LabelSet, envelope, parse_number
from sar_aircraft.errors import UserError
from sar_aircraft.imagery.raster import IMAGE_SUFFIXES, image_size

_CLASS_LISTS = ("classes.txt", "classes.names", "obj.names")
# Boxes that cross the edge run a little past 1; pixel values run far past it.
_LARGEST_FRACTION = 1.5


def find_description(layout: Layout) -> Path | None:
    """The data.yaml, or else the file that lists the classes."""
    described = [
        path
        for path in layout.files(".yaml", ".yml")
        if len(layout.parts(path)) <= 2 and "names" in read_text(path)
    ]
    described = [path for path in described if path.stem == "data"] or described
    if len(described) > 1:
        raise UserError(
            f"{described[0]} and {described[1]} both describe a YOLO data set. "
            "Give the one to use to --data."
        )
    class_lists = (p for p in layout.files(".txt", ".names") if p.name.lower() in _CLASS_LISTS)
    return described[0] if described else next(class_lists, None)


def read(layout: Layout, description: Path) -> LabelSet:
    if description.name.lower() in _CLASS_LISTS:
        names = [line for _, line in read_lines(description)]
        listed = _images_by_folder(layout)
    else:
        settings = _read_yaml(description)
        names = _names(settings, description)
        listed = _images_by_yaml(settings, description) or _images_by_folder(layout)
    classes = [canonical_name(name) for name in names]
    labels = LabelSet(layout.root, "YOLO", declared_classes=tuple(dict.fromkeys(classes)))

    label_files = cache(_label_files)
    for folder in dict.fromkeys(image.parent for _, image in listed):
        _check_no_image_is_missing(layout, folder, label_files(folder))
    without_file = 0
    for split, image in listed:
        size = image_size(image)
        path = label_files(image.parent).get(image.stem)
        without_file += path is None
        labels.add(split, image, size, list(_objects(path, classes, size)) if path else [])
    if without_file:
        labels.notes.append(
            f"{without_file} images have no label file and count as holding no objects, as in YOLO."
        )
    return labels


def _read_yaml(path: Path) -> dict[str, Any]:
    try:
        # BaseLoader keeps every value as typed: a class named `no` or `010` stays that text.
        settings = yaml.load(read_text(path), yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise UserError(f"{path}: broken YAML ({' '.join(str(error).split())}).") from error
    return settings if isinstance(settings, dict) else {}


def _names(settings: dict[str, Any], path: Path) -> list[str]:
    names = settings.get("names")
    if isinstance(names, dict):
        names = [names.get(str(index)) for index in range(len(names))]
    if not isinstance(names, list) or not names or not all(names):
        raise UserError(f"{path}: expected `names` to list the classes, numbered from 0.")
    return names


def _images_by_folder(layout: Layout) -> list[tuple[str, Path]]:
    return [
        (split_named_in(layout.parts(folder)) or "train", image)
        for folder, by_stem in layout.images.items()
        if any(IMAGE_FOLDER.fullmatch(part) for part in layout.parts(folder))
        or by_stem.keys() & _label_files(folder).keys()
        for images in by_stem.values()
        for image in images
    ]


def _images_by_yaml(settings: dict[str, Any], path: Path) -> list[tuple[str, Path]]:
    # The file's own folder comes first: `path` usually names the machine that the set came from.
    bases = [path.parent, path.parent / str(settings.get("path", ""))]
    listed = []
    for split in ("train", "val", "test"):
        entries = settings.get(split) or []
        for entry in [entries] if isinstance(entries, str) else entries:
            if entry in ("null", "~", "None"):
                continue
            source = _locate(entry, bases)
            if source is None and split == "test":
                continue  # Exports name a test folder even when they hold none.
            if source is None:
                raise UserError(f"{path}: `{split}: {entry}` does not exist in {path.parent}.")
            listed += [(split, image) for image in _images_in(source, bases)]
    return list(dict.fromkeys(listed))


def _locate(entry: str, bases: list[Path]) -> Path | None:
    """A listed path, or its longest tail that exists, for a set that was moved since."""
    parts = Path(entry.replace("\\", "/")).parts
    shortest = min(2, len(parts)) if Path(entry).suffix.lower() != ".txt" else 1
    tails = [Path(*parts[start:]) for start in range(len(parts) - shortest + 1)]
    # Roboflow writes ../train/images for a folder that lies beside the file.
    tails.sort(key=lambda tail: tail.parts[:1] == ("..",))
    places = (Path(os.path.normpath(base / tail)) for tail in tails for base in bases)
    return next((place for place in places if place.exists()), None)


def _images_in(source: Path, bases: list[Path]) -> Iterator[Path]:
    if source.is_dir():
        yield from sorted(Layout(source).files(*IMAGE_SUFFIXES))
        return
    for number, line in read_lines(source):
        if (image := _locate(line, [source.parent, *bases])) is None:
            raise UserError(
                f"{source}, line {number}: the image {line} is missing. Add it or remove the line."
            )
        yield image


def _label_files(image_folder: Path) -> dict[str, Path]:
    """By name. YOLO keeps labels where the path has `labels` for `images`, or beside the images."""
    parts = image_folder.parts
    folders = [image_folder]
    if depths := [depth for depth, part in enumerate(parts) if IMAGE_FOLDER.fullmatch(part)]:
        parent = Path(*parts[: depths[-1]])
        named = [path for path in parent.iterdir() if path.name.lower() == "labels"]
        folders += [folder.joinpath(*parts[depths[-1] + 1 :]) for folder in named]
    return {
        path.stem: path
        for folder in folders
        if folder.is_dir()
        for path in folder.iterdir()
        if path.suffix.lower() == ".txt" and not path.name.startswith(".")
    }


def _check_no_image_is_missing(layout: Layout, folder: Path, label_files: dict[str, Path]) -> None:
    if folder not in layout.images:
        return
    for path in label_files.values():
        if path.parent != folder and path.name.lower() not in _CLASS_LISTS:
            layout.image_of(path, [folder])


def _objects(
    path: Path, classes: list[str], size: tuple[int, int]
) -> Iterator[tuple[str, LabelledObject]]:
    for number, line in read_lines(path):
        where = f"{path}, line {number}"
        index, *values = (parse_number(text, where) for text in line.split())
        if len(values) != 4 and (len(values) < 6 or len(values) % 2):
            raise UserError(
                f"{where}: found {len(values) + 1} values, expected `class cx cy w h` "
                "or a class and a polygon's corners. Mend the label."
            )
        if index not in range(len(classes)):
            raise UserError(
                f"{where}: class {index:g} is unknown; the names run from 0 to {len(classes) - 1}. "
                "Mend the label or add the name."
            )
        if max(values) > _LARGEST_FRACTION:
            raise UserError(
                f"{where}: {max(values):g} looks like pixels, expected fractions of the image "
                "from 0 to 1. Divide by the image's width and height."
            )
        if len(values) == 4:
            x, y, width, height = values
            x1, y1, x2, y2 = x - width / 2, y - height / 2, x + width / 2, y + height / 2
        else:
            x1, y1, x2, y2 = envelope(values)
        box = (x1 * size[0], y1 * size[1], x2 * size[0], y2 * size[1])
        yield where, LabelledObject(classes[int(index)], box)
