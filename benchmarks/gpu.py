"""Check a GPU's results against the CPU's, and time training and detection beside Ultralytics.

It needs no data set, as it simulates scenes of ships, and takes under ten minutes. The exit status
is 1 if the GPU's results differ.
"""

import argparse
import copy
import json
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from common import (
    HERE,
    SCRATCH,
    add_peer_arguments,
    coco_scores,
    found_by_peer,
    measured,
    train_peer,
)
from mmengine import DefaultScope
from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from mmengine.runner import Runner

from sar_aircraft import Detector
from sar_aircraft.apis import load_config, prepare_config
from sar_aircraft.apis.train import train
from sar_aircraft.datasets.simulator import write_simulated_geotiff, write_simulated_set
from sar_aircraft.engine.device import require_device, usable_cores, using_device
from sar_aircraft.errors import UserError
from sar_aircraft.evaluation.tables import as_markdown
from sar_aircraft.labels.formats import read_labels, write_labels
from sar_aircraft.labels.label_set import Sample
from sar_aircraft.models.description import build_model

SIZE, BATCH, METRES = 640, 32, 3
COMPACT, PAPERS = "fast/compact.py", "improved_yolov5/improved_yolov5_n.py"
SHIPPED = ("ship", "ship-rotated", "aircraft")
_WARM_UP_SHARE = 0.25
Row = list[str]


@HOOKS.register_module()
class StepClock(Hook):
    """Notes when each step ends, and how many pixels a step holds."""

    ends: list[float]
    pixels: int

    def before_train(self, runner: Any) -> None:
        StepClock.ends = []

    def after_train_iter(self, runner: Any, batch_idx: int, data_batch: Any, outputs: Any) -> None:
        StepClock.pixels = data_batch["inputs"][:, 0].numel()
        self.ends.append(time.perf_counter())


def steps_a_second(ends: Sequence[float]) -> float:
    """Once warm. A GPU's queue holds too little work to matter over so many steps."""
    warm = ends[int(_WARM_UP_SHARE * len(ends)) :]
    return (len(warm) - 1) / (warm[-1] - warm[0]) if warm[1:] else np.nan


