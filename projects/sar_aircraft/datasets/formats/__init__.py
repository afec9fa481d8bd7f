"""Read a data set as it was downloaded."""

from pathlib import Path

from sar_aircraft.datasets.formats import coco, xml, yolo
from sar_aircraft.datasets.formats.layout import Layout
from sar_aircraft.datasets.labels import LabelSet
from sar_aircraft.errors import UserError


def read_labels(path: Path) -> LabelSet:
    """Read a folder in any supported format, or the YOLO set that a YAML file describes."""
    path = path.expanduser().resolve()
    if path.is_file() and path.suffix.lower() in (".yaml", ".yml"):
        labels = yolo.read(Layout(path.parent), path)
    elif path.is_dir():
        labels = _read_folder(Layout(path))
    else:
        raise UserError(f"{path}: no such folder. Give the data set's folder with --data DIR.")
    if not labels.splits:
        raise UserError(f"{path}: the data set is empty; its labels name no image.")
    return labels


def _read_folder(layout: Layout) -> LabelSet:
    description = yolo.find_description(layout)
    has_xml = bool(xml.find_label_files(layout))
    # A bare class list says little: labelling tools leave one beside XML too.
    if description and (description.suffix.lower() in (".yaml", ".yml") or not has_xml):
        return yolo.read(layout, description)
    if has_xml:
        return xml.read(layout)
    if coco.find_label_files(layout):
        return coco.read(layout)
    raise UserError(
        f"{layout.root}: no labels found. Expected VOC or Gaofen XML (in Annotations/ or gt/), "
        "COCO JSON, or YOLO text with a data.yaml or classes.txt."
    )
