"""Complete a config's data loaders, so that mmengine can build them as they stand."""

from collections.abc import Mapping, Sequence
from typing import Any

from mmengine import Config
from mmengine.device import get_device
from mmengine.registry import DATASETS

from sar_aircraft.apis.config import set_fitted
from sar_aircraft.apis.data_sets import DataSet
from sar_aircraft.apis.fitting import takes_stacked_batches
from sar_aircraft.datasets.packed_crops import PackedCrops
from sar_aircraft.datasets.whole_images import WholeImages
from sar_aircraft.engine.device import usable_cores
from sar_aircraft.engine.pipelines import innermost_dataset, own_steps, type_name
from sar_aircraft.errors import UserError
from sar_aircraft.labels.splits import Split
from sar_aircraft.models.description import TEST_STEPS, nested_dicts, overview_from

_PLAIN_SAMPLERS = ("DefaultSampler", "InfiniteSampler", "SeededSampler")
_PIXEL_KEYS = (
    "scale",
    "scales",
    "img_scale",
    "crop_size",
    "size",
    "border",
    "target_size",
    "random_size_range",
)


def images_entry(
    cfg: Config, data: DataSet, split: str, held_out: Mapping[str, Split]
) -> dict[str, Any]:
    """The arguments of `ImageSet.from_config`."""
    left_out = data.splits["train"].left_out if split == "train" else ()
    optional = {"selection": dict(data.selection), "left_out": list(left_out)}
    return {
        "root": data.root,
        "split": split,
        "held_out": {name: [s.name for s in each.samples] for name, each in held_out.items()},
        "classes": list(cfg.data.classes),
        "model_input": dict(cfg.model_input),
        **data.reading,
        "rotated": data.rotated,
        "name": data.name,
        "index": data.index,
        "label_offset": data.label_offset,
    } | {key: value for key, value in optional.items() if value}


def complete_train_loader(cfg: Config, images: Sequence[dict[str, Any]]) -> None:
    """`images` has an `images_entry` for each data set."""
    loader = cfg.train_dataloader
    dataset = innermost_dataset(loader)
    dataset.images = _one_or_all(images)
    kind = DATASETS.module_dict[type_name(dataset)]
    if packs_crops := issubclass(kind, PackedCrops):
        dataset.update(cache_dir=cfg.work_dir, stacked=takes_stacked_batches(cfg.model))
        pixels = loader.pop("batch_pixels", None) or loader.batch_sampler.batch_pixels
        loader.batch_sampler = {"type": "CanvasBatchSampler", "batch_pixels": pixels}
        loader.setdefault("batch_size", None)
    elif any(entry["rotated"] for entry in images):
        raise UserError(f"{cfg.filename}: rotated boxes need the fast recipe's PackedCrops.")
    if issubclass(kind, WholeImages):
        dataset.cache_dir = cfg.get("work_dir")
    if getattr(kind, "makes_batches", False):
        loader.collate_fn = {"type": "already_collated"}
        if not packs_crops:
            loader.drop_last = True
    else:
        _choose_collate(loader, takes_stacked_batches(cfg.model))
        _resize_pipelines(cfg)
    sampler = loader.get("sampler") or {}
    if not sampler or type_name(sampler) in _PLAIN_SAMPLERS:
        loader.sampler = {"type": "SeededSampler", "shuffle": sampler.get("shuffle", True)}
    elif getattr(kind, "makes_batches", False) or dataset.get("plain_finish"):
        raise UserError(
            f"{cfg.filename}: {type_name(sampler)} works only on whole images, with one pipeline "
            "for all of the run. Use DefaultSampler."
        )
    _complete(cfg, "train_dataloader", images[0])


