"""The split of each image: by lists such as ImageSets/Main/train.txt, or else by folder names."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from sar_aircraft.labels.formats.layout import Layout, listed_stem, read_lines
from sar_aircraft.labels.formats.naming import SPLIT_WORDS, names_only_a_split
from sar_aircraft.labels.label_set import UNLISTED, LabelSet
from sar_aircraft.labels.problems import Place

LIST_NAMES = {
    **{word: split for word, split in SPLIT_WORDS.items() if split != UNLISTED},
    "trainval": "trainval",
}
_LIST_FOLDERS = ("imagesets", "main")


def assign_splits(
    layout: Layout, label_of: Mapping[Path, Path], labels: LabelSet
) -> dict[Path, list[str]]:
    """The splits of each labelled image, and of test images whose labels are withheld."""
    folders = {image: (label.parent, image.parent) for image, label in label_of.items()}
    named = layout.splits_named({folder for pair in folders.values() for folder in pair})
    splits_of = {
        image: [named[label_folder] or named[image_folder] or "train"]
        for image, (label_folder, image_folder) in folders.items()
    }
    label_folders = {pair[0] for pair in folders.values()}
    lists = _find_lists(layout, label_folders, any(named.values()), labels)
    scopes = {
        folder: next((above for above in (folder, *folder.parents) if above in lists), None)
        for folder in label_folders
    }
    governed: dict[Path | None, dict[Path, str]] = defaultdict(dict)
    for image, (label_folder, _) in folders.items():
        governed[scopes[label_folder]][image] = splits_of[image][0]
    for scope, files in lists.items():
        splits_of |= _follow_lists(layout, files, governed[scope], labels)
    if not any("test" in splits for splits in splits_of.values()):
        splits_of |= {image: ["test"] for image in _test_images(layout) if image not in splits_of}
    return splits_of


def _find_lists(
    layout: Layout, label_folders: set[Path], has_split_folders: bool, labels: LabelSet
) -> dict[Path, dict[str, Path]]:
    """Lists by their scope, which is the closest folder above them that holds labels."""
    holders = {above for folder in label_folders for above in (folder, *folder.parents)}
    found: dict[Path, dict[Path, dict[str, Path]]] = defaultdict(lambda: defaultdict(dict))
    for path in layout.files(".txt"):
        if (name := LIST_NAMES.get(path.stem.lower())) and not layout.has_image_named(path.stem):
            scope = next((above for above in path.parents if above in holders), None)
            if scope and not layout.holds_predictions(path.parent):
                found[scope][path.parent][name] = path
    lists: dict[Path, dict[str, Path]] = {}
    for scope, by_folder in found.items():
        usual = [f for f in by_folder if f == scope or f.name.lower() in _LIST_FOLDERS]
        if usual:  # ImageSets/Main is listed last, so its lists win.
            lists[scope] = {name: p for folder in usual for name, p in by_folder[folder].items()}
        elif len(by_folder) == 1 and not has_split_folders:
            (lists[scope],) = by_folder.values()
        elif not has_split_folders:
            labels.note(
                Place(scope),
                f"{len(by_folder)} folders hold split lists, so none is used. "
                "Copy those to use into ImageSets/Main.",
            )
    return lists


def _follow_lists(
    layout: Layout, lists: dict[str, Path], by_folder: dict[Path, str], labels: LabelSet
) -> dict[Path, list[str]]:
    """`by_folder` has the split that each image would get from its folder's name."""
    by_stem: dict[str, list[Path]] = defaultdict(list)
    for image in by_folder:
        by_stem[image.stem].append(image)
    listed: dict[Path, list[str]] = {}
    used = set()
    for name in filter(lists.__contains__, ("train", "val", "test", "trainval")):
        path, split = lists[name], "train" if name == "trainval" else name
        rows = [(place, line, listed_stem(line)) for place, line in read_lines(path)]
        if not any(stem in by_stem for *_, stem in rows):
            found = (layout.find_image(line, path.with_suffix(""), at) for at, line, _ in rows)
            if split == "test" and (withheld := [image for image in found if image]):
                listed |= {image: ["test"] for image in withheld}
                continue
            # Outside ImageSets it may be any text. A test list may be for images not downloaded.
            if path.parent.name.lower() not in _LIST_FOLDERS or (split == "test" and listed):
                labels.note(Place(path), "names no labelled image, and is not used.")
                continue
        used.add(split)
        for place, line, stem in rows:
            if stem not in by_stem:
                labels.error(
                    place, f"there is no label file for {stem}. Add it or remove the line."
                )
            for image in _meant_by(layout, line, split, by_stem.get(stem, [])):
                splits = listed.setdefault(image, [])
                if split not in splits and not (name == "trainval" and "val" in splits):
                    splits.append(split)
    # An image that no list names keeps its folder's split only if that split has no list.
    return {image: [UNLISTED] for image, split in by_folder.items() if split in used} | listed


def _meant_by(layout: Layout, line: str, split: str, images: list[Path]) -> list[Path]:
    """Of several images with one name, those in the folder that the line or its list names."""
    if len(images) < 2:
        return images
    folder = line.replace("\\", "/").split("/")[-2:-1]
    named = layout.splits_named(image.parent for image in images)
    images = [image for image in images if [image.parent.name] == folder] or images
    return [image for image in images if named[image.parent] == split] or images


def _test_images(layout: Layout) -> list[Path]:
    """The images in folders that are plainly named for the test split."""
    return [
        images[0]
        for folder, by_stem in layout.images.items()
        if not layout.holds_predictions(folder)
        and [word for word in layout.words(folder) if word in SPLIT_WORDS][-1:] == ["test"]
        and any(names_only_a_split(p) and "test" in p.lower() for p in layout.parts(folder))
        for images in by_stem.values()
    ]
