from mmyolo.models.losses import bbox_overlaps
from mmyolo.registry import MODELS
from torch import Tensor, nn


@MODELS.register_module()
class SIoULoss(nn.Module):
    """SIoU (Gevorgyan 2022); eq. 10-18 of the improved YOLOv5 paper, on (cx, cy, w, h) boxes."""

    def __init__(self, theta: float = 4.0, loss_weight: float = 1.0) -> None:
        super().__init__()
        self.theta, self.loss_weight = theta, loss_weight

    def forward(
        self, pred: Tensor, target: Tensor, weight: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The mean loss, or the sum by `weight`; and each pair's SIoU."""
        # In half precision the distance between coinciding centres is 0, and the angle 0/0.
        siou = bbox_overlaps(pred.float(), target.float(), "siou", "xywh", self.theta)
        loss = (1 - siou).mean() if weight is None else ((1 - siou) * weight).sum()
        return self.loss_weight * loss, siou
