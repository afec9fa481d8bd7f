"""Cross-validate the aircraft detector by scene: class-agnostic AP50 on real aircraft.

The first stage sees no labelled scene, so all folds share it. A held-out scene is no background.
Chips and unlabelled scenes that show its pixels are left out, with all their copies.
"""

import argparse
import itertools
from dataclasses import replace
from pathlib import Path

import numpy as np
from chip_matching import matched_objects

from sar_aircraft import Detector
from sar_aircraft.apis import load_config
from sar_aircraft.apis.train import train
from sar_aircraft.cli.arguments import add_config_arguments, config_options
from sar_aircraft.datasets.simulator import write_simulated_set
from sar_aircraft.engine.checkpoint import BEST
from sar_aircraft.evaluation.bootstrap import draw_scores, interval
from sar_aircraft.evaluation.scores import Matches
from sar_aircraft.imagery.model_input import load_grey
from sar_aircraft.imagery.raster import IMAGE_SUFFIXES
from sar_aircraft.labels.audit.findings import seen_regions
from sar_aircraft.labels.audit.links import group_numbers
from sar_aircraft.labels.audit.search import find_links
from sar_aircraft.labels.formats import read_labels, write_labels
from sar_aircraft.labels.formats.layout import Layout
from sar_aircraft.labels.label_set import GroundTruth, LabelledObject, LabelSet, Sample
from sar_aircraft.structures.boxes import Detections, ious
from sar_aircraft.structures.nms import weighted_nms

FLIPS = tuple(itertools.product((False, True), repeat=3))
_SURE, _DOUBTFUL = 0.55, 0.35
"""A teacher's mean score over the flips: for a label, and for a region to ignore."""

_LAND_IMAGES, _BRIGHT = 100, 60

Tested = list[tuple[Sample, Detector]]
"""Each scene, with the model that has not seen it."""


def write_chips(chips: LabelSet, held_out: list[Sample], folder: Path) -> None:
    everything = [*held_out, *chips.samples]
    sides = [0] * len(held_out) + [1] * len(chips.samples)
    groups = group_numbers(len(everything), find_links(everything, sides))
    clean = [s for s, g in zip(everything, groups, strict=True) if g not in groups[: len(held_out)]]
    write_labels(replace(chips, splits={"train": clean}), folder, "folders", link_images=True)


def unlabelled_scenes(folder: Path, held_out: list[Sample]) -> list[Sample]:
    paths = Layout(folder).files(*sorted(IMAGE_SUFFIXES))
    samples = [Sample(path.name, path, *load_grey(path).shape[::-1], ()) for path in paths]
    shared = seen_regions(held_out, samples) if held_out else [()] * len(samples)
    return [sample for sample, regions in zip(samples, shared, strict=True) if not len(regions)]


def detect_flipped(detector: Detector, sample: Sample, flip: tuple[bool, ...]) -> Detections:
    """What is found in a flipped scene, with the boxes flipped back."""
    (x, y, transpose), pixels = flip, load_grey(sample.image)
    pixels = pixels[:: -1 if y else 1, :: -1 if x else 1]
    result = detector.detect(
        np.ascontiguousarray(pixels.T if transpose else pixels), min_score=0.02
    )
    boxes = result.boxes[:, [1, 0, 3, 2] if transpose else [0, 1, 2, 3]]
    if x:
        boxes[:, [0, 2]] = sample.width - boxes[:, [2, 0]]
    if y:
        boxes[:, [1, 3]] = sample.height - boxes[:, [3, 1]]
    return Detections(boxes, result.scores, result.labels)


def model_labelled(teacher: Detector, sample: Sample, known: list[LabelledObject]) -> Sample:
    """A scene with the aircraft that are `known` in it, and those that a teacher is sure of."""
    views = [detect_flipped(teacher, sample, flip) for flip in FLIPS]
    found, objects = weighted_nms(Detections.joined(views), 0.4, across_classes=True), list(known)
    for box, label in zip(found.boxes, found.labels, strict=True):
        score = np.mean([v.scores[ious(v.boxes, box) > 0.4].max(initial=0) for v in views])
        if score >= _DOUBTFUL and all(ious(box, np.array(each.box)) < 0.3 for each in known):
            name = teacher.metadata.classes[label]
            objects.append(LabelledObject(name, tuple(box.tolist()), crowd=bool(score < _SURE)))
    return replace(sample, objects=tuple(objects))


def first_stage_scenes(fold: Path, land: Path | None) -> list[Sample]:
    """A few simulated scenes, and as background the images of a ship set with the most land."""
    if not (fold / "simulated").exists():
        write_simulated_set(fold / "simulated", 4, scene="airport")
    images = read_labels(land).splits["train"] if land else []
    images = sorted(images, key=lambda sample: -(load_grey(sample.image) > _BRIGHT).mean())
    background = [replace(sample, objects=()) for sample in images[:_LAND_IMAGES]]
    return [*read_labels(fold / "simulated").samples, *background]


