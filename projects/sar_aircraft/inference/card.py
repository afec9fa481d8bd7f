"""What detection needs to know of a model, and how an exported file carries it."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError

from sar_aircraft.errors import UserError
from sar_aircraft.imagery.coverage import Coverage
from sar_aircraft.imagery.model_input import ModelInput

FORMAT_VERSION = 1
_KEY = "sar_aircraft"


@dataclass(frozen=True)
class Card:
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

    def info(self) -> dict[str, Any]:
        described = {"classes": list(self.classes), "model_input": asdict(self.model_input)}
        return self.size | described | {"threshold": self.threshold}


def attach_card(graph: onnx.ModelProto, card: Card) -> bytes:
    text = json.dumps({"version": FORMAT_VERSION, **asdict(card)})
    onnx.helper.set_model_props(graph, {_KEY: text})
    return graph.SerializeToString()


def read_card(content: bytes, path: Path) -> Card:
    try:
        graph = onnx.load_model_from_string(content)
        fields = json.loads({entry.key: entry.value for entry in graph.metadata_props}[_KEY])
        if (version := fields.pop("version")) > FORMAT_VERSION:
            raise UserError(
                f"{path}: exported in format {version}; this release reads up to "
                f"{FORMAT_VERSION}. Upgrade sar-aircraft."
            )
        fields.update(
            classes=tuple(fields["classes"]),
            model_input=ModelInput(**fields["model_input"]),
            coverage=Coverage(**fields["coverage"]),
        )
        return Card(**fields)
    except (DecodeError, KeyError, TypeError, ValueError) as error:
        raise UserError(
            f"{path}: damaged, or not written by `sar-aircraft export`. Export it again."
        ) from error
