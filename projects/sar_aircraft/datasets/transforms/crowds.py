"""Copy-paste augmentation that packs small objects together, as boats lie in an anchorage."""

from typing import NamedTuple

import cv2
import numpy as np

from sar_aircraft.datasets.image_cache import IGNORED, ImageCache
from sar_aircraft.datasets.transforms.augment import factors, random_affines
from sar_aircraft.datasets.transforms.crop_geometry import apply, transformed_sizes
from sar_aircraft.structures.boxes import box_areas, box_centres, box_sizes, intersections

_MOST_CHIPS = 2000
_LONGEST_CHIP = 96
_MARGIN, _RING = 3, 6
_BRIGHTEST_SURROUNDINGS = 90
_LENGTHS = (11, 36)
_MOST_PASTED = 24
_MOST_OVERLAP = 0.12


class Pasted(NamedTuple):
    """For each pasted object: its box in the cache, and how that maps onto the crop."""

    boxes: np.ndarray
    affines: np.ndarray
    origins: np.ndarray


class Crowds:
    """Holds the objects that stand alone on dark ground, with that ground subtracted."""

    def __init__(self, cache: ImageCache) -> None:
        self._boxes = cache.boxes
        self._chips: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        fitting = (cache.labels != IGNORED) & (box_sizes(cache.boxes).max(1) <= _LONGEST_CHIP)
        for box in np.random.default_rng(0).permutation(np.flatnonzero(fitting))[:_MOST_CHIPS]:
            if chip := _cut_out(cache, box):
                self._chips[box] = chip
        self._choices = np.array([*self._chips], int)

    def paste(self, rng: np.random.Generator, crop: np.ndarray, taken: np.ndarray) -> Pasted:
        """Paste into the darkest ground of a (H, W, C) crop, clear of the boxes `taken`."""
        count = int(rng.integers(4, _MOST_PASTED)) if len(self._choices) else 0
        boxes, extent = rng.choice(self._choices, count), np.array(crop.shape[1::-1])
        sizes = box_sizes(self._boxes[boxes])
        lengths = np.exp(rng.uniform(*np.log(_LENGTHS))) * factors(rng, 1.35, (count, 1))
        zooms = np.minimum(lengths / sizes.max(1, keepdims=True), 1.2)
        affines = random_affines(rng, count, 0.5, 0.5, 0.5, 0) * zooms[..., None]
        if rng.random() < 0.5:  # Wind and tide turn boats at anchor the same way.
            shown = transformed_sizes(sizes, affines)
            across = (shown[:, 0] > shown[:, 1]) == rng.integers(2)
            affines[across] = affines[across, ::-1]
        halves = transformed_sizes(sizes, affines) / 2
        level = cv2.blur(crop[..., 0], (9, 9))
        darkest = 1.3 * np.quantile(level[::4, ::4], 0.2) + 4

        centres, kept = np.zeros((count, 2)), np.zeros(count, bool)
        last = rng.random(2) * extent
        for index, half in enumerate(halves):
            # Each lies beside the one before, so that some touch.
            tries = last + rng.uniform(-1, 1, (8, 2)) * (2.5 * half + 4)
            tries = tries.clip(half, extent - half - 1)
            places = np.hstack([tries - half, tries + half])
            shared = intersections(places[:, None], taken)
            smaller = np.minimum(4 * half.prod(), box_areas(taken))
            is_clear = (shared <= _MOST_OVERLAP * smaller).all(1)
            is_clear &= level[*tries.clip(0).astype(int).T[::-1]] <= darkest
            if not is_clear.any() or (2 * half >= extent - 1).any():
                last = rng.random(2) * extent
                continue
            last = centres[index] = tries[is_clear.argmax()]
            kept[index], taken = True, np.vstack([taken, places[is_clear.argmax()]])

        boxes, affines = boxes[kept], affines[kept]
        origins = box_centres(self._boxes[boxes]) - apply(np.linalg.inv(affines), centres[kept])
        gains = rng.uniform(0.8, 1.8, len(boxes))
        for box, affine, origin, gain in zip(boxes, affines, origins, gains, strict=True):
            chip, corner = self._chips[box]
            # OpenCV counts from pixel centres.
            matrix = np.column_stack([affine, affine @ (corner + 0.5 - origin) - 0.5])
            layer = cv2.convertScaleAbs(cv2.warpAffine(chip, matrix, extent.tolist()), alpha=gain)
            np.maximum(crop, layer.reshape(crop.shape), out=crop)
        return Pasted(boxes, affines, origins)


def _cut_out(cache: ImageCache, box: int) -> tuple[np.ndarray, np.ndarray] | None:
    """An object's pixels above its surroundings, and their top left corner in its image."""
    image, reach = cache.box_images[box], _MARGIN + _RING
    around = np.rint(cache.boxes[box]).astype(int) + (-reach, -reach, reach, reach)
    neighbours = cache.boxes[cache.first_box[image] : cache.first_box[image + 1]]
    is_inside = (around[:2] >= 0).all() and (around[2:] <= cache.sizes[image]).all()
    if not is_inside or (intersections(around, neighbours) > 0).sum() > 1:
        return None
    pixels = cache.rows(image, around[1], around[3])[:, around[0] : around[2]].astype(np.float32)
    inner = np.s_[_RING:-_RING, _RING:-_RING]
    is_ring = np.ones(pixels.shape, bool)
    is_ring[inner] = False
    ground = np.quantile(pixels[is_ring], 0.9)
    if ground > _BRIGHTEST_SURROUNDINGS or pixels[inner].max() < 2 * ground:
        return None
    chip = (pixels[inner] - ground).clip(min=0) * 255 / (255 - ground)
    return chip.astype(np.uint8), around[:2] + _RING
