"""What compression costs and gains: accuracy on validation images, and time."""

import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np

from sar_aircraft.datasets.formats import read_labels
from sar_aircraft.datasets.formats.reading import has_outlines
from sar_aircraft.datasets.splits import Split
from sar_aircraft.engine.checkpoint import Checkpoint
from sar_aircraft.errors import UserError
from sar_aircraft.evaluation.scores import in_label_frame, score
from sar_aircraft.inference.backends import Backend
from sar_aircraft.inference.detector import Detector
from sar_aircraft.inference.metadata import ModelMetadata
from sar_aircraft.structures.boxes import Detections

SCORED_FROM = 0.01
_TIMED_SIDE, _WARM_UPS = 640, 2


class LabelFrame(NamedTuple):
    """How a data set labels its objects: with what offset in pixels, and whether rotated."""

    offset: Sequence[float] = (0.0, 0.0)
    rotated: bool = True


def held_out_splits(
    checkpoint: Checkpoint, data: Path, rotated: bool
) -> tuple[Split, Split, LabelFrame]:
    """The training split, to calibrate on, and the validation split, to measure on."""
    labels = read_labels(data, rotated=rotated, or_upright=True)
    checkpoint.require_classes(labels.classes_seen(), labels.root)
    splits = checkpoint.splits_of(labels)
    held_out = splits["val"].samples if "val" in splits else []
    if "train" not in splits or not any(sample.objects for sample in held_out):
        raise UserError(f"{data}: compression needs training images, and val images with objects.")
    frame = LabelFrame(checkpoint.label_offset(labels).tolist(), has_outlines(labels))
    return splits["train"], splits["val"], frame


def scores_of(
    detector: Detector, split: Split, values: str = "auto", frame: LabelFrame | None = None
) -> dict[str, float]:
    classes, frame = detector.metadata.classes, frame or LabelFrame()
    rotated, found = detector.metadata.rotated and frame.rotated, []
    for sample in split.samples:
        result = detector.detect(sample.source, min_score=SCORED_FROM, values=values)
        true = Detections(result.boxes, result.scores, result.labels, result.rotated)
        found.append(in_label_frame(true, frame.offset, (sample.width, sample.height), rotated))
    truths = [sample.truth(classes, rotated) for sample in split.samples]
    return score(truths, found, classes).summary()


def milliseconds(backend: Backend, metadata: ModelMetadata, seconds: float = 1.5) -> float:
    """The median for one square of the model's input size, or of 640 px if it has none."""
    side = -(-(metadata.model_input.size or _TIMED_SIDE) // 32) * 32
    tile = np.random.default_rng(0).integers(
        0, 64, (side, side, metadata.model_input.channels), "u1"
    )
    rounds: list[float] = []
    while len(rounds) < _WARM_UPS + 3 or sum(rounds[_WARM_UPS:]) < seconds:
        began = time.perf_counter()
        backend(tile, metadata.threshold)
        rounds.append(time.perf_counter() - began)
    return 1000 * median(rounds[_WARM_UPS:])
