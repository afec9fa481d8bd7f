import math
import time
from typing import Any

import torch
from mmengine.dist import broadcast, get_rank
from mmengine.runner import EpochBasedTrainLoop
from mmyolo.registry import LOOPS

from sar_aircraft.errors import UserError

_SECONDS_TO_SAVE_AND_EXIT = 2.0


def diverged(epoch: int) -> UserError:
    return UserError(
        f"Training diverged in epoch {epoch + 1}: the loss or the weights are NaN or infinite. No "
        "such weights were saved. Lower optim_wrapper.optimizer.lr, or set amp=False."
    )


@LOOPS.register_module()
class BudgetTrainLoop(EpochBasedTrainLoop):
    """Trains for `max_epochs`, or for `minutes` by the clock. Schedules read `progress`, 0 to 1.

    Validation comes before an epoch's closing hooks, so a checkpoint always includes it.
    """

    _epoch: int
    _iter: int

    def __init__(
        self,
        runner: Any,
        dataloader: Any,
        max_epochs: int,
        val_interval: int = 1,
        minutes: float | None = None,
    ) -> None:
        super().__init__(runner, dataloader, max_epochs, val_interval=val_interval)
        self.minutes = minutes
        self.progress = 0.0
        self._validation_seconds: float | None = None
        self._clock_zero: float = runner.started
        self._last_tick = 0.0

    @property
    def seconds(self) -> float:
        """Since the command began, with what earlier sittings of this run took."""
        return time.monotonic() - self._clock_zero

    def state_dict(self) -> dict[str, Any]:
        """As of the end of the current epoch."""
        return {
            "epoch": self._epoch + 1,
            "iter": self._iter,
            "progress": self.progress,
            "seconds": self.seconds,
            "minutes": self.minutes,
            "validation_seconds": self._validation_seconds,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._epoch, self._iter = state["epoch"], state["iter"]
        self._clock_zero -= state["seconds"]
        self._validation_seconds = state["validation_seconds"]
        if not self.minutes:
            self.progress = min(1.0, self._epoch / self._max_epochs)
        elif self.minutes == state["minutes"]:
            self.progress = state["progress"]
        else:
            self.progress = min(1.0, state["seconds"] / (60 * self.minutes))

    def run(self) -> torch.nn.Module:
        self.runner.call_hook("before_train")
        self._last_tick = self.seconds
        while self.progress < 1 and not self.stop_training:
            self.run_epoch()
        self.runner.call_hook("after_train")
        return self.runner.model

    def run_epoch(self) -> None:
        runner = self.runner
        self.dataloader.sampler.set_epoch(self._epoch)
        self.dataloader.sampler.progress = self.progress
        torch.manual_seed(hash((runner.seed, self._epoch, get_rank())) % 2**63)
        runner.call_hook("before_train_epoch")
        runner.model.train()
        # Counting by epoch leaves no gradients half accumulated at a checkpoint.
        runner.optim_wrapper.initialize_count_status(torch.nn.Identity(), 0, len(self.dataloader))
        for index, batch in enumerate(self.dataloader):
            runner.call_hook("before_train_iter", batch_idx=index, data_batch=batch)
            losses = runner.model.train_step(batch, optim_wrapper=runner.optim_wrapper)
            if not math.isfinite(losses["loss"].item()):
                raise diverged(self._epoch)
            self._advance(index + 1)
            runner.call_hook("after_train_iter", batch_idx=index, data_batch=batch, outputs=losses)
            self._iter += 1
            if self.progress >= 1:
                break
        if runner.val_loop is not None and self._validation_is_due():
            before = self.seconds
            runner.val_loop.run()
            self._validation_seconds = self.seconds - before
        runner.call_hook("after_train_epoch")
        self._epoch += 1

    def _advance(self, steps_this_epoch: int) -> None:
        if not self.minutes:
            epochs = self._epoch + steps_this_epoch / len(self.dataloader)
            self.progress = epochs / self._max_epochs
            return
        now = self.seconds
        reserve = _SECONDS_TO_SAVE_AND_EXIT + (self._validation_seconds or 0)
        spent, left = now - self._last_tick, 60 * self.minutes - reserve - now
        self._last_tick = now
        # What remains of the schedule is spread over what remains of the time.
        remaining = (1 - self.progress) * left / (left + spent) if left > 0 else 0
        progress = torch.tensor(1 - remaining, dtype=torch.float64)
        broadcast(progress)  # Every process must stop at the same step.
        self.progress = progress.item()

    def _validation_is_due(self) -> bool:
        if self.progress >= 1:
            return True
        if self.minutes:  # Once on the way, which also tells how long to keep for the last one.
            return self.progress >= 0.4 and self._validation_seconds is None
        return (self._epoch + 1) % self.val_interval == 0
