"""Training batches made of crops around objects, at one scale."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from mmengine.registry import DATASETS
from torch.utils.data import Dataset

from sar_aircraft.datasets.image_cache import IGNORED, ImageCache
from sar_aircraft.datasets.image_set import ImageSet
from sar_aircraft.datasets.samplers.seeded import SampleRequest
from sar_aircraft.datasets.transforms.augment import (
    decibel_curves,
    factors,
    random_affines,
    tone_curves,
)
from sar_aircraft.datasets.transforms.clutter import cluttered_points
from sar_aircraft.datasets.transforms.crop_geometry import (
    Crops,
    transformed_boxes,
    transformed_sizes,
)
from sar_aircraft.datasets.transforms.crop_targets import (
    CanvasTargets,
    Shown,
    canvas_targets,
    shown_by,
)
from sar_aircraft.datasets.transforms.crowds import Crowds
from sar_aircraft.datasets.transforms.local_gain import (
    PICTURE_LEVEL,
    as_picture,
    from_picture,
    misjudged_curves,
)
from sar_aircraft.datasets.transforms.packing import SMALLEST_CELL, pack
from sar_aircraft.datasets.transforms.speckle import speckled
from sar_aircraft.structures.boxes import box_areas, box_sizes

_VIEWS_AN_EPOCH = 8
# Simulated scenes come at every scale as they are.
_UNSCALED_SHARE, _UNSCALED_SIMULATED_SHARE = 0.25, 0.6


@DATASETS.register_module()
class PackedCrops(Dataset[dict[str, Any]]):
    """Canvases tiled with crops, each just large enough for one object and its surroundings.

    SAR scenes are mostly empty, so a step sees many times the objects that whole images would
    give it. A factor F below is drawn between 1 / F and F.

    Args:
        images: The split to read, or a list with that of each data set; see
            `ImageSet.from_config`. `prepare_config` fills it in. Each set gets the same share of
            the crops.
        cache_dir: Where the decoded images are kept during the run. `prepare_config` gives the
            work folder.
        canvas: The side of a canvas in pixels. Defaults to `auto`, which holds all but the
            largest 0.2% of the objects, and lies between 192 and 384.
        epoch_views: The number of crops of objects in an epoch. Defaults to 8 for each object.
        context: The least and the most pixels that a crop adds to its object's width and height.
            Defaults to (16, 64).
        wide: The share of the crops that add more than that, up to a whole canvas. A network that
            has seen only tight crops scores an object too low on wide, empty ground. Defaults to 0.
        background: The share of the area that shows no chosen object. Half of it shows false
            alarms: those that `HardNegativeMiningHook` found and, as often, those that a reviewer
            rejected. The rest is random. Defaults to 0.2.
        cluttered: The share of the random places that are drawn by the contrast of their
            ground, which favours towns and quays over open sea. Defaults to 0.
        zoom: The factor by which a crop's scale varies. Defaults to 1.6.
        lengths: The least and the most pixels to which zooming may bring the longer side of a
            crop's object. Defaults to None, for no limits but the canvas.
        stretch: The factor by which its width and its height vary apart. Defaults to 1.2.
        rotation: The most degrees that a crop is rotated either way. Defaults to 0.
        gain: The factor by which brightness varies. Defaults to 1.7.
        gamma: The factor by which the tone curve's exponent varies. Defaults to 1.3.
        floor: In half of the crops black is lifted, by up to this share of white. Defaults to 0.
        decibels: The share of the crops that are stretched in decibels. Defaults to 0.
        speckle: The share that get fresh speckle, or a brighter speckled background. Defaults to 0.
        crowds: The share of the crops around objects into which small objects are pasted, close
            together, where the ground is dark. Defaults to 0.
        flip_x: The probability of a left-right flip. Defaults to 0.5.
        flip_y: The probability of an up-down flip. Defaults to 0.
        transpose: The probability of swapping x and y. Defaults to 0.
        small: The side in pixels under which an object counts as small. Defaults to 16.
        small_odds: How many times as often a small object is drawn. Defaults to 1.
        stacked: Give batches in mmyolo's form, not in mmdet's. `prepare_config` sets it.
        **additions: `ImageCache`'s settings from `paste` on.
    """

    reads_image_set = makes_batches = True

    def __init__(
        self,
        images: ImageSet | Mapping[str, Any] | Sequence[ImageSet | Mapping[str, Any]],
        cache_dir: str | Path,
        canvas: int | str = "auto",
        epoch_views: int | None = None,
        context: tuple[int, int] = (16, 64),
        wide: float = 0.0,
        background: float = 0.2,
        cluttered: float = 0.0,
        zoom: float = 1.6,
        lengths: tuple[float, float] | None = None,
        stretch: float = 1.2,
        rotation: float = 0.0,
        gain: float = 1.7,
        gamma: float = 1.3,
        floor: float = 0.0,
        decibels: float = 0.0,
        speckle: float = 0.0,
        crowds: float = 0.0,
        flip_x: float = 0.5,
        flip_y: float = 0.0,
        transpose: float = 0.0,
        small: float = 16.0,
        small_odds: float = 1.0,
        stacked: bool = True,
        **additions: Any,
    ) -> None:
        self.sets = [*map(ImageSet.of, images if isinstance(images, Sequence) else [images])]
        self.images = self.sets[0]
        self.metainfo = {"classes": self.images.classes}
        self.context, self.background, self.stacked = context, background, stacked
        self.zoom, self.stretch, self.tones = zoom, stretch, (gain, gamma, floor)
        self.flips, self.rotation = (flip_x, flip_y, transpose), rotation
        self.lengths, self.decibels, self.speckle, self.crowds = lengths, decibels, speckle, crowds
        self.cache = cache = ImageCache(self.sets, Path(cache_dir), **additions)
        self.cluttered, self.wide = cluttered, wide
        if cluttered:
            self._clutter, contrasts = cluttered_points(cache)
            sets = cache.sets[self._clutter[:, 0].astype(int)]
            self._clutter_cdf = _balanced_cdf(contrasts, sets, cache.shares)
        self._crowds = Crowds(cache) if crowds else None
        self.hard_negatives = np.zeros((0, 5))
        """Rows of (image, x1, y1, x2, y2)."""

        is_object = cache.labels != IGNORED
        # Rare classes are drawn more often, by the root of their rarity.
        weights = is_object / np.sqrt(np.bincount(cache.labels + 1)[cache.labels + 1])
        weights[box_areas(cache.boxes) < small**2] *= small_odds
        self._object_cdf = _balanced_cdf(weights, cache.sets[cache.box_images], cache.shares)
        self._image_cdf = _balanced_cdf(cache.sizes.prod(1), cache.sets, cache.shares)
        sizes = box_sizes(cache.boxes[is_object])
        longest = np.quantile(sizes.max(1), 0.998) + context[0]
        self.canvas = (
            int(np.clip(np.ceil(longest / 32) * 32, 192, 384)) if canvas == "auto" else int(canvas)
        )
        cell_areas = (sizes + np.mean(context)).clip(SMALLEST_CELL, self.canvas).prod(1)
        self._cell_area = float(cell_areas.mean())
        crops = epoch_views or _VIEWS_AN_EPOCH * max(len(sizes), 500)
        epoch_area = crops * self._cell_area / (1 - background)
        self._length = int(np.ceil(epoch_area / self.canvas**2))

    def __len__(self) -> int:
        return self._length

    def __getitems__(self, requests: Sequence[SampleRequest]) -> dict[str, Any]:
        """A whole batch: `stacked` as `yolov5_collate` gives it, else in mmdet's form."""
        rng = np.random.default_rng(requests[0].seed)
        area = len(requests) * self.canvas**2
        crops, sizes, is_crowded = self._choose_crops(rng, area, requests[0].hard_negatives)
        cells = pack(sizes, len(requests), self.canvas)
        spare = cells[:, 0] < 0
        fillers = self._random_places(rng, int(spare.sum()))
        cells[spare, 0] = len(sizes) + np.arange(spare.sum())
        crops = crops.joined(self._augmented(rng, *fillers)).take(cells[:, 0])
        pixels, origins = self._render(rng, crops, cells[:, 1:], len(requests))
        shown = shown_by(self.cache, crops, origins)
        if self._crowds:
            chosen = np.flatnonzero(np.isin(cells[:, 0], np.flatnonzero(is_crowded)))
            shown = self._crowded(rng, self._crowds, pixels, cells[:, 1:], chosen, shown)
        self._change_tones(rng, pixels, crops, cells[:, 1:])
        inputs, targets = _channels_first(pixels), self._targets(shown, cells[:, 1:])
        if self.stacked:
            return {"inputs": inputs, "data_samples": targets.as_mmyolo()}
        samples = [targets.as_mmdet(index, self.canvas) for index in range(len(requests))]
        return {"inputs": list(inputs), "data_samples": samples}

    def plain_windows(
        self, rng: np.random.Generator, count: int
    ) -> tuple[torch.Tensor, CanvasTargets, np.ndarray]:
        """Random canvases as they are: pixels, targets, and each one's (image, x, y)."""
        crops = Crops(*self._random_places(rng, count), np.tile(np.eye(2), (count, 1, 1)))
        cells = np.array([(index, 0, 0, self.canvas, self.canvas) for index in range(count)])
        pixels, corners = self._render(rng, crops, cells, count)
        targets = self._targets(shown_by(self.cache, crops, corners), cells)
        return _channels_first(pixels), targets, np.column_stack([crops.images, corners])

    def _choose_crops(
        self, rng: np.random.Generator, area: int, hard_negatives: np.ndarray
    ) -> tuple[Crops, np.ndarray, np.ndarray]:
        """Objects and hard negatives to fill `area`, each one's cell size, and which to crowd."""
        count = int(2 * area / self._cell_area) + 4
        chosen = _weighted_choice(rng, self._object_cdf, count)
        images, subjects = self.cache.box_images[chosen], self.cache.boxes[chosen]
        sources = [rows for rows in (hard_negatives, self.cache.rejected) if len(rows)]
        is_crowded = rng.random(count) < self.crowds if self.crowds else np.zeros(count, bool)
        for rows in sources:
            hard = rng.random(count) < self.background / 2 / len(sources)
            negatives = rows[rng.integers(len(rows), size=hard.sum())]
            images[hard], subjects[hard] = negatives[:, 0], negatives[:, 1:]
            is_crowded &= ~hard
        crops = self._augmented(rng, images, subjects)
        extents = transformed_sizes(box_sizes(subjects), crops.affines)
        longest = np.maximum(extents.max(1, keepdims=True), 1)
        if self.lengths:
            # Clipping to one length would pile objects up there.
            most = self.lengths[1] * rng.uniform(0.5, 1, (count, 1))
            fitting = longest.clip(self.lengths[0], most)
        else:
            fitting = longest
        shrink = np.minimum(fitting, self.canvas) / longest
        crops = crops._replace(affines=crops.affines * shrink[..., None])
        sizes = extents * shrink + rng.uniform(*self.context, (count, 2))
        if self.wide:
            is_wide = rng.random(count) < self.wide
            sizes[is_wide] = rng.uniform(sizes[is_wide].clip(max=self.canvas), self.canvas)
        sizes[is_crowded] += self.context[1] / 2
        sizes = sizes.clip(SMALLEST_CELL, self.canvas).astype(int)
        wanted = area * (1 - self.background / (2 if sources else 1))
        enough = np.searchsorted(np.cumsum(sizes.prod(1)), wanted) + 1
        return crops.take(np.s_[:enough]), sizes[:enough], is_crowded[:enough]

    def _random_places(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        images = _weighted_choice(rng, self._image_cdf, count)
        points = rng.random((count, 2)) * self.cache.sizes[images]
        if self.cluttered:
            which = rng.random(count) < self.cluttered
            chosen = self._clutter[_weighted_choice(rng, self._clutter_cdf, int(which.sum()))]
            images[which], points[which] = chosen[:, 0], chosen[:, 1:]
        return images, np.tile(points, 2)

    def _augmented(
        self, rng: np.random.Generator, images: np.ndarray, subjects: np.ndarray
    ) -> Crops:
        count = len(images)
        zooms = factors(rng, self.zoom, (count, 1)) * factors(rng, self.stretch, (count, 2))
        # Resampling smooths speckle, so some crops stay as sharp as the images will be in use.
        shares = np.where(
            self.cache.is_simulated[images], _UNSCALED_SIMULATED_SHARE, _UNSCALED_SHARE
        )
        sharp = rng.random(count) < shares
        zooms[sharp] = 1
        affines = random_affines(rng, count, *self.flips, self.rotation * ~sharp)
        return Crops(images, subjects, affines * zooms[:, None])

    def _render(
        self,
        rng: np.random.Generator,
        crops: Crops,
        cells: np.ndarray,
        canvases: int,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Paint cells of (canvas, x, y, width, height). Also gives the origin of each."""
        limits, back = self.cache.sizes[crops.images], np.linalg.inv(crops.affines)
        origins = crops.origins(cells[:, 3:], limits, rng.random((len(cells), 2)))
        downwards = back[:, 1] * cells[:, 3:]
        tops = (origins[:, 1] + downwards.clip(max=0).sum(1) - 1).clip(0, limits[:, 1] - 1)
        bottoms = (origins[:, 1] + downwards.clip(min=0).sum(1) + 2).clip(tops + 1, limits[:, 1])
        tops, bottoms = tops.astype(int), bottoms.astype(int)
        shifts = origins + back.sum(2) / 2 - 0.5  # OpenCV counts from pixel centres.
        shifts[:, 1] -= tops
        matrices = np.concatenate([back, shifts[..., None]], axis=2)

        pixels = np.empty((canvases, self.canvas, self.canvas, self.cache.channels), np.uint8)
        for index, (canvas, x, y, width, height) in enumerate(cells.tolist()):
            rows = self.cache.rows(crops.images[index], tops[index], bottoms[index])
            flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            crop = cv2.warpAffine(rows, matrices[index], (width, height), flags=flags)
            pixels[canvas, y : y + height, x : x + width] = crop.reshape(height, width, -1)
        return pixels, origins

    def _change_tones(
        self, rng: np.random.Generator, pixels: np.ndarray, crops: Crops, cells: np.ndarray
    ) -> None:
        count, is_local = len(cells), self.images.model_input.gain == "local"
        curves = tone_curves(rng, count, *self.tones)
        # Simulated scenes are stored in all these ways already.
        is_real = ~self.cache.is_simulated[crops.images]
        in_decibels = (rng.random(count) < self.decibels) & is_real
        means = np.full(count, PICTURE_LEVEL) if is_local else self.cache.means[crops.images]
        curves[in_decibels] = decibel_curves(rng, curves[in_decibels], means[in_decibels])
        is_speckled = (rng.random(count) < self.speckle) & ~in_decibels & is_real
        is_restretched = in_decibels | is_speckled | (curves[:, 0] > 0)
        local_curves = misjudged_curves(rng, count, *self.tones[:2]) if is_local else curves
        for index, cell in enumerate(cells):
            crop = _view(pixels, cell)
            if is_local and not is_restretched[index]:
                crop[:] = cv2.LUT(crop, local_curves[index]).reshape(crop.shape)
                continue
            toned = cv2.LUT(as_picture(crop) if is_local else crop, curves[index])
            toned = toned.reshape(crop.shape)
            toned = speckled(rng, toned) if is_speckled[index] else toned
            crop[:] = from_picture(toned, crop) if is_local else toned

    def _targets(self, shown: Shown, cells: np.ndarray) -> CanvasTargets:
        return canvas_targets(self.cache, shown, cells, self.lengths[0] / 2 if self.lengths else 0)

    def _crowded(
        self,
        rng: np.random.Generator,
        crowds: Crowds,
        pixels: np.ndarray,
        cells: np.ndarray,
        chosen: np.ndarray,
        shown: Shown,
    ) -> Shown:
        taken = transformed_boxes(self.cache.boxes[shown.boxes], shown.origins, shown.affines)
        parts = [shown]
        for cell in chosen:
            pasted = crowds.paste(rng, _view(pixels, cells[cell]), taken[shown.cells == cell])
            parts.append(Shown(np.full(len(pasted.boxes), cell), *pasted))
        return Shown(*map(np.concatenate, zip(*parts, strict=True)))


def _view(pixels: np.ndarray, cell: np.ndarray) -> np.ndarray:
    canvas, x, y, width, height = cell.tolist()
    return pixels[canvas, y : y + height, x : x + width]


def _channels_first(pixels: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(pixels).permute(0, 3, 1, 2)


def _balanced_cdf(weights: np.ndarray, sets: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Cumulative weights, in which each data set has its share of the total."""
    return np.cumsum(weights * shares[sets] / np.maximum(np.bincount(sets, weights), 1e-12)[sets])


def _weighted_choice(rng: np.random.Generator, cumulative: np.ndarray, count: int) -> np.ndarray:
    return np.searchsorted(cumulative, rng.random(count) * cumulative[-1], side="right")
