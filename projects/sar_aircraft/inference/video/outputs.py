"""The table and the annotated video. Both grow as frames come, so a kill loses little."""

import csv
import io
from array import array
from collections.abc import Sequence
from contextlib import ExitStack
from fractions import Fraction
from functools import lru_cache
from pathlib import Path
from typing import Any, Self, cast

import av
import cv2
import numpy as np
from av.video.frame import PictureType
from av.video.reformatter import ColorRange, VideoReformatter
from PIL import Image, ImageColor, ImageDraw, ImageFont

from sar_aircraft.errors import UserError
from sar_aircraft.files import as_cell_text, atomic_write, reporting_full_disk
from sar_aircraft.fonts import legible_names
from sar_aircraft.imagery.video import Video
from sar_aircraft.inference.video.tracking import TrackedFrame
from sar_aircraft.results.result import SceneResult
from sar_aircraft.results.writers.pictures import COLOURS
from sar_aircraft.results.writers.tables import cells_of, columns_of

# In fragments, an MP4 plays as far as it was written, and keeps no index in memory.
_FRAGMENTS = {"movflags": "frag_keyframe+empty_moov+default_base_moof"}
_CONTAINERS = {".mp4": _FRAGMENTS, ".mov": _FRAGMENTS, ".mkv": {}, ".ts": {}}
_ENCODING = {"preset": "ultrafast", "tune": "zerolatency", "crf": "25"}
_TICK = Fraction(1, 90_000)


def check_outputs(paths: Sequence[Path], source: str) -> None:
    given = Path(source).expanduser()
    for path in paths:
        if path.suffix.lower() not in (".csv", *_CONTAINERS) or path.is_dir():
            raise UserError(
                f"{path}: for a video, expected a name that ends in .csv, {', '.join(_CONTAINERS)}."
            )
        if path.exists() and given.exists() and path.samefile(given):
            raise UserError(f"{path}: is the input itself. Give another --out.")


class Outputs:
    """No file is touched before the first frame has come."""

    def __init__(self, paths: Sequence[Path], video: Video) -> None:
        self._paths, self._video = list(dict.fromkeys(path.resolve() for path in paths)), video
        self._writers: dict[Path, TrackTable | AnnotatedVideo] = {}
        self._open = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()

    def add(self, tracked: TrackedFrame) -> None:
        for path in self._paths:
            with reporting_full_disk(path):
                if path not in self._writers:
                    self._start(path, tracked)
                self._writers[path].add(tracked)

    def _start(self, path: Path, first: TrackedFrame) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix.lower() == ".csv":
            self._writers[path] = TrackTable(path, first)
        else:
            self._writers[path] = AnnotatedVideo(path, first, self._video)
        self._open.callback(reporting_full_disk(path)(self._writers[path].close))


class _CheckedFile(io.FileIO):
    """Keeps the first failure to write, which FFmpeg's muxers do not always pass on."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        rest = memoryview(data)
        try:
            while rest and not self.error:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.error = error
        return len(data)

    def check(self) -> None:
        if self.error:
            raise self.error


class TrackTable:
    """Rows carry the vote so far. On closing, all of a track's rows get its final type."""

    def __init__(self, path: Path, first: TrackedFrame) -> None:
        self._path, self._file = path, path.open("w", newline="", encoding="utf-8")
        usual = (name for name in columns_of([first.found]) if name != "track")
        self._columns = (*usual, "frame", "time", "track")
        self._rows = csv.DictWriter(self._file, self._columns)
        self._rows.writeheader()
        # By track number, which counts up from 1: two bytes each, however long the video.
        self._types = array("H")
        self._classes, self._has_changed = first.found.classes, False

    def add(self, tracked: TrackedFrame) -> None:
        found = tracked.found
        assert found.tracks is not None
        for track, label in zip(found.tracks.tolist(), found.labels.tolist(), strict=True):
            self._types.extend([label] * (track + 1 - len(self._types)))
            self._has_changed |= self._types[track] != label
            self._types[track] = label
        self._rows.writerows(map(cells_of, tracked.rows()))
        self._file.flush()

    def close(self) -> None:
        self._file.close()
        if not self._has_changed:
            return
        names = [as_cell_text(name) for name in self._classes]
        with (
            atomic_write(self._path) as scratch,
            self._path.open(newline="", encoding="utf-8") as so_far,
            scratch.open("w", newline="", encoding="utf-8") as settled,
        ):
            writer = csv.DictWriter(settled, self._columns)
            writer.writeheader()
            writer.writerows(
                row | {"class": names[self._types[int(row["track"])]]}
                for row in csv.DictReader(so_far)
            )


