"""Tell a data set's format, read it, and check what only the whole set shows."""

import re
from pathlib import Path

from sar_aircraft.datasets.class_names import AIRCRAFT_TYPES, letters_and_digits
from sar_aircraft.datasets.formats import coco, dota, folders, kept, xml, yolo
from sar_aircraft.datasets.formats.layout import IMAGE_FOLDER, LABEL_FOLDER, Layout
from sar_aircraft.datasets.formats.samples import GUESSED_SIDE
from sar_aircraft.datasets.labels import UNLISTED, LabelSet
from sar_aircraft.datasets.problems import Place
from sar_aircraft.errors import UserError

_ROTATED_FOLDER = re.compile("rotat|obb|rbox|labeltxt", re.IGNORECASE)


class NoLabelsError(UserError):
    """The folder is no data set at all."""


def read_labels(path: Path, *, rotated: bool = False) -> LabelSet:
    """A set fit to train on: with all its images, and no error.

    Where `rotated` labels are needed and a set keeps them in a folder of their own, it is read.
    """
    labels = inspect_labels(path, needs_images=True)
    if rotated and not _has_outlines(labels):
        apart = [p for p in labels.root.iterdir() if p.is_dir() and _ROTATED_FOLDER.search(p.name)]
        if len(apart) == 1:
            labels = inspect_labels(apart[0], needs_images=True)
            labels.note(Place(apart[0]), "its rotated labels are used.")
    labels.require_no_errors()
    if rotated and not _has_outlines(labels):
        raise UserError(
            f"{path}: has upright boxes only, and this model needs rotated ones or outlines. "
            "Give their folder to --data, or use a config for upright boxes."
        )
    return labels


def _has_outlines(labels: LabelSet) -> bool:
    return any(found.outline for sample in labels.samples for found in sample.objects)


def inspect_labels(path: Path, *, needs_images: bool = False) -> LabelSet:
    """All that can be read of a set, with its `problems`.

    `path` is the set's folder, a YOLO YAML or COCO file, or one folder of labels beside the images.
    """
    path = path.expanduser().resolve()
    if path.is_file() and path.suffix.lower() in (".yaml", ".yml"):
        labels = _with_kept(Layout(path.parent), path)
    elif path.is_file() and path.suffix.lower() == ".json":
        in_own_folder = LABEL_FOLDER.fullmatch(path.parent.name)
        labels = _with_kept(Layout(path.parents[1] if in_own_folder else path.parent, path))
    elif path.is_dir():
        layout = Layout(path)
        if (
            not layout.images
            and _holds(path.parent, IMAGE_FOLDER)
            and not _holds(path, LABEL_FOLDER)
        ):
            layout = Layout(path.parent, path)
        labels = _with_kept(layout)
    else:
        raise UserError(f"{path}: no such folder. Give the data set's folder.")
    if not labels.splits and not labels.problems:
        raise UserError(f"{path}: the data set is empty; its labels name no image.")
    _report_missing_images(labels, needs_images)
    _settle_validation(labels)
    _check_class_names(labels)
    if unlisted := labels.splits.get(UNLISTED):
        labels.note(
            Place(unlisted[0].image),
            f"has labels but is in no split, and is not used ({len(unlisted)} such images).",
        )
    return labels


def _holds(folder: Path, name: re.Pattern[str]) -> bool:
    return any(name.fullmatch(path.name) for path in folder.iterdir())


def _with_kept(layout: Layout, description: Path | None = None) -> LabelSet:
    entries = kept.read_kept(layout.root)
    layout.kept_sizes = entries.get("sizes", {})
    labels = yolo.read(layout, description) if description else _read_any(layout)
    if entries:
        kept.restore(labels, entries)
    return labels


def _read_any(layout: Layout) -> LabelSet:
    description = yolo.find_description(layout)
    texts = layout.label_files(".txt")
    is_dota = dota.holds_dota(texts)
    # A bare class list says little: labelling tools leave one beside other formats too.
    has_yaml = description and description.suffix.lower() in (".yaml", ".yml")
    if has_yaml and not is_dota and (texts or not (layout.chosen or layout.label_files(".xml"))):
        return yolo.read(layout, description)
    if layout.label_files(".xml"):
        return xml.read(layout)
    if is_dota:
        return dota.read(layout)
    if coco.find_label_files(layout) and not (description and texts):
        return coco.read(layout)
    if texts:
        return yolo.read(layout, description)
    if not layout.chosen and folders.class_folders(layout):
        return folders.read(layout)
    raise NoLabelsError(
        f"{layout.chosen or layout.root}: no labels found. Expected VOC or Gaofen XML (in "
        "Annotations/ or gt/), COCO JSON, YOLO or DOTA text (in labels/ or labelTxt/), or a folder "
        "of images for each class."
    )


def _report_missing_images(labels: LabelSet, needs_images: bool) -> None:
    samples = labels.samples
    if samples and not needs_images and not any(sample.image.exists() for sample in samples):
        text = "the images are absent, so only the labels are read"
        if labels.in_fractions and not samples[0].has_size:
            text += f", as if each image were {GUESSED_SIDE} px square"
        labels.note(Place(labels.root), f"{text}.")
        return
    for place, image in labels.missing_images:
        labels.error(
            place,
            f"the image {image.name} is missing; expected it, or another kind of image of that "
            f"name, in {image.parent}. Add the image or remove its labels.",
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
