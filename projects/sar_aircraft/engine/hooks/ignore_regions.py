"""Keep crowds and cut-off objects from being taught as background, whatever the head."""

import math
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import torch
from mmdet.structures.bbox import get_box_tensor
from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from mmengine.utils import apply_to
from torch import Tensor, nn
from torch.nn.functional import interpolate

from sar_aircraft.models.dense_heads.single_map import SingleMapHead
from sar_aircraft.models.description import dense_head_of, unwrapped

_MASK_STRIDE = 4


@HOOKS.register_module()
class IgnoreRegionsHook(Hook):
    """Stops the gradient at each cell of a dense head that lies in a box to ignore.

    Cells inside a labelled box still learn. Most stock heads have no such rule of their own, and
    without one they would be trained on worse labels than the heads that have.
    """

    def __init__(self) -> None:
        self._keep: Tensor | None = None
        self._handles = ExitStack()

    def before_train(self, runner: Any) -> None:
        network = unwrapped(runner.model)
        head = dense_head_of(network)
        if head is not None and not isinstance(head, SingleMapHead):  # That one masks its own loss.
            self._handles.enter_context(
                network.register_forward_pre_hook(self._note_batch, with_kwargs=True)
            )
            self._handles.enter_context(head.register_forward_hook(self._mask_outputs))

    def after_train(self, runner: Any) -> None:
        self._handles.close()

    def _note_batch(self, _network: nn.Module, _args: Any, batch: dict[str, Any]) -> None:
        self._keep = None
        if batch.get("mode") != "loss":
            return
        ignored, labelled = _ignored_and_labelled(batch["data_samples"])
        if ignored:
            count, _, height, width = batch["inputs"].shape
            keep = np.ones((count, 1, height // _MASK_STRIDE, width // _MASK_STRIDE), np.float32)
            for value, rows in ((0, ignored), (1, labelled)):
                for image, *corners in rows:
                    x1, y1, x2, y2 = (max(0, corner / _MASK_STRIDE) for corner in corners)
                    keep[int(image), 0, int(y1) : math.ceil(y2), int(x1) : math.ceil(x2)] = value
            self._keep = torch.from_numpy(keep).to(batch["inputs"].device)

    def _mask_outputs(self, _head: nn.Module, inputs: Any, outputs: Any) -> None:
        if self._keep is None:
            return
        sizes = {level.shape[2:] for level in inputs[0]}
        masks = {size: interpolate(self._keep, size, mode="nearest-exact") for size in sizes}

        def is_map(value: Any) -> bool:
            return isinstance(value, Tensor) and value.requires_grad and value.shape[2:] in masks

        def mask(output: Tensor) -> None:
            output.register_hook(partial(torch.mul, masks[output.shape[2:]].to(output.dtype)))

        apply_to(outputs, is_map, mask)


def _ignored_and_labelled(samples: Any) -> tuple[list[list[float]], list[list[float]]]:
    """Rows of (image, x1, y1, x2, y2), from mmyolo's form of a batch or from mmdet's."""
    if isinstance(samples, dict):
        if not len(samples.get("ignored_bboxes", ())):
            return [], []
        labelled = samples["bboxes_labels"][:, [0, 2, 3, 4, 5]]
        return samples["ignored_bboxes"].tolist(), labelled.tolist()

    def rows(field: str) -> list[list[float]]:
        return [
            [index, *box]
            for index, sample in enumerate(samples)
            if field in sample and len(sample.get(field))
            for box in get_box_tensor(sample.get(field).bboxes).tolist()
        ]

    return rows("ignored_instances"), rows("gt_instances")
