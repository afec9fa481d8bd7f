"""A model's config as the plain data that a checkpoint stores."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import torch
from mmdet.structures import DetDataSample
from mmengine import ConfigDict, DefaultScope
from mmengine.model import is_model_wrapper, revert_sync_batchnorm
from mmengine.registry import MODELS
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from sar_aircraft.errors import UserError, building
from sar_aircraft.models.known_types import builds, registered_class, require_known
from sar_aircraft.models.recognizer import ParallelRecognizer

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
_FREE_KEYS = (
    "loss",
    "init_cfg",
    "train_cfg",
    "test_cfg",
    "pretrained",
    "use_syncbn",
    "_scope_",
    "batch_augments",
)
_USUAL_SIDE = 640
TEST_STEPS = "test_steps"
"""The key of `test_cfg` that lists the config's own transforms of test images."""


def nested_dicts(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from nested_dicts(item)


def is_recognizer(model: Mapping[str, Any]) -> bool:
    return builds(model, ParallelRecognizer)


def is_rotated(model: Mapping[str, Any]) -> bool:
    return getattr(registered_class(model.get("bbox_head")), "rotated", False)


def unwrapped(model: Any) -> Any:
    return model.module if is_model_wrapper(model) else model


def dense_head_of(network: Any) -> Any:
    """The head that predicts from every cell of the feature maps, or None."""
    return getattr(network, "bbox_head", None) or getattr(network, "rpn_head", None)


@MODELS.register_module("PrunedModel")
def build_pruned(base_type: str, pruned: Mapping[str, Any], **options: Any) -> nn.Module:
    """A model in the shape that pruning left it in.

    Args:
        base_type: The type of the model before pruning.
        pruned: For each layer's name, how many input and output channels it lost.
        **options: That model's arguments.
    """
    from sar_aircraft.models.narrowing import narrow  # Slow to import.

    narrow(model := MODELS.build(ConfigDict(options, type=base_type)), pruned)
    return model


def buildable_form(model: Mapping[str, Any]) -> dict[str, Any]:
    """A model's config as mmengine can build it, from any scope."""
    entries = {"_scope_": "mmyolo", **model}
    if "pruned" in entries and "base_type" not in entries:
        entries.update(type="PrunedModel", base_type=model["type"])
    return entries


def stored_form(model: Mapping[str, Any]) -> dict[str, Any]:
    """A model's config as a checkpoint stores it, with `pruned` beside the model's own type."""
    entries = dict(model)
    entries["type"] = entries.pop("base_type", model["type"])
    return entries


def build_model(description: Mapping[str, Any], source: object) -> nn.Module:
    with building(f"{source}: the model"), DefaultScope.overwrite_default_scope("mmyolo"):
        return revert_sync_batchnorm(MODELS.build(ConfigDict(buildable_form(description))))


def build_stored_model(
    description: dict[str, Any], source: object, vouched: Collection[str] = ()
) -> nn.Module:
    """Build a description from a file that anyone may have written, if its types are known."""
    if steps := (description.get("test_cfg") or {}).get(TEST_STEPS):
        raise UserError(
            f"{source}: its images must go through {', '.join(steps)}, which only `train`, `test` "
            "and `compare` run. Use `test --out`, or apply that to the files and train without it."
        )
    for part in nested_dicts(description):
        part.pop("init_cfg", None)
        require_known(part, source, vouched)
    return build_model(description, source)


def without_pretrained_weights(model: dict[str, Any]) -> None:
    """Keep a model from fetching starting weights that a checkpoint is about to replace."""
    for part in nested_dicts(model):
        if part.get("pretrained"):
            part["pretrained"] = False if part["pretrained"] is True else None
        if any(each.get("type") == "Pretrained" for each in nested_dicts(part.get("init_cfg"))):
            part["init_cfg"] = None


def adopt_fitted_values(model: dict[str, Any], stored: dict[str, Any], source: object) -> None:
    """Give a config's model a checkpoint's classes, anchors and pruning. All else must agree."""

    def adopt(ours: dict[str, Any], theirs: dict[str, Any], path: str) -> None:
        for key in sorted(ours.keys() | theirs.keys()):
            mine, other = ours.get(key), theirs.get(key)
            if key.startswith(_FREE_KEYS) or (path, key) == ("model.data_preprocessor", "type"):
                continue
            if isinstance(mine, dict) and isinstance(other, dict):
                adopt(mine, other, f"{path}.{key}")
            elif key in _FITTED_KEYS and other is not None and not any(nested_dicts(other)):
                ours[key] = other
            elif _plain(mine) != _plain(other):
                raise UserError(
                    f"{source} was trained with {path}.{key}={other!r}, but the config has "
                    f"{mine!r}. Use the config.py that lies beside the checkpoint."
                )

    adopt_shape(model, stored)
    adopt(model, stored, "model")
    if length := overview_from(stored):  # Such a network has not learnt the longest objects.
        model["test_cfg"].setdefault("overview_from", length)


def overview_from(model: Mapping[str, Any]) -> float:
    return (model.get("test_cfg") or {}).get("overview_from", 0)


def _plain(value: Any) -> Any:
    """A config value without its scopes, which say only where it was inherited from."""
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items() if key != "_scope_"}
    return [*map(_plain, value)] if isinstance(value, list | tuple) else value


