"""A data set's objects as chips, with fine or coarse labels."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from sar_aircraft.imagery.chips import cut, shrunk, windows_of
from sar_aircraft.imagery.model_input import GREY
from sar_aircraft.labels.label_set import Sample

NO_LABEL = -1


def chips_of(sample: Sample) -> list[np.ndarray]:
    """One for each object, at the image's own resolution."""
    source = sample.source if sample.block else sample.scene
    pixels = GREY.load(source) if sample.objects else None
    windows = windows_of(sample.boxes, sample.width, sample.height)
    by_index = dict(cut(() if pixels is None else (pixels,), windows))
    return [by_index[index] for index in range(len(windows))]


@dataclass(frozen=True)
class ChipSet:
    pixels: list[np.ndarray]
    """At a model's scale."""
    names: list[str]
    origins: list[str]
    """Each one's image, and its number there if that holds several."""

    def __len__(self) -> int:
        return len(self.names)

    @classmethod
    def read(cls, samples: Sequence[Sample], scale: float, side: int) -> ChipSet:
        def rows(sample: Sample) -> list[tuple[np.ndarray, str, str]]:
            chips = zip(chips_of(sample), sample.objects, origins_in(sample), strict=True)
            return [
                (shrunk(chip, scale, side), found.name, where)
                for chip, found, where in chips
                if not (found.crowd or found.unreviewed)
            ]

        with ThreadPoolExecutor(2) as pool:
            return cls._of([row for each in pool.map(rows, samples) for row in each])

    def only(self, names: Sequence[str]) -> ChipSet:
        return self.take([index for index, name in enumerate(self.names) if name in names])

    def take(self, indices: Sequence[int]) -> ChipSet:
        return ChipSet._of([(self.pixels[i], self.names[i], self.origins[i]) for i in indices])

    @classmethod
    def _of(cls, rows: Sequence[tuple[np.ndarray, str, str]]) -> ChipSet:
        return cls([row[0] for row in rows], [row[1] for row in rows], [row[2] for row in rows])

    def __add__(self, other: ChipSet) -> ChipSet:
        return ChipSet(
            self.pixels + other.pixels, self.names + other.names, self.origins + other.origins
        )


def origins_in(sample: Sample) -> Iterator[str]:
    for number in range(1, len(sample.objects) + 1):
        yield f"{sample.name}#{number}" if len(sample.objects) > 1 else sample.name


def label_pairs(
    names: Sequence[str], types: Sequence[str], coarse: Mapping[str, Sequence[str]]
) -> np.ndarray:
    """(fine, coarse) for each name, which may be a type's or a coarse class's."""
    fine = {name: label for label, name in enumerate(types)}
    kinds = {n: label for label, (kind, held) in enumerate(coarse.items()) for n in (kind, *held)}
    pairs = [(fine.get(name, NO_LABEL), kinds.get(name, NO_LABEL)) for name in names]
    return np.array(pairs, np.int64).reshape(-1, 2)
