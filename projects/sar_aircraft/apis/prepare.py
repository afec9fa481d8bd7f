"""A config and a data set become a complete mmengine config, which the stock Runner runs."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from mmengine import Config
from mmengine.dist import sync_random_seed

from sar_aircraft.apis import dataloaders, fitting, inheritance, runtime
from sar_aircraft.apis.config import apply_options, load_config, set_fitted
from sar_aircraft.apis.config_changes import noting_changes
from sar_aircraft.apis.data_sets import (
    DataSet,
    Roots,
    read_data_sets,
    require_rotated_labels,
    set_roots,
    with_new_splits,
)
from sar_aircraft.datasets.image_set import balancing_repeats, reading_once
from sar_aircraft.datasets.statistics import common_resolution, joint_coverage, measure_coverage
from sar_aircraft.engine.checkpoint import Checkpoint, read_plain, recognise_set, remembered_split
from sar_aircraft.errors import UserError
from sar_aircraft.imagery.model_input import ModelInput
from sar_aircraft.labels.joint_splits import shared_images, without_leaks
from sar_aircraft.labels.label_set import Sample
from sar_aircraft.labels.review import require_reviewed
from sar_aircraft.labels.splits import Split, fingerprint, own_splits, split_to_score
from sar_aircraft.metadata import Coverage
from sar_aircraft.models.description import (
    adopt_shape,
    buildable_form,
    is_recognizer,
    is_rotated,
    stored_form,
    without_pretrained_weights,
)
from sar_aircraft.recognition import training as recognition
from sar_aircraft.shipped import find_model

_TRAINING_KEYS = ("train_dataloader", "train_cfg", "optim_wrapper", "param_scheduler")


def prepare_config(
    config: str | Path | Config,
    data: Roots | None = None,
    *,
    work_dir: str | Path | None = None,
    resumed: Checkpoint | None = None,
) -> Config:
    """Fit a config to a data set: its classes, anchors, scale, splits and data loaders.

    It changes nothing that it is given and writes nothing. `Runner.from_cfg` runs the result.

    Args:
        config: One of our configs, or one of mmdet's or mmyolo's: a file or a `Config`.
        data: The data set's folder, or a list of several. Defaults to the config's `data.root`.
        work_dir: Where the run's files go. Defaults to the config's, or `work_dirs/NAME`.
        resumed: The checkpoint of the run that is to go on, whose choices are then kept.
    """
    with reading_once():
        return prepare_training(config, data, work_dir, resumed)[0]


def prepare_training(
    config: str | Path | Config,
    data: Roots | None,
    work_dir: str | Path | None,
    resumed: Checkpoint | None,
) -> tuple[Config, list[DataSet]]:
    """`prepare_config`, which here also gives the data sets with the splits that it made."""
    cfg = _loaded(config, data)
    runtime.check_length(cfg.train_cfg)
    folder = work_dir or cfg.get("work_dir") or default_work_dir(cfg)
    cfg.work_dir = None  # Our commands choose a folder anew when they are given the result.
    set_fitted(cfg, "work_dir", str(Path(folder).expanduser().absolute()))

    sets = training_sets(cfg, resumed.classes if resumed else ())
    with noting_changes(cfg):
        return cfg, _complete(cfg, sets, resumed)


def _complete(cfg: Config, sets: list[DataSet], resumed: Checkpoint | None) -> list[DataSet]:
    sets, start = (_fit_as_before(cfg, sets, resumed), None) if resumed else _fit_anew(cfg, sets)
    samples = _balanced_samples(sets)
    cfg.coverage = asdict(resumed.metadata.coverage if resumed else _coverage(cfg, sets, start))
    fitting.check_sea_level(cfg)
    inheritance.keep_hulls_taught(cfg)
    inheritance.stay_close(cfg, start, resumed)

    entries = [dataloaders.images_entry(cfg, each, "train", _drawn(each.splits)) for each in sets]
    dataloaders.complete_train_loader(cfg, entries)
    if is_recognizer(cfg.model):
        recognition.complete_dataset(cfg)
    else:
        fitting.lift_detection_limit(cfg, samples)
        held_out = [(s, s.splits["val"]) for s in sets if "val" in s.splits]
        _complete_stage(cfg, "val", held_out, cfg.metadata.get("threshold") or None)
        _complete_stage(cfg, "test", [(s, split_to_score(s.splits, None)) for s in sets])
    runtime.choose_precision(cfg)
    runtime.complete_schedule(cfg, len(samples))
    runtime.complete_hooks(cfg)
    runtime.complete_environment(cfg)
    cfg.model = buildable_form(cfg.model)
    return sets


def _coverage(cfg: Config, sets: Sequence[DataSet], start: Checkpoint | None) -> Coverage:
    model_input = ModelInput(**cfg.model_input)
    covered = [measure_coverage(s.splits["train"].samples, model_input, s.resolution) for s in sets]
    coverage, is_given = joint_coverage(covered), any(each.resolution for each in sets)
    return inheritance.widened(coverage, start, has_own_resolution=is_given) if start else coverage


def prepare_testing(
    config: Config,
    checkpoint: Checkpoint,
    data: DataSet,
    split: Split,
    work_dir: Path,
    options: Mapping[str, Any] | None = None,
) -> Config:
    """A config whose Runner scores a checkpoint's detector on some images of one data set."""
    cfg = fitted_to(config, checkpoint, options)
    cfg.update(work_dir=str(work_dir), coverage=asdict(checkpoint.metadata.coverage))
    cfg.update(dict.fromkeys(_TRAINING_KEYS), custom_hooks=None, load_from=None, resume=False)
    kept = {
        key: hook for key, hook in cfg.default_hooks.items() if key in ("logger", "channels_last")
    }
    cfg.default_hooks = kept | {"checkpoint": None}
    fitting.lift_detection_limit(cfg, split.samples)
    _complete_stage(cfg, "val", [])
    _complete_stage(cfg, "test", [(data, split)], checkpoint.metadata.threshold)
    cfg.test_dataloader.dataset.images.only = [sample.name for sample in split.samples]
    runtime.complete_environment(cfg)
    cfg.model = buildable_form(cfg.model)
    return cfg


