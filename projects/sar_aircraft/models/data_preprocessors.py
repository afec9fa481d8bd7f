"""Hand a head the named targets that mmyolo's six columns have no place for."""

from typing import Any

from mmengine.registry import MODELS
from mmyolo.models import YOLOv5DetDataPreprocessor


@MODELS.register_module()
class ExtraTargetsDataPreprocessor(YOLOv5DetDataPreprocessor):
    """mmyolo's preprocessor, with its arguments, which also passes these fields of a batch on:

    - `ignored_bboxes`: rows of (image, x1, y1, x2, y2) that are neither object nor background.
      They stay on the host, where the masks are drawn.
    - `affines`: for each row of `bboxes_labels`, the 2x2 matrix of its crop's augmentation.
    - `sets`: for each such row, the number of its data set.
    - `rotated_bboxes`: for each such row, (cx, cy, w, h, angle).
    - `hulls`: for each such row, the true (length, width, angle), or zeros where unknown.
    """

    def forward(self, data: dict[str, Any], training: bool = False) -> dict[str, Any]:
        batch = super().forward(data, training)
        if training:
            given, passed = data["data_samples"], batch["data_samples"]
            extra = given.keys() - passed.keys() - {"ignored_bboxes"}
            passed |= self.cast_data({key: given[key] for key in extra})
            if (ignored := given.get("ignored_bboxes")) is not None:
                y, x = (batch["inputs"].shape[i] / data["inputs"].shape[i] for i in (2, 3))
                passed["ignored_bboxes"] = ignored * ignored.new_tensor([1, x, y, x, y])
        return batch
