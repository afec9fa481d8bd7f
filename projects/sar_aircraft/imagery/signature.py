"""The mark by which the pictures that `detect` draws are told from scenes."""

import os
from pathlib import Path

SOFTWARE = "sar-aircraft detect"
"""The text of PNG's and of TIFF's tag `Software`."""

_HEADER_BYTES = 1024


def is_drawn_by_us(path: Path) -> bool:
    if path.suffix.lower() not in (".png", ".tif", ".tiff"):
        return False
    if not (path.is_file() and os.access(path, os.R_OK)):  # It may lie in a zip.
        return False
    with path.open("rb") as file:
        return SOFTWARE.encode() in file.read(_HEADER_BYTES)
