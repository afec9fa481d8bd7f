import math
from typing import Any

import torch
from mmengine.registry import MODELS
from mmyolo.models.layers import ExpMomentumEMA
from torch import nn

START_KEY = "start_"


@MODELS.register_module()
class FusedEMA(ExpMomentumEMA):
    """YOLOv5's moving average of weights and buffers, updated in one call for all tensors.

    Args:
        model: The model to average.
        anchored: Average the midpoint between the weights and those that the run started from,
            which keeps much of what those could do (Wortsman et al. 2022). Defaults to False.
            `prepare_config` turns `auto` on for a run that takes a whole model, classes and all.
        **options: `ExpMomentumEMA`'s `momentum` and `gamma`.
    """

    def __init__(self, model: nn.Module, anchored: bool = False, **options: Any) -> None:
        super().__init__(model, update_buffers=True, **options)
        names = [name for name, value in self.avg_parameters.items() if value.is_floating_point()]
        self._averages = [self.avg_parameters[name] for name in names]
        self._sources = [self.src_parameters[name] for name in names]
        self._starts = [source.clone() for source in self._sources] if anchored else []
        for index, start in enumerate(self._starts):  # As buffers, they outlast a resume.
            self.register_buffer(f"{START_KEY}{index}", start)

    def update_parameters(self, model: nn.Module) -> None:
        if steps := int(self.steps):
            rate = (1 - self.momentum) * math.exp(-(1 + steps) / self.gamma) + self.momentum
            sources = self._sources
            if self._starts:
                sources = list(torch._foreach_lerp(sources, self._starts, 0.5))
            torch._foreach_lerp_(self._averages, sources, rate)
        else:
            # The averages date from before initialisation, and a NaN in them would survive a lerp.
            for copies in (self._averages, self._starts):
                for copy, source in zip(copies, self._sources, strict=False):
                    copy.copy_(source)
        self.steps.add_(1)
