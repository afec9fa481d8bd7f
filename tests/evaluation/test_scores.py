from dataclasses import replace

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scipy import stats

from sar_aircraft.evaluation.bootstrap import draw_scores, interval, seed_errors
from sar_aircraft.evaluation.scores import (
    Matches,
    confusion_matrix,
    count_errors,
    score,
    scores_by_size,
)
from sar_aircraft.labels.label_set import GroundTruth
from sar_aircraft.structures.boxes import Detections

CLASSES = ("a", "b", "c", "never labelled")


def truth_of(boxes, labels, crowd=None):
    crowd = np.zeros(len(labels), bool) if crowd is None else np.array(crowd, bool)
    return GroundTruth(np.array(boxes, float).reshape(-1, 4), np.array(labels, int), crowd)


def found_of(boxes, scores, labels):
    return Detections(
        np.array(boxes, float).reshape(-1, 4), np.array(scores), np.array(labels, int)
    )


def random_case(rng):
    def boxes(count):
        corners = rng.uniform(0, 80, (count, 2))
        return np.hstack([corners, corners + rng.uniform(15, 50, (count, 2))])

    truths, found = [], []
    for _ in range(12):
        count = rng.integers(0, 8)
        truth = truth_of(boxes(count), rng.integers(3, size=count), rng.random(count) < 0.15)
        near = rng.integers(max(count, 1), size=2 * count)
        strays = rng.choice([0, 5, 500])
        all_boxes = np.vstack([truth.boxes[near] + rng.normal(0, 2, (len(near), 4)), boxes(strays)])
        labels = np.concatenate([truth.labels[near], rng.integers(4, size=strays)])
        scores = np.concatenate([rng.random(len(near)), rng.random(strays) ** 8]).round(2)  # Ties.
        truths.append(truth)
        found.append(found_of(all_boxes, scores, labels))
    return truths, found


