"""Copy a checkpoint so that its scores are probabilities, fitted on validation images."""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression

from sar_aircraft import Detector
from sar_aircraft.datasets.simulated_images import land_picture
from sar_aircraft.deploy.measures import held_out_splits
from sar_aircraft.engine.checkpoint import Checkpoint, write_plain
from sar_aircraft.inference.scoring import detect_sample
from sar_aircraft.models.dense_heads.single_map import SingleMapHead
from sar_aircraft.models.known_types import builds
from sar_aircraft.simulation.sea import random_pixel_size, simulate_sea
from sar_aircraft.structures.boxes import Detections, box_sizes, covered, ious
from sar_aircraft.structures.calibration import CLUTTER_FROM, EVEN_ODDS, calibration_terms

# The question is whether an object is there, not how well it is boxed.
_LEAST_IOU = 0.25
# Weaker boxes far outnumber the others, and would bend the fit where no threshold lies.
_LEAST_ESTIMATE = 0.15
_ONE_PICTURE_IN = 4
_NO_BOXES = np.zeros((0, 4))

type Judged = tuple[np.ndarray, np.ndarray]
"""The terms of the boxes that count, and which of them are objects."""


def judged(
    found: Detections,
    boxes: np.ndarray,
    is_ignored: np.ndarray,
    min_length: float = 0,
    metres: float | None = None,
) -> Judged:
    """A label bears out only the best box on it."""
    hits = np.zeros(len(found), bool)
    for box in boxes[~is_ignored]:
        hits[np.flatnonzero((ious(found.boxes, box) >= _LEAST_IOU) & ~hits)[:1]] = True
    counts = hits | (covered(found.boxes[:, None], boxes[is_ignored]).max(1, initial=0) < 0.5)
    counts &= (found.scores >= _LEAST_ESTIMATE) & (box_sizes(found.boxes).max(1) >= min_length)
    return calibration_terms(found, metres)[counts], hits[counts]


def in_set(
    detector: Detector, checkpoint: Checkpoint, root: Path, min_length: float
) -> Iterator[Judged]:
    images = held_out_splits(checkpoint, root).validation
    for sample in images.samples:
        found = detect_sample(detector, sample, CLUTTER_FROM).detections
        truth = sample.truth(images.classes)
        yield judged(found, truth.boxes, truth.crowd, min_length)


def in_simulated_seas(detector: Detector, count: int) -> Iterator[Judged]:
    for index in range(count):
        rng = np.random.default_rng([index, 0, 3])  # No training scene has this seed.
        scene = simulate_sea(rng, 512, random_pixel_size(rng))
        result = detector.detect(
            scene.amplitude[0], min_score=CLUTTER_FROM, values="amplitude", allow_empty=True
        )
        boxes = np.reshape([each.box for each in scene.objects], (-1, 4))
        is_ignored = np.array([not each.is_clear for each in scene.objects], bool)
        # Most products say their resolution, and a picture does not.
        metres = scene.pixel_size if index % _ONE_PICTURE_IN else None
        yield judged(result.detections, boxes, is_ignored, metres=metres)


def on_simulated_land(detector: Detector, count: int) -> Iterator[Judged]:
    for index in range(count):
        pixels = land_picture(np.random.default_rng([index, 1, 3]))
        found = detector.detect(pixels, min_score=CLUTTER_FROM).detections
        yield judged(found, _NO_BOXES, np.zeros(0, bool))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", help="one with a single-map head, such as the compact model")
    parser.add_argument("out", type=Path)
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--seas", type=int, default=0, help="add so many simulated seas")
    parser.add_argument("--land", type=int, default=0, help="and scenes of land, with no ship")
    parser.add_argument(
        "--min-length",
        type=float,
        default=0,
        metavar="PX",
        help="leave out the sets' shorter boxes, as sets leave such boats unlabelled",
    )
    args = parser.parse_args()
    checkpoint, detector = Checkpoint.read(args.checkpoint), Detector.load(args.checkpoint, "torch")
    if not builds(checkpoint.model.get("bbox_head"), SingleMapHead):
        parser.error("it has another kind of head")
    detector.metadata = replace(detector.metadata, calibration=())
    rows = [
        row for root in args.data for row in in_set(detector, checkpoint, root, args.min_length)
    ]
    rows += on_simulated_land(detector, args.land)
    rows += in_simulated_seas(detector, args.seas)
    terms, hits = map(np.concatenate, zip(*rows, strict=True))
    fit = LogisticRegression(C=100, fit_intercept=False).fit(terms, hits)
    meta = checkpoint.content["meta"]
    meta["model"]["test_cfg"]["calibration"] = weights = fit.coef_[0].round(3).tolist()
    meta["threshold"] = EVEN_ODDS
    write_plain({"meta": meta, "state_dict": checkpoint.content["state_dict"]}, args.out)
    print(f"Weights {weights}, from {len(hits)} boxes of which {hits.sum()} are objects")


if __name__ == "__main__":
    main()
