"""Pascal VOC and the Gaofen challenge's XML: one label file an image."""

import codecs
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from lxml import etree

from sar_aircraft.datasets.class_names import canonical_name
from sar_aircraft.datasets.formats.layout import Layout
from sar_aircraft.datasets.formats.output import Output, is_quadrilateral, number_text
from sar_aircraft.datasets.formats.samples import Placed, add_sample, open_sample
from sar_aircraft.datasets.labels import (
    SPLITS,
    LabelledObject,
    LabelSet,
    Sample,
    box_corners,
    envelope,
    outlined,
)
from sar_aircraft.datasets.problems import LabelError, Place, parse_number
from sar_aircraft.rotated import corners_of

Element: TypeAlias = Any

_PARSER = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
_BOX_TAGS = ("xmin", "ymin", "xmax", "ymax")
_CORNER_TAGS = tuple(f"{axis}{number}" for number in "1234" for axis in "xy")
_UNDERSTOOD = {
    *("name", "difficult", "bndbox", "rotated_bndbox", "robndbox", "possibleresult", "points"),
    *("object", "objects", "filename", "folder", "path", "size", "coordinate", "type"),
}
_USUAL_VALUES = {"pose": "Unspecified", "truncated": "0", "segmented": "0", "description": "None"}
_GAOFEN_NAMES = {"Boeing737": "Boeing737-800"}


def read(layout: Layout) -> LabelSet:
    labels = LabelSet(layout.root, "voc")
    for path, splits in layout.splits_of(layout.label_files(".xml"), labels).items():
        with labels.going_on():
            document = _parse(path, labels)
            dialect = "voc" if document.find("objects") is None else "gaofen"
            labels.format = dialect if len(document) else labels.format
            image, size = layout.image_of(path), document.find("size")
            stated = [document.findtext(f"size/{side}") for side in ("width", "height")]
            extras = _extras(document, dialect)
            is_bare = extras == {"gaofen": [gaofen_source(image.name)]}
            sample = open_sample(
                labels,
                image,
                Place(path, None if size is None else size.sourceline),
                layout.kept_sizes.get(image.stem, stated),
                extras={} if is_bare else extras,
            )
            add_sample(labels, splits, sample, list(_objects(document, path, dialect, labels)))
    return labels


def _parse(path: Path, labels: LabelSet) -> Element:
    content = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    if not (text := content.lstrip()):
        labels.note(Place(path), "is empty, so its image counts as holding no objects.")
        return etree.Element("annotation")
    # XML allows no blank line before its declaration. Moved behind it, they keep the line numbers.
    declaration, end, rest = text.partition(b"?>")
    if text.startswith(b"<?xml"):
        content = declaration + end + content[: -len(text)] + rest
    try:
        document = etree.fromstring(content, _PARSER)
    except etree.XMLSyntaxError as error:
        fault = error.msg.rpartition(", line ")[0].strip() or error.msg
        raise LabelError(
            Place(path, error.lineno), f"broken XML ({fault}). Mend it and save it as UTF-8."
        ) from error
    if document.tag != "annotation":
        raise LabelError(
            Place(path, document.sourceline),
            f"found <{document.tag}>, expected the <annotation> of a VOC or Gaofen label file. "
            "Move it away from the labels.",
        )
    return document


def _objects(document: Element, path: Path, dialect: str, labels: LabelSet) -> Iterator[Placed]:
    for element in document.iter("object"):
        place = Place(path, element.sourceline)
        with labels.going_on():
            name = element.findtext("name") or element.findtext("possibleresult/name") or ""
            if not name.strip():
                raise LabelError(place, "the object has no class <name>. Mend the label.")
            yield (
                place,
                _shape(canonical_name(name), element, place)._replace(
                    difficult=element.findtext("difficult", "").strip().lower() in ("1", "true"),
                    extras=_extras(element, dialect),
                ),
            )


def _numbers(parent: Element, tags: Sequence[str], place: Place) -> list[float]:
    numbers = []
    for tag in tags:
        child = parent.find(tag)
        line, text = (parent.sourceline, "") if child is None else (child.sourceline, child.text)
        numbers.append(parse_number(text or "", Place(place.file, line, f"<{tag}>")))
    return numbers


def _shape(name: str, element: Element, place: Place) -> LabelledObject:
    polygon: Sequence[float] = ()
    if (rotated := element.find("rotated_bndbox")) is not None:
        polygon = _numbers(rotated, _CORNER_TAGS, place)  # SSDD's w, h and theta do not fit these.
    elif (rotated := element.find("robndbox")) is not None:
        box = np.array(_numbers(rotated, ("cx", "cy", "w", "h", "angle"), place))
        polygon = corners_of(box).ravel().round(4).tolist()
    if (upright := element.find("bndbox")) is not None:
        x1, y1, x2, y2 = _numbers(upright, _BOX_TAGS, place)
        return LabelledObject(name, (x1, y1, x2, y2), outline=(tuple(polygon),) * bool(polygon))
    return outlined(name, polygon or _ring(element, place))


