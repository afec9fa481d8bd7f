"""Test-time augmentation: a model's boxes in several views of an image, fused."""

from dataclasses import replace
from itertools import product

import cv2
import numpy as np

from sar_aircraft import rotated
from sar_aircraft.inference.backends import Backend
from sar_aircraft.inference.screening import Screen
from sar_aircraft.metadata import ModelMetadata
from sar_aircraft.structures.boxes import Detections
from sar_aircraft.structures.nms import suppressors, weighted_nms

ZOOMS = (1.0, 0.8, 1.25)
_SAME_OBJECT = 0.55


class AugmentedBackend:
    """Another back end at each of `ZOOMS`, with and without a left-right flip.

    An object's score is its mean over all the views, and its box their weighted mean, as in
    weighted boxes fusion (Solovyev et al. 2021).
    """

    streams = 1
    screen: Screen | None = None

    def __init__(self, backend: Backend, metadata: ModelMetadata) -> None:
        self.name, self._backend, self._metadata = backend.name, backend, metadata

    def __call__(self, tile: np.ndarray, min_score: float) -> Detections:
        views = [self._view(tile, min_score, *each) for each in product(ZOOMS, (False, True))]
        found = Detections.joined(views)
        order = np.argsort(-found.scores, kind="stable")
        found, view = found[order], np.repeat(range(len(views)), [*map(len, views)])[order]
        across_classes = self._metadata.shared_score
        same = suppressors(found, _SAME_OBJECT, len(found), across_classes)
        kept, group = np.unique(same, return_inverse=True)
        by_view = np.zeros((len(kept), len(views)), np.float32)
        np.maximum.at(by_view, (group, view), found.scores)
        fused = weighted_nms(found, _SAME_OBJECT, 0, across_classes)
        return replace(fused, scores=by_view.mean(1)).best_first()

    def _view(self, tile: np.ndarray, min_score: float, zoom: float, flip: bool) -> Detections:
        size, metadata = np.array(tile.shape[1::-1]), self._metadata
        width, height = np.rint(size * zoom).astype(int).tolist()
        pixels = np.atleast_3d(cv2.resize(tile, (width, height)))[:, :: -1 if flip else 1]
        extra = [(0, -height % 32), (0, -width % 32), (0, 0)]
        pixels = np.pad(pixels, extra, constant_values=metadata.model_input.padding)
        found = weighted_nms(
            self._backend(pixels, min_score),
            metadata.iou_threshold,
            min_score,
            metadata.shared_score,
            metadata.box_voting,
        )
        shapes = _mirrored(found.shapes, width) if flip else found.shapes
        return Detections.of(shapes, found.scores, found.labels).scaled(size / (width, height))


def _mirrored(shapes: np.ndarray, width: int) -> np.ndarray:
    if shapes.shape[1] == 5:
        return rotated.transformed(shapes, np.diag([-1.0, 1.0]), np.array([width, 0]))
    return shapes[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (width, 0, width, 0)
