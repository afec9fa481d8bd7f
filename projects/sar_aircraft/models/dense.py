"""A trained detector as one function from pixels to scored boxes: the form that is exported."""

from typing import Any

import torch
from mmyolo.models.dense_heads import YOLOv5Head
from torch import Tensor, nn
from torchvision.ops import box_convert

from sar_aircraft.models.heads.quality import QualityHead, cell_centres
from sar_aircraft.models.layers.conv import RepConv


class DenseDetector(nn.Module):
    """uint8 (1, H, W, C) to scores (1, N, classes) and boxes (1, N, 4), before suppression."""

    def __init__(self, detector: nn.Module) -> None:
        super().__init__()
        self.detector: Any = detector
        for parent in list(detector.modules()):
            for name, layer in parent.named_children():
                if isinstance(layer, RepConv):
                    setattr(parent, name, layer.folded())

    @staticmethod
    def supports(detector: nn.Module) -> bool:
        return isinstance(getattr(detector, "bbox_head", None), QualityHead | YOLOv5Head)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        head, preprocessor = self.detector.bbox_head, self.detector.data_preprocessor
        pixels = (image.permute(0, 3, 1, 2).float() - preprocessor.mean) / preprocessor.std
        outputs = head(self.detector.extract_feat(pixels))
        if isinstance(head, QualityHead):
            return head.decode(*outputs)
        return _decode_yolov5(head, *outputs)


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
        centres = cell_centres(raw)[:, :, None] + 2 * raw[..., :2] - 1
        sizes = (2 * raw[..., 2:]) ** 2 * head.priors_base_sizes[level]
        all_boxes.append(torch.cat([centres, sizes], dim=-1).flatten(1, 3) * stride)
        # With one class YOLOv5 trains no class score, but mmyolo multiplies by it all the same.
        all_scores.append((of_class * of_object).flatten(1, 3))
    return torch.cat(all_scores, 1), box_convert(torch.cat(all_boxes, 1), "cxcywh", "xyxy")
