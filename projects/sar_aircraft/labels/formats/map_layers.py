"""The layers of a label file from a map, with their attributes as a GIS user typed them."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from sar_aircraft.errors import UserError
from sar_aircraft.geo import vectors
from sar_aircraft.labels.formats.samples import image_fault
from sar_aircraft.labels.problems import Place

CANDIDATES, REVIEWED = "candidates", "reviewed"
"""Layers of a GeoPackage from `detect`, and members of a GeoJSON file, as `FOOTPRINTS` is."""


@dataclass(frozen=True)
class Layer:
    path: Path
    name: str
    shapes: np.ndarray
    """In longitude and latitude. A feature with no geometry has None."""
    columns: dict[str, list[Any]]
    """By their names in lower case."""

    def __len__(self) -> int:
        return len(self.shapes)

    @property
    def place(self) -> Place:
        return Place(self.path, part=f"layer {self.name}" * (self.name != self.path.stem))

    def place_of(self, index: int) -> Place:
        parts = self.place.part, f"feature {index + 1}"
        return Place(self.path, part=", ".join(filter(None, parts)))

    def texts(self, column: str) -> list[str]:
        """A column's values as text. An empty cell and a missing column give empty text."""
        if not (values := self.columns.get(column)):
            return [""] * len(self)
        return [each.strip() if isinstance(each, str) else _as_text(each) for each in values]

    def numbers(self, *columns: str) -> np.ndarray:
        """(features, columns), with NaN for whatever is no number."""
        values = [self.columns.get(column) or [np.nan] * len(self) for column in columns]
        with suppress(TypeError, ValueError):
            return np.array(values, float).reshape(len(columns), len(self)).T
        return np.array([[*map(_as_number, column)] for column in values]).T


def read_layers(path: Path) -> Iterator[Layer]:
    """Each layer that has geometries. A GeoJSON file's features come before its members."""
    try:
        if path.suffix.lower() == ".gpkg":
            for name in vectors.layer_names(path):
                yield layer_of(path, name, *vectors.read_layer(path, name))
        elif path.suffix.lower() in vectors.GEOJSON_SUFFIXES:
            document = vectors.read_geojson(path)
            yield layer_of(path, path.stem, *vectors.geojson_layer(document, path))
            for name in (vectors.FOOTPRINTS, CANDIDATES, REVIEWED):
                if isinstance(document.get(name), list):
                    member = {"type": "FeatureCollection", "features": document[name]}
                    yield layer_of(path, name, *vectors.geojson_layer(member, path))
        else:
            yield layer_of(path, path.stem, *vectors.read_layer(path))
    except UserError as error:
        raise image_fault(path, error) from error


def layer_of(path: Path, name: str, shapes: np.ndarray, rows: Sequence[dict[str, Any]]) -> Layer:
    keys = dict.fromkeys(chain.from_iterable(rows))
    columns = {key.strip().casefold(): [row.get(key) for row in rows] for key in keys}
    return Layer(path, name, shapes, columns)


def _as_text(value: object) -> str:
    if isinstance(value, float):  # Whole numbers come as floats from a column with an empty cell.
        return "" if math.isnan(value) else str(value).removesuffix(".0")
    return "" if value is None else str(value).strip()


def _as_number(value: Any) -> float:
    try:
        return float(value)
    except TypeError, ValueError:
        return np.nan
