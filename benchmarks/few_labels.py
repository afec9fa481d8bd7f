"""Accuracy against the number of labelled objects, from scratch, from `ship` and for YOLO11n.

The images are taken in the order of their names. The last 400 are scored, and those to train on
start at number 300. The first 300 are left for choosing settings.
"""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import OURS, argument_parser, coco_scores, measured, train_peer

from sar_aircraft.datasets.formats import read_labels, write_labels

FIRST, SCORED, PEER_SIZE = 300, 400, 256
STARTS = {
    "scratch": ("fast/compact.py",),
    "ship": ("fast/few_labels.py", "--from", "ship"),
}


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--objects", type=int, nargs="+", default=[10, 30, 100, 300])
    parser.add_argument("--starts", nargs="*", choices=STARTS, default=[*STARTS])
    parser.add_argument("--minutes", type=float, default=0.5)
    parser.add_argument("--peer-minutes", type=float, nargs="*", default=[1, 1, 1, 20])
    args = parser.parse_args()

    labels = read_labels(args.data)
    classes, samples = labels.classes(), sorted(labels.samples, key=lambda sample: sample.name)
    pool, scored = samples[FIRST:-SCORED], samples[-SCORED:]
    truths = [sample.truth(classes) for sample in scored]
    totals = np.cumsum([len(sample.objects) for sample in pool])
    print("| Objects | Start | Minutes | mAP50 | mAP50-95 |\n|---|---|---|---|---|")
    for index, count in enumerate(args.objects):
        staged = args.work.resolve() / str(count) / "staged"
        if not staged.exists():
            lists = {"train": pool[: np.searchsorted(totals, count) + 1], "test": scored}
            write_labels(replace(labels, splits=lists), staged, "yolo")

        for start in args.starts:
            if not (out := staged.parent / f"{start}_{args.minutes:g}min").exists():
                options = ("--data", staged, "--work-dir", out, "--minutes", args.minutes)
                measured(*OURS, "train", *STARTS[start], *options)
                measured(*OURS, "test", out / "config.py", out / "last.pth", "--no-audit")
            scores = coco_scores(truths, found_by_test(out, scored, classes))
            print(f"| {count} | {start} | {args.minutes:g} | {scores} |", flush=True)
        for minutes in args.peer_minutes[index : index + 1]:
            run = train_peer(args, staged, PEER_SIZE, minutes).parents[2]
            found = json.loads((run / "found.json").read_text())
            scores = coco_scores(truths, [found[sample.image.stem] for sample in scored])
            print(f"| {count} | YOLO11n | {minutes:g} | {scores} |", flush=True)


def found_by_test(run: Path, samples: list, classes: tuple[str, ...]) -> list:
    rows = {sample.image.stem: [] for sample in samples}
    for each in json.loads((run / "test/detections.json").read_text()):
        x, y, width, height = each["bbox"]
        row = (x, y, x + width, y + height, each["score"], classes.index(each["category"]))
        rows[Path(each["file_name"]).stem].append(row)
    return [*rows.values()]


if __name__ == "__main__":
    main()
