"""Decoded training images in one file."""

import os
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from tqdm import tqdm

from sar_aircraft import rotated
from sar_aircraft.datasets.image_set import ImageSet
from sar_aircraft.datasets.labels import GroundTruth, Sample
from sar_aircraft.datasets.ranks import once_per_machine
from sar_aircraft.datasets.simulated_land import simulate_land
from sar_aircraft.datasets.transforms.orientation import fit_rotated
from sar_aircraft.datasets.transforms.paste import Paster

IGNORED = -1
"""The label of a crowd, or of an object that a crop cuts too much to learn from."""

CACHE_FILES = "decoded-images-*.cache"
_THREADS = 4

Entry: TypeAlias = tuple[np.ndarray, GroundTruth, np.ndarray]
"""An image, its labels, and the boxes that a reviewer rejected in it."""


class ImageCache:
    """Every image decoded once, at the model's scale, into one file; and its boxes at that scale.

    The system keeps as much of the file in memory as it can spare, so reads are fast, workers
    share it, and the process does not grow with the data set. Of the training processes on one
    machine, the first writes the file and all read it.

    Args:
        sources: The images of each data set. Where only some have rotated labels, the others
            get rotated boxes that are fitted to their pixels.
        folder: Where the file goes. It is deleted with this object.
        paste: The settings of a `Paster`, to add versions of each image with chips pasted in.
        copies: The number of those versions. Defaults to 1.
        simulated_land: The number of images of simulated land to add as background, for a
            detector of ships. Defaults to 0.
    """

    def __init__(
        self,
        sources: Sequence[ImageSet],
        folder: Path,
        paste: dict[str, Any] | None = None,
        copies: int = 1,
        simulated_land: int = 0,
    ) -> None:
        def written() -> dict[str, Any]:
            self._write(sources, folder, paste, copies, simulated_land)
            return vars(self)

        vars(self).update(once_per_machine(written))

    def _write(
        self,
        sources: Sequence[ImageSet],
        folder: Path,
        paste: dict[str, Any] | None,
        copies: int,
        simulated_land: int,
    ) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.path = folder / CACHE_FILES.replace("*", os.urandom(4).hex())
        weakref.finalize(self, self.path.unlink, missing_ok=True)
        self.channels = sources[0].model_input.channels
        is_rotated = any(source.rotated for source in sources)
        offsets, sizes, negatives, sets, means = [], [], [], [], []
        truths: list[GroundTruth] = []
        labelled = (
            (index, entry)
            for index, source in enumerate(sources)
            for entry in _ahead(_jobs(source, paste, copies))
        )
        land = ((0, _land(sources[0], seed)) for seed in range(simulated_land))
        entries = chain(labelled, land)
        count = None if paste else sum(len(s.samples) for s in sources) + simulated_land
        shown = tqdm(entries, "Decoding images", count, delay=3, leave=False, disable=None)
        with self.path.open("wb") as file:
            for index, (image, truth, rejected) in shown:
                if is_rotated and truth.rotated is None:
                    truth = replace(truth, rotated=fit_rotated(image, truth.boxes))
                sets.append(index)
                means.append(image[::4, ::4].mean())
                negatives.append(np.insert(rejected, 0, len(truths), axis=1))
                offsets.append(file.tell())
                sizes.append(image.shape[1::-1])
                truths.append(truth)
                file.write(image.tobytes())
        self.rejected = np.concatenate(negatives)
        """Rows of (image, x1, y1, x2, y2)."""
        self.offsets = np.array(offsets)
        self.sizes: np.ndarray = np.array(sizes)
        """(width, height) of each image."""
        self.sets, self.means = np.array(sets), np.array(means)
        """Of each image: the number of its data set, and its mean value."""
        counts = [len(truth.labels) for truth in truths]
        self.first_box = np.cumsum([0, *counts])
        self.box_images = np.repeat(np.arange(len(truths)), counts)
        boxes = np.concatenate([truth.boxes for truth in truths])
        self.boxes = boxes.clip(0, np.tile(self.sizes, 2)[self.box_images])
        self.labels = np.concatenate([np.where(t.crowd, IGNORED, t.labels) for t in truths])
        shapes = [truth.rotated for truth in truths if truth.rotated is not None]
        self.rotated = np.concatenate(shapes) if shapes else None

    def rows(self, image: int, top: int, bottom: int) -> np.ndarray:
        width = int(self.sizes[image, 0])
        row_bytes = width * self.channels
        offset = int(self.offsets[image]) + top * row_bytes
        data = np.fromfile(self.path, np.uint8, (bottom - top) * row_bytes, offset=offset)
        return data.reshape(bottom - top, width, self.channels)


def _jobs(
    source: ImageSet, paste: dict[str, Any] | None, copies: int
) -> Iterator[Callable[[], Entry]]:
    paster = Paster.read(**paste) if paste else None

    def scaled(sample: Sample, image: np.ndarray) -> Entry:
        small = source.model_input.resize(image)
        scales = np.divide(small.shape[1::-1], image.shape[1::-1])
        truth = sample.truth(source.classes, source.rotated)
        shapes = (
            None if truth.rotated is None else rotated.transformed(truth.rotated, np.diag(scales))
        )
        truth = replace(truth, boxes=truth.boxes * np.tile(scales, 2), rotated=shapes)
        return small, truth, np.reshape(sample.hard_negatives, (-1, 4)) * np.tile(scales, 2)

    def plain(sample: Sample) -> Entry:
        return scaled(sample, source.load(sample.source))

    def pasted(sample: Sample, pixels: np.ndarray, seed: list[int]) -> Entry:
        rng = np.random.default_rng(seed)
        image, added = paster.paste(pixels, sample.boxes, rng) if paster else (pixels, [])
        return scaled(replace(sample, objects=(*sample.objects, *added)), source.as_input(image))

    for number, sample in enumerate(source.samples):
        yield partial(plain, sample)
        if paster:
            pixels = source.load_unfiltered(sample.source)
            yield from (partial(pasted, sample, pixels, [number, n]) for n in range(copies))


def _land(source: ImageSet, seed: int) -> Entry:
    image = source.as_input(simulate_land(np.random.default_rng(seed)))
    nothing = Sample("land", Path(), image.shape[1], len(image), ())
    return image, nothing.truth(source.classes, source.rotated), np.zeros((0, 4))


def _ahead(jobs: Iterable[Callable[[], Entry]]) -> Iterator[Entry]:
    # Executor.map would decode ahead without bound.
    pending: deque[Future[Entry]] = deque()
    with ThreadPoolExecutor(_THREADS) as pool:
        for job in jobs:
            pending.append(pool.submit(job))
            if len(pending) > _THREADS:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
