"""The paper's pruning table: both scopes at four rates, in float and INT8, on the test split.

Latency is measured last, so that the machine need be idle only then. Other flags go to `prune`.
"""

import argparse
import json
import statistics
from dataclasses import replace
from itertools import product
from pathlib import Path

from common import OURS, measured

from sar_aircraft import Detector
from sar_aircraft.deploy.measures import held_out_splits, milliseconds
from sar_aircraft.engine.checkpoint import Checkpoint
from sar_aircraft.inference.scoring import score_detector
from sar_aircraft.labels.formats import read_labels
from sar_aircraft.labels.splits import make_splits, split_to_score


def figures_of(checkpoint: Path, folder: Path, data: Path) -> dict:
    if not (kept := folder / "figures.json").exists():
        if not (folder / "float.onnx").exists():
            measured(*OURS, "export", checkpoint, "--out", folder / "float.onnx")
        int8 = ("--int8", "--data", data, "--max-loss", 1)
        measured(*OURS, "export", checkpoint, "--out", folder / "int8.onnx", *int8)
        labels, figures = read_labels(data), {}
        split = split_to_score(make_splits(labels, 0), None)
        images = held_out_splits(Checkpoint.read(checkpoint), data).validation
        for precision in ("float", "int8"):
            detector = Detector.load(folder / f"{precision}.onnx")
            score = score_detector(detector, replace(images, samples=split.samples)).summary()[
                "mAP50"
            ]
            figures |= detector.metadata.size | {precision: score}
        kept.write_text(json.dumps(figures))
    return json.loads(kept.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="a training run's folder")
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path, help="a scratch folder; what it holds is not redone")
    parser.add_argument("--rates", nargs="+", type=float, default=[0.2, 0.3, 0.4, 0.5])
    parser.add_argument("--scopes", nargs="+", default=["backbone", "all"])
    parser.add_argument("--rounds", type=int, default=7, help="of timing, in turns")
    args, prune_flags = parser.parse_known_args()

    rows = {("unpruned", 0): (args.run / "best.pth", args.work / "unpruned")}
    for scope, rate in product(args.scopes, args.rates):
        if not (folder := args.work / f"{scope}_{rate:g}").exists():
            flags = ("--scope", scope, "--rate", rate, "--work-dir", folder, *prune_flags)
            measured(*OURS, "prune", args.run / "config.py", args.run / "best.pth", *flags)
        tuned = folder / "best.pth"
        rows[scope, rate] = (tuned if tuned.exists() else folder / "reconstructed.pth", folder)
    figures = {key: figures_of(*paths, args.data) for key, paths in rows.items()}

    forms = {
        key: [
            Detector.load(checkpoint, "torch"),
            *(Detector.load(folder / f"{name}.onnx") for name in ("float", "int8")),
        ]
        for key, (checkpoint, folder) in rows.items()
    }
    rounds = [
        {key: [milliseconds(d.backend, d.metadata, 0) for d in own] for key, own in forms.items()}
        for _ in range(args.rounds)
    ]

    print(
        "| Scope | Rate | Parameters (M) | GFLOPs | INT8 file (MB) | mAP50 | mAP50, INT8 "
        "| PyTorch (ms) | OpenVINO (ms) | INT8 (ms) |\n" + "|---" * 10 + "|"
    )
    for (scope, rate), (_, folder) in rows.items() if args.rounds else ():
        own, int8 = figures[scope, rate], folder / "int8.onnx"
        by_form = zip(*(each[scope, rate] for each in rounds), strict=True)
        times = " | ".join(f"{statistics.median(each):.1f}" for each in by_form)
        size = (
            f"{own['parameters'] / 1e6:.2f} | {own['gflops']:.1f} | {int8.stat().st_size / 1e6:.1f}"
        )
        print(f"| {scope} | {rate:g} | {size} | {own['float']:.3f} | {own['int8']:.3f} | {times} |")


if __name__ == "__main__":
    main()
