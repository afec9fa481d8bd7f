"""CSV, COCO JSON and the Gaofen challenge's XML: results in pixels."""

import csv
import html
import json
from collections.abc import Sequence
from itertools import chain
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any

import shapely

from sar_aircraft.files import as_cell_text
from sar_aircraft.labels.formats.xml import gaofen_document, gaofen_source
from sar_aircraft.labels.label_set import LabelledObject

if TYPE_CHECKING:
    from sar_aircraft.results.result import SceneResult

_GAOFEN_RESEARCH = (
    "<research><version>1.0</version><provider>sar-aircraft</provider><author>sar-aircraft</author>"
    "<pluginname>Airplane Detection and Recognition</pluginname>"
    "<pluginclass>Detection</pluginclass><time>2021-07-2021-11</time></research>"
)


def columns_of(results: Sequence[SceneResult]) -> tuple[str, ...]:
    """The columns that any of the results has, in the order of the one that has most."""
    layouts = dict.fromkeys(tuple(result.best(0).columns()) for result in results)
    return tuple(dict.fromkeys(chain(*sorted(layouts, key=len, reverse=True))))


def cells_of(row: dict[str, Any]) -> dict[str, Any]:
    return row | {key: as_cell_text(cell) for key, cell in row.items() if isinstance(cell, str)}


def html_table(columns: Sequence[str], rows: Sequence[dict[str, Any]]) -> str:
    def line(row: dict[str, Any]) -> str:
        cells = ((html.escape(name), html.escape(str(row[name]))) for name in columns)
        return "".join(f'<td data-name="{name}">{text}</td>' for name, text in cells)

    head = "".join(f"<th>{html.escape(name)}</th>" for name in columns)
    body = "".join(f"<tr>{line(row)}</tr>" for row in rows)
    return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"


def write_csv(results: Sequence[SceneResult], path: Path) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, columns_of(results))
        writer.writeheader()
        for result in results:
            writer.writerows(map(cells_of, result))


def _outlines(result: SceneResult) -> list[tuple[tuple[float, ...], ...]]:
    if result.rotated is None:
        return [()] * len(result)
    return [(tuple(corners),) for corners in result.corners.reshape(-1, 8).round(2).tolist()]


def searched_area_field(result: SceneResult) -> dict[str, Any]:
    """For a COCO image, so that training takes no ground that was not searched for background."""
    if (area := result.searched_area) is None:
        return {}
    return {"searched_area": pixel_geometry(area)}


def pixel_geometry(area: shapely.Geometry) -> dict[str, Any]:
    return json.loads(shapely.to_geojson(shapely.set_precision(area, 0.01)))


def write_coco(results: Sequence[SceneResult], path: Path) -> None:
    path.write_text(json.dumps(coco_data_set(results)), encoding="utf-8")


def coco_data_set(results: Sequence[SceneResult]) -> dict[str, Any]:
    """A COCO data set whose annotations have scores, so that it also names images and classes."""
    classes = results[0].classes
    rows = [
        (number, row, outline)
        for number, result in enumerate(results, 1)
        for row, outline in zip(result, _outlines(result), strict=True)
    ]
    annotations = []
    for number, (image_id, row, outline) in enumerate(rows, 1):
        width, height = round(row["x2"] - row["x1"], 2), round(row["y2"] - row["y1"], 2)
        annotations.append(
            {
                "id": number,
                "image_id": image_id,
                "category_id": classes.index(row["class"]) + 1,
                "bbox": [row["x1"], row["y1"], width, height],
                "area": round(width * height, 2),
                "iscrowd": 0,
                "score": row["score"],
            }
            | ({"segmentation": outline} if outline else {})
            | {key: row[key] for key in ("type_confidence",) if key in row}
        )
    return {
        "info": {"description": "Model-labelled by sar-aircraft"},
        "images": [
            {
                "id": number,
                "file_name": result.image,
                "width": result.width,
                "height": result.height,
            }
            | searched_area_field(result)
            for number, result in enumerate(results, 1)
        ],
        "categories": [{"id": number, "name": name} for number, name in enumerate(classes, 1)],
        "annotations": annotations,
    }


def write_gaofen(result: SceneResult, path: Path) -> None:
    header = (gaofen_source(PurePath(result.image).name), _GAOFEN_RESEARCH)
    objects = (
        (
            LabelledObject(
                row["class"], (row["x1"], row["y1"], row["x2"], row["y2"]), outline=outline
            ),
            row["score"],
        )
        for row, outline in zip(result, _outlines(result), strict=True)
    )
    path.write_bytes(gaofen_document(header, objects))
