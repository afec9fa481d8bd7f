"""mmengine's runner, with safe checkpoints, CPU clusters and a quiet start."""

import os
from pathlib import Path
from typing import Any

import torch
from mmengine import Config
from mmengine.device import get_device
from mmengine.dist import broadcast, init_dist, is_distributed, master_only
from mmengine.model import MMDistributedDataParallel, is_model_wrapper
from mmengine.runner import Runner
from torch import nn

from sar_aircraft.engine.checkpoint import Checkpoint, transfer_weights, write_plain
from sar_aircraft.engine.loop import diverged
from sar_aircraft.errors import UserError
from sar_aircraft.models.description import build_model

_RUNNER_KEYS = ("compile", "find_unused_parameters", "model_wrapper_cfg", "sync_bn")


def join_processes(launcher: str) -> None:
    if launcher == "none" or is_distributed():
        return
    if launcher == "pytorch" and "RANK" not in os.environ:
        raise UserError("--launcher pytorch is for use under torchrun; run tools/dist_train.sh.")
    if get_device() == "cpu":  # mmengine would look for a GPU.
        torch.distributed.init_process_group("gloo")
    else:
        init_dist(launcher)


class DetectorRunner(Runner):
    _train_loop: Any
    optim_wrapper: Any

    def __init__(self, cfg: Config, folder: Path, launcher: str, **parts: Any) -> None:
        self.source = cfg.filename
        self.started = 0.0
        self.description: dict[str, Any] = {}
        self.training_set = ""
        self.resume_from: Checkpoint | None = None
        self.start_from: str | None = None
        super().__init__(
            model=cfg.model,
            work_dir=str(folder),
            launcher=launcher,
            log_level="WARNING",  # mmengine would first print every hook and weight.
            default_scope=cfg.default_scope,
            env_cfg=cfg.env_cfg,
            randomness=cfg.randomness,
            visualizer=cfg.visualizer,
            # Unique, because mmengine keeps loggers by name for the life of the process.
            experiment_name=f"run{os.urandom(4).hex()}",
            cfg={key: cfg[key] for key in _RUNNER_KEYS if key in cfg},
            **parts,
        )
        self._set_log_level("INFO")

    def _set_log_level(self, level: str) -> None:
        for handler in self.logger.handlers:
            handler.setLevel(level)

    @property
    def network(self) -> Any:
        return self.model.module if is_model_wrapper(self.model) else self.model

    def prepare_to_train(self, started: float) -> None:
        """Build now what `train` would, so that a mistake in the config shows before any output."""
        self.started = started
        self._train_loop = self.build_train_loop(self._train_loop)
        self.optim_wrapper = self.build_optim_wrapper(self.optim_wrapper)

    def build_logger(self, log_level: int | str = "INFO", **options: Any) -> Any:
        return super().build_logger(log_level, logger_name="sar-aircraft", **options)

    def build_model(self, model: dict[str, Any]) -> nn.Module:
        return build_model(model, self.source).to(memory_format=torch.channels_last)

    def wrap_model(self, model_wrapper_cfg: dict[str, Any] | None, model: nn.Module) -> nn.Module:
        if self.distributed and get_device() == "cpu":  # mmengine would name a GPU.
            unused = self.cfg.get("find_unused_parameters", False)
            return MMDistributedDataParallel(
                module=model, broadcast_buffers=False, find_unused_parameters=unused
            )
        return super().wrap_model(model_wrapper_cfg, model)

    def register_default_hooks(self, hooks: dict[str, Any] | None = None) -> None:
        for hook in (hooks or {}).values():
            if hook is not None:
                self.register_hook(hook)

    def _log_env(self, env_cfg: dict[str, Any]) -> None:
        """Left out: it calls compilers and git for their versions, which takes seconds."""

    def dump_config(self) -> None:
        """Left out: training writes the config once it is fitted to the data."""

    def _init_model_weights(self) -> None:
        if self.resume_from:
            return
        self._set_log_level("WARNING")
        self.network.init_weights()
        self._set_log_level("INFO")
        if self.start_from:
            share = transfer_weights(self.start_from, self.network)
            self.logger.info(f"Took {share:.1%} of the weights from {self.start_from}")
        for value in self.network.state_dict().values():
            broadcast(value)

    def _maybe_compile(self, target: str) -> None:
        # The losses have data-dependent shapes, and validation has many image sizes: compile only
        # the training pass through the backbone and neck.
        if options := self.cfg.get("compile"):
            network, eager = self.network, self.network.extract_feat
            compiled = torch.compile(eager, **({"dynamic": False} if options is True else options))
            network.extract_feat = lambda images: (compiled if network.training else eager)(images)

    def load_or_resume(self) -> None:
        if not self.resume_from:
            return
        content = self.resume_from.content
        self._resume = True  # mmengine's EMA hook reads this.
        self.call_hook("after_load_checkpoint", checkpoint=content)
        self.resume_from.load_weights(self.network)
        self.train_loop.load_state_dict(content["training"]["loop"])
        # Only the moments come back: rates follow the config, so a diverging run can be slowed.
        state = self.optim_wrapper.state_dict()
        state |= {
            key: content["optimizer"][key]
            for key in state.keys() & {"state", "loss_scaler"}
            if key in content["optimizer"]
        }
        self.optim_wrapper.load_state_dict(state)
        self.logger.info(f"Resumed from {self.resume_from.path} after epoch {self.epoch}")

    @master_only
    def write_checkpoint(self, path: Path, *, resumable: bool) -> None:
        weights = self.network.state_dict()
        if not all(value.isfinite().all() for value in weights.values()):
            raise diverged(self.epoch)
        content = {
            "meta": self.description
            | {"epoch": self.epoch + 1, "iter": self.iter, "seed": self.seed},
            "state_dict": weights,
            "optimizer": self.optim_wrapper.state_dict(),
            "training": {
                "loop": self.train_loop.state_dict(),
                "training_set": self.training_set,
                "optimizer": type(self.optim_wrapper.optimizer).__name__,
            },
        }
        self.call_hook("before_save_checkpoint", checkpoint=content)
        write_plain(content if resumable else {k: content[k] for k in ("meta", "state_dict")}, path)
