"""Make a detector's config fit a data set, or a checkpoint."""

import inspect
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
from mmengine import Config
from mmyolo.models import YOLOv5DetDataPreprocessor, YOLOv5Head

from sar_aircraft.apis.config import set_fitted
from sar_aircraft.apis.data_sets import DataSet
from sar_aircraft.datasets.image_set import labels_at
from sar_aircraft.datasets.simulated_images import SIMULATED_CLASSES
from sar_aircraft.datasets.statistics import (
    choose_channels,
    choose_scale,
    is_radar,
    kmeans_anchors,
    object_sizes,
)
from sar_aircraft.engine.checkpoint import Checkpoint
from sar_aircraft.engine.pipelines import type_name
from sar_aircraft.errors import UserError
from sar_aircraft.imagery.model_input import ModelInput
from sar_aircraft.labels.label_set import LabelSet, Sample
from sar_aircraft.models import SIoULoss
from sar_aircraft.models.dense_heads.single_map import SingleMapHead
from sar_aircraft.models.description import adopt_fitted_values, nested_dicts
from sar_aircraft.models.known_types import builds, registered_class
from sar_aircraft.structures.calibration import EVEN_ODDS


def classes_of(sets: Sequence[LabelSet], preferred: Sequence[str]) -> list[str]:
    """The union of the sets' classes, by name."""
    return list(dict.fromkeys(name for labels in sets for name in labels.classes(preferred)))


def classes_to_learn(cfg: Config, sets: Sequence[LabelSet]) -> list[str]:
    for labels in sets:
        if labels.format == "folders":
            raise UserError(
                f"{labels.root}: no labels found, only folders of images. A detector needs boxes: "
                "VOC or Gaofen XML, COCO JSON, or YOLO or DOTA text."
            )
    # A pasted chip may be of a type that no scene holds.
    pasted = {part["chips"] for part in nested_dicts(cfg.train_dataloader) if "chips" in part}
    more = (name for root in sorted(pasted) for name in sorted(labels_at(root).classes_seen()))
    classes = list(dict.fromkeys((*classes_of(sets, cfg.data.classes), *more)))
    # With one class, simulated objects are of that class. Otherwise they bring their own.
    for part in nested_dicts(cfg.train_dataloader) if classes[1:] else ():
        classes += SIMULATED_CLASSES.get(part.get("scene", ""), ())
    return list(dict.fromkeys(classes))


def fit_channels(cfg: Config, sets: Sequence[DataSet], start: Checkpoint | None) -> None:
    """Choose the gain and the channels, where the config leaves them to the data."""
    given, training = cfg.model_input, [each.splits["train"].samples for each in sets]
    if given.get("gain", "auto") == "auto":
        is_filtered = given.get("despeckle") or given.get("log_scale")
        may_be_local = takes_grey(cfg) and given.channels != 3 and not is_filtered
        is_local = may_be_local and _suits_local_gain(cfg, training, start)
        set_fitted(cfg, "model_input.gain", "local" if is_local else "scene")
    if given.channels == "auto":
        wanted = [1] if given.gain == "local" else [*map(choose_channels, training)]
        set_fitted(cfg, "model_input.channels", max(wanted) if takes_grey(cfg) else 3)


def _suits_local_gain(
    cfg: Config, training: Sequence[list[Sample]], start: Checkpoint | None
) -> bool:
    """Radar images do. Starting weights keep the gain that they learnt on, but for photographs."""
    if not start:
        return "gain" in cfg.model_input and all(map(is_radar, training))
    return start.model_input.gain == "local" and all(
        is_radar(each) or choose_channels(each) == 1 for each in training
    )


def set_number_of_sets(model: Any, count: int) -> None:
    """Our single-map heads learn a label offset for each data set."""
    head = model.get("bbox_head")
    if builds(head, SingleMapHead):
        head.pop("sets", None)
        if count > 1:
            head["sets"] = count


def fit_to_data(cfg: Config, classes: Sequence[str], samples: Sequence[Sample]) -> None:
    """Set classes, scale and anchors from the training samples."""
    if cfg.model_input.scale == "auto":
        set_fitted(cfg, "model_input.scale", choose_scale(samples))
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
    fit_parts_together(cfg.model)
    (cfg.model.get("bbox_head") or {}).pop("hulls", None)
    if "hulls" in (head := checkpoint.model.get("bbox_head") or {}):
        cfg.model.bbox_head.hulls = head["hulls"]
    set_number_of_sets(cfg.model, len(checkpoint.sets))
    adopt_fitted_values(cfg.model, checkpoint.model, checkpoint.path)
    if calibration := (checkpoint.model.get("test_cfg") or {}).get("calibration"):
        cfg.model.test_cfg.setdefault("calibration", calibration)
        if checkpoint.metadata.threshold == EVEN_ODDS:
            set_fitted(cfg, "metadata.threshold", EVEN_ODDS)
    cfg.data.classes = list(checkpoint.classes)
    cfg.data.split_seed = checkpoint.split_seed
    if cfg.data.at_sea_level is None:
        set_fitted(cfg, "data.at_sea_level", checkpoint.metadata.sea_level_classes)
    set_fitted(cfg, "metadata.finest_resolution", checkpoint.metadata.finest_resolution)
    for key, value in asdict(checkpoint.model_input).items():
        set_fitted(cfg, f"model_input.{key}", value)


