"""Score a checkpoint on a split."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from mmengine import Config
from mmengine.device import get_device
from mmengine.dist import is_main_process

from sar_aircraft import shipped
from sar_aircraft.apis import work_dir
from sar_aircraft.apis.data_sets import DataSet, file_for_set, read_data_sets
from sar_aircraft.apis.launch import build_runner
from sar_aircraft.apis.prepare import fitted_to, prepare_testing
from sar_aircraft.apis.typed_detection import TypedDetector
from sar_aircraft.datasets.image_set import reading_once
from sar_aircraft.engine.checkpoint import OFFSET_KEY, Checkpoint
from sar_aircraft.engine.config import config_from
from sar_aircraft.engine.device import reporting_out_of_memory, using_device
from sar_aircraft.engine.distributed import join_processes
from sar_aircraft.engine.stock_checkpoint import is_stock, read_checkpoint
from sar_aircraft.errors import UserError
from sar_aircraft.evaluation.pictures import save_pictures
from sar_aircraft.evaluation.report import METRICS_FILE, Report, SetReports, Unscored
from sar_aircraft.evaluation.results import coco_results, write_types
from sar_aircraft.inference.augmented import ZOOMS
from sar_aircraft.labels.audit.findings import seen_regions
from sar_aircraft.labels.label_set import Sample
from sar_aircraft.labels.splits import Split, given_splits, narrowed, split_to_score
from sar_aircraft.models.description import build_model, is_recognizer, is_rotated, unwrapped
from sar_aircraft.outputs import require_replaceable, write_output
from sar_aircraft.recognition.recognizer import Recognizer
from sar_aircraft.recognition.report import TypeReport
from sar_aircraft.recognition.testing import report_on

Outcome = Report | SetReports | TypeReport | Unscored


def evaluate(
    cfg: Config,
    model: str | Path,
    *,
    split_name: str | None = None,
    options: Mapping[str, Any] | None = None,
    out: Path | None = None,
    overwrite: bool = False,
    show_dir: Path | None = None,
    only: Path | None = None,
    audit: bool = True,
    tta: bool = False,
    recognizer: Recognizer | None = None,
    launcher: str = "none",
    device: str = "auto",
) -> tuple[Outcome, Path] | None:
    """Score a checkpoint, and write its figures and plots. Only the main process gets a result.

    Each of several data sets is scored alone, and its files go into a folder of its name.

    Args:
        cfg: The config that the checkpoint was trained with, from `load_config`.
        model: A checkpoint, or a shipped model's name.
        split_name: `train`, `val` or `test`. Defaults to the best split that was held out.
        options: Config values that overrule the checkpoint's, such as its input size.
        out: Where the COCO results go. Defaults to detections.json in the results' folder.
            With several data sets, each set's name is added to the file's name.
        overwrite: Replace `out` even if it is not our own untouched output.
        show_dir: Draw every image, into this folder.
        only: A file that lists the images to score.
        audit: Also score the objects that training images show, and the others, apart.
        tta: Search each image at three sizes, with and without a flip, and fuse the boxes.
        recognizer: Gives each box its type. The detector's own classes then do not matter.
        launcher: mmengine's, for testing in several processes.
        device: `cpu`, `cuda`, `cuda:N` or `mps`. Defaults to `auto`: CUDA if any, else the CPU.
    """
    if is_recognizer(cfg.model) and (out or show_dir or recognizer or tta):
        raise UserError(
            "--out, --show-dir, --tta and --recognizer are for detectors. Use "
            "`sar-aircraft recognize`."
        )
    if recognizer and launcher != "none":
        raise UserError("--recognizer runs in one process. Give no --launcher.")
    if tta:
        loop = {**(cfg.get("test_cfg") or {}), "tta": True}
        cfg = config_from(cfg.to_dict() | {"test_cfg": loop}, cfg.filename)
    if recognizer and (cfg.get("test_cfg") or {}).get("tta"):
        raise UserError("--recognizer scores what `detect` reports, which has no --tta.")
    if out and out.suffix.lower() != ".json":
        raise UserError(f"{out}: detections are written as COCO results; expected a .json name.")
    if out:
        require_replaceable(out, overwrite=overwrite)
    checkpoint = read_checkpoint(model, cfg)
    with using_device(device, launcher), reading_once():
        join_processes(launcher)
        fitted, sets = _read_sets(cfg, checkpoint, options, own_classes=not recognizer)
        typed = None
        if recognizer:
            typed = TypedDetector(fitted, options or {}, checkpoint, recognizer, sets)
        if only and sets[1:]:
            raise UserError("--only lists the images of one data set. Give that set to --data.")
        splits = [_split_of(each, split_name, only, named=len(sets) > 1) for each in sets]
        trained = _trained_on(checkpoint, sets) if audit else []
        given = cfg.get("work_dir")
        with work_dir.claim(
            Path(given) if given else _default_folder(checkpoint.path),
            (METRICS_FILE,),
            or_next=not given,
            advice="Give another --work-dir.",
        ) as folder:
            places = [
                _places(folder, out, show_dir, each.name if sets[1:] else "", overwrite)
                for each in sets
            ]
            outcomes: dict[str, Any] = {}
            for data, split, place in zip(sets, splits, places, strict=True):
                is_audited = trained and split.name not in data.labels.withheld
                seen = seen_regions(trained, split.samples) if is_audited else None
                if is_main_process():
                    for note in data.notes():
                        print(note)
                outcome: Outcome | None = None
                if not is_recognizer(cfg.model):
                    outcome = _test_detector(
                        cfg, options, launcher, checkpoint, typed, data, split, seen, place
                    )
                elif is_main_process():
                    checkpoint.load_weights(network := build_model(fitted.model, cfg.filename))
                    outcome = report_on(fitted, checkpoint, network.to(get_device()), split, seen)
                    write_types(place.folder, outcome.types, outcome.probabilities)
                if isinstance(outcome, Report | TypeReport):
                    provenance = {"checkpoint": str(model), "data": str(data.labels.root)}
                    outcome.save(place.folder, provenance)
                outcomes[data.name] = outcome
            if not is_main_process():
                return None
            if not sets[1:]:
                return outcomes[sets[0].name], folder
            reports = SetReports(outcomes)
            reports.save(folder, {"checkpoint": str(model), "data": [s.root for s in sets]})
    return reports, folder


class _Places(NamedTuple):
    folder: Path
    results: Path
    overwrite: bool
    pictures: Path
    draws_all: bool


def _places(
    folder: Path, out: Path | None, show_dir: Path | None, name: str, overwrite: bool
) -> _Places:
    """Where one set's files go. `name` is empty if it is the only set."""
    results = file_for_set(out, name) if out else folder / name / "detections.json"
    require_replaceable(results, overwrite=overwrite)
    pictures = show_dir / name if show_dir else folder / name / "pictures"
    return _Places(folder / name, results, overwrite, pictures, bool(show_dir))


