"""What the heads that read one feature map share: their targets, and boxes from their scores."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData
from torch import Tensor, nn
from torch.nn.functional import pad
from torchvision.ops import box_convert

from sar_aircraft.models.transfer import constant, to_device
from sar_aircraft.structures.boxes import Detections, box_sizes
from sar_aircraft.structures.calibration import calibrated
from sar_aircraft.structures.nms import weighted_nms

INITIAL_LOGIT = math.log(0.01)


# This avoids splitting and joining along the last axis, which exported graphs do slowly.
def at_cell_centres(boxes: Tensor) -> Tensor:
    """Add each cell's centre to (cx, cy, ...) boxes of (batch, row, column, ..., values)."""
    rows, columns = (torch.arange(count, device=boxes.device) + 0.5 for count in boxes.shape[1:3])
    inner, rest = (1,) * (boxes.ndim - 3), [0] * (boxes.shape[-1] - 2)
    along_x = columns.view(-1, *inner) * constant([1, 0, *rest], boxes)
    return boxes + along_x + rows.view(-1, 1, *inner) * constant([0, 1, *rest], boxes)


def to_corners(boxes: Tensor, stride: int) -> Tensor:
    """(cx, cy, w, h) in cells to (x1, y1, x2, y2) in pixels, as one quick product."""
    mixing = [[1, 0, 1, 0], [0, 1, 0, 1], [-0.5, 0, 0.5, 0], [0, -0.5, 0, 0.5]]
    with torch.autocast(boxes.device.type, enabled=False):
        return boxes @ (stride * boxes.new_tensor(mixing))


def predictor(in_channels: int, outputs: int, bias: float = 0.0) -> nn.Linear:
    layer = nn.Linear(in_channels, outputs)
    nn.init.normal_(layer.weight, std=0.003)
    nn.init.constant_(layer.bias, bias)
    return layer


class Targets(NamedTuple):
    images: Tensor
    labels: Tensor
    boxes: Tensor
    """In cells."""
    weights: Tensor
    is_small: Tensor
    counted: Tensor
    """By (batch, row, column): the cells that touch no region to ignore."""


