"""Where a downloaded data set keeps its images, labels and split lists."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from sar_aircraft.errors import UserError
from sar_aircraft.imagery.raster import IMAGE_SUFFIXES

LABEL_FOLDER = re.compile(r"annotations?|gt|labels?|label_?xmls?|xmls?", re.IGNORECASE)
IMAGE_FOLDER = re.compile(r"(jpeg|png)?_?(images?|imgs?)", re.IGNORECASE)
_SPLIT_WORDS = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path}: not UTF-8 text. Save it as UTF-8.") from error


def read_lines(path: Path) -> list[tuple[int, str]]:
    """The lines that are not blank, with their numbers."""
    lines = enumerate(read_text(path).splitlines(), 1)
    return [(number, line.strip()) for number, line in lines if line.strip()]


def split_named_in(parts: Iterable[str]) -> str | None:
    """The split that the last of these folder or file names speaks of."""
    words = re.findall(r"[a-z]+", " ".join(parts).lower())
    return next((_SPLIT_WORDS[word] for word in reversed(words) if word in _SPLIT_WORDS), None)


class Layout:
    """One listing of a data set's folder, so that nothing is searched for twice."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._by_suffix: dict[str, list[Path]] = defaultdict(list)
        self.images: dict[Path, dict[str, list[Path]]] = defaultdict(dict)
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
                    self.images[here].setdefault(path.stem, []).append(path)

    def files(self, *suffixes: str) -> list[Path]:
        return [path for suffix in suffixes for path in self._by_suffix.get(suffix, [])]

    def parts(self, path: Path) -> tuple[str, ...]:
        return path.relative_to(self.root).parts

    def in_label_folder(self, path: Path) -> bool:
        return any(LABEL_FOLDER.fullmatch(part) for part in self.parts(path)[:-1])

    def image_folders(self, label_folder: Path) -> list[Path]:
        """Where the images of a folder of labels may be, likeliest first."""
        parts = self.parts(label_folder)
        found = [label_folder]
        for depth, part in enumerate(parts):
            if LABEL_FOLDER.fullmatch(part):
                parent = self.root.joinpath(*parts[:depth])
                for sibling in sorted(parent.iterdir()):
                    if IMAGE_FOLDER.fullmatch(sibling.name):
                        found += [sibling.joinpath(*parts[depth + 1 :]), sibling]
                found.append(parent)
        return [folder for folder in dict.fromkeys(found) if folder in self.images]

    def image_of(self, label: Path, folders: list[Path]) -> Path:
        """The image named as a label file is."""
        for folder in folders:
            matches = self.images[folder].get(label.stem, [])
            if len(matches) > 1:
                names = " and ".join(path.name for path in matches)
                raise UserError(f"{label}: fits both {names} in {folder}. Keep one of them.")
            if matches:
                return matches[0]
        where = folders[0] if folders else "a folder named JPEGImages or images beside the labels"
        raise UserError(
            f"{label}: its image is missing; expected {label.stem}.jpg, .png or .tif in {where}. "
            "Add the image or remove the label file."
        )
