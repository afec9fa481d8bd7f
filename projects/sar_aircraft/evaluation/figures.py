"""Saving a figure so that the class and file names in it stay plain, legible text."""

import logging
import textwrap
import warnings
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from matplotlib import font_manager
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.text import Text

from sar_aircraft.files import atomic_write
from sar_aircraft.fonts import fonts_for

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
    default = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    lacking = {each for each in characters if not default.get_char_index(ord(each))}
    fonts = fonts_for(lacking)
    if lacking - fonts.keys():
        _warn_of_lacking_font()
    files = sorted({str(font.path) for font in fonts.values()})
    for file in files:
        font_manager.fontManager.addfont(file)
    return [font_manager.get_font(file).family_name for file in files]


@cache
def _warn_of_lacking_font() -> None:
    logging.getLogger(__name__).warning(
        "A font is lacking: some names are drawn as squares in the figures. Install a font that "
        "has their characters, such as Noto Sans CJK (fonts-noto-cjk) for Chinese."
    )
