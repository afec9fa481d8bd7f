"""How an exported file carries its metadata and its screen."""

import base64
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zipfile import BadZipFile

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from sar_aircraft.errors import UserError
from sar_aircraft.metadata import ModelMetadata

if TYPE_CHECKING:
    import onnx

FORMAT_VERSION = 4
NOT_EXPORTABLE = (
    "cannot be exported, as it has two stages or decodes its boxes in a way of its own. "
    "Detect with --backend torch."
)
_KEY, _SCREEN_KEY = "sar_aircraft", "sar_aircraft_screen"
_METADATA_FIELD = 14  # ModelProto.metadata_props in onnx.proto.


def attach_metadata(graph: onnx.ModelProto, fields: dict[str, Any]) -> bytes:
    screens = [entry for entry in graph.metadata_props if entry.key == _SCREEN_KEY]
    del graph.metadata_props[:]
    graph.metadata_props.extend(screens)
    graph.metadata_props.add(key=_KEY, value=json.dumps({"version": FORMAT_VERSION, **fields}))
    return graph.SerializeToString()


def attach_screen(graph: onnx.ModelProto, screen: onnx.ModelProto) -> None:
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
        return ModelMetadata.of(fields)


def not_a_detector(path: Path) -> UserError:
    return UserError(f"{path}: is a recogniser. Give it to `recognize`, or as --recognizer.")
