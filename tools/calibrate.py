"""Copy a checkpoint so that its scores are probabilities, fitted on validation images."""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression

from sar_aircraft import Detector
from sar_aircraft.deploy.measures import held_out_splits
from sar_aircraft.engine.checkpoint import Checkpoint, write_plain
from sar_aircraft.inference.scoring import detect_sample
from sar_aircraft.models.dense_heads.single_map import SingleMapHead
from sar_aircraft.models.known_types import registered_class
from sar_aircraft.structures.boxes import Detections, ious
from sar_aircraft.structures.calibration import LOWEST_ESTIMATE, calibration_terms

# The question is whether an object is there, not how well it is boxed.
_LEAST_IOU = 0.25


def are_objects(found: Detections, boxes: np.ndarray) -> np.ndarray:
    """Each labelled box bears out the best detection on it, and no other."""
    hits = np.zeros(len(found), bool)
    for box in boxes:
        hits[np.flatnonzero((ious(found.boxes, box) >= _LEAST_IOU) & ~hits)[:1]] = True
    return hits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", help="one with a single-map head, such as the compact model")
    parser.add_argument("out", type=Path)
    parser.add_argument("data", type=Path, nargs="+")
    args = parser.parse_args()
    checkpoint, detector = Checkpoint.read(args.checkpoint), Detector.load(args.checkpoint, "torch")
    if not issubclass(registered_class(checkpoint.model.get("bbox_head")) or object, SingleMapHead):
        parser.error("it has another kind of head")
    detector.metadata = replace(detector.metadata, calibration=())
    terms, hits = [], []
    for root in args.data:
        images = held_out_splits(checkpoint, root).validation
        for sample in images.samples:
            found = detect_sample(detector, images, sample, LOWEST_ESTIMATE).detections
            terms.append(calibration_terms(found))
            hits.append(are_objects(found, sample.boxes))
    terms, hits = np.concatenate(terms), np.concatenate(hits)
    fit = LogisticRegression(C=100, fit_intercept=False).fit(terms, hits)
    meta = checkpoint.content["meta"]
    meta["model"]["test_cfg"]["calibration"] = weights = fit.coef_[0].round(3).tolist()
    meta["threshold"] = 0.5
    write_plain({"meta": meta, "state_dict": checkpoint.content["state_dict"]}, args.out)
    print(f"Weights {weights}, from {len(hits)} boxes of which {hits.sum()} are objects")


if __name__ == "__main__":
    main()
