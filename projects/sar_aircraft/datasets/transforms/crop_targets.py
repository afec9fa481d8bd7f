"""Where the labels land on canvases that are tiled with crops."""

from typing import NamedTuple

import numpy as np
import torch
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData

from sar_aircraft import rotated
from sar_aircraft.datasets.image_cache import IGNORED, ImageCache
from sar_aircraft.datasets.transforms.crop_geometry import Crops, apply, transformed_boxes
from sar_aircraft.structures.boxes import box_areas, box_sizes

_VISIBLE_ENOUGH = 0.6


class CanvasTargets(NamedTuple):
    """One entry for every box that shows on a batch's canvases."""

    canvases: np.ndarray
    labels: np.ndarray
    """`IGNORED` for a crowd, and for an object that is cut too much to learn from."""
    boxes: np.ndarray
    affines: np.ndarray
    """The 2x2 matrix of the crop that shows the box. Zero where the label has no offset."""
    sets: np.ndarray
    rotated: np.ndarray | None
    hulls: np.ndarray
    """The true (length, width, angle) of a simulated ship, and zero sizes for other objects."""

    def as_mmyolo(self) -> dict[str, torch.Tensor]:
        """The fields that `ExtraTargetsDataPreprocessor` describes."""
        kept = self.labels != IGNORED
        fields = {
            "bboxes_labels": np.column_stack([self.canvases, self.labels, self.boxes])[kept],
            "ignored_bboxes": np.column_stack([self.canvases, self.boxes])[~kept],
            "affines": self.affines[kept],
            "sets": self.sets[kept],
            "hulls": self.hulls[kept],
        }
        if self.rotated is not None:
            fields["rotated_bboxes"] = self.rotated[kept]
        return {name: torch.from_numpy(values).float() for name, values in fields.items()}

    def as_mmdet(self, canvas: int, side: int) -> DetDataSample:
        def instances(which: np.ndarray) -> InstanceData:
            which = which & (self.canvases == canvas)
            boxes, labels = (
                torch.from_numpy(self.boxes[which]),
                torch.from_numpy(self.labels[which]),
            )
            return InstanceData(bboxes=boxes.float(), labels=labels)

        return DetDataSample(
            metainfo={"img_shape": (side, side)},
            gt_instances=instances(self.labels != IGNORED),
            ignored_instances=instances(self.labels == IGNORED),
        )


class Shown(NamedTuple):
    """For every box that a cell may show: the cell, the box in the cache, and how it maps there."""

    cells: np.ndarray
    boxes: np.ndarray
    affines: np.ndarray
    origins: np.ndarray


def shown_by(cache: ImageCache, crops: Crops, origins: np.ndarray) -> Shown:
    starts, ends = (cache.first_box[crops.images + step] for step in (0, 1))
    cell = np.repeat(np.arange(len(origins)), ends - starts)
    box = np.concatenate([np.arange(*span) for span in zip(starts, ends, strict=True)])
    return Shown(cell, box, crops.affines[cell], origins[cell])


def canvas_targets(
    cache: ImageCache, shown: Shown, cells: np.ndarray, least_length: float
) -> CanvasTargets:
    """`cells` are rows of (canvas, x, y, width, height). Shorter objects are ignored."""
    cell, box, affines, origins = shown
    shapes = None
    if cache.rotated is None:
        whole = transformed_boxes(cache.boxes[box], origins, affines)
    else:
        shapes = rotated.transformed(cache.rotated[box], affines, -apply(affines, origins))
        whole = rotated.envelopes(shapes)
        shapes[:, :2] += cells[cell, 1:3]
    inside = whole.clip(0, np.tile(cells[cell, 3:], 2))
    visible = box_areas(inside) / box_areas(whole)
    is_learnt = (visible >= _VISIBLE_ENOUGH) & (box_sizes(whole).max(1) >= least_length)
    shows = visible > 0
    images = cache.box_images[box[shows]]
    is_real = ~cache.is_simulated[images]
    return CanvasTargets(
        cells[cell[shows], 0],
        np.where(is_learnt, cache.labels[box], IGNORED)[shows],
        (inside + np.tile(cells[cell, 1:3], 2))[shows],
        affines[shows] * is_real[:, None, None],
        cache.sets[images] * is_real,
        None if shapes is None else shapes[shows],
        rotated.transformed(cache.hulls[box[shows]], affines[shows])[:, 2:],
    )
