"""Stand in for mmcv's compiled operators, which have no wheel, with torchvision's."""

import importlib
import importlib.machinery
import importlib.util
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, NoReturn

import torch
import torchvision.ops
from torch import Tensor
from torch.nn.functional import one_hot

_EXTENSION = "mmcv._ext"


class _Extension(ModuleType):
    def __getattr__(self, name: str) -> Callable[..., NoReturn]:
        if name.startswith("__"):
            raise AttributeError(name)

        def missing(*_args: Any, **_kwargs: Any) -> NoReturn:
            raise NotImplementedError(
                f"The operator `{name}` needs a compiled mmcv; sar-aircraft supplies only "
                "NMS, Soft-NMS, RoIAlign, deformable convolution and the focal loss."
            )

        return missing

    @staticmethod
    def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
        boxes = boxes.float() + boxes.new_tensor([0, 0, offset, offset])
        return torchvision.ops.nms(boxes, scores.float(), iou_threshold)

    @staticmethod
    def softnms(
        boxes: Tensor,
        scores: Tensor,
        dets: Tensor,
        iou_threshold: float,
        sigma: float,
        min_score: float,
        method: int,
        offset: int,
    ) -> Tensor:
        """Soft-NMS (Bodla et al. 2017). `method` 0 is plain, 1 is linear and 2 is Gaussian.

        It writes the kept boxes and their new scores into `dets`, and gives their indices.
        """
        grown, scores = boxes.float() + boxes.new_tensor([0, 0, offset, offset]), scores.float()
        left = torch.arange(len(boxes))
        kept: list[int] = []
        while len(left):
            best = int(scores.argmax())
            dets[len(kept), :4], dets[len(kept), 4] = boxes[left[best]], scores[best]
            kept.append(int(left[best]))
            overlaps = torchvision.ops.box_iou(grown[left[best], None], grown[left])[0].nan_to_num()
            weights = torch.where(overlaps >= iou_threshold, method * (1 - overlaps), 1)
            scores = scores * (torch.exp(-(overlaps**2) / sigma) if method == 2 else weights)
            stays = (scores >= min_score) & (left != kept[-1])
            left, scores = left[stays], scores[stays]
        return torch.tensor(kept, dtype=torch.long)


def _roi_align(
    features: Tensor,
    rois: Tensor,
    output_size: int | tuple[int, int],
    spatial_scale: float = 1.0,
    sampling_ratio: int = 0,
    pool_mode: str = "avg",
    aligned: bool = True,
) -> Tensor:
    if pool_mode != "avg":
        raise NotImplementedError("The operator `roi_align` needs a compiled mmcv to pool by max.")
    pooled = torchvision.ops.roi_align(
        features.float(), rois.float(), output_size, spatial_scale, sampling_ratio, aligned
    )
    return pooled.to(features.dtype)


def _modulated_deform_conv2d(
    features: Tensor,
    offset: Tensor,
    mask: Tensor | None,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    *_groups: Any,
) -> Tensor:
    """torchvision reads the numbers of groups from the shapes."""
    return torchvision.ops.deform_conv2d(
        features, offset, weight, bias, stride, padding, dilation, mask
    )


def _deform_conv2d(features: Tensor, offset: Tensor, weight: Tensor, *geometry: Any) -> Tensor:
    return _modulated_deform_conv2d(features, offset, None, weight, None, *geometry)


def _sigmoid_focal_loss(
    logits: Tensor,
    labels: Tensor,
    gamma: float = 2.0,
    alpha: float = 0.25,
    weight: Tensor | None = None,
    reduction: str = "mean",
) -> Tensor:
    """As in mmcv, the label after the last class is background, and `mean` is over rows."""
    classes = logits.shape[1]
    targets = one_hot(labels, classes + 1)[:, :classes].float()
    loss = torchvision.ops.sigmoid_focal_loss(logits.float(), targets, alpha, gamma)
    if weight is not None:
        loss = loss * weight[labels, None]
    return loss if reduction == "none" else loss.sum() / (len(loss) if reduction == "mean" else 1)


def install() -> None:
    if importlib.util.find_spec(_EXTENSION) is not None:
        return
    extension = _Extension(_EXTENSION)
    extension.__spec__ = importlib.machinery.ModuleSpec(_EXTENSION, None)
    sys.modules[_EXTENSION] = extension
    # These are replaced whole, so that torchvision supplies their gradients too.
    for module, name, function in (
        ("roi_align", "roi_align", _roi_align),
        ("deform_conv", "deform_conv2d", _deform_conv2d),
        ("modulated_deform_conv", "modulated_deform_conv2d", _modulated_deform_conv2d),
        ("focal_loss", "sigmoid_focal_loss", _sigmoid_focal_loss),
    ):
        setattr(importlib.import_module(f"mmcv.ops.{module}"), name, function)
        setattr(sys.modules["mmcv.ops"], name, function)