class SingleMapHead(nn.Module):
    """The base of the heads that read one feature map.

    Args:
        num_classes: The number of classes.
        train_cfg: The settings of label assignment, which the detector passes on.
        test_cfg: `score_thr` and `iou_threshold`, which the detector passes on. With
            `overview_from`, objects of that many pixels or more are also sought at a quarter size.
            With `calibration`, the weights of `calibrated`, scores become probabilities.
        stride: The feature map's stride in pixels. Defaults to 8.
        small: The side in pixels under which an object counts as small. Defaults to 16.
        small_weight: The weight of the box loss for an object with no area. It falls to 1 at the
            side `small`. Defaults to 1.
        sets: The number of data sets, each of which has a label offset of its own.
            `prepare_config` sets it. Defaults to 1.
    """

    rotated = False
    shared_score = False
    box_voting = True
    classify: Any

    def __init__(
        self,
        num_classes: int,
        train_cfg: dict[str, Any],
        test_cfg: dict[str, Any],
        stride: int = 8,
        small: float = 16.0,
        small_weight: float = 1.0,
        sets: int = 1,
    ) -> None:
        super().__init__()
        self.num_classes, self.stride = num_classes, stride
        self.train_cfg, self.test_cfg = train_cfg, test_cfg
        self.small, self.small_weight = small, small_weight
        self.label_offset = nn.Parameter(torch.zeros(2 * sets))
        """For each set in turn, the x and y in cells by which its labels lie off their objects."""

    def decode(self, levels: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """By (batch, cell): scores, corner or rotated boxes in pixels, and any hulls' codes."""
        raise NotImplementedError

    def offset_of(self, index: int) -> np.ndarray:
        """The (x, y) in the model's pixels by which a set's labels lie off their objects."""
        return self.stride * self.label_offset.detach().view(-1, 2)[index].cpu().numpy()

    def in_pixels(self, boxes: Tensor) -> Tensor:
        """From the network's boxes, which are in cells and have the first set's label offset."""
        boxes = boxes - pad(self.label_offset[:2].detach(), (0, boxes.shape[-1] - 2))
        if self.rotated:
            return boxes * boxes.new_tensor([self.stride] * 4 + [1])
        return to_corners(boxes, self.stride)

    def targets(self, batch: dict[str, Any], shape: Sequence[int]) -> Targets:
        """From the fields that `ExtraTargetsDataPreprocessor` describes."""
        rows, boxes = batch["bboxes_labels"], self._target_boxes(batch)
        smallness = (1 - boxes[:, 2:4].detach().prod(1) * (self.stride / self.small) ** 2).relu()
        weights = 1 + (self.small_weight - 1) * smallness
        outside = self._outside(batch.get("ignored_bboxes", torch.empty(0)), shape)
        counted = to_device(outside, rows.device)
        images, labels = rows[:, :2].long().unbind(1)
        return Targets(images, labels, boxes, weights, smallness > 0, counted)

    def _target_boxes(self, batch: dict[str, Any]) -> Tensor:
        """Labels in cells, with their own offset from the objects replaced by the first set's.

        Many sets' labels sit a pixel or two to one side, from counting pixels from 1 or from the
        labelling tool. A flip mirrors that offset, and the network cannot tell a flipped crop, so
        its boxes would blur between the two sides. The offset is learnt with the weights.
        """
        if self.rotated:
            given = batch["rotated_bboxes"]
            boxes = torch.cat([given[:, :4] / self.stride, given[:, 4:]], dim=1)
        else:
            boxes = box_convert(batch["bboxes_labels"][:, 2:] / self.stride, "xyxy", "cxcywh")
        affines = batch.get("affines", torch.eye(2, device=boxes.device))
        offsets = self.label_offset.view(-1, 2)
        own = offsets.index_select(0, batch["sets"].long()) if "sets" in batch else offsets[:1]
        shift = offsets[0] - (affines * own[:, None]).sum(-1)
        return torch.cat([boxes[:, :2] + shift, boxes[:, 2:]], dim=1)

    def _outside(self, regions: Tensor, shape: Sequence[int]) -> Tensor:
        outside = np.ones(shape, bool)
        for image, *corners in regions.tolist():
            x1, y1, x2, y2 = (max(0, corner / self.stride) for corner in corners)
            outside[int(image), int(y1) : math.ceil(y2), int(x1) : math.ceil(x2)] = False
        return torch.from_numpy(outside)

    def predict(
        self, levels: Sequence[Tensor], samples: Sequence[DetDataSample], rescale: bool = True
    ) -> list[InstanceData]:
        all_scores, all_boxes = (part.cpu().numpy() for part in self.decode(levels)[:2])
        results = []
        for boxes, scores, sample in zip(all_boxes, all_scores, samples, strict=True):
            raw_detections = Detections.above(scores, boxes, self.test_cfg["score_thr"])
            found = weighted_nms(
                raw_detections, self.test_cfg["iou_threshold"], 0, self.shared_score
            )
            found = calibrated(found, self.test_cfg.get("calibration", ()))
            scales = np.array(sample.scale_factor if rescale else (1, 1))
            found = found.scaled(1 / scales).clipped(sample.img_shape[::-1] / scales)
            results.append(to_instances(found[box_sizes(found.boxes).min(1) > 0]))
        return results


def to_instances(found: Detections) -> InstanceData:
    instances = InstanceData(
        bboxes=torch.from_numpy(found.boxes).float(),
        scores=torch.from_numpy(found.scores),
        labels=torch.from_numpy(found.labels),
    )
    if found.rotated is not None:
        instances.rotated = torch.from_numpy(found.rotated).float()
    return instances
