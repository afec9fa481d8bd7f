"""Our side of benchmarks/detection.py: files to detections, once the model is loaded."""

import argparse
import json
import time

import numpy as np

from sar_aircraft import Detector
from sar_aircraft.structures.boxes import Detections


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("inputs", nargs="+")
    parser.add_argument("--min-score", type=float)
    parser.add_argument("--tile", type=int)
    parser.add_argument("--no-screen", dest="screen", action="store_false")
    parser.add_argument("--offset", nargs=2, type=float, default=(0, 0), help="added to the boxes")
    args = parser.parse_args()
    detector = Detector.load(args.model)
    detector.detect(np.ones((320, 320), np.uint8))
    began = time.perf_counter()
    results = [
        detector.detect(path, min_score=args.min_score, tile=args.tile, screen=args.screen)
        for path in args.inputs
    ]
    seconds = time.perf_counter() - began
    moved = (
        Detections(r.boxes, r.scores, r.labels, r.rotated).shifted(*args.offset) for r in results
    )
    found = [np.column_stack([each.shapes, each.scores, each.labels]).tolist() for each in moved]
    print(json.dumps({"seconds": seconds, "found": found}))


if __name__ == "__main__":
    main()
