"""Pascal VOC, the Gaofen challenge's and HRSC2016's XML: one label file an image.

VOC's coordinates are read and written as they stand, counted from 0. docs/data.md says why.
"""

import codecs
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from lxml import etree

from sar_aircraft.labels.class_names import canonical_name
from sar_aircraft.labels.formats.layout import Layout
from sar_aircraft.labels.formats.output import Output, is_quadrilateral, number_text
from sar_aircraft.labels.formats.pairing import find_label_files, read_pairs
from sar_aircraft.labels.formats.samples import (
    OUR_NAME,
    Placed,
    add_sample,
    open_sample,
    rotated_about_centre,
    rotated_corners,
)
from sar_aircraft.labels.label_set import (
    SPLITS,
    UNLISTED,
    LabelledObject,
    LabelSet,
    Polygon,
    Sample,
    box_corners,
    envelope,
    outlined,
)
from sar_aircraft.labels.problems import LabelError, Place, parse_number

type Element = Any

_PARSER = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
_BOX_TAGS = ("xmin", "ymin", "xmax", "ymax")
_CORNER_TAGS = tuple(f"{axis}{number}" for number in "1234" for axis in "xy")
_DIOR_CORNER_TAGS = tuple(
    f"{axis}_{corner}"
    for corner in ("left_top", "right_top", "right_bottom", "left_bottom")
    for axis in "xy"
)
_HRSC_BOX_TAGS = tuple(f"box_{tag}" for tag in _BOX_TAGS)
_HRSC_ROTATED_TAGS = ("mbox_cx", "mbox_cy", "mbox_w", "mbox_h", "mbox_ang")
_ROOT = re.compile(r"<(annotation|HRSC_Image)[\s>/]")
_UNDERSTOOD = {
    *("name", "difficult", "bndbox", "rotated_bndbox", "robndbox", "possibleresult", "points"),
    *("object", "objects", "filename", "folder", "path", "size", "coordinate", "type"),
}
_USUAL_VALUES = {"pose": "Unspecified", "truncated": "0", "segmented": "0", "description": "None"}
_GAOFEN_NAMES = {"Boeing737": "Boeing737-800"}


def _recognises(start: str) -> bool:
    return bool(_ROOT.search(start.replace("\0", "")))  # The zero bytes are those of UTF-16.


def find(layout: Layout) -> list[Path]:
    return find_label_files(layout, ".xml", _recognises, lambda folder, starts: True)


def read(layout: Layout, files: list[Path]) -> LabelSet:
    labels = LabelSet(layout.root, "voc")

    def read_one(path: Path, image: Path, splits: list[str]) -> None:
        if (document := parse_xml(path, allow_empty=True)) is None:
            labels.note(Place(path), "is empty, so its image counts as holding no objects.")
            document = etree.Element("annotation")
        if document.tag == "HRSC_Image":
            labels.format = "hrsc"
            stated = [document.findtext(f"Img_Size{side}") for side in ("Width", "Height")]
            sample = open_sample(layout, labels, image, Place(path), stated)
            add_sample(labels, splits, sample, list(_hrsc_objects(document, path, labels)))
        elif document.tag == "annotation":
            dialect = "voc" if document.find("objects") is None else "gaofen"
            labels.format = dialect if len(document) else labels.format
            sample = _open_sample(layout, labels, image, document, path, dialect)
            add_sample(labels, splits, sample, list(_objects(document, path, dialect, labels)))
        else:  # Beside the images, this is a product's metadata.
            report = labels.error if layout.is_label_folder(path.parent) else labels.note
            report(
                Place(path, document.sourceline),
                f"found <{document.tag}>, not the <annotation> of a label file, so "
                f"{image.name} has no labels. Convert the file, or move it away.",
            )

    return read_pairs(layout, files, labels, _recognises, read_one)


def _open_sample(
    layout: Layout, labels: LabelSet, image: Path, document: Element, path: Path, dialect: str
) -> Sample:
    size, extras = document.find("size"), _extras(document, dialect)
    is_bare = dialect == "gaofen" and extras == {"gaofen": [gaofen_source(image.name)]}
    return open_sample(
        layout,
        labels,
        image,
        Place(path, None if size is None else size.sourceline),
        () if size is None else [size.findtext(side) for side in ("width", "height")],
        ignores_exif=dialect == "gaofen" and document.findtext("research/provider") == OUR_NAME,
        extras={} if is_bare else extras,
    )


