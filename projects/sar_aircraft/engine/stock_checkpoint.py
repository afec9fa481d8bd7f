"""A checkpoint that mmdet or mmyolo wrote. Its config supplies what ours would carry themselves."""

import copy
from pathlib import Path
from typing import Any

from mmengine import Config

from sar_aircraft.engine.checkpoint import Checkpoint, read_plain
from sar_aircraft.engine.pipelines import RESIZING_STEPS, innermost_dataset, input_size, own_steps
from sar_aircraft.errors import UserError
from sar_aircraft.imagery.model_input import ModelInput
from sar_aircraft.labels.class_names import canonical_name
from sar_aircraft.metadata import Coverage, ModelMetadata
from sar_aircraft.models.description import TEST_STEPS, nested_dicts
from sar_aircraft.shipped import find_model

# The size of its training images is unknown. A larger image than this is taken for a scene.
_LARGEST_RESIZED = 2048


def read_checkpoint(model: str | Path, cfg: Config | None) -> Checkpoint:
    """One of ours, or with its config a stock one. The config's text in the file is never run."""
    path = find_model(model)
    content = read_plain(path)
    meta = content.get("meta") or {}
    if not (cfg and cfg.get("model")) or "sar_aircraft_format" in meta:
        return Checkpoint.of(content, path)
    loader = cfg.get("test_dataloader") or cfg.get("val_dataloader")
    size = cfg.get("model_input", {}).get("size")
    if not loader or ("model_input" in cfg and not size) or "state_dict" not in content:
        raise UserError(
            f"{path}: not written by sar-aircraft, nor by mmdet or mmyolo with {cfg.filename}. "
            "Give the config that it was trained with. To start training from it, use --from."
        )
    description, size = _description(cfg, loader), size or input_size(cfg)
    notice = (
        f"{path.name} is a stock checkpoint, so it holds no score threshold. Images of up to "
        f"{_LARGEST_RESIZED} px are resized to a longer side of {size} px."
    )
    metadata = ModelMetadata(
        _classes(meta, description, path),
        ModelInput(description["backbone"].get("input_channels", 3), size, gain="none"),
        Coverage(1.0, _LARGEST_RESIZED, size / 2),
        notice=notice,
    )
    weights = {"meta": {}, "state_dict": content["state_dict"]}
    return Checkpoint(path, metadata, description, split_seed=0, sets=({},), content=weights)


def is_stock(checkpoint: Checkpoint) -> bool:
    return "sar_aircraft_format" not in checkpoint.content["meta"]


def _description(cfg: Config, loader: Any) -> dict[str, Any]:
    entries = copy.deepcopy(cfg.to_dict())
    model = {"_scope_": cfg.get("default_scope") or "mmyolo", **entries["model"]}
    preprocessor = model.setdefault("data_preprocessor", entries.get("data_preprocessor") or {})
    # It was given BGR, and we give it RGB.
    preprocessor["bgr_to_rgb"] = not preprocessor.get("bgr_to_rgb")
    if preprocessor.get("rgb_to_bgr"):
        raise UserError(f"{cfg.filename}: write its rgb_to_bgr=True as bgr_to_rgb=True.")
    coarsest = max(max(part.get("featmap_strides") or [0]) for part in nested_dicts(model))
    if coarsest > 32 and model["_scope_"] == "mmyolo":  # Its own pipeline padded to that.
        preprocessor["pad_size_divisor"] = coarsest
    if steps := own_steps(innermost_dataset(loader).get("pipeline", ()), RESIZING_STEPS):
        model["test_cfg"][TEST_STEPS] = steps
    return model


def _classes(meta: dict[str, Any], model: dict[str, Any], path: Path) -> tuple[str, ...]:
    names = (meta.get("dataset_meta") or {}).get("classes") or meta.get("CLASSES")
    if not names:
        raise UserError(f"{path}: does not name its classes in meta.dataset_meta.classes.")
    names = [names] if isinstance(names, str) else names
    count = max((part.get("num_classes", 0) for part in nested_dicts(model)), default=0)
    # mmdet lets a head keep COCO's 80 outputs for fewer classes.
    return (*map(canonical_name, names), *(f"class {n}" for n in range(len(names), count)))
