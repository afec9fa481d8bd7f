import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData
from mmyolo.registry import MODELS
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy
from torchvision.ops import box_convert

from sar_aircraft.boxes import Detections
from sar_aircraft.models.heads.assignment import assign
from sar_aircraft.models.layers.conv import RepConv
from sar_aircraft.suppression import merge_duplicates

_INITIAL_SCORE = 0.01
_INITIAL_CELLS = 4.0
_TYPE_WEIGHT = 0.3


# The next two avoid splitting and joining along the last axis, which exported graphs do slowly.
def at_cell_centres(boxes: Tensor) -> Tensor:
    """Add each cell's centre to (cx, cy, w, h) boxes of (batch, row, column, ..., 4)."""
    rows, columns = (torch.arange(count, device=boxes.device) + 0.5 for count in boxes.shape[1:3])
    inner = (1,) * (boxes.ndim - 3)
    along_x = columns.view(-1, *inner) * boxes.new_tensor([1, 0, 0, 0])
    return boxes + along_x + rows.view(-1, 1, *inner) * boxes.new_tensor([0, 1, 0, 0])


def to_corners(boxes: Tensor, stride: int) -> Tensor:
    """(cx, cy, w, h) in cells to (x1, y1, x2, y2) in pixels."""
    mixing = [[1, 0, 1, 0], [0, 1, 0, 1], [-0.5, 0, 0.5, 0], [0, -0.5, 0, 0.5]]
    with torch.autocast(boxes.device.type, enabled=False):
        return boxes @ (stride * boxes.new_tensor(mixing))