def parse_xml(path: Path, *, allow_empty: bool = False) -> Element:
    """The root element; None for an empty file, where that is allowed."""
    content = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    if not (text := content.lstrip()) and allow_empty:
        return None
    # XML allows no blank line before its declaration. Moved behind it, they keep the line numbers.
    declaration, end, rest = text.partition(b"?>")
    if text.startswith(b"<?xml"):
        content = declaration + end + content[: -len(text)] + rest
    try:
        return etree.fromstring(content, _PARSER)
    except etree.XMLSyntaxError as error:
        fault = error.msg.rpartition(", line ")[0].strip() or error.msg
        raise LabelError(
            Place(path, error.lineno), f"broken XML ({fault}). Mend it and save it as UTF-8."
        ) from error


def _hrsc_objects(document: Element, path: Path, labels: LabelSet) -> Iterator[Placed]:
    """Every object is a ship, as in the set's usual benchmark. Its Class_ID is kept aside."""
    for element in document.iter("HRSC_Object"):
        place = Place(path, element.sourceline)
        with labels.going_on():
            outline: tuple[Polygon, ...] = ()
            if element.findtext("mbox_cx"):
                outline = (rotated_corners(_numbers(element, _HRSC_ROTATED_TAGS, place)),)
            has_upright = element.findtext("box_xmin") or not outline
            upright = _numbers(element, _HRSC_BOX_TAGS, place) if has_upright else None
            x1, y1, x2, y2 = upright or envelope(outline[0])
            extras = {"hrsc": {"Class_ID": element.findtext("Class_ID")}}
            difficult = _is_difficult(element)
            yield place, LabelledObject("ship", (x1, y1, x2, y2), False, outline, difficult, extras)


def _is_difficult(element: Element) -> bool:
    return element.findtext("difficult", "").strip().lower() in ("1", "true")


def _objects(document: Element, path: Path, dialect: str, labels: LabelSet) -> Iterator[Placed]:
    is_ours = document.findtext("research/provider") == OUR_NAME
    for element in document.iter("object"):
        place = Place(path, element.sourceline)
        with labels.going_on():
            name = element.findtext("name") or element.findtext("possibleresult/name") or ""
            if not name.strip():
                raise LabelError(place, "the object has no class <name>. Mend the label.")
            found = _shape(canonical_name(name), element, place)
            if not found.outline:
                found = rotated_about_centre(found, _take_rotation(element, place))
            # `detect` writes its score here. A label that `data convert` wrote has 1.
            score = element.findtext("possibleresult/probability", "1").strip()
            found = found._replace(unreviewed=is_ours and score != "1")
            extras = _extras(element, dialect)
            yield place, found._replace(difficult=_is_difficult(element), extras=extras)


def _take_rotation(element: Element, place: Place) -> float:
    """CVAT's rotation. It is removed from the element, so that it is not written out again."""
    attributes = element.find("attributes")
    for attribute in () if attributes is None else attributes.iterfind("attribute"):
        if attribute.findtext("name") == "rotation":
            (degrees,) = _numbers(attribute, ("value",), place)
            if degrees:
                attributes.remove(attribute)
            return degrees
    return 0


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
        polygon = _robndbox(rotated, place)
    if (upright := element.find("bndbox")) is not None:
        x1, y1, x2, y2 = _numbers(upright, _BOX_TAGS, place)
        return LabelledObject(name, (x1, y1, x2, y2), outline=(tuple(polygon),) if polygon else ())
    return outlined(name, polygon or _ring(element, place))


def _robndbox(element: Element, place: Place) -> Sequence[float]:
    tags = [child.tag for child in element]
    if _DIOR_CORNER_TAGS[0] in tags:
        return _numbers(element, _DIOR_CORNER_TAGS, place)
    # roLabelImg's angle is that of w. RSDD-SAR writes h first, and its angle is that of h.
    is_rsdd = [tag for tag in tags if tag in ("w", "h", "angle")] == ["h", "w", "angle"]
    sides = ("h", "w") if is_rsdd else ("w", "h")
    return rotated_corners(_numbers(element, ("cx", "cy", *sides, "angle"), place))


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
    # White space is removed, as it would differ once the file is written again.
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
        if UNLISTED in lists:  # With no list of training images, these would be taken for them.
            lists.setdefault("train", [])
        for split in filter(lists.__contains__, SPLITS):
            output.write(f"ImageSets/Main/{split}.txt", "".join(lists[split]))


def write_gaofen(output: Output) -> None:
    for split, stem, sample in output.each():
        image = output.place_image(sample, f"{split}/images/{stem}")
        header = sample.extras.get("gaofen") or [gaofen_source(Path(image).name)]
        document = gaofen_document(header, ((found, 1) for found in sample.objects))
        output.write(f"{split}/gt/{stem}.xml", document)
