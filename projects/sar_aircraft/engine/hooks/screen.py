"""Train the screen that lets `detect` skip empty ground, beside the detector."""

from collections import deque
from typing import Any

import cv2
import numpy as np
import torch
from mmengine.dist import master_only
from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from torch.nn.functional import binary_cross_entropy_with_logits

from sar_aircraft.datasets.image_cache import IGNORED
from sar_aircraft.evaluation.metric import to_detections
from sar_aircraft.imagery.overview import cells_of, overview_of
from sar_aircraft.models.description import overview_from
from sar_aircraft.models.screen import ScreenNetwork
from sar_aircraft.structures.boxes import box_sizes, ious

_LEARNING_RATE, _POSITIVE_WEIGHT = 0.01, 4.0
_REMEMBERED, _FEWEST_SCORES = 8000, 500
_FOUND_SCORE, _FOUND_IOU = 0.25, 0.3


@HOOKS.register_module()
class ScreenHook(Hook):
    """Trains a `ScreenNetwork` on the detector's batches, and stores it in each checkpoint.

    The screen's threshold is the lower of two. One loses `loss` of the objects that the detector
    finds in the validation images. The other loses four times that share of the objects in recent
    training crops, which are many more, and of which augmentation makes some too faint to find.

    Args:
        loss: The share of the objects that the screen may lose. Defaults to 0.0025.
        interval: It learns from one batch in this many. Defaults to 3.
        fewest_objects: A training set with fewer objects gets no screen, as it says too little
            of what will be missed. Defaults to 200.
    """

    def __init__(self, loss: float = 0.0025, interval: int = 3, fewest_objects: int = 200) -> None:
        self.loss, self.interval, self.fewest_objects = loss, interval, fewest_objects
        self._network: ScreenNetwork | None = None
        self._resumed: dict[str, Any] | None = None
        self._in_crops: deque[float] = deque(maxlen=_REMEMBERED)
        self._in_validation: list[float] = []

    @master_only
    def before_train(self, runner: Any) -> None:
        cache = runner.train_dataloader.dataset.cache
        if (cache.labels != IGNORED).sum() < self.fewest_objects:
            return
        # It stays on the processor, so that it never makes the loop wait for a GPU.
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(runner.seed)
            self._network = network = ScreenNetwork(cache.channels)
        self._optimizer = torch.optim.AdamW(network.parameters(), fused=True)
        if state := self._resumed:
            network.load_state_dict(state["network"])
            self._optimizer.load_state_dict(state["optimizer"])
            self._in_crops.extend(state["in_crops"])
            self._in_validation = state["in_validation"]

    def before_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None) -> None:
        if self._network is None or runner.iter % self.interval:
            return
        logits = self._network.train()(_overviews(data_batch["inputs"]))
        wanted = np.zeros(logits.shape, np.float32)
        for marks, scores, boxes in zip(wanted, logits.detach(), _boxes(data_batch), strict=True):
            self._in_crops.extend(passing_scores(scores.numpy(), boxes))
            # The middle of a box is sure to show its object, and a corner is not.
            for middle in boxes + np.tile(box_sizes(boxes), 2) * (0.25, 0.25, -0.25, -0.25):
                marks[cells_of(middle)] = 1
        weight = torch.tensor(_POSITIVE_WEIGHT)
        binary_cross_entropy_with_logits(
            logits, torch.from_numpy(wanted), pos_weight=weight
        ).backward()
        self._optimizer.param_groups[0]["lr"] = _LEARNING_RATE * (1 - runner.train_loop.progress)
        self._optimizer.step()
        self._optimizer.zero_grad()

    def before_val_epoch(self, runner: Any) -> None:
        self._in_validation = []

    @torch.no_grad()
    def after_val_iter(
        self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        if self._network is None:
            return
        for pixels, sample in zip(data_batch["inputs"], outputs, strict=True):
            if not pixels.numel():  # A large image, which was scanned in tiles.
                continue
            found, labelled = to_detections(sample.pred_instances), sample.ground_truth.boxes
            overlaps = ious(labelled[:, None], found.boxes[found.scores >= _FOUND_SCORE])
            boxes = labelled[(overlaps >= _FOUND_IOU).any(1)] * np.tile(sample.scale_factor, 2)
            if length := overview_from(runner.cfg.model):
                boxes = boxes[box_sizes(boxes).max(1) < length]  # The overview finds the others.
            logits = self._network.eval()(_overviews([pixels]))[0]
            self._in_validation += passing_scores(logits.numpy(), boxes)

    def before_save_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        if self._network is None:
            return
        weights = self._network.state_dict()
        checkpoint["training"]["screen"] = {
            "network": weights,
            "optimizer": self._optimizer.state_dict(),
            "in_crops": list(self._in_crops),
            "in_validation": self._in_validation,
        }
        if len(self._in_crops) >= _FEWEST_SCORES:
            threshold = min(
                float(np.quantile(scores, times * self.loss, method="lower"))
                for scores, times in ((self._in_crops, 4), (self._in_validation, 1))
                if scores
            )
            checkpoint["meta"]["screen"] = {"state_dict": dict(weights), "threshold": threshold}

    def after_load_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        self._resumed = checkpoint.get("training", {}).get("screen")


def passing_scores(logits: np.ndarray, boxes: np.ndarray) -> list[float]:
    """For each box, the highest threshold at which a window holds it and answers for it.

    A window holds at least the rectangle around the cells that pass and their neighbours.
    """
    beside, scores = cv2.dilate(logits, np.ones((3, 3), np.uint8)), []
    for box in boxes:
        if (cells := beside[cells_of(box)]).size:
            middle = cells[(len(cells) - 1) // 2, (cells.shape[1] - 1) // 2]
            scores.append(float(min(cells.max(0).min(), cells.max(1).min(), middle)))
    return scores


def _overviews(images: Any) -> torch.Tensor:
    arrays = [overview_of(image.permute(1, 2, 0).numpy()) for image in images]
    return torch.from_numpy(np.stack(arrays))


def _boxes(batch: dict[str, Any]) -> list[np.ndarray]:
    """For each canvas of a batch, in mmyolo's form or in mmdet's."""
    samples = batch["data_samples"]
    if isinstance(samples, list):
        return [sample.gt_instances.bboxes.numpy() for sample in samples]
    rows = samples["bboxes_labels"].numpy()
    return [rows[rows[:, 0] == index, 2:] for index in range(len(batch["inputs"]))]
