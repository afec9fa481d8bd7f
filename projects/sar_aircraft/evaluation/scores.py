"""Average precision by COCO's rules, and precision and recall at one threshold."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sar_aircraft.labels.label_set import ANY_CLASS, GroundTruth
from sar_aircraft.metadata import DEFAULT_THRESHOLD
from sar_aircraft.rotated import from_upright
from sar_aircraft.structures.boxes import Detections, box_areas, covered, shape_ious

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
RECALL_POINTS = np.linspace(0, 1, 101)
_COCO_DETECTION_LIMIT = 100
SIZES = {"small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, np.inf)}
"""COCO's ranges of a box's area, in image pixels."""
_NEAR_MISS = 0.1


@dataclass(frozen=True)
class Scores:
    classes: tuple[str, ...]
    objects: np.ndarray
    """Labelled objects of each class."""
    curves: np.ndarray
    """Precision by (class, IoU threshold, recall point); NaN for a class with no objects."""
    threshold: float
    precision: float
    recall: float

    @property
    def ap50(self) -> np.ndarray:
        return self.curves[:, 0].mean(1)

    @property
    def ap(self) -> np.ndarray:
        """AP50-95, by class."""
        return self.curves.mean((1, 2))

    def summary(self) -> dict[str, float]:
        curves = self.curves[self.objects > 0]
        return {
            "mAP50": float(curves[:, 0].mean()) if len(curves) else np.nan,
            "mAP75": float(curves[:, 5].mean()) if len(curves) else np.nan,
            "mAP50-95": float(curves.mean()) if len(curves) else np.nan,
            "P": self.precision,
            "R": self.recall,
        }


@dataclass(frozen=True)
class Matches:
    """Every detection, best first, with the object that it takes. Crowds are no objects."""

    classes: tuple[str, ...]
    objects: Detections
    object_images: np.ndarray
    found: Detections
    found_images: np.ndarray
    taken: np.ndarray
    """By IoU threshold and detection: the object's index, or -1."""
    in_crowd: np.ndarray

    @classmethod
    def of(
        cls,
        truths: Sequence[GroundTruth],
        found: Sequence[Detections],
        classes: Sequence[str],
        areas: tuple[float, float] | None = None,
    ) -> Matches:
        """With `areas`, a detection takes an object of such an area rather than any other."""
        # COCO's 100 detections an image would cap recall in a scene with more objects than that.
        most = max(len(truth.labels) for truth in truths)
        limit = _COCO_DETECTION_LIMIT if most <= _COCO_DETECTION_LIMIT else 2 * most
        kept = [_limited(detections.best_first(), limit) for detections in found]
        objects = [Detections(t.boxes, np.ones(len(t.boxes)), t.labels)[~t.crowd] for t in truths]
        starts = np.cumsum([0, *map(len, objects)]).tolist()
        matched = [_match(*each, areas) for each in zip(truths, kept, starts, strict=False)]
        taken, in_crowd = (np.concatenate(part, axis=1) for part in zip(*matched, strict=True))
        images, joined = np.arange(len(truths)), Detections.joined(kept)
        order = np.argsort(-joined.scores, kind="stable")
        return cls(
            tuple(classes),
            Detections.joined(objects),
            np.repeat(images, np.diff(starts)),
            joined[order],
            np.repeat(images, [*map(len, kept)])[order],
            taken[:, order],
            in_crowd[:, order],
        )

    def scores(self, threshold: float | None = None) -> Scores:
        """P and R count all classes together at IoU 0.5, from `threshold` up.

        Without a threshold, the one with the best F1 here is taken: do that on validation data.
        """
        return self._weighted(np.ones(len(self.objects)), np.ones(len(self.found)), threshold)

    def resampled(self, image_counts: np.ndarray) -> Scores:
        """As if each image were there that many times."""
        return self._weighted(image_counts[self.object_images], image_counts[self.found_images], 0)

    def inside_and_outside(
        self, regions: Sequence[np.ndarray], threshold: float
    ) -> tuple[Scores, Scores]:
        """Scores in each image's regions, and in the rest. A hit goes where its object does."""
        objects = _is_inside(self.objects.boxes, self.object_images, regions)
        strays = _is_inside(self.found.boxes, self.found_images, regions)
        return self._weighted(objects, strays, threshold), self._weighted(
            ~objects, ~strays, threshold
        )

    def _weighted(
        self, object_weights: np.ndarray, stray_weights: np.ndarray, threshold: float | None
    ) -> Scores:
        true = np.append(object_weights, 0.0)[self.taken]
        counted = np.where(self.taken >= 0, true, stray_weights * ~self.in_crowd)
        objects = np.bincount(self.objects.labels, object_weights, len(self.classes)).astype(int)
        curves = np.full((len(objects), len(IOU_THRESHOLDS), len(RECALL_POINTS)), np.nan)
        for label in np.flatnonzero(objects):
            own = np.flatnonzero(self.found.labels == label)
            curves[label] = _precision_curves(true[:, own], counted[:, own], objects[label])
        if threshold is None:
            threshold = best_threshold([self])
        hits, reported = (each[0, self.found.scores >= threshold].sum() for each in (true, counted))
        precision, recall = float(hits / max(reported, 1)), float(hits / max(objects.sum(), 1))
        return Scores(self.classes, objects, curves, threshold, precision, recall)


