"""The training loop: for a number of epochs or steps, or for a time budget."""

import math
import time
from typing import Any

import torch
from mmengine.dist import get_rank, is_distributed
from mmengine.registry import LOOPS
from mmengine.runner import EpochBasedTrainLoop

from sar_aircraft.errors import UserError

STARTED = "command_started"
"""The message hub's key for the `time.monotonic()` from which a time budget counts."""

_SECONDS_TO_SAVE_AND_EXIT = 2.0
_MOST_SHARE_FOR_START_UP = 0.8
_STEPS_BETWEEN_CHECKS = 50


def diverged(epoch: int) -> UserError:
    return UserError(
        f"Training diverged in epoch {epoch + 1}: the loss or the weights are NaN or infinite. No "
        "such weights were saved. Lower optim_wrapper.optimizer.lr, or set amp=False."
    )


@LOOPS.register_module()
class BudgetTrainLoop(EpochBasedTrainLoop):
    """An epoch-based loop that can also end by the clock. Hooks read its `progress`, from 0 to 1.

    Args:
        runner: The Runner.
        dataloader: The training data loader, or its config.
        max_epochs: The length of the run. Defaults to 1.
        max_iters: The length in steps instead. `val_interval` then counts steps too, and is
            rounded to whole epochs. Defaults to None.
        minutes: The length in minutes instead, start-up included. Validation then runs once on
            the way and once at the end. Defaults to None.
        **options: `EpochBasedTrainLoop`'s `val_begin`, `val_interval` and `dynamic_intervals`.
    """

    _epoch: int
    _iter: int
    _max_epochs: int
    _max_iters: int

    def __init__(
        self,
        runner: Any,
        dataloader: Any,
        max_epochs: int = 1,
        max_iters: int | None = None,
        minutes: float | None = None,
        **options: Any,
    ) -> None:
        self._clock_zero: float = runner.message_hub.get_info(STARTED) or time.monotonic()
        super().__init__(runner, dataloader, max_epochs, **options)
        if not (steps := len(self.dataloader)):
            raise UserError("train_dataloader.batch_size is more than an epoch holds. Lower it.")
        if max_iters:
            self._max_iters, self._max_epochs = max_iters, math.ceil(max_iters / steps)
            self.dynamic_milestones = [0]
            self.dynamic_intervals = [max(1, round(self.val_interval / steps))]
        self.minutes = minutes
        self.progress = 0.0
        self.validates_next = False
        """Whether validation follows the epoch that has just ended."""
        self._validation_seconds: float | None = None
        self._validation_began: float | None = None
        self._last_tick = 0.0
        self._loss_sum: Any = 0
        # Through NCCL, agreeing on the time would wait for the GPU at every step.
        self._host_group: Any = None
        if minutes and is_distributed():
            self._host_group = torch.distributed.new_group(backend="gloo")

    @property
    def seconds(self) -> float:
        """The time since the command began, plus what the run took before it was resumed."""
        return time.monotonic() - self._clock_zero

    def state_dict(self) -> dict[str, Any]:
        return {
            "progress": self.progress,
            "seconds": self.seconds,
            "minutes": self.minutes,
            "validation_seconds": self._validation_seconds
            if self._validation_began is None
            else self.seconds - self._validation_began,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._clock_zero -= state["seconds"]
        self._validation_seconds = state["validation_seconds"]
        if self.minutes == state["minutes"]:
            self.progress = state["progress"]
        elif self.minutes:
            self.progress = min(1.0, state["seconds"] / (60 * self.minutes))

    def run(self) -> torch.nn.Module:
        if not self.minutes:
            self.progress = min(1.0, self._iter / self._max_iters)
        elif not self._iter:
            self._require_time_to_train(self.minutes)
        self.runner.call_hook("before_train")
        self._last_tick = self.seconds
        while self.progress < 1 and not self.stop_training:
            self.run_epoch()
            if self.validates_next:
                self._validation_began = self.seconds
                self.runner.val_loop.run()
                self._validation_seconds = self.seconds - self._validation_began
                self._validation_began = None
        self.runner.call_hook("after_train")
        return self.runner.model

    def run_epoch(self) -> None:
        runner, loader = self.runner, self.dataloader
        sampler = getattr(loader.batch_sampler, "sampler", loader.sampler)
        sampler.progress = self.progress
        runner.call_hook("before_train_epoch")
        runner.model.train()
        # Counting by epoch leaves no gradients half accumulated at a checkpoint.
        runner.optim_wrapper.initialize_count_status(torch.nn.Identity(), 0, len(loader))
        batches = enumerate(loader)
        # Each epoch has its own seed, so that a resumed run draws the same numbers.
        torch.manual_seed(hash((runner.seed, self._epoch, get_rank())) % 2**63)
        for index, batch in batches:
            self.run_iter(index, batch)
            if self.progress >= 1:
                break
        self.validates_next = runner.val_loop is not None and self._validation_is_due()
        runner.call_hook("after_train_epoch")
        self._epoch += 1

    def run_iter(self, idx: int, data_batch: Any) -> None:
        runner = self.runner
        runner.call_hook("before_train_iter", batch_idx=idx, data_batch=data_batch)
        losses = runner.model.train_step(data_batch, optim_wrapper=runner.optim_wrapper)
        self._advance()
        # In float16 an overflow is ordinary: the loss scaler skips that step.
        if getattr(runner.optim_wrapper, "loss_scaler", None) is None:
            self._check_loss(losses["loss"], is_last=idx + 1 == len(self.dataloader))
        runner.call_hook("after_train_iter", batch_idx=idx, data_batch=data_batch, outputs=losses)
        self._iter += 1

    def _check_loss(self, loss: torch.Tensor, *, is_last: bool) -> None:
        """Reading a loss waits for a GPU, so there the sum of many steps' losses is read."""
        self._loss_sum = self._loss_sum + loss.detach()
        is_due = is_last or self.progress >= 1 or (self._iter + 1) % _STEPS_BETWEEN_CHECKS == 0
        if is_due or loss.is_cpu:
            if not math.isfinite(self._loss_sum):
                raise diverged(self._epoch)
            self._loss_sum = 0

    def _of_first_rank(self, value: float) -> float:
        if self._host_group is None:
            return value
        shared = torch.tensor(value, dtype=torch.float64)
        torch.distributed.broadcast(shared, 0, self._host_group)
        return shared.item()

    def _require_time_to_train(self, minutes: float) -> None:
        spent = self._of_first_rank(self.seconds + _SECONDS_TO_SAVE_AND_EXIT)
        if spent > _MOST_SHARE_FOR_START_UP * 60 * minutes:
            raise UserError(
                f"--minutes {minutes:g} leaves no time to train: starting and saving take "
                f"{spent:.0f} s with this config and data. Give at least {spent / 30:.1f}."
            )

    def _advance(self) -> None:
        steps = self._iter + 1
        if not self.minutes:
            self.progress = steps / self._max_iters
            return
        now = self.seconds
        reserve = _SECONDS_TO_SAVE_AND_EXIT + (self._validation_seconds or 0)
        spent, left = now - self._last_tick, 60 * self.minutes - reserve - now
        self._last_tick = now
        # What remains of the schedule is spread over what remains of the time.
        remaining = (1 - self.progress) * left / (left + spent) if left > 0 else 0
        self.progress = self._of_first_rank(1 - remaining)  # All must stop at the same step.
        # mmengine's hooks read these, for the time left and to know the last epoch.
        self._max_iters = math.ceil(steps / max(self.progress, 1e-9))
        self._max_epochs = (
            self._epoch + 1 + math.ceil((self._max_iters - steps) / len(self.dataloader))
        )

    def _validation_is_due(self) -> bool:
        if self.progress >= 1:
            return True
        if self.minutes:  # Once on the way, which also tells how long to keep for the last one.
            return self.progress >= 0.4 and self._validation_seconds is None
        self._decide_current_val_interval()
        done = self._epoch + 1
        return done >= self.val_begin and done % self.val_interval == 0
