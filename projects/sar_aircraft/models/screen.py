"""A tiny network that tells where a detector need not look."""

from typing import Any

import torch
from torch import Tensor, nn

from sar_aircraft.models.layers.conv import RepConv, fold_all


class ScreenNetwork(nn.Module):
    """From an overview at a quarter of the model's scale, one logit for each 32 px cell.

    It does about a hundredth of the compact detector's work.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            RepConv(channels, 16, stride=2),
            RepConv(16, 16, stride=2),
            RepConv(16, 16),
            RepConv(16, 32, stride=2),
            RepConv(32, 32),
            nn.Conv2d(32, 1, 1),
        )

    @classmethod
    def stored(cls, entry: dict[str, Any], channels: int) -> nn.Module:
        """From a checkpoint's `meta.screen`, with its threshold moved to zero."""
        network = cls(channels)
        network.load_state_dict(entry["state_dict"])
        *_, bias = network.eval().requires_grad_(False).parameters()
        bias.sub_(entry["threshold"])
        return fold_all(network)

    def forward(self, overview: Tensor) -> Tensor:
        """(batch, H, W, C) values from 0 to 255, to (batch, H / 8, W / 8)."""
        return self.layers(overview.permute(0, 3, 1, 2).to(torch.float32) / 64)[:, 0]
