"""Tell a data set's format, read it, and check what only the whole set shows."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from sar_aircraft.errors import UserError
from sar_aircraft.imagery.raster import IMAGE_SUFFIXES
from sar_aircraft.labels.class_names import AIRCRAFT_TYPES, letters_and_digits
from sar_aircraft.labels.formats import coco, cvat, dota, folders, kept, labelme, xml, yolo
from sar_aircraft.labels.formats.data_yaml import find_data_yaml, has_data_yaml
from sar_aircraft.labels.formats.layout import Layout, file_holds
from sar_aircraft.labels.formats.naming import (
    LABEL_FOLDER,
    ROTATED_FOLDER,
    is_split_name,
    names_only_images,
)
from sar_aircraft.labels.formats.pairing import Rank, rank_of
from sar_aircraft.labels.formats.samples import GUESSED_SIDE
from sar_aircraft.labels.formats.unread_labels import unread_labels
from sar_aircraft.labels.label_set import KEPT_FILE, UNLISTED, LabelSet
from sar_aircraft.labels.problems import Place, Problem
from sar_aircraft.labels.review import review_notes


class Reader(NamedTuple):
    find: Callable[[Layout], list[Path]]
    """The files of this format in a set."""
    read: Callable[[Layout, list[Path]], LabelSet]
    is_per_image: bool = True
    """Whether each image has its own label file. Such files rank by the folder that they are in."""


_MAP_SUFFIXES = (".gpkg", ".geojson", ".shp", ".fgb")
_FEATURE_COLLECTION = re.compile(rb'"type"\s*:\s*"FeatureCollection"')
_FORMATS = (
    "VOC, Gaofen, HRSC or CVAT XML, COCO, labelme or Datumaro JSON, YOLO or DOTA text, a "
    "GeoPackage, GeoJSON or Shapefile"
)


def _find_maps(layout: Layout) -> list[Path]:
    files = [
        path
        for suffix in (*_MAP_SUFFIXES, ".json")
        for paths in layout.candidates(suffix).values()
        for path in paths
        if suffix != ".json" or file_holds(path, _FEATURE_COLLECTION)
    ]
    # An outline that lies among class folders of plain pictures does not label them.
    has_scenes = layout.products or layout.files(".tif", ".tiff", ".jp2")
    if not has_scenes and len(folders.class_folders(layout)) > 1:
        return []
    return [path for path in files if not layout.holds_predictions(path.parent)] or files


def _read_maps(layout: Layout, files: list[Path]) -> LabelSet:
    from sar_aircraft.labels.formats import maps  # `detect` imports this module, without scipy.

    return maps.read(layout, files)


_YOLO = Reader(yolo.find, yolo.read)
READERS = (
    Reader(xml.find, xml.read),
    Reader(dota.find, dota.read),
    Reader(cvat.find_datumaro, cvat.read_datumaro, is_per_image=False),
    Reader(coco.find, coco.read, is_per_image=False),
    Reader(cvat.find_xml, cvat.read_xml, is_per_image=False),
    _YOLO,
    Reader(labelme.find, labelme.read),
    Reader(_find_maps, _read_maps, is_per_image=False),
)
"""Where a set holds several formats, the first of these is read. A new format is one more entry."""


class NoLabelsError(UserError):
    """The folder is no data set at all."""


def read_labels(path: Path, *, rotated: bool = False, or_upright: bool = False) -> LabelSet:
    """A set fit to train on: with all its images, and no error.

    Where `rotated` labels are needed and a set keeps them in a folder of their own, it is read.
    A set that has none is refused, unless `or_upright`.
    """
    labels = inspect_labels(path, needs_images=True)
    if rotated and not has_outlines(labels):
        named = [f for f in Layout(labels.root).folders[1:] if ROTATED_FOLDER.search(f.name)]
        apart = [folder for folder in named if not set(named) & set(folder.parents)]
        if len(apart) == 1:
            labels = inspect_labels(apart[0], needs_images=True)
            labels.note(Place(apart[0]), "its rotated labels are used.")
    labels.require_no_errors()
    if rotated and not (or_upright or has_outlines(labels)):
        raise upright_only(path)
    return labels


def upright_only(path: str | Path) -> UserError:
    return UserError(
        f"{path}: has upright boxes only, and this model needs rotated ones or outlines. "
        "Give their folder to --data, or use a config for upright boxes."
    )


def has_outlines(labels: LabelSet) -> bool:
    return any(found.outline for sample in labels.samples for found in sample.objects)


def inspect_labels(path: Path, *, needs_images: bool = False) -> LabelSet:
    """All that can be read of a set, with its `problems`.

    `path` is the set's folder; or, to choose among its labels, one folder or file of them.
    """
    path = path.expanduser().resolve()
    if path.is_file() and path.suffix.lower() in (".yaml", ".yml"):
        labels = _with_kept(Layout(path.parent), path)
    elif path.is_dir() or (
        path.is_file() and path.suffix.lower() in (".json", ".xml", *_MAP_SUFFIXES)
    ):
        labels = _with_kept(_layout_around(path))
    else:
        raise UserError(f"{path}: no such folder. Give the data set's folder.")
    _report_missing_images(labels, needs_images)
    labels.splits = {split: samples for split, samples in labels.splits.items() if samples}
    if not labels.splits and not any(problem.is_error for problem in labels.problems):
        cause = "".join(labels.shown_notes(1)[:1]) or "Its labels name no image."
        raise UserError(f"{path}: the data set is empty. {cause}")
    _report_assumptions(labels)
    _settle_validation(labels)
    _check_class_names(labels)
    if unlisted := labels.splits.get(UNLISTED):
        labels.note(
            Place(unlisted[0].image),
            f"has labels but is in no split, and is not used ({len(unlisted)} such images).",
        )
    labels.problems[:0] = review_notes(labels)
    return labels


def _layout_around(path: Path) -> Layout:
    """The set that `path` is, or that it holds the labels of."""
    if path.is_file():
        if LABEL_FOLDER.fullmatch(path.parent.name):
            return Layout(path.parents[1], path)
        layout = Layout(path.parent, path)
    else:
        layout = Layout(path)
    if layout.images or any(LABEL_FOLDER.fullmatch(p.name) for p in layout.root.iterdir()):
        return layout
    # A folder with labels further down is a set of its own, whatever images lie beside it.
    stems = {p.stem for p in layout.files(".xml", ".txt", ".json") if p.parent == layout.root}
    for above in layout.root.parents[:3]:
        if _holds_images(above, stems):
            return Layout(above, path)
        if not (LABEL_FOLDER.fullmatch(above.name) or is_split_name(above.name)):
            break
    return layout


def _holds_images(folder: Path, stems: set[str]) -> bool:
    """Whether it has a folder that is named for images, or that has those of most labels."""
    children = [path for path in folder.iterdir() if path.is_dir()]
    if any(names_only_images(child.name) for child in children):
        return True
    for child in (folder, *children) if stems else ():
        with suppress(OSError):
            found = {p.stem for p in child.iterdir() if p.suffix.lower() in IMAGE_SUFFIXES}
            if 2 * len(found & stems) > len(stems):
                return True
    return False


def _with_kept(layout: Layout, data_yaml: Path | None = None) -> LabelSet:
    # A converted set keeps its side file when it is unpacked into one more folder.
    side_files = [path for path in layout.files(".json") if path.name == KEPT_FILE]
    holder = side_files[0].parent if len(side_files) == 1 else layout.root
    is_whole_set = all(folder.is_relative_to(holder) for folder in layout.images)
    entries = kept.read_kept(holder if is_whole_set else layout.root)
    layout.kept_sizes, layout.kept_images = entries.get("sizes", {}), entries.get("images", ())
    labels = yolo.read(layout, yolo.find(layout), data_yaml) if data_yaml else _read_any(layout)
    if labels.format != "map" and not layout.chosen and (maps := layout.files(*_MAP_SUFFIXES)):
        text = f"is not used, as the set has {labels.format} labels. To use it, give this file."
        labels.note(Place(maps[0]), text)
    _settle_polarisations(layout, labels)
    if entries:
        kept.restore(labels, entries)
    return labels


def _readers(layout: Layout) -> Iterator[Reader]:
    """`READERS`, with YOLO moved up where a data.yaml or a class list speaks for it."""

    def read_yolo(layout: Layout, files: list[Path]) -> LabelSet:
        return yolo.read(layout, files, find_data_yaml(layout))

    if has_data_yaml(layout):
        yield Reader(yolo.find, read_yolo)
    for reader in READERS:
        # A bare class list says little: labelling tools leave one beside XML files too.
        if not reader.is_per_image and yolo.class_lists(layout):
            yield _YOLO
        yield reader


def _read_any(layout: Layout) -> LabelSet:
    unlikely: dict[Rank, Callable[[], LabelSet]] = {}
    for reader in dict.fromkeys(_readers(layout)):
        if files := reader.find(layout):
            rank = min(rank_of(layout, folder) for folder in {path.parent for path in files})
            if rank <= (Rank.BESIDE_IMAGES if reader.is_per_image else Rank.ELSEWHERE):
                return reader.read(layout, files)
            unlikely.setdefault(rank, partial(reader.read, layout, files))
    if unlikely:
        labels = unlikely[min(unlikely)]()
        if min(unlikely) == Rank.PREDICTIONS:
            labels.note(Place(layout.root), "its only labels are in a folder of predictions.")
        return labels
    if not layout.chosen and (data_yaml := find_data_yaml(layout)):
        return yolo.read(layout, [], data_yaml)  # Its images and labels lie in other folders.
    if broken := coco.find_broken(layout):
        return coco.read(layout, broken)
    if not layout.chosen and (unread := unread_labels(layout)):
        raise NoLabelsError(
            f"{unread}: looks like labels, but was not read, as its format is none of these: "
            f"{_FORMATS}. Convert it. If the set is a folder of images for each class, move this "
            "out of it."
        )
    if not layout.chosen and folders.class_folders(layout):
        return folders.read(layout)
    raise NoLabelsError(
        f"{layout.chosen or layout.root}: no labels found. Expected {_FORMATS}, or a folder of "
        "images for each class."
    )


def _settle_polarisations(layout: Layout, labels: LabelSet) -> None:
    """A product's files are one scene, unless the set labels each of them by itself."""
    labelled = {sample.image for sample in labels.samples if sample.objects}
    counts = {each: len(labelled.intersection(each.images)) for each in layout.products.values()}
    are_apart = any(count > 1 for count in counts.values())
    used = {sample.product for sample in labels.samples}
    # In YOLO, the other files would count as images with no objects.
    repeats = {
        image
        for product, count in counts.items()
        for image in (product.images if count else product.images[1:])
        if image not in labelled and (count or (product in used and not are_apart))
    }
    for samples in labels.splits.values():
        samples[:] = [
            replace(sample, product=None)
            if are_apart and sample.path.suffix.lower() in IMAGE_SUFFIXES
            else sample
            for sample in samples
            if sample.image not in repeats
        ]


