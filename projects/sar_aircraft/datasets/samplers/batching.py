"""How many items make a batch, and how they are joined."""

from collections.abc import Sequence
from typing import Any

import sar_aircraft.compat  # A spawned loader worker may import this module before any other.

# isort: split
import torch
from mmdet.structures.bbox import get_box_tensor
from mmengine.registry import DATA_SAMPLERS, FUNCTIONS
from mmyolo.datasets import yolov5_collate
from torch.nn.functional import pad
from torch.utils.data import BatchSampler

import sar_aircraft.datasets.samplers.seeded  # noqa: F401


@DATA_SAMPLERS.register_module()
class CanvasBatchSampler(BatchSampler):
    """Batches of `PackedCrops` canvases, whose size is known only once the labels are read.

    Args:
        sampler: The sampler of the canvases.
        batch_size: The number of canvases in a batch, or None to go by `batch_pixels`.
        batch_pixels: About how many pixels a batch holds.
    """

    def __init__(self, sampler: Any, batch_size: int | None, batch_pixels: int) -> None:
        fitting = max(2, round(batch_pixels / sampler.dataset.canvas**2))
        super().__init__(sampler, batch_size or fitting, drop_last=True)


@FUNCTIONS.register_module()
def already_collated(batch: Any) -> Any:
    """The collate function for data sets that make a whole batch at once."""
    return batch


@FUNCTIONS.register_module()
def yolo_collate(data_batch: Sequence[dict[str, Any]], **options: Any) -> dict[str, Any]:
    """mmyolo's `yolov5_collate`, which here also keeps the boxes to ignore."""
    batch = yolov5_collate(data_batch, **options)
    ignored = (get_box_tensor(item["data_samples"].ignored_instances.bboxes) for item in data_batch)
    rows = [pad(boxes, (1, 0), value=index) for index, boxes in enumerate(ignored)]
    batch["data_samples"]["ignored_bboxes"] = torch.cat(rows)
    return batch
