"""Train an Ultralytics model for a fixed time, then predict the test images.

Runs in the peer's own environment; `train_peer` in benchmarks/common.py calls it.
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

# Its defaults are for hours of training. A run of minutes would end within their warm-up.
FINE_TUNING = {"batch": 8, "nbs": 8, "optimizer": "AdamW", "lr0": 0.001, "warmup_epochs": 0}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("staged", type=Path, help="folder with images/test")
    parser.add_argument("data", type=Path, help="the data.yaml to train on")
    parser.add_argument("out", type=Path)
    parser.add_argument("--weights", help="YOLO11n's to start from; default: from scratch")
    parser.add_argument("--rotated", action="store_true")
    parser.add_argument("--size", type=int, required=True)
    parser.add_argument("--minutes", type=float, required=True)
    parser.add_argument("--batch", type=int)
    parser.add_argument("--device", default="cpu")
    parser.add_argument(
        "--processor-time", action="store_true", help="count processor minutes, on one thread"
    )
    args = parser.parse_args()

    if args.rotated:
        model = YOLO("yolo11n-obb.yaml")
        if args.weights:
            model.load(args.weights)
    else:
        model = YOLO(args.weights or "yolo11n.yaml")
    threads = len(os.sched_getaffinity(0))  # Ultralytics leaves one core idle on a CPU.
    if args.processor_time:
        # Other work on the machine then takes nothing from the peer's budget.
        trainer.time, threads = SimpleNamespace(time=time.process_time), 1
    model.add_callback("on_train_start", lambda _: torch.set_num_threads(threads))
    step_ends = []
    model.add_callback("on_train_batch_end", lambda _: step_ends.append(time.perf_counter()))
    settings = dict(FINE_TUNING) if args.weights else {}
    if args.batch:
        settings.update(batch=args.batch, nbs=args.batch)
    model.train(
        data=str(args.data),
        imgsz=args.size,
        time=args.minutes / 60,
        device=args.device,
        # Plain float16 would first download a model to check itself on.
        amp="bf16" if args.device != "cpu" and torch.cuda.is_bf16_supported(False) else "fp32",
        pretrained=bool(args.weights),
        deterministic=False,
        cache="ram",
        val=False,
        plots=False,
        project=str(args.out.resolve()),
        name="train",
        exist_ok=True,
        **settings,
    )
    trained = YOLO(args.out / "train" / "weights" / "last.pt")
    found = {}
    for image in sorted((args.staged / "images/test").iterdir()):
        options = {"imgsz": args.size, "conf": 0.001, "device": args.device, "verbose": False}
        (result,) = trained.predict(image, **options)
        # x1, y1, x2, y2 or cx, cy, w, h, angle; then score and class.
        found[image.stem] = (result.boxes if result.obb is None else result.obb).data.tolist()
    (args.out / "step_ends.json").write_text(json.dumps(step_ends))
    (args.out / "found.json").write_text(json.dumps(found))


if __name__ == "__main__":
    main()
