"""Settings that follow from the training labels."""

import warnings
from collections.abc import Sequence
from contextlib import closing

import numpy as np
from scipy.cluster.vq import kmeans2

from sar_aircraft.imagery.model_input import ModelInput, is_grey, open_grey
from sar_aircraft.imagery.products import open_raster
from sar_aircraft.labels.label_set import Sample
from sar_aircraft.metadata import Coverage
from sar_aircraft.structures.boxes import box_sizes

# Simple ratios resample cleanly, and 1 does not resample at all.
_SCALES = np.array([1 / 16, 1 / 12, 1 / 8, 1 / 6, 1 / 4, 1 / 3, 1 / 2, 2 / 3, 1, 3 / 2, 2])
_TYPICAL_OBJECT = 28.0
_SMALL_OBJECT = 10.0
_LEAST_SPECKLE = 0.12


def object_sizes(samples: Sequence[Sample], model_input: ModelInput | None = None) -> np.ndarray:
    """(width, height) of every object, in image pixels or as a model sees it."""
    sizes = [
        box_sizes(
            np.array([found.box for found in sample.objects if not found.crowd]).reshape(-1, 4)
        )
        * (model_input.factor(sample.width, sample.height) if model_input else 1)
        for sample in samples
    ]
    return np.concatenate(sizes)


def choose_scale(samples: Sequence[Sample]) -> float:
    """Bring the median object to about 28 px, unless that leaves the small ones under 10."""
    small, typical = np.quantile(np.sqrt(object_sizes(samples).prod(1)), [0.05, 0.5])
    wanted = max(_TYPICAL_OBJECT / typical, _SMALL_OBJECT / small)
    return float(_SCALES[np.abs(np.log(_SCALES / wanted)).argmin()])


def choose_chip_scale(samples: Sequence[Sample], side: int) -> float:
    """Fit nearly every chip into the network's square, so that it can see their sizes.

    But where each class has one size, the set's makers chose them. Then all are cut to the same.
    """
    sizes = object_sizes(samples)
    names = np.array([o.name for sample in samples for o in sample.objects if not o.crowd])
    spreads = [sizes[names == name].std(0).max() for name in set(names)]
    is_chosen = len(names) > 2 * len(spreads) and max(spreads) < 0.02 * sizes.min()
    window = 0.7 * sizes.min() if is_chosen else np.quantile(sizes.max(1), 0.9)
    return round(float(np.clip(side / window, 0.01, 2)), 2)


def choose_channels(samples: Sequence[Sample]) -> int:
    grey = [is_grey(sample.scene) for sample in _a_few(samples)]
    return 1 if np.mean(grey) > 0.75 else 3


def is_radar(samples: Sequence[Sample]) -> bool:
    """Whether even the calm parts of the images are speckled, as those of photographs are not."""

    def roughness(sample: Sample) -> float:
        with open_grey(sample.source) as scene:
            pixels = scene.read(0, 0, min(scene.width, 512), min(scene.height, 512))
        logs = np.log(
            pixels[: len(pixels) // 16 * 16, : pixels.shape[1] // 16 * 16] + np.float32(1)
        )
        spreads = logs.reshape(len(logs) // 16, 16, logs.shape[1] // 16, 16).std((1, 3))
        return float(np.quantile(spreads[spreads > 0], 0.2)) if spreads.any() else 0

    return bool(np.median([*map(roughness, _a_few(samples))]) > _LEAST_SPECKLE)


def measure_coverage(
    samples: Sequence[Sample], model_input: ModelInput, resolution: float | None
) -> Coverage:
    return Coverage(
        float(np.median([model_input.factor(sample.width, sample.height) for sample in samples])),
        max(max(sample.width, sample.height) for sample in samples),
        float(object_sizes(samples, model_input).max()),
        resolution or common_resolution(samples),
    )


def joint_coverage(sets: Sequence[Coverage]) -> Coverage:
    """What a model saw in all of its training sets. It has a resolution only if they agree."""
    metres = [each.resolution for each in sets if each.resolution]
    return Coverage(
        float(np.median([each.scale for each in sets])),
        max(each.largest_image for each in sets),
        max(each.largest_object for each in sets),
        _agreed(metres) if len(metres) == len(sets) else None,
    )


def _a_few(samples: Sequence[Sample]) -> Sequence[Sample]:
    return samples[:: max(1, len(samples) // 16)]


def common_resolution(samples: Sequence[Sample]) -> float | None:
    """Metres a pixel, if the images are georeferenced and agree."""
    metres: list[float] = []
    for sample in _a_few(samples):
        with closing(open_raster(sample.scene.source)) as raster:
            if (georeference := raster.georeference()) is None:
                return None
        metres += georeference.resolution(raster.width, raster.height)
    return _agreed(metres)


def _agreed(metres: Sequence[float]) -> float | None:
    return float(np.median(metres)) if max(metres) < 1.25 * min(metres) else None


def kmeans_anchors(sizes: np.ndarray, count: int) -> np.ndarray:
    """Smallest first. Clustered in log space, where YOLO's matching ratio is a distance."""
    points = np.log(sizes.clip(min=1))
    by_area = points[np.argsort(points.sum(1), kind="stable")]
    centres = by_area[((np.arange(count) + 0.5) / count * len(points)).astype(int)]
    with warnings.catch_warnings(action="ignore"):  # An empty cluster rightly keeps its start.
        centres, _ = kmeans2(points, centres, iter=50, minit="matrix")
    return np.exp(centres[np.argsort(centres.sum(1), kind="stable")])
