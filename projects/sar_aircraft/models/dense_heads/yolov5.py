import io
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any

from mmengine.registry import MODELS
from mmengine.structures import InstanceData
from mmyolo.models.dense_heads import YOLOv5Head
from torch import Tensor

from sar_aircraft.models.dense_heads.single_map import to_instances
from sar_aircraft.structures.boxes import Detections
from sar_aircraft.structures.nms import weighted_nms

_COCO_CLASSES = 80
_COCO_PIXELS = 640 * 640


@MODELS.register_module()
class BalancedYOLOv5Head(YOLOv5Head):
    """YOLOv5's head, whose loss weights follow the class count and input size that it meets.

    mmyolo's configs work these factors out when parsed, so they go stale on other data. Here a
    config's weights are those for 80 classes at 640 px. It takes `YOLOv5Head`'s arguments.

    Its NMS is weighted, as in the paper. It is mmyolo's if `test_cfg.box_voting` is False, or if
    `test_cfg.nms` asks for more than plain NMS.
    """

    @property
    def box_voting(self) -> bool:
        test_cfg = self.test_cfg or {}
        nms = {"type": "nms", **(test_cfg.get("nms") or {})}
        is_plain = nms["type"] == "nms" and nms.keys() == {"type", "iou_threshold"}
        return is_plain and test_cfg.get("box_voting", True)

    def special_init(self) -> None:
        # With one class mmyolo prints a notice, which would land in `info --json`'s output.
        with redirect_stdout(io.StringIO() if self.num_classes == 1 else sys.stdout):
            super().special_init()

    def forward(self, x: tuple[Tensor, ...]) -> tuple[list[Tensor], ...]:
        # Half precision is too coarse for box coordinates.
        return tuple([level.float() for level in output] for output in super().forward(x))

    def loss_by_feat(
        self,
        cls_scores: Sequence[Tensor],
        bbox_preds: Sequence[Tensor],
        objectnesses: Sequence[Tensor],
        targets: Tensor,
        metas: Sequence[dict[str, Any]],
    ) -> dict[str, Tensor]:
        objects = targets.clone()  # mmyolo writes into them.
        losses = super().loss_by_feat(cls_scores, bbox_preds, objectnesses, objects, metas)
        height, width = metas[0]["batch_input_shape"]
        losses["loss_cls"] *= self.num_classes / _COCO_CLASSES
        losses["loss_obj"] *= height * width / _COCO_PIXELS
        return losses

    def _bbox_post_process(
        self, results: InstanceData, cfg: Any, with_nms: bool = True, **options: Any
    ) -> InstanceData:
        if not (with_nms and self.box_voting):
            return super()._bbox_post_process(results, cfg, with_nms=with_nms, **options)
        results = super()._bbox_post_process(results, cfg, with_nms=False, **options)
        parts = (results.bboxes, results.scores, results.labels)
        found = weighted_nms(Detections(*(p.cpu().numpy() for p in parts)), cfg.nms.iou_threshold)
        return to_instances(found)[: cfg.max_per_img].to(results.bboxes.device)
