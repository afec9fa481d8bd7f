import warnings

import numpy as np
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import font_manager
from matplotlib.figure import Figure
from PIL import Image

from sar_aircraft.evaluation import figures, plots
from sar_aircraft.labels.label_set import GroundTruth
from sar_aircraft.structures.boxes import Detections


@pytest.fixture(autouse=True)
def forgotten_fonts(monkeypatch, tmp_path):
    own = [font for font in font_manager.fontManager.ttflist if font.name == "DejaVu Sans"]
    monkeypatch.setattr(font_manager.fontManager, "ttflist", own)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    monkeypatch.setenv("XDG_DATA_DIRS", str(tmp_path))
    figures._fallback_families.cache_clear()
    figures._warn_of_lacking_font.cache_clear()


def ink(text, path):
    """How many dark pixels a text takes."""
    figure = Figure((2, 1))
    figure.text(0.1, 0.1, text, size=40)
    with warnings.catch_warnings(action="error"):
        figures.save(figure, path)
    with Image.open(path) as picture:
        return (np.asarray(picture.convert("L")) < 128).sum()


def test_names_that_look_like_mathematics_stay_text(tmp_path):
    name, box, label = "a_$1_$2 \udcff.jpg", np.array([[1.0, 1, 9, 9]]), np.array([0])
    truth, found = GroundTruth(box, label, np.array([False])), Detections(box, np.ones(1), label)
    plots.plot_example(
        np.zeros((16, 16), np.uint8), truth, {name: found}, [name], name, tmp_path / "a.jpg"
    )
    plots.plot_confusion(np.eye(2, dtype=int), [name], name, tmp_path / "b.png")
    dollars = ink("$$", tmp_path / "c.png")
    assert ink("$1$", tmp_path / "c.png") == pytest.approx(
        dollars + ink("1", tmp_path / "c.png"), rel=0.05
    )


def test_one_line_says_that_a_font_is_lacking(tmp_path, caplog):
    ink("飞", tmp_path / "a.png")
    ink("机", tmp_path / "b.png")
    assert ["font is lacking" in message for message in caplog.messages] == [True]


def test_a_newly_installed_font_is_found_by_its_characters(tmp_path, caplog):
    pen = TTGlyphPen(None)
    pen.moveTo((0, 0))
    for point in ((0, 1000), (1000, 1000), (1000, 0)):
        pen.lineTo(point)
    pen.closePath()
    font = FontBuilder(1000)
    font.setupGlyphOrder([".notdef", "block"])
    font.setupCharacterMap({ord("飞"): "block"})
    font.setupGlyf({".notdef": TTGlyphPen(None).glyph(), "block": pen.glyph()})
    font.setupHorizontalMetrics({".notdef": (1000, 0), "block": (1000, 0)})
    font.setupHorizontalHeader(ascent=1000, descent=0)
    font.setupNameTable({"familyName": "Block", "styleName": "Regular"})
    font.setupOS2()
    font.setupPost()
    (tmp_path / "fonts").mkdir()
    font.save(tmp_path / "fonts/NotoSansSC-Regular.otf")
    # The glyph fills its em square, which is 40 points at 110 dots an inch.
    assert ink("飞", tmp_path / "a.png") == pytest.approx((40 / 72 * 110) ** 2, rel=0.05)
    assert not caplog.messages
