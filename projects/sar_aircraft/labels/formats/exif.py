"""A JPEG's EXIF orientation, which labelling tools apply and our image reader does not."""

import re
import struct
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from sar_aircraft.labels.label_set import Sample, envelope

_TAG = 0x0112
# From a point as shown to the stored one: whether to swap the axes, then mirror x, and mirror y.
_TO_STORED = {
    2: (False, True, False),
    3: (False, True, True),
    4: (False, False, True),
    5: (True, False, False),
    6: (True, False, True),
    7: (True, True, True),
    8: (True, True, False),
}
# The tag's entry, as a short or a long number, in each byte order. The group is its value.
_ENTRY = re.compile(
    rb"(?:\x12\x01[\x03\x04]\0\x01\0\0\0|\x01\x12\0\x03\0\0\0\x01\0|\x01\x12\0\x04\0\0\0\x01\0\0\0)"
    rb"([\x02-\x08])"
)


class JpegHeader(NamedTuple):
    size: tuple[int, int]
    orientation: int
    """1 where the image is shown as it is stored."""
    exif: bytes

    @property
    def shown_size(self) -> tuple[int, int]:
        return self.size[::-1] if self.orientation >= 5 else self.size


def read_jpeg_header(path: Path) -> JpegHeader | None:
    """None for any other file, and for a damaged one."""
    if path.suffix.lower() not in (".jpg", ".jpeg"):
        return None
    from PIL import Image, JpegImagePlugin  # `detect` imports this module, and needs neither.

    try:
        # Pillow warns of faults in EXIF fields that do not matter here.
        with warnings.catch_warnings(action="ignore"), JpegImagePlugin.JpegImageFile(path) as file:
            tags, block = Image.Exif(), file.info.get("exif", b"")
            tags.load(block)
            orientation = tags.get(_TAG) if tags.get(_TAG) in _TO_STORED else 1
            return JpegHeader(file.size, orientation or 1, block)
    except OSError, SyntaxError, ValueError, struct.error:
        return None


def in_stored_pixels(sample: Sample, orientation: int) -> Sample:
    """Turn a sample whose size and objects are those of the image as it is shown."""
    swaps, mirrors_x, mirrors_y = _TO_STORED[orientation]
    width, height = (sample.height, sample.width) if swaps else (sample.width, sample.height)

    def turned(values: Sequence[float]) -> tuple[float, ...]:
        xs, ys = (values[1::2], values[::2]) if swaps else (values[::2], values[1::2])
        points = (
            (width - x if mirrors_x else x, height - y if mirrors_y else y)
            for x, y in zip(xs, ys, strict=True)
        )
        return tuple(round(value, 9) for point in points for value in point)

    objects = tuple(
        found._replace(box=envelope(turned(found.box)), outline=(*map(turned, found.outline),))
        for found in sample.objects
    )
    return replace(sample, width=width, height=height, objects=objects)


def with_orientation_reset(path: Path) -> bytes | None:
    """The file with only its orientation changed, to 1. None where that is already so."""
    header = read_jpeg_header(path)
    if header is None or header.orientation == 1:
        return None
    block = _ENTRY.sub(lambda entry: entry[0][:-1] + b"\x01", header.exif)
    return path.read_bytes().replace(header.exif, block, 1)