def score(
    truths: Sequence[GroundTruth],
    found: Sequence[Detections],
    classes: Sequence[str],
    threshold: float | None = None,
) -> Scores:
    return Matches.of(truths, found, classes).scores(threshold)


def scores_by_size(
    truths: Sequence[GroundTruth],
    found: Sequence[Detections],
    classes: Sequence[str],
    threshold: float,
) -> dict[str, Scores]:
    """For each of `SIZES`. A hit goes by its object's area, and a false alarm by its own."""
    shapes = np.concatenate([truth.shapes[~truth.crowd] for truth in truths])
    parts = {}
    for name, areas in SIZES.items():
        matches = Matches.of(truths, found, classes, areas)
        weights = _has_area(shapes, areas), _has_area(matches.found.shapes, areas)
        parts[name] = matches._weighted(*weights, threshold)
    return parts


def _has_area(shapes: np.ndarray, areas: tuple[float, float]) -> np.ndarray:
    own = box_areas(shapes) if shapes.shape[1] == 4 else shapes[:, 2:4].prod(1)
    return (own >= areas[0]) & (own <= areas[1])


def _limited(found: Detections, limit: int) -> Detections:
    kept = np.ones(len(found), bool)
    for label in np.flatnonzero(np.bincount(found.labels) > limit):
        kept[np.flatnonzero(found.labels == label)[limit:]] = False
    return found[kept]


def _is_inside(boxes: np.ndarray, images: np.ndarray, regions: Sequence[np.ndarray]) -> np.ndarray:
    inside = np.zeros(len(boxes), bool)
    order = np.argsort(images, kind="stable")
    by_image = np.split(order, np.searchsorted(images[order], np.arange(1, len(regions))))
    for own, parts in zip(by_image, regions, strict=True):
        inside[own] = covered(boxes[own, None], parts).max(1, initial=0) >= 0.5
    return inside


def _greedy_match(
    overlaps: np.ndarray, thresholds: np.ndarray, preferred: np.ndarray | None = None
) -> np.ndarray:
    """For each threshold and detection (best first), the object that it takes, or -1."""
    matched = np.full((len(thresholds), len(overlaps)), -1)
    free = np.ones((len(thresholds), overlaps.shape[1]), bool)
    rows = np.arange(len(thresholds))
    for index in np.flatnonzero((overlaps >= thresholds.min()).any(1)):
        offered = overlaps[index] * free
        if preferred is not None:
            offered = offered + preferred * (offered >= thresholds[:, None])
        best = offered.shape[1] - 1 - offered[:, ::-1].argmax(1)  # The last of equals, as in COCO.
        taken = offered[rows, best] >= thresholds
        matched[taken, index] = best[taken]
        free[rows[taken], best[taken]] = False
    return matched


def _overlaps(truth: GroundTruth, found: Detections) -> np.ndarray:
    """By detection and object. The truth decides whether boxes count as rotated."""
    shapes = found.boxes
    if truth.rotated is not None:
        shapes = from_upright(found.boxes) if found.rotated is None else found.rotated
    return shape_ious(shapes.astype(np.float64)[:, None], truth.shapes[~truth.crowd])


def _match(
    truth: GroundTruth, found: Detections, first_object: int, areas: tuple[float, float] | None
) -> tuple[np.ndarray, np.ndarray]:
    """By IoU threshold and detection: the object taken, and whether it lies in a crowd."""
    boxes = found.boxes.astype(np.float64)[:, None]
    same_class = (found.labels[:, None] == truth.labels) | (truth.labels == ANY_CLASS)
    overlaps = _overlaps(truth, found) * same_class[:, ~truth.crowd]
    preferred = None if areas is None else _has_area(truth.shapes[~truth.crowd], areas)
    taken = _greedy_match(overlaps, IOU_THRESHOLDS, preferred)
    in_crowd = covered(boxes, truth.boxes[truth.crowd]) * same_class[:, truth.crowd]
    return (
        np.where(taken < 0, -1, taken + first_object),
        in_crowd.max(1, initial=0) >= IOU_THRESHOLDS[:, None],
    )


