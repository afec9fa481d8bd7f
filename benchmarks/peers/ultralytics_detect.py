"""Time Ultralytics on single images, or under SAHI on a scene. benchmarks/detection.py calls it."""

import argparse
import json
import os
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from ultralytics import YOLO


def exported(
    weights: Path, engine: str, size: int | list[int], data: Path, share: float = 0.1
) -> str:
    """An OpenVINO export made once, in a folder of its own for each size and precision."""
    if engine == "torch":
        return str(weights)
    copy = weights.with_name(f"{engine}_{size}") / weights.name
    if not list(copy.parent.glob("*_openvino_model")):
        copy.parent.mkdir(exist_ok=True)
        copy.write_bytes(weights.read_bytes())
        options = {"quantize": 8, "data": str(data), "split": "train", "fraction": share}
        YOLO(copy).export(format="openvino", imgsz=size, **(options if engine == "int8" else {}))
    return str(next(copy.parent.glob("*_openvino_model")))


def on_images(model: str, args: argparse.Namespace) -> list:
    network = YOLO(model, task=args.task)
    options = {"imgsz": args.size, "conf": args.min_score, "device": args.device, "verbose": False}
    if args.device != "cpu":
        options["quantize"] = 16
    network.predict(args.inputs[0], **options)
    torch.set_num_threads(len(os.sched_getaffinity(0)))
    args.began = time.perf_counter()
    results = []
    for image in args.inputs:
        if args.scale:
            options["imgsz"] = 32 * round(args.scale * max(Image.open(image).size) / 32)
        results.append(network.predict(image, **options)[0])
    return [(each.boxes if each.obb is None else each.obb).data.tolist() for each in results]


def on_scene(model: str, args: argparse.Namespace) -> list:
    from sahi import AutoDetectionModel
    from sahi.predict import get_prediction, get_sliced_prediction

    network = AutoDetectionModel.from_pretrained(
        "ultralytics",
        model,
        confidence_threshold=args.min_score,
        image_size=args.size,
        device="cpu",
        task=args.task,
    )
    network.device = "cpu"  # With its own torch.device, Ultralytics reloads the model every slice.
    get_prediction(np.zeros((args.slice, args.slice, 3), np.uint8), network)
    args.began = time.perf_counter()
    result = get_sliced_prediction(
        args.inputs[0],
        network,
        slice_height=args.slice,
        slice_width=args.slice,
        overlap_height_ratio=0.2,
        overlap_width_ratio=0.2,
        perform_standard_pred=False,
        force_postprocess_type=True,
        postprocess_type="NMS",
        verbose=0,
    )
    args.ended = time.perf_counter()
    found = result.object_prediction_list
    return [[[*shape_of(o), float(o.score.value), int(o.category.id)] for o in found]]


def shape_of(found: Any) -> list[float]:
    if found.mask is None:
        return [*map(float, found.bbox.to_xyxy())]
    corners = np.reshape(found.mask.segmentation[0], (4, 2))
    along, across = corners[1] - corners[0], corners[2] - corners[1]
    sides = np.hypot(*along), np.hypot(*across)
    return [*map(float, (*corners.mean(0), *sides, np.arctan2(along[1], along[0])))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path)
    parser.add_argument("data_yaml", type=Path, help="to calibrate INT8 on")
    parser.add_argument("inputs", nargs="*", help="none, only to export")
    parser.add_argument("--engine", choices=["torch", "float", "int8"], required=True)
    parser.add_argument("--size", type=int, required=True)
    parser.add_argument("--slice", type=int)
    parser.add_argument("--min-score", type=float, default=0.25)
    parser.add_argument("--scale", type=float, help="resize each image by this, not to --size")
    parser.add_argument("--task", choices=["detect", "obb"], default="detect")
    parser.add_argument("--device", default="cpu", help="for single images; a GPU gets float16")
    parser.set_defaults(ended=None)
    args = parser.parse_args()
    model = exported(args.weights, args.engine, args.size, args.data_yaml)
    if args.inputs:
        found = (on_scene if args.slice else on_images)(model, args)
        print(
            json.dumps(
                {"seconds": (args.ended or time.perf_counter()) - args.began, "found": found}
            )
        )


if __name__ == "__main__":
    main()
