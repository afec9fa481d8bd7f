import csv
import socket
import threading
import time

import av
import cv2
import numpy as np
import pytest
from builders import only_message, run
from videos import COUNT, SHIPS, camera, decoded, film, sea, write_video

from sar_aircraft import Detector
from sar_aircraft.imagery.scene_ref import SceneRef
from sar_aircraft.imagery.video import Frame, Video
from sar_aircraft.inference.video.motion import CameraMotion
from sar_aircraft.inference.video.outputs import TrackTable
from sar_aircraft.inference.video.tracking import TrackedFrame
from sar_aircraft.inference.video.tracks import Tracks
from sar_aircraft.results.result import SceneResult
from sar_aircraft.structures.boxes import ious


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def detect(source, folder, *flags):
    outs = ("--out", folder / "found.csv", "--out", folder / "found.mp4")
    return run("detect", source, "--model", "ship", "--min-score", 0.3, *outs, *flags)


def test_each_ship_keeps_one_track_through_jerks_and_no_frame_is_lost(tmp_path):
    frames = film()
    frames[13] = np.zeros_like(frames[13])
    assert detect(write_video(tmp_path / "=12:30 飞机.MP4", frames), tmp_path) == 0
    rows, tracks = rows_of(tmp_path / "found.csv"), {}
    for row in rows:
        number, box = int(row["frame"]), np.array([float(row[k]) for k in ("x1", "y1", "x2", "y2")])
        centres = np.column_stack([SHIPS, np.ones(3)]) @ camera(number).T
        overlaps = ious(box, np.hstack([centres - (21, 10), centres + (21, 10)]))
        assert overlaps.max() > 0.5
        assert float(row["time"]) == pytest.approx(number / 25)
        tracks.setdefault(int(overlaps.argmax()), set()).add(row["track"])
    assert len(rows) == 3 * (COUNT - 1)
    assert rows[0]["image"] == "'=12:30 飞机.MP4"
    assert sorted(map(sorted, tracks.values())) == [["1"], ["2"], ["3"]]

    written = decoded(tmp_path / "found.mp4")
    assert [at for at, _ in written] == pytest.approx(np.arange(COUNT) / 25)
    for number, ((_, picture), frame) in enumerate(zip(written, frames, strict=True)):
        assert (np.ptp(picture, axis=2) > 60).any() == (number != 13)
        assert np.median(np.abs(picture[..., 1].astype(int) - frame)) <= 3


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mkv", {"sound": 3}),
        ("a.ts", {}),
        ("a.h264", {}),
        ("a.avi", {}),
        ("a.flv", {}),
        ("a.mpg", {"codec": "mpeg2video"}),
        ("a.wmv", {"codec": "wmv2"}),
        ("a.mov", {"pixels": "yuv444p10le", "sound": 1}),
        ("a.avi", {"codec": "mjpeg", "pixels": "yuvj420p"}),
        ("a.avi", {"codec": "mpeg4"}),
        ("a.webm", {"codec": "libvpx"}),
        ("a.mkv", {"codec": "ffv1", "pixels": "gray"}),
    ],
)
def test_formats_give_the_same_frames_and_times(tmp_path, name, options):
    frames = film(12)
    with Video(write_video(tmp_path / name, frames, **options), 1) as video:
        read = list(video.frames())
    assert not video.fault
    assert [frame.time for frame in read] == pytest.approx(np.arange(12) / 25)
    for ours, truth in zip(read, frames, strict=True):
        assert abs(ours.pixels.mean() - truth.mean()) < 1.5
        assert np.abs(ours.pixels.astype(int) - truth).mean() < 4


