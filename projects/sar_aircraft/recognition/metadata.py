"""What naming types needs to know of a recogniser, and how its files carry that."""

import base64
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sar_aircraft.errors import UserError
from sar_aircraft.inference.onnx_file import read_fields, readable
from sar_aircraft.recognition.gallery import Gallery


@dataclass(frozen=True)
class RecognizerMetadata:
    side: int
    scale: float
    resolution: float | None
    gallery: Gallery
    size: dict[str, Any] = field(default_factory=dict)

    def info(self) -> dict[str, Any]:
        return self.size | {"classes": self.gallery.types, "model_input": {"scale": self.scale}}

    def fields(self) -> dict[str, Any]:
        return vars(self) | {"gallery": base64.b64encode(self.gallery.to_bytes()).decode()}


def read_recognizer_metadata(content: bytes, path: Path) -> RecognizerMetadata:
    if "gallery" not in (fields := read_fields(content, path)):
        raise not_a_recognizer(path)
    with readable(path):
        fields["gallery"] = Gallery.from_bytes(base64.b64decode(fields["gallery"]))
        return RecognizerMetadata(**fields)


def not_a_recognizer(path: Path) -> UserError:
    return UserError(f"{path}: is a detector. Give a recogniser here.")
