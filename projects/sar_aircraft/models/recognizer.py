"""The parallel network: N1 for coarse classes beside a shallow N2 for fine types."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from mmengine.model import BaseModel
from mmengine.registry import MODELS
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from sar_aircraft.models.layers.conv import RepConv

_NO_LABEL = -1
_SIZE_WEIGHT = 8


@MODELS.register_module()
class FineNetwork(nn.Module):
    """N2. Its main channel halves the size at each stage. In the upper sub-channel deep features
    guide shallow ones, and in the lower one shallow guide deep.

    Args:
        widths: The channels of each stage.
        depths: The number of convolutions in each stage, after its first.
        rar: The config of the module that joins two layers.
        n1_channels: The channels of N1's deepest map, or 0 without N1. The recogniser sets it.
        sub_channels: Build the two sub-channels. Defaults to True.
    """

    def __init__(
        self,
        widths: Sequence[int],
        depths: Sequence[int],
        rar: dict[str, Any] | None = None,
        n1_channels: int = 0,
        sub_channels: bool = True,
    ) -> None:
        super().__init__()
        self.stages = nn.ModuleList(
            nn.Sequential(RepConv(a, b, stride=2), *(RepConv(b, b) for _ in range(depth)))
            for (a, b), depth in zip(pairwise((2, *widths)), depths, strict=True)
        )

        def joint(channels: int, guide_channels: int) -> nn.Module:
            return MODELS.build(
                {**(rar or {}), "channels": channels, "guide_channels": guide_channels}
            )

        # The first stage is too large and too raw to be worth a joint.
        steps = list(pairwise(widths[1:])) if sub_channels else []
        self.upper = nn.ModuleList(joint(shallow, deep) for shallow, deep in reversed(steps))
        self.lower = nn.ModuleList(joint(deep, shallow) for shallow, deep in steps)
        self.from_n1 = joint(widths[-1], n1_channels) if n1_channels else None
        self.out_channels = widths[-1] + (widths[1] if sub_channels else 0)

    def forward(self, x: Tensor, semantic: Tensor | None) -> Tensor:
        levels = []
        for stage in self.stages:
            levels.append(x := stage(x))
        pooled = []
        if self.upper:
            upper, x = levels[-1], levels[1]
            for join, level in zip(self.upper, levels[-2:0:-1], strict=True):
                upper = join(level, upper)
            for join, level in zip(self.lower, levels[2:], strict=True):
                x = join(level, x)
            pooled.append(upper.relu().mean((2, 3)))
        if self.from_n1:
            x = self.from_n1(x, semantic)
        return torch.cat([*pooled, x.relu().mean((2, 3))], 1)


@MODELS.register_module()
class ParallelRecognizer(BaseModel):
    """Turns chips, of (side, side) bytes and zero outside the box, into type logits and features.

    A chip with a coarse label alone teaches N1 that class, and teaches N2 that the chip is one of
    that class's types. If the class has no types, N2 learns that the chip is of none.

    Args:
        num_classes: The number of types.
        side: The side of a chip in pixels.
        n1: The backbone for coarse classes. With only one of `n1` and `n2` this is a plain CNN.
        n2: The network for fine types.
        n1_channels: The input channels of N1. Defaults to 3.
        kinds: Each type's coarse class, or -1. `prepare_config` sets it.
        coarse_classes: The number of coarse classes. `prepare_config` sets it.
        hidden: The width of the classifier's hidden layer. Defaults to 128.
        smoothing: The label smoothing. Defaults to 0.1.
        mirror: Predict the mean for a chip and its mirror image. Defaults to False.
        sizes: Give the classifier the width and the height of the box too. Chips have one scale,
            so these stand for metres. Defaults to False.
    """

    def __init__(
        self,
        num_classes: int,
        side: int,
        n1: dict[str, Any] | None = None,
        n2: dict[str, Any] | None = None,
        n1_channels: int = 3,
        kinds: Sequence[int] = (),
        coarse_classes: int = 0,
        hidden: int = 128,
        smoothing: float = 0.1,
        mirror: bool = False,
        sizes: bool = False,
    ) -> None:
        super().__init__()
        if not (n1 or n2):
            raise ValueError("it needs n1, n2 or both")
        self.side, self.smoothing, self.n1_channels = side, smoothing, n1_channels
        self.mirror, self.sizes = mirror, sizes
        self.n1 = MODELS.build(n1) if n1 else None
        width = 0
        if self.n1:
            with torch.no_grad():
                width = self.n1.eval()(torch.zeros(1, n1_channels, side, side))[-1].shape[1]
            self.n1.train()
        self.coarse = nn.Linear(width, coarse_classes) if width and coarse_classes > 1 else None
        self.n2 = MODELS.build({**n2, "n1_channels": width}) if n2 else None
        width = (self.n2.out_channels if self.n2 else width) + 2 * sizes
        self.classify = nn.Sequential(
            nn.Linear(width, hidden, bias=False),
            nn.BatchNorm1d(hidden),
            nn.Linear(hidden, num_classes),
        )
        of_type = torch.tensor(list(kinds) or [_NO_LABEL] * num_classes)
        belongs = of_type == torch.arange(coarse_classes)[:, None]
        self.belongs: Tensor
        self.register_buffer("belongs", belongs, persistent=False)

    def forward(self, inputs: Tensor, labels: Tensor | None = None, mode: str = "tensor") -> Any:
        if labels is None and self.mirror:
            both = zip(self._outputs(inputs)[:2], self._outputs(inputs.flip(2))[:2], strict=True)
            return tuple((plain + mirrored) / 2 for plain, mirrored in both)
        logits, features, pooled = self._outputs(inputs)
        if labels is None:
            return logits, features
        losses = {"loss_fine": self._fine_loss(logits, *labels.unbind(1))}
        if self.coarse:
            total = cross_entropy(
                self.coarse(pooled).float(), labels[:, 1], ignore_index=_NO_LABEL, reduction="sum"
            )
            losses["loss_coarse"] = total / len(labels)
        return losses

    def _outputs(self, chips: Tensor) -> tuple[Tensor, Tensor, Any]:
        x = self._normalised(chips).contiguous(memory_format=torch.channels_last)
        semantic = self.n1(x[:, :1].repeat(1, self.n1_channels, 1, 1))[-1] if self.n1 else None
        pooled = None if semantic is None else semantic.mean((2, 3))
        features: Any = self.n2(x, semantic) if self.n2 else pooled
        if self.sizes:
            sides = torch.stack([x[:, 1].amax(axis).mean(1) for axis in (1, 2)], 1)
            features = torch.cat([features, _SIZE_WEIGHT * (sides - 0.7)], 1)
        return self.classify(features).float(), features.float(), pooled

    @staticmethod
    def _normalised(chips: Tensor) -> Tensor:
        """Standardised inside the box, so that gain does not matter; and the box itself."""
        roots = chips[:, None].float().sqrt()
        inside = roots.clamp(max=1)
        area = inside.sum((2, 3), keepdim=True).clamp(min=1)
        centred = (roots - roots.sum((2, 3), keepdim=True) / area) * inside
        spread = (centred.square().sum((2, 3), keepdim=True) / area + 1e-3).sqrt()
        return torch.cat([centred / spread, inside], 1)

    def _fine_loss(self, logits: Tensor, fine: Tensor, coarse: Tensor) -> Tensor:
        total = cross_entropy(
            logits, fine, ignore_index=_NO_LABEL, label_smoothing=self.smoothing, reduction="sum"
        )
        untyped = fine == _NO_LABEL
        logs, possible = logits[untyped].log_softmax(1), self.belongs[coarse[untyped]]
        among = logs.masked_fill(~possible, -1e4).logsumexp(1)
        return (total - torch.where(possible.any(1), among, logs.mean(1)).sum()) / len(logits)
