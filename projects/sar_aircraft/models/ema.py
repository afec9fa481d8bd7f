import math
from typing import Any

import torch
from mmengine.registry import MODELS
from mmyolo.models.layers import ExpMomentumEMA
from torch import nn


@MODELS.register_module()
class FusedEMA(ExpMomentumEMA):
    """YOLOv5's moving average of weights and buffers, updated in one call for all tensors.

    Args:
        model: The model to average.
        **options: `ExpMomentumEMA`'s `momentum` and `gamma`.
    """

    def __init__(self, model: nn.Module, **options: Any) -> None:
        super().__init__(model, update_buffers=True, **options)
        names = [name for name, value in self.avg_parameters.items() if value.is_floating_point()]
        self._averages = [self.avg_parameters[name] for name in names]
        self._sources = [self.src_parameters[name] for name in names]

    def update_parameters(self, model: nn.Module) -> None:
        if steps := int(self.steps):
            rate = (1 - self.momentum) * math.exp(-(1 + steps) / self.gamma) + self.momentum
            torch._foreach_lerp_(self._averages, self._sources, rate)
        else:
            # The averages date from before initialisation, and a NaN in them would survive a lerp.
            for average, source in zip(self._averages, self._sources, strict=True):
                average.copy_(source)
        self.steps.add_(1)
