"""Score a checkpoint on a split."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine import Config
from mmengine.evaluator import Evaluator

import sar_aircraft.registry  # noqa: F401
from sar_aircraft import shipped
from sar_aircraft.datasets.formats import read_labels
from sar_aircraft.datasets.source import Source
from sar_aircraft.datasets.splits import make_splits, split_to_score
from sar_aircraft.engine import run_folder
from sar_aircraft.engine.checkpoint import Checkpoint
from sar_aircraft.engine.config import apply_options
from sar_aircraft.engine.fitting import fit_to_checkpoint, lift_detection_limit
from sar_aircraft.engine.loaders import build_loader
from sar_aircraft.engine.metric import SplitMetric
from sar_aircraft.engine.runner import DetectorRunner, join_processes
from sar_aircraft.errors import UserError
from sar_aircraft.evaluation.report import METRICS_FILE, Report
from sar_aircraft.files import write_text_whole
from sar_aircraft.imagery.model_input import ModelInput


def evaluate(
    cfg: Config,
    model: str | Path,
    *,
    split_name: str | None = None,
    options: Mapping[str, Any] | None = None,
    out: Path | None = None,
    show_dir: Path | None = None,
    launcher: str = "none",
) -> tuple[Report, Path] | None:
    """The report and its folder, on the main process. `options` overrule the checkpoint's input."""
    if out and out.suffix.lower() != ".json":
        raise UserError(f"{out}: detections are written as COCO results; expected a .json name.")
    join_processes(launcher)
    checkpoint = Checkpoint.read(model)
    labels = read_labels(Path(cfg.data.root))
    checkpoint.require_classes(labels.classes_seen(), labels.root)
    fit_to_checkpoint(cfg, checkpoint)
    apply_options(cfg, options or {})
    split = split_to_score(make_splits(labels, cfg.data.split_seed), split_name)
    lift_detection_limit(cfg, split.samples)
    model_input = ModelInput(**cfg.model_input)
    source = Source(split.samples, checkpoint.classes, model_input, cfg.data.pixel_values)
    metric = SplitMetric(split, checkpoint.classes, checkpoint.threshold)

    given = cfg.get("work_dir")
    with run_folder.claim(
        Path(given) if given else _default_folder(checkpoint.path),
        (METRICS_FILE,),
        or_next=not given,
        advice="Give another --work-dir.",
    ) as folder:
        runner = DetectorRunner(
            cfg,
            folder,
            launcher,
            test_dataloader=build_loader(cfg.test_dataloader, source, folder),
            test_evaluator=Evaluator(metric),
            test_cfg={},
            default_hooks={"logger": cfg.default_hooks.logger},
        )
        for note in labels.shown_notes():
            runner.logger.info(note)
        checkpoint.load_weights(runner.network)
        runner.test()
        if (report := metric.report) is None:
            return None
        results = report.coco_results(labels.coco_category_ids.get(split.name, {}))
        write_text_whole(out or folder / "detections.json", json.dumps(results))
        report.save_pictures(show_dir or folder / "pictures", source.load, every=bool(show_dir))
        report.save(folder, {"checkpoint": str(model), "data": str(labels.root)})
    return report, folder


def _default_folder(checkpoint: Path) -> Path:
    if checkpoint.parent == Path(shipped.__file__).parent:
        return Path("work_dirs", checkpoint.stem, "test")
    return checkpoint.parent / "test"
