"""Accuracy for training time, from scratch: the fast recipe beside Ultralytics' YOLO11n."""

import json
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from common import HERE, OURS, argument_parser, coco_scores, measured

from sar_aircraft.datasets.formats import read_labels, write_labels
from sar_aircraft.datasets.splits import make_splits, split_to_score


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--peer-minutes", type=float, default=20)
    parser.add_argument("--peer-sizes", type=int, nargs="*", default=[320, 448])
    parser.add_argument("--minutes", type=float, nargs="*", default=[0.5, 20])
    parser.add_argument("--config", default="fast/compact.py")
    parser.add_argument("--rotated", action="store_true", help="against YOLO11n-OBB")
    args = parser.parse_args()

    labels = read_labels(args.data, rotated=args.rotated)
    classes, split = labels.classes(), split_to_score(make_splits(labels, 0), None)
    truths = [sample.truth(classes, args.rotated) for sample in split.samples]
    # The peer also trains on the images that we hold out for validation. It insists on a val list,
    # which it scores once at the end, so that list is short.
    training = [s for s in labels.splits["train"] if s not in split.samples]
    if not (staged := args.work.resolve() / "staged").exists():
        lists = {"train": training, "test": split.samples}
        write_labels(replace(labels, splits=lists), staged, "yolo-obb" if args.rotated else "yolo")
        (staged / "val.txt").write_text(
            "".join(f"{p}\n" for p in sorted(staged.glob("images/train/*"))[:16])
        )
        names = list(classes)
        (staged / "data.yaml").write_text(f"train: images/train\nval: val.txt\nnames: {names}\n")
    print(f"{args.data}: {split}\n\n| Model | Minutes | mAP50 | mAP50-95 |\n|---|---|---|---|")

    for size in args.peer_sizes:
        out = args.work / f"ultralytics_{size}px_{args.peer_minutes:g}min"
        if not (out / "found.json").exists():
            options = ("--size", size, "--minutes", args.peer_minutes)
            model = ("--model", "yolo11n-obb.yaml" if args.rotated else "yolo11n.yaml")
            script = HERE / "peers/ultralytics_learn.py"
            measured(args.peer_python, script, staged, out, *options, *model)
        found = json.loads((out / "found.json").read_text())
        scores = coco_scores(truths, [found[sample.image.stem] for sample in split.samples])
        name = f"YOLO11n{'-OBB' * args.rotated}, {size} px"
        print(f"| {name} | {args.peer_minutes:g}, plus start-up | {scores} |", flush=True)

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
        rows = defaultdict(list)
        for each in json.loads((out / "test/detections.json").read_text()):
            x, y, width, height = each["bbox"]
            box = (x, y, x + width, y + height)
            box = each.get("rbox", box)
            rows[each["file_name"]].append((*box, each["score"], classes.index(each["category"])))
        scores = coco_scores(truths, [rows[sample.name] for sample in split.samples])
        taken = float((out / "seconds.txt").read_text()) / 60
        print(f"| {args.config} | {taken:.2f}, whole process | {scores} |", flush=True)


if __name__ == "__main__":
    main()
