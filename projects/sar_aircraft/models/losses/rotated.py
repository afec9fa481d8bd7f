"""Losses between rotated boxes, as `sar_aircraft.rotated` defines them.

Each gives the sum by `weight`, and each pair's own measure of overlap.
"""

import torch
from mmyolo.registry import MODELS
from torch import Tensor, nn
from torch.nn.functional import smooth_l1_loss

from sar_aircraft import rotated


@MODELS.register_module()
class RotatedIoULoss(nn.Module):
    """1 - IoU, exactly; and the centres' distance, which still pulls where boxes do not touch."""

    def __init__(self, loss_weight: float = 1.0) -> None:
        super().__init__()
        self.loss_weight = loss_weight

    def forward(self, pred: Tensor, target: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
        ious = rotated.ious(target, pred, torch)
        apart = (pred[:, :2] - target[:, :2]).square().sum(1)
        distance = apart / (apart + target[:, 2:4].square().sum(1))
        return self.loss_weight * ((1 - ious + distance) * weight).sum(), ious


@MODELS.register_module()
class ProbIoULoss(nn.Module):
    """The Hellinger distance between the boxes' Gaussians (Murrugarra-Llerena et al. 2021)."""

    def __init__(self, loss_weight: float = 1.0) -> None:
        super().__init__()
        self.loss_weight = loss_weight

    def forward(self, pred: Tensor, target: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
        xx, yy, xy = ((_covariance(pred) + _covariance(target)) / 2).unbind(1)
        x, y = (pred[:, :2] - target[:, :2]).unbind(1)
        roots = pred[:, 2:4].prod(1) * target[:, 2:4].prod(1) / 144
        determinant = torch.maximum(xx * yy - xy**2, roots)
        offset = (yy * x**2 - 2 * xy * x * y + xx * y**2) / determinant
        bhattacharyya = offset / 8 + (determinant / roots).log() / 2
        distance = (1 - (-bhattacharyya).exp() + 1e-6).sqrt()
        return self.loss_weight * (distance * weight).sum(), 1 - distance


def _covariance(boxes: Tensor) -> Tensor:
    along, across = (boxes[:, 2:4].square() / 12).unbind(1)
    cos, sin = boxes[:, 4].cos(), boxes[:, 4].sin()
    xx, yy = along * cos**2 + across * sin**2, along * sin**2 + across * cos**2
    return torch.stack([xx, yy, (along - across) * cos * sin], 1)


@MODELS.register_module()
class IoUSmoothL1Loss(nn.Module):
    """R3Det's loss: smooth L1 gives the gradient its direction, and -log IoU its size.

    So a box whose angle is far off in numbers, but which covers its object, costs little.
    """

    def __init__(self, beta: float = 0.11, loss_weight: float = 1.0) -> None:
        super().__init__()
        self.beta, self.loss_weight = beta, loss_weight

    def forward(self, pred: Tensor, target: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
        shift = (pred[:, :2] - target[:, :2]) / target[:, 2:4].prod(1, keepdim=True).sqrt()
        turn = (pred[:, 4:] - target[:, 4:] + torch.pi / 2) % torch.pi - torch.pi / 2
        errors = torch.cat([shift, (pred[:, 2:4] / target[:, 2:4]).log(), turn], 1)
        smooth = smooth_l1_loss(errors, 0 * errors.detach(), reduction="none", beta=self.beta).sum(
            1
        )
        ious = rotated.ious(target, pred.detach(), torch)
        loss = smooth / smooth.detach().clamp(min=1e-6) * -ious.clamp(min=0.05).log()
        return self.loss_weight * (loss * weight).sum(), ious