def fitted_to(
    config: Config, checkpoint: Checkpoint, options: Mapping[str, Any] | None = None
) -> Config:
    """A config with a checkpoint's classes, anchors and input. `options` overrule those."""
    cfg = _loaded(config, None)
    fitting.fit_to_checkpoint(cfg, checkpoint)
    apply_options(cfg, options or {})
    without_pretrained_weights(cfg.model)
    return cfg


def default_work_dir(cfg: Config) -> Path:
    return Path("work_dirs", Path(cfg.filename or "run").stem)


def training_sets(cfg: Config, classes: Sequence[str] = ()) -> list[DataSet]:
    sets = read_data_sets(cfg, classes=classes)
    if is_rotated(cfg.model):
        require_rotated_labels(sets)
    return sets


def _loaded(config: str | Path | Config, data: Roots | None) -> Config:
    cfg = load_config(config)
    set_roots(cfg, data or cfg.data.root)
    cfg.model = stored_form(cfg.model)
    runtime.check_suppression(cfg)
    return cfg


def _drawn(splits: Mapping[str, Split]) -> dict[str, Split]:
    return {name: split for name, split in splits.items() if split.is_drawn}


def _balanced_samples(sets: Sequence[DataSet]) -> list[Sample]:
    """The training samples, repeated so that every set has about the same say."""
    parts = [each.splits["train"].samples for each in sets]
    repeats = balancing_repeats([*map(len, parts)])
    return [sample for part, times in zip(parts, repeats, strict=True) for sample in part * times]


def _fit_anew(cfg: Config, sets: Sequence[DataSet]) -> tuple[list[DataSet], Checkpoint | None]:
    """Also gives the checkpoint that the run starts from, if it is for the same objects."""
    content: dict[str, Any] = {}
    if cfg.get("load_from") and "://" not in cfg.load_from:
        cfg.load_from = str(find_model(cfg.load_from).absolute())
        content = read_plain(Path(cfg.load_from))
    earlier = content.get("meta") or {}
    if content:
        adopt_shape(cfg.model, earlier.get("model") or {})
    # What the starting weights have learnt from must not come to be scored.
    sets = _without_hold_out(cfg, sets) or with_new_splits(
        sets, cfg.data.split_seed, remembered_split(earlier)
    )
    _require_objects(sets)
    samples, labels = _balanced_samples(sets), [each.labels for each in sets]
    if cfg.randomness.get("seed") is None:
        cfg.randomness.seed = int(sync_random_seed())
    if is_recognizer(cfg.model):
        if scale := recognition.fit_to_data(cfg, labels[0], samples):
            set_fitted(cfg, "model_input.scale", scale)
        return sets, None
    classes = fitting.classes_to_learn(cfg, labels)
    start = (
        Checkpoint.of(content, Path(cfg.load_from)) if "sar_aircraft_format" in earlier else None
    )
    fitting.fit_channels(cfg, sets, start)
    if start and inheritance.continues(start, classes):
        inheritance.inherit(cfg, start, classes, sets[0].resolution or common_resolution(samples))
    else:
        start = None
    fitting.fit_to_data(cfg, classes, samples)
    fitting.fit_parts_together(cfg.model)
    fitting.set_number_of_sets(cfg.model, len(sets))
    return sets, start


