"""For formats in which one file lists many images: which files to read, and into which split."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath
from types import MappingProxyType
from typing import Any, NamedTuple

from sar_aircraft.errors import UserError
from sar_aircraft.labels.formats.layout import Layout
from sar_aircraft.labels.formats.naming import split_named_in
from sar_aircraft.labels.formats.samples import Placed, add_sample, open_sample
from sar_aircraft.labels.label_set import SPLITS, UNLISTED, LabelSet
from sar_aircraft.labels.problems import Place


class ListedImage(NamedTuple):
    place: Place
    file_name: str
    stated_size: tuple[object, object]
    objects: list[Placed]
    fields: Mapping[str, Any] = MappingProxyType({})
    """Further arguments of `open_sample`."""
    subset: str = ""
    """The name of its split, where the file states one for each image."""


def splits_of_files(layout: Layout, files: list[Path]) -> dict[Path, str | None]:
    by_folder = layout.splits_named(path.parent for path in files)
    return {path: split_named_in([path.stem]) or by_folder[path.parent] for path in files}


def read_listings(
    layout: Layout,
    files: list[Path],
    labels: LabelSet,
    parse: Callable[[Path, str], Iterable[ListedImage]],
) -> LabelSet:
    """Call `parse` with each needed file and its split, and add the images that it lists.

    Several files may make up one split. A file that names no split, such as the union of the
    others, gives the training images only where no file is named for those.
    """
    named = splits_of_files(layout, files)
    if "train" in named.values():
        for path in (path for path in files if not named[path]):
            labels.note(Place(path), "is named for no single split, and is not used.")
            del named[path]
    order = (*SPLITS, UNLISTED, None)
    taken: dict[str | None, dict[Path, ListedImage]] = {name: {} for name in order}
    # The largest file of a split comes first, because the others may be parts of it.
    for path in sorted(named, key=lambda path: (order.index(named[path]), -path.stat().st_size)):
        with labels.going_on():
            for listed in parse(path, named[path] or "train"):
                split = split_named_in([listed.subset]) if listed.subset else None
                with labels.going_on():
                    _take(layout, listed, split or named[path], taken, labels)
    labels.splits = {name: labels.splits[name] for name in order if name in labels.splits}
    for samples in labels.splits.values():
        # Files that each number their images from the start give no usable ids.
        if len({sample.coco_id for sample in samples} | {None}) <= len(samples):
            samples[:] = [replace(sample, coco_id=None) for sample in samples]
    return labels


def _take(
    layout: Layout,
    listed: ListedImage,
    split: str | None,
    taken: dict[str | None, dict[Path, ListedImage]],
    labels: LabelSet,
) -> None:
    image = _find_image(layout, listed, split, taken)
    if split is None and any(image in taken[name] for name in SPLITS):
        return
    earlier = taken[split].setdefault(image, listed)
    if earlier.place.file != listed.place.file:
        ours, theirs = ({found[:2] for _, found in each.objects} for each in (earlier, listed))
        if ours != theirs:
            raise UserError(
                f"{earlier.place.file} and {listed.place.file} give {image.name} different labels. "
                "Give the file to use, or move the other out of the set."
            )
        return
    sample = open_sample(layout, labels, image, listed.place, listed.stated_size, **listed.fields)
    add_sample(labels, [split or "train"], sample, listed.objects)


def _find_image(
    layout: Layout,
    listed: ListedImage,
    split: str | None,
    taken: Mapping[str | None, Mapping[Path, ListedImage]],
) -> Path:
    name, place = listed.file_name, listed.place
    near = place.file.parent / (listed.subset or place.file.stem)
    if image := layout.find_image(name, near, place):
        return image
    # Validation images are often a part of the training folder.
    image = layout.find_image(name, near, place, in_any_split=True)
    if image and not any(image in images for other, images in taken.items() if other != split):
        return image
    parts = PurePosixPath(name.replace("\\", "/")).parts
    return layout.root.joinpath(split or "train", *(part for part in parts if part not in "/.."))
