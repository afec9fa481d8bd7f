"""Changes to files, by extension."""

import csv
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import shapely

from sar_aircraft.changes.columns import COLUMNS
from sar_aircraft.changes.drawings import MARKS
from sar_aircraft.changes.page import write_page
from sar_aircraft.errors import UserError
from sar_aircraft.outputs import write_output
from sar_aircraft.results.writers import maps
from sar_aircraft.results.writers.geopackage import (
    Outline,
    literal,
    style,
    write_layer,
    write_styles,
)
from sar_aircraft.results.writers.tables import cells_of

if TYPE_CHECKING:
    from sar_aircraft.changes.comparison import Changes

FORMAT_VERSION = 1


def _write_csv(changes: Changes, path: Path) -> None:
    rows = changes.counts_by_date() if path.name.lower().endswith(".counts.csv") else None
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, COLUMNS if rows is None else rows[0])
        writer.writeheader()
        writer.writerows(map(cells_of, changes.rows if rows is None else rows))


def _write_geojson(changes: Changes, path: Path) -> None:
    about = {"version": FORMAT_VERSION, "counts": changes.counts(), "notes": changes.notes}
    about["counts_by_date"] = changes.counts_by_date()
    maps.write_features(path, changes.outlines, changes.rows, changes=about)


def _write_geopackage(changes: Changes, path: Path) -> None:
    about = {"version": str(FORMAT_VERSION), "notes": " ".join(changes.notes)}
    write_layer(path, "changes", changes.outlines, changes.rows, COLUMNS, about)
    polygons = shapely.orient_polygons(np.array(list(changes.ground.values()), object))
    rows = [{"covered": name} for name in changes.ground]
    write_layer(path, "ground", polygons, rows, {"covered": str})
    outlines = [
        Outline(name, colour, where=f'"change" = {literal(name)}')
        for name, (colour, _) in MARKS.items()
    ]
    ground = Outline("searched", "#6cb6ff", "dash")
    write_styles(path, {"changes": style(outlines), "ground": style([ground])})


_WRITERS = {
    ".csv": _write_csv,
    ".geojson": _write_geojson,
    ".gpkg": _write_geopackage,
    ".html": write_page,
}


def check_format(path: Path) -> None:
    if path.suffix.lower() not in _WRITERS:
        raise UserError(f"{path}: expected a file name that ends in one of {', '.join(_WRITERS)}.")


def write_changes(changes: Changes, path: Path, *, overwrite: bool = False) -> None:
    check_format(path)
    with write_output(path, overwrite=overwrite) as scratch:
        _WRITERS[path.suffix.lower()](changes, scratch)