def _ring(element: Element, place: Place) -> Sequence[float]:
    points = [(point.text or "").split(",") for point in element.iterfind("points/point")]
    if len(points) < 2 or any(len(point) != 2 for point in points):
        raise LabelError(place, "expected a <bndbox>, or <points> of the form x,y. Mend the label.")
    ring = [parse_number(text, place) for point in points for text in point]
    ring = ring[:-2] if ring[:2] == ring[-2:] else ring
    # An upright ring may start anywhere and run either way.
    is_upright = len(set(ring[::2])) <= 2 and len(set(ring[1::2])) <= 2
    return box_corners(envelope(ring)) if is_upright else ring


def _extras(element: Element, dialect: str) -> dict[str, Any]:
    others = [
        etree.tostring(child, encoding="unicode", with_tail=False)
        for child in element.iterchildren(etree.Element)
        if child.tag not in _UNDERSTOOD
        and (
            child.tag not in _USUAL_VALUES or (child.text or "").strip() != _USUAL_VALUES[child.tag]
        )
    ]
    # Layout is no content, and would differ once written again.
    others = [" ".join(text.split()).replace("> <", "><") for text in others]
    return {dialect: sorted(others)} if others else {}


def _add(parent: Element, texts: Mapping[str, object] | Iterable[tuple[str, object]]) -> Element:
    for tag, text in texts.items() if isinstance(texts, Mapping) else texts:
        etree.SubElement(parent, tag).text = number_text(text) if type(text) is float else str(text)
    return parent


def _add_extras(parent: Element, texts: Sequence[str], usual: Sequence[str] = ()) -> None:
    parent.extend(etree.fromstring(text, _PARSER) for text in texts)
    _add(parent, {tag: _USUAL_VALUES[tag] for tag in usual if parent.find(tag) is None})


def _serialized(document: Element) -> bytes:
    etree.indent(document, "\t")
    return etree.tostring(document, encoding="utf-8", xml_declaration=True) + b"\n"


def voc_document(file_name: str, sample: Sample) -> bytes:
    document = _add(etree.Element("annotation"), {"filename": file_name})
    if sample.has_size:
        _add(etree.SubElement(document, "size"), {"width": sample.width, "height": sample.height})
    _add_extras(document, sample.extras.get("voc", ()))
    for found in sample.objects:
        element = _add(etree.SubElement(document, "object"), {"name": found.name})
        _add_extras(element, found.extras.get("voc", ()), ("pose", "truncated"))
        _add(element, {"difficult": int(found.difficult)})
        _add(etree.SubElement(element, "bndbox"), zip(_BOX_TAGS, found.box, strict=True))
        if is_quadrilateral(found):
            corners = zip(_CORNER_TAGS, found.outline[0], strict=True)
            _add(etree.SubElement(element, "rotated_bndbox"), corners)
    return _serialized(document)


def gaofen_document(
    header: Sequence[str], objects: Iterable[tuple[LabelledObject, float]]
) -> bytes:
    """`header` is XML for the top of the file. Each object comes with its probability."""
    document = etree.Element("annotation")
    _add_extras(document, header)
    listed = etree.SubElement(document, "objects")
    for found, probability in objects:
        element = etree.SubElement(listed, "object")
        _add(element, {"coordinate": "pixel", "type": "rectangle"})
        _add_extras(element, found.extras.get("gaofen", ()), ("description",))
        result = {"name": _GAOFEN_NAMES.get(found.name, found.name), "probability": probability}
        _add(etree.SubElement(element, "possibleresult"), result)
        ring = found.outline[0] if is_quadrilateral(found) else box_corners(found.box)
        texts = [number_text(value) for value in (*ring, *ring[:2])]
        points = (("point", f"{x}, {y}") for x, y in zip(texts[::2], texts[1::2], strict=True))
        _add(etree.SubElement(element, "points"), points)
    return _serialized(document)


def gaofen_source(file_name: str) -> str:
    source = _add(etree.Element("source"), {"filename": file_name, "origin": "GF3"})
    return etree.tostring(source, encoding="unicode")


def write_voc(output: Output) -> None:
    lists: dict[str, list[str]] = {}
    for split, stem, sample in output.each():
        image = output.place_image(sample, f"JPEGImages/{stem}")
        output.write(f"Annotations/{stem}.xml", voc_document(Path(image).name, sample))
        lists.setdefault(split, []).append(f"{stem}\n")
    if set(lists) != {"train"}:
        for split in filter(lists.__contains__, SPLITS):
            output.write(f"ImageSets/Main/{split}.txt", "".join(lists[split]))


def write_gaofen(output: Output) -> None:
    for split, stem, sample in output.each():
        image = output.place_image(sample, f"{split}/images/{stem}")
        header = sample.extras.get("gaofen") or [gaofen_source(Path(image).name)]
        document = gaofen_document(header, ((found, 1) for found in sample.objects))
        output.write(f"{split}/gt/{stem}.xml", document)
