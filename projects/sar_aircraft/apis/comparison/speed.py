"""Trained models' sizes, and their times for one image."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from mmengine import Config
from mmengine.dataset import pseudo_collate
from mmengine.device import get_device
from mmengine.registry import DATASETS

from sar_aircraft.apis.data_sets import DataSet
from sar_aircraft.apis.dataloaders import complete_eval_loader
from sar_aircraft.apis.prepare import fitted_to
from sar_aircraft.datasets.image_set import ImageSet
from sar_aircraft.engine.checkpoint import Checkpoint
from sar_aircraft.imagery.model_input import ModelInput
from sar_aircraft.labels.label_set import Sample
from sar_aircraft.models.description import blank_sample, build_model, is_recognizer, measure_size

_IMAGES, _TURNS, _TILE = 12, 5, 640


class _Loaded(NamedTuple):
    model: Any
    batches: list[Any]
    size: dict[str, Any]


def measure_costs(
    models: Mapping[str, tuple[Config, Path]], data: DataSet, samples: list[Sample]
) -> dict[str, dict[str, Any]]:
    """In float32 on PyTorch, one image at a time, from prepared pixels to suppressed boxes.

    The models take turns on each image, so that a machine whose speed drifts slows them all alike.
    Recognisers are not timed.
    """
    if any(is_recognizer(cfg.model) for cfg, _ in models.values()):
        return {name: _built(cfg, path)[2] for name, (cfg, path) in models.items()}
    chosen = samples[:: max(1, len(samples) // _IMAGES)][:_IMAGES]
    loaded = {name: _load(cfg, path, data, chosen) for name, (cfg, path) in models.items()}
    seconds = np.zeros((len(chosen), 1 + _TURNS, len(loaded)))
    for image, turn in np.ndindex(seconds.shape[:2]):
        for column, (model, batches, _) in enumerate(loaded.values()):
            began = time.perf_counter()
            with torch.no_grad():
                model.test_step(batches[image])[0].pred_instances.cpu()
            seconds[image, turn, column] = time.perf_counter() - began
    # The first turn at each image size builds kernels.
    typical = np.median(seconds[:, 1:], axis=1).mean(0).tolist()
    return {
        name: each.size | {"milliseconds": 1000 * taken}
        for (name, each), taken in zip(loaded.items(), typical, strict=True)
    }


def _built(cfg: Config, path: Path) -> tuple[Config, Any, dict[str, Any]]:
    """The config fitted to a checkpoint, its model, and the model's size."""
    checkpoint = Checkpoint.read(path)
    cfg = fitted_to(cfg, checkpoint)
    model: Any = build_model(cfg.model, path).to(memory_format=torch.channels_last)
    checkpoint.load_weights(model)
    return cfg, model, measure_size(model, cfg.model_input)


def _load(cfg: Config, path: Path, data: DataSet, samples: list[Sample]) -> _Loaded:
    cfg, model, size = _built(cfg, path)
    model_input = ModelInput(**cfg.model_input)
    images = ImageSet(samples, tuple(cfg.data.classes), model_input)
    complete_eval_loader(cfg, "test_dataloader", [{}])
    dataset = DATASETS.build({**cfg.test_dataloader.dataset, "images": images})
    items = (dataset[index] for index in range(len(dataset)))
    # An image that must be scanned in tiles is stood in for by one tile.
    batches = [pseudo_collate([_or_tile(item, model_input.channels)]) for item in items]
    return _Loaded(model.to(get_device()).eval(), batches, size)


def _or_tile(item: dict[str, Any], channels: int) -> dict[str, Any]:
    if not item["data_samples"].get("is_large"):
        return item
    pixels = torch.zeros(channels, _TILE, _TILE, dtype=torch.uint8)
    return {"inputs": pixels, "data_samples": blank_sample(_TILE, _TILE)}
