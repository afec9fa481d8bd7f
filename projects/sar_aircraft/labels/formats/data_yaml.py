"""A YOLO set's data.yaml: its classes, and the images that it lists for each split."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import yaml

from sar_aircraft.errors import UserError
from sar_aircraft.labels.formats.layout import Layout, read_lines, read_start, read_text
from sar_aircraft.labels.label_set import LabelSet
from sar_aircraft.labels.problems import Place

MOST_UNNAMED_CLASSES = 10_000

_SPLIT_KEYS = {"train": ("train",), "val": ("val", "validation", "valid"), "test": ("test",)}
_TOP_KEY = re.compile(r"""(?:^[ \t]*|[{,]\s*)["']?(\w+)["']?\s*:""", re.MULTILINE)


def _descriptions(layout: Layout) -> list[Path]:
    """The YAML files that describe a set. Those of models and training runs are passed over."""
    return [
        path
        for path in layout.files(".yaml", ".yml")
        if not layout.holds_predictions(path.parent) and _describes_a_set(path)
    ]


def has_data_yaml(layout: Layout) -> bool:
    return bool(_descriptions(layout))


def find_data_yaml(layout: Layout) -> Path | None:
    """A file named data.yaml comes before others, and then the one closest to the top."""
    found = _descriptions(layout)
    depth = max(2, min((len(layout.parts(path)) for path in found), default=0))
    found = [path for path in found if len(layout.parts(path)) <= depth]
    found = [path for path in found if path.stem == "data"] or found
    found = [path for path in found if len(path.parts) == min(len(p.parts) for p in found)]
    if len(found) > 1:
        raise UserError(
            f"{found[0]} and {found[1]} both describe a YOLO data set. "
            "Give the one to use to --data."
        )
    return found[0] if found else None


def _describes_a_set(path: Path) -> bool:
    # Without its zero bytes, a UTF-16 file is recognised too, and then refused by name.
    keys = set(_TOP_KEY.findall(read_start(path, 2**20).replace("\0", "").lstrip("\ufffd")))
    has_splits = any(key in keys for spellings in _SPLIT_KEYS.values() for key in spellings)
    return "names" in keys or (has_splits and ("nc" in keys or path.stem == "data"))


def _as_path(entry: str) -> Path:
    path = Path(entry.replace("\\", "/"))
    return path.expanduser() if path.parts[:1] == ("~",) else path


class DataYaml:
    """The settings in a data.yaml. Faults in the paths that it lists are added to `labels`."""

    def __init__(self, path: Path, labels: LabelSet) -> None:
        self.path, self.labels = path, labels
        try:
            # BaseLoader keeps every value as typed: a class named `no` or `010` stays that text.
            settings = yaml.load(read_text(path), yaml.BaseLoader)
        except yaml.YAMLError as error:
            raise UserError(f"{path}: broken YAML ({' '.join(str(error).split())}).") from error
        self.settings: dict[str, Any] = settings if isinstance(settings, dict) else {}
        base = _as_path(str(self.settings.get("path", "")))
        self._bases = [path.parent / base, path.parent]
        self._missing: dict[Path, Path] = {}
        self._folders_of_missing: set[Path] = set()

    def names(self) -> list[str] | None:
        if (names := self.settings.get("names")) is None:
            return None
        if isinstance(names, dict):
            names = [names.get(str(index)) for index in range(len(names))]
        if not isinstance(names, list) or not names or not all(names):
            raise UserError(f"{self.path}: expected `names` to list the classes, numbered from 0.")
        return names

    def class_count(self) -> int:
        """The value of `nc`, or 0 where there is none."""
        count = str(self.settings.get("nc", 0))
        if not count.isdecimal() or int(count) > MOST_UNNAMED_CLASSES:
            raise UserError(f"{self.path}: expected `nc` to be the number of classes, not {count}.")
        return int(count)

    def keypoint_values(self) -> int:
        """How many numbers follow the box on each line of a pose set; else 0."""
        shape = self.settings.get("kpt_shape", ["0", "0"])
        if (
            not isinstance(shape, list)
            or len(shape) != 2
            or not all(map(str.isdecimal, map(str, shape)))
        ):
            raise UserError(f"{self.path}: expected `kpt_shape` to be two numbers, as in [17, 3].")
        return int(shape[0]) * int(shape[1])

    def splits_of_images(self, missing: Collection[Path]) -> dict[Path, list[str]]:
        """The splits of each listed image. `missing` are the absent images that have labels."""
        self._missing = {image.with_suffix(""): image for image in missing}
        folders = {image.parent for image in missing}
        self._folders_of_missing = folders.union(*(folder.parents for folder in folders))
        listed: dict[Path, list[str]] = {}
        has_moved = True
        for split, keys in _SPLIT_KEYS.items():
            entries: Any = next(filter(None, map(self.settings.get, keys)), [])
            for entry in [entries] if isinstance(entries, str) else map(str, entries):
                source, dropped = self._locate(entry, self._bases)
                # Where `train` is in its place, a path to another set is not a stale path to this.
                is_other_set = not has_moved and dropped not in ("", self.path.parent.name)
                if source and not is_other_set:
                    has_moved = has_moved and (split != "train" or bool(dropped))
                    for image in self._images_in(source):
                        if split not in listed.setdefault(image, []):
                            listed[image].append(split)
                # Exports name a test folder even when they hold none.
                elif source or (split != "test" and entry not in ("null", "~", "None")):
                    self.labels.error(
                        Place(self.path),
                        f"`{split}: {entry}` does not exist. Mend the path.",
                    )
        return listed

    def _locate(self, entry: str, bases: list[Path]) -> tuple[Path | None, str]:
        """A listed path; or, for a set that has moved, its longest tail that exists.

        The second value is the last folder name that was dropped. Roboflow's ../train/images, for
        a folder beside the file, drops none.
        """
        parts = _as_path(entry).parts
        shortest = min(2, len(parts)) if Path(entry).suffix.lower() != ".txt" else 1
        if parts[:1] == ("..",) and len(parts) == 2:
            shortest = 1
        for start in range(len(parts) - shortest + 1):
            dropped = parts[start - 1].strip("./") if start else ""
            for base in bases:
                place = Path(os.path.normpath(base.joinpath(*parts[start:])))
                if place.exists() or place in self._folders_of_missing:
                    return place, dropped
                if place.name and (image := self._missing.get(place.with_suffix(""))):
                    return image, dropped
        return None, ""

    def _images_in(self, source: Path) -> Iterator[Path]:
        if not source.is_file():
            folders = Layout(source).images.values()
            yield from sorted(p for stems in folders for paths in stems.values() for p in paths)
            yield from (image for image in self._missing.values() if image.is_relative_to(source))
            return
        for place, line in read_lines(source):
            if image := self._locate(line, [source.parent, *self._bases])[0]:
                yield image
            else:
                self.labels.missing_images.append((place, Path(line)))
