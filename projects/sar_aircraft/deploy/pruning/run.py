"""A checkpoint to a work folder that holds its pruned and fine-tuned form."""

import bisect
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from mmengine import Config
from mmengine.device import get_device

from sar_aircraft.apis import work_dir
from sar_aircraft.apis.data_sets import read_data_sets
from sar_aircraft.apis.prepare import fitted_to
from sar_aircraft.apis.train import train
from sar_aircraft.deploy.measures import HeldOut, held_out_splits, milliseconds
from sar_aircraft.deploy.pruning.channels import Pruned, Pruner, losses_after
from sar_aircraft.deploy.quantize import calibration_tiles
from sar_aircraft.engine.checkpoint import BEST, LAST, Checkpoint, read_plain, write_plain
from sar_aircraft.errors import UserError
from sar_aircraft.evaluation.tables import as_csv, as_markdown
from sar_aircraft.files import atomic_write_text, content_key
from sar_aircraft.inference.backends import ExportedBackend
from sar_aircraft.inference.detector import Detector
from sar_aircraft.inference.engines import OpenVino
from sar_aircraft.inference.scoring import score_detector
from sar_aircraft.inference.torch_model import TorchBackend
from sar_aircraft.models.dense import DenseDetector, least_side
from sar_aircraft.models.description import (
    build_model,
    count_gflops,
    measure_size,
    nested_dicts,
)

RECONSTRUCTED = "reconstructed.pth"
_SUMMARY = "pruning.md"
_RATES = [step / 20 for step in range(1, 19)]
_TILE_SIDE, _MOST_TILES, _FEWEST_TILES, _CALIBRATION_GFLOPS = 256, 96, 16, 1000
# At the full rate, fine-tuning would first undo the reconstruction.
_LEARNING_RATE_SHARE = 0.3
Say = Callable[[str], None]


class Request(NamedTuple):
    scope: str
    rate: float | None
    latency: float | None
    """Milliseconds for one image, exported in float, on this machine."""
    epochs: int | None = None
    minutes: float | None = None


def prune(cfg: Config, model: str | Path, request: Request, say: Say = print) -> Path:
    """Returns the new checkpoint. `cfg` is the one that `model` was trained with."""
    checkpoint = Checkpoint.read(model)
    cfg = fitted_to(cfg, checkpoint)
    network: Any = build_model(cfg.model, cfg.filename)
    is_deformable = any(part.get("deformable") for part in nested_dicts(cfg.model))
    if not DenseDetector.supports(network) or is_deformable or "refine" in cfg.model.bbox_head:
        raise UserError(
            f"{checkpoint.path}: cannot be pruned. The YOLOv5 family, SSD, RetinaNet and the "
            "compact models can, without deformable convolution or R3Det's head."
        )
    checkpoint.load_weights(network)
    parts = {
        data.name: held_out_splits(
            checkpoint,
            data.root,
            selection=data.selection or None,
            label_offset=data.label_offset,
            **data.reading,
        )
        for data in read_data_sets(cfg, classes=checkpoint.classes)
    }
    network.to(get_device(), memory_format=torch.channels_last)
    pruner = Pruner(network, _calibration_images(cfg, network, parts), request.scope)

    given = cfg.get("work_dir")
    first = Path(given or Path("work_dirs", f"{Path(cfg.filename).stem}_pruned"))
    job = [content_key(checkpoint.path), request.scope, request.rate, request.latency]
    last_used = first if given else work_dir.latest(first)
    goes_on = _is_unfinished(last_used, job)
    with work_dir.claim(
        last_used if goes_on else first,
        () if goes_on else (RECONSTRUCTED, LAST, BEST),
        or_next=not (given or goes_on),
        advice="Give another --work-dir.",
    ) as folder:
        if goes_on:
            say(f"Going on with the pruning in {folder}.")
        else:
            rate = request.rate or _rate_for(request.latency or 0, pruner, checkpoint, say)
            say(f"Pruning at {rate:g}, and reconstructing each layer's output.")
            pruned = pruner.pruned(rate)
            rows = [[name, *np.round(both, 5).tolist()] for name, both in pruned.errors.items()]
            atomic_write_text(
                folder / "l2_errors.csv", as_csv([["layer", "removed", "refitted"], *rows])
            )
            _write(checkpoint, pruned, folder / RECONSTRUCTED, pruning_job=job)
    stages = {"Before": checkpoint.path, "Reconstructed": folder / RECONSTRUCTED}
    if request.epochs != 0:
        stages["Fine-tuned"] = _fine_tune(cfg, folder, request, goes_on) / BEST
    table = _summary(stages, parts)
    atomic_write_text(folder / _SUMMARY, table)
    say(f"\n{table}")
    return [*stages.values()][-1]


