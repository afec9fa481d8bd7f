"""Bring a config of mmdet's or mmyolo's into our form, keeping its model and its recipe.

What is replaced is what ties it to COCO: the data set's class, the number of classes, the colour
jitter that it inherits, and lengths that are written in as numbers.
"""

from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

from mmengine import Config
from mmengine.registry import DATASETS
from mmyolo.models import YOLOv5Head

from sar_aircraft.apis.config_changes import note_change
from sar_aircraft.engine.config import read_config
from sar_aircraft.engine.pipelines import (
    READING_STEPS,
    RESIZING_STEPS,
    USUAL_SIZE,
    innermost_dataset,
    input_size,
    type_name,
)
from sar_aircraft.errors import UserError
from sar_aircraft.models.description import nested_dicts
from sar_aircraft.models.known_types import registered_class

_COCO_CLASSES = 80
_HSV_STEPS = ("YOLOv5HSVRandomAug", "YOLOXHSVRandomAug")
_MMYOLO_ALBU = [{"type": name, "p": 0.01} for name in ("Blur", "MedianBlur", "ToGray", "CLAHE")]
_SIZE_KEYS = ("scale", "scales", "img_scale", "target_size")
_STOCK_CONSTRUCTORS = ("YOLOv5OptimizerConstructor", "YOLOv7OptimWrapperConstructor")
_DATA_KEYS = ("data_root", "tta_model", "tta_pipeline", "test_pipeline", "train_pipeline")


def is_stock_recipe(cfg: Config) -> bool:
    dataset = DATASETS.module_dict.get(type_name(innermost_dataset(cfg.train_dataloader)))
    return not getattr(dataset, "reads_image_set", False)


def adapt_stock_model(cfg: Config) -> None:
    model = cfg.model
    if (scope := cfg.get("default_scope")) not in (None, "mmyolo"):
        model.setdefault("_scope_", scope)
    if "data_preprocessor" in cfg:
        model.setdefault("data_preprocessor", cfg.pop("data_preprocessor"))
    head = model.get("bbox_head")
    if registered_class(head) is YOLOv5Head and "img_scale" in cfg:
        # With the classes and the size that the config states, these give its own weights again.
        size = input_size(cfg) if cfg.get("train_dataloader") else cfg.img_scale[0]
        head.type = "BalancedYOLOv5Head"
        head.loss_cls.loss_weight *= _COCO_CLASSES / head.head_module.num_classes
        head.loss_obj.loss_weight *= (USUAL_SIZE / size) ** 2
        model.test_cfg.setdefault("box_voting", False)


def adapt_stock_recipe(cfg: Config) -> None:
    ours = read_config("_base_/paper_recipe.py")
    dataset = innermost_dataset(cfg.train_dataloader)
    size = input_size(cfg)
    cfg.data = ours.data.to_dict() | dict(cfg.get("data") or {})
    cfg.model_input = ours.model_input.to_dict() | {"size": size} | dict(cfg.get("model_input", {}))
    cfg.pipeline_size = size
    for key in ("fit_anchors", "randomness", "compile"):
        cfg.setdefault(key, ours[key])
    cfg.setdefault("amp", type_name(cfg.optim_wrapper) == "AmpOptimWrapper")
    for key in _DATA_KEYS:
        cfg.pop(key, None)

    pipeline = dataset.get("pipeline", [])
    dataset.clear()
    dataset.update(type="WholeImages", pipeline=pipeline)
    for name in ("val_dataloader", "test_dataloader"):
        if given := cfg.get(name) or (name == "test_dataloader" and cfg.get("val_dataloader")):
            steps = _test_steps(cfg, innermost_dataset(given).get("pipeline", ()))
            cfg[name] = ours[name].to_dict()
            cfg[name].dataset.pipeline = steps
    _adapt_schedule(cfg, dataset)
    for entry in list(nested_dicts(cfg.train_dataloader.dataset)):
        for key in entry.keys() & {"pipeline", "plain_pipeline", "pre_transform", "transforms"}:
            entry[key] = _adapted_steps(entry[key])


def _test_steps(cfg: Config, steps: Any) -> list[Any]:
    """A test pipeline with our reading and resizing, and all its other steps in their places."""
    # A head such as SSD's needs a whole square of the size that it was built for.
    square = any("input_size" in part for part in nested_dicts(cfg.model))
    letterbox = {"type": "Letterbox", "square": square}
    kept = [step for step in steps if type_name(step) not in READING_STEPS]
    resizing = [step for step in kept if type_name(step) in RESIZING_STEPS]
    at = kept.index(resizing[0]) if resizing else len(kept)
    after = [step for step in kept[at:] if step not in resizing]
    if replaced := " and ".join(type_name(step) for step in resizing if step != letterbox):
        note_change(cfg, f"Images are tested one by one, with Letterbox in place of {replaced}")
    return [{"type": "LoadScene"}, *kept[:at], letterbox, *after, {"type": "mmdet.PackDetInputs"}]


