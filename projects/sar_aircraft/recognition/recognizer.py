"""Names the type of an object from its chip."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from sar_aircraft.datasets.chips import ChipSet
from sar_aircraft.errors import UserError
from sar_aircraft.imagery.chips import cut, framed, shrunk, windows_of
from sar_aircraft.imagery.model_input import GREY
from sar_aircraft.imagery.scene_ref import ImageSource, SceneRef
from sar_aircraft.inference.backends import open_either
from sar_aircraft.inference.engines import Engine
from sar_aircraft.labels.formats import read_labels
from sar_aircraft.recognition.gallery import UNKNOWN, Seen
from sar_aircraft.recognition.metadata import RecognizerMetadata, read_recognizer_metadata
from sar_aircraft.results.result import SceneResult

Network = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""Framed chips to logits and features."""

_BATCH = 64


@dataclass(frozen=True)
class Typed:
    name: str
    """The likeliest type, or `unknown` for something unlike every known chip."""
    confidence: float
    """That the likeliest type is right, if it is one of the known types."""
    probabilities: dict[str, float]
    """Likeliest first."""
    nearest: list[int]
    """Known chips, as indices into the recogniser's gallery."""
    chip: np.ndarray
    """As the network saw it."""

    @property
    def certainty(self) -> float:
        return self.confidence - (self.name == UNKNOWN)


class Recognizer:
    def __init__(self, metadata: RecognizerMetadata, network: Network) -> None:
        self.metadata, self.gallery, self._network = metadata, metadata.gallery, network

    @classmethod
    def load(cls, model: str | Path, backend: str = "auto", device: str = "auto") -> Recognizer:
        """From a checkpoint or an exported file. The options are those of `Detector.load`."""

        def exported(content: bytes, path: Path, engine: Callable[[bytes], Engine]) -> Recognizer:
            metadata, running = read_recognizer_metadata(content, path), engine(content)

            def network(chips: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
                with running.outputs(chips) as (logits, features):
                    return logits.copy(), features.copy()

            return cls(metadata, network)

        def on_torch(path: Path, device: str) -> Recognizer:
            from sar_aircraft.recognition.torch_model import TorchRecognizer

            network = TorchRecognizer(path, device)
            return cls(network.metadata, network)

        return open_either(model, backend, exported, on_torch, device=device)

    def with_known(self, data: str | Path, values: str = "auto") -> Recognizer:
        """One that also knows a labelled set's chips, which may be of new types."""
        samples = read_labels(Path(data)).read_as(values).samples
        known = ChipSet.read(samples, self.metadata.scale, self.metadata.side)
        known = known.only([*{*known.names} - {*self.gallery.coarse, UNKNOWN}])
        if not len(known):
            raise UserError(f"{data}: holds no chip with a type. Give a folder for each type.")
        seen = Seen(*map(np.concatenate, zip(*self._look(known.pixels), strict=True)))
        wider = copy.copy(self)
        wider.gallery = self.gallery.with_known(seen, known.names, known.origins)
        return wider

    def recognize(self, chips: Iterable[ImageSource], values: str = "auto") -> list[Typed]:
        """Files or arrays that each hold one object, at the resolution that it was trained at."""
        return list(self.type_pixels(GREY.load(SceneRef.of(chip, values=values)) for chip in chips))

    def type_pixels(
        self, chips: Iterable[np.ndarray], given: Sequence[str] = (), zoom: float = 1.0
    ) -> Iterator[Typed]:
        """8-bit chips. A `given` label that is a coarse class confines a chip to its types."""
        done, types = 0, self.gallery.types
        for seen in self._look(
            shrunk(c, self.metadata.scale * zoom, self.metadata.side) for c in chips
        ):
            evidence = self.gallery.evidence(seen)
            judged = self.gallery.judgement_from(evidence, given[done : done + _BATCH])
            done += _BATCH
            for chip, shares, is_unknown, nearest in zip(seen.chips, *judged, strict=True):
                ranked = {types[label]: float(shares[label]) for label in np.argsort(-shares)}
                name, confidence = next(iter(ranked.items()))
                yield Typed(
                    UNKNOWN if is_unknown else name, confidence, ranked, nearest.tolist(), chip
                )

    def retype(self, result: SceneResult) -> SceneResult:
        """A detector's result with this recogniser's types. Boxes and scores stay."""
        windows = windows_of(result.boxes, result.width, result.height)
        with result.open_scene() as scene:
            by_index = dict(cut(scene.strips(scene.width, scene.height), windows))
        known = result.resolution and self.metadata.resolution
        zoom = (result.resolution or 1) / (self.metadata.resolution or 1) if known else 1.0
        typed = list(self.type_pixels(map(by_index.pop, range(len(windows))), zoom=zoom))
        classes = (*self.gallery.types, UNKNOWN)
        return replace(
            result,
            classes=classes,
            labels=np.array([classes.index(each.name) for each in typed], np.int64),
            type_confidences=np.array([each.confidence for each in typed]),
        )

    def evidence_for(self, typed: Typed) -> list[dict[str, Any]]:
        """The nearest known chips: where each is from, its type, and its pixels."""
        gallery = self.gallery
        return [
            {
                "origin": gallery.origins[i],
                "type": gallery.types[gallery.labels[i]],
                "chip": gallery.chips[i],
            }
            for i in typed.nearest
        ]

    def _look(self, chips: Iterable[np.ndarray]) -> Iterator[Seen]:
        squares = (framed(chip, self.metadata.side) for chip in chips)
        while batch := list(islice(squares, _BATCH)):
            stacked = np.array(batch)
            yield Seen(stacked, *self._network(stacked))
