"""Complete what a config says about running: precision, schedule, hooks and metrics."""

import math
import sys
from typing import Any

import torch
from mmcv.ops import batched_nms
from mmengine import Config
from mmengine.device import get_device

from sar_aircraft.apis.config import set_fitted
from sar_aircraft.apis.config_changes import note_change
from sar_aircraft.engine.hooks.schedule import LONGEST_WARMUP
from sar_aircraft.engine.optimizers.bfloat16 import has_fast_bfloat16
from sar_aircraft.engine.pipelines import type_name
from sar_aircraft.errors import UserError, building
from sar_aircraft.models.dense_heads.single_map import SingleMapHead
from sar_aircraft.models.description import is_recognizer, nested_dicts
from sar_aircraft.models.known_types import builds

_HOOKS_OF_EVERY_RUN = {
    "resume": "ResumeHook",
    "fine_tune": "FineTuneHook",
    "metadata": "MetadataHook",
    "curves": "TrainingCurvesHook",
    "atomic_checkpoint": "AtomicCheckpointHook",
}
_MMENGINES_HOOKS = ("runtime_info", "timer", "sampler_seed", "logger", "param_scheduler")
_SECONDS_BETWEEN_SAVES = 30
_PRECISION_WRAPPERS = ("OptimWrapper", "AmpOptimWrapper", "Bfloat16OptimWrapper")


def check_length(train_cfg: Any) -> None:
    for key, kinds in (("max_epochs", int), ("val_interval", int), ("minutes", int | float)):
        value = train_cfg.get(key)
        if value is not None and not (isinstance(value, kinds) and 0 < value < 1e9):
            raise UserError(f"train_cfg.{key}={value!r}: expected a positive number.")


def check_suppression(cfg: Config) -> None:
    """Refuse an NMS that would be passed over, or that would fail only at the first validation."""
    test_cfg = cfg.model.get("test_cfg") or {}
    has_own_nms = builds(cfg.model.get("bbox_head"), SingleMapHead)
    if has_own_nms and (unused := test_cfg.keys() & {"nms", "nms_pre", "max_per_img"}):
        raise UserError(
            f"model.test_cfg.{min(unused)}: this head takes score_thr and iou_threshold instead."
        )
    for nms in (part["nms"] for part in nested_dicts(test_cfg) if part.get("nms")):
        if (kind := nms.get("type", "nms")) not in ("nms", "soft_nms"):
            raise UserError(f"model.test_cfg.nms.type={kind!r}: expected nms or soft_nms.")
        with building("model.test_cfg.nms"):
            batched_nms(torch.tensor([[0.0, 0, 1, 1]]), torch.ones(1), torch.zeros(1), dict(nms))
        if kind == "soft_nms":
            note_change(cfg, "soft_nms gives way to plain NMS in `detect`, and in tiled images")


def choose_precision(cfg: Config) -> None:
    if cfg.optim_wrapper.setdefault("type", "OptimWrapper") not in _PRECISION_WRAPPERS:
        return
    device, wanted = get_device(), cfg.get("amp", False)
    if wanted == "auto":
        wanted = device == "cuda" or has_fast_bfloat16(device)
    wrapper = "OptimWrapper"
    if wanted and device == "mps":
        raise UserError(
            "Mixed precision is for CUDA and the CPU. With --device mps, set amp=False."
        )
    if wanted:
        in_bfloat16 = device == "cpu" or has_fast_bfloat16(device)
        wrapper = "Bfloat16OptimWrapper" if in_bfloat16 else "AmpOptimWrapper"
    set_fitted(cfg, "optim_wrapper.type", wrapper)
    if wrapper != "AmpOptimWrapper":
        for key in ("loss_scale", "dtype"):
            cfg.optim_wrapper.pop(key, None)


