"""Pictures of scored images: the labels, and beside them what one model or several found."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from sar_aircraft.datasets.image_set import ImageSet
from sar_aircraft.evaluation import plots
from sar_aircraft.imagery.scene import Scene
from sar_aircraft.structures.boxes import Detections

_EXAMPLES = 6
_LARGEST_PICTURE = 2048


def save_pictures(
    images: ImageSet,
    found: Mapping[str, Sequence[Detections]],
    split_name: str,
    folder: Path,
    *,
    every: bool = False,
) -> None:
    """`found` is by panel, then by image. Images are evenly spaced, not chosen for looks."""
    count, model_input = len(images.samples), images.model_input
    for index in np.linspace(0, count - 1, count if every else min(count, _EXAMPLES), dtype=int):
        sample = images.samples[index]
        factor = min(1.0, _LARGEST_PICTURE / max(sample.width, sample.height))
        width, height = (max(1, round(side * factor)) for side in (sample.width, sample.height))
        with Scene(sample.source, model_input.channels) as scene:
            pixels = np.concatenate(list(scene.strips(width, height, model_input.filtered)))
        truth, factors = sample.truth(images.classes, images.rotated), np.full(2, factor)
        labelled = Detections.of(truth.shapes, truth.crowd, truth.labels).scaled(factors)
        plots.plot_example(
            pixels,
            replace(truth, boxes=labelled.boxes, rotated=labelled.rotated),
            {name: each[index].scaled(factors) for name, each in found.items()},
            images.classes,
            f"{sample.name}, {split_name} split",
            folder / f"{index:04d}_{sample.path.stem}.jpg",
        )
