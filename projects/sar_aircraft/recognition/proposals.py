"""Types for loose chips, or proposed for the boxes of a coarsely labelled set."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from sar_aircraft.datasets.chips import chips_of
from sar_aircraft.imagery.model_input import GREY
from sar_aircraft.imagery.scene_ref import SceneRef
from sar_aircraft.inference.batch import find_scenes
from sar_aircraft.labels.formats import inspect_labels
from sar_aircraft.labels.formats.reading import NoLabelsError
from sar_aircraft.labels.label_set import LabelledObject, LabelSet, Sample
from sar_aircraft.recognition.gallery import UNKNOWN
from sar_aircraft.recognition.recognizer import Recognizer, Typed


@dataclass(frozen=True)
class Proposal:
    sample: Sample
    number: int
    """Of the object in its image."""
    typed: Typed

    @property
    def given(self) -> LabelledObject:
        return self.sample.objects[self.number]


def propose(
    recognizer: Recognizer, inputs: Sequence[Path], values: str
) -> tuple[LabelSet, list[Proposal]]:
    """The inputs as a data set, and a type for each of its objects, the least certain first."""
    labels = _labelled_set(inputs)
    chips: Iterator[np.ndarray]
    if labels:
        samples = labels.samples
        chips = (chip for sample in samples for chip in chips_of(replace(sample, values=values)))
        given = [found.name for sample in samples for found in sample.objects]
    else:
        samples, given = [], []
        chips = _loose_chips(inputs, values, samples)
        labels = LabelSet(inputs[0].resolve(), "folders", {"train": samples})
    typed = list(recognizer.type_pixels(chips, given))
    places = ((sample, number) for sample in samples for number in range(len(sample.objects)))
    proposals = [Proposal(*place, each) for place, each in zip(places, typed, strict=True)]
    kept = (proposal for proposal in proposals if not proposal.given.crowd)
    return labels, sorted(kept, key=lambda proposal: proposal.typed.certainty)


def _labelled_set(inputs: Sequence[Path]) -> LabelSet | None:
    path, is_labels = inputs[0], inputs[0].suffix.lower() in (".json", ".yaml", ".yml")
    if len(inputs) > 1 or not (path.is_dir() or is_labels):
        return None
    try:
        labels = inspect_labels(path, needs_images=True)
    except NoLabelsError:
        return None
    if labels.format == "folders" and len(labels.samples) != len(find_scenes(inputs)):
        return None  # Some images lie outside the folders, so those are no classes.
    labels.require_no_errors()
    return labels


def _loose_chips(
    inputs: Sequence[Path], values: str, samples: list[Sample]
) -> Iterator[np.ndarray]:
    """Adds each to `samples` as it goes, so that a file is opened once."""
    for scene, name in find_scenes(inputs).items():
        pixels = GREY.load(SceneRef(scene, values))
        height, width = pixels.shape
        whole = LabelledObject(UNKNOWN, (0.0, 0.0, float(width), float(height)))
        samples.append(Sample(name, scene.path, width, height, (whole,)))
        yield pixels


def relabelled(labels: LabelSet, proposals: Sequence[Proposal], types: Sequence[str]) -> LabelSet:
    """Each proposal is marked as a model's. A known type stays, as does what comes out unknown."""
    changes: dict[str, dict[int, LabelledObject]] = defaultdict(dict)
    for proposal in proposals:
        if proposal.given.name not in types and proposal.typed.name != UNKNOWN:
            changes[proposal.sample.name][proposal.number] = _marked(proposal, labels.format)

    def changed(sample: Sample) -> Sample:
        own = changes.get(sample.name, {})
        return replace(sample, objects=tuple(own.get(n, o) for n, o in enumerate(sample.objects)))

    splits = {name: [*map(changed, samples)] for name, samples in labels.splits.items()}
    declared = labels.declared_classes and tuple(dict.fromkeys((*labels.declared_classes, *types)))
    return replace(labels, splits=splits, declared_classes=declared)


def _marked(proposal: Proposal, form: str) -> LabelledObject:
    """In the format's own fields where it has any; else `convert`'s side file takes them."""
    marks = {"labelled_by": "model", "confidence": round(proposal.typed.confidence, 3)}
    extras = dict(proposal.given.extras)
    if form in ("voc", "gaofen"):
        extras[form] = sorted(
            [*extras.get(form, ()), *(f"<{k}>{v}</{k}>" for k, v in marks.items())]
        )
    else:
        extras["coco"] = extras.get("coco", {}) | marks
    return proposal.given._replace(name=proposal.typed.name, extras=extras)
