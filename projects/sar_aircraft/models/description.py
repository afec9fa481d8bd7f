"""A model's config as the plain data that a checkpoint stores."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch
from mmdet.structures import DetDataSample
from mmengine import ConfigDict, DefaultScope
from mmyolo.registry import MODELS
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from sar_aircraft import models
from sar_aircraft.errors import UserError, building

# mmengine imports and calls any dotted name given as a type, and some registered types run config
# files, so a description from a file may name these alone.
_UPSTREAM_TYPES = """
    YOLODetector SingleStageDetector FasterRCNN RetinaNet YOLOV3
    DetDataPreprocessor YOLOv5DetDataPreprocessor BN SiLU ReLU LeakyReLU
    YOLOv5CSPDarknet YOLOv5PAFPN FPN SSDNeck YOLOV3Neck
    YOLOv5HeadModule RPNHead StandardRoIHead Shared2FCBBoxHead SingleRoIExtractor RoIAlign
    RetinaHead SSDHead YOLOV3Head
    AnchorGenerator SSDAnchorGenerator YOLOAnchorGenerator DeltaXYWHBBoxCoder YOLOBBoxCoder
    MaxIoUAssigner GridAssigner RandomSampler PseudoSampler nms
    CrossEntropyLoss FocalLoss IoULoss L1Loss MSELoss
"""
_SAFE_TYPES = frozenset(
    scope + name
    for name in (*_UPSTREAM_TYPES.split(), *models.__all__)
    for scope in ("", "mmdet.", "mmyolo.")
)
# These follow from the training data; the checkpoint's values replace the config's.
_FITTED_KEYS = frozenset(
    {"num_classes", "input_channels", "mean", "std", "bgr_to_rgb", "kinds", "coarse_classes"}
    | {
        "anchor_sizes",
        "base_sizes",
        "scales",
        "ratios",
        "octave_base_scale",
        "min_sizes",
        "max_sizes",
    }
)
# These do not change what given weights compute.
_FREE_KEYS = ("loss", "init_cfg", "train_cfg", "test_cfg", "pretrained", "use_syncbn")
_USUAL_SIDE = 640


def nested_dicts(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from nested_dicts(item)


def build_model(description: dict[str, Any], source: object) -> nn.Module:
    with building(f"{source}: the model"), DefaultScope.overwrite_default_scope("mmyolo"):
        model = MODELS.build(ConfigDict({k: v for k, v in description.items() if k != "pruned"}))
        if losses := description.get("pruned"):
            from sar_aircraft.models.narrowing import narrow  # Slow to import.

            narrow(model, losses)
    return model


def build_stored_model(description: dict[str, Any], source: object) -> nn.Module:
    """Build a description that came from a file which anyone may have written."""
    for part in nested_dicts(description):
        part.pop("init_cfg", None)
        name, scope = part.get("type", "BN"), part.get("_scope_", "mmyolo")
        if not isinstance(name, str) or name not in _SAFE_TYPES or scope not in ("mmdet", "mmyolo"):
            raise UserError(
                f"{source}: its model names the type {name!r} of {scope!r}, which is not built "
                "from a checkpoint alone. If you trust it, use its config."
            )
    return build_model(description, source)


def adopt_fitted_values(model: dict[str, Any], stored: dict[str, Any], source: object) -> None:
    """Give a config's model a checkpoint's classes, anchors and pruning. All else must agree."""

    def adopt(ours: dict[str, Any], theirs: dict[str, Any], path: str) -> None:
        for key in sorted(ours.keys() | theirs.keys()):
            mine, other = ours.get(key), theirs.get(key)
            if key.startswith(_FREE_KEYS):
                continue
            if isinstance(mine, dict) and isinstance(other, dict):
                adopt(mine, other, f"{path}.{key}")
            elif key in _FITTED_KEYS and other is not None and not any(nested_dicts(other)):
                ours[key] = other
            elif mine != other:
                raise UserError(
                    f"{source} was trained with {path}.{key}={other!r}, but the config has "
                    f"{mine!r}. Use the config.py that lies beside the checkpoint."
                )

    adopt_pruning(model, stored)
    adopt(model, stored, "model")


def adopt_pruning(model: dict[str, Any], stored: Mapping[str, Any]) -> None:
    """A pruned checkpoint narrows the network of any config that it is used with."""
    model.pop("pruned", None)
    if "pruned" in stored:
        model["pruned"] = stored["pruned"]
        if "pretrained" in model["backbone"]:  # ImageNet's weights no longer fit.
            model["backbone"]["pretrained"] = False


def blank_sample(height: int, width: int) -> DetDataSample:
    """What a detector needs to know of an input that was not resized."""
    shape = (height, width)
    keys = ("img_shape", "ori_shape", "pad_shape", "batch_input_shape")
    return DetDataSample(metainfo={"scale_factor": (1.0, 1.0), **dict.fromkeys(keys, shape)})


def measure_size(model: nn.Module, model_input: Mapping[str, Any]) -> dict[str, Any]:
    side = getattr(model, "side", None) or model_input["size"] or _USUAL_SIDE
    return {
        "parameters": sum(parameter.numel() for parameter in model.parameters()),
        "gflops": round(count_gflops(model, model_input["channels"], side), 2),
        "gflops_input_size": side,
    }


def count_gflops(model: nn.Module, channels: int, size: int) -> float:
    """Convolutions and matrix products on one square input; a multiply-add counts as two."""
    inputs: tuple[Any, ...] = (torch.zeros(1, channels, size, size), [blank_sample(size, size)])
    if isinstance(model, models.ParallelRecognizer):
        inputs = (torch.zeros(1, size, size),)
    with FlopCounterMode(display=False) as counter, torch.no_grad():
        model.eval()(*inputs, mode="tensor")
    return counter.get_total_flops() / 1e9
