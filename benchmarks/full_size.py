"""Time and memory of the main job, on SAR-AIRcraft-1.0's real labels with simulated pixels.

It trains with a kill and a resume, tests, and does the same with a shortened `make paper`.
The scores mean nothing.
"""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import cv2
import numpy as np
from common import HERE, argument_parser, measured

from sar_aircraft.labels.formats import inspect_labels

PAPER_ROWS = "ablation/1_yolov5s.py ablation/8_improved.py baselines/yolov3_d53.py"
PAPER_FLAGS = "--minutes 0.7 --seeds 0 --cfg-options model_input.size=160"


def give_pixels(labelled: Path, folder: Path) -> None:
    """Fresh speckle for each image, with bright points in each box."""
    shutil.copytree(labelled, folder, copy_function=shutil.copyfile)
    for each in (folder, *filter(Path.is_dir, folder.rglob("*"))):
        each.chmod(0o755)
    (folder / "JPEGImages").mkdir()
    rng = np.random.default_rng(0)
    rayleigh = np.rint(18 * np.sqrt(-2 * np.log(1 - np.arange(256) / 256))).astype(np.uint8)
    for sample in inspect_labels(labelled).samples:
        noise = np.frombuffer(rng.bytes(sample.width * sample.height), np.uint8)
        image = cv2.LUT(noise.reshape(sample.height, sample.width), rayleigh)
        for box in sample.boxes:
            for point in rng.uniform(box[:2], box[2:], (30, 2)).astype(int).tolist():
                cv2.circle(image, point, 2, int(rng.integers(150, 256)), -1)
        cv2.imwrite(str(folder / "JPEGImages" / f"{sample.image.stem}.jpg"), image)


def killed_once_there(path: Path, *command: object) -> float:
    """Kill a command and its children as soon as it has written `path`. Gives the seconds."""
    began = time.perf_counter()
    process = subprocess.Popen([*map(str, command)], stdout=subprocess.DEVNULL, process_group=0)
    while not path.exists():
        if process.poll() is not None:
            sys.exit(f"{command} ended before it wrote {path}.")
        time.sleep(0.2)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    return time.perf_counter() - began


def report(step: str, *command: object) -> None:
    before = os.times()
    run, after = measured(*command), os.times()
    busy = (
        after.children_user + after.children_system - before.children_user - before.children_system
    )
    print(f"| {step} | {run.seconds:.0f} | {busy:.0f} | {run.megabytes:,.0f} |", flush=True)


if __name__ == "__main__":
    args = argument_parser(__doc__).parse_args()
    data, run, tools = args.work / "set", args.work / "run", HERE.parent / "tools"
    if not data.exists():
        give_pixels(args.data, data)
    print("| Step | Seconds | Processor seconds | Memory (MB) |\n|---|---|---|---|")
    if not run.exists():
        train = [sys.executable, tools / "train.py", "fast/improved_yolov5_n.py", "--data", data]
        train += ["--work-dir", run, "--resume", "--cfg-options", "train_cfg.max_epochs=2"]
        train.append("train_dataloader.dataset.epoch_views=4000")
        print(f"| Train, until killed | {killed_once_there(run / 'last.pth', *train):.0f} | | |")
        report("Resume, and validate", *train)
        report("Test", sys.executable, tools / "test.py", run / "config.py", run / "best.pth")
    tables = args.work.absolute() / "paper"
    paper = ["make", "-C", HERE.parent, "--old-file=install", "paper", f"PAPER={PAPER_ROWS}"]
    paper += [f"BIN={Path(sys.executable).parent}", f"DATA={data.absolute()}"]
    paper.append(f"FLAGS=--work-dir {tables} {PAPER_FLAGS}")
    first = tables / "8_improved/seed0/config.py"
    print(f"| `make paper`, until killed | {killed_once_there(first, *paper):.0f} | | |")
    report("`make paper` again, to its tables", *paper)
