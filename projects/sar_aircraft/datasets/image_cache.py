"""Decoded training images in one file."""

import os
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from sar_aircraft.datasets.image_set import ImageSet
from sar_aircraft.datasets.ranks import once_per_machine
from sar_aircraft.datasets.simulated_images import Entry, Simulated
from sar_aircraft.datasets.transforms.orientation import fit_rotated
from sar_aircraft.datasets.transforms.paste import Paster
from sar_aircraft.imagery.model_input import GREY
from sar_aircraft.labels.label_set import GroundTruth, Sample
from sar_aircraft.simulation.storage import any_picture, degraded_picture

IGNORED = -1
"""The label of a crowd, or of an object that a crop cuts too much to learn from."""

CACHE_FILES = "decoded-images-*.cache"
_THREADS = 4
_SHARE_DEGRADED = 0.5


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
        restretched: The share of the images that are added once more, stored in another way: in
            decibels or as power, clipped, smoothed, or with overflow. Defaults to 0.
        simulated: The settings of `Simulated`, or a list of them, to add simulated scenes.
        simulated_land: The number of images of simulated land to add as background, for a
            detector of ships. Defaults to 0.
    """

    def __init__(
        self,
        sources: Sequence[ImageSet],
        folder: Path,
        paste: dict[str, Any] | None = None,
        copies: int = 1,
        simulated: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
        simulated_land: int = 0,
        restretched: float = 0.0,
    ) -> None:
        given = [simulated] if isinstance(simulated, Mapping) else simulated or []
        kinds = [Simulated(**each) for each in given]
        if simulated_land:
            real = sum(len(source.samples) for source in sources)
            kinds.append(
                Simulated("land", simulated_land, simulated_land / (simulated_land + real))
            )
        rest = max(0, 1 - sum(kind.share for kind in kinds))
        self.shares = np.array([rest / len(sources)] * len(sources) + [k.share for k in kinds])
        """Each set's share of the crops. The simulated sets follow the real ones."""

        def written() -> dict[str, Any]:
            paster = Paster.read(**paste) if paste else None
            jobs = [_jobs(source, paster, copies, restretched) for source in sources]
            by_set = chain(map(_ahead, jobs), (kind.entries(sources, paster) for kind in kinds))
            count = sum(len(source.samples) for source in sources)
            count = round(count * (1 + restretched + (copies if paster else 0)))
            self._write(sources, folder, by_set, count + sum(kind.images for kind in kinds))
            return vars(self)

        vars(self).update(once_per_machine(written))

    def _write(
        self,
        sources: Sequence[ImageSet],
        folder: Path,
        by_set: Iterable[Iterable[Entry]],
        count: int,
    ) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.path = folder / CACHE_FILES.replace("*", os.urandom(4).hex())
        weakref.finalize(self, _remove, self.path, os.getpid())
        self.channels = sources[0].model_input.channels
        is_rotated = any(source.rotated for source in sources)
        offsets, sizes, negatives, sets, means, hulls = [], [], [], [], [], []
        truths: list[GroundTruth] = []
        entries = ((index, entry) for index, each in enumerate(by_set) for entry in each)
        shown = tqdm(entries, "Preparing images", count, delay=3, leave=False, disable=None)
        with self.path.open("wb") as file:
            for index, (image, truth, rejected, true_sizes) in shown:
                if is_rotated and truth.rotated is None:
                    truth = replace(truth, rotated=fit_rotated(image, truth.boxes))
                sets.append(index)
                means.append(image[::4, ::4].mean())
                negatives.append(np.insert(rejected, 0, len(truths), axis=1))
                hulls.append(np.zeros((len(truth.boxes), 5)) if true_sizes is None else true_sizes)
                offsets.append(file.tell())
                sizes.append(image.shape[1::-1])
                truths.append(truth)
                file.write(image.tobytes())
        self.hulls = np.concatenate(hulls)
        """For each object, the rotated box of its true size, or zeros where that is unknown."""
        self.is_simulated = np.array(sets) >= len(sources)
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


def _remove(path: Path, owner: int) -> None:
    if os.getpid() == owner:  # A forked worker has a copy of the cache object.
        path.unlink(missing_ok=True)


def _jobs(
    source: ImageSet, paster: Paster | None, copies: int, restretched: float
) -> Iterator[Callable[[], Entry]]:
    def plain(sample: Sample) -> Entry:
        return Entry.scaled(source, sample, source.model_input.load(sample.source))

    def pasted(sample: Sample, pixels: np.ndarray, seed: list[int]) -> Entry:
        rng = np.random.default_rng(seed)
        image, added = paster.paste(pixels, sample.boxes, rng) if paster else (pixels, [])
        both = replace(sample, objects=(*sample.objects, *added))
        return Entry.scaled(source, both, source.model_input.from_grey(image))

    def stored_anew(sample: Sample, rng: np.random.Generator) -> Entry:
        pixels = GREY.load(sample.source)
        if rng.random() < _SHARE_DEGRADED:
            picture = degraded_picture(rng, pixels)
        else:
            picture = any_picture(rng, pixels + np.float32(1))
        return Entry.scaled(source, sample, source.model_input.from_grey(picture))

    for number, sample in enumerate(source.samples):
        yield partial(plain, sample)
        if (rng := np.random.default_rng(number)).random() < restretched:
            yield partial(stored_anew, sample, rng)
        if paster:
            pixels = GREY.load(sample.source)
            yield from (partial(pasted, sample, pixels, [number, n]) for n in range(copies))


def _ahead(jobs: Iterable[Callable[[], Entry]]) -> Iterator[Entry]:
    # Executor.map would decode ahead without bound.
    pending: deque[Future[Entry]] = deque()
    with ThreadPoolExecutor(_THREADS) as pool:
        for job in jobs:
            pending.append(pool.submit(job))
            if len(pending) > _THREADS:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
