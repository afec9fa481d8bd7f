"""Average precision by COCO's rules, and precision and recall at one threshold."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sar_aircraft.boxes import Detections, covered, ious
from sar_aircraft.datasets.labels import Truth

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
RECALL_POINTS = np.linspace(0, 1, 101)
DEFAULT_THRESHOLD = 0.25
_COCO_DETECTION_LIMIT = 100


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

    def summary(self) -> dict[str, float]:
        curves = self.curves[self.objects > 0]
        return {
            "mAP50": float(curves[:, 0].mean()) if len(curves) else np.nan,
            "mAP75": float(curves[:, 5].mean()) if len(curves) else np.nan,
            "mAP50-95": float(curves.mean()) if len(curves) else np.nan,
            "P": self.precision,
            "R": self.recall,
        }


def score(
    truths: Sequence[Truth],
    found: Sequence[Detections],
    classes: Sequence[str],
    threshold: float | None = None,
) -> Scores:
    """Score detections. P and R count all classes together at IoU 0.5, from `threshold` up.

    Without a threshold, the one with the best F1 here is taken: do that on validation data only.
    """
    # COCO's 100 detections an image would cap recall in a scene with more objects than that.
    most_objects = max(len(truth.labels) for truth in truths)
    limit = _COCO_DETECTION_LIMIT if most_objects <= _COCO_DETECTION_LIMIT else 2 * most_objects
    found = [detections.best_first() for detections in found]
    labels = np.concatenate([truth.labels[~truth.crowd] for truth in truths])
    objects = np.bincount(labels, minlength=len(classes))
    curves = np.full((len(classes), len(IOU_THRESHOLDS), len(RECALL_POINTS)), np.nan)
    all_scores, all_hits = [], []
    for label in range(len(classes)):
        of_class = [each[np.flatnonzero(each.labels == label)[:limit]] for each in found]
        scores = np.concatenate([each.scores for each in of_class])
        matches = [_match(truth, each, label) for truth, each in zip(truths, of_class, strict=True)]
        order = np.argsort(-scores, kind="stable")
        hits, counted = np.concatenate(matches, axis=-1)[..., order]
        if objects[label]:
            curves[label] = [
                _precision_curve(hit[count], objects[label])
                for hit, count in zip(hits, counted, strict=True)
            ]
        all_scores.append(scores[order][counted[0]])
        all_hits.append(hits[0][counted[0]])

    scores, hits = np.concatenate(all_scores), np.concatenate(all_hits)
    if threshold is None:
        threshold = _best_threshold(scores, hits, len(labels))
    kept = hits[scores >= threshold]
    precision, recall = kept.sum() / max(len(kept), 1), kept.sum() / max(len(labels), 1)
    return Scores(tuple(classes), objects, curves, threshold, float(precision), float(recall))


def _greedy_match(overlaps: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """For each threshold and detection (best first), the object that it takes, or -1."""
    matched = np.full((len(thresholds), len(overlaps)), -1)
    free = np.ones((len(thresholds), overlaps.shape[1]), bool)
    rows = np.arange(len(thresholds))
    for index in np.flatnonzero((overlaps >= thresholds.min()).any(1)):
        offered = overlaps[index] * free
        best = offered.shape[1] - 1 - offered[:, ::-1].argmax(1)  # The last of equals, as in COCO.
        taken = offered[rows, best] >= thresholds
        matched[taken, index] = best[taken]
        free[rows[taken], best[taken]] = False
    return matched


def _match(truth: Truth, found: Detections, label: int) -> np.ndarray:
    """By IoU threshold and detection: whether it is a hit, and whether it counts at all."""
    boxes = found.boxes.astype(np.float64)[:, None]
    of_class = truth.labels == label
    hits = _greedy_match(ious(boxes, truth.boxes[of_class & ~truth.crowd]), IOU_THRESHOLDS) >= 0
    in_crowd = covered(boxes, truth.boxes[of_class & truth.crowd]).max(1, initial=0)
    return np.stack([hits, hits | (in_crowd < IOU_THRESHOLDS[:, None])])


def _precision_curve(hits: np.ndarray, objects: int) -> np.ndarray:
    true = np.cumsum(hits)
    precision = np.append(true / np.arange(1, len(hits) + 1), 0)
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    return envelope[np.searchsorted(true / objects, RECALL_POINTS)]


def _best_threshold(scores: np.ndarray, hits: np.ndarray, objects: int) -> float:
    if not hits.any():
        return DEFAULT_THRESHOLD
    order = np.argsort(-scores, kind="stable")
    f1 = 2 * np.cumsum(hits[order]) / (np.arange(1, len(order) + 1) + objects)
    # Midway to the next score, so that the last hit kept does not sit on the edge.
    return float(np.append(scores[order], 0)[f1.argmax() :][:2].mean())


def confusion_matrix(
    truths: Sequence[Truth], found: Sequence[Detections], class_count: int, threshold: float
) -> np.ndarray:
    """Counts by (true class, predicted class) at IoU 0.5. Background is the last of each."""
    matrix = np.zeros((class_count + 1, class_count + 1), np.int64)
    for truth, detections in zip(truths, found, strict=True):
        kept = detections[detections.scores >= threshold].best_first()
        boxes, labels = truth.boxes[~truth.crowd], truth.labels[~truth.crowd]
        (matched,) = _greedy_match(ious(kept.boxes[:, None], boxes), IOU_THRESHOLDS[:1])
        in_crowd = covered(kept.boxes[:, None], truth.boxes[truth.crowd]).max(1, initial=0) >= 0.5
        counted = (matched >= 0) | ~in_crowd
        true_labels = np.append(labels, class_count)[matched]
        np.add.at(matrix, (true_labels[counted], kept.labels[counted]), 1)
        np.add.at(matrix[:, class_count], np.delete(labels, matched[matched >= 0]), 1)
    return matrix
