"""Write last.pth and best.pth, each whole or not at all."""

import math
import time
from itertools import chain
from pathlib import Path
from typing import Any

from mmengine.dist import master_only
from mmengine.hooks import Hook
from mmengine.registry import HOOKS

from sar_aircraft.engine.checkpoint import BEST, LAST
from sar_aircraft.engine.loops import diverged
from sar_aircraft.files import atomic_write

_PLAIN_TYPES = (str, int, float, list)


@HOOKS.register_module()
class AtomicCheckpointHook(Hook):
    """Keeps last.pth, to resume from, and best.pth, the weights with the best val mAP50-95.

    Unlike `CheckpointHook`, it saves after an epoch's validation, never leaves half a file, and
    stores only tensors and plain data. The two hooks can be used side by side.

    Args:
        interval: Epochs between saves of last.pth. Defaults to 1.
        seconds: Pass over a save that is due within this time of the last. The end of the run and
            the best weights are always saved. `prepare_config` gives 30 on a GPU. Defaults to none.
    """

    priority = "VERY_LOW"

    def __init__(self, interval: int = 1, seconds: float | None = None) -> None:
        self.interval, self.seconds, self._saved_at = interval, seconds or 0, -math.inf
        self.best_score: float | None = None
        self._saving: str | None = None
        self._training = False

    def before_train(self, runner: Any) -> None:
        self._training, self.folder = True, Path(runner.work_dir)
        if not runner.iter and any((self.folder / name).exists() for name in (LAST, BEST)):
            self.folder = Path(runner.log_dir)
            runner.logger.warning(
                f"{runner.work_dir} holds another run's checkpoints. These go to {self.folder}."
            )

    def after_train(self, runner: Any) -> None:
        self._training = False
        if not (self.folder / BEST).exists():  # The run was killed between its first two saves.
            self._save(runner, BEST, runner.epoch)

    def after_train_epoch(self, runner: Any) -> None:
        if not runner.train_loop.validates_next:
            finished = runner.train_loop.progress >= 1
            self._save_due(runner, runner.epoch + 1, is_best=finished)

    def after_val_epoch(self, runner: Any, metrics: Any = None) -> None:
        if not self._training:
            return
        score = metrics["val/mAP50-95"]
        # Written so that NaN, from a split with no objects, counts as an improvement.
        if is_best := self.best_score is None or not score < self.best_score:
            self.best_score = score
        self._save_due(runner, runner.epoch, is_best=is_best)

    def before_save_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        # This guards the files of mmengine's own hook too. The tensors are on the CPU by now.
        weights = (checkpoint.get(key, {}).values() for key in ("state_dict", "ema_state_dict"))
        if not all(value.isfinite().all() for value in chain(*weights)):
            raise diverged(max(0, checkpoint["meta"]["epoch"] - 1))
        checkpoint["training"]["best_score"] = self.best_score
        if self._saving == BEST:
            for key in checkpoint.keys() - {"meta", "state_dict"}:
                del checkpoint[key]
        elif self._saving == LAST:
            # The logged values are Python objects, and resuming does not need them.
            facts = checkpoint["message_hub"]["runtime_info"]
            facts = {key: value for key, value in facts.items() if type(value) in _PLAIN_TYPES}
            checkpoint["message_hub"].update(
                log_scalars={}, runtime_info=facts, resumed_keys=dict.fromkeys(facts, True)
            )

    def after_load_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        self.best_score = checkpoint.get("training", {}).get("best_score")

    def _save_due(self, runner: Any, epoch: int, *, is_best: bool) -> None:
        names = [BEST] * is_best
        is_due = epoch % self.interval == 0 and time.monotonic() - self._saved_at >= self.seconds
        if is_best or runner.train_loop.progress >= 1 or is_due:
            # With best.pth first, a kill between the two repeats the epoch and loses neither. But
            # best.pth must never stand alone, where it would look like a finished run's result.
            names.insert(len(names) if (self.folder / LAST).exists() else 0, LAST)
        for name in names:
            self._save(runner, name, epoch)

    @master_only
    def _save(self, runner: Any, name: str, epoch: int) -> None:
        self._saving = name
        with atomic_write(self.folder / name) as scratch:
            runner.save_checkpoint(
                str(scratch.parent), scratch.name, meta={"epoch": epoch, "iter": runner.iter}
            )
        self._saving, self._saved_at = None, time.monotonic()
        if name == LAST:  # A Runner with `resume=True` looks here for the file to resume from.
            with atomic_write(self.folder / "last_checkpoint") as scratch:
                scratch.write_text(str(self.folder / LAST))