def adopt_shape(model: dict[str, Any], stored: Mapping[str, Any]) -> None:
    """Give a config's network a checkpoint's pruning, compact widths and form of MFAF."""
    if all(
        (each.get("backbone") or {}).get("type") == "CompactBackbone" for each in (model, stored)
    ):
        _adopt_widths(model, stored)
    model.pop("pruned", None)
    if "pruned" in stored:
        model["pruned"] = stored["pruned"]
        without_pretrained_weights(model)  # They no longer fit.
    ours, theirs = (each.get("neck") for each in (model, stored))
    if isinstance(ours, dict) and isinstance(theirs, dict):
        fusions = ours.get("fusion"), theirs.get("fusion")
        if all(fusion and fusion["type"] == "MFAF" for fusion in fusions):
            ours["fusion"] = dict(theirs["fusion"])


def _adopt_widths(model: dict[str, Any], stored: Mapping[str, Any]) -> None:
    """So that one config of the compact network serves for shipped models of any width."""
    backbone, neck, widths = (
        model["backbone"],
        model.get("neck") or {},
        stored["backbone"]["widths"],
    )
    is_same = list(widths) == list(backbone["widths"])
    if is_same or len(widths) != len(backbone["widths"]) or "in_channels" not in neck:
        return
    backbone["widths"], neck["in_channels"] = (
        list(widths),
        list(widths[-len(neck["in_channels"]) :]),
    )
    if "channels" in neck:
        neck["channels"] = (stored.get("neck") or {}).get("channels", neck["channels"])
    if "in_channels" in model["bbox_head"]:
        model["bbox_head"]["in_channels"] = neck.get("channels", neck["in_channels"][0])


def blank_sample(height: int, width: int) -> DetDataSample:
    """What a detector needs to know of an input that was not resized."""
    shape = (height, width)
    keys = ("img_shape", "ori_shape", "pad_shape", "batch_input_shape")
    facts = {"scale_factor": (1.0, 1.0), "border": (0, 0, 0, 0)}
    return DetDataSample(metainfo=facts | dict.fromkeys(keys, shape))


def measure_size(model: nn.Module, model_input: Mapping[str, Any]) -> dict[str, Any]:
    size = model_input["size"] or _USUAL_SIDE
    side = model.side if isinstance(model, ParallelRecognizer) else size
    return {
        "parameters": sum(parameter.numel() for parameter in model.parameters()),
        "gflops": round(count_gflops(model, model_input["channels"], side), 2),
        "gflops_input_size": side,
    }


def count_gflops(model: nn.Module, channels: int, size: int) -> float:
    """Convolutions and matrix products on one square input; a multiply-add counts as two."""
    inputs: tuple[Any, ...] = (torch.zeros(1, channels, size, size), [blank_sample(size, size)])
    if isinstance(model, ParallelRecognizer):
        inputs = (torch.zeros(1, size, size),)
    with FlopCounterMode(display=False) as counter, torch.no_grad():
        model.eval()(*inputs, mode="tensor")
    return counter.get_total_flops() / 1e9