def _is_unfinished(folder: Path, job: list[Any]) -> bool:
    """Whether the same pruning of the same checkpoint began in this folder, and was cut short."""
    if (folder / _SUMMARY).exists() or not (folder / RECONSTRUCTED).exists():
        return False
    return read_plain(folder / RECONSTRUCTED).get("pruning_job") == job


def _calibration_images(cfg: Config, network: Any, parts: dict[str, HeldOut]) -> torch.Tensor:
    side = max(_TILE_SIDE, least_side(network))
    affordable = _CALIBRATION_GFLOPS / count_gflops(network.cpu(), cfg.model_input.channels, side)
    count = int(np.clip(affordable, _FEWEST_TILES, _MOST_TILES))
    each = max(1, count // len(parts))
    tiles = np.concatenate(
        [tile for part in parts.values() for tile in calibration_tiles(part.training, each, side)]
    )
    scaling = network.to(get_device()).data_preprocessor
    return (torch.from_numpy(tiles).to(get_device()).movedim(3, 1) - scaling.mean) / scaling.std


def _write(checkpoint: Checkpoint, pruned: Pruned, path: Path, **more: Any) -> None:
    losses = losses_after(checkpoint.model.get("pruned", {}), pruned.removed)
    meta = checkpoint.content["meta"] | {"model": checkpoint.model | {"pruned": losses}}
    write_plain({"meta": meta, "state_dict": pruned.model.state_dict(), **more}, path)


def _rate_for(latency: float, pruner: Pruner, checkpoint: Checkpoint, say: Say) -> float:
    """The lowest that is fast enough, by bisection."""
    rates, taken = [rate for rate in _RATES if not pruner.emptied_by(rate)], []

    def is_fast_enough(rate: float) -> bool:
        with tempfile.TemporaryDirectory() as folder:
            _write(checkpoint, pruner.pruned(rate, refit=False), path := Path(folder, "try.pth"))
            model = TorchBackend(path, "cpu")
        taken.append(milliseconds(ExportedBackend(OpenVino(model.to_onnx())), model.metadata))
        say(f"Rate {rate:g}: {taken[-1]:.1f} ms")
        return taken[-1] <= latency

    if (index := bisect.bisect_left(rates, True, key=is_fast_enough)) == len(rates):
        raise UserError(
            f"--latency {latency:g}: at the highest rate, {rates[-1]:g}, an image still takes "
            f"{taken[-1]:.1f} ms. Allow more, or start from a smaller model."
        )
    return rates[index]


def _fine_tune(cfg: Config, folder: Path, request: Request, goes_on: bool) -> Path:
    cfg.update(work_dir=str(folder), load_from=str(folder.absolute() / RECONSTRUCTED))
    cfg.update(fit_anchors=False, resume=goes_on)
    epochs = request.epochs or max(1, cfg.train_cfg.max_epochs // 4)
    cfg.train_cfg.update(max_epochs=epochs, minutes=request.minutes)
    cfg.optim_wrapper.optimizer.lr *= _LEARNING_RATE_SHARE
    if "warmup_epochs" in (schedule := cfg.default_hooks.get("param_scheduler") or {}):
        schedule["warmup_epochs"] = min(schedule["warmup_epochs"], epochs / 20)
    return train(cfg).folder


def _summary(stages: dict[str, Path], parts: dict[str, HeldOut]) -> str:
    rows = []
    for stage, path in stages.items():
        checkpoint, backend = Checkpoint.read(path), TorchBackend(path, get_device())
        size = measure_size(build_model(checkpoint.model, path), vars(checkpoint.model_input))
        detector = Detector(backend.metadata, backend)
        scores = [score_detector(detector, part.validation).summary() for part in parts.values()]
        means = (np.mean([each[name] for each in scores]) for name in ("mAP50", "mAP50-95"))
        figures = (size["parameters"] / 1e6, size["gflops"], *means)
        rows.append([stage, *(f"{figure:.3f}" for figure in figures)])
    header = ["Stage", "Parameters (M)", "GFLOPs", "mAP50", "mAP50-95"]
    scored = "The mean over " + " and ".join(f"{name}'s {p.split}" for name, p in parts.items())
    if len(parts) == 1:
        scored = f"Scored on the {next(iter(parts.values())).split}"
    return f"{as_markdown([header, *rows])}\n{scored}\n"
