"""GeoJSON and GeoPackage: results as polygons in WGS 84, with the ground that was searched."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import shapely

from sar_aircraft.errors import UserError
from sar_aircraft.geo.polygons import unwrapped, wrapped
from sar_aircraft.geo.vectors import FOOTPRINTS
from sar_aircraft.imagery.acquisition import time_text
from sar_aircraft.labels.formats.map_layers import CANDIDATES, REVIEWED
from sar_aircraft.labels.label_set import ACCEPTED, REJECTED, UNREVIEWED
from sar_aircraft.results.writers.geopackage import (
    Outline,
    Rows,
    literal,
    style,
    write_layer,
    write_styles,
)
from sar_aircraft.results.writers.pictures import COLOURS
from sar_aircraft.results.writers.tables import columns_of

if TYPE_CHECKING:
    from sar_aircraft.results.result import SceneResult

FOOTPRINTS_VERSION = 1
_FOOTPRINT_COLUMNS = {
    **{"image": str, "area": str, "model": str, "threshold": float, "version": int, "time": str},
    **{"share": float, "level": str, "source": str, "values": str, "bands": str},
}
_CANDIDATE_COLUMNS = {"image": str, "score": float}
_TEXT = ("image", "class", "area", "review", "time")
_GREY = "#9aa4b2"


def places_of(result: SceneResult) -> np.ndarray:
    if result.places is None:
        raise UserError(
            f"{result.image}: has no georeferencing, so it cannot go on a map. "
            "Write .csv, .json or .html, which are in pixels. A world file needs a .prj beside it."
        )
    return result.places


def outlines_of(results: Sequence[SceneResult]) -> np.ndarray:
    """Each object's polygon: anticlockwise, and cut in two at the antimeridian."""
    return _polygons(np.concatenate([places_of(result) for result in results]))


def _polygons(places: np.ndarray) -> np.ndarray:
    corners = places[:, 1:].round(8)
    outlines = shapely.orient_polygons(shapely.polygons(corners))
    for index in np.flatnonzero(np.ptp(corners[..., 0], axis=1) > 180):
        outlines[index] = wrapped(shapely.polygons(unwrapped(corners[index], 180)))
    return outlines


def candidates_of(results: Sequence[SceneResult]) -> tuple[np.ndarray, Rows]:
    """A polygon and a row for each object that fell just under the threshold."""
    rows = [
        {"image": result.image, "score": round(score, 4)}
        for result in results
        for score in result.candidate_scores.tolist()
    ]
    return _polygons(np.concatenate([result.candidate_places for result in results])), rows


def footprints_of(results: Sequence[SceneResult], folder: Path) -> tuple[np.ndarray, Rows]:
    """A polygon and a row for each area of each scene, for a file in `folder`."""
    polygons, rows = [], []
    for result in results:
        for area, polygon in (result.footprints or {}).items():
            polygons.append(polygon)
            values = (
                *(result.image, area, result.model, result.threshold, FOOTPRINTS_VERSION),
                *(time_text(result.time), result.shares.get(area)),
                *("sea" if result.is_at_sea_level else "terrain", _way_to(result.path, folder)),
                *(result.scene.values, ",".join(map(str, np.ravel(result.scene.bands or ())))),
            )
            rows.append(dict(zip(_FOOTPRINT_COLUMNS, values, strict=True)))
    return np.array(polygons, object), rows


def _way_to(scene: Path | None, folder: Path) -> str | None:
    """A relative path, which still holds when a result is moved together with its scenes."""
    if scene is None or scene.absolute().anchor != folder.absolute().anchor:
        return None
    way = Path(os.path.relpath(scene.parent.resolve(), folder.resolve()), scene.name)
    return os.fsencode(way.as_posix()).decode(errors="replace")


def features_of(polygons: np.ndarray, rows: Rows) -> list[dict[str, Any]]:
    return [
        {"type": "Feature", "geometry": json.loads(polygon), "properties": row}
        for polygon, row in zip(shapely.to_geojson(polygons), rows, strict=True)
    ]


def members_of(results: Sequence[SceneResult], folder: Path) -> dict[str, list[dict[str, Any]]]:
    """What a GeoJSON result holds beside its objects."""
    return {
        FOOTPRINTS: features_of(*footprints_of(results, folder)),
        CANDIDATES: features_of(*candidates_of(results)),
    }


def write_features(path: Path, polygons: np.ndarray, rows: Rows, **members: Any) -> None:
    """A GeoJSON file. A GIS shows its features, and passes over the other members."""
    document = {"type": "FeatureCollection", "features": features_of(polygons, rows), **members}
    path.write_text(json.dumps(document, ensure_ascii=False), encoding="utf-8")


def rows_of(results: Sequence[SceneResult]) -> Rows:
    return [row | {"review": UNREVIEWED} for result in results for row in result]


def write_geojson(results: Sequence[SceneResult], path: Path) -> None:
    write_features(path, outlines_of(results), rows_of(results), **members_of(results, path.parent))


def write_geopackage(results: Sequence[SceneResult], path: Path) -> None:
    columns = {name: str if name in _TEXT else float for name in (*columns_of(results), "review")}
    write_layer(path, "detections", outlines_of(results), rows_of(results), columns)
    # The analyst draws here the areas whose labels are complete.
    write_layer(path, REVIEWED, np.array([], object), [], {"image": str})
    write_layer(path, FOOTPRINTS, *footprints_of(results, path.parent), _FOOTPRINT_COLUMNS)
    styles = _styles(results)
    polygons, rows = candidates_of(results)
    if rows:
        write_layer(path, CANDIDATES, polygons, rows, _CANDIDATE_COLUMNS)
        styles[CANDIDATES] = style([Outline("under the threshold", "#ffffff", "dot")])
    write_styles(path, styles)


def _styles(results: Sequence[SceneResult]) -> dict[str, str]:
    classes, images = results[0].classes, [result.image for result in results]
    outlines = [Outline(REJECTED, _GREY, "dot", f"\"review\" = '{REJECTED}'")]
    for label, name in enumerate(classes):
        for review, line in ((UNREVIEWED, "dash"), (ACCEPTED, "solid")):
            where = f'"class" = {literal(name)} AND "review" = {literal(review)}'
            outlines.append(
                Outline(f"{name}, {review}", COLOURS[label % len(COLOURS)], line, where)
            )
    outlines.append(Outline("any other", COLOURS[len(classes) % len(COLOURS)], where="ELSE"))
    choices = {"class": classes, "review": (UNREVIEWED, ACCEPTED, REJECTED), "image": images}
    only = {field: values[0] for field, values in choices.items() if len(values) == 1}
    return {
        "detections": style(outlines, choices, only | {"review": ACCEPTED}),
        REVIEWED: style([Outline("reviewed", "#46c98b")], {"image": images}, only),
        FOOTPRINTS: style([Outline("searched", "#6cb6ff", "dash")]),
    }
