"""The one form that every label format is read into."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sar_aircraft.errors import UserError

Box = tuple[float, float, float, float]


class LabelledObject(NamedTuple):
    name: str
    box: Box
    crowd: bool = False
    """A region of objects too dense to label: neither a target nor background."""


@dataclass(frozen=True)
class Truth:
    """One image's labels as arrays."""

    boxes: np.ndarray
    labels: np.ndarray
    crowd: np.ndarray


@dataclass(frozen=True)
class Sample:
    name: str
    """Unique in its data set, and the same wherever the folder lies."""
    image: Path
    width: int
    height: int
    objects: tuple[LabelledObject, ...]
    coco_id: int | str | None = None

    def truth(self, classes: Sequence[str]) -> Truth:
        return Truth(
            np.array([found.box for found in self.objects], np.float64).reshape(-1, 4),
            np.array([classes.index(found.name) for found in self.objects], np.int64),
            np.array([found.crowd for found in self.objects], bool),
        )


@dataclass
class LabelSet:
    root: Path
    format: str
    splits: dict[str, list[Sample]] = field(default_factory=dict)
    """By `train`, `val` and `test`. Images that the set assigns to none stand under `train`."""
    declared_classes: tuple[str, ...] = ()
    """Empty for formats that list no classes."""
    coco_category_ids: dict[str, dict[str, int]] = field(default_factory=dict)
    """By split, then class."""
    notes: list[str] = field(default_factory=list)
    """What was left out or assumed, for the user to see."""

    def shown_notes(self, most: int = 10) -> list[str]:
        more = [f"...and {len(self.notes) - most} more notes."] if len(self.notes) > most else []
        return self.notes[:most] + more

    def classes_seen(self) -> set[str]:
        return {
            found.name
            for samples in self.splits.values()
            for sample in samples
            for found in sample.objects
        }

    def classes(self, preferred: Sequence[str] = ()) -> tuple[str, ...]:
        """The declared list; else `preferred` if it has every name seen; else those names."""
        if self.declared_classes:
            return self.declared_classes
        seen = self.classes_seen()
        return tuple(preferred) if seen <= set(preferred) else tuple(sorted(seen))

    def add(
        self,
        split: str,
        image: Path,
        size: tuple[int, int],
        objects: Sequence[tuple[str, LabelledObject]],
        coco_id: int | str | None = None,
    ) -> None:
        """Add one image. Each object comes with its place in its file, for messages."""
        kept = tuple(found for where, found in objects if self._is_usable(where, found.box, size))
        inside = image.is_relative_to(self.root)
        name = (image.relative_to(self.root) if inside else image).as_posix()
        self.splits.setdefault(split, []).append(Sample(name, image, *size, kept, coco_id))

    def _is_usable(self, where: str, box: Box, size: tuple[int, int]) -> bool:
        x1, y1, x2, y2 = box
        if x2 > x1 and y2 > y1 and x2 > 0 and y2 > 0 and x1 < size[0] and y1 < size[1]:
            return True
        shown = f"{where}: the box ({x1:g}, {y1:g}, {x2:g}, {y2:g})"
        if x2 < x1 or y2 < y1:
            raise UserError(f"{shown} is inside out; expected x1 < x2 and y1 < y2. Mend the label.")
        if x2 == x1 or y2 == y1:
            self.notes.append(f"{shown} has no area and is left out.")
            return False
        raise UserError(
            f"{shown} lies outside its {size[0]} x {size[1]} px image. "
            "Mend the label, or check that the image was not resized."
        )


def parse_number(text: object, where: str) -> float:
    try:
        number = float(str(text))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise UserError(f"{where}: found {text!r}, expected a number. Mend the label.")
    return number


def envelope(coordinates: Sequence[float]) -> Box:
    """The upright box around points given as x, y, x, y..."""
    xs, ys = coordinates[::2], coordinates[1::2]
    return min(xs), min(ys), max(xs), max(ys)
