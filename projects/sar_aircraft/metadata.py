"""All that detection needs to know of a model. Checkpoints and exported files both carry it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from sar_aircraft.imagery.model_input import ModelInput
from sar_aircraft.labels.class_names import ship_classes

DEFAULT_THRESHOLD = 0.25
LARGE_TILE = 3072
"""The tile of a compact network, which is light and takes input of any size."""


@dataclass(frozen=True)
class Coverage:
    """What a model saw in training, which decides how a scene is scaled and tiled for it."""

    scale: float
    """Model pixels for an image pixel, typically."""
    largest_image: int
    """The longest side of any image, in image pixels."""
    largest_object: float
    """The longest side of any object, in model pixels."""
    resolution: float | None = None
    """Metres for an image pixel, where known."""


@dataclass(frozen=True)
class ModelMetadata:
    classes: tuple[str, ...]
    model_input: ModelInput
    coverage: Coverage
    threshold: float = DEFAULT_THRESHOLD
    """The score with the best F1 on the model's validation data."""
    at_sea_level: tuple[bool, ...] = ()
    """For each class, whether its objects lie at sea level. By default, ships do."""
    finest_resolution: float = 0
    """For a model of several resolutions, the metres a pixel to which finer scenes are reduced."""
    common_class: str = ""
    """If its types cannot be trusted, the one name that `detect` gives all objects."""
    notice: str = ""
    """What whoever detects with it should be told."""

    # The rest follows from the network, so a checkpoint leaves it to the config that it stores.
    iou_threshold: float = 0.7
    tile: int = 640
    """The side of the largest input that suits the network."""
    rotated: bool = False
    hulls: bool = False
    """Whether it gives each ship's own length, width and axis."""
    shared_score: bool = False
    """Whether its classes share one score, so that duplicates are merged across them."""
    box_voting: bool = True
    """Whether NMS averages each group of boxes, as the model's own head does."""
    overview_from: float = 0
    """The length in model pixels from which objects are sought in the overview too; 0 for never."""
    calibration: tuple[float, ...] = ()
    """The weights that turn the network's estimates of IoU into probabilities, if it has any."""
    precision: str = "float32"
    size: dict[str, Any] = field(default_factory=dict, compare=False)
    """Of the checkpoint that was exported: parameters and GFLOPs."""

    def __post_init__(self) -> None:
        ships = ship_classes(self.classes)
        levels = self.at_sea_level or (name in ships for name in self.classes)
        object.__setattr__(self, "at_sea_level", tuple(levels))

    @classmethod
    def of(cls, fields: Mapping[str, Any]) -> ModelMetadata:
        """From the plain data that `fields` gives."""
        parsed: dict[str, Any] = {
            "classes": tuple(fields["classes"]),
            "calibration": tuple(fields.get("calibration", ())),
            "model_input": ModelInput(**fields["model_input"]),
            "coverage": Coverage(**fields["coverage"]),
        }
        return cls(**{**fields, **parsed})

    def fields(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def sea_level_classes(self) -> list[str]:
        return [
            name for name, at_sea in zip(self.classes, self.at_sea_level, strict=True) if at_sea
        ]

    def info(self) -> dict[str, Any]:
        return self.size | {
            "classes": list(self.classes),
            "model_input": asdict(self.model_input),
            "threshold": self.threshold,
            "at_sea_level": self.sea_level_classes,
        }
