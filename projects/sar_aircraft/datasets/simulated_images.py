"""Simulated scenes that are made for one training run, as its model takes them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from torch.utils.data import DataLoader, Dataset

from sar_aircraft import rotated
from sar_aircraft.datasets.image_set import ImageSet
from sar_aircraft.datasets.transforms.paste import Paster
from sar_aircraft.errors import UserError
from sar_aircraft.imagery.model_input import GREY
from sar_aircraft.imagery.scene_ref import SceneRef
from sar_aircraft.labels.class_names import AIRCRAFT_TYPES
from sar_aircraft.labels.label_set import GroundTruth, LabelledObject, Sample
from sar_aircraft.simulation.airport import simulate_airport
from sar_aircraft.simulation.formation import log_uniform
from sar_aircraft.simulation.sea import random_pixel_size, simulate_sea
from sar_aircraft.simulation.storage import any_picture, linear_picture
from sar_aircraft.simulation.town import simulate_town

SIMULATED_CLASSES = {"airport": AIRCRAFT_TYPES, "sea": ("ship",), "land": ()}
_SIDE, _AIRPORT_SIDE, _AIRPORT_RESOLUTION = 512, 768, 0.5
_SHARE_OF_PICTURES, _SHARE_OF_TOWNS = 0.4, 0.35
_IMAGES_A_WORKER = 100


class Entry(NamedTuple):
    """A training image at the model's scale, with its labels."""

    image: np.ndarray
    truth: GroundTruth
    rejected: np.ndarray = np.zeros((0, 4))
    """The boxes that a reviewer rejected in it."""
    hulls: np.ndarray | None = None
    """For simulated ships, rotated boxes of their true size."""

    @classmethod
    def scaled(cls, source: ImageSet, sample: Sample, image: np.ndarray) -> Entry:
        small = source.model_input.resize(image)
        scales = np.divide(small.shape[1::-1], image.shape[1::-1])
        truth = sample.truth(source.classes, source.rotated)
        shapes = (
            None if truth.rotated is None else rotated.transformed(truth.rotated, np.diag(scales))
        )
        truth = replace(truth, boxes=truth.boxes * np.tile(scales, 2), rotated=shapes)
        return cls(small, truth, np.reshape(sample.hard_negatives, (-1, 4)) * np.tile(scales, 2))


@dataclass(frozen=True)
class Simulated:
    """The `simulated` entry of a config.

    Args:
        scene: `airport`, `sea`, or `land` for towns and airports with no label, as a ship
            detector's background.
        images: The number of scenes.
        share: Their share of the crops. Defaults to 0.5.
        stands: Where the config pastes chips, the share of an airport's free stands that get one.
            Defaults to 0.6.
    """

    scene: str
    images: int
    share: float = 0.5
    stands: float = 0.6

    def __post_init__(self) -> None:
        if self.scene not in SIMULATED_CLASSES:
            raise UserError(f"simulated.scene={self.scene!r}: expected airport, sea or land.")
        if not (isinstance(self.images, int) and self.images > 0 and 0 < self.share <= 1):
            raise UserError("simulated: expected at least one image, and a share from 0 to 1.")

    def entries(self, sources: Sequence[ImageSet], paster: Paster | None) -> Iterator[Entry]:
        workers = min(cv2.getNumberOfCPUs(), self.images // _IMAGES_A_WORKER)
        scenes = _Scenes(self, sources, paster)
        return iter(DataLoader(scenes, None, num_workers=workers, collate_fn=_unchanged))


def land_picture(rng: np.random.Generator) -> np.ndarray:
    """Part of a town or of an airport: what a detector of ships takes most readily for one."""
    if rng.random() < _SHARE_OF_TOWNS:
        scene = simulate_town(rng, _SIDE, log_uniform(rng, 0.08, 0.5))
    else:
        scene = simulate_airport(rng, _SIDE, log_uniform(rng, 0.3, 1.2))
    store = any_picture if rng.random() < _SHARE_OF_PICTURES else linear_picture
    return store(rng, scene.amplitude[0])


def _unchanged(entry: Any) -> Any:
    return entry


class _Scenes(Dataset[Entry]):
    def __init__(
        self, settings: Simulated, sources: Sequence[ImageSet], paster: Paster | None
    ) -> None:
        self.settings, self.paster = settings, paster
        self.source = replace(sources[0], rotated=any(each.rotated for each in sources))

    def __len__(self) -> int:
        return self.settings.images

    def __getitem__(self, index: int) -> Entry:
        # `data simulate` seeds with two numbers, so its sets share no scene with these.
        rng = np.random.default_rng([index, 0, 2])
        return {"airport": self._airport, "sea": self._sea, "land": self._land}[
            self.settings.scene
        ](rng)

    def _airport(self, rng: np.random.Generator) -> Entry:
        scene = simulate_airport(rng, _AIRPORT_SIDE, _AIRPORT_RESOLUTION)
        pixels = linear_picture(rng, scene.amplitude[0])
        objects = [LabelledObject(o.name, o.box, not o.is_clear) for o in scene.objects]
        if self.paster and self.settings.stands:
            stands = [stand for stand in scene.free_stands if rng.random() < self.settings.stands]
            real = self.source.samples[rng.integers(len(self.source.samples))]
            clutter = GREY.load(real.source), real.boxes
            taken = np.reshape([each.box for each in objects], (-1, 4))
            pixels, pasted = self.paster.paste(pixels, taken, rng, stands, clutter)
            objects += pasted
        return self._entry(pixels, objects)

    def _land(self, rng: np.random.Generator) -> Entry:
        return self._entry(land_picture(rng), [])

    def _sea(self, rng: np.random.Generator) -> Entry:
        scene = simulate_sea(rng, _SIDE, random_pixel_size(rng))
        values = scene.amplitude
        if rng.random() < _SHARE_OF_PICTURES:
            values = any_picture(rng, values[0])
        shapes = np.reshape([each.rotated for each in scene.objects], (-1, 5))
        ships = [
            LabelledObject(each.name, each.box, not each.is_clear, (tuple(corners.ravel()),))
            for each, corners in zip(scene.objects, rotated.corners_of(shapes), strict=True)
        ]
        entry = self._entry(values, ships)
        shapes[:, 2:4] = np.reshape([each.hull for each in scene.objects], (-1, 2))
        return entry._replace(
            hulls=rotated.transformed(shapes, np.eye(2) * len(entry.image) / _SIDE)
        )

    def _entry(self, values: np.ndarray, objects: list[LabelledObject]) -> Entry:
        classes, side = self.source.classes, values.shape[-1]
        if len(classes) == 1:
            objects = [each._replace(name=classes[0]) for each in objects]
        sample = Sample("simulated", Path(), side, side, tuple(objects))
        return Entry.scaled(
            self.source, sample, self.source.model_input.load(SceneRef(values, "amplitude"))
        )
