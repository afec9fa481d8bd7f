"""What a recogniser's test prints and saves."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sar_aircraft.evaluation import plots
from sar_aircraft.evaluation.report import METRICS_FILE, METRICS_VERSION
from sar_aircraft.evaluation.tables import as_markdown, figure_text
from sar_aircraft.files import atomic_write_text
from sar_aircraft.labels.splits import Split

_BINS = 10


def calibration_error(confidence: np.ndarray, is_right: np.ndarray) -> float:
    """How far confidence is from accuracy, on average over ten bands of confidence (ECE)."""
    bands = np.minimum((confidence * _BINS).astype(int), _BINS - 1)
    return float(np.abs(np.bincount(bands, confidence - is_right)).sum() / len(bands))


@dataclass(frozen=True)
class TypeReport:
    split: Split
    types: Sequence[str]
    truth: np.ndarray
    probabilities: np.ndarray
    is_unknown: np.ndarray
    part_choices: Mapping[str, np.ndarray]
    """What each part of the recogniser would answer alone."""
    is_seen: np.ndarray | None

    def _figures(self, which: np.ndarray) -> dict[str, Any]:
        def share(flags: np.ndarray) -> float | None:
            return float(flags.mean()) if len(flags) else None

        truth, probabilities = self.truth[which], self.probabilities[which]
        is_right = probabilities.argmax(1) == truth
        return {
            "chips": len(truth),
            "accuracy": share(is_right),
            "unknown": share(self.is_unknown[which]),
            "ECE": calibration_error(probabilities.max(1), is_right) if len(truth) else None,
            "by_type": {name: share(is_right[truth == n]) for n, name in enumerate(self.types)},
        }

    def metrics(self) -> dict[str, Any]:
        parts = {} if self.is_seen is None else {"seen": self.is_seen, "unseen": ~self.is_seen}
        confusion = np.zeros((len(self.types),) * 2, int)
        np.add.at(confusion, (self.truth, self.probabilities.argmax(1)), 1)
        return {
            "version": METRICS_VERSION,
            "split": self.split.name,
            "split_origin": self.split.origin,
            **self._figures(np.ones(len(self.truth), bool)),
            **{name: self._figures(which) for name, which in parts.items()},
            "parts": {k: float((v == self.truth).mean()) for k, v in self.part_choices.items()},
            "confusion": confusion.tolist(),
        }

    def table(self) -> str:
        metrics = self.metrics()
        shown = {"all": metrics}
        if self.is_seen is not None and self.is_seen.any():
            shown |= {name: metrics[name] for name in ("seen", "unseen")}
        rows = [["Chips", *self.types, "Accuracy", "Unknown", "ECE"]]
        for name, part in shown.items():
            values = (*part["by_type"].values(), part["accuracy"], part["unknown"], part["ECE"])
            cells = (figure_text(np.nan if value is None else value) for value in values)
            rows.append([f"{part['chips']} {name}", *cells])
        alone = ", ".join(f"{name} {value:.3f}" for name, value in metrics["parts"].items())
        return (
            f"Scores on the {self.split}\n\n{as_markdown(rows)}\nAccuracy is that of the likeliest "
            f"type, also for the share that is called unknown. Alone: {alone}."
        )

    def save(self, folder: Path, provenance: dict[str, str]) -> None:
        metrics = self.metrics()
        matrix = np.array(metrics["confusion"])
        plots.plot_confusion(matrix, self.types, str(self.split), folder / "confusion.png")
        atomic_write_text(folder / "table.md", self.table() + "\n")
        text = json.dumps(metrics | provenance, indent=1, ensure_ascii=False)
        atomic_write_text(folder / METRICS_FILE, text + "\n")