@MODELS.register_module()
class QualityHead(nn.Module):
    """One box a cell on one map, with no anchors. A score estimates its IoU (Li et al. 2020).

    With `shared_score`, one score says whether there is an object and the likeliest class gets all
    of it, so that doubt between classes that look alike does not hide the object.
    """

    def __init__(
        self,
        num_classes: int,
        in_channels: int,
        loss_bbox: dict[str, Any],
        train_cfg: dict[str, Any],
        test_cfg: dict[str, Any],
        stride: int = 8,
        depth: int = 1,
        shared_score: bool = False,
    ) -> None:
        super().__init__()
        self.num_classes, self.stride = num_classes, stride
        self.train_cfg, self.test_cfg = train_cfg, test_cfg
        self.loss_bbox = MODELS.build(loss_bbox)
        self.tower = nn.Sequential(*(RepConv(in_channels, in_channels) for _ in range(depth)))
        self.shared_score = shared_score
        self.classify = nn.Linear(in_channels, num_classes + shared_score)
        self.regress = nn.Linear(in_channels, 4)
        self.label_offset = nn.Parameter(torch.zeros(2))
        for layer, bias in ((self.classify, math.log(_INITIAL_SCORE)), (self.regress, 0.0)):
            nn.init.normal_(layer.weight, std=0.003)
            nn.init.constant_(layer.bias, bias)

    def forward(self, levels: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Class logits and (cx, cy, w, h) boxes in cells, both by (batch, row, column)."""
        features = self.tower(levels[0]).permute(0, 2, 3, 1).float()
        # Half precision is too coarse for box coordinates.
        with torch.autocast(features.device.type, enabled=False):
            return self.classify(features), self.boxes_from(self.regress(features))

    @staticmethod
    def boxes_from(raw: Tensor) -> Tensor:
        raw = raw.clamp(-6, 6)
        is_size = raw.new_tensor([0, 0, 1, 1])
        return at_cell_centres(raw * (1 - is_size) + raw.exp() * (_INITIAL_CELLS * is_size))

    def decode(self, logits: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
        """Scores, and corner boxes in pixels, by (batch, cell)."""
        logits = logits.flatten(1, 2)
        if self.shared_score:
            types = logits[..., 1:]
            scores = logits[..., :1].sigmoid() * (types == types.amax(-1, keepdim=True))
        else:
            scores = logits.sigmoid()
        return scores, to_corners(boxes.flatten(1, 2), self.stride)

    def loss(self, levels: Sequence[Tensor], batch: dict[str, Any]) -> dict[str, Tensor]:
        logits, predicted = self(levels)
        targets = batch["bboxes_labels"]
        is_object = targets[:, 1] >= 0
        images, labels = targets[is_object, :2].long().unbind(1)
        boxes = self._target_boxes(targets[is_object])
        positive = assign(predicted, images, boxes, **self.train_cfg)

        counted = self._outside(targets[~is_object, :6], logits).flatten()
        counted[positive.cells] = True
        logits = logits.flatten(0, 2)
        labels, count, losses = labels[positive.objects], max(len(boxes), 1), {}
        if self.shared_score:
            wrong = cross_entropy(logits[positive.cells, 1:], labels, reduction="none")
            losses["loss_type"] = _TYPE_WEIGHT * (wrong * positive.weight).sum() / count
            logits, labels = logits[:, :1], torch.zeros_like(labels)
        quality = torch.zeros_like(logits)
        quality[positive.cells, labels] = positive.quality
        entropy = binary_cross_entropy_with_logits(logits, quality, reduction="none")
        focal = entropy * (logits.sigmoid() - quality).square() * counted[:, None]
        box_loss, _ = self.loss_bbox(
            predicted.flatten(0, 2)[positive.cells], boxes[positive.objects], positive.weight
        )
        return {"loss_cls": focal.sum() / count, "loss_bbox": box_loss / count, **losses}

    def _target_boxes(self, targets: Tensor) -> Tensor:
        """Labels in cells, with their offset from the objects turned back to its usual direction.

        Many sets' labels sit a pixel or two to one side, from counting pixels from 1 or from the
        labelling tool. A flip mirrors that offset, and the network cannot tell a flipped crop, so
        its boxes would blur between the two sides. The offset is learnt with the weights.
        """
        boxes = box_convert(targets[:, 2:6] / self.stride, "xyxy", "cxcywh")
        turns = (
            targets[:, 6:10].reshape(-1, 2, 2) if targets.shape[1] > 6 else torch.eye(2).to(boxes)
        )
        shift = self.label_offset - (turns * self.label_offset).sum(-1)
        return torch.cat([boxes[:, :2] + shift, boxes[:, 2:]], dim=1)

    def _outside(self, regions: Tensor, logits: Tensor) -> Tensor:
        """The cells that touch none of the regions to ignore."""
        outside = np.ones(logits.shape[:3], bool)
        for image, _, *corners in regions.tolist():
            x1, y1, x2, y2 = (max(0, corner / self.stride) for corner in corners)
            outside[int(image), int(y1) : math.ceil(y2), int(x1) : math.ceil(x2)] = False
        return torch.from_numpy(outside).to(logits.device)

    def predict(
        self, levels: Sequence[Tensor], samples: Sequence[DetDataSample], rescale: bool = True
    ) -> list[InstanceData]:
        all_scores, all_boxes = (part.cpu().numpy() for part in self.decode(*self(levels)))
        results = []
        for boxes, scores, sample in zip(all_boxes, all_scores, samples, strict=True):
            guesses = Detections.above(scores, boxes, self.test_cfg["score_thr"])
            found = merge_duplicates(guesses, self.test_cfg["iou_threshold"], 0, self.shared_score)
            height, width = sample.img_shape
            kept = found.boxes.clip(0, (width, height) * 2)
            if rescale:
                kept = kept / (tuple(sample.scale_factor) * 2)
            result = InstanceData(
                bboxes=torch.from_numpy(kept).float(),
                scores=torch.from_numpy(found.scores),
                labels=torch.from_numpy(found.labels),
            )
            results.append(result[(result.bboxes[:, 2:] > result.bboxes[:, :2]).all(1)])
        return results
