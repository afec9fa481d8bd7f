"""What a test run prints and saves."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from sar_aircraft.datasets.image_set import ImageSet
from sar_aircraft.evaluation import plots
from sar_aircraft.evaluation.scores import (
    SIZES,
    Matches,
    Scores,
    confusion_matrix,
    count_errors,
    mean_summary,
    score,
    scores_by_size,
)
from sar_aircraft.evaluation.tables import as_markdown, figure_text
from sar_aircraft.files import atomic_write_text
from sar_aircraft.labels.label_set import GroundTruth
from sar_aircraft.labels.splits import Split
from sar_aircraft.structures.boxes import Detections
from sar_aircraft.structures.nms import one_class_each

METRICS_FILE = "metrics.json"
METRICS_VERSION, SEVERAL_SETS_VERSION = 1, 2


def _number(value: float) -> float | None:
    return None if math.isnan(value) else float(value)


def _figures(scores: Scores) -> dict[str, Any]:
    return {name: _number(value) for name, value in scores.summary().items()} | {
        "AP50": dict(zip(scores.classes, map(_number, scores.ap50), strict=True)),
        "AP50-95": dict(zip(scores.classes, map(_number, scores.ap), strict=True)),
        "objects": dict(zip(scores.classes, scores.objects.tolist(), strict=True)),
    }


def _legend(scores: Scores) -> str:
    return f"Class columns are AP50. P and R are at scores from {scores.threshold:.3f}."


def _save(folder: Path, table: str, metrics: Mapping[str, Any]) -> None:
    atomic_write_text(folder / "table.md", table + "\n")
    text = json.dumps(metrics, indent=1, ensure_ascii=False)
    atomic_write_text(folder / METRICS_FILE, text + "\n")


@dataclass(frozen=True)
class Unscored:
    """The outcome of a test on a split whose labels are withheld."""

    split: Split
    results: Path
    labelled: Split | None

    def table(self) -> str:
        text = (
            f"The {self.split} has 0 labelled objects: its labels are withheld, so it cannot be "
            f"scored here. The results to submit are in {self.results}."
        )
        if self.labelled:
            objects = sum(len(sample.objects) for sample in self.labelled.samples)
            counts = f"{len(self.labelled.samples)} images and {objects} objects"
            text += f" For a score, give --split val, which has {counts}."
        return text


@dataclass(frozen=True)
class Report:
    split: Split
    truths: Sequence[GroundTruth]
    found: Sequence[Detections]
    reported: Sequence[Detections]
    """Those of `found` that pass the threshold."""
    scores: Scores
    parts: Mapping[str, Scores] = field(default_factory=dict)
    """Scores on what is `seen` in the training images too, on what is `unseen`, and by size."""
    label_offset: Sequence[float] = (0.0, 0.0)
    """What was added to the detections, in image pixels."""
    notes: Sequence[str] = ()
    untyped: Scores | None = None
    """With a recogniser: the detector's own scores, whatever the types."""
    as_detected: Scores | None = None
    """Of what `detect` reports, which has one type for each box."""

    @classmethod
    def of(
        cls,
        split: Split,
        images: ImageSet,
        found: Sequence[Detections],
        threshold: float,
        seen: Sequence[np.ndarray] | None,
        reported: Sequence[Detections] | None = None,
    ) -> Report:
        """Score what was found in each image of a split.

        Args:
            split: The images.
            images: How they were read.
            found: The detections in each.
            threshold: The score from which a detection is reported.
            seen: For each image, the regions that a training image shows too.
            reported: The detections to report, where the threshold is not on their own scores.
        """
        truths = [sample.truth(images.classes, images.rotated) for sample in split.samples]

        def by_part(detections: Sequence[Detections], least: float) -> dict[str, Scores]:
            matches = Matches.of(truths, detections, images.classes)
            parts = {"all": matches.scores(least)}
            if seen is not None:
                parts["seen"], parts["unseen"] = matches.inside_and_outside(seen, least)
            return parts | scores_by_size(truths, detections, images.classes, least)

        parts = by_part(found, threshold)
        if reported is None:
            reported = [each[each.scores >= threshold] for each in found]
        else:
            for name, own in by_part(reported, 0).items():
                parts[name] = replace(parts[name], precision=own.precision, recall=own.recall)
        offset = images.label_offset or (0.0, 0.0)
        return cls(split, truths, found, reported, parts.pop("all"), parts, offset)

    def with_detected(self, common_class: str = "") -> Report:
        """Add the scores of what `detect` reports. With `common_class`, that has no types."""
        truths, classes = self.truths, self.scores.classes
        found = [one_class_each(each.best_first()) for each in self.found]
        if common_class:
            truths = [replace(each, labels=each.labels.clip(max=0)) for each in truths]
            found = [replace(each, labels=0 * each.labels) for each in found]
            classes = (common_class,)
        return replace(self, as_detected=score(truths, found, classes, self.scores.threshold))

    @property
    def has_seen(self) -> bool:
        return "seen" in self.parts and bool(self.parts["seen"].objects.any())

    def rows(self) -> list[list[str]]:
        """A header, the scores on all objects and on each part that has any, and AP50-95."""
        names = ["seen", "unseen"] if self.has_seen else []
        names += [name for name in SIZES if self.parts[name].objects.any()]
        rows = [["Objects", *self.scores.classes, *self.scores.summary()]]
        for name, scores in {"all": self.scores, **{n: self.parts[n] for n in names}}.items():
            figures = (*scores.ap50, *scores.summary().values())
            rows.append([f"{scores.objects.sum()} {name}", *map(figure_text, figures)])
        if detected := self.as_detected:
            is_typed = detected.classes == self.scores.classes
            by_class = map(figure_text, detected.ap50) if is_typed else [""] * len(self.scores.ap50)
            rows.append(["as detected", *by_class, *map(figure_text, detected.summary().values())])
        if self.scores.classes[1:]:
            blanks = [""] * len(self.scores.summary())
            rows.append(["all, AP50-95", *map(figure_text, self.scores.ap), *blanks])
        return rows

    @cached_property
    def errors(self) -> dict[str, int]:
        return count_errors(self.truths, self.reported)

    def remarks(self) -> list[str]:
        counts = ", ".join(f"{count} {name}" for name, count in self.errors.items())
        notes = [f"At that threshold: {counts}.", *self.notes]
        if self.as_detected and self.scores.classes[1:]:
            notes.append(
                "The other rows count a box under each of its types, as papers do. `detect` gives "
                f"it {'its best one' if self.as_detected.classes[1:] else 'no type'}."
            )
        if self.untyped:
            figures = (f"{key} {figure_text(each)}" for key, each in self.untyped.summary().items())
            notes.append(f"The detector alone, whatever the type: {', '.join(figures)}.")
        if self.truths[0].rotated is not None:
            notes.append("Overlap is that of rotated boxes.")
        if self.has_seen:
            notes.append(
                "Seen objects stand in a training image too. Only the unseen ones say how the "
                "model will do on new scenes."
            )
        elif "seen" in self.parts:
            notes.append("No object here was found in a training image too.")
        return notes

    def table(self) -> str:
        """The paper's Table 2 row, as Markdown."""
        notes = [_legend(self.scores), *self.remarks()]
        return f"Scores on the {self.split}\n\n{as_markdown(self.rows())}\n" + "\n".join(notes)

    def metrics(self) -> dict[str, Any]:
        scores = self.scores
        return {
            "version": METRICS_VERSION,
            "split": self.split.name,
            "split_origin": self.split.origin,
            "rotated": self.truths[0].rotated is not None,
            "images": len(self.split.samples),
            **_figures(scores),
            "threshold": scores.threshold,
            "label_offset": list(self.label_offset),
            **{name: _figures(part) for name, part in self.parts.items()},
            **({"any_type": _figures(self.untyped)} if self.untyped else {}),
            **({"as_detected": _figures(self.as_detected)} if self.as_detected else {}),
            "errors": self.errors,
            "confusion": self._confusion().tolist(),
        }

    def save(self, folder: Path, provenance: dict[str, str]) -> None:
        classes = self.scores.classes
        plots.plot_pr_curves(self.scores, str(self.split), folder / "pr_curves.png")
        plots.plot_confusion(self._confusion(), classes, str(self.split), folder / "confusion.png")
        _save(folder, self.table(), self.metrics() | provenance)

    def _confusion(self) -> np.ndarray:
        return confusion_matrix(self.truths, self.reported, len(self.scores.classes), 0)