def _report_missing_images(labels: LabelSet, needs_images: bool) -> None:
    samples = labels.samples
    if samples and not needs_images and not any(sample.image.exists() for sample in samples):
        text = "the images are absent, so only the labels are read"
        if labels.in_fractions and not samples[0].has_size:
            text += f", as if each image were {GUESSED_SIDE} px square"
        labels.note(Place(labels.root), f"{text}.")
        return
    unneeded = _drop_unneeded_absent_images(labels)
    for place, image in labels.missing_images:
        if image not in unneeded:
            labels.error(
                place,
                f"the image {image.name} is missing; expected it, or another kind of image of that "
                f"name, in {image.parent}. Add the image or remove its labels.",
            )


def _drop_unneeded_absent_images(labels: LabelSet) -> set[Path]:
    """Leave out absent images that are in no split, and a withheld split that is absent whole."""
    absent, dropped = {image for _, image in labels.missing_images}, set()
    for split in (*labels.withheld, UNLISTED):
        samples = labels.splits.get(split, [])
        gone = {sample.image for sample in samples} & absent
        if gone and (split == UNLISTED or len(gone) == len(samples)):
            text = f"is missing, and is not needed ({len(gone)} such {split} images are left out)."
            labels.note(Place(min(gone)), text)
            samples[:] = [sample for sample in samples if sample.image not in gone]
            dropped |= gone
    return dropped


