"""Multiscale feature adaptive fusion: the improved YOLOv5 paper, section 3.1."""

from collections.abc import Sequence
from typing import Any

import torch
from mmyolo.registry import MODELS
from torch import Tensor, nn

from sar_aircraft.models.layers.attention import SqueezeExcitation
from sar_aircraft.models.layers.conv import yolo_conv


class AdaptiveFusion(nn.Module):
    """Eq. 1-6: a sum of maps of one shape, weighted pixel by pixel."""

    def __init__(self, channels: int, count: int, se_ratio: int | None) -> None:
        super().__init__()
        self.attention = (
            SqueezeExcitation(count * channels, se_ratio) if se_ratio else nn.Identity()
        )
        self.weigh = nn.Conv2d(count * channels, count, 1)

    def forward(self, maps: list[Tensor]) -> Tensor:
        weights = self.weigh(self.attention(torch.cat(maps, dim=1))).softmax(1)
        first, *others = (
            each * weight for each, weight in zip(maps, weights.split(1, dim=1), strict=True)
        )
        return sum(others, first)


@MODELS.register_module()
class MFAF(nn.Module):
    """Each level becomes a fusion of all levels, resized to it as in ASFF (Liu et al. 2019)."""

    def __init__(self, in_channels: Sequence[int], se_ratio: int = 3, **cfgs: Any) -> None:
        super().__init__()
        levels = range(len(in_channels))
        self.resizers = nn.ModuleList(
            nn.ModuleList(_resizer(in_channels, source, target, cfgs) for source in levels)
            for target in levels
        )
        self.fusions = nn.ModuleList(
            AdaptiveFusion(channels, len(levels), se_ratio) for channels in in_channels
        )

    def forward(self, levels: Sequence[Tensor]) -> tuple[Tensor, ...]:
        return tuple(
            fuse([resize(level) for resize, level in zip(resizers.children(), levels, strict=True)])
            for resizers, fuse in zip(self.resizers, self.fusions, strict=True)
        )


def _resizer(channels: Sequence[int], source: int, target: int, cfgs: dict[str, Any]) -> nn.Module:
    if source == target:
        return nn.Identity()
    if source > target:
        return nn.Sequential(
            yolo_conv(channels[source], channels[target], 1, **cfgs),
            nn.Upsample(scale_factor=2 ** (source - target)),
        )
    return nn.Sequential(
        *(nn.MaxPool2d(3, 2, 1) for _ in range(target - source - 1)),
        yolo_conv(channels[source], channels[target], 3, stride=2, **cfgs),
    )
