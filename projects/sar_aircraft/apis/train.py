"""Train a detector or a recogniser from a config."""

import shutil
import time
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple
from urllib.error import URLError

import torch
from mmengine import Config
from mmengine.device import get_device
from mmengine.dist import barrier, is_main_process
from mmengine.runner import Runner

from sar_aircraft.apis import work_dir
from sar_aircraft.apis.data_sets import DataSet
from sar_aircraft.apis.launch import build_runner
from sar_aircraft.apis.prepare import default_work_dir, prepare_training, training_sets
from sar_aircraft.datasets.image_cache import CACHE_FILES
from sar_aircraft.datasets.image_set import reading_once
from sar_aircraft.engine.checkpoint import BEST, LAST, Checkpoint
from sar_aircraft.engine.config import config_text
from sar_aircraft.engine.device import reporting_out_of_memory, using_device
from sar_aircraft.engine.distributed import join_processes
from sar_aircraft.engine.hooks.metadata import metadata_in
from sar_aircraft.engine.loops import STARTED
from sar_aircraft.errors import UserError, building
from sar_aircraft.files import atomic_write_text
from sar_aircraft.models.description import is_recognizer, is_rotated, without_pretrained_weights

CONFIG = "config.py"
_CONFIG_HEADER = "# Written by sar-aircraft train."


class Trained(NamedTuple):
    folder: Path
    steps: int


def train(
    cfg: Config, launcher: str = "none", started: float | None = None, device: str = "auto"
) -> Trained:
    """Prepare a config, and run it in a work folder that no other run can take.

    Args:
        cfg: A config from `load_config`. Its `resume` may be True, or a checkpoint's path.
        launcher: mmengine's, for training in several processes. Defaults to `none`.
        started: The `time.monotonic()` from which a time budget counts. Defaults to now.
        device: `cpu`, `cuda`, `cuda:N` or `mps`. Defaults to `auto`: CUDA if any, else the CPU.
    """
    started = started or time.monotonic()
    with using_device(device, launcher), reading_once():
        join_processes(launcher)
        training_sets(cfg)  # A fault in the data should leave no work folder behind.
        with _work_folder(cfg) as folder:
            resumed = _checkpoint_to_resume(cfg, folder)
            _check_config_is_ours(folder / CONFIG)
            prepared, sets = prepare_training(cfg, None, folder, resumed)
            prepared.resume = False
            text = f"{_CONFIG_HEADER}\n{config_text(prepared.to_dict())}"
            if resumed:  # The run's config.py does not say so, so that it can start a new run.
                prepared.update(resume=True, load_from=str(resumed.path))
                without_pretrained_weights(prepared.model)
            _remove_caches(folder)  # A killed run leaves its own.
            barrier()
            try:
                runner = _ready_runner(prepared, launcher, started)
                _announce(runner, prepared, sets)
                if cfg.get("resume") and not resumed:
                    runner.logger.info(
                        f"{folder} has no checkpoint yet: starting from the beginning"
                    )
                if is_main_process():
                    atomic_write_text(folder / CONFIG, text)
                with reporting_out_of_memory(_smaller_batch(prepared)):
                    runner.train()
            except URLError as error:
                raise UserError(
                    f"The starting weights that {cfg.filename} names could not be fetched "
                    f"({error.reason}). Check the connection, or train from scratch with "
                    "--cfg-options model.backbone.init_cfg=None load_from=None."
                ) from error
            finally:
                _remove_caches(folder)
    return Trained(folder, runner.iter)


def _smaller_batch(cfg: Config) -> str:
    """The options that halve a step's memory, and still learn from as much at each update."""
    loader = cfg.train_dataloader
    key, size = "batch_size", loader.batch_size
    if size is None:
        key, size = "batch_pixels", loader.batch_sampler.batch_pixels
    if size == 1:
        return "Give a smaller model_input.size with --cfg-options, or a smaller model."
    counts = 2 * cfg.optim_wrapper.get("accumulative_counts", 1)
    return (
        f"Halve the batch with --cfg-options train_dataloader.{key}={size // 2} "
        f"optim_wrapper.accumulative_counts={counts}."
    )


