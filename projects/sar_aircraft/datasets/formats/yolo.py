"""YOLO text labels, upright or oriented, with a data.yaml or a plain list of classes."""

import os
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from sar_aircraft.datasets.class_names import canonical_name
from sar_aircraft.datasets.formats.layout import (
    CLASS_LISTS,
    IMAGE_FOLDER,
    Layout,
    read_lines,
    read_text,
    split_named_in,
)
from sar_aircraft.datasets.formats.output import Output, four_corners, number_text
from sar_aircraft.datasets.formats.samples import Placed, add_sample, open_sample
from sar_aircraft.datasets.labels import (
    SPLITS,
    UNLISTED,
    LabelledObject,
    LabelSet,
    Sample,
    outlined,
)
from sar_aircraft.datasets.problems import LabelError, Place, parse_number
from sar_aircraft.errors import UserError
from sar_aircraft.imagery.raster import IMAGE_SUFFIXES

# Boxes that cross the edge run a little past 1; pixel values run far past it.
_LARGEST_FRACTION = 1.5
_MOST_UNNAMED_CLASSES = 10_000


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
    class_lists = (p for p in layout.files(".txt", ".names") if p.name.lower() in CLASS_LISTS)
    return described[0] if described else next(class_lists, None)


def read(layout: Layout, description: Path | None) -> LabelSet:
    labels = LabelSet(layout.root, "yolo")
    images = _Images(layout, labels)
    names, listed = [], {}
    if description is None:
        labels.note(Place(layout.root), "has no data.yaml or classes.txt, so classes are numbers.")
    elif description.name.lower() in CLASS_LISTS:
        names = [line for _, line in read_lines(description)]
    else:
        settings = _read_yaml(description)
        names, listed = _names(settings, description), images.by_yaml(settings, description)
    classes = [canonical_name(name) for name in names]
    labels.declared_classes = tuple(dict.fromkeys(classes))
    listed = listed or images.by_folder()
    listed |= {image: [UNLISTED] for image in images.label_of if image not in listed}

    label_files = cache(_label_files)
    without_file = []
    for image, splits in listed.items():
        path = images.label_of.get(image) or label_files(image.parent).get(image.stem)
        size = layout.kept_sizes.get(image.stem, ())
        sample, objects = open_sample(labels, image, Place(path or image), size), []
        if path is None:
            without_file.append(image)
        else:
            with labels.going_on():
                objects = list(_objects(path, classes, sample, labels))
        add_sample(labels, splits, sample, objects)
    if without_file:
        labels.note(
            Place(without_file[0]),
            "has no label file, and counts as holding no objects, as in YOLO "
            f"({len(without_file)} such images).",
        )
    if not classes:
        count = 1 + max(map(int, labels.classes_seen()), default=0)
        labels.declared_classes = tuple(map(str, range(count)))
    if any(found.outline for sample in labels.samples for found in sample.objects):
        labels.format = "yolo-obb"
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


class _Images:
    """A set's images: those that are there, and those that only a label file speaks of."""

    def __init__(self, layout: Layout, labels: LabelSet) -> None:
        self.layout, self.labels = layout, labels
        self.label_of: dict[Path, Path] = {}
        for path in layout.label_files(".txt"):
            with labels.going_on():
                self.label_of[layout.image_of(path)] = path
        self._missing = {i.with_suffix(""): i for i in self.label_of if not i.exists()}
        folders = {image.parent for image in self._missing}
        self._folders_of_missing = folders.union(*(folder.parents for folder in folders))

    def by_folder(self) -> dict[Path, list[str]]:
        layout, labelled = self.layout, {image.parent for image in self.label_of}
        present = [
            image
            for folder, by_stem in layout.images.items()
            if folder in labelled or any(map(IMAGE_FOLDER.fullmatch, layout.parts(folder)))
            for images in by_stem.values()
            for image in images
        ]
        return {
            image: [split_named_in(layout.parts(image.parent)) or "train"]
            for image in (*present, *self._missing.values())
        }

    def by_yaml(self, settings: dict[str, Any], path: Path) -> dict[Path, list[str]]:
        # Its own folder comes first: `path` usually names the machine that the set came from.
        bases = [path.parent, path.parent / str(settings.get("path", ""))]
        listed: dict[Path, list[str]] = {}
        for split in SPLITS:
            entries = settings.get(split) or []
            for entry in [entries] if isinstance(entries, str) else entries:
                source = self._locate(str(entry), bases)
                # Exports name a test folder even when they hold none.
                if source is None and split != "test" and entry not in ("null", "~", "None"):
                    self.labels.error(
                        Place(path), f"`{split}: {entry}` does not exist in {path.parent}."
                    )
                for image in self._inside(source, bases) if source else ():
                    if split not in listed.setdefault(image, []):
                        listed[image].append(split)
        return listed

    def _locate(self, entry: str, bases: list[Path]) -> Path | None:
        """A listed path, or its longest tail that exists, for a set that was moved since."""
        parts = Path(entry.replace("\\", "/")).parts
        shortest = min(2, len(parts)) if Path(entry).suffix.lower() != ".txt" else 1
        tails = [Path(*parts[start:]) for start in range(len(parts) - shortest + 1)]
        # Roboflow writes ../train/images for a folder that lies beside the file.
        tails.sort(key=lambda tail: tail.parts[:1] == ("..",))
        for place in (Path(os.path.normpath(base / tail)) for tail in tails for base in bases):
            if place.exists() or place in self._folders_of_missing:
                return place
            if image := self._missing.get(place.with_suffix("")):
                return image
        return None

    def _inside(self, source: Path, bases: list[Path]) -> Iterator[Path]:
        if not source.is_file():
            yield from sorted(Layout(source).files(*IMAGE_SUFFIXES))
            yield from (image for image in self._missing.values() if image.is_relative_to(source))
            return
        for place, line in read_lines(source):
            if image := self._locate(line, [source.parent, *bases]):
                yield image
            else:
                self.labels.missing_images.append((place, Path(line)))


