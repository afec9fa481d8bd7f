"""Pascal VOC and the Gaofen challenge's XML: one label file an image."""

from functools import cache
from pathlib import Path, PureWindowsPath
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from sar_aircraft.datasets.class_names import canonical_name
from sar_aircraft.datasets.formats.layout import Layout, read_lines, split_named_in
from sar_aircraft.datasets.labels import Box, LabelledObject, LabelSet, envelope, parse_number
from sar_aircraft.errors import UserError
from sar_aircraft.imagery.raster import IMAGE_SUFFIXES, image_size


def find_label_files(layout: Layout) -> list[Path]:
    """XML in a folder named for labels, else beside the images. Other XML may be predictions."""
    files = [path for path in layout.files(".xml") if not path.name.endswith(".aux.xml")]
    return [path for path in files if layout.in_label_folder(path)] or [
        path for path in files if path.parent in layout.images
    ]


def read(layout: Layout) -> LabelSet:
    files = find_label_files(layout)
    labels = LabelSet(layout.root, "VOC")
    listed = _listed_splits(layout, {path.stem for path in files})
    image_folders = cache(layout.image_folders)
    for path in files:
        split = listed.get(path.stem) if listed else split_named_in(layout.parts(path)[:-1])
        if listed and split is None:
            continue
        content = path.read_bytes().strip()
        if not content:
            labels.notes.append(f"{path} is empty, so its image counts as holding no objects.")
        document = _parse(content or b"<annotation/>", path)
        if document.find("objects") is not None:
            labels.format = "Gaofen XML"
        image = layout.image_of(path, image_folders(path.parent))
        labels.add(split or "train", image, image_size(image), _objects(document, path))

    used = sum(map(len, labels.splits.values()))
    if used < len(files):
        labels.notes.append(
            f"{len(files) - used} label files are in no split list and are not used."
        )
    stems = {path.stem for path in files}
    folders = {folder for path in files for folder in image_folders(path.parent)}
    if unlabelled := sum(len(layout.images[folder].keys() - stems) for folder in folders):
        labels.notes.append(f"{unlabelled} images have no label file and are not used.")
    return labels


def _parse(content: bytes, path: Path) -> Element:
    try:
        document = ElementTree.fromstring(content)
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise UserError(f"{path}: broken XML ({error}). Mend it and save it as UTF-8.") from error
    if document.tag != "annotation":
        raise UserError(
            f"{path}: found <{document.tag}>, expected the <annotation> of a VOC or Gaofen "
            "label file. Move it away from the labels."
        )
    return document


def _objects(document: Element, path: Path) -> list[tuple[str, LabelledObject]]:
    objects = []
    for number, element in enumerate(document.iter("object"), 1):
        where = f"{path}, object {number}"
        name = canonical_name(
            element.findtext("name") or element.findtext("possibleresult/name") or ""
        )
        if not name:
            raise UserError(f"{where}: no class <name>. Mend the label.")
        objects.append((where, LabelledObject(name, _box(element, where))))
    return objects


def _box(element: Element, where: str) -> Box:
    if (corners := element.find("bndbox")) is not None:
        x1, y1, x2, y2 = (
            parse_number(corners.findtext(tag, ""), f"{where}, <{tag}>")
            for tag in ("xmin", "ymin", "xmax", "ymax")
        )
        return x1, y1, x2, y2
    points = [(point.text or "").split(",") for point in element.iterfind("points/point")]
    if len(points) < 2 or any(len(point) != 2 for point in points):
        raise UserError(
            f"{where}: expected a <bndbox>, or <points> of the form x,y. Mend the label."
        )
    return envelope([parse_number(text, where) for point in points for text in point])


def _listed_splits(layout: Layout, labelled: set[str]) -> dict[str, str]:
    """Each name's split, by VOC's lists; empty where there are none."""
    lists = {
        path.stem.lower(): path
        for path in layout.files(".txt")
        if path.parent == layout.root or path.parent.name.lower() in ("main", "imagesets")
    }
    listed: dict[str, str] = {}
    for list_name in ("test", "val", "train", "trainval"):
        if (path := lists.get(list_name)) is None:
            continue
        split = "train" if list_name == "trainval" else list_name
        for number, line in read_lines(path):
            entry = PureWindowsPath(line)
            name = entry.stem if entry.suffix.lower() in {".xml", *IMAGE_SUFFIXES} else entry.name
            if name not in labelled:
                raise UserError(
                    f"{path}, line {number}: there is no label file {name}.xml. "
                    "Add it or remove the line."
                )
            first = listed.setdefault(name, split)
            if first == "test" and split == "train":
                raise UserError(
                    f"{path}, line {number}: {name} is in the test list too. Keep it in one."
                )
            if first == "val" and list_name == "train":
                raise UserError(
                    f"{path}, line {number}: {name} is in the val list too. Keep it in one."
                )
    return listed
