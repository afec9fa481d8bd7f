"""The annotated video and the table: on a full disk, and with names that need a font."""

import resource
from contextlib import contextmanager

import numpy as np
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from videos import decoded, film, write_video

from sar_aircraft.errors import UserError
from sar_aircraft.imagery.scene_ref import SceneRef
from sar_aircraft.imagery.video import Video
from sar_aircraft.inference.video.outputs import Outputs
from sar_aircraft.inference.video.tracking import TrackedFrame
from sar_aircraft.results.result import SceneResult


def annotate(source, out, name="ship"):
    arrays = np.array([[10.0, 40, 60, 60]]), np.float32([0.9]), np.array([0])
    found = SceneResult(
        "a", 96, 64, (name,), *arrays, None, "", SceneRef("a"), tracks=np.array([1])
    )
    with Video(source, 1) as video, Outputs([out], video) as outputs:
        for frame in video.frames():
            outputs.add(TrackedFrame(frame, found))
    return out


@contextmanager
def room_for(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("suffix", ["mp4", "mov", "mkv", "ts", "csv"])
def test_running_out_of_room_is_an_error_that_names_the_file(tmp_path, suffix):
    source, out = write_video(tmp_path / "a.mp4", film(60, (96, 64))), tmp_path / f"out.{suffix}"
    size = annotate(source, out).stat().st_size
    assert suffix == "csv" or len(decoded(out)) == 60
    for room in (0, size // 2, size - 1):
        with pytest.raises(UserError, match=f"out.{suffix}: cannot be written"), room_for(room):
            annotate(source, out)


@pytest.fixture
def font_folder(tmp_path, monkeypatch):
    """The only folder in which fonts are looked for."""
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    monkeypatch.setenv("XDG_DATA_DIRS", str(tmp_path))
    (tmp_path / "fonts").mkdir()
    return tmp_path / "fonts"


def write_font(path, characters):
    """Each of its characters is a solid block, and every other one is blank."""
    pen = TTGlyphPen(None)
    pen.moveTo((0, 0))
    for corner in ((0, 1000), (1000, 1000), (1000, 0)):
        pen.lineTo(corner)
    pen.closePath()
    font = FontBuilder(1000)
    font.setupGlyphOrder([".notdef", "block"])
    font.setupCharacterMap(dict.fromkeys(map(ord, characters), "block"))
    font.setupGlyf({".notdef": TTGlyphPen(None).glyph(), "block": pen.glyph()})
    font.setupHorizontalMetrics({".notdef": (500, 0), "block": (1000, 0)})
    font.setupHorizontalHeader(ascent=1000, descent=0)
    font.save(path)


def first_frame(folder, name):
    source = write_video(folder / "a.mp4", [np.full((64, 96), 40, np.uint8)])
    return decoded(annotate(source, folder / "out.mp4", name))[0][1]


def test_a_chinese_name_is_drawn_in_a_font_that_has_it(tmp_path, font_folder, caplog):
    write_font(font_folder / "DejaVuSans.ttf", "0123456789")
    write_font(font_folder / "wqy-microhei.ttc", "货船0123456789")
    assert first_frame(tmp_path, "货船")[23:35, 14:42].min() > 200
    assert not caplog.messages


def test_a_name_with_no_font_is_drawn_as_a_number_and_one_line_says_so(
    tmp_path, font_folder, caplog
):
    write_font(font_folder / "DejaVuSans.ttf", "0123456789")
    np.testing.assert_array_equal(first_frame(tmp_path, "货船"), first_frame(tmp_path, "type 1"))
    (message,) = caplog.messages
    assert "type 1 is 货船. Install a font" in message