def _read_sets(
    cfg: Config, checkpoint: Checkpoint, options: Mapping[str, Any] | None, *, own_classes: bool
) -> tuple[Config, list[DataSet]]:
    """The config fitted to the checkpoint, and the data sets with the splits that they had."""
    sets = read_data_sets(cfg, classes=checkpoint.classes)
    for each in sets if own_classes else ():
        needed = each.labels.classes_seen() - {*(cfg.data.get("coarse") or ())}
        checkpoint.require_classes(needed, each.labels.root)
    fitted = fitted_to(cfg, checkpoint, options)
    if is_stock(checkpoint):  # A split that we drew now would hold images that it has learnt.
        return fitted, [replace(each, splits=given_splits(each.labels)) for each in sets]
    seed = fitted.data.split_seed
    return fitted, [replace(s, splits=checkpoint.splits_of(s.labels, seed)) for s in sets]


def _split_of(data: DataSet, name: str | None, only: Path | None, *, named: bool) -> Split:
    try:
        split = split_to_score(data.splits, name)
    except UserError as error:
        raise UserError(f"{data.root}: {error}" if named else str(error)) from error
    return narrowed(split, only) if only else split


def _trained_on(checkpoint: Checkpoint, sets: Sequence[DataSet]) -> list[Sample]:
    """The training images of all the sets, as one set may repeat another's."""
    trained = []
    for each in sets:
        own = checkpoint.trained_on(each.labels)
        if not own and "train" in each.splits:  # The files were saved anew, or it is another set.
            own = each.splits["train"].samples
        trained += own
    return trained


