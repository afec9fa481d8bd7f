import torch
from mmyolo.registry import MODELS
from torch import Tensor, nn


@MODELS.register_module()
class SqueezeExcitation(nn.Module):
    """Channel attention (Hu et al. 2018); eq. 1-3 of the improved YOLOv5 paper."""

    def __init__(self, in_channels: int, ratio: int = 4) -> None:
        super().__init__()
        hidden = max(4, in_channels // ratio)
        self.reduce = nn.Linear(in_channels, hidden, bias=False)
        self.restore = nn.Linear(hidden, in_channels, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        weights = self.restore(self.reduce(x.mean((2, 3))).relu()).sigmoid()
        return x * weights[:, :, None, None]


@MODELS.register_module()
class CoordinateAttention(nn.Module):
    """Attention by row and by column (Hou et al. 2021); eq. 19-24. A backbone plugin."""

    def __init__(self, in_channels: int, ratio: int = 2) -> None:
        super().__init__()
        hidden = max(8, in_channels // ratio)
        self.shared = nn.Conv2d(in_channels, hidden, 1, bias=False)
        self.norm = nn.BatchNorm2d(hidden, momentum=0.03, eps=0.001)
        self.rows = nn.Conv2d(hidden, in_channels, 1)
        self.columns = nn.Conv2d(hidden, in_channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        pooled = torch.cat([x.mean(3), x.mean(2)], dim=2).unsqueeze(3)
        by_row, by_column = self.norm(self.shared(pooled)).relu().split(list(x.shape[2:]), dim=2)
        return x * self.rows(by_row).sigmoid() * self.columns(by_column).sigmoid().transpose(2, 3)
