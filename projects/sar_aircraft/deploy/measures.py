"""What compression costs and gains: accuracy on validation images, and time."""

import time
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from sar_aircraft.datasets.image_set import ImageSet, labels_at, reading_once
from sar_aircraft.engine.checkpoint import Checkpoint
from sar_aircraft.errors import UserError
from sar_aircraft.inference.backends import Backend
from sar_aircraft.labels.formats.reading import has_outlines
from sar_aircraft.labels.splits import Split
from sar_aircraft.metadata import ModelMetadata
from sar_aircraft.models.description import is_rotated

_TIMED_SIDE, _WARM_UPS = 640, 2


class HeldOut(NamedTuple):
    training: ImageSet
    """To calibrate on."""
    validation: ImageSet
    """To measure on."""
    split: Split


@reading_once()
def held_out_splits(checkpoint: Checkpoint, root: str | Path, **given: Any) -> HeldOut:
    """A set as the checkpoint's run read and split it, but for the `data` options `given`."""
    rotated = is_rotated(checkpoint.model)
    stored = checkpoint.reading_of(labels_at(root, rotated=rotated))
    reading = stored | {key: value for key, value in given.items() if value not in (None, "auto")}
    offset = reading.pop("label_offset", None)
    labels = labels_at(root, rotated=rotated, **reading)
    checkpoint.require_classes(labels.classes_seen(), labels.root)
    splits = checkpoint.splits_of(labels)
    held_out = splits["val"].samples if "val" in splits else []
    if "train" not in splits or not any(sample.objects for sample in held_out):
        raise UserError(f"{root}: compression needs training images, and val images with objects.")
    images = ImageSet(
        held_out,
        checkpoint.classes,
        checkpoint.model_input,
        rotated and has_outlines(labels),
        label_offset=offset or checkpoint.label_offset(labels).tolist(),
    )
    return HeldOut(replace(images, samples=splits["train"].samples), images, splits["val"])


def milliseconds(backend: Backend, metadata: ModelMetadata, seconds: float = 1.5) -> float:
    """The median for one square of the model's input size, or of 640 px if it has none."""
    side = -(-(metadata.model_input.size or _TIMED_SIDE) // 32) * 32
    tile = np.random.default_rng(0).integers(
        0, 64, (side, side, metadata.model_input.channels), "u1"
    )
    rounds: list[float] = []
    while len(rounds) < _WARM_UPS + 3 or sum(rounds[_WARM_UPS:]) < seconds:
        began = time.perf_counter()
        backend(tile, metadata.threshold)
        rounds.append(time.perf_counter() - began)
    return 1000 * median(rounds[_WARM_UPS:])
