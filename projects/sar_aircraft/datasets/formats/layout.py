"""Where a downloaded data set keeps its images, labels and split lists."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path, PureWindowsPath

from sar_aircraft.datasets.labels import UNLISTED, LabelSet
from sar_aircraft.datasets.problems import LabelError, Place
from sar_aircraft.imagery.raster import IMAGE_SUFFIXES

LABEL_FOLDER = re.compile(
    r"annotations?|annfiles|gt|labels?|label_?(xmls?|txt.*)|xmls?", re.IGNORECASE
)
IMAGE_FOLDER = re.compile(r"(jpeg|png)?_?(images?|imgs?)", re.IGNORECASE)
CLASS_LISTS = ("classes.txt", "classes.names", "obj.names")
_SPLIT_WORDS = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
    UNLISTED: UNLISTED,
}
_LIST_NAMES = ("train", "val", "test", "trainval")


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise LabelError(Place(path), "not UTF-8 text. Save it as UTF-8.") from error


def read_lines(path: Path) -> list[tuple[Place, str]]:
    """The lines that are not blank."""
    lines = enumerate(read_text(path).split("\n"), 1)
    return [(Place(path, number), line.strip()) for number, line in lines if line.strip()]


def listed_stem(line: str) -> str:
    entry = PureWindowsPath(line)
    return entry.stem if entry.suffix.lower() in {".xml", ".txt", *IMAGE_SUFFIXES} else entry.name


def split_named_in(parts: Iterable[str]) -> str | None:
    """The split that the last of these folder or file names speaks of."""
    words = re.findall(r"[a-z]+", " ".join(parts).lower())
    return next((_SPLIT_WORDS[word] for word in reversed(words) if word in _SPLIT_WORDS), None)


def is_split_name(name: str) -> bool:
    return name.lower().rstrip("0123456789_") in _SPLIT_WORDS


class Layout:
    """One listing of a data set's folder, so that nothing is searched for twice.

    Where a set has several kinds of labels, `chosen` is the one folder or file to take them from.
    """

    def __init__(self, root: Path, chosen: Path | None = None) -> None:
        self.root, self.chosen = root, chosen
        self.kept_sizes: dict[str, list[int]] = {}
        """Of absent images, by their name without its extension."""
        self._by_suffix: dict[str, list[Path]] = defaultdict(list)
        self._image_folders: dict[Path, list[Path]] = {}
        self.images: dict[Path, dict[str, list[Path]]] = {}
        """By folder, then by name without the extension."""
        for folder, subfolders, names in os.walk(root, followlinks=True):
            here = Path(folder)
            real = here.resolve()
            subfolders[:] = sorted(
                name
                for name in subfolders
                # A link to a folder above would be walked without end.
                if not name.startswith((".", "__MACOSX"))
                and not real.is_relative_to((here / name).resolve())
            )
            for name in sorted(names):
                if name.startswith("."):
                    continue
                path = here / name
                suffix = path.suffix.lower()
                self._by_suffix[suffix].append(path)
                if suffix in IMAGE_SUFFIXES:
                    self.images.setdefault(here, {}).setdefault(path.stem, []).append(path)

    def files(self, *suffixes: str) -> list[Path]:
        return [path for suffix in suffixes for path in self._by_suffix.get(suffix, [])]

    def parts(self, path: Path) -> tuple[str, ...]:
        return path.parts[len(self.root.parts) :]

    def in_label_folder(self, path: Path) -> bool:
        if self.chosen:
            return path.is_relative_to(self.chosen)
        return any(LABEL_FOLDER.fullmatch(part) for part in self.parts(path)[:-1])

    def label_files(self, suffix: str) -> list[Path]:
        """In a folder named for labels, else beside the images. Others may be predictions."""
        files = [
            path
            for path in self.files(suffix)
            if not path.name.lower().endswith(".aux.xml") and path.name.lower() not in CLASS_LISTS
        ]
        filed = [path for path in files if self.in_label_folder(path)]
        if filed or self.chosen:
            return filed
        if not self.images:
            return [p for p in files if p.parent == self.root and p.stem.lower() not in _LIST_NAMES]
        if suffix == ".txt":  # Text beside the images may as well be a list or a read-me.
            return [path for path in files if path.stem in self.images.get(path.parent, ())]
        return [path for path in files if path.parent in self.images]

    def image_folders(self, label_folder: Path) -> list[Path]:
        """Where the images of a folder of labels are, likeliest first; else where they would be."""
        if label_folder not in self._image_folders:
            places = list(self._places_for_images(label_folder))
            found = [f for f in dict.fromkeys([label_folder, *places]) if f in self.images]
            self._image_folders[label_folder] = found or places[:1] or [label_folder]
        return self._image_folders[label_folder]

    def _places_for_images(self, label_folder: Path) -> Iterator[Path]:
        parts = self.parts(label_folder)
        for depth, part in enumerate(parts):
            parent = self.root.joinpath(*parts[:depth])
            if LABEL_FOLDER.fullmatch(part) or parent / part == self.chosen:
                siblings = [p for p in sorted(parent.iterdir()) if IMAGE_FOLDER.fullmatch(p.name)]
                for sibling in siblings or [parent / "images"]:
                    yield from (sibling.joinpath(*parts[depth + 1 :]), sibling)
                yield parent

    def image_of(self, label: Path) -> Path:
        """The image named as a label file is. It may be missing."""
        folders = self.image_folders(label.parent)
        for folder in folders:
            matches = self.images.get(folder, {}).get(label.stem, [])
            if len(matches) > 1:
                names = " and ".join(path.name for path in matches)
                raise LabelError(Place(label), f"fits both {names} in {folder}. Keep one of them.")
            if matches:
                return matches[0]
        return folders[0] / f"{label.stem}.jpg"

    def splits_of(self, files: list[Path], labels: LabelSet) -> dict[Path, list[str]]:
        """For one label file an image: by VOC's lists where there are any, else by folder names."""
        listed = self._listed_splits({path.stem for path in files}, files[0].suffix, labels)
        folders = {folder for path in files for folder in self.image_folders(path.parent)}
        stems = {path.stem for path in files}
        for folder in sorted(folders):
            if unlabelled := len(self.images.get(folder, {}).keys() - stems):
                labels.note(
                    Place(folder), f"{unlabelled} images have no label file and are not used."
                )
        if listed:
            return {path: listed.get(path.stem, [UNLISTED]) for path in files}
        return {path: [split_named_in(self.parts(path)[:-1]) or "train"] for path in files}

    def _listed_splits(
        self, labelled: set[str], suffix: str, labels: LabelSet
    ) -> dict[str, list[str]]:
        lists = {
            path.stem.lower(): path
            for path in self.files(".txt")
            if path.parent.name.lower() in ("main", "imagesets") or len(self.parts(path)) == 1
        }
        listed: dict[str, list[str]] = {}
        for list_name in filter(lists.__contains__, _LIST_NAMES):
            for place, line in read_lines(lists[list_name]):
                if (name := listed_stem(line)) not in labelled:
                    labels.error(
                        place, f"there is no label file {name}{suffix}. Add it or remove the line."
                    )
                    continue
                splits = listed.setdefault(name, [])
                split = "train" if list_name == "trainval" else list_name
                if split not in splits and not (list_name == "trainval" and "val" in splits):
                    splits.append(split)
        return listed
