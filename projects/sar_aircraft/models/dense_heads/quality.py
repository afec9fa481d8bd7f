from collections.abc import Sequence
from typing import Any

import torch
from mmengine.registry import MODELS
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from sar_aircraft.models.dense_heads.single_map import (
    INITIAL_LOGIT,
    SingleMapHead,
    at_cell_centres,
    predictor,
)
from sar_aircraft.models.layers.conv import RepConv
from sar_aircraft.models.task_modules.assigners import assign
from sar_aircraft.models.transfer import constant

_INITIAL_CELLS = 4.0
_LEAST_NEARNESS = 0.05
_TYPE_WEIGHT, _HULL_WEIGHTS = 0.3, [1.5, 0.5, 0.2, 0.2]


@MODELS.register_module()
class QualityHead(SingleMapHead):
    """An anchor-free head with one box for each cell of one map.

    A cell's score estimates the IoU of its box (Li et al. 2020).

    Args:
        in_channels: The channels of the feature map.
        loss_bbox: The box loss, on (cx, cy, w, h) in cells.
        depth: The number of 3x3 convolutions before the predictors. Defaults to 1.
        shared_score: Use one score for "there is an object", all of which the likeliest class
            gets. Doubt between classes that look alike then does not hide the object.
            Defaults to False.
        small_match: The least centre prior, from 0 to 1, at which a cell may be assigned to a
            small object. Defaults to 0.05, as for other objects.
        hulls: Also predict each ship's true length, width and axis, which it learns from
            simulated ones. Defaults to False.
        **options: `SingleMapHead`'s. `train_cfg` holds `assign`'s `radius`, `spread` and
            `iou_power`.
    """

    def __init__(
        self,
        in_channels: int,
        loss_bbox: dict[str, Any],
        depth: int = 1,
        shared_score: bool = False,
        small_match: float = _LEAST_NEARNESS,
        hulls: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.shared_score, self.small_match = shared_score, small_match
        self.loss_bbox = MODELS.build(loss_bbox)
        self.tower = nn.Sequential(*(RepConv(in_channels, in_channels) for _ in range(depth)))
        self.classify = predictor(in_channels, self.num_classes + shared_score, INITIAL_LOGIT)
        self.regress = predictor(in_channels, 4 + self.rotated)
        self.measure = predictor(in_channels, 4) if hulls else None

    @property
    def predictors(self) -> list[nn.Linear]:
        return [self.classify, self.regress, *([self.measure] if self.measure else [])]

    def forward(self, levels: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """Class logits, (cx, cy, w, h) boxes in cells, and any hulls' codes, for each cell.

        A hull's code is the logarithms of its length and width over its box's diagonal, and the
        cosine and sine of twice its angle.
        """
        features = self.tower(levels[0]).permute(0, 2, 3, 1).float()
        # Half precision is too coarse for box coordinates.
        with torch.autocast(features.device.type, enabled=False):
            logits, raw, *hulls = (predict(features) for predict in self.predictors)
            return logits, self.boxes_from(raw), *hulls

    @staticmethod
    def boxes_from(raw: Tensor) -> Tensor:
        raw = raw.clamp(-6, 6)
        is_size = constant([0, 0, 1, 1], raw)
        return at_cell_centres(raw * (1 - is_size) + raw.exp() * (_INITIAL_CELLS * is_size))

    def decode(self, levels: Sequence[Tensor]) -> tuple[Tensor, ...]:
        return self.decode_maps(*self(levels))

    def decode_maps(self, logits: Tensor, boxes: Tensor, *hulls: Tensor) -> tuple[Tensor, ...]:
        logits, boxes = logits.flatten(1, 2), boxes.flatten(1, 2)
        if self.shared_score:
            types = logits[..., 1:]
            scores = logits[..., :1].sigmoid() * (types == types.amax(-1, keepdim=True))
        else:
            scores = logits.sigmoid()
        return scores, self.in_pixels(boxes), *(codes.flatten(1, 2) for codes in hulls)

    def loss(self, levels: Sequence[Tensor], batch: dict[str, Any]) -> dict[str, Tensor]:
        logits, predicted, *hulls = self(levels)
        targets = self.targets(batch, logits.shape[:3])
        least = torch.where(targets.is_small, self.small_match, _LEAST_NEARNESS)
        positive = assign(predicted, targets.images, targets.boxes, least, **self.train_cfg)

        counted = targets.counted.flatten() | positive.mask(targets.counted.numel())
        logits, labels = logits.flatten(0, 2), targets.labels[positive.objects]
        losses = {}
        if self.shared_score:
            types = logits[:, 1:].index_select(0, positive.cells)
            wrong = cross_entropy(types, labels, reduction="none")
            losses["loss_type"] = _TYPE_WEIGHT * (wrong * positive.weight).sum()
            logits, labels = logits[:, :1], torch.zeros_like(labels)
        quality = positive.class_targets(labels, logits)
        entropy = binary_cross_entropy_with_logits(logits, quality, reduction="none")
        losses["loss_cls"] = (
            entropy * (logits.sigmoid() - quality).square() * counted[:, None]
        ).sum()
        # The gradient of plain indexing sorts its indices, which is slow on a GPU.
        boxes = predicted.flatten(0, 2).index_select(0, positive.cells)
        losses["loss_bbox"], _ = self.loss_bbox(
            boxes,
            targets.boxes.index_select(0, positive.objects),
            positive.weight * targets.weights[positive.objects],
            reduction_override="sum",
        )
        if hulls:
            known = batch.get("hulls", boxes.new_zeros(len(targets.boxes), 3))
            codes = hulls[0].flatten(0, 2).index_select(0, positive.cells)
            errors = self._hull_errors(codes, boxes, known.index_select(0, positive.objects))
            losses["loss_hull"] = (errors * positive.weight).sum()
        return {name: loss / max(len(targets.boxes), 1) for name, loss in losses.items()}

    def _hull_errors(self, codes: Tensor, boxes: Tensor, hulls: Tensor) -> Tensor:
        diagonals = self.stride * boxes[:, 2:4].detach().norm(dim=1, keepdim=True)
        sizes, angles = (hulls[:, :2].clamp(min=0.01) / diagonals).log(), 2 * hulls[:, 2:]
        errors = (codes - torch.cat([sizes, angles.cos(), angles.sin()], 1)).abs()
        return (errors * constant(_HULL_WEIGHTS, errors)).sum(1) * (hulls[:, 0] > 0)


@MODELS.register_module()
class RotatedQualityHead(QualityHead):
    """`QualityHead`, with its arguments, for rotated boxes.

    A box's shape is predicted as its size and one vector. The vector is as long as half the log of
    w / h, and points at twice the box's angle. So nothing jumps where the angle wraps round, or
    where w and h change places.
    """

    rotated = True

    @staticmethod
    def boxes_from(raw: Tensor) -> Tensor:
        x, y, size, cos, sin = raw.clamp(-6, 6).unbind(-1)
        # The small additions keep gradients finite for a square.
        stretch = (cos.square() + sin.square() + 1e-6).sqrt()
        angle = torch.atan2(sin, cos + 1e-6) / 2
        width, height = ((size + change).exp() * _INITIAL_CELLS for change in (stretch, -stretch))
        return at_cell_centres(torch.stack([x, y, width, height, angle], -1))