@dataclass(frozen=True)
class SetReports:
    """The outcomes of a test on several data sets, by the sets' names."""

    outcomes: Mapping[str, Report | Unscored]

    @property
    def reports(self) -> dict[str, Report]:
        return {name: each for name, each in self.outcomes.items() if isinstance(each, Report)}

    def table(self) -> str:
        lines = []
        if reports := self.reports:
            first = next(iter(reports.values()))
            rows = [["Set", *first.rows()[0]]]
            rows += [[name, *row] for name, each in reports.items() for row in each.rows()[1:]]
            blanks = [""] * (1 + len(first.scores.classes))
            rows.append(["mean", *blanks, *map(figure_text, self._means().values())])
            lines = [f"Scores on {len(reports)} sets\n", as_markdown(rows), _legend(first.scores)]
        for name, each in self.outcomes.items():
            if isinstance(each, Report):
                lines.append(" ".join([f"{name}: the {each.split}.", *each.remarks()]))
            else:
                lines.append(f"{name}: {each.table()}")
        return "\n".join(lines)

    def metrics(self) -> dict[str, Any]:
        return {
            "version": SEVERAL_SETS_VERSION,
            **{name: _number(value) for name, value in self._means().items()},
            "threshold": next(iter(self.reports.values())).scores.threshold,
            "sets": {name: each.metrics() for name, each in self.reports.items()},
        }

    def save(self, folder: Path, provenance: Mapping[str, Any]) -> None:
        if self.reports:
            _save(folder, self.table(), self.metrics() | dict(provenance))

    def _means(self) -> dict[str, float]:
        return mean_summary([each.scores for each in self.reports.values()])