def _adapted_steps(steps: Any) -> Any:
    if isinstance(steps, list):
        kept = (step for step in steps if isinstance(step, list) or not _is_inherited_jitter(step))
        return [*map(_adapted_steps, kept)]
    if not steps:
        return steps
    if type_name(steps) == "LoadImageFromFile":
        steps.clear()
        steps["type"] = "LoadScene"
    elif type_name(steps) == "Albu" and not find_spec("albumentations"):
        raise UserError("This config's Albu step needs `pip install 'albumentations<1.4.7'`.")
    elif steps.get("with_mask") or steps.get("with_seg") or steps.get("with_keypoints"):
        raise UserError("This config trains on masks or key points. Use one for boxes alone.")
    elif steps.get("keep_ratio"):
        # `detect` limits an image's longer side, so training must scale images the same way.
        for key in steps.keys() & _SIZE_KEYS:
            steps[key] = _as_squares(steps[key])
    return steps


def _is_inherited_jitter(step: Any) -> bool:
    """Hue means nothing on radar, and Albu fails on today's albumentations. A user's own stay."""
    if type_name(step) == "Albu":
        return [_without_scope(each) for each in step["transforms"]] == _MMYOLO_ALBU
    return type_name(step) in _HSV_STEPS and len(_without_scope(step)) == 1


def _without_scope(entry: Any) -> dict[str, Any]:
    return {key: value for key, value in entry.items() if key != "_scope_"}


def _as_squares(scale: Any) -> Any:
    if not isinstance(scale, list | tuple):
        return scale
    return (min(scale),) * 2 if isinstance(scale[0], int) else [*map(_as_squares, scale)]


def _adapt_schedule(cfg: Config, dataset: Any) -> None:
    hooks, loop = cfg.setdefault("default_hooks", {}), cfg.train_cfg
    epochs = _written_epochs(cfg)
    for key in ("type", "by_epoch", "_scope_"):
        loop.pop(key, None)
    loop.update(type="BudgetTrainLoop", minutes=loop.get("minutes"))

    wrapper = cfg.optim_wrapper
    if wrapper.get("constructor") in _STOCK_CONSTRUCTORS:  # They pass over some parameters.
        wrapper.constructor = "GroupedOptimizerConstructor"
        wrapper.pop("paramwise_cfg", None)
        wrapper.optimizer.pop("batch_size_per_gpu", None)
    if schedule := _as_schedule_hook(hooks.get("param_scheduler")):
        cfg.default_hooks.param_scheduler = schedule
    elif cfg.get("param_scheduler"):
        cfg.schedule_length = {"epochs": epochs, "iters": loop.get("max_iters")}
    cfg.custom_hooks = list(_without_switches(cfg, dataset, epochs))


def _written_epochs(cfg: Config) -> int:
    """The length that the schedule was written for, whatever `train_cfg` has been changed to."""
    ends = [
        scheduler["end"]
        for scheduler in nested_dicts(cfg.get("param_scheduler"))
        if scheduler.get("by_epoch", True) and "end" in scheduler
    ]
    return max(ends) if ends else cfg.get("max_epochs") or cfg.train_cfg.get("max_epochs", 1)


def _as_schedule_hook(hook: Any) -> dict[str, Any] | None:
    """mmyolo's own hooks warm up for 1,000 steps at least, and have the length written in."""
    if type_name(hook) == "PPYOLOEParamSchedulerHook":
        settings = {"warmup_epochs": hook.get("warmup_epochs", 5), "cosine": True}
        return {"type": "ScheduleHook", "final_factor": hook.get("min_lr_ratio", 0), **settings}
    if type_name(hook) != "YOLOv5ParamSchedulerHook":
        return None
    shared = hook.keys() & {"warmup_epochs", "warmup_bias_lr", "warmup_momentum"}
    return {
        "type": "ScheduleHook",
        "final_factor": hook.get("lr_factor", 0.01),
        "cosine": hook.get("scheduler_type") == "cosine",
        "warmup_bias_lr": 0.1,
        **{key: hook[key] for key in sorted(shared)},
    }


def _without_switches(cfg: Config, dataset: Any, epochs: int) -> Iterator[Any]:
    """The custom hooks, with those that stop mosaic at a fixed epoch turned into a share."""
    for hook in cfg.get("custom_hooks") or ():
        if type_name(hook) == "PipelineSwitchHook":
            dataset.plain_pipeline = hook.switch_pipeline
            dataset.plain_finish = max(0.0, 1 - hook.switch_epoch / epochs)
        elif type_name(hook) == "YOLOXModeSwitchHook" and "new_train_pipeline" in hook:
            dataset.plain_pipeline = hook.new_train_pipeline
            dataset.plain_finish = finish = min(1.0, hook.num_last_epochs / epochs)
            yield {"type": "HeadSwitchHook", "attribute": "use_bbox_aux", "finish": finish}
        else:
            yield hook