def complete_schedule(cfg: Config, images: int) -> None:
    """Run a config's `param_scheduler`, fitted to the run's length where that has changed."""
    loop = cfg.train_cfg
    if type_name(loop) != "BudgetTrainLoop":  # Ours takes the arguments of mmengine's two loops.
        loop.pop("by_epoch", None)
        loop.type = "BudgetTrainLoop"
    if not cfg.get("param_scheduler"):
        cfg.param_scheduler = []  # With None, mmengine warns at every checkpoint.
        return
    epochs = loop.get("max_epochs", 1)
    written = dict(cfg.get("schedule_length") or {"epochs": epochs, "iters": loop.get("max_iters")})
    hook: dict[str, Any] = {"type": "ParamSchedulerHook"}
    if loop.get("minutes") or written != {"epochs": epochs, "iters": loop.get("max_iters")}:
        hook = {"type": "StretchedSchedulerHook", **written}
    set_fitted(cfg, "default_hooks.param_scheduler", hook)
    if "schedule_length" in cfg and not written["iters"]:
        # A warm-up of so many steps suits COCO. On a small set it would fill the whole run.
        steps = written["epochs"] * math.ceil(images / cfg.train_dataloader.batch_size)
        for scheduler in nested_dicts(cfg.param_scheduler):
            is_warmup = not scheduler.get("by_epoch", True) and not scheduler.get("begin")
            if is_warmup and "end" in scheduler and "_scope_" in scheduler:
                scheduler["end"] = min(scheduler["end"], max(2, int(LONGEST_WARMUP * steps)))


def complete_hooks(cfg: Config) -> None:
    hooks = cfg.default_hooks
    for name in [n for n, hook in hooks.items() if hook is None and n not in _MMENGINES_HOOKS]:
        del hooks[name]  # mmengine takes None only for a hook of its own.
    present = {type_name(hook) for hook in (*hooks.values(), *(cfg.get("custom_hooks") or ()))}
    needed = _HOOKS_OF_EVERY_RUN | ({"gallery": "GalleryHook"} if is_recognizer(cfg.model) else {})
    hooks.update({name: {"type": kind} for name, kind in needed.items() if kind not in present})
    hooks.setdefault("checkpoint", None)  # Else mmengine adds one that saves every epoch.
    if cfg.train_cfg.get("minutes") and type_name(hooks.checkpoint) == "CheckpointHook":
        hooks.checkpoint.setdefault("max_keep_ckpts", 3)  # The number of epochs is unknown.
    if get_device() != "cpu" and "runtime_info" not in hooks:
        # The losses must be there whenever the logger prints them.
        interval = math.gcd(10, (hooks.get("logger") or {}).get("interval", 10))
        deferred = {"type": "DeferredLossHook", "interval": interval}
        set_fitted(cfg, "default_hooks.runtime_info", deferred)
    if get_device() != "cpu":
        # A small set's epoch takes a GPU no longer than saving it does.
        for name, hook in hooks.items():
            if type_name(hook) == "AtomicCheckpointHook" and hook.get("seconds") is None:
                set_fitted(cfg, f"default_hooks.{name}.seconds", _SECONDS_BETWEEN_SAVES)
    if options := cfg.get("compile"):
        set_fitted(cfg, "compile", False)
        given = {} if options is True else dict(options)
        set_fitted(cfg, "default_hooks.compile", {"type": "CompileHook", **given})


def complete_evaluator(cfg: Config, stage: str, threshold: float | None = None) -> None:
    """Our metric comes first, for `val` or `test`. The config's own ones read the same labels."""
    given = cfg.get(f"{stage}_evaluator") or []
    metrics = given.get("metrics", [given]) if isinstance(given, dict) else given
    others = [
        {key: value for key, value in metric.items() if key != "ann_file"}
        for metric in metrics
        if type_name(metric) != "DetectionMetric"
    ]
    ours = {"type": "DetectionMetric", "prefix": stage, "threshold": threshold}
    cfg[f"{stage}_evaluator"] = [ours, *others]
    loop = dict(cfg.get(f"{stage}_cfg") or {})
    if loop.get("type") in (None, "ValLoop", "TestLoop"):
        loop["type"] = f"Tiled{stage.title()}Loop"
    cfg[f"{stage}_cfg"] = loop


def complete_environment(cfg: Config) -> None:
    if get_device() == "mps" or sys.platform == "darwin":  # Apple's libraries break in a fork.
        cfg.setdefault("env_cfg", {})
        cfg.env_cfg.setdefault("mp_cfg", {})
        set_fitted(cfg, "env_cfg.mp_cfg.mp_start_method", "spawn")
    if cfg.get("visualizer"):
        cfg.visualizer.pop("name", None)  # Runs in one process would share one by that name.
    if not cfg.get("model_wrapper_cfg"):
        cfg.model_wrapper_cfg = {"type": "AnyDeviceDistributedDataParallel"}
    if type_name(cfg.model_wrapper_cfg) == "AnyDeviceDistributedDataParallel":
        cfg.model_wrapper_cfg.update(
            broadcast_buffers=False,
            find_unused_parameters=cfg.get("find_unused_parameters", False),
            channels_last="ChannelsLastHook" in map(type_name, cfg.default_hooks.values()),
        )
