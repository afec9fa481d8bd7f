"""Train an Ultralytics model from scratch for a fixed time, then predict the test images.

Runs in the peer's own environment; benchmarks/learning.py calls it.
"""

import argparse
import json
import os
import time
from pathlib import Path
from types import SimpleNamespace

os.environ["YOLO_OFFLINE"] = "true"

import torch
from ultralytics import YOLO
from ultralytics.engine import trainer


def use_all_cores(_trainer: object) -> None:
    # Ultralytics leaves one core idle on a CPU.
    torch.set_num_threads(len(os.sched_getaffinity(0)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("staged", type=Path, help="folder with data.yaml and images/test")
    parser.add_argument("out", type=Path)
    parser.add_argument("--data", type=Path, help="instead of the data.yaml in that folder")
    parser.add_argument("--model", default="yolo11n.yaml")
    parser.add_argument("--size", type=int, required=True)
    parser.add_argument("--minutes", type=float, required=True)
    parser.add_argument("--amp", default="fp32", choices=["fp32", "bf16"])
    parser.add_argument(
        "--processor-time", action="store_true", help="count processor minutes, on one thread"
    )
    args = parser.parse_args()

    model = YOLO(args.model)
    if args.processor_time:
        # Other work on the machine then takes nothing from the peer's budget.
        trainer.time = SimpleNamespace(time=time.process_time)
        model.add_callback("on_train_start", lambda _: torch.set_num_threads(1))
    else:
        model.add_callback("on_train_start", use_all_cores)
    model.train(
        data=str(args.data or args.staged / "data.yaml"),
        imgsz=args.size,
        time=args.minutes / 60,
        amp=args.amp,
        pretrained=False,
        deterministic=False,
        cache="ram",
        val=False,
        plots=False,
        project=str(args.out.resolve()),
        name="train",
        exist_ok=True,
    )
    trained = YOLO(args.out / "train" / "weights" / "last.pt")
    found = {}
    for image in sorted((args.staged / "images/test").iterdir()):
        (result,) = trained.predict(image, imgsz=args.size, conf=0.001, verbose=False)
        # x1, y1, x2, y2 or cx, cy, w, h, angle; then score and class.
        found[image.stem] = (result.boxes if result.obb is None else result.obb).data.tolist()
    (args.out / "found.json").write_text(json.dumps(found))


if __name__ == "__main__":
    main()
