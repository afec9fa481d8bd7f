"""Tell videos and streams from images, by name alone."""

import re
from pathlib import Path

_SUFFIXES = "3gp 264 avi flv h264 h265 hevc m2ts m4v mkv mov mp4 mpeg mpg mts mxf ogv ts webm wmv"


def is_address(source: str | Path) -> bool:
    return isinstance(source, str) and bool(re.match(r"[a-z]+://", source))


def is_video(source: str | Path) -> bool:
    path = Path(source)
    is_named_so = path.suffix[1:].lower() in _SUFFIXES.split()
    return is_address(source) or (is_named_so and not path.is_dir())
