"""What the benchmarks share: running a command under measurement, and scoring by pycocotools."""

import argparse
import contextlib
import io
import json
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import yaml
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from sar_aircraft.evaluation.scores import score
from sar_aircraft.labels.label_set import GroundTruth, Sample
from sar_aircraft.structures.boxes import Detections

HERE = Path(__file__).parent
OURS = (sys.executable, "-m", "sar_aircraft")
SCRATCH = "scratch"
_OFFLINE = {
    "YOLO_OFFLINE": "true",
    "YOLO_AUTOINSTALL": "false",
    "OPENVINO_TELEMETRY_OPTOUT": "1",
    "NNCF_CI": "1",
}
# A child's peak memory starts from its parent's, so a small process launches what is measured.
_LAUNCHER = (
    "import os, subprocess, sys;"
    "_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:]).pid, 0);"
    "print(usage.ru_maxrss); sys.exit(bool(status))"
)


class Run(NamedTuple):
    seconds: float
    megabytes: float
    last_line: str


def measured(*command: object) -> Run:
    """Wall time and peak resident memory of a whole process."""
    began = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-S", "-c", _LAUNCHER, *map(str, command)],
        env=os.environ | _OFFLINE,
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stdout[-2000:]}\n{done.stderr[-2000:]}")
    *_, last_line, kilobytes = ["", *done.stdout.splitlines()]
    return Run(time.perf_counter() - began, int(kilobytes) / 1024, last_line)


def argument_parser(
    description: str | None, data: str = "a labelled data set"
) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help=data)
    parser.add_argument("work", type=Path, help="a scratch folder; what it holds is not redone")
    add_peer_arguments(parser)
    return parser


def add_peer_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--peer-python", default=".venv-peers/bin/python", help="see `make peers`")
    parser.add_argument(
        "--peer-weights",
        default="yolo11n.pt",
        metavar="FILE",
        help=f"the COCO weights that YOLO11n starts from (yolo11n.pt), or `{SCRATCH}`",
    )


def train_peer(
    args: argparse.Namespace,
    staged: Path,
    size: int,
    minutes: float,
    flags: Sequence[object] = ("--processor-time",),
) -> Path:
    """The weights of YOLO11n after that many minutes on a staged YOLO set, by default of one core.

    `flags` are those of peers/ultralytics_learn.py.
    """
    start = Path(args.peer_weights)
    out = staged.parent / f"ultralytics_{start.stem}_{size}px_{minutes:g}min"
    if not (out / "found.json").exists():
        if args.peer_weights != SCRATCH:
            if not start.is_file():
                sys.exit(f"{start}: no such file. Give --peer-weights YOLO11n's, or {SCRATCH}.")
            flags = (*flags, "--weights", start.resolve())
        # It insists on a val list, which it scores once at the end, so that list is short.
        few = sorted(staged.glob("images/train/*"))[:16]
        (listed := staged.parent / "peer-val.txt").write_text("".join(f"{path}\n" for path in few))
        names = yaml.safe_load((staged / "data.yaml").read_text())["names"]
        lists = {"train": "images/train", "val": str(listed), "names": names}
        (settings := staged.parent / "peer.yaml").write_text(
            yaml.dump(lists | {"path": str(staged)})
        )
        script, budget = HERE / "peers/ultralytics_learn.py", ("--size", size, "--minutes", minutes)
        measured(args.peer_python, script, staged, settings, out, *budget, *flags)
    return out / "train/weights/last.pt"


def found_by_peer(weights: Path, samples: Sequence[Sample]) -> list:
    """What `train_peer`'s model found in the staged test images, in rows for `coco_scores`."""
    found = json.loads((weights.parents[2] / "found.json").read_text())
    return [found[sample.image.stem] for sample in samples]


def found_by_test(run: Path, samples: Sequence[Sample], classes: Sequence[str]) -> list:
    """The same, for what `test` wrote into a run's folder."""
    rows = {sample.image.stem: [] for sample in samples}
    for each in json.loads((run / "test/detections.json").read_text()):
        x, y, width, height = each["bbox"]
        box = each.get("rbox", (x, y, x + width, y + height))
        row = (*box, each["score"], classes.index(each["category"]))
        rows[Path(each["file_name"]).stem].append(row)
    return [*rows.values()]


def coco_scores(
    truths: Sequence[GroundTruth], found: Sequence[Sequence[Sequence[float]]], iou: float = 0.5
) -> str:
    """mAP50 and mAP50-95. `found` has, for each image, rows of a box, a score and a class.

    `iou` replaces the first threshold, 0.5.
    """
    if truths[0].rotated is not None:  # pycocotools has no rotated boxes.
        width = max((len(rows[0]) for rows in found if rows), default=7)
        tables = [np.reshape(rows, (-1, width)) for rows in found]
        each = [Detections.of(t[:, :-2], t[:, -2], t[:, -1].astype(int)) for t in tables]
        classes = range(1 + max(truth.labels.max(initial=0) for truth in truths))
        summary = score(truths, each, [*map(str, classes)]).summary()
        return f"{summary['mAP50']:.3f} | {summary['mAP50-95']:.3f}"

    def record(image: int, x1: float, y1: float, x2: float, y2: float, label: float) -> dict:
        size = {"bbox": [x1, y1, x2 - x1, y2 - y1], "area": (x2 - x1) * (y2 - y1)}
        return {"image_id": image, "category_id": int(label), **size}

    labels = [
        record(image, *box, label) | {"iscrowd": int(crowd)}
        for image, truth in enumerate(truths)
        for box, label, crowd in zip(truth.boxes, truth.labels, truth.crowd, strict=True)
    ]
    results = [
        record(image, *row[:4], row[5]) | {"score": row[4]}
        for image, rows in enumerate(found)
        for row in rows
    ]
    if not results:
        return "0.000 | 0.000"
    with contextlib.redirect_stdout(io.StringIO()):
        coco = COCO()
        coco.dataset = {
            "images": [{"id": image} for image in range(len(truths))],
            "categories": [{"id": label} for label in {each["category_id"] for each in labels}],
            "annotations": [each | {"id": number} for number, each in enumerate(labels, 1)],
        }
        coco.createIndex()
        evaluation = COCOeval(coco, coco.loadRes(results), "bbox")
        evaluation.params.iouThrs[0] = iou
        most = max(len(truth.labels) for truth in truths)
        evaluation.params.maxDets = [100 if most <= 100 else 10 * most]
        evaluation.evaluate()
        evaluation.accumulate()
    precision = evaluation.eval["precision"][..., 0, 0]
    return f"{precision[0].mean():.3f} | {precision.mean():.3f}"