def complete_eval_loader(cfg: Config, name: str, images: Sequence[dict[str, Any]]) -> None:
    """`name` is `val_dataloader` or `test_dataloader`."""
    loader = cfg[name]
    loader.sampler = {"type": "DefaultSampler", "shuffle": False}
    loader.dataset.images = _one_or_all(images)  # `update` would merge it with an earlier run's.
    steps = loader.dataset.pipeline
    names = [*map(type_name, steps)]
    # A scan in tiles, as `detect` makes, would pass over the config's own steps.
    if own := own_steps(steps):
        if overview_from(cfg.model):
            raise UserError(
                f"{cfg.filename}: a model with overview_from is tested as `detect` runs it, "
                f"without {own[0]}. Remove one of the two."
            )
        cfg.model.test_cfg[TEST_STEPS] = own
    loader.dataset.update(test_mode=True, leave_large=not own)
    if "LoadAnnotations" not in names:  # Only metrics other than ours read these boxes.
        steps.insert(-1, {"type": "mmdet.LoadAnnotations", "with_bbox": True})
    if "LoadImageFromFile" not in names:  # mmdet's inferencers look for this step.
        steps.insert(0, {"type": "LoadImageFromFile", "color_type": "unchanged"})
    _complete(cfg, name, images[0])


def _one_or_all(images: Sequence[dict[str, Any]]) -> Any:
    return list(images) if images[1:] else images[0]


def _complete(cfg: Config, name: str, first: Mapping[str, Any]) -> None:
    loader, on_cpu = cfg[name], get_device() in ("cpu", "mps")  # Apple's GPU shares its memory.
    if (workers := loader.get("num_workers", 0)) == "auto":
        workers = 0 if on_cpu else 8  # On a CPU, workers only take cores from the network.
    set_fitted(cfg, f"{name}.num_workers", min(workers, usable_cores()))
    loader.persistent_workers = name == "train_dataloader" and bool(workers)
    if on_cpu or loader.get("pin_memory") is None:
        set_fitted(cfg, f"{name}.pin_memory", not on_cpu)
    for step in list(nested_dicts(loader.dataset)):
        if type_name(step) in ("LoadScene", "Letterbox"):
            step["model_input"] = dict(cfg.model_input)
        if type_name(step) == "LoadScene":
            step.update(pixel_values=first.get("pixel_values", "auto"), bands=first.get("bands"))


def _choose_collate(loader: Any, stacked: bool) -> None:
    collate = loader.get("collate_fn") or {"type": "pseudo_collate"}
    if stacked and type_name(collate) in ("yolov5_collate", "pseudo_collate"):
        collate = {**collate, "type": "yolo_collate"}
    elif not stacked and type_name(collate) in ("yolov5_collate", "yolo_collate"):
        # PP-YOLOE's own preprocessor takes mmyolo's targets with images of several sizes.
        collate = collate if collate.get("use_ms_training") else {"type": "pseudo_collate"}
    loader.collate_fn = {key: value for key, value in collate.items() if key != "_scope_"}


def _resize_pipelines(cfg: Config) -> None:
    """Each transform keeps its own copy of the image size. Make them follow `model_input.size`."""
    if not (size := cfg.model_input.size):
        return
    batch_augments = cfg.model.data_preprocessor.get("batch_augments")
    for step in nested_dicts([cfg.train_dataloader.dataset, batch_augments]):
        if "pipeline_size" in cfg and "type" in step:
            for key in step.keys() & _PIXEL_KEYS:
                step[key] = _scaled(
                    step[key], size / cfg.pipeline_size, 16 if key == "border" else 32
                )
        elif type_name(step) == "Mosaic":
            step["img_scale"] = (size, size)
        elif type_name(step) == "YOLOv5RandomAffine":
            step["border"] = (-size // 2, -size // 2)
    if "pipeline_size" in cfg:
        cfg.pipeline_size = size


def _scaled(pixels: Any, factor: float, stride: int) -> Any:
    """A multiple of `stride` stays one, as the network needs that of its input."""
    if isinstance(pixels, list | tuple):
        return type(pixels)(_scaled(each, factor, stride) for each in pixels)
    if not isinstance(pixels, int):
        return pixels
    unit = 1 if pixels % stride else stride
    return unit * round(pixels * factor / unit)
