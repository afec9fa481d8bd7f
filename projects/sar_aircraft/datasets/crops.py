"""Training batches made of crops around objects, at one scale."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from mmyolo.registry import DATASETS
from torch.utils.data import Dataset

from sar_aircraft.boxes import box_areas, box_sizes
from sar_aircraft.datasets.cache import ImageCache
from sar_aircraft.datasets.packing import SMALLEST_CELL, pack
from sar_aircraft.datasets.sampler import Draw
from sar_aircraft.datasets.source import Source

IGNORED = -1
"""The label of a crowd, or of an object that a crop cuts too much to learn from."""

_VISIBLE_ENOUGH = 0.6
_VIEWS_AN_EPOCH = 8
_UNSCALED_SHARE = 0.25


class Views(NamedTuple):
    """What each cell of a batch shows."""

    images: np.ndarray
    subjects: np.ndarray
    """A box that must be in view, in the cached image's pixels."""
    zooms: np.ndarray
    """Along the image's x and y; negative for a flip."""
    transposed: np.ndarray


@DATASETS.register_module()
class PackedCrops(Dataset[dict[str, Any]]):
    """Canvases tiled with crops, each just large enough for one object and its surroundings.

    SAR scenes are mostly empty, so a step sees many times the objects that whole images would give
    it. `background` of the area shows no chosen object: half of that is `hard_spots`, where the
    model raised false alarms, and the rest is random.
    """

    def __init__(
        self,
        source: Source,
        cache_file: Path,
        canvas: int | str = "auto",
        epoch_views: int | None = None,
        context: tuple[int, int] = (16, 64),
        background: float = 0.2,
        zoom: float = 1.6,
        stretch: float = 1.2,
        gain: float = 1.7,
        gamma: float = 1.3,
        flip_x: float = 0.5,
        flip_y: float = 0.0,
        transpose: float = 0.0,
    ) -> None:
        self.metainfo = {"classes": source.classes}
        self.context, self.background = context, background
        self.zoom, self.stretch, self.gain, self.gamma = zoom, stretch, gain, gamma
        self.flips, self.transpose = (flip_x, flip_y), transpose
        self.cache = ImageCache(source, cache_file)

        truths = source.truths()
        counts = [len(truth.labels) for truth in truths]
        self.first_box = np.cumsum([0, *counts])
        self.box_images = np.repeat(np.arange(len(truths)), counts)
        factors = self.cache.sizes / [(sample.width, sample.height) for sample in source.samples]
        boxes = np.concatenate([truth.boxes for truth in truths])
        boxes *= np.tile(factors, 2)[self.box_images]
        self.boxes = boxes.clip(0, np.tile(self.cache.sizes, 2)[self.box_images])
        self.labels = np.concatenate([np.where(t.crowd, IGNORED, t.labels) for t in truths])
        self.hard_spots = np.zeros((0, 5))
        """Rows of (image, x1, y1, x2, y2)."""

        is_object = self.labels != IGNORED
        # Rare classes are drawn more often, by the root of their rarity.
        weights = is_object / np.sqrt(np.bincount(self.labels + 1)[self.labels + 1])
        self._object_odds = np.cumsum(weights)
        self._image_odds = np.cumsum(self.cache.sizes.prod(1))
        sizes = box_sizes(self.boxes[is_object])
        longest = np.quantile(sizes.max(1), 0.998) + context[0]
        self.canvas = (
            int(np.clip(np.ceil(longest / 32) * 32, 192, 384)) if canvas == "auto" else int(canvas)
        )
        cell_areas = (sizes + np.mean(context)).clip(SMALLEST_CELL, self.canvas).prod(1)
        self._cell_area = float(cell_areas.mean())
        views = epoch_views or _VIEWS_AN_EPOCH * max(len(sizes), 500)
        epoch_area = views * self._cell_area / (1 - background)
        self._length = int(np.ceil(epoch_area / self.canvas**2))

    def __len__(self) -> int:
        return self._length

    def __getitems__(self, draws: Sequence[Draw]) -> dict[str, Any]:
        """A whole batch, in the form that `yolov5_collate` gives."""
        rng = np.random.default_rng(draws[0].seed)
        views, sizes = self._choose_views(rng, len(draws) * self.canvas**2)
        cells = pack(sizes, len(draws), self.canvas)
        spare = cells[:, 0] < 0
        fillers = self._random_places(rng, int(spare.sum()))
        cells[spare, 0] = len(sizes) + np.arange(spare.sum())
        views = self._join(views, self._augmented(rng, *fillers))
        views = Views(*(column[cells[:, 0]] for column in views))
        pixels, targets, _ = self._render(rng, views, cells[:, 1:], len(draws), jitter=True)
        return {"inputs": pixels, "data_samples": {"bboxes_labels": torch.from_numpy(targets)}}

    def plain_windows(
        self, rng: np.random.Generator, count: int
    ) -> tuple[torch.Tensor, np.ndarray, np.ndarray]:
        """Random canvases as they are: pixels, targets, and each one's (image, x, y)."""
        views = Views(*self._random_places(rng, count), np.ones((count, 2)), np.zeros(count, bool))
        cells = np.array([(index, 0, 0, self.canvas, self.canvas) for index in range(count)])
        pixels, targets, corners = self._render(rng, views, cells, count, jitter=False)
        return pixels, targets, np.column_stack([views.images, corners])

    @staticmethod
    def _join(first: Views, second: Views) -> Views:
        return Views(*map(np.concatenate, zip(first, second, strict=True)))

    def _choose_views(self, rng: np.random.Generator, area: int) -> tuple[Views, np.ndarray]:
        """Objects and hard spots to fill `area`, and the cell size that each needs."""
        count = int(2 * area / self._cell_area) + 4
        chosen = _weighted_choice(rng, self._object_odds, count)
        images, subjects = self.box_images[chosen], self.boxes[chosen]
        if len(self.hard_spots):
            hard = rng.random(count) < self.background / 2
            spots = self.hard_spots[rng.integers(len(self.hard_spots), size=hard.sum())]
            images[hard], subjects[hard] = spots[:, 0], spots[:, 1:]
        views = self._augmented(rng, images, subjects)
        extents = box_sizes(subjects) * np.abs(views.zooms)
        # An object larger than the canvas is shrunk until it fits.
        shrink = np.minimum(1, self.canvas / np.maximum(extents.max(1, keepdims=True), 1))
        views = views._replace(zooms=views.zooms * shrink)
        sizes = extents * shrink + rng.uniform(*self.context, (count, 2))
        sizes = _swap(sizes, views.transposed).clip(SMALLEST_CELL, self.canvas).astype(int)
        wanted = area * (1 - self.background / (2 if len(self.hard_spots) else 1))
        enough = np.searchsorted(np.cumsum(sizes.prod(1)), wanted) + 1
        return Views(*(column[:enough] for column in views)), sizes[:enough]

    def _random_places(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        images = _weighted_choice(rng, self._image_odds, count)
        return images, np.tile(rng.random((count, 2)) * self.cache.sizes[images], 2)

    def _augmented(
        self, rng: np.random.Generator, images: np.ndarray, subjects: np.ndarray
    ) -> Views:
        count = len(images)
        zooms = _factors(rng, self.zoom, (count, 1)) * _factors(rng, self.stretch, (count, 2))
        # Resampling smooths speckle, so some crops stay as sharp as the images will be in use.
        zooms[rng.random(count) < _UNSCALED_SHARE] = 1
        zooms[rng.random((count, 2)) < self.flips] *= -1
        return Views(images, subjects, zooms, rng.random(count) < self.transpose)

    def _render(
        self,
        rng: np.random.Generator,
        views: Views,
        cells: np.ndarray,
        canvases: int,
        *,
        jitter: bool,
    ) -> tuple[torch.Tensor, np.ndarray, np.ndarray]:
        """Paint cells of (canvas, x, y, width, height). Also gives the corner that each shows."""
        spans = _swap(cells[:, 3:], views.transposed) / np.abs(views.zooms)
        limits = self.cache.sizes[views.images]
        corners = views.subjects[:, :2] - rng.random(spans.shape) * (
            spans - box_sizes(views.subjects)
        )
        corners = np.rint(corners.clip(0, np.maximum(limits - spans, 0)))
        # In the image, the point that lands on the cell's top left corner.
        origins = corners + spans * (views.zooms < 0)

        tops = np.maximum(corners[:, 1] - 1, 0).astype(int)
        bottoms = np.minimum(corners[:, 1] + spans[:, 1] + 2, limits[:, 1]).astype(int)
        matrices = np.zeros((len(cells), 2, 3))
        matrices[:, [0, 1], [0, 1]] = 1 / views.zooms
        matrices[views.transposed, :, :2] = matrices[views.transposed, :, 1::-1]
        matrices[:, :, 2] = origins + 0.5 / views.zooms - 0.5  # OpenCV counts from pixel centres.
        matrices[:, 1, 2] -= tops
        tones = self._tone_curves(rng, len(cells))

        pixels = np.empty((canvases, self.canvas, self.canvas, self.cache.channels), np.uint8)
        for index, (canvas, x, y, width, height) in enumerate(cells.tolist()):
            rows = self.cache.rows(views.images[index], tops[index], bottoms[index])
            flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            crop = cv2.warpAffine(rows, matrices[index], (width, height), flags=flags)
            crop = cv2.LUT(crop, tones[index]) if jitter else crop
            pixels[canvas, y : y + height, x : x + width] = crop.reshape(height, width, -1)
        targets = self._targets(views, origins, cells)
        return torch.from_numpy(pixels).permute(0, 3, 1, 2), targets, corners

    def _tone_curves(self, rng: np.random.Generator, count: int) -> np.ndarray:
        levels = np.linspace(0, 1, 256, dtype=np.float32)
        gains, gammas = (_factors(rng, most, (count, 1)) for most in (self.gain, self.gamma))
        curves = np.minimum(gains * levels, 1).astype(np.float32) ** gammas.astype(np.float32)
        return np.rint(255 * curves).astype(np.uint8)

    def _targets(self, views: Views, origins: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """A row for every box that shows in a cell: canvas, label, x1, y1, x2, y2, and the 2x2
        matrix that took directions in the image to directions on the canvas.
        """
        starts, ends = self.first_box[views.images], self.first_box[views.images + 1]
        cell = np.repeat(np.arange(len(cells)), ends - starts)
        box = np.concatenate([np.arange(*span) for span in zip(starts, ends, strict=True)])
        points = (self.boxes[box].reshape(-1, 2, 2) - origins[cell, None]) * views.zooms[cell, None]
        points = np.sort(_swap(points, views.transposed[cell, None]), axis=1)
        whole = points.reshape(-1, 4)
        shown = whole.clip(0, np.tile(cells[cell, 3:], 2))
        visible = box_areas(shown) / box_areas(whole)
        labels = np.where(visible >= _VISIBLE_ENOUGH, self.labels[box], IGNORED)
        turns = _swap(views.zooms[cell, None] * np.eye(2), views.transposed[cell, None])
        placed = shown + np.tile(cells[cell, 1:3], 2)
        rows = np.column_stack([cells[cell, 0], labels, placed, turns.mT.reshape(-1, 4)])
        return rows[visible > 0].astype(np.float32)


def _swap(pairs: np.ndarray, where: np.ndarray) -> np.ndarray:
    return np.where(where[..., None], pairs[..., ::-1], pairs)


def _factors(rng: np.random.Generator, most: float, shape: tuple[int, int]) -> np.ndarray:
    """Between 1 / most and most, as often below 1 as above."""
    return most ** rng.uniform(-1, 1, shape)


def _weighted_choice(rng: np.random.Generator, cumulative: np.ndarray, count: int) -> np.ndarray:
    return np.searchsorted(cumulative, rng.random(count) * cumulative[-1], side="right")
