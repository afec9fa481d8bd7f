"""For formats with one label file an image: find the files, and pair them with images by name."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from enum import IntEnum
from functools import cache
from itertools import islice
from pathlib import Path

from sar_aircraft.errors import UserError
from sar_aircraft.labels.formats.layout import Layout, are_copies, read_start
from sar_aircraft.labels.formats.naming import (
    CLASS_LISTS,
    IMAGE_FOLDER,
    LABEL_FOLDER,
    ROTATED_FOLDER,
)
from sar_aircraft.labels.formats.samples import add_sample, open_sample
from sar_aircraft.labels.formats.split_lists import LIST_NAMES, assign_splits
from sar_aircraft.labels.label_set import LabelSet
from sar_aircraft.labels.problems import Place

_MOST_SNIFFED = 50


class Rank(IntEnum):
    """How likely a folder is to hold a set's true labels, the likeliest first."""

    NAMED_FOR_LABELS = 0
    BESIDE_IMAGES = 1
    ELSEWHERE = 2
    PREDICTIONS = 3


def rank_of(layout: Layout, folder: Path) -> Rank:
    if layout.holds_predictions(folder) and not layout.chosen:
        return Rank.PREDICTIONS
    if layout.is_label_folder(folder):
        return Rank.NAMED_FOR_LABELS
    is_beside = folder in layout.images or (folder == layout.root and not layout.images)
    return Rank.BESIDE_IMAGES if is_beside else Rank.ELSEWHERE


def find_label_files(
    layout: Layout,
    suffix: str,
    recognises: Callable[[str], bool],
    claims: Callable[[Path, list[str]], bool] = lambda folder, starts: False,
) -> list[Path]:
    """The files of every folder that holds this format.

    Args:
        layout: The data set.
        suffix: The extension of the format's files.
        recognises: Whether a file that starts with this text is of the format.
        claims: Whether a folder that is named for labels holds the format, although none of its
            files was recognised. It gets their starts. Reading them then reports their faults.
    """
    found: dict[Path, list[Path]] = {}
    has_labels = False
    for folder, paths in layout.candidates(suffix).items():
        paths = [path for path in paths if _may_be_labels(layout, path)]
        paired = [path for path in paths if layout.has_image_named(path.stem)]
        rank = rank_of(layout, folder)
        if layout.images and not paired and (rank >= Rank.ELSEWHERE or (rank and suffix == ".txt")):
            continue
        starts: list[str] = []
        for path in islice(paired or paths, _MOST_SNIFFED):
            starts.append(read_start(path))
            if recognises(starts[-1]):
                break
        is_named = rank == Rank.NAMED_FOR_LABELS and (paired or not any(starts))
        if starts and (recognises(starts[-1]) or (is_named and claims(folder, starts))):
            has_labels = True
        elif any(starts) or not paired:
            continue
        # A folder of empty files fits any format, and is taken along with the others.
        found[folder] = paths
    return [path for paths in found.values() for path in paths] if has_labels else []


def _may_be_labels(layout: Layout, path: Path) -> bool:
    name = path.name.lower()
    if name.endswith(".aux.xml") or name in CLASS_LISTS:
        return False
    return name.removesuffix(".txt") not in LIST_NAMES or layout.has_image_named(path.stem)


def pair_with_images(
    layout: Layout, files: list[Path], labels: LabelSet, recognises: Callable[[str], bool]
) -> dict[Path, Path]:
    """The label file of each image. A label file with no image gives the path that it expects."""
    by_folder: dict[Path, list[Path]] = defaultdict(list)
    for path in files:
        by_folder[path.parent].append(path)
    ranks = {folder: rank_of(layout, folder) for folder in by_folder}
    best = min(ranks.values(), default=Rank.ELSEWHERE)
    claims: dict[Path, list[Path]] = defaultdict(list)
    for folder in (folder for folder in by_folder if ranks[folder] == best):
        for label, image in _images_of(layout, by_folder[folder], labels, recognises).items():
            claims[image].append(label)
    label_of = _settle_claims(layout, claims, labels)
    others = [folder for folder in by_folder if best < ranks[folder] < Rank.PREDICTIONS]
    by_stem = {image.stem: image for image in label_of} if others else {}
    for folder in sorted(others, key=ranks.__getitem__):
        _add_other_folder(layout, by_folder[folder], label_of, by_stem, labels)
    return _without_copies(layout, label_of)


def _images_of(
    layout: Layout, files: list[Path], labels: LabelSet, recognises: Callable[[str], bool]
) -> dict[Path, Path]:
    """The image of each label file of one folder."""
    folder = files[0].parent
    found: dict[Path, Path | None] = {}
    for path in files:
        with labels.going_on():
            image = layout.find_image(path.stem, folder, Place(path))
            if image or recognises(start := read_start(path)) or not start:
                found[path] = image
            else:
                labels.note(Place(path), "is no label file of this format, and is not used.")
    sources = {path.stem: image.parent for path, image in found.items() if image}
    usual = _expected_folder(layout, folder)
    if sources and usual not in sources.values():
        usual = Counter(sources.values()).most_common(1)[0][0]

    @cache
    def is_stand_in(other: Path) -> bool:
        """A folder of masks or previews repeats the names of the real images."""
        return other != usual and any(sources.get(s, other) != other for s in layout.images[other])

    return {
        path: image if image and not is_stand_in(image.parent) else usual / f"{path.stem}.jpg"
        for path, image in found.items()
    }


