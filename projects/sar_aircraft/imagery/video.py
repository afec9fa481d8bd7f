"""Frames from a video file or a stream."""

import math
import os
import threading
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple, Self

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from sar_aircraft.errors import UserError
from sar_aircraft.imagery.raster import IMAGE_SUFFIXES
from sar_aircraft.imagery.sources import is_address, public_name, require_no_remote_scene

MAX_FRAME_PIXELS = 8192 * 8192
_SILENT_SECONDS = 10.0
_WAITING_FRAMES = 16
_MOST_REORDERED = 16  # Frames, in H.264 and H.265.
_TRANSPORT_PACKETS = (188, 192, 204)
_SLACK_SECONDS = 0.1  # Containers round their duration.
_PLAYLISTS = ("hls", "dash")


class Frame(NamedTuple):
    number: int
    """From 0. Frames that were dropped count."""
    time: float
    """Seconds from the first frame."""
    picture: av.VideoFrame
    pixels: np.ndarray
    """Full-range uint8, grey (H, W) or RGB (H, W, 3)."""


class Video:
    """Iterate once. Afterwards its counts and `fault` say how that went."""

    def __init__(self, source: str | Path, channels: int) -> None:
        self._format = "gray" if channels == 1 else "rgb24"
        self._converter = VideoReformatter()
        require_no_remote_scene(source)
        if is_address(source):
            self.name, address = public_name(str(source)), str(source)
        else:
            self.name = os.fsencode(Path(source).name).decode(errors="replace")
            address = f"file:{Path(source).expanduser().absolute()}"
        if Path(self.name).suffix.lower() in IMAGE_SUFFIXES:
            raise UserError(f"{self.name}: is an image, not a video. Give it to `detect`.")
        options = {
            "analyzeduration": "500000",  # A stream's frames pile up while it is probed.
            "live_start_index": "0",  # FFmpeg would skip most of a playlist that has no end mark.
            "http_persistent": "0",  # Else FFmpeg 9 aborts the process on a missing last segment.
        }
        if not is_address(source):
            # A file may be a playlist in disguise, which must not send us elsewhere.
            options = {"protocol_whitelist": "file"}
        try:
            self._container = av.open(address, options=options, timeout=_SILENT_SECONDS)
        except av.FFmpegError as error:
            raise UserError(self._why_unopened(source, error)) from error
        stream = self._container.streams.best("video")
        if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
            self._container.close()
            raise UserError(f"{self.name}: holds no video that can be decoded.")
        self._stream = stream
        # With threads by frame, a decoder loses the frames in flight when one is damaged.
        stream.codec_context.thread_type = "SLICE"
        stream.codec_context.options = {"max_pixels": str(MAX_FRAME_PIXELS)}
        rate, shape = stream.guessed_rate or stream.average_rate or 25, stream.sample_aspect_ratio
        self.rate = Fraction(rate.numerator, rate.denominator)
        self._stored_shape = Fraction(shape.numerator, shape.denominator) if shape else Fraction(1)
        self.pixel_shape = self._stored_shape
        """A pixel's width over its height, in the frames as they are given."""
        self._read_error = ""
        self.is_live = is_address(source) and self._has_no_end(str(source))
        # A playlist's segments come in bursts, and stay on the server until they are fetched.
        self._can_wait = not self.is_live or self._container.format.name in _PLAYLISTS
        self.expected_frames = stream.frames or None
        self.decoded = self.dropped = self.damaged = 0
        self.seconds = 0.0
        """The time of the last frame."""
        self.fault = ""
        self._first_damage = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._container.close()

    def frames(self) -> Generator[Frame]:
        pictures = self._timed() if self._can_wait else self._newest(self._timed())
        size = None
        try:
            for number, time, decoded in pictures:
                picture = self._as_displayed(decoded)
                size = size or (picture.width, picture.height)
                pixels = self._converter.reformat(picture, *size, self._format, threads=1)
                yield Frame(number, time, picture, pixels.to_ndarray())
        finally:
            pictures.close()
        if not self.decoded:
            raise UserError(f"{self.name}: no frame could be decoded. It is empty or damaged.")

    def _has_no_end(self, address: str) -> bool:
        """Tell a live stream from a recording. Many recordings state no duration either."""
        container = self._container
        if container.format.name in _PLAYLISTS or not address.startswith(("http", "ftp", "sftp")):
            return not container.duration
        return container.format.name == "mpjpeg"  # This is how a web camera sends its pictures.

    def _as_displayed(self, picture: av.VideoFrame) -> av.VideoFrame:
        """The picture turned and mirrored as a player shows it."""
        if (matrix := picture.side_data.get("DISPLAYMATRIX")) is None:
            return picture
        # A stored pixel (x, y) is shown at (a x + c y, b x + d y).
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        is_transposed = abs(b) > abs(a)
        across, down = (c, b) if is_transposed else (a, d)
        if not is_transposed and across >= 0 and down >= 0:
            return picture
        pixels = picture.to_ndarray(format="rgb24")
        if is_transposed:
            pixels, self.pixel_shape = pixels.swapaxes(0, 1), 1 / self._stored_shape
        pixels = pixels[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]
        return av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels, np.uint8), "rgb24")

    def _timed(self) -> Generator[tuple[int, float, av.VideoFrame]]:
        origin = None
        for picture in self._pictures():
            if picture.is_corrupt:
                self._note_damage()
            following = self.seconds + float(1 / self.rate) if self.decoded else 0.0
            # AVI stores only when to decode, and the display times guessed from that are unordered.
            ticks = picture.dts if self._container.format.name == "avi" else picture.pts
            stamp = None if ticks is None else float(ticks * (self._stream.time_base or 0))
            # Stamps may be missing, or start again where recordings were joined.
            if stamp is not None and (origin is None or self._starts_again(stamp - origin)):
                origin = stamp - following
            self.seconds = following if stamp is None or origin is None else stamp - origin
            self.decoded += 1
            yield self.decoded - 1, self.seconds, picture

    def _starts_again(self, time: float) -> bool:
        """After damage a decoder may give a few frames out of order, which is no new start."""
        is_only_late = self.damaged and time > max(0, self.seconds - _MOST_REORDERED / self.rate)
        return time <= self.seconds and not is_only_late

    def _demux(self) -> Iterator[av.Packet]:
        try:
            yield from self._container.demux()
        except av.FFmpegError as error:
            is_silent = isinstance(error, av.ExitError)
            self._read_error = "nothing more came" if is_silent else str(error.strerror)

    def _pictures(self) -> Iterator[av.VideoFrame]:
        began, reached = math.inf, 0.0
        for packet in self._demux():
            if packet.pts is not None:
                end = (packet.pts + (packet.duration or 0)) * packet.time_base
                began, reached = min(began, float(end)), max(reached, float(end))
            if packet.stream_index == self._stream.index and packet.size:
                yield from self._decode(packet)
        yield from self._decode(None)
        reason = self._read_error
        if self._container.format.name in _PLAYLISTS:
            # Its duration counts from its first frame, and its stamps may start again on the way.
            reached = max(reached - began, self.seconds) + float(1 / self.rate)
        promised = (self._container.duration or 0) / av.time_base
        if self._container.format.name == "avi":  # Its duration is guessed from the file's size.
            promised = float(self._stream.frames * (self._stream.time_base or 0))
        if not reason and 0 < reached < promised - _SLACK_SECONDS - float(1 / self.rate):
            reason = f"it should last {promised:.2f} s"
        is_transport = self._container.format.name == "mpegts" and not self.is_live
        if is_transport and all((self._container.size or 0) % n for n in _TRANSPORT_PACKETS):
            reason = reason or "its last packet is incomplete"  # It states no duration.
        self._explain(reason)

    def _decode(self, packet: av.Packet | None) -> list[av.VideoFrame]:
        try:
            pictures = self._stream.codec_context.decode(packet)
        except av.FFmpegError:
            self._note_damage()
            return []
        if packet and packet.is_corrupt and not any(picture.is_corrupt for picture in pictures):
            self._note_damage()
        return pictures

    def _note_damage(self) -> None:
        self._first_damage = self._first_damage if self.damaged else self.decoded
        self.damaged += 1

    def _explain(self, reason: str) -> None:
        end = f"frame {self.decoded - 1} ({self.seconds:.2f} s)"
        if self.is_live:  # Joining a stream, or losing a packet, is no fault of anyone's.
            self.fault = f"{self.name}: broke off after {end}: {reason}." if reason else ""
        elif self._read_error and is_address(self.name):
            self.fault = f"{self.name}: broke off after {end}, and may be incomplete: {reason}."
        elif reason:
            self.fault = f"{self.name}: is cut or damaged, and ends after {end}: {reason}."
        elif self.damaged:
            self.fault = (
                f"{self.name}: is cut or damaged: {self.damaged} of its frames are faulty or "
                f"missing, the first at frame {self._first_damage}. It ends after {end}."
            )

    def _newest(
        self, pictures: Iterator[tuple[int, float, av.VideoFrame]]
    ) -> Generator[tuple[int, float, av.VideoFrame]]:
        """A stream cannot wait: read it apart, and drop the oldest frames that are not taken."""
        waiting: deque[tuple[int, float, av.VideoFrame]] = deque()
        changed, ended = threading.Condition(), threading.Event()

        def read() -> None:
            try:
                for picture in pictures:
                    with changed:
                        if ended.is_set():
                            return
                        if len(waiting) == _WAITING_FRAMES:
                            waiting.popleft()
                            self.dropped += 1
                        waiting.append(picture)
                        changed.notify()
            finally:
                with changed:
                    ended.set()
                    changed.notify()

        with ThreadPoolExecutor(1) as reader:
            reading = reader.submit(read)
            try:
                while True:
                    with changed:
                        changed.wait_for(lambda: waiting or ended.is_set())
                        if not waiting:
                            break
                        picture = waiting.popleft()
                    yield picture
            finally:
                ended.set()
        reading.result()

    def _why_unopened(self, source: str | Path, error: av.FFmpegError) -> str:
        if is_address(source):
            silent = isinstance(error, av.ExitError)
            reason = f"nothing came in {_SILENT_SECONDS:g} s" if silent else error.strerror
            return (
                f"{self.name}: cannot be opened ({reason}). Check that it is sending video. To "
                "search a scene, download it and give the file."
            )
        if not Path(source).expanduser().exists():
            return f"{source}: no such file."
        return (
            f"{self.name}: cannot be read as video ({error.strerror}). If it is an MP4 or MOV that "
            "was cut short, it lacks the index at its end."
        )
