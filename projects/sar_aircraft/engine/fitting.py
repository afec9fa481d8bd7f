"""Make a config fit a data set, or a checkpoint."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
from mmengine import Config

from sar_aircraft.datasets.labels import Sample
from sar_aircraft.datasets.statistics import (
    choose_channels,
    choose_scale,
    kmeans_anchors,
    object_sizes,
)
from sar_aircraft.engine.checkpoint import Checkpoint
from sar_aircraft.errors import UserError
from sar_aircraft.imagery.model_input import ModelInput
from sar_aircraft.models.description import adopt_fitted_values, nested_dicts


def fit_to_data(cfg: Config, classes: Sequence[str], samples: Sequence[Sample]) -> None:
    """Set classes, channels, scale and anchors from the training samples."""
    if cfg.model_input.channels == "auto":
        takes_grey = "input_channels" in cfg.model.backbone
        cfg.model_input.channels = choose_channels(samples) if takes_grey else 3
    if cfg.model_input.scale == "auto":
        cfg.model_input.scale = choose_scale(samples)
    model_input = ModelInput(**cfg.model_input)
    set_classes_and_channels(cfg, classes, model_input.channels)
    if cfg.fit_anchors:
        sizes = object_sizes(samples, model_input)
        for part in nested_dicts(cfg.model):
            _fit_anchors(part, sizes)
            if "anchor_sizes" in part:
                sides = [
                    s.rotated_boxes[:, 2:4] * model_input.factor(s.width, s.height) for s in samples
                ]
                anchors = kmeans_anchors(np.concatenate(sides), len(part["anchor_sizes"]))
                part["anchor_sizes"] = anchors.round(1).tolist()


def fit_to_checkpoint(cfg: Config, checkpoint: Checkpoint) -> None:
    adopt_fitted_values(cfg.model, checkpoint.model, checkpoint.path)
    cfg.data.classes = list(checkpoint.classes)
    cfg.data.split_seed = checkpoint.split_seed
    cfg.model_input = asdict(checkpoint.model_input)


def set_classes_and_channels(cfg: Config, classes: Sequence[str], channels: int) -> None:
    cfg.data.classes = list(classes)
    for part in nested_dicts(cfg.model):
        if "num_classes" in part:
            part["num_classes"] = len(classes)
    preprocessor = cfg.model.data_preprocessor
    preprocessor.bgr_to_rgb = False  # LoadScene gives RGB already.
    if len(preprocessor.mean) != channels:
        if "input_channels" not in cfg.model.backbone:
            raise UserError(f"{cfg.filename}: this backbone takes three channels, not {channels}.")
        cfg.model.backbone.input_channels = channels
        preprocessor.mean = preprocessor.mean[:1] * channels
        preprocessor.std = preprocessor.std[:1] * channels


def size_transforms(dataset: dict[str, Any], size: int) -> None:
    """mmyolo's transforms each keep their own copy of the image size; set them all."""
    for transform in nested_dicts(dataset):
        if transform.get("type") == "Mosaic":
            transform["img_scale"] = (size, size)
        elif transform.get("type") == "YOLOv5RandomAffine":
            transform["border"] = (-size // 2, -size // 2)


def lift_detection_limit(cfg: Config, samples: Sequence[Sample]) -> None:
    """A cap on detections must never be what limits recall."""
    needed = 2 * max(len(sample.objects) for sample in samples)
    for part in nested_dicts(cfg.model.get("test_cfg")):
        for key, least in (("max_per_img", needed), ("nms_pre", 5 * needed)):
            if key in part:
                part[key] = max(part[key], least)


def _fit_anchors(generator: dict[str, Any], sizes: np.ndarray) -> None:
    kind = str(generator.get("type")).rpartition(".")[2]
    small, large = np.quantile(np.sqrt(sizes.prod(1)), [0.05, 0.99]).tolist()
    if kind == "YOLOAnchorGenerator":
        strides, per_level = generator["strides"], len(generator["base_sizes"][0])
        anchors = kmeans_anchors(sizes, len(strides) * per_level).round(1).reshape(-1, per_level, 2)
        generator["base_sizes"] = [anchors[sorted(strides).index(s)].tolist() for s in strides]
    elif kind == "AnchorGenerator":
        # A pyramid doubles at each level, so only its foot and its shapes are free.
        foot = round(float(np.clip(small / generator["strides"][0], 1.5, 8)), 2)
        generator.update(
            {"scales": [foot]} if "scales" in generator else {"octave_base_scale": foot}
        )
        shapes = np.quantile(sizes[:, 1] / sizes[:, 0], [1 / 6, 1 / 2, 5 / 6])
        generator["ratios"] = shapes.round(2).tolist()
    elif kind == "SSDAnchorGenerator":
        levels = len(generator["strides"])
        top = max(2 * large, generator["input_size"])
        steps = np.geomspace(max(small, 8), top, levels + 1).round(1).tolist()
        generator.update(min_sizes=steps[:-1], max_sizes=steps[1:])
