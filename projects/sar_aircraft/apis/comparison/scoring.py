"""Score each model's results on the images that all runs of a comparison share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from sar_aircraft.apis.data_sets import DataSet
from sar_aircraft.evaluation.bootstrap import draw_scores, resamplings
from sar_aircraft.evaluation.peer_classes import as_text, require_likely_order
from sar_aircraft.evaluation.results import read_results, read_types
from sar_aircraft.evaluation.scores import (
    Matches,
    Scores,
    confusion_matrix,
    count_errors,
    score,
    scores_by_size,
)
from sar_aircraft.labels.audit.findings import seen_regions
from sar_aircraft.labels.audit.links import group_numbers
from sar_aircraft.labels.audit.search import find_links
from sar_aircraft.labels.label_set import Sample
from sar_aircraft.labels.splits import Split
from sar_aircraft.recognition.report import calibration_error
from sar_aircraft.structures.boxes import Detections, covered

Figures = Mapping[str, Mapping[str, float]]
"""One seed's figures, by their group and then by their column."""


@dataclass(frozen=True)
class Entry:
    """One model, or one peer's results."""

    name: str
    seeds: Sequence[Figures]
    draws: Mapping[str, np.ndarray]
    """The figures of the group `all` that get an interval, in each resampling."""
    places: int
    """The number of scored images with objects, where those that overlap count as one."""
    cost: Mapping[str, Any] = field(default_factory=dict)
    curves: Sequence[Scores] = ()
    reported: Sequence[Detections] = ()
    """The first seed's detections that pass its threshold, by image."""

    def values(self, figure: str, group: str = "all") -> list[float]:
        return [figures[group][figure] for figures in self.seeds]


@dataclass(frozen=True)
class Part:
    """The images that one run scores, and those that it trains on."""

    split: Split
    trained: Sequence[Sample]


class Scorer:
    """One data set's scored images: a split, or every fold in turn."""

    def __init__(self, data: DataSet, classes: Sequence[str], parts: Sequence[Part]) -> None:
        self.data, self.classes, self.parts = data, classes, parts
        self.samples = [sample for part in parts for sample in part.split.samples]
        self._folds = np.repeat(range(len(parts)), [len(part.split.samples) for part in parts])
        self._seen = [
            regions for part in parts for regions in seen_regions(part.trained, part.split.samples)
        ]
        self._groups = group_numbers(len(self.samples), find_links(self.samples))
        has_objects = [any(not o.crowd for o in sample.objects) for sample in self.samples]
        self.places = len({*self._groups[has_objects]})

    def read_runs(self, folders: Sequence[Path]) -> Any:
        """One seed's results, from the folder that `test` wrote for each part."""
        raise NotImplementedError

    def entry(self, name: str, seeds: Sequence[Any], cost: Mapping[str, Any]) -> Entry:
        raise NotImplementedError


