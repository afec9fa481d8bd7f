"""Score a detector and a recogniser together, on what `detect --recognizer` reports."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from mmengine import Config
from mmengine.device import get_device

from sar_aircraft.apis.data_sets import DataSet
from sar_aircraft.datasets.image_set import ImageSet
from sar_aircraft.engine.checkpoint import Checkpoint
from sar_aircraft.errors import UserError
from sar_aircraft.evaluation.report import Report
from sar_aircraft.evaluation.scores import score
from sar_aircraft.inference.detector import Detector
from sar_aircraft.inference.scoring import as_labelled, detect_sample
from sar_aircraft.labels.label_set import Sample
from sar_aircraft.labels.splits import Split
from sar_aircraft.models.description import nested_dicts
from sar_aircraft.recognition.gallery import UNKNOWN
from sar_aircraft.recognition.recognizer import Recognizer
from sar_aircraft.structures.boxes import Detections

_OTHER = "other"


class TypedDetector:
    """A checkpoint's detector, whose boxes a recogniser gives their types."""

    def __init__(
        self,
        cfg: Config,
        options: Mapping[str, Any],
        checkpoint: Checkpoint,
        recognizer: Recognizer,
        sets: Sequence[DataSet],
    ) -> None:
        for key in options:
            if key.startswith("model") and not key.endswith("score_thr"):
                raise UserError(
                    f"--cfg-options {key}: with --recognizer, the checkpoint runs as it does in "
                    "`detect`, and only its score_thr can be changed."
                )
        types = recognizer.gallery.types
        for each in sets:
            if not (names := each.labels.classes_seen()) & {*types}:
                raise UserError(
                    f"{each.root}: has the classes {', '.join(sorted(names))}, and the recogniser "
                    f"knows only {', '.join(types)}. Give a set that is labelled with those types."
                )
        labelled = (name for each in sets for name in each.labels.classes(types))
        known = dict.fromkeys((*labelled, *types))
        # In the aircraft sets, `other` is the label for what is of no listed type.
        self._unknown = _OTHER if _OTHER in known and _OTHER not in types else UNKNOWN
        self.classes = tuple(known | {self._unknown: None})
        self._checkpoint, self._recognizer = checkpoint, recognizer
        self._detector = Detector.load(checkpoint.path, "torch", cfg.filename, get_device())
        self._lowest = min(p.get("score_thr", 1) for p in nested_dicts(cfg.model.get("test_cfg")))

    def report_on(
        self, data: DataSet, split: Split, seen: Sequence[np.ndarray] | None
    ) -> tuple[Report, ImageSet]:
        """AP ranks by both confidences multiplied. P and R count what `detect` would report."""
        images = ImageSet(
            split.samples,
            self.classes,
            self._checkpoint.model_input,
            data.rotated,
            label_offset=data.label_offset,
        )
        found = (self._detect(images, sample, data.resolution) for sample in split.samples)
        boxes, typed = zip(*found, strict=True)
        threshold = self._checkpoint.metadata.threshold
        reported = [each[own.scores >= threshold] for each, own in zip(typed, boxes, strict=True)]
        report = Report.of(split, images, typed, threshold, seen, reported)
        truths = [replace(each, labels=each.labels.clip(max=0)) for each in report.truths]
        note = (
            "AP ranks by the detector's score times the type's confidence. The threshold is on the "
            f"detector's score. What the recogniser does not know counts as {self._unknown}."
        )
        untyped = score(truths, boxes, ["any"], threshold)
        return replace(report, untyped=untyped, notes=(note,)), images

    def _detect(
        self, images: ImageSet, sample: Sample, metres: float | None
    ) -> tuple[Detections, Detections]:
        """The detector's boxes as one class, and the same boxes with their types."""
        result = detect_sample(self._detector, sample, self._lowest, resolution=metres)
        boxes = as_labelled(replace(result, labels=0 * result.labels), images)
        if not len(result):
            return boxes, boxes
        result = self._recognizer.retype(result)
        names = (self._unknown if name == UNKNOWN else name for name in result.names)
        labels = np.array([*map(self.classes.index, names)], np.int64)
        return boxes, replace(boxes, scores=boxes.scores * result.type_confidences, labels=labels)
