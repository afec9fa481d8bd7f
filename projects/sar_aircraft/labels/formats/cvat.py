"""CVAT's own exports: "CVAT for images" XML, and Datumaro's JSON."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sar_aircraft.labels.class_names import canonical_name
from sar_aircraft.labels.formats.coco import expecting, parse_json
from sar_aircraft.labels.formats.layout import Layout, file_holds, read_start
from sar_aircraft.labels.formats.listings import ListedImage, read_listings
from sar_aircraft.labels.formats.samples import Placed, rotated_about_centre
from sar_aircraft.labels.formats.xml import Element, parse_xml
from sar_aircraft.labels.label_set import LabelledObject, LabelSet, outlined
from sar_aircraft.labels.problems import LabelError, Place, parse_number

_XML_START = re.compile(r"<annotations>\s*<(version|meta|image)\b")
_DATUMARO_KEY = re.compile(rb'"categories"\s*:\s*\{\s*"(label|points|mask)"|"dm_format_version"')
_WITHOUT_AREA = ("points", "polyline", "skeleton")


def _listings(layout: Layout, suffix: str) -> Iterator[Path]:
    paths = (path for paths in layout.candidates(suffix).values() for path in paths)
    return (path for path in paths if not layout.has_image_named(path.stem))


def find_xml(layout: Layout) -> list[Path]:
    return [path for path in _listings(layout, ".xml") if _XML_START.search(read_start(path))]


def find_datumaro(layout: Layout) -> list[Path]:
    return [path for path in _listings(layout, ".json") if file_holds(path, _DATUMARO_KEY)]


def read_xml(layout: Layout, files: list[Path]) -> LabelSet:
    labels = LabelSet(layout.root, "cvat")

    def parse(path: Path, _split: str) -> Iterator[ListedImage]:
        document = parse_xml(path)
        if (track := document.find("track")) is not None:
            raise LabelError(
                Place(path, track.sourceline),
                "holds tracks, which are not supported. Export it as 'CVAT for images'.",
            )
        declared = document.iterfind("meta/*/labels/label")
        labels.declare(
            canonical_name(label.findtext("name"))
            for label in declared
            if label.findtext("type") not in ("tag", *_WITHOUT_AREA)
        )
        for image in document.iterfind("image"):
            yield ListedImage(
                Place(path, image.sourceline),
                image.get("name", ""),
                (image.get("width"), image.get("height")),
                list(_xml_objects(image, path, labels)),
                subset=image.get("subset") or document.findtext("meta/*/subset") or "",
            )

    read_listings(layout, files, labels, parse)
    labels.declare(labels.first_uses)
    return labels


def _xml_objects(image: Element, path: Path, labels: LabelSet) -> Iterator[Placed]:
    for shape in image.iterfind("*"):
        place = Place(path, shape.sourceline)
        if shape.tag in ("box", "polygon", "ellipse", "mask"):
            with labels.going_on():
                others = {each.get("name"): each.text for each in shape.iterfind("attribute")}
                found = _xml_shape(shape, place)
                yield place, found._replace(extras={"cvat": others} if others else {})
        elif shape.tag != "tag":
            _report_other_shape(shape.tag, place, labels)


def _report_other_shape(kind: str, place: Place, labels: LabelSet) -> None:
    if kind in _WITHOUT_AREA:
        labels.note(place, f"a shape of type {kind!r} gives no box, and is left out.")
    else:
        labels.error(place, f"a shape of type {kind!r} is not supported. Export the set as COCO.")


def _xml_shape(shape: Element, place: Place) -> LabelledObject:
    def numbers(*keys: str) -> list[float]:
        return [parse_number(shape.get(key, ""), place._replace(part=key)) for key in keys]

    if not (name := canonical_name(shape.get("label", ""))):
        raise LabelError(place, "the shape has no label. Give it one.")
    degrees = parse_number(shape.get("rotation", 0), place)
    if shape.tag == "polygon":
        return _polygon(name, re.split("[,;]", shape.get("points", "")), place)
    if shape.tag == "mask":
        x, y, width, height = numbers("left", "top", "width", "height")
        return LabelledObject(name, (x, y, x + width, y + height))
    if shape.tag == "box":
        x1, y1, x2, y2 = numbers("xtl", "ytl", "xbr", "ybr")
        return rotated_about_centre(LabelledObject(name, (x1, y1, x2, y2)), degrees)
    x, y, rx, ry = numbers("cx", "cy", "rx", "ry")
    found = rotated_about_centre(LabelledObject(name, (x - rx, y - ry, x + rx, y + ry)), degrees)
    # An ellipse does not reach the corners of its rotated box.
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    across, down = (
        round(math.hypot(rx * cos, ry * sin), 4),
        round(math.hypot(rx * sin, ry * cos), 4),
    )
    return found._replace(box=(x - across, y - down, x + across, y + down))


def _polygon(name: str, values: list[Any], place: Place) -> LabelledObject:
    if len(values) < 6 or len(values) % 2:
        raise LabelError(place, "expected a polygon of three or more points. Mend the label.")
    return outlined(name, [parse_number(value, place) for value in values])


def read_datumaro(layout: Layout, files: list[Path]) -> LabelSet:
    labels = LabelSet(layout.root, "datumaro")

    def parse(path: Path, _split: str) -> Iterator[ListedImage]:
        _, document = parse_json(path)
        with expecting(path, "Datumaro", "`categories` and a list of `items`"):
            names = [canonical_name(c["name"]) for c in document["categories"]["label"]["labels"]]
            labels.declare(names)
            for item in document["items"]:
                place, image = Place(path, None, f"item {item['id']}"), item.get("image") or {}
                height, width = image.get("size") or (None, None)
                objects = list(_datumaro_objects(item.get("annotations", ()), names, place, labels))
                yield ListedImage(place, image.get("path") or item["id"], (width, height), objects)

    return read_listings(layout, files, labels, parse)


def _datumaro_objects(
    records: list[dict[str, Any]], names: list[str], place: Place, labels: LabelSet
) -> Iterator[Placed]:
    for record in (record for record in records if record["type"] not in ("label", "caption")):
        with labels.going_on():
            if (label := parse_number(record["label_id"], place)) not in range(len(names)):
                raise LabelError(place, f"label_id {label:g} is not among the labels.")
            name = names[int(label)]
            if record["type"] == "polygon":
                yield place, _polygon(name, record["points"], place)
            elif record["type"] == "bbox":
                x, y, width, height = (parse_number(value, place) for value in record["bbox"])
                degrees = parse_number(record.get("attributes", {}).get("rotation", 0), place)
                upright = LabelledObject(name, (x, y, x + width, y + height))
                yield place, rotated_about_centre(upright, degrees)
            else:
                _report_other_shape(record["type"], place, labels)
