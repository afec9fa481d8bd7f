"""Fonts for the names that are drawn on pictures, video frames and figures."""

import logging
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import cast

from PIL import ImageFont
from PIL.ImageFont import FreeTypeFont

# Pillow looks for these in the system's font folders. They come with Linux, Windows or macOS.
_SYSTEM_FONTS = (
    *("DejaVuSans.ttf", "NotoSansCJK-Regular.ttc", "NotoSansCJK-VF.ttc", "NotoSansSC-Regular.otf"),
    *("SourceHanSans-Regular.ttc", "wqy-microhei.ttc", "wqy-zenhei.ttc", "uming.ttc"),
    *("DroidSansFallbackFull.ttf", "arial.ttf", "msyh.ttc", "simsun.ttc", "malgun.ttf"),
    *("Hiragino Sans GB.ttc", "Arial Unicode.ttf"),
)
_SMALLEST_CHINESE = 16  # Below this many pixels, the strokes of a character run together.
_NOT_A_CHARACTER = "\uffff"


def legible_names(classes: Sequence[str], size: int) -> list[tuple[str, FreeTypeFont]]:
    """The text to draw for each class, with a font that has all its characters.

    A name that no installed font can show becomes "type N", and one warning says so.
    """
    default = cast(FreeTypeFont, ImageFont.load_default(size))
    fonts = {name: default for name in classes if name.isascii()}
    fonts |= fonts_for({*classes} - {*fonts}, max(size, _SMALLEST_CHINESE))
    numbered = {name: f"type {n}" for n, name in enumerate(classes, 1) if name not in fonts}
    if numbered:
        logging.getLogger(__name__).warning(
            "No font was found for some class names, so they are drawn as numbers: %s. Install a "
            "font that has them, such as Noto Sans CJK (fonts-noto-cjk).",
            ", ".join(f"{text} is {name}" for name, text in numbered.items()),
        )
    return [(numbered.get(name, name), fonts.get(name, default)) for name in classes]


def fonts_for(texts: Iterable[str], size: int = 20) -> dict[str, FreeTypeFont]:
    """For each text that an installed font can draw whole, the first such font."""
    lacking = {*texts}
    found: dict[str, FreeTypeFont] = {}
    for name in _SYSTEM_FONTS:
        if lacking:
            with suppress(OSError):
                font = ImageFont.truetype(name, size)
                found |= {text: font for text in lacking if _can_draw(font, text)}
        lacking -= found.keys()
    return found


def _can_draw(font: FreeTypeFont, text: str) -> bool:
    """A font draws every character that it lacks as the same placeholder."""
    placeholder = bytes(font.getmask(_NOT_A_CHARACTER))
    return all(each.isspace() or bytes(font.getmask(each)) != placeholder for each in text)
