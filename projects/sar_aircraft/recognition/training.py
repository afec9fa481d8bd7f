"""Fit a recogniser's config to its data."""

from collections.abc import Sequence

from mmengine import Config

from sar_aircraft.datasets.chips import label_pairs
from sar_aircraft.datasets.statistics import choose_chip_scale
from sar_aircraft.errors import UserError
from sar_aircraft.labels.class_names import canonical_name
from sar_aircraft.labels.label_set import LabelSet, Sample
from sar_aircraft.recognition.gallery import UNKNOWN


def fit_to_data(cfg: Config, labels: LabelSet, samples: Sequence[Sample]) -> float | None:
    """Set the types from the training samples. Gives the scale, if that was left to the data."""
    present = {found.name for sample in samples for found in sample.objects if not found.crowd}
    cfg.data.classes = [n for n in labels.classes() if n in present and n not in _coarse(cfg)]
    if len(cfg.data.classes) < 2 or UNKNOWN in cfg.data.classes:
        raise UserError(
            f"{labels.root}: a recogniser needs training chips of two types or more, none "
            f"called {UNKNOWN}; found {', '.join(cfg.data.classes) or 'none'}."
        )
    set_types(cfg)
    return choose_chip_scale(samples, cfg.model.side) if cfg.model_input.scale == "auto" else None


def set_types(cfg: Config) -> None:
    types, coarse = cfg.data.classes, _coarse(cfg)
    kinds = label_pairs(types, types, coarse)[:, 1].tolist()
    cfg.model.update(num_classes=len(types), kinds=kinds, coarse_classes=len(coarse))


def _coarse(cfg: Config) -> dict[str, list[str]]:
    listed = (cfg.data.coarse or {}).items()
    return {canonical_name(kind): [*map(canonical_name, types or ())] for kind, types in listed}


def complete_dataset(cfg: Config) -> None:
    coarse = _coarse(cfg)
    sets = {canonical_name(kind): root for kind, root in (cfg.data.coarse_sets or {}).items()}
    if unknown := sorted(sets.keys() - coarse.keys()):
        raise UserError(f"data.coarse_sets names {unknown[0]}, which is no key of data.coarse.")
    dataset = cfg.train_dataloader.dataset
    dataset.coarse, dataset.coarse_sets = coarse, sets
    dataset.update(side=cfg.model.side, fine_labels=cfg.data.fine_labels, seed=cfg.randomness.seed)
