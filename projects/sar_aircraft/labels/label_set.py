"""The one form that every label format is read into."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sar_aircraft.errors import UserError
from sar_aircraft.imagery.scene_ref import SceneRef, Window
from sar_aircraft.labels.problems import LabelError, Place, Problem
from sar_aircraft.rotated import enclosing_box, envelopes, from_upright

if TYPE_CHECKING:
    from shapely import Geometry

    from sar_aircraft.imagery.bands import BandChoice
    from sar_aircraft.imagery.products import Product

Box = tuple[float, float, float, float]
Polygon = tuple[float, ...]
"""x, y, x, y..."""
Extras = Mapping[str, Any]
"""What only one format knows, such as VOC's pose, under that format's name."""

SPLITS = ("train", "val", "test")
UNLISTED = "unlisted"
"""Stands for a split where images have labels but no list names them. Training leaves them out."""
KEPT_FILE = "sar-aircraft-kept.json"
"""Where `data convert` keeps what a format has no place for."""
IGNORED_NAMES = ("__ignore__", "DontCare", "ignored regions")
"""labelme's, KITTI's and VisDrone's names for ground that is neither taught nor scored."""
BACKGROUND_NAME = "_background_"
"""labelme's name for ground that holds no object."""
ACCEPTED, REJECTED, UNREVIEWED = "accepted", "rejected", "unreviewed"
"""The values of an object's `review` field."""
ANY_CLASS = -1
"""The label of a proposal in a `GroundTruth`, where it is a crowd for every class."""


class LabelledObject(NamedTuple):
    name: str
    box: Box
    crowd: bool = False
    """A region of objects too dense to label: neither a target nor background."""
    outline: tuple[Polygon, ...] = ()
    """A rotated box is one polygon of four corners."""
    difficult: bool = False
    extras: Extras = MappingProxyType({})
    unreviewed: bool = False
    """A model proposed it, and nobody has confirmed it."""


class Block(NamedTuple):
    """Where in its scene a sample lies that shows only a part of it."""

    scene: str
    left: int
    top: int
    grid: str
    tile: tuple[int, int, int]
    is_drawn: bool
    """Whether it was assigned to its split by itself, and not with the whole scene."""


@dataclass(frozen=True)
class GroundTruth:
    """One image's labels as arrays."""

    boxes: np.ndarray
    labels: np.ndarray
    crowd: np.ndarray
    rotated: np.ndarray | None = None
    """For a rotated model. `boxes` are then the envelopes of these."""

    @property
    def shapes(self) -> np.ndarray:
        return self.boxes if self.rotated is None else self.rotated


@dataclass(frozen=True)
class Sample:
    name: str
    """Unique in its data set, and the same wherever the folder lies."""
    image: Path
    """A file on disk. For a product, it is the zip or the file of the first band."""
    width: int
    height: int
    objects: tuple[LabelledObject, ...]
    coco_id: int | str | None = None
    has_image: bool = True
    has_size: bool = True
    """Without an image or a size in the labels, width and height are a guess."""
    extras: Extras = field(default_factory=dict)
    hard_negatives: tuple[Box, ...] = ()
    """Detections that a reviewer rejected."""
    reviewed_area: Geometry | None = None
    """In pixels: where the labels are complete. None stands for the whole image."""
    block: Block | None = None
    product: Product | None = None
    """Set where the scene is more than an image file."""
    values: str = "auto"
    bands: BandChoice = None

    @property
    def scene(self) -> SceneRef:
        """The whole scene, as `detect` opens it."""
        return SceneRef(self.product or self.image, self.values, self.bands)

    @property
    def path(self) -> Path:
        """The file or the folder by which labels know the scene."""
        return self.product.path if self.product else self.image

    @property
    def proposals(self) -> int:
        return sum(found.unreviewed for found in self.objects)

    @property
    def is_reviewed(self) -> bool:
        """Whether anything shows that somebody has looked at this image."""
        if self.reviewed_area is not None:
            return not self.reviewed_area.is_empty
        return bool(self.hard_negatives) or not 0 < self.proposals == len(self.objects)

    @property
    def scene_name(self) -> str:
        return self.block.scene if self.block else self.name

    @property
    def origin(self) -> tuple[int, int]:
        """Its top left corner in its image file."""
        return (self.block.left, self.block.top) if self.block else (0, 0)

    @property
    def source(self) -> SceneRef:
        """What training and scoring read. Ground that was not reviewed is black in it."""
        if self.reviewed_area is None:
            return self.scene
        window = Window(*self.origin, self.width, self.height, self.reviewed_area)
        return replace(self.scene, window=window)

    @property
    def boxes(self) -> np.ndarray:
        return np.array([found.box for found in self.objects], np.float64).reshape(-1, 4)

    @property
    def rotated_boxes(self) -> np.ndarray:
        """The smallest around each outline; an object with none keeps its upright box."""
        boxes = from_upright(self.boxes)
        for box, found in zip(boxes, self.objects, strict=True):
            if found.outline:
                smallest = enclosing_box(np.concatenate(found.outline).reshape(-1, 2))
                box[:] = smallest if smallest[3] > 0 else box
        return boxes

    def truth(self, classes: Sequence[str], rotated: bool = False) -> GroundTruth:
        shapes = self.rotated_boxes if rotated else None
        labels = [ANY_CLASS if o.unreviewed else classes.index(o.name) for o in self.objects]
        return GroundTruth(
            self.boxes if shapes is None else envelopes(shapes),
            np.array(labels, np.int64),
            np.array([found.crowd or found.unreviewed for found in self.objects], bool),
            shapes,
        )


