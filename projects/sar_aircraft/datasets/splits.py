"""Complete the splits that a data set comes with."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import PurePosixPath

from sar_aircraft.datasets.labels import LabelSet, Sample
from sar_aircraft.errors import UserError


@dataclass(frozen=True)
class Split:
    name: str
    origin: str
    """How it came about, shown beside every score."""
    samples: list[Sample]

    def __str__(self) -> str:
        return f"{self.name} split ({self.origin}; {len(self.samples)} images)"


def make_splits(labels: LabelSet, seed: int) -> dict[str, Split]:
    """The set's own splits; 8:1:1 where it has none; a tenth of training where it has no val."""
    given = {
        name: Split(name, "the data set's own", samples) for name, samples in labels.splits.items()
    }
    if "train" not in given:
        return given
    trained = {sample.image for sample in given["train"].samples}
    for name in ("val", "test"):
        repeats = [s for s in labels.splits.get(name, []) if s.image in trained]
        if name == "val" and repeats and len(repeats) == len(given[name].samples):
            del given[name]  # `val: train` is how a data.yaml says that there is none.
        elif repeats:
            raise UserError(
                f"{repeats[0].image} is in both the train and the {name} split "
                f"({len(repeats)} such images). Keep each in one."
            )
    if "val" in given:
        return given

    origin = "a tenth of the training list" if "test" in given else "8:1:1"
    rest = _shuffled(given["train"].samples, seed)
    tenth = max(1, round(len(rest) / 10))
    for name in ("test", "val"):
        if name not in given and len(rest) > tenth:
            given[name] = Split(name, f"{origin}, seed {seed}", _by_name(rest[:tenth]))
            rest = rest[tenth:]
    return given | {"train": Split("train", "all that is not held out", _by_name(rest))}


def split_to_score(splits: dict[str, Split], wanted: str | None) -> Split:
    """The wanted split, or else the best held-out one."""
    if wanted:
        if wanted not in splits:
            raise UserError(f"The data set has no {wanted} split, only: {', '.join(splits)}.")
        return splits[wanted]
    if "test" in splits:
        return splits["test"]
    if "val" in splits:
        origin = "the set has no test split; best.pth and the threshold are chosen on this one"
        return Split("val", origin, splits["val"].samples)
    origin = "too few images to hold any out: these scores say nothing about unseen data"
    return Split("train", origin, splits["train"].samples)


def fingerprint(samples: Iterable[Sample]) -> str:
    return hashlib.sha256("\n".join(sample.name for sample in samples).encode()).hexdigest()


def _shuffled(samples: list[Sample], seed: int) -> list[Sample]:
    # Ordered by a hash of the name, so that adding images or changing format moves few others.
    def rank(sample: Sample) -> bytes:
        return hashlib.sha256(f"{seed}/{PurePosixPath(sample.name).stem}".encode()).digest()

    return sorted(samples, key=rank)


def _by_name(samples: list[Sample]) -> list[Sample]:
    return sorted(samples, key=lambda sample: sample.name)
