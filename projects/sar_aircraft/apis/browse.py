"""Draw training samples as the network gets them, after all augmentation."""

import tempfile
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
from mmdet.structures.bbox import get_box_tensor
from mmengine import Config, DefaultScope
from mmengine.runner import Runner

from sar_aircraft.apis.prepare import prepare_config
from sar_aircraft.datasets.chips import NO_LABEL
from sar_aircraft.engine.device import using_device
from sar_aircraft.errors import building
from sar_aircraft.evaluation.data_plots import TrainingSample, plot_training_samples

_ON_A_SHEET = 12


def browse(cfg: Config, folder: Path, count: int) -> list[Path]:
    """Draw the first samples that a run's loader gives, on sheets in `folder`. Gives the sheets."""
    with tempfile.TemporaryDirectory() as caches, using_device("cpu"):
        cfg = prepare_config(cfg, work_dir=caches)
        cfg.train_dataloader.update(num_workers=0, persistent_workers=False)
        with DefaultScope.overwrite_default_scope(cfg.default_scope):
            with building(f"{cfg.filename}: the training data loader"):
                loader = Runner.build_dataloader(cfg.train_dataloader, seed=cfg.randomness.seed)
            classes, sheets = loader.dataset.metainfo["classes"], list[Path]()
            samples = islice(chain.from_iterable(_unbatched(b, classes) for b in loader), count)
            while some := [*islice(samples, _ON_A_SHEET)]:
                sheets.append(folder / f"samples_{len(sheets) + 1}.jpg")
                plot_training_samples(some, classes, sheets[-1])
    return sheets


def _unbatched(batch: dict[str, Any], classes: Sequence[str]) -> Iterator[TrainingSample]:
    """From a recogniser's batch, from one in mmyolo's form, or from one in mmdet's."""
    targets, nothing = batch.get("data_samples"), np.zeros((0, 4))
    for index, image in enumerate(batch["inputs"]):
        if targets is None:
            label = batch["labels"][index, 0]
            name = "no type," if label == NO_LABEL else f"{classes[label]},"
            yield TrainingSample(image.numpy(), nothing, np.zeros(0, int), nothing, name)
            continue
        if isinstance(targets, dict):
            rows = targets["bboxes_labels"]
            is_own = rows[:, 0] == index
            shapes, labels = targets.get("rotated_bboxes", rows[:, 2:])[is_own], rows[is_own, 1]
            ignored = targets["ignored_bboxes"]
            ignored = ignored[ignored[:, 0] == index, 1:]
        else:
            learnt = targets[index].gt_instances
            shapes, labels = get_box_tensor(learnt.bboxes), learnt.labels
            ignored = get_box_tensor(targets[index].ignored_instances.bboxes)
        pixels = image.movedim(0, 2).numpy()
        yield TrainingSample(pixels, shapes.numpy(), labels.long().numpy(), ignored.numpy())