def _remove_caches(folder: Path) -> None:
    for cache in folder.glob(CACHE_FILES):
        if cache.is_dir():
            shutil.rmtree(cache, ignore_errors=True)
        else:
            cache.unlink(missing_ok=True)


def _ready_runner(prepared: Config, launcher: str, started: float) -> Runner:
    """Build now what `train` would, so that a mistake in the config gets one clear message."""
    runner = build_runner(prepared, launcher)
    runner.message_hub.update_info(STARTED, started, resumed=False)
    with building(f"{prepared.filename}: a data loader or the optimizer"):
        _ = runner.train_loop, runner.val_loop
        runner.optim_wrapper = runner.build_optim_wrapper(runner.optim_wrapper)
    return runner


def _work_folder(cfg: Config) -> AbstractContextManager[Path]:
    given, resume = cfg.get("work_dir"), cfg.get("resume")
    folder = Path(given) if given else default_work_dir(cfg)
    if resume and not given:
        folder = work_dir.latest(folder) if resume is True else Path(resume).parent
    continues_here = resume is True or (
        resume and Path(resume).parent.resolve() == folder.resolve()
    )
    return work_dir.claim(
        folder,
        () if continues_here else (LAST, BEST),
        or_next=not given and not resume,
        advice="Continue it with --resume, or give another --work-dir.",
    )


def _checkpoint_to_resume(cfg: Config, folder: Path) -> Checkpoint | None:
    resume = cfg.get("resume")
    if not resume:
        return None
    if resume is True and not (folder / LAST).exists():
        if (folder / BEST).exists():
            raise UserError(
                f"{folder}: has {BEST} but no {LAST} to resume from. Start a new run from it with "
                "--from, or remove it."
            )
        return None
    checkpoint = Checkpoint.read(folder / LAST if resume is True else resume)
    if not {"training", "optimizer"} <= checkpoint.content.keys():
        raise UserError(
            f"{checkpoint.path}: holds weights only. Resume from {LAST}, or use --from."
        )
    return checkpoint


def _announce(runner: Runner, cfg: Config, sets: list[DataSet]) -> None:
    lines = [f"Changed in the config: {line}" for line in cfg.get("changes", ())]
    for data in sets:
        labels = data.labels
        classes = cfg.data.classes
        if sets[1:]:
            classes = sorted(labels.classes_seen(), key=classes.index)
        lines.append(f"{labels.root}: {labels.format} labels; classes: {', '.join(classes)}")
        if is_rotated(cfg.model) and not data.rotated:
            lines.append("Its labels are upright, so they are compared with the boxes' envelopes.")
        lines += [*data.notes(), *map(str, data.splits.values())]
    if not is_recognizer(cfg.model):
        at_sea = ", ".join(metadata_in(cfg).sea_level_classes) or "no class"
        lines.append(f"On maps, {at_sea} will lie at sea level. data.at_sea_level changes that.")
    lines += [
        "Input: " + ", ".join(f"{key}={value}" for key, value in cfg.model_input.items() if value),
        f"{sum(p.numel() for p in runner.model.parameters()) / 1e6:.2f} M parameters, on "
        f"{get_device()} ({torch.get_num_threads()} threads) with {cfg.optim_wrapper.type}; "
        f"writing to {runner.work_dir}",
    ]
    for line in lines:
        runner.logger.info(line)


def _check_config_is_ours(path: Path) -> None:
    text = path.read_bytes() if path.exists() else None
    # A bare Runner writes the config again, without the header.
    if (
        text is not None
        and not text.startswith(_CONFIG_HEADER.encode())
        and b"\nfitted = " not in text
    ):
        raise UserError(f"{path}: the run's config would replace it. Give another --work-dir.")
