"""What the report's script is given: the run, and each scene with its pictures and objects."""

import base64
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np
import shapely

from sar_aircraft.files import as_cell_text
from sar_aircraft.geo.georeference import pixel_grid
from sar_aircraft.geo.polygons import unwrapped
from sar_aircraft.imagery.acquisition import time_text
from sar_aircraft.imagery.scene import Box
from sar_aircraft.results.writers import maps, pictures
from sar_aircraft.results.writers.tables import columns_of, pixel_geometry, searched_area_field

if TYPE_CHECKING:
    from sar_aircraft.results.result import SceneResult

# These limits are for the whole report, so that a browser can still open it.
_OVERVIEW_PIXELS = 6 * 4096**2
_MOST_CHIPS = 5000
_GRID_STEP, _MOST_GRID_STEPS = 256, 48


@dataclass(frozen=True)
class RunInfo:
    """What a report says of the run that made it.

    Args:
        model: The model's name.
        notice: The model's caveat, which whoever reads its results should know.
        threshold: The lowest score that was reported, if it is known.
        failures: The name of each scene that failed, with the message that says why.
    """

    model: str = ""
    notice: str = ""
    threshold: float | None = None
    failures: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, result: SceneResult) -> RunInfo:
        return cls(result.model, result.notice, result.threshold)


def jpeg_address(image: np.ndarray) -> str:
    content = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 80])[1]
    return "data:image/jpeg;base64," + base64.b64encode(content.tobytes()).decode()


def report_content(results: Sequence[SceneResult], run: RunInfo, folder: Path) -> dict[str, Any]:
    """`folder` is the report's, from which its GeoJSON download gives the way to the scenes."""
    rows = [list(result) for result in results]
    columns = list(dict.fromkeys(chain(columns_of(results), *chain(*rows))))
    classes = list(dict.fromkeys(name for result in results for name in result.classes))
    names = {name for result in results for name in (result.image, *(result.footprints or ()))}
    texts = {cell for row in chain(*rows) for cell in row.values() if isinstance(cell, str)}
    side = int(np.clip(np.sqrt(_OVERVIEW_PIXELS / len(results)), 256, 4096))
    return {
        "run": {
            "model": str(run.model),
            "notice": run.notice,
            "threshold": None if run.threshold is None else float(run.threshold),
            "failures": list(run.failures.items()),
        },
        "classes": classes,
        "colours": pictures.COLOURS,
        "columns": columns,
        "members": maps.members_of(results, folder),
        # The script writes a CSV cell as the CSV writer would, by looking its text up here.
        "guardedCells": [
            (text, cell)
            for text in sorted({*texts, *classes, *names})
            if (cell := as_cell_text(text)) != text
        ],
        "scenes": [
            _scene(result, side, chipped)
            | {"rows": [[_finite(row.get(name)) for name in columns] for row in its_rows]}
            for result, its_rows, chipped in zip(results, rows, _with_chips(results), strict=True)
        ],
    }


def _with_chips(results: Sequence[SceneResult]) -> list[np.ndarray]:
    """For each scene, the objects that get a chip: the least certain, which need the most care."""
    scores = np.concatenate([result.scores for result in results])
    chosen = np.zeros(len(scores), bool)
    chosen[np.argsort(scores, kind="stable")[:_MOST_CHIPS]] = True
    ends = np.cumsum([len(result) for result in results])
    return [np.flatnonzero(part) for part in np.split(chosen, ends[:-1])]


def _scene(result: SceneResult, overview_side: int, chipped: np.ndarray) -> dict[str, Any]:
    chips = pictures.chips(replace(result, boxes=result.boxes[chipped]), len(chipped))
    is_rotated, is_on_map = result.rotated is not None, result.places is not None
    left, top, right, bottom = view = pictures.view_of(result, overview_side)
    return {
        "name": result.image,
        "note": result.note,
        "time": time_text(result.time),
        "width": result.width,
        "height": result.height,
        **searched_area_field(result),
        "areas": [
            (name, pixel_geometry(outline))
            for name, outline in (result.areas_in_pixels or {}).items()
            if name
        ],
        "grid": _grid(result, view) if is_on_map else None,
        "pixelSize": None if result.pixel_size is None else result.pixel_size.tolist(),
        "overview": jpeg_address(pictures.overview(result, overview_side)),
        "view": [left, top, right - left, bottom - top],
        "windows": pictures.chip_windows(result.boxes).tolist(),
        "chips": dict(zip(chipped.tolist(), map(jpeg_address, chips), strict=True)),
        "corners": result.corners.astype(float).round(2).tolist() if is_rotated else None,
        "geometries": shapely.to_geojson(maps.outlines_of([result])).tolist()
        if is_on_map
        else None,
    }


def _grid(result: SceneResult, view: Box) -> list[Any] | None:
    """Places over the view, between which the script interpolates to put a drawn box on the map."""
    if (georeference := result.georeference()) is None:
        return None
    left, top, right, bottom = view
    side = 1 + min(math.ceil(max(right - left, bottom - top) / _GRID_STEP), _MOST_GRID_STEPS)
    places = georeference.lonlat(pixel_grid(right - left, bottom - top, side) + (left, top))
    if np.ptp(places[:, 0]) > 180:
        places = unwrapped(places, 180)
    return places.round(8).reshape(side, side, 2).tolist()


def _finite(value: Any) -> Any:
    """JSON has no NaN, and one in the data would stop the whole page."""
    return None if isinstance(value, float) and not math.isfinite(value) else value
