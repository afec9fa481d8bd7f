"""From configs and peers' results to the tables."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import product
from pathlib import Path

import numpy as np
import torch
from mmengine import Config
from mmengine.device import get_device

from sar_aircraft.apis import work_dir
from sar_aircraft.apis.comparison import workers
from sar_aircraft.apis.comparison.plan import (
    Conditions,
    Run,
    folds_of,
    in_fold,
    load_configs,
    plan_runs,
)
from sar_aircraft.apis.comparison.results_table import save_results_tables, save_table_by_set
from sar_aircraft.apis.comparison.scoring import DetectionScorer, Entry, Part, Scorer, TypeScorer
from sar_aircraft.apis.comparison.speed import measure_costs
from sar_aircraft.apis.data_sets import (
    file_for_set,
    read_data_sets,
    require_rotated_labels,
    with_new_splits,
)
from sar_aircraft.apis.fitting import classes_of
from sar_aircraft.datasets.image_set import ImageSet, reading_once
from sar_aircraft.datasets.statistics import choose_channels
from sar_aircraft.engine.config import config_from
from sar_aircraft.engine.device import using_device
from sar_aircraft.errors import UserError
from sar_aircraft.evaluation.bootstrap import DRAWS, FEWEST_PLACES
from sar_aircraft.evaluation.pictures import save_pictures
from sar_aircraft.evaluation.tables import as_csv
from sar_aircraft.files import atomic_write_text, content_key
from sar_aircraft.imagery.model_input import ModelInput
from sar_aircraft.labels.class_names import AIRCRAFT_TYPES
from sar_aircraft.labels.label_set import LabelSet
from sar_aircraft.labels.splits import split_to_score
from sar_aircraft.models.description import is_recognizer, is_rotated


def compare(
    names: Sequence[str],
    peers: Mapping[str, Sequence[Path]],
    conditions: Conditions,
    folder: Path,
    *,
    peer_classes: Sequence[str] = (),
    split: str | None = None,
    rotated: bool = False,
    jobs: int = 1,
    ray: str | None = None,
    device: str = "auto",
    say: Callable[[str], None] = print,
) -> dict[Run, str]:
    """Do the runs that are not yet done, and write the tables. Gives why any run failed."""
    if ray and device not in ("auto", "cpu"):
        raise UserError(f"--device {device}: Ray chooses each run's GPU. Give auto or cpu.")
    configs = load_configs(names, conditions)
    for name, cfg in configs.items():
        for line in cfg.get("changes", ()):
            say(f"Changed in {name}: {line}")
    kinds = {is_rotated(cfg.model) for cfg in configs.values()} or {rotated}
    if len(kinds) > 1:
        raise UserError(
            "Some configs give rotated boxes and some upright ones. Compare them apart."
        )
    first = next(iter(configs.values()), None)
    scorers = _scorers(configs, conditions, rotated or kinds.pop(), split)
    if peers and first and is_recognizer(first.model):
        raise UserError("--peer takes a detector's results, and these configs are recognisers.")
    # Before the training, so that a faulty file costs no hours.
    others: dict[str, list[Entry]] = {key: [] for key in scorers}
    for (key, scorer), (name, files) in product(scorers.items(), peers.items()):
        assert isinstance(scorer, DetectionScorer)
        found = [scorer.read_peer(file_for_set(file, key), peer_classes, say) for file in files]
        others[key].append(scorer.entry(name, found, {}))
    with using_device(device), work_dir.claim(folder, (), or_next=False, advice=""):
        _require_same_data([scorer.data.labels for scorer in scorers.values()], folder)
        runs = plan_runs(configs, conditions, folder, split)
        waiting = [run for run in runs if not workers.is_done(run)]
        say(f"{len(waiting)} of {len(runs)} runs to do. Each has its output.log under {folder}.")
        ended = (
            workers.run_on_ray(waiting, jobs, ray, device)
            if ray and waiting
            else workers.run_here(waiting, jobs, device)
        )
        faults = {}
        for number, (run, fault) in enumerate(ended, 1):
            say(f"[{number}/{len(waiting)}] {run}: {f'failed: {fault}' if fault else 'done'}")
            if fault:
                faults[run] = fault
        done = _whole_seeds(runs, faults)
        trained = {name: (configs[name], seeds[0][0].checkpoint) for name, seeds in done.items()}
        entries: dict[str, list[Entry]] = {}
        texts = {}
        for key, scorer in scorers.items():
            entries[key] = []
            for name, cost in measure_costs(trained, scorer.data, scorer.samples).items():
                folders = ([run.test_folder / key for run in seed] for seed in done[name])
                entries[key].append(scorer.entry(name, [*map(scorer.read_runs, folders)], cost))
            entries[key] += others[key]
            if entries[key]:
                texts[key] = _save(
                    first, scorer, entries[key], folder / "sets" / key if key else folder
                )
        if len(texts) > 1:
            texts = {"Scores by set": save_table_by_set(entries, folder)} | texts
            report = "\n".join(f"# {title}\n\n{text}" for title, text in texts.items())
            atomic_write_text(folder / "report.md", report)
            say("\n" + report)
        elif texts:
            say("\n" + texts[""])
    return faults


def _whole_seeds(runs: Sequence[Run], failed: Collection[Run]) -> dict[str, list[list[Run]]]:
    """For each model, the runs of each seed that has all its folds."""
    by_seed: dict[tuple[str, int], list[Run]] = defaultdict(list)
    for run in runs:
        by_seed[run.name, run.seed].append(run)
    whole: dict[str, list[list[Run]]] = {run.name: [] for run in runs}
    for (name, _), own in by_seed.items():
        if not any(run in failed for run in own):
            whole[name].append(own)
    return {name: seeds for name, seeds in whole.items() if seeds}


def _scorers(
    configs: Mapping[str, Config], conditions: Conditions, rotated: bool, split: str | None
) -> dict[str, Scorer]:
    """By the data set's name, which is empty if there is only one."""
    plain = {"root": conditions.data, "classes": AIRCRAFT_TYPES, "split_seed": 0}
    cfg, *rest = configs.values() or [config_from({"data": plain}, None)]
    by_fold = []
    with reading_once():
        for fold in folds_of(conditions, split):
            sets = read_data_sets(in_fold(cfg, fold), rotated=rotated)
            by_fold.append(with_new_splits(sets, cfg.data.split_seed))
        if rotated:
            require_rotated_labels(sets)
        for other in rest:
            theirs = read_data_sets(in_fold(other, fold), rotated=rotated)
            if [each.labels.splits for each in theirs] != [each.labels.splits for each in sets]:
                raise UserError(
                    f"{other.filename} and {cfg.filename} select different images or classes. "
                    "Give them the same, or --cfg-options data.loaders=None."
                )
    classes = classes_of([each.labels for each in sets], cfg.data.classes)
    kind: type[Scorer] = DetectionScorer
    if is_recognizer(cfg.get("model", {})):
        kind, coarse = TypeScorer, cfg.data.get("coarse") or ()
        classes = [name for name in classes if name not in coarse]
    scorers = {}
    for index, data in enumerate(by_fold[0]):
        parts = [
            Part(
                split_to_score(sets[index].splits, split),
                [
                    s
                    for each in sets
                    if "train" in each.splits
                    for s in each.splits["train"].samples
                ],
            )
            for sets in by_fold
        ]
        scorers[data.name if sets[1:] else ""] = kind(data, classes, parts)
    return scorers