def test_full_range_and_odd_sides_come_out_as_they_went_in(tmp_path):
    frames = film(3, (321, 241))
    assert detect(write_video(tmp_path / "a.avi", frames, "mjpeg", "yuvj420p"), tmp_path) == 0
    (_, picture), *_ = decoded(tmp_path / "found.mp4")
    assert picture.shape == (242, 322, 3)
    assert np.median(picture) == pytest.approx(np.median(frames[0]), abs=3)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", {"movflags": "faststart"}),
        ("a.mkv", {}),
        ("a.ts", {}),
        ("a.avi", {"codec": "mpeg4"}),
    ],
)
def test_a_cut_file_keeps_the_results_and_says_where_it_ended(tmp_path, capsys, name, options):
    path = write_video(tmp_path / name, film(), **options)
    with av.open(path) as container:
        packet = [each for each in container.demux() if each.size][20]
    path.write_bytes(path.read_bytes()[: packet.pos + packet.size // 2])
    assert detect(path, tmp_path) == 1
    written = len(decoded(tmp_path / "found.mp4"))
    assert f"ends after frame {written - 1} (" in only_message(capsys)
    assert 20 <= written <= 21
    assert {int(row["frame"]) for row in rows_of(tmp_path / "found.csv")} >= set(range(20))


def test_damage_in_the_middle_is_passed_and_named(tmp_path, capsys):
    path = write_video(tmp_path / "a.mp4", film())
    content = bytearray(path.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 3000] = bytes(3000)
    path.write_bytes(content)
    assert detect(path, tmp_path) == 1
    assert "faulty or missing, the first at frame" in only_message(capsys)
    assert float(rows_of(tmp_path / "found.csv")[-1]["time"]) == pytest.approx((COUNT - 1) / 25)


def test_times_stay_true_wherever_the_damage_lies(tmp_path):
    content = write_video(path := tmp_path / "a.mp4", film()).read_bytes()
    for share in np.arange(0.2, 0.65, 0.02):
        start = int(share * len(content))
        path.write_bytes(content[:start] + bytes(3000) + content[start + 3000 :])
        with Video(path, 1) as video:
            for frame in video.frames():
                assert frame.time == pytest.approx(frame.picture.time)


def test_refusals_leave_earlier_results_alone(tmp_path, capsys):
    path = write_video(tmp_path / "a.mp4", film(3))
    (tmp_path / "found.csv").write_text("earlier")
    (cut := tmp_path / "cut.mp4").write_bytes(path.read_bytes()[:5000])
    for source, flags, said in [
        (cut, (), "lacks the index"),
        (tmp_path / "none.mp4", (), "no such file"),
        ("http://127.0.0.1:9/scene.tif", (), "is an image"),
        (path, ("--out", path), "is the input itself"),
        (path, ("--out", tmp_path / "a.geojson"), "for a video, expected"),
        (path, ("--ray",), "one video or stream at a time"),
    ]:
        assert detect(source, tmp_path, "--overwrite", *flags) == 1
        assert said in only_message(capsys)
    assert (tmp_path / "found.csv").read_text() == "earlier"
    assert len(decoded(path)) == 3


def served(content):
    server = socket.create_server(("127.0.0.1", 0))

    def send():
        with server, server.accept()[0] as client:
            client.sendall(content)

    threading.Thread(target=send, daemon=True).start()
    return f"tcp://pilot:secret@127.0.0.1:{server.getsockname()[1]}?token=secret"


def test_a_stream_that_outruns_the_detector_drops_frames_and_counts_them(tmp_path):
    content = write_video(tmp_path / "a.ts", film(90)).read_bytes()
    tracking, numbers = Detector.load("ship").track(served(content)), []
    for frame, _ in tracking:
        while tracking.video.decoded < 90 and not numbers:
            time.sleep(0.01)
        numbers.append(frame.number)
        assert frame.time == pytest.approx(frame.number / 25)
    assert tracking.video.dropped == 90 - len(numbers) > 60
    assert numbers[-1] == 89


def test_a_streams_password_is_neither_printed_nor_stored(tmp_path, capsys):
    assert detect(served(write_video(tmp_path / "a.ts", film(8)).read_bytes()), tmp_path) == 0
    said = capsys.readouterr().out
    assert "3 tracks in 8 frames" in said
    assert "0 dropped" in said
    assert "secret" not in said + (tmp_path / "found.csv").read_text()


def test_camera_motion_is_the_true_one():
    motion, frames = CameraMotion(), film(4)
    *_, found = (motion(cv2.resize(frame, None, fx=3, fy=3)) for frame in frames[2:])
    before, after = (np.vstack([3 * camera(number), (0, 0, 1)]) for number in (2, 3))
    corners = np.array([[0, 0, 1], [960, 720, 1]]).T
    np.testing.assert_allclose(
        found @ corners, (after @ np.linalg.inv(before) @ corners)[:2], atol=2
    )


def test_a_track_takes_its_type_by_vote_and_outlives_weak_frames(tmp_path):
    tracks, said, table = Tracks(0.5, 25), [], None
    seen = [(1, 0.6), (0, 0.9), (0, 0.9), (1, 0.95), *[(0, 0.2)] * 40, (1, 0.9)]
    for number, (label, score) in enumerate(seen):
        arrays = np.array([[10.0, 10, 40, 40]]), np.float32([score]), np.array([label])
        found = SceneResult("a", 99, 99, ("A220", "A330"), *arrays, None, "", SceneRef("a"))
        tracked = TrackedFrame(Frame(number, 0, None, None), tracks.update(found, np.eye(2, 3)))
        said += [(row["track"], row["class"]) for row in tracked.rows()]
        table = table or TrackTable(tmp_path / "a.csv", tracked)
        table.add(tracked)
    table.close()
    assert said == [(1, "A330"), *[(1, "A220")] * 4]
    assert [row["class"] for row in rows_of(tmp_path / "a.csv")] == ["A220"] * 5


@pytest.mark.parametrize("zoom", [1, 3, 8])
def test_zoom_finds_the_ships_at_any_scale(tmp_path, zoom):
    large = cv2.resize(
        sea()[100:300, 140:440], None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC
    )
    cv2.imwrite(str(image := tmp_path / "a.png"), large)
    flags = ("--model", "ship", "--min-score", 0.4, "--out", tmp_path / "a.csv", "--zoom")
    assert run("detect", image, *flags) == 0
    rows = rows_of(tmp_path / "a.csv")
    boxes = np.array([[float(row[k]) for k in ("x1", "y1", "x2", "y2")] for row in rows])
    truth = np.hstack([SHIPS - (161, 110), SHIPS - (119, 90)]) * zoom
    assert len(boxes) == 3
    assert (ious(truth[:, None], boxes).max(1) > 0.6).all()