def _label_files(image_folder: Path) -> dict[str, Path]:
    """By name. YOLO keeps labels where the path has `labels` for `images`, or beside the images."""
    parts = image_folder.parts
    folders = [image_folder]
    if depths := [depth for depth, part in enumerate(parts) if IMAGE_FOLDER.fullmatch(part)]:
        parent = Path(*parts[: depths[-1]])
        named = [path for path in parent.glob("*") if path.name.lower() == "labels"]
        folders += [folder.joinpath(*parts[depths[-1] + 1 :]) for folder in named]
    return {
        path.stem: path
        for folder in folders
        if folder.is_dir()
        for path in folder.iterdir()
        if path.suffix.lower() == ".txt" and not path.name.startswith(".")
    }


def _objects(path: Path, classes: list[str], sample: Sample, labels: LabelSet) -> Iterator[Placed]:
    for place, line in read_lines(path):
        with labels.going_on():
            yield place, _object(line, place, classes, (sample.width, sample.height))


def _object(line: str, place: Place, classes: list[str], size: Sequence[int]) -> LabelledObject:
    index, *values = (parse_number(text, place) for text in line.split())
    if len(values) != 4 and (len(values) < 6 or len(values) % 2):
        raise LabelError(
            place,
            f"found {len(values) + 1} values, expected `class cx cy w h` "
            "or a class and a polygon's corners. Mend the label.",
        )
    count = len(classes) or _MOST_UNNAMED_CLASSES
    if not (index.is_integer() and 0 <= index < count):
        raise LabelError(
            place,
            f"class {index:g} is unknown; the names run from 0 to {count - 1}. "
            "Mend the label or add the name.",
        )
    if max(values) > _LARGEST_FRACTION:
        raise LabelError(
            place,
            f"{max(values):g} looks like pixels, expected fractions of the image "
            "from 0 to 1. Divide by the image's width and height.",
        )
    name = classes[int(index)] if classes else f"{index:.0f}"
    if len(values) == 4:
        x, y, width, height = values
        values = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
    # Rounded, so that whole pixels come back whole.
    pixels = [round(value * size[axis % 2], 4) for axis, value in enumerate(values)]
    if len(pixels) > 4:
        return outlined(name, pixels)
    x1, y1, x2, y2 = pixels
    return LabelledObject(name, (x1, y1, x2, y2))


def write(output: Output, oriented: bool = False) -> None:
    classes = output.classes
    for split, stem, sample in output.each():
        output.place_image(sample, f"images/{split}/{stem}")
        lines = []
        for found in sample.objects:
            x1, y1, x2, y2 = found.box
            upright = ((x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1)
            fractions = (
                number_text(value / (sample.width, sample.height)[axis % 2], 10)
                for axis, value in enumerate(four_corners(found) if oriented else upright)
            )
            lines.append(f"{classes.index(found.name)} {' '.join(fractions)}\n")
        output.write(f"labels/{split}/{stem}.txt", "".join(lines))
    folders = {split: f"images/{split}" for split in SPLITS if split in output.labels.splits}
    if "train" in folders:
        folders.setdefault("val", folders["train"])  # Ultralytics needs one; this says "none".
    settings = {**folders, "names": dict(enumerate(classes))}
    output.write("data.yaml", yaml.safe_dump(settings, allow_unicode=True, sort_keys=False))
