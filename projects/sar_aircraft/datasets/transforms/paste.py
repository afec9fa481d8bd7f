"""Set typed chips into real clutter.

Only what stands out from a chip's own clutter is carried over, scaled to the noise of its new
place. So the speckle around and between its scatterers is the scene's own, and there is no seam.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from sar_aircraft.datasets.chips import chips_of
from sar_aircraft.datasets.transforms.augment import factors
from sar_aircraft.errors import UserError
from sar_aircraft.labels.audit.links import group_numbers
from sar_aircraft.labels.audit.search import find_links
from sar_aircraft.labels.formats import read_labels
from sar_aircraft.labels.label_set import LabelledObject
from sar_aircraft.simulation.scenes import Stand
from sar_aircraft.structures.boxes import covered

_STANDS_OUT = (1.1, 2.0)
"""Where a chip begins to show, and where it shows whole: in speckle deviations, once smoothed."""
_FEATHER = 5
_PLACES_TRIED = 24
_PAVEMENT = 1.5
"""Ground counts as pavement up to this many times the noise of a scene's calmest part."""
_MOST_OVERLAP = 0.15
_LARGEST_CHIP = 1024
_CLEARLY_SHOWN = 1.0


class Scatterers(NamedTuple):
    """A chip without its own clutter."""

    excess: np.ndarray
    """Over the clutter's level, in deviations of its speckle."""
    presence: np.ndarray
    """From 0 where there is only clutter to 1."""
    noise: float
    """That deviation, in the chip's grey levels."""

    @classmethod
    def of(cls, chip: np.ndarray) -> Scatterers:
        level, noise = _ground(chip)
        excess = (chip.astype(np.float32) - level) / noise
        low, high = _STANDS_OUT
        return cls(
            excess, ((cv2.GaussianBlur(excess, (0, 0), 2) - low) / (high - low)).clip(0, 1), noise
        )


def _ground(pixels: np.ndarray) -> tuple[float, float]:
    """The mean and the deviation of the darker half."""
    smooth = cv2.blur(pixels, (11, 11))
    calm = (smooth <= np.median(smooth[::3, ::3])).view(np.uint8)
    mean, deviation = cv2.meanStdDev(pixels, mask=calm)
    return mean.item(), max(deviation.item(), 0.5)


