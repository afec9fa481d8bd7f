"""What detection needs to know of a model, and how an exported file carries it."""

import base64
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zipfile import BadZipFile

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from sar_aircraft.datasets.class_names import ship_classes
from sar_aircraft.errors import UserError
from sar_aircraft.imagery.coverage import Coverage
from sar_aircraft.imagery.model_input import ModelInput

if TYPE_CHECKING:
    import onnx

FORMAT_VERSION = 4
LARGE_TILE = 3072
"""The tile of a compact network, which is light and takes input of any size."""
NOT_EXPORTABLE = (
    "cannot be exported, as it has two stages or decodes its boxes in a way of its own. "
    "Detect with --backend torch."
)
_KEY, _SCREEN_KEY = "sar_aircraft", "sar_aircraft_screen"
_METADATA_FIELD = 14  # ModelProto.metadata_props in onnx.proto.


@dataclass(frozen=True)
class ModelMetadata:
    classes: tuple[str, ...]
    model_input: ModelInput
    coverage: Coverage
    threshold: float
    """The score with the best F1 on the model's validation data."""
    iou_threshold: float
    tile: int
    """The side of the largest input that suits the network."""
    precision: str = "float32"
    size: dict[str, Any] = field(default_factory=dict, compare=False)
    """Of the checkpoint that was exported: parameters and GFLOPs."""
    rotated: bool = False
    shared_score: bool = False
    """Whether its classes share one score, so that duplicates are merged across them."""
    notice: str = ""
    """What whoever detects with it should be told."""
    box_voting: bool = True
    """Whether NMS averages each group of boxes, as the model's own head does."""
    common_class: str = ""
    """If its types cannot be trusted, the one name that `detect` gives all objects."""
    finest_resolution: float = 0
    """For a model of several resolutions, the metres a pixel to which finer scenes are reduced."""
    overview_from: float = 0
    """The length in model pixels from which objects are sought in the overview too; 0 for never."""
    calibration: tuple[float, ...] = ()
    """The weights that turn the network's estimates of IoU into probabilities, if it has any."""
    hulls: bool = False
    """Whether it gives each ship's own length, width and axis."""
    at_sea_level: tuple[bool, ...] = ()
    """For each class, whether its objects lie at sea level. By default, ships do."""

    def __post_init__(self) -> None:
        ships = ship_classes(self.classes)
        levels = self.at_sea_level or (name in ships for name in self.classes)
        object.__setattr__(self, "at_sea_level", tuple(levels))

    def info(self) -> dict[str, Any]:
        described = {"classes": list(self.classes), "model_input": asdict(self.model_input)}
        return self.size | described | {"threshold": self.threshold}

    def fields(self) -> dict[str, Any]:
        return asdict(self)


def attach_metadata(graph: "onnx.ModelProto", fields: dict[str, Any]) -> bytes:
    screens = [entry for entry in graph.metadata_props if entry.key == _SCREEN_KEY]
    del graph.metadata_props[:]
    graph.metadata_props.extend(screens)
    graph.metadata_props.add(key=_KEY, value=json.dumps({"version": FORMAT_VERSION, **fields}))
    return graph.SerializeToString()


def attach_screen(graph: "onnx.ModelProto", screen: "onnx.ModelProto") -> None:
    """As a graph of its own in the metadata, so that any engine still runs the detector alone."""
    graph.metadata_props.add(key=_SCREEN_KEY, value=base64.b64encode(screen.SerializeToString()))


def read_screen(content: bytes) -> bytes:
    """The screen's ONNX graph, which is empty for a model that has none."""
    return base64.b64decode(_metadata(content).get(_SCREEN_KEY.encode(), b""))


def _metadata(content: bytes) -> dict[bytes, bytes]:
    """By protobuf alone: importing onnx would double the time that `detect` takes to start."""

    def fields_of(message: bytes) -> list[Any]:
        return list(UnknownFieldSet(Empty.FromString(message)))

    entries = (fields_of(f.data) for f in fields_of(content) if f.field_number == _METADATA_FIELD)
    return {entry[0].data: entry[-1].data for entry in entries if entry}


@contextmanager
def readable(path: Path) -> Iterator[None]:
    try:
        yield
    except (BadZipFile, DecodeError, KeyError, TypeError, ValueError) as error:
        raise UserError(
            f"{path}: damaged, or not written by `sar-aircraft export`. Export it again."
        ) from error


def read_fields(content: bytes, path: Path) -> dict[str, Any]:
    """The metadata of an exported detector or recogniser, as it is stored."""
    with readable(path):
        fields = json.loads(_metadata(content)[_KEY.encode()])
        if (version := fields.pop("version")) > FORMAT_VERSION:
            raise UserError(
                f"{path}: exported in format {version}; this release reads up to "
                f"{FORMAT_VERSION}. Upgrade sar-aircraft."
            )
    return fields


def read_metadata(content: bytes, path: Path) -> ModelMetadata:
    if "gallery" in (fields := read_fields(content, path)):
        raise not_a_detector(path)
    with readable(path):
        fields.update(
            classes=tuple(fields["classes"]),
            calibration=tuple(fields.get("calibration", ())),
            model_input=ModelInput(**fields["model_input"]),
            coverage=Coverage(**fields["coverage"]),
        )
        return ModelMetadata(**fields)


def not_a_detector(path: Path) -> UserError:
    return UserError(f"{path}: is a recogniser. Give it to `recognize`, or as --recognizer.")