def _expected_folder(layout: Layout, folder: Path) -> Path:
    """The folder in which the images of a folder of labels usually lie."""
    parts = layout.parts(folder)
    for depth, part in enumerate(parts):
        parent = layout.root.joinpath(*parts[:depth])
        if LABEL_FOLDER.fullmatch(part) or parent / part == layout.chosen:
            named = (path for path in sorted(parent.iterdir()) if IMAGE_FOLDER.fullmatch(path.name))
            return next(named, parent / "images").joinpath(*parts[depth + 1 :])
    return folder


def _settle_claims(
    layout: Layout, claims: dict[Path, list[Path]], labels: LabelSet
) -> dict[Path, Path]:
    """Choose one label file for each image: upright before rotated, then the closest folder."""
    label_of, unused = {}, {}
    for image, files in claims.items():
        if len(files) == 1:
            label_of[image] = files[0]
            continue
        ranks = {
            path: (
                any(map(ROTATED_FOLDER.search, layout.parts(path.parent))),
                layout.words(path.parent) != layout.words(image.parent),
            )
            for path in files
        }
        label_of[image] = first = min(files, key=ranks.__getitem__)
        for other in (path for path in files if path != first):
            own_folder = _expected_folder(layout, other.parent)
            if own_folder in layout.images and image.parent != own_folder and ranks[other][1]:
                label_of[own_folder / image.name] = other  # Its own image is missing.
            elif ranks[other] == ranks[first] and not are_copies(first, other):
                raise UserError(
                    f"{first} and {other} both label {image.name}. Give the folder of the labels "
                    "to use, in place of the set's folder."
                )
            else:
                unused[other.parent] = first.parent
    for folder, used in unused.items():
        _note_unused(labels, folder, used)
    return label_of


def _note_unused(labels: LabelSet, folder: Path, used: Path) -> None:
    labels.note(
        Place(folder),
        f"labels the same images as {used}, and is not used. To use it, give this folder.",
    )


def _add_other_folder(
    layout: Layout,
    files: list[Path],
    label_of: dict[Path, Path],
    by_stem: dict[str, Path],
    labels: LabelSet,
) -> None:
    """A less likely folder counts only if it labels other images than the likelier ones do."""
    folder, found = files[0].parent, {}
    for path in files:
        with labels.going_on():
            if image := layout.find_image(path.stem, folder, Place(path)):
                found[image] = path
    for image in found:
        twin = image if image in label_of else by_stem.get(image.stem)
        if twin and (twin == image or _is_copy_in_one_split(layout, twin, image)):
            _note_unused(labels, folder, label_of[twin].parent)
            return
    label_of.update(found)
    by_stem.update({image.stem: image for image in found})


def _is_copy_in_one_split(layout: Layout, first: Path, second: Path) -> bool:
    splits = set(layout.splits_named([first.parent, second.parent]).values())
    return len(splits - {None}) < 2 and are_copies(first, second)


def _without_copies(layout: Layout, label_of: dict[Path, Path]) -> dict[Path, Path]:
    """Some sets, such as HRSC2016, hold each image twice: in its split, and in a folder of all."""
    splits = layout.splits_named({label.parent for label in label_of.values()})
    if all(splits.values()) or not any(splits.values()):
        return label_of
    in_split = defaultdict(list)
    for image, label in label_of.items():
        if splits[label.parent]:
            in_split[image.name].append(image)
    return {
        image: label
        for image, label in label_of.items()
        if splits[label.parent]
        or not any(
            are_copies(label, label_of[twin]) and (are_copies(image, twin) or not image.exists())
            for twin in in_split[image.name]
        )
    }


def read_pairs(
    layout: Layout,
    files: list[Path],
    labels: LabelSet,
    recognises: Callable[[str], bool],
    read_one: Callable[[Path, Path, list[str]], None],
) -> LabelSet:
    """Call `read_one` with each label file, its image and its splits."""
    label_of = pair_with_images(layout, files, labels, recognises)
    splits_of = assign_splits(layout, label_of, labels)
    _note_unlabelled(layout, splits_of, labels)
    for image, splits in splits_of.items():
        with labels.reading_image(splits):
            if label := label_of.get(image):
                read_one(label, image, splits)
            else:
                add_sample(labels, splits, open_sample(layout, labels, image, Place(image)), [])
    return labels


def _note_unlabelled(layout: Layout, used: Iterable[Path], labels: LabelSet) -> None:
    stems = defaultdict(set)
    for image in used:
        stems[image.parent].add(image.stem)
    for folder in sorted(stems):
        if unlabelled := len(layout.images.get(folder, {}).keys() - stems[folder]):
            labels.note(Place(folder), f"{unlabelled} images have no label file and are not used.")