def _fit_as_before(cfg: Config, sets: Sequence[DataSet], resumed: Checkpoint) -> list[DataSet]:
    coarse = {*(cfg.data.get("coarse") or ())}
    for each in sets:
        resumed.require_classes(each.labels.classes_seen() - coarse, each.labels.root)
    fitting.fit_to_checkpoint(cfg, resumed)
    sets = _without_hold_out(cfg, sets) or [
        replace(each, splits=resumed.splits_of(each.labels)) for each in sets
    ]
    _require_objects(sets)
    state = resumed.content["training"]
    if state["training_set"] != _fingerprint(sets):  # The run may have left some images out.
        pairs = shared_images([each.labels for each in sets])
        splits = without_leaks([each.splits for each in sets], pairs)
        sets = [replace(each, splits=own) for each, own in zip(sets, splits, strict=True)]
    # Names alone cannot show that two sets have changed places, which would swap their offsets.
    in_order = len(sets) == len(resumed.sets) and all(
        recognise_set(resumed.sets, each.splits["train"].samples) in (None, each.index)
        for each in sets
    )
    if state["training_set"] != _fingerprint(sets) or not in_order:
        roots = ", ".join(each.root for each in sets) + (", in that order" if sets[1:] else "")
        raise UserError(
            f"{resumed.path} was trained on other images than those of {roots}. "
            "Give the same --data, or start a new run from it with --from."
        )
    if state["optimizer"] != cfg.optim_wrapper.optimizer.type:
        raise UserError(
            f"{resumed.path} was trained with {state['optimizer']}, but the config has "
            f"{cfg.optim_wrapper.optimizer.type}. Start a new run from it with --from."
        )
    # The optimizer's state is stored by position, so its groups must be those that it had.
    if all(group.get("role") != "gate" for group in resumed.content["optimizer"]["param_groups"]):
        (cfg.optim_wrapper.get("paramwise_cfg") or {}).pop("gate_lr_mult", None)
    cfg.randomness.seed = resumed.content["meta"]["seed"]
    if cfg.train_cfg.get("minutes") is None:
        cfg.train_cfg.minutes = state["loop"]["minutes"]
    return sets


def _fingerprint(sets: Sequence[DataSet]) -> str:
    return fingerprint(sample for each in sets for sample in each.splits["train"].samples)


def _without_hold_out(cfg: Config, sets: Sequence[DataSet]) -> list[DataSet]:
    """The sets with a training split alone, if the config asks for that. Otherwise none."""
    whole = []
    for each in () if cfg.data.get("hold_out", True) else sets:
        require_reviewed(each.labels)
        train = Split("train", "none is held out", own_splits(each.labels).get("train", []))
        whole.append(replace(each, splits={"train": train}))
    return whole


def _require_objects(sets: Sequence[DataSet]) -> None:
    for data in sets:
        train = data.splits.get("train")
        if not train or all(found.crowd for sample in train.samples for found in sample.objects):
            cause = ", as another set holds its ground out" if train and train.left_out else ""
            raise UserError(
                f"{data.labels.root}: the training split has no labelled object to learn "
                f"from{cause}."
            )


def _complete_stage(
    cfg: Config, stage: str, scored: Sequence[tuple[DataSet, Split]], threshold: float | None = None
) -> None:
    """`stage` is `val` or `test`. mmengine wants its three keys all given, or all None."""
    if not scored or not cfg.get(f"{stage}_dataloader"):
        for key in ("dataloader", "evaluator", "cfg"):
            set_fitted(cfg, f"{stage}_{key}", None)
        return
    entries = []
    for data, split in scored:
        own = {n: each for n, each in _drawn(data.splits).items() if split.name in (n, "train")}
        entries.append(dataloaders.images_entry(cfg, data, split.name, own))
    dataloaders.complete_eval_loader(cfg, f"{stage}_dataloader", entries)
    runtime.complete_evaluator(cfg, stage, threshold)
