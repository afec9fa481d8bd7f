"""A link says that two images show the same ground, and how one maps onto the other."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sar_aircraft.labels.ground import connected
from sar_aircraft.labels.label_set import Sample

KINDS = {
    "identical": "identical files",
    "copy": "re-encoded, resized, flipped or contrast-changed copies",
    "overlap": "overlapping crops, by their pixels",
    "boxes": "overlapping crops, by repeated boxes",
}


class Link(NamedTuple):
    first: int
    second: int
    kind: str
    matrix: np.ndarray
    """The affine map from (x, y, 1) in the first image to the second."""

    @classmethod
    def shifted(cls, first: int, second: int, kind: str, shift: Sequence[float]) -> Link:
        return cls(first, second, kind, np.array([[1, 0, shift[0]], [0, 1, shift[1]], [0, 0, 1.0]]))

    def reversed(self) -> Link:
        return Link(self.second, self.first, self.kind, np.linalg.inv(self.matrix))

    def transfer(self, boxes: np.ndarray) -> np.ndarray:
        return transfer(boxes, self.matrix)

    def shared_region(self, samples: Sequence[Sample]) -> np.ndarray:
        """The part of the second image that the first shows too."""
        extent = image_box(samples[self.second])
        return self.transfer(image_box(samples[self.first]))[0].clip(0, np.tile(extent[2:], 2))


def transfer(boxes: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    """Map boxes by one affine matrix, or by one for each box."""
    points = boxes.reshape(-1, 2, 2) @ matrices[..., :2, :2].mT + matrices[..., None, :2, 2]
    return np.sort(points, axis=1).reshape(-1, 4)


def image_box(sample: Sample) -> np.ndarray:
    return np.array([0.0, 0.0, sample.width, sample.height])


def both_ways(links: Sequence[Link]) -> Iterator[Link]:
    for link in links:
        yield from (link, link.reversed())


def group_numbers(count: int, links: Sequence[Link]) -> np.ndarray:
    """The number of each image's connected component in the graph of links."""
    return connected(count, np.array([link[:2] for link in links], int).reshape(-1, 2))
