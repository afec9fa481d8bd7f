"""Some of mmyolo's backbones accept `input_channels`, and build their stem for three anyway."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from mmyolo.models.backbones import CSPNeXt, YOLOv7Backbone, YOLOXCSPDarknet
from torch import nn


def _with_input_channels(build_stem: Callable[[Any], nn.Module]) -> Callable[[Any], nn.Module]:
    @wraps(build_stem)
    def build(backbone: Any) -> nn.Module:
        stem = build_stem(backbone)
        if backbone.input_channels != 3:
            first = next(module for module in stem.modules() if isinstance(module, nn.Conv2d))
            # A stem may first move pixels into channels, which gives it a multiple of three.
            first.in_channels = first.in_channels // 3 * backbone.input_channels
            shape = (first.out_channels, first.in_channels, *first.kernel_size)
            first.weight = nn.Parameter(first.weight.new_empty(shape))
            first.reset_parameters()
        return stem

    return build


def install() -> None:
    for backbone in (CSPNeXt, YOLOv7Backbone, YOLOXCSPDarknet):
        backbone.build_stem_layer = _with_input_channels(backbone.build_stem_layer)
