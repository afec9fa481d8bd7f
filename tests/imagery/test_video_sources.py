"""Turned and mirrored files, and recordings and live feeds from a server on the loopback."""

import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice

import numpy as np
import pytest
from videos import film, write_video

from sar_aircraft.imagery.video import Video

FRAMES = film(100, (96, 64))
HLS = {"hls_time": "0.4", "hls_list_size": "0"}


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("mirror", [None, "left to right", "top to bottom"])
def test_frames_are_turned_and_mirrored_as_a_player_shows_them(tmp_path, degrees, mirror):
    turn = (degrees, mirror == "left to right", mirror == "top to bottom")
    stored = np.add.outer(np.arange(64), 2 * np.arange(96)).astype(np.uint8)
    with Video(write_video(tmp_path / "a.mp4", [stored] * 2, turn=turn), 1) as video:
        first, _ = video.frames()
    shown = np.rot90(stored, degrees // 90)
    shown = np.fliplr(shown) if turn[1] else np.flipud(shown) if turn[2] else shown
    assert np.abs(first.pixels.astype(int) - shown).mean() < 3


@pytest.fixture
def server(tmp_path):
    """Serves the folder without ranges. After "?unsized" it sends a file in chunks."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            name, _, manner = self.path[1:].partition("?")
            if not (tmp_path / name).exists():
                return self.send_error(404)
            content = (tmp_path / name).read_bytes()
            self.send_response(200)
            self.send_header("Connection", "close")
            if manner == "unsized":
                self.send_header("Transfer-Encoding", "chunked")
                content = b"%x\r\n%b\r\n0\r\n\r\n" % (len(content), content)
            else:
                self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            with suppress(ConnectionError):
                self.wfile.write(content[: len(content) // 2] if manner == "cut" else content)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listening:
        threading.Thread(target=listening.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{listening.server_port}"
        listening.shutdown()


def read_slowly(video, more=None):
    """The numbers of the frames that a detector gets if it stalls after the first."""
    frames = video.frames()
    first = next(frames)
    time.sleep(0.15)
    numbers = [first.number, *(frame.number for frame in islice(frames, more))]
    frames.close()
    return numbers


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.ts", {}),
        ("a.ts?unsized", {}),
        ("a.h264", {}),
        ("a.mkv?unsized", {"live": "1"}),
        ("a.mp4?unsized", {"movflags": "frag_keyframe+empty_moov"}),
        ("a.m3u8", HLS),
        ("a.m3u8?unsized", HLS),
    ],
)
def test_a_recording_on_a_server_loses_no_frame(tmp_path, server, name, options):
    write_video(tmp_path / name.partition("?")[0], FRAMES, **options)
    with Video(f"{server}/{name}", 1) as video:
        assert read_slowly(video) == list(range(100))
    assert (video.is_live, video.dropped, video.fault) == (False, 0, "")


def test_a_playlist_that_is_still_growing_is_read_from_its_start(tmp_path, server):
    write_video(tmp_path / "a.m3u8", FRAMES, hls_flags="omit_endlist", **HLS)
    with Video(f"{server}/a.m3u8", 1) as video:
        assert read_slowly(video, 79) == list(range(80))
    assert video.is_live


@pytest.mark.parametrize("segment", ["a0.ts", "a4.ts", "a9.ts"])
def test_a_playlists_missing_segment_is_a_fault(tmp_path, server, segment):
    write_video(tmp_path / "a.m3u8", FRAMES, **HLS)
    (tmp_path / segment).unlink()
    with Video(f"{server}/a.m3u8", 1) as video:
        assert 80 < len(list(video.frames())) < 100
    assert "is cut or damaged" in video.fault


def test_a_download_that_breaks_off_is_a_fault(tmp_path, server):
    write_video(tmp_path / "a.ts", FRAMES)
    with Video(f"{server}/a.ts?cut", 1) as video:
        *_, last = video.frames()
    assert f"broke off after frame {last.number} " in video.fault
