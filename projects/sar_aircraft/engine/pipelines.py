"""What a stock config's data loaders say about the images that its model takes."""

from collections.abc import Collection
from typing import Any

from mmengine import Config

from sar_aircraft.errors import UserError
from sar_aircraft.models.description import nested_dicts

USUAL_SIZE = 640
READING_STEPS = ("LoadImageFromFile", "LoadScene", "LoadAnnotations", "PackDetInputs")
RESIZING_STEPS = (
    *("Resize", "YOLOv5KeepRatioResize", "LetterResize", "FixScaleResize", "FixShapeResize"),
    *("ResizeShortestEdge", "Pad", "RandomCenterCropPad", "Letterbox"),
)


def type_name(entry: Any) -> str:
    """The type of a config entry, without its scope."""
    return str((entry or {}).get("type")).rpartition(".")[2]


def innermost_dataset(dataloader: Any) -> Any:
    """The entry of the data set that a loader reads, inside wrappers such as `RepeatDataset`."""
    entry = dataloader["dataset"]
    if "datasets" in entry:
        raise UserError("A ConcatDataset cannot be fitted to --data. Give one data set.")
    return innermost_dataset(entry) if "dataset" in entry else entry


def input_size(cfg: Config) -> int:
    """The shorter limit of the test pipeline's resizing, which is what a square image gets."""
    loader = cfg.get("test_dataloader") or cfg.get("val_dataloader") or cfg.train_dataloader
    scales = [step["scale"] for step in nested_dicts(loader["dataset"]) if step.get("scale")]
    if not scales:
        return USUAL_SIZE
    return scales[-1] if isinstance(scales[-1], int) else min(scales[-1])


def own_steps(pipeline: Any, usual: Collection[str] = ("Letterbox",)) -> list[str]:
    """A test pipeline's steps but for reading and the `usual` ones. `detect` cannot run them."""
    return [name for name in map(type_name, pipeline) if name not in (*READING_STEPS, *usual)]
