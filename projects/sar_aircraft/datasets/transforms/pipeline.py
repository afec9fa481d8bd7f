"""Steps for the data pipelines of OpenMMLab configs."""

from operator import mul
from pathlib import Path
from typing import Any

import numpy as np
from mmcv.transforms import BaseTransform
from mmengine.registry import TRANSFORMS

import sar_aircraft.compat  # noqa: F401
from sar_aircraft.datasets.transforms.paste import Paster
from sar_aircraft.imagery.model_input import GREY, ModelInput
from sar_aircraft.imagery.scene_ref import SceneRef


@TRANSFORMS.register_module()
class LoadScene(BaseTransform):
    """Read an image as its model takes it: radiometry, channels and filters. Colour is RGB.

    Args:
        model_input: The fields of a `ModelInput`. `prepare_config` fills in this argument and the
            next two.
        pixel_values: What the values are: `auto`, `amplitude`, `power`, `db` or `iq`.
        bands: The bands to read. Defaults to those that hold backscatter. An item of
            `WholeImages` brings its own set's `pixel_values` and `bands`, which overrule these.
        resize: Bring the image and its labels to `model_input.size` at once, so that the data
            set's cache holds the resized image. It suits a pipeline in which Mosaic or
            `Letterbox` would do so next. Defaults to False.
    """

    def __init__(
        self,
        model_input: dict[str, Any],
        pixel_values: str = "auto",
        bands: Any = None,
        resize: bool = False,
    ) -> None:
        self.model_input, self.reading = ModelInput(**model_input), (pixel_values, bands)
        self.resize = resize and bool(self.model_input.size)

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        if results.get("img_path"):
            source = Path(results["img_path"])
        else:  # An array from one of mmdet's inferencers, whose colour is BGR.
            source = results["img"][..., 2::-1] if results["img"].ndim == 3 else results["img"]
        scene = results.get("source") or SceneRef(source, *self.reading)
        resize = self.resize and "dataset" in results  # Only a training item names its data set.

        def decode() -> np.ndarray:
            image = self.model_input.load(scene)
            return self.model_input.resize(image) if resize else image

        if cache := getattr(results.get("dataset"), "decoded", None):
            # A killed run may have left its cache, so the key says which file this is.
            file = results["img_path"], Path(results["img_path"]).stat().st_mtime_ns
            part = [results[key] for key in ("img_id", "width", "height")]
            image = cache.get(
                repr((file, part, scene.values, scene.bands, self.model_input, resize)), decode
            )
        else:
            image = decode()
        results.update(img=image, img_shape=image.shape[:2], ori_shape=image.shape[:2])
        if resize:
            factors = 2 * (image.shape[1] / results["width"], image.shape[0] / results["height"])
            results["instances"] = [
                each | {"bbox": tuple(map(mul, each["bbox"], factors, strict=True))}
                for each in results["instances"]
            ]
        return results


@TRANSFORMS.register_module()
class Letterbox(BaseTransform):
    """Resize by the model's size or scale, keeping the shape, and pad to a multiple of 32.

    Padding goes below and to the right only: mmdet's heads cannot undo any other.

    Args:
        model_input: The fields of a `ModelInput`. `prepare_config` fills it in.
        square: Pad to a square instead. Defaults to False.
        least: The least side after padding. Defaults to 64, as in `detect`.
    """

    def __init__(self, model_input: dict[str, Any], square: bool = False, least: int = 64) -> None:
        self.model_input, self.square, self.least = ModelInput(**model_input), square, least

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        old_height, old_width = results["img"].shape[:2]
        model_input = self.model_input
        image = model_input.resize(results["img"])
        height, width = image.shape[:2]
        factors = (width / old_width, height / old_height)
        side = max(height, width)
        extra = (side - height, side - width) if self.square else (-height % 32, -width % 32)
        extra = (max(extra[0], self.least - height), max(extra[1], self.least - width))
        padding = [(0, extra[0]), (0, extra[1]), (0, 0)][: image.ndim]
        image = np.pad(image, padding, constant_values=model_input.padding)
        results.update(img=image, img_shape=(height, width), scale_factor=factors)
        if "gt_bboxes" in results:
            results["gt_bboxes"].rescale_(factors)
            results["gt_bboxes"].clip_((height, width))
            results["img_shape"] = image.shape[:2]  # A flip after this mirrors the padding too.
        return results


@TRANSFORMS.register_module()
class PasteChips(BaseTransform):
    """Paste typed chips into a scene, anew each time. It goes between `LoadScene` and
    `LoadAnnotations`.

    Args:
        chips: A folder of class folders, or a data set with boxes.
        **settings: `Paster`'s.
    """

    def __init__(self, chips: str, **settings: Any) -> None:
        self.paster = Paster.read(chips, **settings)

    def transform(self, results: dict[str, Any]) -> dict[str, Any]:
        dataset = results["dataset"]
        source = dataset.sets[results["set_position"]]
        # Chips are pasted at the scene's own scale, even if `LoadScene` has resized it.
        instances = dataset.get_data_info(results["sample_idx"])["instances"]
        taken = np.array([each["bbox"] for each in instances]).reshape(-1, 4)
        rng = np.random.default_rng(np.random.randint(2**31))  # noqa: NPY002
        image, added = self.paster.paste(GREY.load(results["source"]), taken, rng)
        more = [
            {
                "bbox": found.box,
                "bbox_label": source.classes.index(found.name),
                "ignore_flag": False,
            }
            for found in added
        ]
        shapes = dict.fromkeys(("img_shape", "ori_shape"), image.shape[:2])
        return (
            results
            | shapes
            | {"img": source.model_input.from_grey(image), "instances": instances + more}
        )
