"""A CSV result, as `detect` wrote it or a spreadsheet saved it."""

import csv
import io
import math
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from sar_aircraft.errors import UserError
from sar_aircraft.files import as_cell_text
from sar_aircraft.geo.georeference import ground_steps, metres_per_degree
from sar_aircraft.geo.polygons import wrapped
from sar_aircraft.labels.formats.map_layers import Layer

_NEEDED = {"class", "lon", "lat"}
_NUMBERS = ("score", "x1", "y1", "x2", "y2", "lon", "lat", "length_m", "width_m")
_LINES_ABOVE_THE_HEADER = 10


def read_table(path: Path) -> Layer:
    """A table has no outlines, so each object gets a square."""
    columns = _read_columns(path)
    table = Layer(path, path.stem, np.empty(len(columns["class"]), object), columns)
    places, sizes = table.numbers("lon", "lat"), table.numbers("length_m", "width_m")
    if not (is_placed := (np.abs(places) <= (180, 90)).all(1)).all():
        at = is_placed.argmin()
        raise UserError(
            f"{path}: object {at + 1} has lon {columns['lon'][at]!r} and lat "
            f"{columns['lat'][at]!r}. Expected degrees, with a decimal point."
        )
    rows_of_image, images = defaultdict(list), table.texts("image")
    for index in np.flatnonzero(np.isnan(sizes).any(1)):
        rows_of_image[images[index]].append(index)
    boxes = table.numbers("x1", "y1", "x2", "y2") if rows_of_image else np.zeros((0, 4))
    for indexes in rows_of_image.values():
        sizes[indexes] = _sizes_from_pixels(boxes[indexes], places[indexes])
    sizes[~(sizes > 0).all(1)] = np.nan
    columns["length_m"], columns["width_m"] = sizes.T.tolist()
    half = np.nan_to_num(sizes[:, :1], nan=10) / 2 / metres_per_degree(places[:, 1])
    squares = shapely.box(*(places - half).T, *(places + half).T)
    for index in np.flatnonzero(np.abs(places[:, 0]) + half[:, 0] > 180):
        squares[index] = wrapped(squares[index])
    return Layer(path, path.stem, squares, columns)


def _read_columns(path: Path) -> dict[str, list[Any]]:
    try:
        text = path.read_bytes().decode("utf-8-sig")
        delimiter, names, rows = _below_the_header(path, text)
    except (UnicodeDecodeError, csv.Error) as error:
        raise UserError(f"{path}: not a readable CSV file. Save it as CSV in UTF-8.") from error
    columns = {}
    for at, name in enumerate(names):
        cells = [row[at] if at < len(row) else "" for row in rows]
        if name not in _NUMBERS:
            cells = [cell[1:] if as_cell_text(cell[1:]) == cell else cell for cell in cells]
        elif delimiter != ",":  # Spreadsheets take another delimiter where numbers have commas.
            cells = [cell.replace(",", ".") for cell in cells]
        columns[name] = cells
    return columns


def _below_the_header(path: Path, text: str) -> tuple[str, list[str], list[list[str]]]:
    """The delimiter, the columns' names and the rows that are not blank."""
    for delimiter in ",;\t|":
        lines = csv.reader(
            io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True
        )
        for _, line in zip(range(_LINES_ABOVE_THE_HEADER), lines, strict=False):
            if {*(names := [cell.strip().lower() for cell in line])} >= _NEEDED:
                return delimiter, names, [row for row in lines if any(map(str.strip, row))]
    raise UserError(
        f"{path}: lacks the columns class, lon and lat. Give a result of `detect` for "
        "georeferenced scenes."
    )


def _sizes_from_pixels(boxes: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The distances between one image's objects, in pixels and in metres, give its scale."""
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    pixels = np.linalg.norm(centres - centres[0], axis=1).sum()
    scale = np.hypot(*ground_steps(places[:1], places)).sum() / pixels if pixels else math.nan
    return np.sort(boxes[:, 2:] - boxes[:, :2], axis=1)[:, ::-1] * scale
