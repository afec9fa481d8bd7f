"""A data set with one item for each image, in any label format that we read."""

import random
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import sar_aircraft.compat  # noqa: F401  (A spawned loader worker imports this module first.)

# isort: split
import numpy as np
import torch
from mmdet.structures import DetDataSample
from mmengine.dataset import BaseDataset, Compose
from mmengine.registry import DATASETS

from sar_aircraft.datasets.decoded_images import DecodedImages
from sar_aircraft.datasets.image_set import ImageSet, balancing_repeats
from sar_aircraft.datasets.samplers.seeded import SampleRequest
from sar_aircraft.labels.label_set import Sample

_MOST_MODEL_PIXELS, _MOST_IMAGE_PIXELS = 2048**2, 4096**2
# Blocks differ in shape, and the memory that torch keeps for each shape adds up.
_MOST_BLOCK_PIXELS = 1280**2


@DATASETS.register_module()
class WholeImages(BaseDataset):
    """One item for each image, with or without objects, through a pipeline of transforms.

    Args:
        images: The split to read; see `ImageSet.from_config`. `prepare_config` fills it in.
            It may be a list, with one for each data set. In training, the smaller sets are then
            repeated, so that each gives about as many items as the largest.
        pipeline: The transforms. A `LoadImageFromFile` is passed over: it stands there for
            mmdet's inferencers, and `LoadScene` reads the file.
        plain_pipeline: The transforms for the end of a run, such as those without mosaic.
        plain_finish: The share of the run that takes `plain_pipeline`. Defaults to 0.
        leave_large: In test mode, do not read an image that is too large to go through the
            network whole, and mark its item `is_large`. `TiledValLoop` and `TiledTestLoop` scan
            those in tiles. Defaults to False.
        cache: Keep each image in `cache_dir` once `LoadScene` has decoded it. Defaults to True.
        cache_dir: `prepare_config` gives the work folder for training. Defaults to None, for no
            cache.
        **options: `BaseDataset`'s, such as `test_mode`, `indices` and `lazy_init`.
    """

    reads_image_set = True

    def __init__(
        self,
        images: ImageSet | Mapping[str, Any] | Sequence[ImageSet | Mapping[str, Any]],
        pipeline: Sequence[dict[str, Any]],
        plain_pipeline: Sequence[dict[str, Any]] = (),
        plain_finish: float = 0.0,
        leave_large: bool = False,
        cache: bool = True,
        cache_dir: str | Path | None = None,
        **options: Any,
    ) -> None:
        self._entries = list(images) if isinstance(images, Sequence) else [images]
        self.plain_finish, self.leave_large = plain_finish, leave_large
        self.decoded = DecodedImages(Path(cache_dir)) if cache and cache_dir else None
        first = self._entries[0]
        classes = first.classes if isinstance(first, ImageSet) else first["classes"]
        steps = [step for step in pipeline if step["type"] != "LoadImageFromFile"]
        self.plain_pipeline = Compose(plain_pipeline or steps)
        self._finishing = False
        super().__init__(
            metainfo={"classes": tuple(classes)}, pipeline=steps, serialize_data=False, **options
        )
        self._metainfo["palette"] = "random"

    @cached_property
    def sets(self) -> list[ImageSet]:
        return [*map(ImageSet.of, self._entries)]

    @property
    def images(self) -> ImageSet:
        """The first set."""
        return self.sets[0]

    def load_data_list(self) -> list[dict[str, Any]]:
        labels = {name: label for label, name in enumerate(self.images.classes)}
        sizes = [len(images.samples) for images in self.sets]
        repeats = [1] * len(sizes) if self.test_mode else balancing_repeats(sizes)
        items = []
        for position, images in enumerate(self.sets):
            items += repeats[position] * [
                {
                    "img_id": sum(sizes[:position]) + index,
                    "set_position": position,
                    "set_sample": index,
                    "img_path": str(sample.image),
                    "source": sample.source,
                    "width": sample.width,
                    "height": sample.height,
                    "instances": [
                        {"bbox": o.box, "bbox_label": labels[o.name], "ignore_flag": int(o.crowd)}
                        for o in sample.objects
                    ],
                }
                for index, sample in enumerate(images.samples)
            ]
        return items

    def get_data_info(self, idx: int) -> dict[str, Any]:
        """As `BaseDataset`'s, without its deep copy, which Mosaic would pay for four times."""
        self.full_init()
        info = self.data_list[idx]
        instances = [*map(dict, info["instances"])]
        return info | {"instances": instances, "sample_idx": idx % len(self.data_list)}

    def get_cat_ids(self, idx: int) -> list[int]:
        return [each["bbox_label"] for each in self.get_data_info(idx)["instances"]]

    def __getitem__(self, idx: int) -> dict[str, Any]:
        if isinstance(idx, SampleRequest):
            # OpenMMLab's transforms draw from the global generators.
            np.random.seed(idx.seed)  # noqa: NPY002
            random.seed(str(idx.seed))
            self._finishing = idx.progress >= 1 - self.plain_finish
        return super().__getitem__(int(idx))

    def prepare_data(self, idx: int) -> Any:
        info = self.get_data_info(idx)
        if not self.test_mode:
            pipeline = self.plain_pipeline if self._finishing else self.pipeline
            return pipeline(info | {"dataset": self})  # Mosaic draws its other images from it.
        images = self.sets[info["set_position"]]
        sample = images.samples[info["set_sample"]]
        if self.leave_large and self._is_large(sample):
            facts = {"is_large": True, "ori_shape": (sample.height, sample.width)}
            item = {"inputs": torch.empty(0), "data_samples": DetDataSample(metainfo=facts)}
        else:
            item = self.pipeline(dict(info))
        truth = sample.truth(images.classes, images.rotated)
        keys = "img_id", "img_path", "instances", "set_position", "set_sample"
        facts = {key: info[key] for key in keys} | {"set_name": images.name}
        # CenterNet's head asks where the image lies in its padding.
        item["data_samples"].set_metainfo(facts | {"ground_truth": truth, "border": (0, 0, 0, 0)})
        return item

    def _is_large(self, sample: Sample) -> bool:
        pixels = sample.width * sample.height
        factor = self.images.model_input.factor(sample.width, sample.height)
        most = _MOST_BLOCK_PIXELS if sample.block else _MOST_MODEL_PIXELS
        return pixels > _MOST_IMAGE_PIXELS or pixels * factor**2 > most
