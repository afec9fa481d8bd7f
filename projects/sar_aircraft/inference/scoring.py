"""A `Detector`'s boxes against a set's labels."""

from typing import Any

from sar_aircraft.datasets.image_set import ImageSet
from sar_aircraft.evaluation.scores import Scores, in_label_frame, score
from sar_aircraft.inference.detector import Detector
from sar_aircraft.labels.label_set import Sample
from sar_aircraft.results.result import SceneResult
from sar_aircraft.structures.boxes import Detections

SCORED_FROM = 0.01


def detect_sample(
    detector: Detector, sample: Sample, min_score: float, **options: Any
) -> SceneResult:
    """Search a labelled image, read as its set is. `options` are `Detector.detect`'s."""
    return detector.detect(sample.source, min_score=min_score, allow_empty=True, **options)


def as_labelled(result: SceneResult, images: ImageSet) -> Detections:
    size = result.width, result.height
    return in_label_frame(result.detections, images.label_offset or (0, 0), size, images.rotated)


def score_detector(detector: Detector, images: ImageSet) -> Scores:
    """As validation and `test` do, with every type of each box."""
    found = [
        as_labelled(detect_sample(detector, sample, SCORED_FROM, every_type=True), images)
        for sample in images.samples
    ]
    truths = [sample.truth(images.classes, images.rotated) for sample in images.samples]
    return score(truths, found, images.classes)