@dataclass(frozen=True)
class Paster:
    """Pastes chips into scenes. `read` makes one from a data set.

    Args:
        chips: The grey chips, each of which shows one object.
        names: The class of each chip.
        probabilities: The cumulative probability of drawing each chip.
        spacing: One chip is tried for each square of this side, in pixels. Defaults to 180.
        decoys: How many pieces of the scene's own clutter are pasted for each chip. They get no
            label, so that the marks of pasting do not give the label away. Defaults to 0.3.
        contrast: The factor by which a chip's contrast varies either way. Defaults to 1.5.
        zoom: The least and the most that a chip is scaled by. Defaults to (0.6, 1.2).
        rotation: The most degrees that a chip is rotated either way, besides its flips and
            quarter turns. Defaults to 15.
    """

    chips: Sequence[np.ndarray]
    names: Sequence[str]
    probabilities: np.ndarray
    spacing: float = 180.0
    decoys: float = 0.3
    contrast: float = 1.5
    zoom: tuple[float, float] = (0.6, 1.2)
    rotation: float = 15.0

    @classmethod
    def read(cls, chips: str | Path, **settings: Any) -> Paster:
        """From class folders, or from the boxes of a detection set's training split."""
        labels = read_labels(root := Path(chips))
        samples = [
            s for s in labels.splits.get("train", labels.samples) if len(s.objects) > s.proposals
        ]
        if not samples:
            raise UserError(f"{root}: holds no chip to paste.")
        groups = group_numbers(len(samples), find_links(samples))
        rows = [
            (chip, found.name, group)
            for sample, group in zip(samples, groups, strict=True)
            for chip, found in zip(chips_of(sample), sample.objects, strict=True)
            if not (found.crowd or found.unreviewed)
        ]
        pixels, names, owners = zip(*rows, strict=True)
        if (longest := max(max(chip.shape) for chip in pixels)) > _LARGEST_CHIP:
            raise UserError(f"{root}: has a chip of {longest} px; expected one object in each.")
        # Of a chip's copies, those so dark that little but JPEG's noise is left count least.
        found = [*map(Scatterers.of, pixels)]
        probabilities = np.array([min(each.noise, 4.0) ** 2 for each in found])
        if labels.format == "folders":
            probabilities /= np.bincount(owners, probabilities)[list(owners)]
        # One in which next to nothing stands out would teach that bare ground is an aircraft.
        shown = np.array([(each.presence * each.excess.clip(0, 10)).mean() for each in found])
        probabilities *= np.minimum(shown / _CLEARLY_SHOWN, 1) ** 2 + 1e-9
        return cls(pixels, names, np.cumsum(probabilities / probabilities.sum()), **settings)

    def paste(
        self,
        pixels: np.ndarray,
        taken: np.ndarray,
        rng: np.random.Generator,
        stands: Sequence[Stand] = (),
        clutter: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> tuple[np.ndarray, list[LabelledObject]]:
        """A copy of a grey scene with chips on its pavement, clear of `taken` boxes.

        Args:
            pixels: The scene.
            taken: The boxes of its objects.
            rng: The source of chance.
            stands: Places that get a chip too.
            clutter: Another scene and its boxes, to take the decoys from.
        """
        scene, clutter, added = pixels.copy(), clutter or (pixels, taken), []
        calmest, count = _calmest_noise(pixels), max(1, round(pixels.size / self.spacing**2))
        decoys = rng.permutation([False] * count + [True] * rng.poisson(self.decoys * count))
        for stand, is_decoy in (*((s, False) for s in stands), *((None, d) for d in decoys)):
            index = min(int(np.searchsorted(self.probabilities, rng.random())), len(self.chips) - 1)
            typed = self.chips[index]
            chip = _clutter(*clutter, typed.shape, rng) if is_decoy else typed
            if chip is None:
                continue
            excess, presence = self._turned(Scatterers.of(chip), stand, rng)
            if stand:
                box = _at_stand(stand, pixels, taken, excess.shape)
            else:
                box = _free_pavement(pixels, taken, excess.shape, calmest, rng)
            if box is None:
                continue
            x1, y1, x2, y2 = box.tolist()
            under = scene[y1:y2, x1:x2]
            level, noise = _ground(pixels[y1:y2, x1:x2])
            wanted = level + excess * noise * factors(rng, self.contrast, (1, 1)).item()
            under[:] = np.rint(under + presence * np.maximum(wanted - under, 0)).clip(0, 255)
            taken = np.vstack([taken, box])
            if not is_decoy:
                added.append(LabelledObject(self.names[index], (x1, y1, x2, y2)))
        return scene, added

    def _turned(
        self, found: Scatterers, stand: Stand | None, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Flipped, zoomed and turned by so little that the box need not change its shape."""
        layers = cv2.merge([found.excess, found.presence])
        ways = [np.rot90(layers[::flip], turns) for flip in (1, -1) for turns in range(4)]
        # A chip from a gate shows the head of its jet bridge, which belongs by the nose.
        fits = [-(_bright_side(way) / stand.direction).real if stand else 0 for way in ways]
        layers = ways[np.argmax(fits + rng.normal(0, 0.04, len(ways)))]
        zoom, size = float(np.exp(rng.uniform(*np.log(self.zoom)))), np.array(layers.shape[1::-1])
        width, height = np.maximum(np.rint(size * zoom), 1).astype(int).tolist()
        angle = rng.uniform(-self.rotation, self.rotation)
        matrix = cv2.getRotationMatrix2D(((size - 1) / 2).tolist(), angle, zoom)
        matrix[:, 2] += ((width, height) - size) / 2
        layers = np.ascontiguousarray(layers)
        layers[..., 1] *= _feathered(*layers.shape[:2])
        excess, presence = cv2.split(cv2.warpAffine(layers, matrix, (width, height)))
        return excess, presence * _feathered(height, width)


def _bright_side(layers: np.ndarray) -> complex:
    """Where a chip's brightness lies, as x + iy in shares of its sides from its middle."""
    weights = layers[::2, ::2].prod(2).clip(min=0)
    x, y = (np.linspace(-0.5, 0.5, weights.shape[1 - axis]) @ weights.sum(axis) for axis in (0, 1))
    return complex(x, y) / max(float(weights.sum()), 1e-6)


def _at_stand(
    stand: Stand, pixels: np.ndarray, taken: np.ndarray, shape: Sequence[int]
) -> np.ndarray | None:
    size, direction = np.array(shape[::-1]), np.array([stand.direction.real, stand.direction.imag])
    centre = (stand.nose.real, stand.nose.imag) + 0.42 * direction * size
    box = np.tile(np.rint(centre - size / 2).astype(int), 2) + (0, 0, *size)
    is_inside = box.min() >= 0 and (box[2:] <= pixels.shape[::-1]).all()
    return box if is_inside and covered(box, taken).max(initial=0) <= 2 * _MOST_OVERLAP else None


def _feathered(height: int, width: int) -> np.ndarray:
    """So that a neighbour which the chip's edge cuts ends in no straight line."""
    rows, columns = (np.arange(1, side + 1, dtype=np.float32) for side in (height, width))
    rows, columns = (np.minimum(np.minimum(a, a[::-1]) / _FEATHER, 1) for a in (rows, columns))
    return rows[:, None] * columns


def _random_boxes(
    pixels: np.ndarray,
    taken: np.ndarray,
    shape: Sequence[int],
    most: float,
    rng: np.random.Generator,
) -> np.ndarray:
    size = np.array(shape[::-1])
    if ((room := np.array(pixels.shape[::-1]) - size) < 0).any():
        return np.zeros((0, 4), int)
    corners = rng.integers(room + 1, size=(_PLACES_TRIED, 2))
    boxes = np.hstack([corners, corners + size])
    shared = np.maximum(covered(boxes[:, None], taken), covered(taken, boxes[:, None]))
    return boxes[shared.max(1, initial=0) <= most]


def _calmest_noise(pixels: np.ndarray) -> float:
    blocks = _noise_by_block(pixels)
    return float(np.quantile(blocks[blocks > 0], 0.15)) if blocks.any() else 0.0


def _noise_by_block(pixels: np.ndarray, side: int = 16) -> np.ndarray:
    if pixels.shape[1] <= 3:
        return np.zeros((1, 1))
    steps = cv2.absdiff(pixels[:, 3:], pixels[:, :-3]).astype(np.float32)
    size = [max(1, length // side) for length in steps.shape[::-1]]
    return cv2.resize(steps, size, interpolation=cv2.INTER_AREA)


def _free_pavement(
    pixels: np.ndarray,
    taken: np.ndarray,
    shape: Sequence[int],
    calmest: float,
    rng: np.random.Generator,
) -> np.ndarray | None:
    """Mostly pavement, and for half of the chips next to something bright, as at a terminal."""
    fitting = []
    for box in _random_boxes(pixels, taken, shape, _MOST_OVERLAP, rng):
        x1, y1, x2, y2 = box.tolist()
        noise = _noise_by_block(patch := pixels[y1:y2, x1:x2])
        has_data = noise.min() > 0 and patch.any(0).all() and patch.any(1).all()
        if has_data and (noise <= _PAVEMENT * calmest).mean() >= 0.6:
            around = pixels[max(y1 - 30, 0) : y2 + 30, max(x1 - 30, 0) : x2 + 30]
            fitting.append((cv2.meanStdDev(around)[1].item(), box))
    if not fitting:
        return None
    return (max(fitting, key=lambda place: place[0]) if rng.random() < 0.5 else fitting[0])[1]


def _clutter(
    pixels: np.ndarray, taken: np.ndarray, shape: Sequence[int], rng: np.random.Generator
) -> np.ndarray | None:
    pieces = [
        pixels[y1:y2, x1:x2] for x1, y1, x2, y2 in _random_boxes(pixels, taken, shape, 0, rng)[:6]
    ]
    return max(pieces, key=lambda piece: cv2.meanStdDev(piece)[1].item(), default=None)
