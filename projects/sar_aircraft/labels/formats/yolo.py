"""YOLO text labels, upright or oriented, with a data.yaml or a plain list of classes."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path

import yaml

from sar_aircraft.errors import UserError
from sar_aircraft.geo.gdal import IMAGE_SUFFIXES
from sar_aircraft.labels.class_names import canonical_name
from sar_aircraft.labels.formats import dota
from sar_aircraft.labels.formats.data_yaml import MOST_UNNAMED_CLASSES, DataYaml
from sar_aircraft.labels.formats.layout import Layout, read_lines, read_start
from sar_aircraft.labels.formats.naming import CLASS_LISTS, IMAGE_FOLDER
from sar_aircraft.labels.formats.output import Output, four_corners, number_text
from sar_aircraft.labels.formats.pairing import find_label_files, pair_with_images
from sar_aircraft.labels.formats.samples import Placed, add_sample, open_sample
from sar_aircraft.labels.formats.split_lists import assign_splits
from sar_aircraft.labels.label_set import (
    SPLITS,
    UNLISTED,
    LabelledObject,
    LabelSet,
    Sample,
    outlined,
)
from sar_aircraft.labels.problems import LabelError, Place, parse_number

# Boxes that cross the edge run a little past 1; pixel values run far past it.
_LARGEST_FRACTION = 1.5
_LINE = re.compile(r"[\d.eE+]+([^\S\n]+[-+.\deE]+){4,}[^\S\n]*(\n|$)")


def _recognises(start: str) -> bool:
    return bool(_LINE.match(start))


def find(layout: Layout) -> list[Path]:
    def claims(folder: Path, starts: list[str]) -> bool:
        return not dota.is_dota_folder(folder) and not any(map(dota.recognises, starts))

    return find_label_files(layout, ".txt", _recognises, claims)


def class_lists(layout: Layout) -> list[Path]:
    files = layout.files(".txt", ".names")
    return [path for path in files if path.name.lower() in CLASS_LISTS and read_start(path)]


def read(layout: Layout, files: list[Path], data_yaml: Path | None = None) -> LabelSet:
    labels = LabelSet(layout.root, "yolo")
    settings = DataYaml(data_yaml, labels) if data_yaml else None
    classes_of = _class_finder(layout, settings, labels)
    keypoint_values = settings.keypoint_values() if settings else 0
    label_of = pair_with_images(layout, files, labels, _recognises)
    missing = [image for image in label_of if not image.exists()]
    splits_of = settings.splits_of_images(missing) if settings else {}
    splits_of = splits_of or _splits_without_yaml(layout, label_of, missing, labels)
    splits_of |= {image: [UNLISTED] for image in label_of if image not in splits_of}

    label_files = cache(_label_files)
    without_file = []
    for image, splits in splits_of.items():
        path = label_of.get(image) or label_files(image.parent).get(image.stem)
        if path is None and image.suffix.lower() not in IMAGE_SUFFIXES and image.exists():
            continue  # YOLO would not open a product, so nobody has said that it is empty.
        with labels.reading_image(splits):
            sample, objects = open_sample(layout, labels, image, Place(path or image)), []
            if path is None:
                without_file.append(image)
            else:
                classes = classes_of(path.parent, image.parent)
                with labels.going_on():
                    objects = list(_objects(path, classes, keypoint_values, sample, labels))
            add_sample(labels, splits, sample, objects)
    withheld = labels.withheld
    if without_file := [image for image in without_file if not withheld >= {*splits_of[image]}]:
        labels.note(
            Place(without_file[0]),
            "has no label file, and counts as holding no objects, as in YOLO "
            f"({len(without_file)} such images).",
        )
    if not labels.declared_classes:
        labels.note(
            Place(layout.root),
            "no data.yaml or classes.txt names the classes, so they are numbers.",
        )
        labels.declare(map(str, range(1 + max(map(int, labels.classes_seen()), default=0))))
    if any(found.outline for sample in labels.samples for found in sample.objects):
        labels.format = "yolo-obb"
    return labels


def _class_finder(
    layout: Layout, settings: DataYaml | None, labels: LabelSet
) -> Callable[[Path, Path], list[str]]:
    """A function from a folder of labels and that of their images to their class names.

    The names in a data.yaml hold for the whole set. Otherwise each folder has the closest list.
    """
    names, lists = settings.names() if settings else None, class_lists(layout)
    if names or not lists:
        names = names or [*map(str, range(settings.class_count() if settings else 0))]
        classes = [canonical_name(name) for name in names]
        labels.declare(classes)
        return lambda *folders: classes
    by_folder = {path.parent: path for path in reversed(lists)}

    @cache
    def names_in(path: Path) -> list[str]:
        try:
            return [canonical_name(line) for _, line in read_lines(path)]
        except LabelError as error:  # Every label depends on it, so it is reported once.
            raise UserError(str(error)) from error

    @cache
    def classes_of(*folders: Path) -> list[str]:
        above = dict.fromkeys(f for folder in folders for f in (folder, *folder.parents))
        # A folder that holds both the labels and the images is further off than either's own.
        closest = sorted(above, key=lambda f: all(g.is_relative_to(f) for g in folders))
        own = [by_folder[folder] for folder in closest if folder in by_folder][:1]
        first, *others = own or lists
        if other := next((path for path in others if names_in(path) != names_in(first)), None):
            raise UserError(
                f"{folders[0]} has no classes.txt, and {first} and {other} differ. "
                "Copy the right one into it."
            )
        labels.declare(names_in(first))
        return names_in(first)

    return classes_of


def _splits_without_yaml(
    layout: Layout, label_of: dict[Path, Path], missing: list[Path], labels: LabelSet
) -> dict[Path, list[str]]:
    """In YOLO, an image with no label file belongs to the set too, and holds no objects."""
    label_beside = {image.parent: label for image, label in label_of.items()}
    present = {
        image: label_of.get(image) or label_beside.get(folder, image)
        for folder, by_stem in layout.images.items()
        if folder in label_beside
        or (
            any(map(IMAGE_FOLDER.fullmatch, layout.parts(folder)))
            and not layout.holds_predictions(folder)
        )
        for images in by_stem.values()
        for image in images
    }
    return assign_splits(layout, present | {image: label_of[image] for image in missing}, labels)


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


def _objects(
    path: Path, classes: list[str], keypoint_values: int, sample: Sample, labels: LabelSet
) -> Iterator[Placed]:
    size = sample.width, sample.height
    for place, line in read_lines(path):
        with labels.going_on():
            index, *values = (parse_number(text, place) for text in line.split())
            if len(values) > 4 and _is_pose(values[4:], keypoint_values, place):
                found = _object(index, values[:4], place, classes, size)
                yield place, found._replace(extras={"yolo": {"keypoints": values[4:]}})
            else:
                yield place, _object(index, values, place, classes, size)


def _is_pose(rest: list[float], keypoint_values: int, place: Place) -> bool:
    """Whether the numbers after the first four are keypoints, and not more of a polygon."""
    if keypoint_values and len(rest) != keypoint_values:
        raise LabelError(
            place,
            f"found {len(rest)} values after the box, and `kpt_shape` asks for {keypoint_values}. "
            "Mend the label.",
        )
    # Without `kpt_shape`, visibility flags show it: a polygon has no 2, and no odd count.
    flags = set(rest[2::3])
    has_flags = len(rest) % 3 == 0 and flags <= {0, 1, 2} and (2 in flags or len(rest) % 2 == 1)
    return bool(keypoint_values) or has_flags


def _object(
    index: float, values: list[float], place: Place, classes: list[str], size: Sequence[int]
) -> LabelledObject:
    if len(values) != 4 and (len(values) < 6 or len(values) % 2):
        raise LabelError(
            place,
            f"found {len(values) + 1} values, expected `class cx cy w h` "
            "or a class and a polygon's corners. Mend the label.",
        )
    count = len(classes) or MOST_UNNAMED_CLASSES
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
