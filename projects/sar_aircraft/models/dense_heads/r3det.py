from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from mmengine.registry import MODELS
from torch import Tensor, nn
from torchvision.ops import sigmoid_focal_loss

from sar_aircraft.models.dense_heads.single_map import (
    INITIAL_LOGIT,
    SingleMapHead,
    Targets,
    at_cell_centres,
    predictor,
)
from sar_aircraft.models.layers.conv import RepConv
from sar_aircraft.models.layers.sampling import FeatureRefining
from sar_aircraft.models.task_modules.assigners import assign_by_iou


class Stage(NamedTuple):
    """Each by (batch, row, column, prior)."""

    priors: Tensor
    logits: Tensor
    boxes: Tensor


def moved(priors: Tensor, deltas: Tensor) -> Tensor:
    """Shifts are along and across a prior, in its own sides, so they mean the same at any angle."""
    cx, cy, width, height, angle = priors.unbind(-1)
    along, across, longer, wider, turn = deltas.clamp(-4, 4).unbind(-1)
    along, across, cos, sin = along * width, across * height, angle.cos(), angle.sin()
    centre = (cx + along * cos - across * sin, cy + along * sin + across * cos)
    return torch.stack([*centre, width * longer.exp(), height * wider.exp(), angle + turn], -1)


@MODELS.register_module()
class R3DetHead(SingleMapHead):
    """R3Det's head (Yang et al. 2021): rotated anchors, then stages that refine their boxes.

    Args:
        in_channels: The channels of the feature map.
        anchor_sizes: The anchors' (w, h) in pixels.
        loss_bbox: The box loss, on rotated boxes in cells.
        angles: The number of headings at which each anchor stands. Defaults to 6.
        refine: For each refining stage, the score from which a cell's features are refined. The
            scores must rise. Defaults to no stage.
        small_relief: How much less IoU a small object needs to match a prior. Defaults to 0.
        **options: `SingleMapHead`'s. `train_cfg.ious` gives each stage's matching IoU.
    """

    rotated = True

    def __init__(
        self,
        in_channels: int,
        anchor_sizes: Sequence[Sequence[float]],
        loss_bbox: dict[str, Any],
        angles: int = 6,
        refine: Sequence[float] = (),
        small_relief: float = 0.0,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        if sorted(refine) != list(refine) or len(self.train_cfg["ious"]) <= len(refine):
            raise ValueError("`refine` must rise, and train_cfg.ious needs a value for each stage")
        self.small_relief, self.loss_bbox = small_relief, MODELS.build(loss_bbox)
        anchors = [
            (0, 0, width / self.stride, height / self.stride, torch.pi * (turn / angles - 0.5))
            for width, height in anchor_sizes
            for turn in range(angles)
        ]
        self.anchors: Tensor
        self.register_buffer("anchors", torch.tensor(anchors), persistent=False)
        priors = [len(anchors), *(1 for _ in refine)]
        self.refiners = nn.ModuleList(FeatureRefining(in_channels, score) for score in refine)
        self.towers = nn.ModuleList(RepConv(in_channels, in_channels) for _ in priors)
        self.classify = nn.ModuleList(
            predictor(in_channels, count * self.num_classes, INITIAL_LOGIT) for count in priors
        )
        self.regress = nn.ModuleList(predictor(in_channels, count * 5) for count in priors)

    def forward(self, levels: Sequence[Tensor]) -> list[Stage]:
        x = levels[0]
        priors = at_cell_centres(self.anchors.expand(x.shape[0], *x.shape[2:], -1, -1))
        stages: list[Stage] = []
        for index, tower in enumerate(self.towers):
            if stages:
                logits, best = (part.detach() for part in _best_of_each_cell(stages[-1]))
                x = self.refiners[index - 1](x, best, logits.amax(-1).sigmoid())
                priors = best.unsqueeze(3)
            features = tower(x).permute(0, 2, 3, 1).float()
            with torch.autocast(features.device.type, enabled=False):
                logits = self.classify[index](features).unflatten(3, (-1, self.num_classes))
                deltas = self.regress[index](features).unflatten(3, (-1, 5))
            stages.append(Stage(priors, logits, moved(priors, deltas)))
        return stages

    def decode(self, levels: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        logits, boxes = _best_of_each_cell(self(levels)[-1])
        return logits.flatten(1, 2).sigmoid(), self.in_pixels(boxes.flatten(1, 2))

    def loss(self, levels: Sequence[Tensor], batch: dict[str, Any]) -> dict[str, Tensor]:
        stages = self(levels)
        targets = self.targets(batch, stages[0].logits.shape[:3])
        pairs = [
            self._stage_loss(stage, targets, least)
            for stage, least in zip(stages, self.train_cfg["ious"], strict=False)
        ]
        of_class, of_box = (torch.stack(losses).sum() for losses in zip(*pairs, strict=True))
        return {"loss_cls": of_class, "loss_bbox": of_box}

    def _stage_loss(self, stage: Stage, targets: Targets, least: float) -> tuple[Tensor, Tensor]:
        positive, doubtful = assign_by_iou(
            stage.priors,
            targets.images,
            targets.boxes,
            least - self.small_relief * targets.is_small,
            self.train_cfg["margin"],
            self.train_cfg["radius"],
        )
        counted = targets.counted.flatten().repeat_interleave(stage.priors.shape[3])
        is_positive = positive.mask(len(counted))
        counted = (counted & ~doubtful) | is_positive
        logits = stage.logits.flatten(0, 3)
        wanted = positive.class_targets(targets.labels[positive.objects], logits)
        focal = (sigmoid_focal_loss(logits, wanted) * counted[:, None]).sum()
        box_loss, _ = self.loss_bbox(
            stage.boxes.flatten(0, 3).index_select(0, positive.cells),
            targets.boxes.index_select(0, positive.objects),
            positive.weight * targets.weights[positive.objects],
            reduction_override="sum",
        )
        positives = positive.quality.sum().clamp(min=1)
        return focal / positives, box_loss / max(len(targets.boxes), 1)


def _best_of_each_cell(stage: Stage) -> tuple[Tensor, Tensor]:
    best = stage.logits.amax(-1).argmax(-1)[..., None, None]
    logits, boxes = (
        part.gather(3, best.expand(-1, -1, -1, 1, part.shape[-1])).squeeze(3)
        for part in (stage.logits, stage.boxes)
    )
    return logits, boxes
