"""Log each step's losses without waiting for the device at each step."""

from typing import Any

import torch
from mmengine.hooks import RuntimeInfoHook
from mmengine.registry import HOOKS
from mmengine.utils import apply_to


@HOOKS.register_module()
class DeferredLossHook(RuntimeInfoHook):
    """`RuntimeInfoHook`, which here reads the losses of several steps at once.

    Reading a loss waits until a GPU has finished the step, and so keeps the next one from being
    queued. Every step's losses still reach the log, and none is left over when an epoch ends.

    Args:
        interval: The number of steps between readings. Defaults to 10.
    """

    def __init__(self, interval: int = 10) -> None:
        self.interval = interval
        self._unread: list[dict[str, Any]] = []

    def after_train_iter(
        self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        self._unread.append(apply_to(outputs or {}, torch.is_tensor, torch.Tensor.detach))
        is_last = self.end_of_epoch(runner.train_dataloader, batch_idx)
        is_last |= runner.train_loop.progress >= 1
        if is_last or batch_idx == 0 or self.every_n_inner_iters(batch_idx, self.interval):
            for losses in self._unread:
                super().after_train_iter(runner, batch_idx, outputs=losses)
            self._unread.clear()
