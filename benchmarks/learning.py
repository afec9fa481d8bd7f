"""Accuracy for training time: the fast recipe from scratch, beside YOLO11n from COCO weights."""

import os
from dataclasses import replace
from itertools import product
from pathlib import Path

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
from sar_aircraft.labels.splits import make_splits, split_to_score


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--peer-minutes", type=float, nargs="*", default=[5, 20])
    parser.add_argument("--peer-sizes", type=int, nargs="*", default=[320])
    parser.add_argument("--minutes", type=float, nargs="*", default=[1, 5])
    parser.add_argument("--config", default="fast/compact.py")
    parser.add_argument("--rotated", action="store_true", help="against YOLO11n-OBB")
    parser.add_argument(
        "--one-core", action="store_true", help="one thread each; the peer counts processor time"
    )
    args = parser.parse_args()
    if args.one_core:
        os.environ["OMP_NUM_THREADS"] = "1"

    labels = read_labels(args.data, rotated=args.rotated)
    classes, split = labels.classes(), split_to_score(make_splits(labels, 0), None)
    truths = [sample.truth(classes, args.rotated) for sample in split.samples]
    # The peer also trains on the images that we hold out for validation.
    training = [s for s in labels.splits["train"] if s not in split.samples]
    if not (staged := args.work.resolve() / "staged").exists():
        lists = {"train": training, "test": split.samples}
        write_labels(replace(labels, splits=lists), staged, "yolo-obb" if args.rotated else "yolo")
    print(f"{args.data}: {split}\n\n| Model | Minutes | mAP50 | mAP50-95 |\n|---|---|---|---|")

    wanted = {"--rotated": args.rotated, "--processor-time": args.one_core}
    flags = [flag for flag, is_wanted in wanted.items() if is_wanted]
    for size, minutes in product(args.peer_sizes, args.peer_minutes):
        weights = train_peer(args, staged, size, minutes, flags)
        scores = coco_scores(truths, found_by_peer(weights, split.samples))
        name = f"YOLO11n{'-OBB' * args.rotated} from {Path(args.peer_weights).name}, {size} px"
        print(f"| {name} | {minutes:g}, plus start-up | {scores} |", flush=True)

    for minutes in args.minutes:
        out = args.work / f"{Path(args.config).stem}_{minutes:g}min"
        if not (out / "seconds.txt").exists():
            options = ("--data", args.data, "--work-dir", out, "--minutes", minutes)
            (out / "seconds.txt").write_text(
                str(measured(*OURS, "train", args.config, *options).seconds)
            )
        if not (out / "test/metrics.json").exists():
            # The last weights, as for the peer: nothing is chosen on the scored images.
            measured(*OURS, "test", out / "config.py", out / "last.pth")
        scores = coco_scores(truths, found_by_test(out, split.samples, classes))
        taken = float((out / "seconds.txt").read_text()) / 60
        print(f"| {args.config} | {taken:.2f}, whole process | {scores} |", flush=True)


if __name__ == "__main__":
    main()
