"""Losses between rotated boxes, as `sar_aircraft.rotated` defines them."""

from typing import Any

import torch
from mmengine.registry import MODELS
from torch import Tensor
from torch.nn.functional import smooth_l1_loss

from sar_aircraft import rotated
from sar_aircraft.models.losses.base import BoxLoss


@MODELS.register_module()
class RotatedIoULoss(BoxLoss):
    """1 - IoU, exactly; and the centres' distance, which still pulls where boxes do not touch."""

    def pairwise(self, pred: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        ious = rotated.ious(target, pred, torch)
        apart = (pred[:, :2] - target[:, :2]).square().sum(1)
        distance = apart / (apart + target[:, 2:4].square().sum(1))
        return 1 - ious + distance, ious


@MODELS.register_module()
class ProbIoULoss(BoxLoss):
    """The Hellinger distance between the boxes' Gaussians (Murrugarra-Llerena et al. 2021)."""

    def pairwise(self, pred: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        xx, yy, xy = ((_covariance(pred) + _covariance(target)) / 2).unbind(1)
        x, y = (pred[:, :2] - target[:, :2]).unbind(1)
        roots = _areas(pred) * _areas(target) / 144
        determinant = torch.maximum(xx * yy - xy**2, roots)
        offset = (yy * x**2 - 2 * xy * x * y + xx * y**2) / determinant
        bhattacharyya = offset / 8 + (determinant / roots).log() / 2
        distance = (1 - (-bhattacharyya).exp() + 1e-6).sqrt()
        return distance, 1 - distance


def _areas(boxes: Tensor) -> Tensor:
    """The gradient of `prod` would wait for a GPU, to look for zeros."""
    return boxes[:, 2] * boxes[:, 3]


def _covariance(boxes: Tensor) -> Tensor:
    along, across = (boxes[:, 2:4].square() / 12).unbind(1)
    cos, sin = boxes[:, 4].cos(), boxes[:, 4].sin()
    xx, yy = along * cos**2 + across * sin**2, along * sin**2 + across * cos**2
    return torch.stack([xx, yy, (along - across) * cos * sin], 1)


@MODELS.register_module()
class IoUSmoothL1Loss(BoxLoss):
    """R3Det's loss: smooth L1 gives the gradient its direction, and -log IoU its size.

    So a box whose angle is far off in numbers, but which covers its object, costs little.

    Args:
        beta: The error below which smooth L1 is quadratic. Defaults to 0.11.
        **options: `BoxLoss`'s.
    """

    def __init__(self, beta: float = 0.11, **options: Any) -> None:
        super().__init__(**options)
        self.beta = beta

    def pairwise(self, pred: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        shift = (pred[:, :2] - target[:, :2]) / _areas(target).sqrt()[:, None]
        turn = (pred[:, 4:] - target[:, 4:] + torch.pi / 2) % torch.pi - torch.pi / 2
        errors = torch.cat([shift, (pred[:, 2:4] / target[:, 2:4]).log(), turn], 1)
        smooth = smooth_l1_loss(errors, 0 * errors.detach(), reduction="none", beta=self.beta).sum(
            1
        )
        ious = rotated.ious(target, pred.detach(), torch)
        loss = smooth / smooth.detach().clamp(min=1e-6) * -ious.clamp(min=0.05).log()
        return loss, ious