@dataclass
class LabelSet:
    root: Path
    format: str
    splits: dict[str, list[Sample]] = field(default_factory=dict)
    """By `train`, `val`, `test` and `unlisted`. A set with no split stands under `train`."""
    declared_classes: tuple[str, ...] = ()
    """Empty for formats that list no classes."""
    coco_category_ids: dict[str, dict[str, int]] = field(default_factory=dict)
    """By split, then class."""
    extras: dict[str, Any] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    missing_images: list[tuple[Place, Path]] = field(default_factory=list)
    first_uses: dict[str, Place] = field(default_factory=dict)
    """Where each class first appears."""
    ignored: dict[str, Place] = field(default_factory=dict)
    """The same for each of `IGNORED_NAMES`."""
    orientations: dict[Path, int] = field(default_factory=dict)
    """The EXIF orientation of each image whose labels were turned into stored pixels."""

    @property
    def samples(self) -> list[Sample]:
        """Each image once."""
        return list({s.name: s for samples in self.splits.values() for s in samples}.values())

    @property
    def withheld(self) -> set[str]:
        """The splits whose labels are withheld: a test split with images but not one object.

        Its images stay in `splits`, with their COCO ids, so that results can be written for them.
        """
        test = self.splits.get("test", ())
        return {"test"} if test and not any(sample.objects for sample in test) else set()

    @property
    def in_fractions(self) -> bool:
        """Whether its files give boxes as fractions of the image, not in pixels."""
        return self.format.startswith("yolo")

    def read_as(self, values: str = "auto", bands: BandChoice = None) -> LabelSet:
        """The same set, with these settings of `SceneRef` for each of its scenes."""
        if values == "auto" and bands is None:
            return self
        splits = {
            name: [replace(sample, values=values, bands=bands) for sample in samples]
            for name, samples in self.splits.items()
        }
        return replace(self, splits=splits)

    def note(self, place: Place, text: str) -> None:
        self.problems.append(Problem(place, text, is_error=False))

    def error(self, place: Place, text: str) -> None:
        self.problems.append(Problem(place, text, is_error=True))

    def declare(self, names: Iterable[str]) -> None:
        names = (name for name in names if name not in (*IGNORED_NAMES, BACKGROUND_NAME))
        self.declared_classes = tuple(dict.fromkeys((*self.declared_classes, *names)))

    @contextmanager
    def going_on(self) -> Iterator[None]:
        """Record a fault and go on after the block, so that one reading finds them all."""
        try:
            yield
        except LabelError as error:
            self.problems.append(error.problem)

    @contextmanager
    def reading_image(self, splits: Sequence[str]) -> Iterator[None]:
        """Like `going_on`, around one image. An image in no split is left out if it has a fault."""
        problems, samples = len(self.problems), len(self.splits.get(UNLISTED, ()))
        with self.going_on():
            yield
        if splits == [UNLISTED] and any(p.is_error for p in self.problems[problems:]):
            self.problems[problems:] = [p.as_note() for p in self.problems[problems:]]
            del self.splits.get(UNLISTED, [])[samples:]

    def require_no_errors(self) -> None:
        if errors := [problem for problem in self.problems if problem.is_error]:
            more = f" `sar-aircraft data check` lists {len(errors) - 1} more." if errors[1:] else ""
            raise UserError(f"{errors[0]}{more}")

    def shown_notes(self, most: int = 10) -> list[str]:
        more = len(self.problems) - most
        rest = [f"...and {more} more, which `sar-aircraft data check` lists."] if more > 0 else []
        return [*map(str, self.problems[:most]), *rest]

    def classes_seen(self) -> set[str]:
        return {found.name for sample in self.samples for found in sample.objects}

    def classes(self, preferred: Sequence[str] = ()) -> tuple[str, ...]:
        """The declared list; else `preferred` if it has every name seen; else those names."""
        if self.declared_classes:
            return self.declared_classes
        seen = self.classes_seen()
        return tuple(preferred) if seen <= set(preferred) else tuple(sorted(seen))


def envelope(coordinates: Sequence[float]) -> Box:
    """The upright box around points given as x, y, x, y..."""
    xs, ys = coordinates[::2], coordinates[1::2]
    return min(xs), min(ys), max(xs), max(ys)


def box_corners(box: Box) -> Polygon:
    x1, y1, x2, y2 = box
    return x1, y1, x2, y1, x2, y2, x1, y2


def outlined(name: str, polygon: Sequence[float], **fields: Any) -> LabelledObject:
    box = envelope(polygon)
    outline = () if tuple(polygon) == box_corners(box) else (tuple(polygon),)
    return LabelledObject(name, box, outline=outline, **fields)
