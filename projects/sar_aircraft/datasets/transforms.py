from pathlib import Path
from typing import Any

import numpy as np
from mmcv.transforms import BaseTransform
from mmyolo.registry import TRANSFORMS

import sar_aircraft.compat  # noqa: F401


@TRANSFORMS.register_module()
class LoadScene(BaseTransform):
    """Read an image as its model takes it: radiometry, channels and filters. Colour is RGB."""

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        image = results["dataset"].source.load(Path(results["img_path"]))
        results.update(img=image, img_shape=image.shape[:2], ori_shape=image.shape[:2])
        return results


@TRANSFORMS.register_module()
class Letterbox(BaseTransform):
    """Resize by the model's size or scale, keeping shape; pad to a multiple of 32 or to a square.

    Padding goes below and to the right only: mmdet's heads cannot undo any other.
    """

    def __init__(self, square: bool = False) -> None:
        self.square = square

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        old_height, old_width = results["img"].shape[:2]
        model_input = results["dataset"].source.model_input
        image = model_input.resize(results["img"])
        height, width = image.shape[:2]
        factors = (width / old_width, height / old_height)
        side = max(height, width)
        extra = (side - height, side - width) if self.square else (-height % 32, -width % 32)
        padding = [(0, extra[0]), (0, extra[1]), (0, 0)][: image.ndim]
        image = np.pad(image, padding, constant_values=model_input.padding)
        results.update(img=image, img_shape=(height, width), scale_factor=factors)
        if "gt_bboxes" in results:
            results["gt_bboxes"].rescale_(factors)
            results["gt_bboxes"].clip_((height, width))
            results["img_shape"] = image.shape[:2]  # A flip after this mirrors the padding too.
        return results
