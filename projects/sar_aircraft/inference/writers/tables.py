"""CSV, COCO JSON and the Gaofen challenge's XML: results in pixels."""

import csv
import json
from collections.abc import Sequence
from pathlib import Path, PurePath
from xml.etree import ElementTree
from xml.etree.ElementTree import SubElement

from sar_aircraft.inference.result import SceneResult

COLUMNS = ("image", "class", "score", "x1", "y1", "x2", "y2")
_GAOFEN_NAMES = {"Boeing737": "Boeing737-800"}
_GAOFEN_RESEARCH = {
    "version": "1.0",
    "provider": "sar-aircraft",
    "author": "sar-aircraft",
    "pluginname": "Airplane Detection and Recognition",
    "pluginclass": "Detection",
    "time": "2021-07-2021-11",
}


def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return (
        f"'{cell}" if cell.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r", "\n")) else cell
    )


def write_csv(results: Sequence[SceneResult], path: Path) -> None:
    on_map = any(result.places is not None for result in results)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, COLUMNS + (("lon", "lat") if on_map else ()))
        writer.writeheader()
        for result in results:
            writer.writerows(
                row | {k: _as_text(row[k]) for k in ("image", "class")} for row in result
            )


def write_coco(results: Sequence[SceneResult], path: Path) -> None:
    """A COCO data set whose annotations have scores, so that it also names images and classes."""
    classes = results[0].classes
    rows = [(number, row) for number, result in enumerate(results, 1) for row in result]
    annotations = []
    for number, (image_id, row) in enumerate(rows, 1):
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
        )
    document = {
        "info": {"description": "Model-labelled by sar-aircraft"},
        "images": [
            {
                "id": number,
                "file_name": result.image,
                "width": result.width,
                "height": result.height,
            }
            for number, result in enumerate(results, 1)
        ],
        "categories": [{"id": number, "name": name} for number, name in enumerate(classes, 1)],
        "annotations": annotations,
    }
    path.write_text(json.dumps(document), encoding="utf-8")


def write_gaofen(result: SceneResult, path: Path) -> None:
    def add(parent: ElementTree.Element, **texts: str) -> None:
        for tag, text in texts.items():
            SubElement(parent, tag).text = text

    root = ElementTree.Element("annotation")
    add(SubElement(root, "source"), filename=PurePath(result.image).name, origin="GF3")
    add(SubElement(root, "research"), **_GAOFEN_RESEARCH)
    objects = SubElement(root, "objects")
    for row in result:
        element = SubElement(objects, "object")
        add(element, coordinate="pixel", type="rectangle", description="None")
        name = _GAOFEN_NAMES.get(row["class"], row["class"])
        add(SubElement(element, "possibleresult"), name=name, probability=str(row["score"]))
        points = SubElement(element, "points")
        for x, y in (("x1", "y1"), ("x2", "y1"), ("x2", "y2"), ("x1", "y2"), ("x1", "y1")):
            add(points, point=f"{row[x]}, {row[y]}")
    ElementTree.indent(root, "\t")
    ElementTree.ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)
