"""From configs and peers' results to the tables."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine import Config
from mmengine.device import get_device

from sar_aircraft.apis import work_dir
from sar_aircraft.apis.comparison import workers
from sar_aircraft.apis.comparison.plan import Conditions, Run, load_configs, plan_runs
from sar_aircraft.apis.comparison.results_table import Entry, save_results_tables, save_table_by_set
from sar_aircraft.apis.comparison.speed import measure_costs
from sar_aircraft.apis.data_sets import (
    DataSet,
    file_for_set,
    read_data_sets,
    require_rotated_labels,
    with_new_splits,
)
from sar_aircraft.apis.fitting import classes_of
from sar_aircraft.datasets.audit.findings import seen_regions
from sar_aircraft.datasets.audit.links import group_numbers
from sar_aircraft.datasets.audit.search import find_links
from sar_aircraft.datasets.class_names import AIRCRAFT_TYPES
from sar_aircraft.datasets.labels import LabelSet, Sample
from sar_aircraft.datasets.splits import split_to_score
from sar_aircraft.engine.config import config_from
from sar_aircraft.engine.device import using_device
from sar_aircraft.errors import UserError
from sar_aircraft.evaluation.bootstrap import DRAWS, FEWEST_PLACES, draw_scores
from sar_aircraft.evaluation.peer_classes import as_text, require_likely_order
from sar_aircraft.evaluation.results import read_results
from sar_aircraft.evaluation.scores import Matches, confusion_matrix
from sar_aircraft.files import atomic_write_text, content_key
from sar_aircraft.models.description import is_rotated
from sar_aircraft.structures.boxes import Detections


class _Scorer:
    """Scores results files on the one split of a data set that all runs share."""

    def __init__(
        self, data: DataSet, classes: Sequence[str], trained: Sequence[Sample], split: str | None
    ) -> None:
        self.data, self.classes, self.trained = data, classes, trained
        self.split = split_to_score(data.splits, split)
        self._ids = data.labels.coco_category_ids.get(self.split.name, {})
        samples = self.split.samples
        self._truths = [sample.truth(classes, data.rotated) for sample in samples]
        self._seen = seen_regions(trained, samples, data.bands)
        self._groups = group_numbers(len(samples), find_links(samples))
        self.places = len({*self._groups[[not truth.crowd.all() for truth in self._truths]]})
        """The number of images with objects, where those that overlap count as one."""

    def read(
        self, file: Path, order: Sequence[str] = (), say: Callable[[str], None] = print
    ) -> list[Detections]:
        found, ids = read_results(file, self.split.samples, self.classes, self._ids, order)
        if ids and not order:
            counts = confusion_matrix(self._truths, found, len(self.classes), 0)[:-1, :-1]
            is_guess = not self.data.labels.declared_classes
            require_likely_order(ids, counts, self.classes, file, is_guess=is_guess)
        if ids:
            say(f"{file}: its category_id is read as {as_text(ids)}")
        return found

    def entry(
        self, name: str, found: Sequence[Sequence[Detections]], cost: Mapping[str, Any]
    ) -> Entry:
        """`found` is by seed, and then by image."""
        seeds = [Matches.of(self._truths, each, self.classes) for each in found]
        unseen = [matches.inside_and_outside(self._seen, 0)[1] for matches in seeds]
        scores = [matches.scores(0) for matches in seeds]
        return Entry(name, scores, unseen, draw_scores(seeds, self._groups), self.places, cost)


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
    scorers = _scorers(first, conditions, rotated or kinds.pop(), split)
    # Before the training, so that a faulty file costs no hours.
    others = {
        key: [
            scorer.entry(
                name, [scorer.read(file_for_set(f, key), peer_classes, say) for f in files], {}
            )
            for name, files in peers.items()
        ]
        for key, scorer in scorers.items()
    }
    with using_device(device), work_dir.claim(folder, (), or_next=False, advice=""):
        _require_same_data([scorer.data.labels for scorer in scorers.values()], folder)
        runs = plan_runs(configs, conditions.seeds, folder, split)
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
        done = {
            name: own
            for name in configs
            if (own := [run for run in runs if run.name == name and run not in faults])
        }
        trained = {name: (configs[name], own[0].checkpoint) for name, own in done.items()}
        entries, texts = {}, {}
        for key, scorer in scorers.items():
            entries[key] = [
                scorer.entry(name, [scorer.read(run.results(key)) for run in done[name]], cost)
                for name, cost in measure_costs(trained, scorer.data, scorer.split.samples).items()
            ] + others[key]
            if entries[key]:
                method = _method(first, scorer, entries[key][0])
                own_folder = folder / "sets" / key if key else folder
                texts[key] = save_results_tables(entries[key], method, own_folder)
        if len(texts) > 1:
            texts = {"Scores by set": save_table_by_set(entries, folder)} | texts
            report = "\n".join(f"# {title}\n\n{text}" for title, text in texts.items())
            atomic_write_text(folder / "report.md", report)
            say("\n" + report)
        elif texts:
            say("\n" + texts[""])
    return faults


def _scorers(
    cfg: Config | None, conditions: Conditions, rotated: bool, split: str | None
) -> dict[str, _Scorer]:
    """By the data set's name, which is empty if there is only one."""
    plain = {"root": conditions.data, "classes": AIRCRAFT_TYPES, "split_seed": 0}
    cfg = cfg or config_from({"data": plain}, None)
    sets = read_data_sets(cfg, rotated=rotated)
    if rotated:
        require_rotated_labels(sets)
    sets = with_new_splits(sets, cfg.data.split_seed)
    classes = classes_of([each.labels for each in sets], cfg.data.classes)
    trained = [s for each in sets if "train" in each.splits for s in each.splits["train"].samples]
    return {s.name * (len(sets) > 1): _Scorer(s, classes, trained, split) for s in sets}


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


def _method(cfg: Config | None, scorer: _Scorer, entry: Entry) -> str:
    objects, unseen = (int(np.sum(part[0].objects)) for part in (entry.seeds, entry.unseen))
    lines = [
        f"Scores on the {scorer.split}. {unseen} of its {objects} objects are unseen: no training "
        "image shows them.",
        f"± is the standard deviation over seeds. Intervals come from {DRAWS} resamplings of the "
        "images, and from the spread of the seeds where there are several.",
    ]
    if scorer.places < FEWEST_PLACES:
        lines[1] = (
            "± is the standard deviation over seeds. There are no intervals, as those take "
            f"{FEWEST_PLACES} images with objects that do not overlap, and it has {scorer.places}."
        )
    if cfg:
        minutes = cfg.train_cfg.get("minutes")
        budget = f"{minutes:g} minutes" if minutes else f"{cfg.train_cfg.get('max_epochs')} epochs"
        lines.append(
            f"Each run trained for {budget} on {len(scorer.trained)} images, and its last weights "
            f"are scored. FPS is for single images in float32 on PyTorch, on {get_device()} with "
            f"{torch.get_num_threads()} threads. GFLOPs are at the config's size, or at 640 px."
        )
    return "\n".join(lines)
