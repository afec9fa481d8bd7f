"""Our side of benchmarks/detection.py: files to detections, once the model is loaded."""

import argparse
import json
import time

import numpy as np

from sar_aircraft import Detector


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("inputs", nargs="+")
    parser.add_argument("--min-score", type=float)
    parser.add_argument("--tile", type=int)
    args = parser.parse_args()
    detector = Detector.load(args.model)
    detector.detect(np.ones((320, 320), np.uint8))
    began = time.perf_counter()
    results = [
        detector.detect(path, min_score=args.min_score, tile=args.tile) for path in args.inputs
    ]
    seconds = time.perf_counter() - began
    found = [
        np.column_stack([r.boxes if r.rotated is None else r.rotated, r.scores, r.labels]).tolist()
        for r in results
    ]
    print(json.dumps({"seconds": seconds, "found": found}))


if __name__ == "__main__":
    main()
