"""The known chips, and all that joins them with the network's score."""

import io
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sar_aircraft.recognition.templates import correlations, patterns

UNKNOWN = "unknown"
_NEAREST = 3
_VOTE_SHARPNESS = 10.0
_BATCH = 64


class Seen(NamedTuple):
    """Framed chips, and what the network made of them."""

    chips: np.ndarray
    logits: np.ndarray
    features: np.ndarray

    def rows(self, which: slice | np.ndarray) -> Seen:
        return Seen(*(part[which] for part in self))


class Evidence(NamedTuple):
    """By chip, before calibration."""

    parts: np.ndarray
    """(chips, 3, trained types): the network's, the SVM's and the templates' scores."""
    resemblance: np.ndarray
    """(chips, all types), from the known chips alone."""
    likeness: np.ndarray
    """(chips, 2): to the nearest known chip, in features and in pixels."""
    nearest: np.ndarray
    """(chips, 3) known chips."""


class Judgement(NamedTuple):
    probabilities: np.ndarray
    is_unknown: np.ndarray
    nearest: np.ndarray


@dataclass(frozen=True)
class Gallery:
    types: Sequence[str]
    """Those that the network was trained on, then those added since."""
    coarse: Mapping[str, Sequence[str]]
    origins: Sequence[str]
    chips: np.ndarray
    labels: np.ndarray
    mapped: np.ndarray
    """The chips' features times `whitening`: the space in which the kernel measures."""
    whitening: np.ndarray
    svm: np.ndarray
    """(1 + chips, trained types): each SVM's bias, then its dual coefficients."""
    gamma: float
    weights: Sequence[float]
    """Of the three `parts`."""
    sharpness: float = 1.0
    resemblance_sharpness: float = 1.0
    likeness_weights: Sequence[float] = (0.0, 0.0)
    least_likeness: float = 0.0
    usual_likeness: float = 0.0
    leeway: Sequence[float] = ()
    """For each added type, how much less alike its few chips are than a trained type's."""

    def to_bytes(self) -> bytes:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        arrays = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
        rest = json.dumps({name: value for name, value in values.items() if name not in arrays})
        np.savez_compressed(buffer := io.BytesIO(), allow_pickle=False, rest=rest, **arrays)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> Gallery:
        arrays = dict(np.load(io.BytesIO(content), allow_pickle=False))
        return cls(**json.loads(arrays.pop("rest").item()), **arrays)

    def with_known(self, seen: Seen, names: Sequence[str], origins: Sequence[str]) -> Gallery:
        """More chips, of any types. Nothing is trained again."""
        types = list(dict.fromkeys((*self.types, *names)))
        wider = replace(
            self,
            types=types,
            origins=[*self.origins, *origins],
            chips=np.concatenate([self.chips, seen.chips]),
            labels=np.concatenate([self.labels, np.array([*map(types.index, names)], int)]),
            mapped=np.concatenate([self.mapped, seen.features @ self.whitening]),
        )
        if not (added := types[self.svm.shape[1] :]):
            return wider
        own = np.arange(len(self.labels), len(wider.labels))
        shortfall = self.usual_likeness - wider.evidence(seen, own).likeness @ self.likeness_weights
        leeway = dict(zip(added, self.leeway, strict=False))
        for name in added[len(leeway) :]:
            leeway[name] = max(0.0, float(np.median(shortfall[np.equal(names, name)])))
        return replace(wider, leeway=list(leeway.values()))

    def judgement_from(self, evidence: Evidence, given: Sequence[str] = ()) -> Judgement:
        """`given` labels that name a coarse class confine their chips to its types."""
        trained = self.svm.shape[1]
        # The network knows nothing of an added type, so the known chips alone give its share.
        shares = softmax(self.resemblance_sharpness * evidence.resemblance)
        joined = softmax(self.sharpness * self.joined(evidence))
        shares[:, :trained] = joined * shares[:, :trained].sum(1, keepdims=True)
        for row, name in zip(shares, given, strict=False):
            if (possible := np.isin(self.types, self.coarse.get(name, ()))).any():
                possible[trained:] = True
                row[:] = (row + 1e-12) * possible / (row + 1e-12)[possible].sum()
        leeway = np.array([0.0] * trained + [*self.leeway])[shares.argmax(1)]
        is_unknown = evidence.likeness @ self.likeness_weights + leeway < self.least_likeness
        return Judgement(shares, is_unknown, evidence.nearest)

    def joined(self, evidence: Evidence) -> np.ndarray:
        return np.asarray(self.weights) @ evidence.parts

    def evidence(self, seen: Seen, own: np.ndarray | None = None) -> Evidence:
        """`own` gives each chip's own place in the gallery, which it is then not compared with."""
        batches = [np.s_[start : start + _BATCH] for start in range(0, len(seen.chips), _BATCH)]
        each = [self._evidence(seen.rows(b), None if own is None else own[b]) for b in batches]
        return Evidence(*map(np.concatenate, zip(*each, strict=True)))

    def _evidence(self, seen: Seen, own: np.ndarray | None) -> Evidence:
        mapped = seen.features @ self.whitening
        distances = squared_distances(mapped, self.mapped)
        matches = correlations(patterns(seen.chips), self._patterns)
        svm = self.svm[0] + np.exp(-self.gamma * distances[:, : len(self.svm) - 1]) @ self.svm[1:]
        if own is not None:
            distances[np.arange(len(own)), own], matches[np.arange(len(own)), own] = 1e3, -1
        # A soft maximum: where labels disagree, several good matches outvote the best one.
        votes = np.log(np.exp(_VOTE_SHARPNESS * matches) @ self._membership) / _VOTE_SHARPNESS
        to_centres = squared_distances(mapped, self._centres)
        best = np.stack([matches[:, of_type].max(1) for of_type in self._membership.T > 0], 1)
        closeness = matches - 0.25 * np.log(distances)
        nearest = np.argsort(-closeness, axis=1)[:, :_NEAREST]
        nearest_distance = np.minimum(distances.min(1), to_centres.min(1))
        return Evidence(
            np.stack([seen.logits, svm, votes[:, : svm.shape[1]]], 1),
            best - np.log(to_centres),
            np.column_stack([-np.log(nearest_distance), matches.max(1)]),
            nearest,
        )

    @cached_property
    def _patterns(self) -> np.ndarray:
        return patterns(self.chips)

    @cached_property
    def _membership(self) -> np.ndarray:
        return (self.labels[:, None] == np.arange(len(self.types))).astype(np.float32)

    @cached_property
    def _centres(self) -> np.ndarray:
        return (self._membership / self._membership.sum(0)).T @ self.mapped


def squared_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    squares = np.square(first).sum(1)[:, None] + np.square(second).sum(1)
    return np.maximum(squares - 2 * first @ second.T, 1e-4)


def softmax(scores: np.ndarray) -> np.ndarray:
    probabilities = np.exp(scores - scores.max(1, keepdims=True), dtype=np.float64)
    return probabilities / probabilities.sum(1, keepdims=True)
