"""The runs of a comparison: each config with each seed, on one split and one budget."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from mmengine import Config

from sar_aircraft.apis.config import load_config
from sar_aircraft.apis.data_sets import Roots, roots_of, set_roots
from sar_aircraft.engine.config import config_from, config_text, find_config
from sar_aircraft.errors import UserError
from sar_aircraft.files import atomic_write_text
from sar_aircraft.labels.label_set import SPLITS
from sar_aircraft.models.description import is_recognizer


@dataclass(frozen=True)
class Run:
    name: str
    seed: int
    folder: Path
    split: str | None = None
    """To score on; by default the best held-out one."""
    fold: int | None = None

    def __str__(self) -> str:
        fold = "" if self.fold is None else f", fold {self.fold + 1}"
        return f"{self.name}, seed {self.seed}{fold}"

    @property
    def config(self) -> Path:
        return self.folder / "asked.py"

    @property
    def checkpoint(self) -> Path:
        return self.folder / "best.pth"

    @property
    def test_folder(self) -> Path:
        return self.folder / (self.split or "test")


@dataclass(frozen=True)
class Conditions:
    """What every run shares."""

    data: Roots
    seeds: Sequence[int]
    epochs: int | None
    minutes: float | None
    recipe: str | None
    """A config that gives everything but the model."""
    options: Mapping[str, Any]
    folds: int | None = None


def folds_of(conditions: Conditions, split: str | None) -> list[dict[str, Any] | None]:
    """The `data.fold` of each part of a comparison. Scoring on `val` leaves the test split out."""
    if not conditions.folds:
        return [None]
    if split == "test":
        raise UserError("--folds scores every image in turn, so it takes no --split test.")
    shared = {"count": conditions.folds, "pooled": [*SPLITS[: 2 if split else 3]]}
    return [{"index": index, **shared} for index in range(conditions.folds)]


def in_fold(cfg: Config, fold: Mapping[str, Any] | None) -> Config:
    entries = cfg.to_dict()
    entries["data"] |= {"fold": fold} if fold else {}
    return config_from(entries, cfg.filename)


def load_configs(names: Sequence[str], conditions: Conditions) -> dict[str, Config]:
    """By a short name. Only what the conditions leave free differs between them."""
    paths = [find_config(name).resolve().with_suffix("") for name in names]
    if len(set(paths)) < len(paths):
        raise UserError("A config is listed twice. To repeat one, give more --seeds.")
    shared = os.path.commonpath([path.parent for path in paths] or [Path()])
    stems_differ = len({path.name for path in paths}) == len(paths)
    configs = {
        path.name if stems_differ else "-".join(path.relative_to(shared).parts): _load(
            name, conditions
        )
        for name, path in zip(names, paths, strict=True)
    }
    _require_equal(configs, "data.split_seed", "--cfg-options data.split_seed=0")
    if len({is_recognizer(cfg.model) for cfg in configs.values()}) > 1:
        raise UserError("Some configs are detectors and some recognisers. Compare them apart.")
    _require_equal(configs, "train_cfg.minutes", "--minutes or --epochs")
    if not any(cfg.train_cfg.get("minutes") for cfg in configs.values()):
        _require_equal(configs, "train_cfg.max_epochs", "--epochs or --minutes")
    return configs


def _load(name: str, conditions: Conditions) -> Config:
    cfg = load_config(name, conditions.options, conditions.recipe)
    set_roots(cfg, conditions.data)
    set_roots(cfg, [Path(root).resolve() for root in roots_of(cfg)])
    if conditions.epochs is not None:
        cfg.train_cfg.update(max_epochs=conditions.epochs, minutes=None)
        cfg.train_cfg.pop("max_iters", None)
    if conditions.minutes is not None:
        cfg.train_cfg.minutes = conditions.minutes
    # Validating would take more of a slow model's minutes than of a quick one's.
    cfg.val_dataloader = None
    return cfg


def _require_equal(configs: Mapping[str, Config], key: str, remedy: str) -> None:
    section, _, entry = key.partition(".")
    values = {name: cfg[section].get(entry) for name, cfg in configs.items()}
    if len(set(values.values())) > 1:
        shown = ", ".join(f"{value} in {name}" for name, value in values.items())
        raise UserError(f"The configs differ in {key}: {shown}. Give {remedy}.")


def plan_runs(
    configs: Mapping[str, Config], conditions: Conditions, folder: Path, split: str | None = None
) -> list[Run]:
    """Write each run's config. Seed by seed, so that a comparison cut short is still a fair one."""
    texts, seeds = {}, dict.fromkeys(conditions.seeds)
    for seed, fold, name in product(seeds, folds_of(conditions, split), configs):
        settings = in_fold(configs[name], fold).to_dict()
        settings["randomness"]["seed"] = seed
        settings.pop("changes", None)
        own = f"seed{seed}-fold{fold['index'] + 1}" if fold else f"seed{seed}"
        run = Run(name, seed, folder.absolute() / name / own, split, fold and fold["index"])
        texts[run] = config_text(settings)
    for run, text in texts.items():
        if any(run.folder.glob("*.pth")) and (
            not run.config.exists() or run.config.read_text(encoding="utf-8") != text
        ):
            raise UserError(
                f"{run.folder}: was trained with other settings than those now asked for. "
                "Give another --work-dir, or remove that folder."
            )
    for run, text in texts.items():
        atomic_write_text(run.config, text)
    return list(texts)
