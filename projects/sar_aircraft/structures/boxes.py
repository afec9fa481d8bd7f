"""Upright boxes: rows of (x1, y1, x2, y2) in pixels from the image's top left corner."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from sar_aircraft import rotated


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


def shape_ious(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of upright boxes, or of rotated ones, which have five columns."""
    if first.shape[-1] == 4:
        return ious(first, second)
    # Most pairs lie far apart, and need no more than a look at their envelopes.
    near = intersections(rotated.envelopes(first), rotated.envelopes(second)) > 0
    result = np.zeros(near.shape)
    result[near] = rotated.ious(*(boxes[near] for boxes in np.broadcast_arrays(first, second)))
    return result


@dataclass(frozen=True)
class Detections:
    """What a model found in one image."""

    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    rotated: np.ndarray | None = None
    """From a rotated model. `boxes` are then their envelopes."""
    fields: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Further values for each object, by name.

    `hulls` are (N, 2, 2): a ship's true length and its true width, each as an (x, y) vector.
    """

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, which: np.ndarray) -> Detections:
        turned = None if self.rotated is None else self.rotated[which]
        fields = {name: values[which] for name, values in self.fields.items()}
        return Detections(self.boxes[which], self.scores[which], self.labels[which], turned, fields)

    @property
    def shapes(self) -> np.ndarray:
        return self.boxes if self.rotated is None else self.rotated

    @property
    def corners(self) -> np.ndarray:
        """(N, 4, 2), clockwise on screen."""
        if self.rotated is None:
            return self.boxes[:, [[0, 1], [2, 1], [2, 3], [0, 3]]]
        return rotated.corners_of(self.rotated)

    @staticmethod
    def of(
        shapes: np.ndarray, scores: np.ndarray, labels: np.ndarray, **fields: np.ndarray
    ) -> Detections:
        if shapes.shape[1] == 4:
            return Detections(shapes, scores, labels, None, fields)
        usual = rotated.in_usual_form(shapes.astype(np.float64))
        return Detections(rotated.envelopes(usual), scores, labels, usual, fields)

    def with_shapes(self, shapes: np.ndarray) -> Detections:
        return Detections.of(shapes, self.scores, self.labels, **self.fields)

    @staticmethod
    def above(
        scores: np.ndarray, shapes: np.ndarray, min_score: float, hulls: np.ndarray | None = None
    ) -> Detections:
        """From a network's (N, classes) scores, (N, 4 or 5) boxes and any (N, 4) codes of hulls."""
        cells, labels = np.divmod(np.flatnonzero(scores >= min_score), scores.shape[1])
        shapes, fields = shapes[cells], {}
        if hulls is not None:
            sides = box_sizes(shapes) if shapes.shape[1] == 4 else shapes[:, 2:4]
            codes = hulls[cells]
            sizes = np.hypot(*sides.T)[:, None] * np.exp(codes[:, :2].clip(max=1))
            angles = np.arctan2(codes[:, 3:], codes[:, 2:3]) / 2 + (0, np.pi / 2)
            fields["hulls"] = sizes[..., None] * np.stack([np.cos(angles), np.sin(angles)], -1)
        return Detections.of(shapes, scores[cells, labels], labels, **fields)

    @staticmethod
    def joined(parts: Sequence[Detections], columns: int = 4) -> Detections:
        parts = [part for part in parts if len(part)] or parts[:1]
        if not parts:
            nothing = np.zeros((0, columns)), np.zeros(0, np.float32), np.zeros(0, np.int64)
            return Detections.of(*nothing)
        each = zip(*((part.shapes, part.scores, part.labels) for part in parts), strict=True)
        fields = {name: np.concatenate([p.fields[name] for p in parts]) for name in parts[0].fields}
        return Detections.of(*map(np.concatenate, each), **fields)

    def best_first(self) -> Detections:
        return self[np.argsort(-self.scores, kind="stable")]

    def shifted(self, x: float | np.ndarray, y: float | np.ndarray) -> Detections:
        """All by the same pixels, or each by its own."""
        shift = (x, y, x, y) if self.rotated is None else (x, y, *[0 * x] * 3)
        return self.with_shapes(self.shapes + np.array(shift, np.float64).T)

    def scaled(self, factors: np.ndarray) -> Detections:
        """By one factor along x and one along y."""
        found = self
        if "hulls" in self.fields:
            found = replace(self, fields={**self.fields, "hulls": self.fields["hulls"] * factors})
        if self.rotated is None:
            return replace(found, boxes=self.boxes * np.tile(factors, 2))
        return found.with_shapes(rotated.transformed(self.rotated, np.diag(factors)))

    def clipped(self, size: np.ndarray) -> Detections:
        """A rotated box stays whole: cut, it would be no rectangle."""
        return replace(self, boxes=self.boxes.clip(0, np.tile(size, 2)))