def _save(cfg: Config | None, scorer: Scorer, entries: Sequence[Entry], folder: Path) -> str:
    """One data set's tables and pictures. Gives the tables as Markdown."""
    if scorer.parts[1:]:
        folds = enumerate((part.split.samples for part in scorer.parts), 1)
        rows = dict.fromkeys((s.scene_name, fold) for fold, samples in folds for s in samples)
        atomic_write_text(folder / "images_by_fold.csv", as_csv([("image", "fold"), *rows]))
    if panels := {entry.name: entry.reported for entry in entries if entry.reported}:
        shown = ModelInput(choose_channels(scorer.samples), scale=1)
        images = ImageSet(scorer.samples, tuple(scorer.classes), shown, scorer.data.rotated)
        save_pictures(images, panels, scorer.parts[0].split.name, folder / "pictures")
    return save_results_tables(entries, _method(cfg, scorer, entries[0]), folder)


def _require_same_data(sets: Sequence[LabelSet], folder: Path) -> None:
    digest = hashlib.sha256()
    for split, samples in (item for labels in sets for item in sorted(labels.splits.items())):
        for sample in samples:
            names = [found.name for found in sample.objects]
            digest.update(f"{split} {content_key(sample.image)} {names}".encode())
            digest.update(sample.boxes.tobytes())
    path = folder / "data.sha256"
    if path.exists() and path.read_text() != digest.hexdigest() and any(folder.glob("*/*/*.pth")):
        raise UserError(
            f"{folder}: its runs were trained on other images or labels than "
            f"{' with '.join(str(each.root) for each in sets)} has now. Give another --work-dir."
        )
    atomic_write_text(path, digest.hexdigest())


def _method(cfg: Config | None, scorer: Scorer, entry: Entry) -> str:
    objects, unseen = entry.seeds[0]["objects"].values()
    scored = str(scorer.parts[0].split)
    if scorer.parts[1:]:
        scored = f"{len(scorer.samples)} images of {len(scorer.parts)} folds, pooled"
    lines = [
        f"Scores on the {scored}. {unseen} of the {objects} objects are unseen: no training "
        "image shows them.",
        f"± is the standard deviation over seeds. Intervals come from {DRAWS} resamplings of the "
        "images, and from the spread of the seeds where there are several.",
    ]
    if scorer.places < FEWEST_PLACES:
        lines[1] = (
            "± is the standard deviation over seeds. There are no intervals, as those take "
            f"{FEWEST_PLACES} images with objects that do not overlap, and it has {scorer.places}."
        )
    if entry.curves:
        lines.append(
            "P, R, errors and pictures are at the score that gives each run its best F1 on these "
            "images. AP by size is AP50-95, with COCO's limits of 32 x 32 and 96 x 96 px."
        )
    if cfg:
        minutes = cfg.train_cfg.get("minutes")
        budget = f"{minutes:g} minutes" if minutes else f"{cfg.train_cfg.get('max_epochs')} epochs"
        images = round(np.mean([len(part.trained) for part in scorer.parts]))
        lines.append(f"Each run trained for {budget} on {images} images; its last weights count.")
    if cfg and entry.curves:
        lines.append(
            f"FPS is for single images in float32 on PyTorch, on {get_device()} with "
            f"{torch.get_num_threads()} threads. GFLOPs are at the config's size, or at 640 px."
        )
    return "\n".join(lines)
