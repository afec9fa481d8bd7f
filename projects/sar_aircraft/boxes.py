"""Upright boxes: rows of (x1, y1, x2, y2) in pixels from the image's top left corner."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


def box_sizes(boxes: np.ndarray) -> np.ndarray:
    return boxes[..., 2:] - boxes[..., :2]


def box_centres(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def box_areas(boxes: np.ndarray) -> np.ndarray:
    sizes = box_sizes(boxes)
    return sizes[..., 0] * sizes[..., 1]


def intersections(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Shared areas; the two arguments broadcast against each other."""
    low = np.maximum(first[..., :2], second[..., :2])
    sides = (np.minimum(first[..., 2:], second[..., 2:]) - low).clip(min=0)
    return sides[..., 0] * sides[..., 1]


def ious(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    shared = intersections(first, second)
    return shared / np.maximum(box_areas(first) + box_areas(second) - shared, 1e-12)


def covered(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The share of `first` that lies inside `second`."""
    return intersections(first, second) / np.maximum(box_areas(first), 1e-12)


@dataclass(frozen=True)
class Detections:
    """What a model found in one image."""

    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, which: np.ndarray) -> "Detections":
        return Detections(self.boxes[which], self.scores[which], self.labels[which])

    @staticmethod
    def above(scores: np.ndarray, boxes: np.ndarray, min_score: float) -> "Detections":
        """From a network's (N, classes) scores and (N, 4) boxes."""
        cells, labels = np.divmod(np.flatnonzero(scores >= min_score), scores.shape[1])
        return Detections(boxes[cells], scores[cells, labels], labels)

    @staticmethod
    def joined(parts: "Sequence[Detections]") -> "Detections":
        if not parts:
            return Detections(np.zeros((0, 4)), np.zeros(0, np.float32), np.zeros(0, np.int64))
        columns = zip(*((part.boxes, part.scores, part.labels) for part in parts), strict=True)
        return Detections(*map(np.concatenate, columns))

    def best_first(self) -> "Detections":
        return self[np.argsort(-self.scores, kind="stable")]
