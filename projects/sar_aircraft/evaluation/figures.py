"""Saving a figure so that the class and file names in it stay plain, legible text."""

import logging
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from matplotlib import font_manager
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.text import Text

from sar_aircraft.files import atomic_write

_TITLE_CHARACTERS_AN_INCH = 12


def set_title(figure: Figure, title: str) -> None:
    """The title is wrapped here, because matplotlib's own wrapping reads $...$ as mathematics."""
    width = round(_TITLE_CHARACTERS_AN_INCH * figure.get_figwidth())
    figure.suptitle(textwrap.fill(title, width), fontsize=10)


def set_names(axis: Axis, names: Sequence[str], **style: Any) -> None:
    """Label the ticks 0, 1, 2... of an axis."""
    axis.set_ticks(range(len(names)), [*map(_drawable, names)], **style)


def _drawable(text: str) -> str:
    """A file name in another encoding holds code points that are no characters."""
    return text.encode(errors="replace").decode()


def save(figure: Figure, path: Path) -> None:
    """Every figure is saved through here. Its texts get fonts that have their characters."""
    texts = figure.findobj(Text)
    for text in texts:
        text.set(text=_drawable(text.get_text()), parse_math=False, usetex=False)
    unusual = {c for text in texts for c in text.get_text() if not c.isascii() and c.isprintable()}
    if families := _fallback_families(frozenset(unusual)):
        for text in texts:
            text.set_fontfamily([*text.get_fontfamily(), *families])
    with atomic_write(path) as scratch, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        figure.savefig(scratch, dpi=110)


@cache
def _fallback_families(characters: frozenset[str]) -> list[str]:
    """Installed fonts that have those of the characters which the default font lacks."""
    lacking = _lacking_in(font_manager.findfont(font_manager.FontProperties()), set(characters))
    families: list[str] = []
    fonts = _installed_fonts()
    while lacking and (font := next(fonts, None)):
        if (rest := _lacking_in(font.fname, lacking)) != lacking:
            families.append(font.name)
            lacking = rest
    if lacking:
        _warn_of_lacking_font()
    return families


def _lacking_in(font_file: str, characters: set[str]) -> set[str]:
    try:
        font = font_manager.get_font(font_file)
    except OSError, RuntimeError:  # The font was removed since matplotlib listed it.
        return characters
    return {character for character in characters if not font.get_char_index(ord(character))}


def _installed_fonts() -> Iterator[font_manager.FontEntry]:
    """Regular sans-serif fonts come first."""
    manager = font_manager.fontManager
    # matplotlib lists the system's fonts only once, and so misses those that were installed later.
    for file in set(font_manager.findSystemFonts()) - {font.fname for font in manager.ttflist}:
        with suppress(OSError, RuntimeError):
            manager.addfont(file)
    # A "last resort" font has a placeholder for every character.
    fonts = (
        font for font in manager.ttflist if "lastresort" not in font.name.lower().replace(" ", "")
    )
    yield from sorted(
        fonts, key=lambda f: (f.weight != 400, f.style != "normal", "Sans" not in f.name, f.name)
    )


@cache
def _warn_of_lacking_font() -> None:
    logging.getLogger(__name__).warning(
        "A font is lacking: some names are drawn as squares in the figures. Install a font that "
        "has their characters, such as Noto Sans CJK (fonts-noto-cjk) for Chinese."
    )