def stage(work: Path, images: int) -> Path:
    """A YOLO set, which both sides read. A fifth of it is for testing."""
    if not (simulated := work / "simulated").exists():
        write_simulated_set(simulated, images, SIZE, scene="sea", resolution=METRES)
    if not (staged := work / "staged").exists():
        labels = read_labels(simulated)
        samples, held_out = labels.samples, max(1, images // 5)
        lists = {"train": samples[held_out:], "test": samples[:held_out]}
        write_labels(replace(labels, splits=lists), staged, "yolo")
    return staged


def check_training(config: str, data: Path, work: Path, device: str) -> Row:
    """The loss and the gradient of one batch in float32, from the same weights."""
    with using_device("cpu"):
        cfg = load_config(config, {"train_dataloader.batch_size": 2})
        cfg = prepare_config(cfg, data, work_dir=work / "check")
    Path(cfg.work_dir).mkdir(exist_ok=True)
    with DefaultScope.overwrite_default_scope("mmyolo"):
        batch = next(iter(Runner.build_dataloader(cfg.train_dataloader, seed=0)))
    torch.manual_seed(0)
    model, losses, gradients = build_model(cfg.model, config), [], []
    for each in (model, copy.deepcopy(model).to(device)):
        inputs = each.data_preprocessor(copy.deepcopy(batch), training=True)
        # TensorFloat-32 keeps ten bits, which would hide a small fault.
        with torch.backends.cudnn.flags(torch.backends.cudnn.enabled, allow_tf32=False):
            (loss := each.parse_losses(each(**inputs, mode="loss"))[0]).backward()
        losses.append(loss.item())
        own = (p.grad.flatten() for p in each.parameters() if p.grad is not None)
        gradients.append(torch.cat([*own]).cpu())
    loss = abs(losses[1] / losses[0] - 1)
    gradient = float((gradients[1] - gradients[0]).norm() / gradients[0].norm())
    verdict = "same" if loss < 0.001 and gradient < 0.05 else "DIFFERS"
    return [f"One step of {config}", f"loss {loss:.1e}, gradient {gradient:.1e}", verdict]


def check_detection(model: str, image: Path, device: str) -> Row:
    """The network's scores and boxes before suppression, at the places that score best."""
    detectors = [Detector.load(model, "torch", device=each) for each in ("cpu", device)]
    tile = np.ascontiguousarray(np.atleast_3d(detectors[0].metadata.model_input.load(image)))
    expected, found = (each.backend(tile, 0) for each in detectors)
    scores = np.abs(expected.scores - found.scores).max()
    best = np.argsort(-expected.scores)[:20]
    pixels = np.abs(expected.boxes - found.boxes)[best].max()
    verdict = "same" if scores < 0.01 and pixels < 0.5 else "DIFFERS"
    return [f"Detection by {model}", f"scores {scores:.1e}, boxes {pixels:.1e} px", verdict]


def images_a_second(detector: Detector, images: Sequence[Path]) -> float:
    """From files to boxes, one image at a time, once the model is warm."""
    detector.detect(images[0])
    began = time.perf_counter()
    for image in images:
        detector.detect(image)
    return len(images) / (time.perf_counter() - began)


def timing_row(name: str, ends: Sequence[float], pixels: int, scores: str, rate: float) -> str:
    training = steps_a_second(ends) * pixels / SIZE**2
    return f"| {name} | {len(ends)} | {training:.1f} | {scores} | {rate:.1f} |"


def time_ours(config: str, staged: Path, scored: Sequence[Sample], args: argparse.Namespace) -> str:
    folder = args.work / Path(config).stem
    shutil.rmtree(folder, ignore_errors=True)
    cfg = load_config(config, {"data.root": str(staged), "data.hold_out": False, "amp": "auto"})
    cfg.update(work_dir=str(folder), custom_hooks=[{"type": "StepClock"}])
    cfg.train_cfg.minutes = args.minutes
    if config == PAPERS:
        cfg.train_dataloader.batch_size = args.batch
    with (args.work / f"{folder.name}.log").open("w") as log, redirect_stdout(log):
        train(cfg, device=args.device)
    detector = Detector.load(folder / "last.pth", device=args.device)
    results = (detector.detect(sample.image, min_score=0.001) for sample in scored)
    found = [np.column_stack([r.boxes, r.scores, r.labels]).tolist() for r in results]
    scores = coco_scores([sample.truth(detector.metadata.classes) for sample in scored], found)
    rate = images_a_second(detector, [sample.image for sample in scored])
    return timing_row(config, StepClock.ends, StepClock.pixels, scores, rate)


def time_peer(staged: Path, scored: Sequence[Sample], args: argparse.Namespace) -> str:
    flags = ("--device", args.device, "--batch", args.batch)
    weights = train_peer(args, staged, SIZE, args.minutes, flags)
    truths = [sample.truth(read_labels(staged).classes()) for sample in scored]
    scores = coco_scores(truths, found_by_peer(weights, scored))
    ends = json.loads((weights.parents[2] / "step_ends.json").read_text())
    run = measured(
        *(args.peer_python, HERE / "peers/ultralytics_detect.py", weights, "none"),
        *(sample.image for sample in scored),
        *("--engine", "torch", "--size", SIZE, "--device", args.device),
    )
    rate = len(scored) / json.loads(run.last_line)["seconds"]
    name = f"YOLO11n from {Path(args.peer_weights).name}"
    return timing_row(name, ends, args.batch * SIZE**2, scores, rate)


def has_peer(python: str) -> bool:
    probe = "import importlib.util as u, sys; sys.exit(not u.find_spec('ultralytics'))"
    return bool(shutil.which(python)) and not subprocess.run([python, "-c", probe]).returncode


def time_scene(args: argparse.Namespace) -> Iterator[Row]:
    if not (scene := args.work / f"scene_{args.scene}.tif").exists():
        write_simulated_geotiff(scene, args.scene, scene="sea", resolution=METRES)
    for device in ("cpu", args.device):
        detector = Detector.load("ship", device=device)
        seconds = 1 / images_a_second(detector, [scene] * 3)
        yield [f"{device} ({detector.backend.name})", f"{seconds:.3f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a scratch folder")
    parser.add_argument("--device", default="cuda", help="cuda, cuda:N or mps")
    parser.add_argument("--minutes", type=float, default=1, help="to train each model; 0 to skip")
    parser.add_argument("--batch", type=int, default=BATCH, help="of whole images")
    parser.add_argument("--images", type=int, default=400, help="to simulate")
    parser.add_argument("--scene", type=int, default=4096, help="the side of the large scene")
    add_peer_arguments(parser)
    args = parser.parse_args()
    require_device(args.device)
    args.work = args.work.resolve()
    args.work.mkdir(parents=True, exist_ok=True)
    name = torch.cuda.get_device_name(args.device) if "cuda" in args.device else args.device
    print(f"{name}, {usable_cores()} cores, torch {torch.__version__}. The scenes are simulated.\n")

    staged = stage(args.work, args.images)
    scored = read_labels(staged).splits["test"]
    busiest = max(scored, key=lambda sample: len(sample.objects)).image
    checks = [check_training(each, staged, args.work, args.device) for each in (COMPACT, PAPERS)]
    checks += [check_detection(model, busiest, args.device) for model in SHIPPED]
    print(as_markdown([["Against the CPU", "Difference", "Verdict"], *checks]), flush=True)
    print(as_markdown([[f"ship on {args.scene} px square", "Seconds"], *time_scene(args)]))

    if args.minutes:
        print(
            f"Each model trains for {args.minutes:g} minutes. Crops count as images by their area, "
            f"at {SIZE} x {SIZE} px to an image.\n\n"
            "| Model | Steps | Training, images/s | mAP50 | mAP50-95 | Detection, images/s |\n"
            "|---|---|---|---|---|---|"
        )
        for config in (COMPACT, PAPERS):
            print(time_ours(config, staged, scored, args), flush=True)
        if not Path(args.peer_weights).is_file():
            args.peer_weights = SCRATCH  # The start does not change its speed.
        if has_peer(args.peer_python):
            print(time_peer(staged, scored, args))
        else:
            print(f"\nUltralytics was not timed, as {args.peer_python} lacks it. See `make peers`.")
    sys.exit(any(verdict != "same" for *_, verdict in checks))


if __name__ == "__main__":
    try:
        main()
    except UserError as error:
        sys.exit(f"error: {error}")
