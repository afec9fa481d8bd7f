from typing import Any

import torch
from mmcv.cnn import ConvModule
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

YOLO_NORM: dict[str, Any] = {"type": "BN", "momentum": 0.03, "eps": 0.001}
YOLO_ACTIVATION: dict[str, Any] = {"type": "SiLU", "inplace": True}


def yolo_conv(in_channels: int, out_channels: int, kernel_size: int, **options: Any) -> ConvModule:
    """YOLOv5's convolution, batch norm and SiLU."""
    defaults = {
        "padding": (kernel_size - 1) // 2,
        "norm_cfg": YOLO_NORM,
        "act_cfg": YOLO_ACTIVATION,
    }
    return ConvModule(in_channels, out_channels, kernel_size, **(defaults | options))


class RepConv(nn.Module):
    """Convolution, batch norm and ReLU, with a shortcut where the shape allows one.

    The shortcut joins before the ReLU, so the block is one plain convolution once trained
    (RepVGG, Ding et al. 2021).
    """

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: int = 3, stride: int = 1
    ) -> None:
        super().__init__()
        self.conv = nn.Conv2d(
            in_channels, out_channels, kernel_size, stride, kernel_size // 2, bias=False
        )
        self.norm = nn.BatchNorm2d(out_channels, momentum=0.05)
        self.shortcut = in_channels == out_channels and stride == 1
        if self.shortcut:
            nn.init.constant_(self.norm.weight, 0.5)

    def forward(self, x: Tensor) -> Tensor:
        y = self.norm(self.conv(x))
        return (y.add_(x) if self.shortcut else y).relu_()

    @torch.no_grad()
    def folded(self) -> nn.Module:
        """The same function, for inference, with the norm and the shortcut inside the kernel."""
        conv = fuse_conv_bn_eval(self.conv.eval(), self.norm.eval())
        if self.shortcut:
            middle = conv.kernel_size[0] // 2
            conv.weight[:, :, middle, middle] += torch.eye(conv.out_channels).to(conv.weight)
        return nn.Sequential(conv, nn.ReLU(inplace=True))


def fold_all(network: nn.Module) -> nn.Module:
    """All but the deformable ones, whose middle tap is no shortcut."""
    for parent in list(network.modules()):
        for name, layer in parent.named_children():
            if isinstance(layer, RepConv) and type(layer.conv) is nn.Conv2d:
                setattr(parent, name, layer.folded())
    return network
