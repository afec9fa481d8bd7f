"""Layers that read a feature map between its cells: deformable convolution, and R3Det's FRM."""

import torch
from mmengine.registry import MODELS
from torch import Tensor, nn
from torch.nn.functional import conv2d, grid_sample

from sar_aircraft.models.transfer import constant


def sample_at(features: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """Bilinear, at (batch, rows, columns) places in cells from the map's corner; zero beyond it."""
    height, width = features.shape[2:]
    grid = torch.stack([2 * x / width - 1, 2 * y / height - 1], -1)
    return grid_sample(features.float(), grid, align_corners=False).to(features.dtype)


class DeformableConv(nn.Conv2d):
    """A 3x3 convolution whose nine taps each move by a learnt offset (Dai et al. 2017).

    It starts as the plain one that it replaces, and is made of operators that ONNX has.
    """

    def __init__(self, plain: nn.Conv2d) -> None:
        stride = (plain.stride[0], plain.stride[1])
        super().__init__(plain.in_channels, plain.out_channels, 3, stride, 1, bias=False)
        self.weight, self.bias = plain.weight, plain.bias
        # Not a layer of its own, which a backbone's initialisation would fill with noise.
        self.offset_weight = nn.Parameter(torch.zeros(18, plain.in_channels, 3, 3))

    def offsets(self, x: Tensor) -> Tensor:
        """(y, x) for each tap, in cells. Damped, since they share the kernels' learning rate."""
        return 0.1 * conv2d(x, self.offset_weight, None, self.stride, 1).float()

    def forward(self, x: Tensor) -> Tensor:
        down, right = self.offsets(x).unflatten(1, (9, 2)).unbind(2)
        taps = torch.arange(9, device=x.device).view(9, 1, 1)
        rows, columns = (torch.arange(count, device=x.device) for count in down.shape[2:])
        ys = down + (rows[:, None] * self.stride[0] + taps // 3 - 0.5)
        xs = right + (columns * self.stride[1] + taps % 3 - 0.5)
        sampled = sample_at(x, xs.flatten(1, 2), ys.flatten(1, 2))
        stacked = sampled.unflatten(2, (9, -1)).flatten(1, 2)
        return conv2d(stacked, self.weight.flatten(1)[..., None, None], self.bias)


def deform_last(network: nn.Module, count: int) -> None:
    """Make the last `count` ordinary 3x3 convolutions deformable."""
    plain = [
        (name, layer)
        for name, layer in network.named_modules()
        if isinstance(layer, nn.Conv2d)
        and (layer.kernel_size, layer.padding, layer.dilation) == ((3, 3), (1, 1), (1, 1))
        and layer.groups == 1
    ]
    if count and not 0 < count < len(plain):
        raise ValueError(f"deformable={count}: expected 0 to {len(plain) - 1} layers")
    for name, layer in plain[len(plain) - count :]:
        network.set_submodule(name, DeformableConv(layer))


@MODELS.register_module()
class FeatureRefining(nn.Module):
    """R3Det's feature refining: adds to a cell the features at its box's centre and corners.

    Args:
        channels: The channels of the feature map.
        threshold: The score that a cell's box must pass to be refined.
    """

    def __init__(self, channels: int, threshold: float) -> None:
        super().__init__()
        self.threshold = threshold
        self.pointwise = nn.Conv2d(channels, channels, 1, bias=False)
        self.tall = nn.Conv2d(channels, channels, (5, 1), padding=(2, 0), bias=False)
        self.wide = nn.Conv2d(channels, channels, (1, 5), padding=(0, 2), bias=False)
        # Not in the paper: from scratch, a sum of five raw maps swamps the features and diverges.
        self.norm = nn.BatchNorm2d(channels, momentum=0.05)
        nn.init.constant_(self.norm.weight, 0.1)

    def forward(self, x: Tensor, boxes: Tensor, scores: Tensor) -> Tensor:
        """`boxes` are (batch, row, column, 5) in cells, and `scores` (batch, row, column)."""
        mixed = self.norm(self.pointwise(x) + self.wide(self.tall(x)))
        cx, cy, width, height, angle = boxes[:, None].unbind(-1)
        along = width * constant([0, -0.5, 0.5, 0.5, -0.5], boxes).view(5, 1, 1)
        across = height * constant([0, -0.5, -0.5, 0.5, 0.5], boxes).view(5, 1, 1)
        xs = cx + along * angle.cos() - across * angle.sin()
        ys = cy + along * angle.sin() + across * angle.cos()
        summed = sample_at(mixed, xs.flatten(1, 2), ys.flatten(1, 2)).unflatten(2, (5, -1)).sum(2)
        return x + summed * (scores[:, None] > self.threshold)