def _report_assumptions(labels: LabelSet) -> None:
    for split in labels.withheld:
        text = (
            f"the {len(labels.splits[split])} images of the {split} split have 0 labelled objects, "
            "so its labels count as withheld, and it cannot be scored."
        )
        labels.problems.insert(0, Problem(Place(labels.root), text, is_error=False))
    for name, place in labels.ignored.items():
        labels.note(
            place, f"{name} is no class: it marks ground that is neither taught nor scored."
        )
    crowds = sum(found.crowd for sample in labels.samples for found in sample.objects)
    if crowds and labels.format != "map":
        text = f"{crowds} boxes are marked as crowds, and are neither taught nor scored."
        labels.note(
            Place(labels.root), f"{text} For one that is a single object, set iscrowd to 0."
        )
    if turned := labels.orientations:
        labels.note(
            Place(next(iter(turned))),
            "has an EXIF orientation, so its labels are taken to be drawn on the image as it is "
            f"shown, and are turned to fit the stored pixels ({len(turned)} such images).",
        )


def _settle_validation(labels: LabelSet) -> None:
    """A data.yaml must name a val split, so sets that have none give their train or test split."""
    names = {split: {sample.name for sample in samples} for split, samples in labels.splits.items()}
    if "val" in names and names["val"] <= names.get("train", set()):
        del labels.splits["val"]
    elif shared := names.get("val", set()) & names.get("test", set()):
        labels.note(
            Place(labels.root), f"{len(shared)} val images are test images too, and count as those."
        )
        labels.splits["val"] = [s for s in labels.splits["val"] if s.name not in shared]
        if not labels.splits["val"]:
            del labels.splits["val"]


def _check_class_names(labels: LabelSet) -> None:
    """Where no list declares the classes, a slip of the keyboard makes a new one."""
    if labels.declared_classes:
        return
    names = sorted(labels.first_uses)
    mostly_aircraft = 2 * sum(name in AIRCRAFT_TYPES for name in names) >= len(names)
    spellings: dict[str, str] = {}
    for name in names:
        earlier = spellings.setdefault(letters_and_digits(name), name)
        if earlier != name:
            cause = f"the class {name!r} is spelt almost as {earlier!r} is"
        elif mostly_aircraft and name not in AIRCRAFT_TYPES:
            cause = f"the class {name!r} is unknown among the types {', '.join(AIRCRAFT_TYPES)}"
        else:
            continue
        labels.note(labels.first_uses[name], f"{cause}. It counts as a class of its own.")
