"""Hard-negative mining for the fast recipe."""

from typing import Any

import numpy as np
import torch
from mmengine.dist import all_gather_object, get_rank
from mmengine.hooks import Hook
from mmengine.registry import HOOKS

from sar_aircraft.evaluation.metric import to_detections
from sar_aircraft.models.description import blank_sample, unwrapped
from sar_aircraft.structures.boxes import box_sizes, covered

_MOST_OVERLAP_WITH_LABELS = 0.3


@HOOKS.register_module()
class HardNegativeMiningHook(Hook):
    """After each epoch, looks for false alarms in the training images, for `PackedCrops` to show.

    With several processes, each searches other windows, and they pool what they find.

    Args:
        effort: The number of windows to search for each canvas trained on. Defaults to 0.15.
        begin: The share of the run that passes before mining starts. Defaults to 0.1.
        min_score: The score from which a detection counts as a false alarm. Defaults to 0.15.
        capacity: The number of false alarms to remember, newest first. Defaults to 1000.
        min_length: False alarms under this many pixels are passed over. Ship sets leave many such
            boats unlabelled, and a speck on bare land looks just like one. Defaults to 0.
    """

    def __init__(
        self,
        effort: float = 0.15,
        begin: float = 0.1,
        min_score: float = 0.15,
        capacity: int = 1000,
        min_length: float = 0,
    ) -> None:
        self.effort, self.begin, self.min_score, self.capacity = effort, begin, min_score, capacity
        self.min_length = min_length

    def after_train_epoch(self, runner: Any) -> None:
        if not self.begin <= runner.train_loop.progress < 1:
            return
        loader, network = runner.train_dataloader, unwrapped(runner.model).eval()
        crops = loader.dataset
        rng = np.random.default_rng([runner.seed, runner.epoch, get_rank()])
        negatives = [np.zeros((0, 5))]
        for _ in range(round(self.effort * len(loader))):
            pixels, targets, windows = crops.plain_windows(rng, loader.batch_sampler.batch_size)
            batch = {"inputs": pixels, "data_samples": [blank_sample(*p.shape[1:]) for p in pixels]}
            with torch.no_grad(), runner.optim_wrapper.optim_context(network):
                results = network.test_step(batch)
            for index, (result, (image, x, y)) in enumerate(zip(results, windows, strict=True)):
                found = to_detections(result.pred_instances)
                is_long = box_sizes(found.boxes).max(1) >= self.min_length
                boxes = found.boxes[is_long & (found.scores >= self.min_score)]
                labelled = targets.boxes[targets.canvases == index]
                alarms = boxes[covered(boxes[:, None], labelled).sum(1) < _MOST_OVERLAP_WITH_LABELS]
                negatives.append(np.insert(alarms + (x, y, x, y), 0, image, axis=1))
        pooled = all_gather_object(np.concatenate(negatives))
        crops.hard_negatives = np.concatenate([crops.hard_negatives, *pooled])[-self.capacity :]

    def before_save_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        negatives = runner.train_dataloader.dataset.hard_negatives
        checkpoint["training"]["hard_spots"] = torch.tensor(negatives)

    def after_load_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        if (negatives := checkpoint.get("training", {}).get("hard_spots")) is not None:
            runner.train_dataloader.dataset.hard_negatives = negatives.cpu().numpy()