def _with_offset(data: DataSet, checkpoint: Checkpoint) -> tuple[DataSet, tuple[str, ...]]:
    """The set with the label offset to score with, and a line that says which that is."""
    offset, origin = data.label_offset, "given by data.label_offset"
    if offset is None:
        offset, origin = checkpoint.label_offset(data.labels).tolist(), "learnt for this set"
        if OFFSET_KEY not in checkpoint.content["state_dict"]:
            return replace(data, label_offset=offset), ()
    note = (
        f"Boxes were moved by the label offset {origin}: ({offset[0]:+.2f}, {offset[1]:+.2f}) px."
    )
    if data.label_offset is None and checkpoint.set_index(data.labels) is None:
        note = "No label offset was applied, as the model was not trained on this set."
    return replace(data, label_offset=offset), (note,)


def _test_detector(
    cfg: Config,
    options: Mapping[str, Any] | None,
    launcher: str,
    checkpoint: Checkpoint,
    typed: TypedDetector | None,
    data: DataSet,
    split: Split,
    seen: Sequence[np.ndarray] | None,
    place: _Places,
) -> Report | Unscored | None:
    """Detect in one set's split, and write the results and the pictures."""
    data, notes = _with_offset(data, checkpoint)
    if is_rotated(cfg.model) and not data.rotated:
        notes += ("The labels are upright, so the envelopes of the rotated boxes are scored.",)
    if is_stock(checkpoint):
        notes += (checkpoint.metadata.notice,)
    if (cfg.get("test_cfg") or {}).get("tta"):
        zooms = ", ".join(f"{zoom:g}" for zoom in sorted(ZOOMS))
        notes += (f"TTA, in place of any tta_pipeline: zooms of {zooms}, each also flipped.",)
    if typed:
        report, images = typed.report_on(data, split, seen)
    else:
        prepared = prepare_testing(cfg, checkpoint, data, split, place.folder, options)
        runner = build_runner(prepared, launcher)
        checkpoint.load_weights(unwrapped(runner.model))
        with reporting_out_of_memory("Give --device cpu, or test smaller images."):
            runner.test()
        if not is_main_process():
            return None
        images = runner.test_dataloader.dataset.images
        found = runner.test_evaluator.metrics[0].found
        report = Report.of(split, images, found, checkpoint.metadata.threshold, seen)
        report = report.with_detected(checkpoint.metadata.common_class)
    ids = data.labels.coco_category_ids.get(split.name, {})
    with write_output(place.results, overwrite=place.overwrite) as scratch:
        records = coco_results(split.samples, report.found, images.classes, ids)
        scratch.write_text(json.dumps(records), encoding="utf-8")
    if split.name in data.labels.withheld:
        return Unscored(split, place.results, data.splits.get("val"))
    panels = {"Prediction": report.reported}
    save_pictures(images, panels, split.name, place.pictures, every=place.draws_all)
    return replace(report, notes=(*notes, *report.notes))


def _default_folder(checkpoint: Path) -> Path:
    if checkpoint.parent == Path(shipped.__file__).parent:
        return Path("work_dirs", checkpoint.stem, "test")
    return checkpoint.parent / "test"
