"""Ultralytics' BoT-SORT on OpenVINO INT8. benchmarks/video.py calls it."""

import argparse
import csv
import time
from pathlib import Path

from ultralytics import YOLO
from ultralytics_detect import exported


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path)
    parser.add_argument("data_yaml", type=Path, help="to calibrate INT8 on")
    parser.add_argument("paths", nargs="*", type=Path, help="video and CSV; none, only to export")
    parser.add_argument("--size", type=int, required=True, help="a 16:9 frame's width")
    parser.add_argument("--save", action="store_true", help="write the annotated video too")
    parser.add_argument("--task", choices=["detect", "obb"], default="detect")
    args = parser.parse_args()
    size = [-(-args.size * 9 // 512) * 32, args.size]
    model = YOLO(exported(args.weights, "int8", size, args.data_yaml, share=0.04), task=args.task)
    if not args.paths:
        return
    video, table = args.paths
    options = {"imgsz": size, "save": args.save, "project": table.parent / "peer", "exist_ok": True}
    results = model.track(video, stream=True, tracker="botsort.yaml", verbose=False, **options)
    with table.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["frame", "x1", "y1", "x2", "y2", "track", "score"])
        for frame, result in enumerate(results):
            if not frame:
                began = time.perf_counter()
            if (found := result.boxes if result.obb is None else result.obb).is_track:
                rows = zip(found.xyxy.tolist(), found.id.tolist(), found.conf.tolist(), strict=True)
                writer.writerows([frame, *box, *rest] for box, *rest in rows)
    print(f"{frame / (time.perf_counter() - began):.1f} frames/s after the first")


if __name__ == "__main__":
    main()
