"""AP50 on a set's test images enlarged up to 10 times, with and without --zoom."""

import argparse
import time
from pathlib import Path

import cv2

from sar_aircraft import Detector
from sar_aircraft.engine.checkpoint import Checkpoint
from sar_aircraft.evaluation.scores import score
from sar_aircraft.labels.formats import read_labels
from sar_aircraft.structures.boxes import Detections

MODES = {"No flag": None, "--zoom": (1, 10)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--zooms", type=int, nargs="+", default=[1, 5, 10])
    parser.add_argument("--model", default="ship")
    args = parser.parse_args()
    detector, labels = Detector.load(args.model), read_labels(args.data)
    samples, offset = labels.splits["test"], Checkpoint.read(args.model).label_offset(labels)
    classes, zooms = detector.metadata.classes, args.zooms
    truths = [sample.truth(classes) for sample in samples]
    images = [detector.metadata.model_input.load(sample.image) for sample in samples]
    print("| Zoom | Mode | AP50 | P | R | An image (ms) |\n|---|---|---|---|---|---|")
    for zoom in zooms:
        for mode, setting in MODES.items():
            found, seconds = [], 0.0
            for image in images:
                large = cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
                began = time.perf_counter()
                result = detector.detect(large, min_score=0.05, zoom=setting)
                seconds += time.perf_counter() - began
                true = Detections(result.boxes / zoom, result.scores, result.labels)
                found.append(true.shifted(*offset))
            figures = score(truths, found, classes, detector.metadata.threshold).summary()
            shown = " | ".join(f"{figures[key]:.3f}" for key in ("mAP50", "P", "R"))
            print(f"| {zoom} | {mode} | {shown} | {1000 * seconds / len(images):.0f} |", flush=True)


if __name__ == "__main__":
    main()
