"""Map the boxes of one image into an overlapping one, and compare them with its own."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sar_aircraft.labels.audit.links import Link, both_ways, image_box, transfer
from sar_aircraft.labels.label_set import Sample
from sar_aircraft.structures.boxes import covered, ious

LINKS_AT_ONCE = 1000
_PAIRS_AT_ONCE = 2**17
_WELL_INSIDE = 0.95


class Conflict(NamedTuple):
    link: Link
    box: np.ndarray
    """The box, in the pixels of the link's second image."""
    names: tuple[str, str | None]
    """The object's class in each image. The second is None if that image has no box for it."""


class TransferredBoxes(NamedTuple):
    """The boxes of each link's first image, mapped into its second image. Each box is a row."""

    links: np.ndarray
    boxes: np.ndarray
    names: np.ndarray
    visible: np.ndarray
    """The fraction of the box that lies inside the second image."""
    overlaps: np.ndarray
    """The highest IoU of the box with a box of the second image."""
    other_names: np.ndarray
    """The class of the best-matching box. Ties go to a box of the same class."""
    coincides: np.ndarray
    """Whether a box of the second image equals it to within a pixel."""


class BoxTransfer:
    """Holds the boxes of all images in one array, to compare them across many links at once."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        self.samples = samples
        self._boxes = np.concatenate([np.zeros((0, 4)), *(sample.boxes for sample in samples)])
        self._image_boxes = np.array([*map(image_box, samples)])
        self._counts = np.array([len(sample.objects) for sample in samples])
        self._starts = np.cumsum(self._counts) - self._counts
        names = [found.name for sample in samples for found in sample.objects]
        self._classes, self._names = np.unique(np.array(names, object), return_inverse=True)

    def along(self, links: Sequence[Link]) -> TransferredBoxes:
        firsts, seconds = np.array([link[:2] for link in links]).T
        counts = self._counts[firsts]
        which = np.repeat(np.arange(len(links)), counts)
        own = np.arange(len(which)) + (self._starts[firsts] - np.cumsum(counts) + counts)[which]
        boxes = transfer(self._boxes[own], np.array([link.matrix for link in links])[which])
        names, targets = self._names[own], seconds[which]
        overlaps, other_names = np.zeros(len(own)), names.copy()
        coincides = np.zeros(len(own), bool)
        for rows, others in self._batches(targets):
            ours, theirs = boxes[rows, None], self._boxes[others]
            each = ious(ours, theirs)
            overlaps[rows] = best = each.max(1)
            tied, is_alike = each == best[:, None], self._names[others] == names[rows, None]
            partners = others[:, 0] + (tied * (1 + is_alike)).argmax(1)
            other_names[rows] = self._names[partners]
            coincides[rows] = (np.abs(ours - theirs) < 1).all(2).any(1)
        visible = covered(boxes, self._image_boxes[targets])
        names, other_names = self._classes[names], self._classes[other_names]
        return TransferredBoxes(which, boxes, names, visible, overlaps, other_names, coincides)

    def _batches(self, images: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Batch `images` by their number of boxes. Yields their positions and their box indices."""
        counts = self._counts[images]
        for count in np.unique(counts[counts > 0]):
            alike = np.flatnonzero(counts == count)
            for rows in np.array_split(alike, 1 + len(alike) * count // _PAIRS_AT_ONCE):
                yield rows, self._starts[images[rows], None] + np.arange(count)

    def conflicts(self, links: Sequence[Link]) -> Iterator[Conflict]:
        """The objects that two linked images give different classes, or that only one labels."""
        for start in range(0, len(links), LINKS_AT_ONCE):
            directed = list(both_ways(links[start : start + LINKS_AT_ONCE]))
            mapped = self.along(directed)
            is_forward = mapped.links % 2 == 0
            disputed = is_forward & (mapped.overlaps >= 0.5) & (mapped.names != mapped.other_names)
            has_size = np.array([self.samples[link.second].has_size for link in directed])[
                mapped.links
            ]
            missing = has_size & (mapped.overlaps < 0.1) & (mapped.visible >= _WELL_INSIDE)
            for row in np.flatnonzero(disputed | missing):
                names = (mapped.names[row], mapped.other_names[row] if disputed[row] else None)
                yield Conflict(directed[mapped.links[row]], mapped.boxes[row], names)
