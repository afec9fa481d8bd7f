"""A trained detector as one function from pixels to scored boxes: the form that is exported."""

from typing import Any

import torch
from mmdet.models.dense_heads import SSDHead
from mmdet.models.dense_heads.base_dense_head import BaseDenseHead
from mmdet.models.detectors import SingleStageDetector
from mmdet.structures.bbox import get_box_tensor
from mmyolo.models.dense_heads import YOLOv5Head
from mmyolo.models.task_modules import YOLOv5BBoxCoder
from torch import Tensor, nn
from torch.nn.functional import pad

from sar_aircraft.models.backbones.compact import CompactBackbone
from sar_aircraft.models.dense_heads.quality import QualityHead
from sar_aircraft.models.dense_heads.single_map import SingleMapHead, at_cell_centres, to_corners
from sar_aircraft.models.layers.conv import fold_all


class DenseDetector(nn.Module):
    """uint8 (1, H, W, C) to scores (1, N, classes) and boxes (1, N, 4 or 5), before suppression."""

    def __init__(self, detector: nn.Module) -> None:
        super().__init__()
        self.detector: Any = fold_all(detector)
        preprocessor = self.detector.data_preprocessor
        self.mean: Tensor
        self.std: Tensor
        self.register_buffer("mean", getattr(preprocessor, "mean", torch.zeros(1, 1, 1)))
        self.register_buffer("std", getattr(preprocessor, "std", torch.ones(1, 1, 1)))
        self.stem = self._take_stem() if type(detector.backbone) is CompactBackbone else None
        head = self.detector.bbox_head
        if isinstance(head, QualityHead):
            # As convolutions, which spares the engines a transpose of the whole feature map.
            self.predictors = nn.ModuleList(
                _convolution(layer.weight[..., None, None], layer.bias) for layer in head.predictors
            )

    @staticmethod
    def supports(detector: Any) -> bool:
        """Whether the detector has one stage, and decodes its boxes by one of the usual rules."""
        if type(detector).predict is not SingleStageDetector.predict:
            return False
        if detector.data_preprocessor.pad_size_divisor > 32:
            return False
        head = type(detector.bbox_head)
        if issubclass(head, SingleMapHead):
            return True
        base = YOLOv5Head if issubclass(head, YOLOv5Head) else BaseDenseHead
        steps = ("predict", "predict_by_feat", "_predict_by_feat_single")
        return all(getattr(head, step, None) is getattr(base, step) for step in steps)

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        head = self.detector.bbox_head
        if least := least_side(self.detector):
            lacking: list[Any] = [torch.sym_max(least - side, 0) for side in image.shape[1:3]]
            image = pad(image.float(), (0, 0, 0, lacking[1], 0, lacking[0]))
        if getattr(self.detector.data_preprocessor, "_channel_conversion", False):
            image = image.flip(3)
        if self.stem:
            # With the cast first, an INT8 engine drops it, and never holds the tile in float.
            pixels = self.stem(image.unflatten(2, (-1, 4)).flatten(3).float().permute(0, 3, 1, 2))
        else:
            pixels = (image.permute(0, 3, 1, 2).float() - self.mean) / self.std
        levels = self.detector.extract_feat(pixels)
        if isinstance(head, QualityHead):
            features = head.tower(levels[0])
            logits, raw, *hulls = (each(features).permute(0, 2, 3, 1) for each in self.predictors)
            return head.decode_maps(logits, head.boxes_from(raw), *hulls)
        if isinstance(head, SingleMapHead):
            return head.decode(levels)
        if type(head.bbox_coder) is YOLOv5BBoxCoder:
            return _decode_yolov5(head, *head(levels))
        return _decode_by_priors(head, *head(levels))

    def _take_stem(self) -> nn.Module | None:
        """The scaling, the 4x4 fold and the first convolution, as one that moves no pixel.

        Four pixels along a row already lie in memory as four channels would.
        """
        backbone = self.detector.backbone
        if self.mean.any():
            return None
        first = backbone.stages[0][0][0]
        # To (out, colour, row in cell, column in cell, cell row, cell column).
        weight = first.weight.unflatten(1, (-1, 4, 4)) / self.std.view(-1, 1, 1, 1, 1)
        weight = weight.permute(0, 3, 1, 4, 2, 5).flatten(3, 4).flatten(1, 2)
        backbone.fold = backbone.stages[0][0][0] = nn.Identity()
        return _convolution(weight, first.bias, stride=(4, 1), padding=(4, 1))


def least_side(detector: Any) -> int:
    """SSD's last layers need a whole square of its size, which is the stride of the last."""
    head: Any = getattr(detector, "bbox_head", None)
    return max(head.prior_generator.strides[-1]) if isinstance(head, SSDHead) else 0


def _convolution(weight: Tensor, bias: Tensor, **options: Any) -> nn.Conv2d:
    out_channels, in_channels, height, width = weight.shape
    conv = nn.Conv2d(in_channels, out_channels, (height, width), **options)
    conv.load_state_dict({"weight": weight, "bias": bias})
    return conv


def _decode_by_priors(
    head: Any, classes: list[Tensor], boxes: list[Tensor], factors: list[Tensor] | None = None
) -> tuple[Tensor, Tensor]:
    """As mmdet's and mmyolo's base heads do. `factors` are objectness or centerness."""

    def flat(maps: list[Tensor], width: int) -> Tensor:
        return torch.cat([level.movedim(1, 3).reshape(1, -1, width) for level in maps], 1)

    grids = [level.shape[2:] for level in classes]
    by_level = head.prior_generator.grid_priors(grids, device=classes[0].device)
    priors, deltas = torch.cat(by_level), flat(boxes, 4)
    if isinstance(head, YOLOv5Head):
        pairs = zip(by_level, head.featmap_strides, strict=True)
        strides = torch.cat([torch.full_like(level[:, 0], stride) for level, stride in pairs])
        corners = head.bbox_coder.decode(priors[None], deltas, strides)
        scores = flat(classes, head.num_classes).sigmoid()
    else:
        corners = get_box_tensor(head.bbox_coder.decode(priors, deltas[0]))[None]
        logits = flat(classes, head.cls_out_channels)
        scores = logits.sigmoid() if head.use_sigmoid_cls else logits.softmax(2)[..., :-1]
    return scores * flat(factors, 1).sigmoid() if factors else scores, corners


def _decode_yolov5(
    head: YOLOv5Head, classes: list[Tensor], boxes: list[Tensor], objectness: list[Tensor]
) -> tuple[Tensor, Tensor]:
    all_scores, all_boxes = [], []
    for level, stride in enumerate(head.featmap_strides):
        # Each as (batch, row, column, anchor, values).
        of_class, raw, of_object = (
            maps[level].permute(0, 2, 3, 1).unflatten(3, (head.num_base_priors, -1)).sigmoid()
            for maps in (classes, boxes, objectness)
        )
        sizes = (2 * raw[..., 2:]) ** 2 * head.priors_base_sizes[level]
        in_cells = at_cell_centres(torch.cat([2 * raw[..., :2] - 1, sizes], dim=-1))
        all_boxes.append(to_corners(in_cells.flatten(1, 3), stride))
        # With one class YOLOv5 trains no class score, but mmyolo multiplies by it all the same.
        all_scores.append((of_class * of_object).flatten(1, 3))
    return torch.cat(all_scores, 1), torch.cat(all_boxes, 1)