def train_fold(
    args: argparse.Namespace, fold: Path, scenes: list[Sample], held_out: list[Sample]
) -> None:
    work, chips = fold / args.name, fold / "chips"
    if (work / BEST).exists():
        return
    if not chips.exists():
        write_chips(read_labels(args.chips), held_out, chips)
    if not (work / "scenes").exists():
        samples = [sample for sample in scenes if sample not in held_out]
        samples = samples or first_stage_scenes(fold, args.land)
        if args.teacher:
            teacher = Detector.load(earlier_run(fold, args.teacher), "torch")
            others = unlabelled_scenes(args.unlabelled, held_out)
            known = matched_objects(read_labels(chips).samples, [each.image for each in others])
            samples += [model_labelled(teacher, *pair) for pair in zip(others, known, strict=True)]
        labels = LabelSet(args.chips.resolve(), "voc", {"train": samples})
        write_labels(labels, work / "scenes", "coco", link_images=True)
    config = args.config or ("fast/pasted_aircraft.py" if args.start else "fast/aircraft.py")
    cfg = load_config(config, config_options(args) | {"work_dir": str(work), "resume": True})
    cfg.data.update(root=str(work / "scenes"), hold_out=False)
    if cfg.train_dataloader.dataset.get("paste"):
        cfg.train_dataloader.dataset.paste.chips = str(chips)
    if args.start:
        cfg.load_from = str(earlier_run(fold, args.start))
    train(cfg)


def earlier_run(fold: Path, name: str) -> Path:
    own = fold / name / BEST
    return own if own.exists() else fold.parent / "first" / name / BEST


def report(name: str, folds: dict[Path, list[Sample]], threshold: float | None) -> np.ndarray:
    """Print a run's scores. Gives the bootstrap's draws of its mean over flips."""
    tested: Tested = []
    for fold, held_out in folds.items():
        detector = Detector.load(earlier_run(fold, name), "torch")
        tested += [(sample, detector) for sample in held_out]
    found = [[detect_flipped(model, sample, flip) for sample, model in tested] for flip in FLIPS]
    truths = [
        GroundTruth(s.boxes, np.zeros(len(s.objects), int), np.zeros(len(s.objects), bool))
        for s, _ in tested
    ]
    untyped = [[replace(each, labels=0 * each.labels) for each in row] for row in found]
    flips = [Matches.of(truths, row, [""]) for row in untyped]
    pooled = Matches.of(truths * len(FLIPS), [*itertools.chain(*untyped)], [""]).scores(threshold)
    draws = draw_scores(flips, np.arange(len(tested)))["mAP50"]
    ap50, (low, high) = [each.scores().ap50[0] for each in flips], interval(draws)
    right = [
        model.metadata.classes[each.labels[np.argmax(each.scores * close)]] == aircraft.name
        for (sample, model), each in zip(tested, found[0], strict=True)
        for aircraft in sample.objects
        if (close := ious(each.boxes, np.array(aircraft.box)) >= 0.5).any()
    ]
    print(
        f"{name}: AP50 {np.mean(ap50):.3f} over flips (95%: {low:.2f} to {high:.2f}; single flips "
        f"{min(ap50):.2f} to {max(ap50):.2f}) on {sum(len(t.boxes) for t in truths)} aircraft in "
        f"{len(tested)} scenes\n  From {pooled.threshold:.2f}: recall {pooled.recall:.2f}, and "
        f"{1 / max(pooled.precision, 1e-9) - 1:.2f} false alarms for each aircraft found\n"
        f"  Unflipped: {len(right)} found at any score, {sum(right)} of them with the right type"
    )
    return draws


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chips", type=Path)
    parser.add_argument("work", type=Path, help="a scratch folder; what it holds is not redone")
    parser.add_argument("scenes", type=Path, nargs="+", help="labelled sets")
    parser.add_argument("--start", metavar="NAME", help="an earlier run; else train a first stage")
    parser.add_argument("--land", type=Path, metavar="SHIPS", help="the first stage's background")
    parser.add_argument("--config", help="the default is the stage's own")
    parser.add_argument("--name", default="run")
    parser.add_argument("--folds", type=int, default=3)
    parser.add_argument("--only", type=int, metavar="FOLD", help="train this fold, and score none")
    parser.add_argument("--teacher", metavar="NAME", help="an earlier run, to label scenes")
    parser.add_argument("--unlabelled", type=Path, metavar="DIR", help="scenes for it to label")
    parser.add_argument("--threshold", type=float, help="the default is that of the best F1")
    parser.add_argument("--against", metavar="NAME", help="an earlier run to compare with")
    parser.add_argument("--final", action="store_true", help="train one model, on everything")
    add_config_arguments(parser)
    args = parser.parse_args()
    if bool(args.teacher) != bool(args.unlabelled):
        parser.error("--teacher and --unlabelled go together")
    return args


def main(args: argparse.Namespace) -> None:
    scenes = [sample for root in args.scenes for sample in read_labels(root).samples]
    scenes.sort(key=lambda sample: -len(sample.objects))
    if args.final:
        train_fold(args, args.work / "final", scenes, [])
        return
    folds = {
        args.work / f"fold{number}of{args.folds}": scenes[number :: args.folds]
        for number in range(args.folds)
    }
    if not args.start:
        train_fold(args, args.work / "first", scenes, scenes)
    for number, (fold, held_out) in enumerate(folds.items() if args.start else ()):
        if args.only in (None, number):
            train_fold(args, fold, scenes, held_out)
    if args.only is not None:
        return
    draws = report(args.name, folds, args.threshold)
    if args.against:
        low, high = interval(draws - report(args.against, folds, args.threshold))
        print(f"{args.name} less {args.against}, paired by scene, 95%: {low:+.2f} to {high:+.2f}")


if __name__ == "__main__":
    main(parse_arguments())
