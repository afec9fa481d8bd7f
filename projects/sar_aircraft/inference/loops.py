"""Validation and test loops that scan a large image in tiles, as `detect` does.

For a model that also looks at an overview, they scan every image that way. They move what is found
by each data set's label offset, before any metric sees it.
"""

from typing import Any

import numpy as np
from mmengine.evaluator import Evaluator
from mmengine.registry import LOOPS
from mmengine.runner import TestLoop, ValLoop

from sar_aircraft.engine.hooks.metadata import metadata_in
from sar_aircraft.evaluation.metric import to_detections
from sar_aircraft.evaluation.scores import in_label_frame
from sar_aircraft.inference.augmented import AugmentedBackend
from sar_aircraft.inference.backends import Backend
from sar_aircraft.inference.detector import Detector
from sar_aircraft.inference.scoring import detect_sample
from sar_aircraft.inference.torch_model import PredictBackend, with_network
from sar_aircraft.models.dense_heads.single_map import SingleMapHead, to_instances
from sar_aircraft.models.description import dense_head_of, nested_dicts, overview_from, unwrapped
from sar_aircraft.structures.calibration import calibrated

_LARGEST_TILE = 1536


class _OffsetEvaluator(Evaluator):
    """Gives its metrics the detections as each image's data set would label them."""

    def __init__(self, loop: Any) -> None:
        super().__init__(loop.evaluator.metrics)
        self.dataset_meta, self._loop = loop.evaluator.dataset_meta, loop

    def process(self, data_samples: Any, data_batch: Any = None) -> None:
        runner = self._loop.runner
        head = dense_head_of(unwrapped(runner.model))
        for sample in (each for each in data_samples if "set_position" in each):
            images = self._loop.dataloader.dataset.sets[sample.set_position]
            offset = images.label_offset or np.zeros(2)
            if images.label_offset is None and isinstance(head, SingleMapHead):
                offset = head.offset_of(images.index) / runner.cfg.coverage.scale
            found = to_detections(sample.pred_instances)
            moved = in_label_frame(found, offset, sample.ori_shape[::-1], images.rotated)
            if moved is not found:
                sample.pred_instances = to_instances(moved)
        super().process(data_samples, data_batch)


def _run_iter(loop: Any, stage: str, run_whole: Any, idx: int, data_batch: Any) -> None:
    samples, tta = data_batch["data_samples"], getattr(loop, "tta", False)
    is_large = any(sample.get("is_large") for sample in samples)
    is_scanned = is_large or overview_from(loop.runner.cfg.model)
    if not (is_scanned or tta):
        run_whole(idx, data_batch)
        return
    runner, dataset = loop.runner, loop.dataloader.dataset
    runner.call_hook(f"before_{stage}_iter", batch_idx=idx, data_batch=data_batch)
    network, description = unwrapped(runner.model), runner.cfg.model
    metadata = with_network(metadata_in(runner.cfg), network, description)
    lowest = min(p.get("score_thr", 1) for p in nested_dicts(description.get("test_cfg")))
    backend: Backend = PredictBackend(network)
    detector = Detector(metadata, AugmentedBackend(backend, metadata) if tta else backend)
    for sample, pixels in zip(samples, data_batch["inputs"], strict=True):
        if not is_scanned:
            whole = detector.backend(pixels.movedim(0, 2).numpy(), lowest)
            whole = calibrated(whole, metadata.calibration).scaled(
                1 / np.array(sample.scale_factor)
            )
            sample.pred_instances = to_instances(whole.clipped(np.array(sample.ori_shape[::-1])))
            continue
        images = dataset.sets[sample.set_position]
        labelled, tile = images.samples[sample.set_sample], min(metadata.tile, _LARGEST_TILE)
        found = detect_sample(detector, labelled, lowest, tile=tile, every_type=True)
        sample.pred_instances = to_instances(found.detections)
    loop.evaluator.process(data_samples=samples, data_batch=data_batch)
    runner.call_hook(f"after_{stage}_iter", batch_idx=idx, data_batch=data_batch, outputs=samples)


@LOOPS.register_module()
class TiledValLoop(ValLoop):
    """`ValLoop`, with its arguments, for a `WholeImages` data set that leaves large images."""

    def __init__(self, runner: Any, dataloader: Any, evaluator: Any, fp16: bool = False) -> None:
        super().__init__(runner, dataloader, evaluator, fp16)
        self.evaluator = _OffsetEvaluator(self)

    def run_iter(self, idx: int, data_batch: Any) -> None:
        _run_iter(self, "val", super().run_iter, idx, data_batch)


@LOOPS.register_module()
class TiledTestLoop(TestLoop):
    """`TestLoop`, with its arguments, for a `WholeImages` data set that leaves large images.

    With `tta`, each image is searched in several views, as `AugmentedBackend` describes.
    """

    def __init__(
        self, runner: Any, dataloader: Any, evaluator: Any, fp16: bool = False, tta: bool = False
    ) -> None:
        self.tta = tta
        super().__init__(runner, dataloader, evaluator, fp16)
        self.evaluator = _OffsetEvaluator(self)

    def run_iter(self, idx: int, data_batch: Any) -> None:
        _run_iter(self, "test", super().run_iter, idx, data_batch)
