"""What every writer needs: a place for each image, and numbers as text."""

import re
import shutil
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

import numpy as np

from sar_aircraft.errors import UserError
from sar_aircraft.imagery.side_cars import side_car_names
from sar_aircraft.labels.class_names import AIRCRAFT_TYPES
from sar_aircraft.labels.formats.exif import with_orientation_reset
from sar_aircraft.labels.label_set import LabelledObject, LabelSet, Polygon, Sample, box_corners
from sar_aircraft.rotated import corners_of, enclosing_box


def number_text(value: float, decimals: int = 6) -> str:
    return f"{value:.{decimals}f}".rstrip("0").rstrip(".")


def is_quadrilateral(found: LabelledObject) -> bool:
    return [len(polygon) for polygon in found.outline] == [8]


def four_corners(found: LabelledObject) -> Polygon:
    """Its own four corners; else those of the smallest rotated box around its outline."""
    if not found.outline:
        return box_corners(found.box)
    if is_quadrilateral(found):
        return found.outline[0]
    points = np.concatenate(found.outline).reshape(-1, 2)
    return tuple(corners_of(enclosing_box(points)).ravel().round(3).tolist())


def file_name_for(text: str) -> str:
    """Fit for any file system, and for a line in a list."""
    return re.sub(r'[\x00-\x1f<>:"/\\|?*]', "_", text).strip(" .") or "_"


@dataclass
class Output:
    """A data set being written into `folder`."""

    labels: LabelSet
    folder: Path
    link_images: bool
    written: dict[str, Sample] = field(default_factory=dict)
    """By the image's new name without its extension."""

    @property
    def classes(self) -> tuple[str, ...]:
        return self.labels.classes(AIRCRAFT_TYPES)

    def each(self) -> Iterator[tuple[str, str, Sample]]:
        """Each split, new name without extension, and sample. No names differ by case alone."""
        uses = Counter(sample.path.stem.casefold() for sample in self.labels.samples)
        taken = set()
        for split, samples in self.labels.splits.items():
            for sample in samples:
                whole_path = "_".join(PurePosixPath(sample.name).with_suffix("").parts)
                is_unique = uses[sample.path.stem.casefold()] == 1
                stem = file_name_for(sample.path.stem if is_unique else whole_path)
                while stem.casefold() in taken:
                    stem += "_"
                taken.add(stem.casefold())
                yield split, stem, sample

    def place_image(self, sample: Sample, without_suffix: str) -> str:
        """Copy an image or a product, with its side-car files, and give its new path."""
        target = self.folder / without_suffix
        self.written[target.name] = sample
        sources = [sample.path]
        if sample.product and sample.path in sample.product.images:
            sources = list(sample.product.images)
        elif sample.product:
            sources += [
                path for path in sample.product.metadata if path.parent == sample.path.parent
            ]
        # Files whose names differ in polarisation all get the prefix that the first one gets.
        prefix = target.name.removesuffix(sample.path.stem)
        for source in sources if sample.has_image else ():
            stem = target.name if source.stem == sample.path.stem else prefix + source.stem
            target.parent.mkdir(parents=True, exist_ok=True)
            for name in (source.name, *side_car_names(source)):
                ending = name.removeprefix(source.stem)
                self._copy(source.with_name(name), target.with_name(stem + ending))
        return without_suffix + sample.path.suffix

    def _copy(self, source: Path, target: Path) -> None:
        """Labels are written in stored pixels, so a JPEG's EXIF orientation is reset.

        Tools that apply it and tools that ignore it then both see the labels in the right place.
        """
        if not source.exists() or target.exists():  # Some disks take .prj and .PRJ for one name.
            return
        if content := with_orientation_reset(source):
            target.write_bytes(content)
        elif self.link_images:
            target.symlink_to(source.absolute(), source.is_dir())
        else:
            (shutil.copytree if source.is_dir() else shutil.copyfile)(source, target)

    def write(self, name: str, content: str | bytes) -> None:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)

    def require_sizes(self) -> None:
        if unknown := next((s for s in self.labels.samples if not s.has_size), None):
            raise UserError(
                f"{unknown.image} is missing and the labels give no size that fits them, which "
                "this conversion needs. Add the images."
            )
