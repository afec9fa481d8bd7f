"""Tracking beside Ultralytics on a 1080p pan and zoom over labelled images, and its memory."""

import csv
import statistics
from collections import defaultdict
from pathlib import Path

import av
import cv2
import numpy as np
from common import HERE, OURS, argument_parser, coco_scores, measured
from scenes import pave

from sar_aircraft.labels.formats import read_labels
from sar_aircraft.labels.label_set import GroundTruth
from sar_aircraft.structures.boxes import covered, ious

WIDTH, HEIGHT, RATE = 1920, 1080, 30


def camera(frame: int) -> np.ndarray:
    """Scene to frame: about 12 px a frame, a zoom of 0.8 to 1.4, and a jerk each second."""
    turn, zoom = frame / 200, 1.1 + 0.3 * np.sin(frame / 40)
    x, y = 4096 + 2200 * np.cos(turn), 4096 + 2200 * np.sin(turn) + 40 * (frame // RATE % 2)
    return np.array([[zoom, 0, WIDTH / 2 - zoom * x], [0, zoom, HEIGHT / 2 - zoom * y]])


def film(path: Path, scene: np.ndarray, frames: int) -> Path:
    if not path.exists():
        with av.open(path, "w") as container:
            stream = container.add_stream("libx264", RATE, options={"preset": "veryfast"})
            stream.width, stream.height = WIDTH, HEIGHT
            for frame in range(frames):
                view = cv2.warpAffine(scene, camera(frame), (WIDTH, HEIGHT))
                container.mux(stream.encode(av.VideoFrame.from_ndarray(view, "gray")))
            container.mux(stream.encode())
    return path


def looped(source: Path, path: Path, times: int) -> Path:
    with av.open(path, "w") as out:
        stream = None
        for lap in range(times):
            with av.open(source) as clip:
                original = clip.streams.video[0]
                stream = stream or out.add_stream_from_template(original)
                for packet in (each for each in clip.demux(original) if each.size):
                    packet.pts += lap * original.duration
                    packet.dts += lap * original.duration
                    packet.stream = stream
                    out.mux(packet)
    return path


def judge(table: Path, truth: GroundTruth, frames: int) -> str:
    """mAP50 and mAP50-95 of upright boxes, and how often an object changed its track."""
    rows = defaultdict(list)
    with table.open(newline="") as file:
        for row in csv.DictReader(file):
            keys = ("x1", "y1", "x2", "y2", "score", "track")
            rows[int(row["frame"])].append([float(row[key]) for key in keys])
    truths, last_track, switches = [], {}, 0
    for frame in range(frames):
        matrix = camera(frame)
        boxes = truth.boxes * matrix[0, 0] + np.tile(matrix[:, 2], 2)
        shown = covered(boxes, np.array([0, 0, WIDTH, HEIGHT]))
        present = np.flatnonzero(shown > 0)
        truths.append(GroundTruth(boxes[present], truth.labels[present], shown[present] < 0.99))
        if rows[frame]:
            found = np.array(rows[frame])
            for index, overlaps in zip(
                present, ious(boxes[present, None], found[:, :4]), strict=True
            ):
                if overlaps.max() > 0.5:
                    track = found[overlaps.argmax(), 5]
                    switches += last_track.get(index, track) != track
                    last_track[index] = track
    found = [[[*row[:5], 0] for row in rows[frame]] for frame in range(frames)]
    return f"{coco_scores(truths, found)} | {switches} in {len(last_track)} objects"


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--peer", type=Path, help="its weights, from unseen.py or learning.py")
    parser.add_argument("--peer-data", type=Path, help="the YAML file that it was trained with")
    parser.add_argument("--frames", type=int, default=300)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--long", type=Path, metavar="CLIP", help="only: memory as CLIP is looped")
    parser.add_argument("--laps", nargs="+", type=int, default=[10, 100])
    parser.add_argument("--rotated", action="store_true", help="for a rotated model and peer")
    args = parser.parse_args()
    model = ("--model", "ship-rotated" if args.rotated else "ship")
    table, annotated = ("--out", args.work / "tracks.csv"), ("--out", args.work / "tracks.mp4")
    if args.long:
        for laps in args.laps:
            clip = looped(args.long, args.work / "long.mkv", laps)
            run = measured(*OURS, "detect", clip, *model, *table, *annotated)
            print(f"{laps} laps: {run.seconds:.0f} s, {run.megabytes:.0f} MB", flush=True)
        return

    labels = read_labels(args.data, rotated=args.rotated)
    scene, truth = pave(labels.splits["test"], labels.classes(), args.rotated)
    args.work.mkdir(parents=True, exist_ok=True)
    clip = film(args.work / f"pan_{args.frames}.mp4", scene, args.frames)
    peer = (args.peer_python, HERE / "peers/ultralytics_track.py", args.peer, args.peer_data)
    ours = (*OURS, "detect", clip, *model, *table)
    commands = {"sar-aircraft, CSV and video": (*ours, *annotated), "sar-aircraft, CSV": ours}
    for size in (WIDTH, WIDTH * 2 // 3) if args.peer else ():
        options = ("--size", size, "--task", "obb" if args.rotated else "detect")
        measured(*peer, *options)
        run = (*peer, clip, table[1], *options)
        commands[f"Ultralytics at {size}, CSV and video"] = (*run, "--save")
        commands[f"Ultralytics at {size}, CSV"] = run

    seconds, quality = defaultdict(list), {}
    for _ in range(args.rounds):
        for name, command in commands.items():
            seconds[name].append(run := measured(*command))
            quality[name] = quality.get(name) or judge(table[1], truth, args.frames)
    print("| Set-up | Frames/s, whole process | Memory (MB) | mAP50 | mAP50-95 | Track switches |")
    for name, runs in seconds.items():
        speed = args.frames / statistics.median(run.seconds for run in runs)
        print(f"| {name} | {speed:.1f} | {runs[0].megabytes:.0f} | {quality[name]} |")
        print(runs[0].last_line)


if __name__ == "__main__":
    main()
