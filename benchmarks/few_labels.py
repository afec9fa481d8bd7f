"""Accuracy against the number of labelled objects, from several starts and for YOLO11n from COCO.

Images are taken in the order of their names, until they hold that many objects. A set with splits
is scored on its own held-out one. Of any other, the last 400 images are scored, and those to train
on start at number 300, which leaves the first 300 for choosing settings.
"""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import (
    OURS,
    argument_parser,
    coco_scores,
    found_by_peer,
    found_by_test,
    measured,
    train_peer,
)

from sar_aircraft.labels.formats import read_labels, write_labels
from sar_aircraft.labels.label_set import LabelSet, Sample

FIRST, SCORED = 300, 400
STARTS = {
    "scratch": ("fast/compact.py",),
    "ship": ("fast/few_labels.py", "--from", "ship"),
    "imagenet": ("fast/resnet18.py",),
}


def with_only(labels: LabelSet, name: str) -> LabelSet:
    """The objects of all other classes become background."""
    splits = {
        split: [replace(s, objects=tuple(o for o in s.objects if o.name == name)) for s in samples]
        for split, samples in labels.splits.items()
    }
    return replace(labels, splits=splits, declared_classes=(name,))


def pool_and_scored(labels: LabelSet) -> tuple[list[Sample], list[Sample]]:
    pool = sorted(labels.splits["train"], key=lambda sample: sample.name)
    if held_out := labels.splits.get("test") or labels.splits.get("val"):
        return pool, held_out
    return pool[FIRST:-SCORED], pool[-SCORED:]


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--only", metavar="CLASS", help="learn this class alone")
    parser.add_argument("--objects", type=int, nargs="+", default=[10, 30, 100, 300])
    parser.add_argument("--empty", type=int, default=10, help="images with no object to add")
    parser.add_argument("--starts", nargs="*", choices=STARTS, default=[*STARTS])
    parser.add_argument("--minutes", type=float, default=1, help="on one core")
    parser.add_argument("--peer-minutes", type=float, nargs="*", default=[1, 5])
    parser.add_argument("--peer-size", type=int, default=256)
    args = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"

    labels = read_labels(args.data)
    if args.only:
        if args.only not in labels.classes():
            parser.error(f"--only {args.only}: expected one of {', '.join(labels.classes())}")
        labels = with_only(labels, args.only)
    classes, (pool, scored) = labels.classes(), pool_and_scored(labels)
    truths = [sample.truth(classes) for sample in scored]
    empty = [sample for sample in pool if not sample.objects]
    empty = empty[:: max(1, len(empty) // max(1, args.empty))][: args.empty]
    pool = [sample for sample in pool if sample.objects]
    totals = np.cumsum([len(sample.objects) for sample in pool])
    print("| Objects | Images | Start | Minutes | mAP50 | mAP50-95 |\n|---|---|---|---|---|---|")
    for last in sorted({*np.searchsorted(totals[:-1], args.objects).tolist()}):
        training = pool[: last + 1] + empty
        staged = args.work.resolve() / f"{totals[last]}_in_{len(training)}" / "staged"
        if not staged.exists():
            lists = {"train": training, "test": scored}
            write_labels(replace(labels, splits=lists), staged, "yolo", link_images=True)
        row = f"| {totals[last]} | {len(training)}"

        for start in args.starts:
            out = staged.parent / f"{start}_{args.minutes:g}min"
            if not (out / "test/detections.json").exists():
                options = ("--data", staged, "--work-dir", out, "--minutes", args.minutes)
                # Like the peer, it trains on every labelled image.
                whole = ("--cfg-options", "data.hold_out=False")
                measured(*OURS, "train", *STARTS[start], *options, "--resume", *whole)
                measured(*OURS, "test", out / "config.py", out / "last.pth", "--no-audit")
            scores = coco_scores(truths, found_by_test(out, scored, classes))
            print(f"{row} | {start} | {args.minutes:g} | {scores} |", flush=True)
        for minutes in args.peer_minutes:
            weights = train_peer(args, staged, args.peer_size, minutes)
            scores = coco_scores(truths, found_by_peer(weights, scored))
            name = f"YOLO11n from {Path(args.peer_weights).name}"
            print(f"{row} | {name} | {minutes:g} | {scores} |", flush=True)


if __name__ == "__main__":
    main()
