"""Training batches for a recogniser."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import cv2
import numpy as np
import torch
from mmengine.registry import DATASETS
from torch.utils.data import Dataset

from sar_aircraft.datasets.chips import NO_LABEL, ChipSet, label_pairs
from sar_aircraft.datasets.image_set import ImageSet, labels_at
from sar_aircraft.datasets.samplers.seeded import SampleRequest
from sar_aircraft.datasets.transforms.augment import factors, random_affines, tone_curves
from sar_aircraft.labels.label_set import Sample


@DATASETS.register_module()
class ChipBatches(Dataset[dict[str, Any]]):
    """Augmented chips for a recogniser, with every type drawn equally often.

    Half of a batch has fine labels, even where coarse ones far outnumber them. `prepare_config`
    fills in the first six arguments. A factor F below is drawn between 1 / F and F.

    Args:
        images: The split to read; see `ImageSet.from_config`.
        side: The side of the network's square.
        coarse: Each coarse class with its types.
        coarse_sets: For a coarse class, a further data set whose objects are all of it.
        fine_labels: Keep the type of only this many chips.
        seed: Chooses those chips.
        epoch_chips: The number of chips drawn in an epoch. Defaults to 2048.
        shift: The most pixels that a chip is moved. Defaults to 4.
        trim: The largest share that is cut off each edge. Defaults to 0.
        zoom: The factor by which a chip's scale varies. Defaults to 1.
        rotation: The most degrees that a chip is rotated either way. Defaults to 0.
        gain: The factor by which brightness varies. Defaults to 1.7.
        gamma: The factor by which the tone curve's exponent varies. Defaults to 1.3.
        flip_x: The probability of a left-right flip. Defaults to 0.5.
        flip_y: The probability of an up-down flip. Defaults to 0.
        transpose: The probability of swapping x and y. Defaults to 0.
    """

    reads_image_set = makes_batches = True

    def __init__(
        self,
        images: ImageSet | Mapping[str, Any],
        side: int,
        coarse: dict[str, list[str]] | None = None,
        coarse_sets: Mapping[str, str] | None = None,
        fine_labels: int | None = None,
        seed: int = 0,
        epoch_chips: int = 2048,
        shift: float = 4,
        trim: float = 0.0,
        zoom: float = 1.0,
        rotation: float = 0.0,
        gain: float = 1.7,
        gamma: float = 1.3,
        flip_x: float = 0.5,
        flip_y: float = 0.0,
        transpose: float = 0.0,
    ) -> None:
        self.images, self.side, self.epoch_chips = ImageSet.of(images), side, epoch_chips
        self.coarse, self.fine_labels = coarse or {}, fine_labels
        self.metainfo = {"classes": (types := self.images.classes)}
        chips = self.read(self.images.samples)
        if fine_labels:
            chips = _with_few_fine_labels(chips, types, self.coarse, fine_labels, seed)
        for name, root in (coarse_sets or {}).items():
            first = self.images.samples[0]
            more = labels_at(root).read_as(first.values, first.bands)
            extra = self.read(more.splits.get("train", more.samples))
            chips += replace(extra, names=[name] * len(extra))
        self.chip_set, self.chips = chips, chips.pixels
        self.labels = labels = label_pairs(chips.names, types, self.coarse)
        self.shift, self.trim, self.zoom = shift, trim, zoom
        self.gain, self.gamma = gain, gamma
        self.turning = (flip_x, flip_y, transpose, rotation)
        _, kind, counts = np.unique(labels, axis=0, return_inverse=True, return_counts=True)
        probabilities, is_fine = 1 / counts[kind.ravel()], labels[:, 0] != NO_LABEL
        probabilities /= np.where(
            is_fine, probabilities[is_fine].sum(), probabilities[~is_fine].sum()
        )
        self._probabilities = probabilities / probabilities.sum()

    def read(self, samples: Sequence[Sample]) -> ChipSet:
        return ChipSet.read(samples, self.images.model_input.scale or 1, self.side)

    def __len__(self) -> int:
        return self.epoch_chips

    def __getitems__(self, requests: Sequence[SampleRequest]) -> dict[str, Any]:
        rng, count = np.random.default_rng(requests[0].seed), len(requests)
        chosen = rng.choice(len(self.chips), count, p=self._probabilities)
        affines = (
            random_affines(rng, count, *self.turning)
            * factors(rng, self.zoom, (count, 1))[..., None]
        )
        targets = (self.side - 1) / 2 + rng.uniform(-self.shift, self.shift, (count, 2))
        trims = rng.uniform(-self.trim, self.trim, (count, 4)).clip(min=0)
        tones = np.maximum(tone_curves(rng, count, self.gain, self.gamma), 1)

        pixels = np.empty((count, self.side, self.side), np.uint8)
        for row, index in enumerate(chosen.tolist()):
            height, width = self.chips[index].shape
            left, top, right, bottom = (trims[row] * (width, height, width, height)).astype(int)
            chip = cv2.LUT(
                self.chips[index][top : height - bottom, left : width - right], tones[row]
            )
            # In whole pixels, so that a chip that is only shifted keeps its speckle sharp.
            offset = np.rint(targets[row] - affines[row] @ ((np.array(chip.shape[::-1]) - 1) / 2))
            matrix = np.column_stack([affines[row], offset])
            pixels[row] = cv2.warpAffine(chip, matrix, (self.side, self.side))
        return {"inputs": torch.from_numpy(pixels), "labels": torch.from_numpy(self.labels[chosen])}


def balanced_sample(names: Sequence[str], types: Sequence[str], count: int, seed: int) -> list[int]:
    """`count` chips at random, as evenly from the types as their numbers allow."""
    ranks, taken = {}, Counter[str]()
    for index in np.random.default_rng(seed).permutation(len(names)).tolist():
        if names[index] in types:
            ranks[index] = taken[names[index]]
            taken[names[index]] += 1
    return sorted(sorted(ranks, key=ranks.__getitem__)[: max(count, len(types))])


def _with_few_fine_labels(
    chips: ChipSet, types: Sequence[str], coarse: dict[str, list[str]], count: int, seed: int
) -> ChipSet:
    """The others keep only their coarse class, and are left out if they have none."""
    kept = set(balanced_sample(chips.names, types, count, seed))
    kind_of = defaultdict(str, {n: kind for kind, held in coarse.items() for n in (kind, *held)})
    names = [name if index in kept else kind_of[name] for index, name in enumerate(chips.names)]
    return replace(chips, names=names).only([*types, *coarse])
