"""Signs of labels in a format that we do not read, whose set must not pass as class folders."""

import re
from pathlib import Path

from sar_aircraft.labels.formats.layout import Layout, read_start
from sar_aircraft.labels.formats.naming import LABEL_FOLDER
from sar_aircraft.labels.label_set import KEPT_FILE

_MASK_FOLDER = re.compile(r"(masks?|labels?|annotations?|ground_?truth)([_-]?\w)?", re.IGNORECASE)
_TABLES = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".ndjson", ".xml", ".kml")
_BINARY_TABLES = (".xlsx", ".xls", ".parquet", ".mat", ".pkl", ".tfrecord", ".npy", ".npz")
_NAMED_FOR_LABELS = re.compile(r"label|annot|box|ground.?truth|(?<![a-z])gt(?![a-z])", re.I)
_POSITION = re.compile(
    r"(?<![a-z])(b(nd|ounding)?_?box(es)?|box_?2d|[xy]_?(min|max|cent(er|re))|encodedpixels|wkt"
    r"|geometry|polygon|shape_attributes|(rectangle|polygon)labels)(?![a-z])"
    r"|(?<![a-z])(left|top|x1?|rows?|lat(itude)?)\W+([\w.]+\W+){0,3}"
    r"\w*(top|left|y1?|col(umn)?s?|lon(gitude)?)(?![a-z])",
    re.IGNORECASE,
)
_FOUR_NUMBERS = re.compile(r"((?<![\w.])-?\d+(\.\d+)?[ \t,;()]+){3}-?\d")
_MOST_SNIFFED = 20


def unread_labels(layout: Layout) -> Path | None:
    """A file or a folder that seems to say where the objects in the images are."""
    for folder in layout.folders[1:]:
        is_named = LABEL_FOLDER.fullmatch(folder.name) or _MASK_FOLDER.fullmatch(folder.name)
        if is_named and any(folder.iterdir()):
            return folder
    for suffix in _TABLES:
        for paths in layout.candidates(suffix).values():
            for path in paths[:_MOST_SNIFFED]:
                if _holds_positions(layout, path) and not _describes_chips(layout, path):
                    return path
    binary = layout.files(*_BINARY_TABLES)
    return next((path for path in binary if _NAMED_FOR_LABELS.search(path.stem)), None)


def _holds_positions(layout: Layout, path: Path) -> bool:
    if path.name == KEPT_FILE or path.name.lower().endswith(".aux.xml"):
        return False
    start = read_start(path).replace("\0", "")  # The zero bytes are those of UTF-16.
    is_markup = path.suffix.lower() not in (".csv", ".tsv", ".txt")
    is_per_image = layout.has_image_named(path.stem)
    if not (is_markup or is_per_image or path.suffix.lower() != ".txt"):
        # Any other text file may be a read-me, unless it lists images.
        return _names_an_image(layout, start) and bool(_FOUR_NUMBERS.search(start))
    if is_markup and is_per_image:  # A chip's metadata gives its own place on the ground.
        return bool(re.search("bbox|bndbox|polygon|points", start, re.IGNORECASE))
    return bool(_POSITION.search(start) or (not is_markup and _FOUR_NUMBERS.search(start)))


def _names_an_image(layout: Layout, text: str) -> bool:
    words = re.findall(r"[^\s,;\"'/\\]+", text)
    return any(layout.has_image_named(word) for word in words if not word.isdecimal())


def _describes_chips(layout: Layout, path: Path) -> bool:
    """Whether a table has one row for each image, and names each one's folder as its class."""
    lines = read_start(path, path.stat().st_size).split("\n")
    rows = [set(re.split(r"[,;\t\"/\\]", line)) for line in lines]
    folders = {folder.name for folder in layout.images}
    in_a_class = sum(not folders.isdisjoint(row) for row in rows)
    count = sum(map(len, layout.images.values()))
    return len(folders) > 1 and in_a_class == count and _names_an_image(layout, read_start(path))
