"""What a test run prints and saves."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sar_aircraft.boxes import Detections, box_sizes
from sar_aircraft.datasets.labels import Truth
from sar_aircraft.datasets.splits import Split
from sar_aircraft.evaluation import plots
from sar_aircraft.evaluation.scores import Scores, confusion_matrix
from sar_aircraft.files import write_text_whole

METRICS_FILE = "metrics.json"
METRICS_VERSION = 1
_EXAMPLES = 6


def _number(value: float) -> float | None:
    return None if math.isnan(value) else float(value)


@dataclass(frozen=True)
class Report:
    split: Split
    truths: Sequence[Truth]
    found: Sequence[Detections]
    scores: Scores

    def table(self) -> str:
        """The paper's Table 2 row, as Markdown."""
        scores = self.scores
        cells = [*zip(scores.classes, scores.ap50, strict=True), *scores.summary().items()]
        header = [name.replace("|", r"\|").replace("<", r"\<").ljust(5) for name, _ in cells]
        values = ["-" if math.isnan(value) else f"{value:.3f}" for _, value in cells]
        rows = [
            header,
            ["-" * len(name) for name in header],
            [value.ljust(len(name)) for name, value in zip(header, values, strict=True)],
        ]
        return (
            f"Scores on the {self.split}\n\n"
            + "".join(f"| {' | '.join(row)} |\n" for row in rows)
            + f"\nClass columns are AP50. P and R are at scores from {scores.threshold:.3f}."
        )

    def metrics(self) -> dict[str, Any]:
        scores = self.scores
        return {
            "version": METRICS_VERSION,
            "split": self.split.name,
            "split_origin": self.split.origin,
            "images": len(self.split.samples),
            **{name: _number(value) for name, value in scores.summary().items()},
            "threshold": scores.threshold,
            "AP50": dict(zip(scores.classes, map(_number, scores.ap50), strict=True)),
            "objects": dict(zip(scores.classes, scores.objects.tolist(), strict=True)),
            "confusion": self._confusion().tolist(),
        }

    def coco_results(self, category_ids: dict[str, int]) -> list[dict[str, Any]]:
        """With a COCO set's own ids; else images and classes are numbered from 1."""
        classes = self.scores.classes
        ids = category_ids or {name: index for index, name in enumerate(classes, 1)}
        return [
            {
                "image_id": number if sample.coco_id is None else sample.coco_id,
                "file_name": sample.name,
                "category_id": ids[classes[label]],
                "category": classes[label],
                "bbox": [*box[:2].tolist(), *box_sizes(box).tolist()],
                "score": float(confidence),
            }
            for number, (sample, found) in enumerate(
                zip(self.split.samples, self.found, strict=True), 1
            )
            for box, label, confidence in zip(found.boxes, found.labels, found.scores, strict=True)
            if classes[label] in ids
        ]

    def save(self, folder: Path, provenance: dict[str, str]) -> None:
        classes = self.scores.classes
        plots.plot_pr_curves(self.scores, str(self.split), folder / "pr_curves.png")
        plots.plot_confusion(self._confusion(), classes, str(self.split), folder / "confusion.png")
        write_text_whole(folder / "table.md", self.table() + "\n")
        text = json.dumps(self.metrics() | provenance, indent=1, ensure_ascii=False)
        write_text_whole(folder / METRICS_FILE, text + "\n")

    def save_pictures(
        self, folder: Path, load_image: Callable[[Path], np.ndarray], *, every: bool
    ) -> None:
        """Evenly spaced through the split, not chosen for looks."""
        count = len(self.found)
        for index in np.linspace(
            0, count - 1, count if every else min(count, _EXAMPLES), dtype=int
        ):
            sample, found = self.split.samples[index], self.found[index]
            plots.plot_example(
                load_image(sample.image),
                self.truths[index],
                found[found.scores >= self.scores.threshold],
                self.scores.classes,
                f"{sample.name}, {self.split.name} split",
                folder / f"{index:04d}_{sample.image.stem}.jpg",
            )

    def _confusion(self) -> np.ndarray:
        scores = self.scores
        return confusion_matrix(self.truths, self.found, len(scores.classes), scores.threshold)
