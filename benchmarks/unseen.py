"""Ship models on images that they have never seen, beside YOLO11n trained on the same two sets."""

import json
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from common import HERE, argument_parser, coco_scores, measured, train_peer
from scenes import grey

from sar_aircraft import Detector
from sar_aircraft.engine.checkpoint import Checkpoint
from sar_aircraft.evaluation.scores import count_errors
from sar_aircraft.labels.formats import read_labels
from sar_aircraft.labels.label_set import GroundTruth
from sar_aircraft.structures.boxes import Detections

# These chips of SAR-Ship were looked at while the recipe was chosen, so they are not scored.
SEEN_CHIPS = 300
ZOOMS = (0.5, 2, 3, 4)
PEER_SIZE, PEER_THRESHOLD = 384, 0.25


class Trial(NamedTuple):
    name: str
    images: list[Path]
    truths: list[GroundTruth] | None = None
    """None for scenes with no ship, where false ships are counted."""
    labelled_as: Path | None = None
    """The set whose label offset applies."""
    zoom: float = 1
    iou: float = 0.5
    resolution: float | None = None
    """Metres a pixel, where our models are told it."""


def in_decibels(image: np.ndarray, *, percentiles: bool) -> np.ndarray:
    decibels = 20 * np.log10(image + 1.0)
    low, high = np.percentile(decibels, (2, 99.8)) if percentiles else (0, 20 * np.log10(256))
    return np.rint(255 * ((decibels - low) / (high - low)).clip(0, 1)).astype(np.uint8)


def trials(data: Path, work: Path) -> Iterator[Trial]:
    def labelled(name: str, samples: list, root: Path | None = None) -> Trial:
        truths = [sample.truth([*{o.name for o in sample.objects}]) for sample in samples]
        return Trial(name, [sample.image for sample in samples], truths, root)

    def changed(name: str, change: Callable[[np.ndarray], np.ndarray]) -> Trial:
        (folder := work / name).mkdir(parents=True, exist_ok=True)
        paths = [folder / f"{path.stem}.png" for path in ssdd.images]
        for source, path in zip(ssdd.images, paths, strict=True):
            if not path.exists():
                cv2.imwrite(str(path), change(grey(source)))
        return ssdd._replace(name=name, images=paths)

    yield labelled("HRSID", read_labels(data / "hrsid").splits["test"], data / "hrsid")
    yield (ssdd := labelled("SSDD", read_labels(data / "ssdd").splits["test"], data / "ssdd"))
    chips = sorted(read_labels(data / "sar-ship").samples, key=lambda sample: sample.name)
    yield labelled("SAR-Ship, IoU 0.3", chips[SEEN_CHIPS:])._replace(iou=0.3)
    for zoom in ZOOMS:
        how = {
            "fx": zoom,
            "fy": zoom,
            "interpolation": cv2.INTER_CUBIC if zoom > 1 else cv2.INTER_AREA,
        }
        trial = changed(f"SSDD at {zoom}x", lambda image, how=how: cv2.resize(image, None, **how))
        yield trial._replace(
            zoom=zoom, truths=[replace(t, boxes=t.boxes * zoom) for t in ssdd.truths]
        )
    yield changed("SSDD in dB", lambda image: in_decibels(image, percentiles=False))
    yield changed("SSDD in dB, 2 to 99.8%", lambda image: in_decibels(image, percentiles=True))
    yield (land := Trial("Land", sorted(data.glob("land/*.png"))))
    yield land._replace(name="Land, told its resolution", resolution=0.1)
    airports = [*data.glob("gaofen2021/*/*.tif"), *data.glob("sar-aircraft-1.0-sample/*/*.jpg")]
    yield Trial("Airports", sorted(airports))


def figures(trial: Trial, found: list, threshold: float) -> str:
    if trial.truths is None:
        return f"{sum(row[4] >= threshold for rows in found for row in rows)} false ships"
    scores = coco_scores(trial.truths, found, trial.iou)
    if trial.iou != 0.5:
        return scores.split()[0]
    rows = [np.reshape(each, (-1, 6)) for each in found]
    boxes = [Detections(each[:, :4], each[:, 4], each[:, 5].astype(int)) for each in rows]
    counts = count_errors(trial.truths, [each[each.scores >= threshold] for each in boxes])
    recall = counts["right"] / sum(len(truth.boxes) for truth in trial.truths)
    errors = f"{counts['misplaced']} misplaced, {counts['false']} false"
    return f"{scores.replace(' | ', ' / ')}; finds {recall:.0%}, {errors}"


def ours(model: str, trial: Trial) -> str:
    """For an exported file, its checkpoint of the same name gives the label offset."""
    detector, offset, found = Detector.load(model), np.zeros(2), []
    if trial.labelled_as:
        checkpoint = Checkpoint.read(model.replace(".onnx", ".pth"))
        offset = trial.zoom * checkpoint.label_offset(read_labels(trial.labelled_as))
    for image in trial.images:
        least = 0.002 if trial.truths else None
        result = detector.detect(image, min_score=least, resolution=trial.resolution)
        boxes = (result.boxes + np.tile(offset, 2)).clip(0, (result.width, result.height) * 2)
        found.append(np.column_stack([boxes, result.scores, result.labels]).tolist())
    return figures(trial, found, detector.metadata.threshold)


def main() -> None:
    parser = argument_parser(__doc__, "a folder with ssdd, hrsid, sar-ship, land and the airports")
    parser.add_argument("--models", nargs="*", default=["ship", "ship-rotated"])
    parser.add_argument("--peer-minutes", type=float, default=40, help="on one core; 0 for none")
    args = parser.parse_args()
    if args.peer_minutes:
        if not (staged := args.work.resolve() / "staged").exists():
            sets = args.data / "ssdd", args.data / "hrsid"
            measured(sys.executable, HERE / "merge_sets.py", *sets, staged)
        weights = train_peer(args, staged, PEER_SIZE, args.peer_minutes)

    print("| Images | " + " | ".join([*args.models, *["YOLO11n"] * bool(args.peer_minutes)]) + " |")
    for trial in trials(args.data, args.work):
        row = [ours(model, trial) for model in args.models]
        if args.peer_minutes:
            # The peer sees each image at its training size, and a scene at its training scale.
            size = ("--size", PEER_SIZE, *(() if trial.truths else ("--scale", 2 / 3)))
            command = (args.peer_python, HERE / "peers/ultralytics_detect.py", weights, "none")
            run = measured(
                *command, *trial.images, "--engine", "torch", "--min-score", 0.001, *size
            )
            row.append(figures(trial, json.loads(run.last_line)["found"], PEER_THRESHOLD))
        print(f"| {trial.name} | {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