class AnnotatedVideo:
    """H.264. It draws on the decoder's own planes, which spares two conversions of each frame."""

    def __init__(self, path: Path, first: TrackedFrame, video: Video) -> None:
        self._file = _CheckedFile(str(path), "w")
        self._container = av.open(self._file, "w", options=_CONTAINERS[path.suffix.lower()])
        self._stream = self._container.add_stream("libx264", video.rate, options=_ENCODING)
        self._size = np.array((first.found.width, first.found.height))
        # H.264's colour planes need even sides.
        self._even = self._size + self._size % 2
        context = self._stream.codec_context
        context.width, context.height = self._even.tolist()
        context.time_base, context.gop_size = _TICK, max(1, round(2 * video.rate))
        context.sample_aspect_ratio = video.pixel_shape
        context.colorspace = first.frame.picture.colorspace or context.colorspace
        self._converter, self._last_tick = VideoReformatter(), -1
        self._names = legible_names(first.found.classes, max(11, first.found.height // 64))

    def add(self, tracked: TrackedFrame) -> None:
        picture = self._converter.reformat(
            tracked.frame.picture,
            self._stream.codec_context.width,
            self._stream.codec_context.height,
            "yuv420p",
            dst_color_range=ColorRange.MPEG if _is_full_range(tracked.frame.picture) else None,
            threads=1,
        )
        if len(tracked.found):
            picture.make_writable()  # The decoder may still be predicting from it.
            self._draw(picture, tracked.found)
        self._last_tick = max(self._last_tick + 1, round(tracked.frame.time / _TICK))
        picture.pts, picture.time_base = self._last_tick, _TICK
        picture.pict_type = PictureType.NONE
        self._container.mux(self._stream.encode(picture))
        self._file.check()

    def close(self) -> None:
        with self._file, self._container:
            self._container.mux(self._stream.encode())
        self._file.check()

    def _draw(self, picture: av.VideoFrame, found: SceneResult) -> None:
        planes = [
            np.frombuffer(cast(bytes, p), np.uint8).reshape(p.height, -1) for p in picture.planes
        ]
        outlines = np.rint(found.corners * self._even / self._size).astype(np.int32)
        for label in np.unique(found.labels).tolist():
            ours = outlines[found.labels == label]
            for plane, level, shrink in zip(planes, _yuv(label), (1, 2, 2), strict=True):
                cv2.polylines(plane, list(ours // shrink), True, level, 2 // shrink)
        assert found.tracks is not None
        for label, track, (x, y) in zip(found.labels, found.tracks, outlines.min(1), strict=True):
            name, font = self._names[label]
            text = _caption(f"{name} {track}", font)
            place = planes[0][max(y - len(text) - 1, 0) :, max(x, 0) :][
                : len(text), : text.shape[1]
            ]
            place[:] = text[: len(place), : place.shape[1]]


def _is_full_range(picture: av.VideoFrame) -> bool:
    return picture.color_range == ColorRange.JPEG


def _yuv(label: int) -> tuple[float, float, float]:
    colour = np.array([[ImageColor.getrgb(COLOURS[label % len(COLOURS)])]], np.uint8)
    bright, red, blue = cv2.cvtColor(colour, cv2.COLOR_RGB2YCrCb).ravel().tolist()
    return bright, blue, red


@lru_cache(maxsize=4096)
def _caption(text: str, font: ImageFont.FreeTypeFont) -> np.ndarray:
    _, top, right, bottom = map(int, font.getbbox(text))
    label = Image.new("L", (right + 4, bottom - top + 4), 16)
    ImageDraw.Draw(label).text((2, 2 - top), text, 235, font)
    return np.asarray(label)
