"""What two images have in common, and what follows from that."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from sar_aircraft.boxes import covered, ious
from sar_aircraft.datasets.labels import Sample

KINDS = {
    "identical": "identical files",
    "copy": "re-encoded, resized, flipped or contrast-changed copies",
    "overlap": "overlapping crops, by their pixels",
    "boxes": "overlapping crops, by repeated boxes",
}
_WELL_INSIDE = 0.95


class Link(NamedTuple):
    first: int
    second: int
    kind: str
    matrix: np.ndarray
    """Takes (x, y, 1) in the first image to the second."""

    @classmethod
    def shifted(cls, first: int, second: int, kind: str, shift: Sequence[float]) -> "Link":
        return cls(first, second, kind, np.array([[1, 0, shift[0]], [0, 1, shift[1]], [0, 0, 1.0]]))

    def reversed(self) -> "Link":
        return Link(self.second, self.first, self.kind, np.linalg.inv(self.matrix))

    def carry(self, boxes: np.ndarray) -> np.ndarray:
        points = boxes.reshape(-1, 2, 2) @ self.matrix[:2, :2].T + self.matrix[:2, 2]
        return np.sort(points, axis=1).reshape(-1, 4)

    def shared_region(self, samples: Sequence[Sample]) -> np.ndarray:
        """The part of the second image that the first shows too."""
        extent = frame(samples[self.second])
        return self.carry(frame(samples[self.first]))[0].clip(0, np.tile(extent[2:], 2))


class Conflict(NamedTuple):
    link: Link
    box: np.ndarray
    """In the link's second image."""
    names: tuple[str, str | None]
    """What the first image calls the object, and the second: None if that has no box there."""


def frame(sample: Sample) -> np.ndarray:
    return np.array([0.0, 0.0, sample.width, sample.height])


def both_ways(links: Sequence[Link]) -> Iterator[Link]:
    for link in links:
        yield from (link, link.reversed())


def group_numbers(count: int, links: Sequence[Link]) -> np.ndarray:
    """For each image, a number that it shares with all that it is linked to, however indirectly."""
    ends = np.array([link[:2] for link in links], int).reshape(-1, 2)
    graph = coo_array((np.ones(len(ends)), ends.T), (count, count))
    return connected_components(graph, directed=False)[1]


def conflicts_along(link: Link, samples: Sequence[Sample]) -> Iterator[Conflict]:
    """Objects that the two images name differently, or that only one of them labels."""
    for way in (link, link.reversed()):
        first, second = samples[way.first], samples[way.second]
        boxes = way.carry(first.boxes)
        overlaps = ious(boxes[:, None], second.boxes)
        in_view = (covered(boxes, frame(second)) >= _WELL_INSIDE) & second.has_size
        for found, box, row, shows in zip(first.objects, boxes, overlaps, in_view, strict=True):
            if (best := row.max(initial=0)) >= 0.5 and way is link:
                names = [second.objects[index].name for index in np.flatnonzero(row == best)]
                if found.name not in names:
                    yield Conflict(way, box, (found.name, names[0]))
            elif best < 0.1 and shows:
                yield Conflict(way, box, (found.name, None))