def _precision_curves(true: np.ndarray, counted: np.ndarray, objects: int) -> list[np.ndarray]:
    # Precision can only peak at a hit, and most detections are none at any threshold.
    hits = np.flatnonzero(true.any(0))
    found, reported = true[:, hits].cumsum(1), counted.cumsum(1)[:, hits]
    precision = np.pad(found / np.maximum(reported, 1), [(0, 0), (0, 1)])
    envelopes = np.maximum.accumulate(precision[:, ::-1], axis=1)[:, ::-1]
    return [
        envelope[np.searchsorted(recall, RECALL_POINTS)]
        for envelope, recall in zip(envelopes, found / objects, strict=True)
    ]


def best_threshold(sets: Sequence[Matches]) -> float:
    """The score from which the mean of the data sets' F1, at IoU 0.5, is highest."""
    scores, gains = [], []
    for matches in sets:
        is_hit = matches.taken[0] >= 0
        counted = is_hit | ~matches.in_crowd[0]
        f1 = 2 * np.cumsum(is_hit[counted]) / (np.arange(counted.sum()) + 1 + len(matches.objects))
        scores.append(matches.found.scores[counted])
        gains.append(np.diff(f1, prepend=0))
    order = np.argsort(-(joined := np.concatenate(scores)), kind="stable")
    total = np.cumsum(np.concatenate(gains)[order]).round(12)
    if not total.any():
        return DEFAULT_THRESHOLD
    # Midway to the next score, so that the last hit kept does not sit on the edge.
    return float(np.append(joined[order], 0)[total.argmax() :][:2].mean())


def mean_summary(sets: Sequence[Scores]) -> dict[str, float]:
    """Each figure's mean over the data sets that have objects, whatever their sizes."""
    summaries = [scores.summary() for scores in [s for s in sets if s.objects.any()] or sets]
    return {name: float(np.mean([each[name] for each in summaries])) for name in summaries[0]}


def in_label_frame(
    found: Detections, offset: Sequence[float] | np.ndarray, size: Sequence[int], rotated: bool
) -> Detections:
    """Detections as one data set would label them, to be scored against its labels.

    Args:
        found: What a model found in one image, at the objects' true positions.
        offset: The set's label offset (dx, dy), in image pixels.
        size: The image's width and height.
        rotated: Whether the labels are rotated. If not, rotated boxes become their envelopes.
    """
    if found.rotated is not None and rotated:
        return found.shifted(*offset)
    if found.rotated is None and not np.any(offset):
        return found
    upright = Detections(found.boxes, found.scores, found.labels)
    return upright.shifted(*offset).clipped(np.array(size))


def confusion_matrix(
    truths: Sequence[GroundTruth], found: Sequence[Detections], class_count: int, threshold: float
) -> np.ndarray:
    """Counts by (true class, predicted class) at IoU 0.5. Background is the last of each."""
    matrix = np.zeros((class_count + 1, class_count + 1), np.int64)
    for truth, detections in zip(truths, found, strict=True):
        kept = detections[detections.scores >= threshold].best_first()
        labels = truth.labels[~truth.crowd]
        (matched,) = _greedy_match(_overlaps(truth, kept), IOU_THRESHOLDS[:1])
        counted = (matched >= 0) | ~_in_a_crowd(truth, kept)
        true_labels = np.append(labels, class_count)[matched]
        np.add.at(matrix, (true_labels[counted], kept.labels[counted]), 1)
        np.add.at(matrix[:, class_count], np.delete(labels, matched[matched >= 0]), 1)
    return matrix


def count_errors(truths: Sequence[GroundTruth], reported: Sequence[Detections]) -> dict[str, int]:
    """Each object is `right`, `mistyped`, `misplaced` or `missed`. Any further box is `false`.

    A mistyped object has a box at IoU 0.5 of another class, and a misplaced one has a box of any
    class at IoU 0.1 to 0.5. No box counts twice.
    """
    counts = dict.fromkeys(("right", "missed", "false", "misplaced", "mistyped"), 0)
    for truth, detections in zip(truths, reported, strict=True):
        found = detections.best_first()
        overlaps = _overlaps(truth, found)
        same_class = found.labels[:, None] == truth.labels[~truth.crowd]
        free_boxes, free_objects = (np.ones(count, bool) for count in overlaps.shape)
        for name, allowed, least in (
            ("right", same_class, 0.5),
            ("mistyped", True, 0.5),
            ("misplaced", True, _NEAR_MISS),
        ):
            offered = overlaps * allowed * free_boxes[:, None] * free_objects
            (matched,) = _greedy_match(offered, np.array([least]))
            free_boxes[matched >= 0] = free_objects[matched[matched >= 0]] = False
            counts[name] += int((matched >= 0).sum())
        counts["missed"] += int(free_objects.sum())
        counts["false"] += int((free_boxes & ~_in_a_crowd(truth, found)).sum())
    return counts


def _in_a_crowd(truth: GroundTruth, found: Detections) -> np.ndarray:
    return covered(found.boxes[:, None], truth.boxes[truth.crowd]).max(1, initial=0) >= 0.5