def by_pycocotools(truths, found):
    def record(image, box, label):
        x1, y1, x2, y2 = box
        size = {"bbox": [x1, y1, x2 - x1, y2 - y1], "area": (x2 - x1) * (y2 - y1)}
        return {"image_id": image, "category_id": int(label), **size}

    annotations = [
        record(image, box, label) | {"iscrowd": int(crowd)}
        for image, truth in enumerate(truths)
        for box, label, crowd in zip(truth.boxes, truth.labels, truth.crowd, strict=True)
    ]
    coco = COCO()
    coco.dataset = {
        "images": [{"id": image} for image in range(len(truths))],
        "categories": [{"id": label} for label in range(len(CLASSES))],
        "annotations": [each | {"id": number} for number, each in enumerate(annotations, 1)],
    }
    coco.createIndex()
    results = [
        record(image, box, label) | {"score": confidence}
        for image, each in enumerate(found)
        for box, label, confidence in zip(each.boxes, each.labels, each.scores, strict=True)
    ]
    evaluation = COCOeval(coco, coco.loadRes(results), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return evaluation


@pytest.mark.parametrize("seed", range(6))
def test_agrees_with_pycocotools(seed):
    truths, found = random_case(np.random.default_rng(seed))
    ours, theirs = score(truths, found, CLASSES), by_pycocotools(truths, found)
    summary = ours.summary()
    figures = [summary[name] for name in ("mAP50-95", "mAP50", "mAP75")]
    assert figures == pytest.approx(theirs.stats[:3], abs=1e-9)
    curves = theirs.eval["precision"][:, :, :3, 0, -1].transpose(2, 0, 1)
    np.testing.assert_allclose(ours.curves[:3], curves, atol=1e-9)
    assert np.isnan(ours.ap50[3])
    assert ours.ap[:3] == pytest.approx(curves.mean((1, 2)))


@pytest.mark.parametrize("seed", range(3))
def test_sizes_agree_with_pycocotools(seed):
    truths, found = random_case(np.random.default_rng(seed))
    truths = [replace(each, boxes=each.boxes * (1 + n % 3)) for n, each in enumerate(truths)]
    found = [each.scaled(np.full(2, 1 + n % 3)) for n, each in enumerate(found)]
    ours = [
        part.summary()["mAP50-95"] for part in scores_by_size(truths, found, CLASSES, 0).values()
    ]
    assert ours == pytest.approx(by_pycocotools(truths, found).stats[3:6], abs=1e-9)


SQUARES = [(20 * n, 0, 20 * n + 10, 10) for n in range(300)]


def test_precision_recall_and_the_best_threshold():
    truths = [truth_of(SQUARES[:3], [0, 0, 1])]
    found = [found_of([SQUARES[n] for n in (0, 1, 5, 6, 7)], [0.9, 0.8, 0.4, 0.3, 0.1], [0] * 5)]
    given = score(truths, found, CLASSES, threshold=0.25)
    assert (given.precision, given.recall) == pytest.approx((2 / 4, 2 / 3))
    best = score(truths, found, CLASSES)
    assert (best.threshold, best.precision) == pytest.approx((0.6, 1))


def test_a_crowded_image_can_score_fully():
    found = found_of(SQUARES, [0.9] * 300, [0] * 300)
    assert score([truth_of(SQUARES, [0] * 300)], [found], CLASSES).summary()["mAP50-95"] == 1


def test_no_detections_score_zero():
    summary = score([truth_of(SQUARES[:1], [0])], [found_of([], [], [])], CLASSES).summary()
    assert set(summary.values()) == {0}


def test_confusion_counts_hits_mix_ups_misses_and_false_alarms():
    truths = [truth_of(SQUARES[:3], [0, 0, 1])]
    found = [found_of([SQUARES[n] for n in (0, 1, 2, 9)], [0.9, 0.9, 0.1, 0.9], [0, 1, 1, 0])]
    assert confusion_matrix(truths, found, 2, 0.5).tolist() == [[1, 1, 0], [0, 0, 1], [1, 0, 0]]


def test_each_object_and_each_box_is_one_kind_of_error():
    truth = truth_of(SQUARES[:5], [0, 0, 0, 0, 0], crowd=[0, 0, 0, 0, 1])
    boxes = [SQUARES[0], SQUARES[0], SQUARES[1], (45, 0, 55, 10), SQUARES[4], SQUARES[9]]
    found = found_of(boxes, [0.9, 0.8, 0.7, 0.6, 0.5, 0.4], [1, 0, 1, 0, 0, 0])
    counts = {"right": 1, "mistyped": 1, "misplaced": 1, "missed": 1, "false": 2}
    assert count_errors([truth], [found]) == counts


def test_a_resampling_scores_as_the_repeated_images_would():
    rng = np.random.default_rng(0)
    truths, found = random_case(rng)
    found = [Detections(f.boxes, rng.random(len(f)), f.labels) for f in found]
    drawn = rng.integers(12, size=12)
    repeated = score([truths[i] for i in drawn], [found[i] for i in drawn], CLASSES)
    weighted = Matches.of(truths, found, CLASSES).resampled(np.bincount(drawn, minlength=12))
    np.testing.assert_allclose(weighted.curves, repeated.curves)


def test_regions_divide_objects_and_false_alarms_between_them():
    truth = truth_of([(0, 0, 10, 10), (50, 0, 60, 10), (70, 0, 80, 10)], [0, 0, 0])
    found = found_of([(20, 0, 30, 10), (0, 0, 10, 10), (50, 0, 60, 10)], [0.9, 0.8, 0.7], [0, 0, 0])
    inside, outside = Matches.of([truth], [found], CLASSES).inside_and_outside(
        [np.array([(0, 0, 40, 40)])], 0.5
    )
    assert (inside.precision, inside.recall, outside.precision, outside.recall) == (0.5, 1, 1, 0.5)


def test_the_interval_is_the_binomial_one_and_widens_for_repeated_images():
    box = [(0, 0, 9, 9)]
    found = [found_of(box * hit, [1.0] * hit, [0] * hit) for hit in [0] * 200 + [1] * 200]
    matches = Matches.of([truth_of(box, [0])] * 400, found, CLASSES)
    for repeats in (1, 4):
        low, high = interval(draw_scores([matches], np.arange(400) // repeats)["mAP50"])
        assert high - low == pytest.approx(2 * 1.96 * (0.25 * repeats / 400) ** 0.5, rel=0.15)


def test_seed_errors_are_student_s_alone_and_borrow_from_other_models():
    scores = [0.50, 0.52, 0.55, 0.56, 0.57]
    alone, single = seed_errors([scores, [0.9]])
    expected = stats.t.interval(0.95, 4, scale=stats.sem(scores))
    assert interval(alone) == pytest.approx(expected, rel=0.2)
    assert not single.any()
    assert seed_errors([[0.5, 0.5], scores])[0].std() > 0.01