class DetectionScorer(Scorer):
    @cached_property
    def _truths(self) -> list[Any]:
        return [sample.truth(self.classes, self.data.rotated) for sample in self.samples]

    @property
    def _ids(self) -> Mapping[str, int]:
        return self.data.labels.coco_category_ids.get(self.parts[0].split.name, {})

    def read_runs(self, folders: Sequence[Path]) -> list[Detections]:
        return [
            found
            for folder, part in zip(folders, self.parts, strict=True)
            for found in read_results(
                folder / "detections.json", part.split.samples, self.classes, self._ids
            )[0]
        ]

    def read_peer(
        self, file: Path, order: Sequence[str], say: Callable[[str], None]
    ) -> list[Detections]:
        found, ids = read_results(file, self.samples, self.classes, self._ids, order)
        if ids and not order:
            counts = confusion_matrix(self._truths, found, len(self.classes), 0)[:-1, :-1]
            is_guess = not self.data.labels.declared_classes
            require_likely_order(ids, counts, self.classes, file, is_guess=is_guess)
        if ids:
            say(f"{file}: its category_id is read as {as_text(ids)}")
        return found

    def entry(
        self, name: str, seeds: Sequence[Sequence[Detections]], cost: Mapping[str, Any]
    ) -> Entry:
        matches = [Matches.of(self._truths, found, self.classes) for found in seeds]
        scores = [each.scores() for each in matches]
        reported = [
            [each[each.scores >= own.threshold] for each in found]
            for found, own in zip(seeds, scores, strict=True)
        ]
        figures = [*map(self._figures, seeds, matches, scores, reported, strict=True)]
        draws = draw_scores(matches, self._groups)
        return Entry(name, figures, draws, self.places, cost, scores, reported[0])

    def _figures(
        self,
        found: Sequence[Detections],
        matches: Matches,
        scores: Scores,
        reported: Sequence[Detections],
    ) -> Figures:
        unseen = matches.inside_and_outside(self._seen, scores.threshold)[1]
        sizes = scores_by_size(self._truths, found, self.classes, 0)
        folds = {}
        for fold in range(len(self.parts)) if self.parts[1:] else ():
            own = np.flatnonzero(self._folds == fold).tolist()
            part = score([self._truths[n] for n in own], [found[n] for n in own], self.classes, 0)
            folds[f"Fold {fold + 1} mAP50"] = part.summary()["mAP50"]
        return {
            "all": scores.summary(),
            "AP50": self._by_class("AP50", scores.ap50),
            "AP50-95": self._by_class("AP50-95", scores.ap),
            "sizes": {f"AP {size}": part.summary()["mAP50-95"] for size, part in sizes.items()},
            "unseen": self._by_class("AP50", unseen.ap50) | unseen.summary(),
            "errors": count_errors(self._truths, reported),
            "folds": folds,
            "objects": {"all": scores.objects.sum(), "unseen": unseen.objects.sum()},
        }

    def _by_class(self, figure: str, values: np.ndarray) -> dict[str, float]:
        return {f"{n} {figure}": v for n, v in zip(self.classes, values.tolist(), strict=True)}


class TypeScorer(Scorer):
    """Scores recognisers, on the chips that have one of `classes`."""

    @cached_property
    def _chips(self) -> list[tuple[int, int]]:
        """Each chip's image, and its object there."""
        return [
            (image, number)
            for image, sample in enumerate(self.samples)
            for number, found in enumerate(sample.objects)
            if found.name in self.classes and not (found.crowd or found.unreviewed)
        ]

    def read_runs(self, folders: Sequence[Path]) -> list[tuple[str, float]]:
        return [answer for folder in folders for answer in read_types(folder)]

    def entry(
        self, name: str, seeds: Sequence[Sequence[tuple[str, float]]], cost: Mapping[str, Any]
    ) -> Entry:
        images = np.array([image for image, _ in self._chips])
        truth = np.array([self.samples[image].objects[n].name for image, n in self._chips])
        is_unseen = np.array(
            [
                covered(self.samples[image].boxes[n], self._seen[image]).max(initial=0) < 0.5
                for image, n in self._chips
            ]
        )
        figures, rights = [], []
        for answers in seeds:
            names, confidences = map(np.array, zip(*answers, strict=True))
            rights.append(is_right := names == truth)
            folds = range(len(self.parts)) if self.parts[1:] else ()
            figures.append(
                {
                    "all": {"Accuracy": _share(is_right)},
                    "types": {each: _share(is_right[truth == each]) for each in self.classes},
                    "more": {
                        "Accuracy unseen": _share(is_right[is_unseen]),
                        "ECE": calibration_error(confidences, is_right),
                    },
                    "folds": {
                        f"Fold {n + 1}": _share(is_right[self._folds[images] == n]) for n in folds
                    },
                    "objects": {"all": len(truth), "unseen": is_unseen.sum()},
                }
            )
        weights, right = resamplings(self._groups)[:, images], np.mean(rights, axis=0)
        draws = weights @ right / np.maximum(weights.sum(1), 1)
        return Entry(name, figures, {"Accuracy": draws}, self.places, cost)


def _share(flags: np.ndarray) -> float:
    return float(flags.mean()) if len(flags) else np.nan