def check_sea_level(cfg: Config) -> None:
    given, classes = cfg.data.at_sea_level, cfg.data.classes
    is_names = isinstance(given, list | tuple) and {*given} <= {*classes}
    if not (given is None or isinstance(given, bool) or is_names):
        raise UserError(
            f"data.at_sea_level={given!r}: expected True, False, or a list from the classes "
            f"{', '.join(classes)}."
        )


def takes_grey(cfg: Config) -> bool:
    """Whether the backbone's config gives its input channels, or they default to one."""
    backbone = cfg.model.backbone
    found = registered_class(backbone, scope=cfg.model.get("_scope_", "mmyolo"))
    argument = inspect.signature(found).parameters.get("input_channels") if found else None
    return "input_channels" in backbone or (argument is not None and argument.default == 1)


def set_classes_and_channels(cfg: Config, classes: Sequence[str], channels: int) -> None:
    cfg.data.classes = list(classes)
    for part in nested_dicts(cfg.model):
        if "num_classes" in part:
            part["num_classes"] = len(classes)
    if takes_grey(cfg):
        cfg.model.backbone.input_channels = channels
    elif channels != 3:
        raise UserError(
            f"{cfg.filename}: this backbone takes three channels, not {channels}. If it can take "
            "others, give it `input_channels` in the config."
        )
    preprocessor = cfg.model.data_preprocessor
    preprocessor.bgr_to_rgb = False  # LoadScene gives RGB already.
    if len(preprocessor.get("mean") or ()) not in (0, channels):
        preprocessor.mean = preprocessor.mean[:1] * channels
        preprocessor.std = preprocessor.std[:1] * channels


def takes_stacked_batches(model: Any) -> bool:
    """Whether a model trains on mmyolo's form of a batch, and not on mmdet's."""
    return builds(model.get("data_preprocessor"), YOLOv5DetDataPreprocessor)


def fit_parts_together(model: Any) -> None:
    """Set what one part of a detector needs of another, and the data does not decide."""
    scope, preprocessor = model.get("_scope_", "mmyolo"), model.get("data_preprocessor")
    if registered_class(preprocessor) is YOLOv5DetDataPreprocessor:
        preprocessor.type = "ExtraTargetsDataPreprocessor"
    for part in list(nested_dicts(model)):
        if max(part.get("featmap_strides") or [0]) > 32 and scope == "mmyolo":
            preprocessor.pad_size_divisor = max(part["featmap_strides"])
        if registered_class(loss := part.get("loss_bbox", {}), scope=scope) is SIoULoss:
            loss.pop("iou_mode", None)  # Inherited from the loss that it replaces.
            if not _passes_centres(part, scope):
                loss.setdefault("bbox_format", "xyxy")
                loss.setdefault("return_iou", False)
    # A second stage samples regions, not cells, so `IgnoreRegionsHook` does not reach it.
    for part in nested_dicts((model.get("train_cfg") or {}).get("rcnn")):
        if part.get("ignore_iof_thr") == -1:
            part["ignore_iof_thr"] = 0.5


def _passes_centres(head: Any, scope: str) -> bool:
    """Whether a head gives its box loss (cx, cy, w, h), as YOLO's heads with anchors do."""
    has_anchors = "base_sizes" in head.get("prior_generator", {})
    return builds(head, SingleMapHead, scope) or (builds(head, YOLOv5Head, scope) and has_anchors)


def lift_detection_limit(cfg: Config, samples: Sequence[Sample]) -> None:
    """A cap on detections must never be what limits recall."""
    needed = 2 * max(len(sample.objects) for sample in samples)
    for part in nested_dicts(cfg.model.get("test_cfg")):
        for key, least in (("max_per_img", needed), ("nms_pre", 5 * needed)):
            if key in part:
                part[key] = max(part[key], least)


def _fit_anchors(generator: dict[str, Any], sizes: np.ndarray) -> None:
    kind = type_name(generator)
    small, large = np.quantile(np.sqrt(sizes.prod(1)), [0.05, 0.99]).tolist()
    if kind == "YOLOAnchorGenerator":
        strides, per_level = generator["strides"], len(generator["base_sizes"][0])
        anchors = kmeans_anchors(sizes, len(strides) * per_level).round(1).reshape(-1, per_level, 2)
        generator["base_sizes"] = [anchors[sorted(strides).index(s)].tolist() for s in strides]
    elif kind == "AnchorGenerator":
        # Anchors double at each level, so only the smallest size and the aspect ratios are fitted.
        smallest = round(float(np.clip(small / np.min(generator["strides"]), 1.5, 8)), 2)
        if len(generator.get("scales") or ()) == 1:
            generator["scales"] = [smallest]
        elif "octave_base_scale" in generator:
            generator["octave_base_scale"] = smallest
        count = len(generator["ratios"])
        shapes = np.quantile(sizes[:, 1] / sizes[:, 0], (np.arange(count) + 0.5) / count)
        generator["ratios"] = shapes.round(2).tolist()
    elif kind == "SSDAnchorGenerator":
        levels = len(generator["strides"])
        top = max(2 * large, generator.get("input_size", 300))
        steps = np.geomspace(max(small, 8), top, levels + 1).round(1).tolist()
        generator.update(min_sizes=steps[:-1], max_sizes=steps[1:])
