"""A trained model's size, and its time for one image."""

import time
from pathlib import Path
from statistics import median
from typing import Any

import torch
from mmengine import Config
from mmengine.device import get_device

from sar_aircraft.datasets.labels import Sample
from sar_aircraft.datasets.source import Source
from sar_aircraft.engine.checkpoint import Checkpoint
from sar_aircraft.engine.fitting import fit_to_checkpoint
from sar_aircraft.engine.loaders import build_loader
from sar_aircraft.models.description import build_model, measure_size

_IMAGES = 12
_SECONDS = 2.0


def measure_cost(cfg: Config, path: Path, samples: list[Sample]) -> dict[str, Any]:
    """In float32 on PyTorch, one image at a time, from prepared pixels to suppressed boxes."""
    checkpoint = Checkpoint.read(path)
    fit_to_checkpoint(cfg, checkpoint)
    model: Any = build_model(cfg.model, path).to(memory_format=torch.channels_last)
    checkpoint.load_weights(model)
    size = measure_size(model, cfg.model_input)
    chosen = samples[:: max(1, len(samples) // _IMAGES)][:_IMAGES]
    source = Source(chosen, checkpoint.classes, checkpoint.model_input, cfg.data.pixel_values)
    cfg.test_dataloader.update(batch_size=1, num_workers=0)
    batches = list(build_loader(cfg.test_dataloader, source, path.parent))
    model.to(get_device()).eval()
    rounds: list[float] = []
    # The first round at each image size builds kernels, so there are at least two.
    while len(rounds) < 2 or sum(rounds[1:]) < _SECONDS:
        began = time.perf_counter()
        with torch.no_grad():
            for batch in batches:
                model.test_step(batch)[0].pred_instances.cpu()
        rounds.append(time.perf_counter() - began)
    return size | {"milliseconds": 1000 * median(rounds[1:]) / len(batches)}
