"""Cross-validate the aircraft detector by scene: class-agnostic AP50 on real aircraft.

A held-out scene is no background. Chips and unlabelled scenes that show its pixels are left out,
with all their copies.
"""

import argparse
import contextlib
import io
import itertools
from dataclasses import replace
from pathlib import Path

import numpy as np
from chip_matching import matched_scenes
from distillation import distil

from sar_aircraft import Detector
from sar_aircraft.apis import load_config
from sar_aircraft.apis.train import train
from sar_aircraft.cli.arguments import add_config_arguments, config_options
from sar_aircraft.datasets.audit.findings import seen_regions
from sar_aircraft.datasets.audit.links import group_numbers
from sar_aircraft.datasets.audit.search import find_links
from sar_aircraft.datasets.formats import read_labels, write_labels
from sar_aircraft.datasets.formats.layout import Layout
from sar_aircraft.datasets.labels import GroundTruth, LabelSet, Sample
from sar_aircraft.datasets.simulator import write_simulated_set
from sar_aircraft.datasets.transforms.paste import Paster
from sar_aircraft.engine.checkpoint import BEST, LAST, Checkpoint
from sar_aircraft.evaluation.bootstrap import draw_scores, interval
from sar_aircraft.evaluation.scores import Matches
from sar_aircraft.imagery.model_input import load_grey
from sar_aircraft.imagery.raster import IMAGE_SUFFIXES
from sar_aircraft.structures.boxes import Detections, ious

_FLIPS = tuple(itertools.product((False, True), repeat=3))
_PLAIN_COPIES, _PASTED_COPIES = 2, 10

Tested = list[tuple[Sample, Detector]]
"""Each scene, with the model that has not seen it."""


def write_chips(chips: LabelSet, held_out: list[Sample], folder: Path) -> None:
    everything = [*held_out, *chips.samples]
    sides = [0] * len(held_out) + [1] * len(chips.samples)
    groups = group_numbers(len(everything), find_links(everything, sides))
    clean = [s for s, g in zip(everything, groups, strict=True) if g not in groups[: len(held_out)]]
    write_labels(replace(chips, splits={"train": clean}), folder, "folders", link_images=True)


def unlabelled_scenes(folder: Path | None, held_out: list[Sample]) -> list[Path]:
    paths = Layout(folder).files(*sorted(IMAGE_SUFFIXES)) if folder else []
    if not (paths and held_out):
        return paths
    samples = [Sample(path.name, path, *load_grey(path).shape[::-1], ()) for path in paths]
    shared = seen_regions(held_out, samples)
    return [path for path, regions in zip(paths, shared, strict=True) if not len(regions)]


def train_on_labels(
    args: argparse.Namespace, work: Path, labelled: list[Sample], unlabelled: list[Path]
) -> None:
    chips = work.with_name("chips")
    if not (work / "scenes").exists():
        samples = list(labelled)
        if unlabelled:
            samples += matched_scenes(read_labels(chips).samples, unlabelled)
        if args.simulated:
            write_simulated_set(work / "simulated", args.simulated, 512)
            samples += read_labels(work / "simulated").samples
        labels = LabelSet(args.chips.resolve(), "voc", {"train": samples})
        write_labels(labels, work / "scenes", "voc", link_images=True)
    cfg = load_config(args.config, config_options(args) | {"work_dir": str(work), "resume": True})
    cfg.data.update(root=str(work / "scenes"), hold_out=False)
    if cfg.train_dataloader.dataset.paste:
        cfg.train_dataloader.dataset.paste.chips = str(chips)
    with contextlib.redirect_stdout(io.StringIO()):
        train(cfg)


def train_on_teachers(args: argparse.Namespace, work: Path, scenes: list[Path]) -> None:
    teachers = [work.with_name(name) / LAST for name in args.teachers]
    model_input, rng = Checkpoint.read(teachers[0]).model_input, np.random.default_rng(0)
    paster = Paster.read(work.with_name("chips"), decoys=1, spacing=230, zoom=(0.8, 1.15))
    images = []
    for pixels in map(load_grey, scenes):
        pasted = [paster.paste(pixels, np.zeros((0, 4)), rng)[0] for _ in range(_PASTED_COPIES)]
        copies = [pixels] * _PLAIN_COPIES + pasted
        images += [model_input.resize(model_input.filtered(copy)) for copy in copies]
    work.mkdir(exist_ok=True)
    distil(teachers, images, args.steps, work / LAST)


def train_fold(
    args: argparse.Namespace, fold: Path, scenes: list[Sample], held_out: list[Sample]
) -> None:
    work = fold / args.name
    if (work / (LAST if args.teachers else BEST)).exists():
        return
    if not (fold / "chips").exists():
        write_chips(read_labels(args.chips), held_out, fold / "chips")
    labelled = [sample for sample in scenes if sample not in held_out]
    unlabelled = unlabelled_scenes(args.unlabelled, held_out)
    if args.teachers:
        train_on_teachers(args, work, [*(sample.image for sample in labelled), *unlabelled])
    else:
        train_on_labels(args, work, labelled, unlabelled)


def flipped_matches(tested: Tested, x: bool, y: bool, transpose: bool) -> Matches:
    truths, found = [], []
    for sample, detector in tested:
        pixels, boxes = load_grey(sample.image), sample.boxes
        if x:
            pixels, boxes[:, [0, 2]] = pixels[:, ::-1], sample.width - boxes[:, [2, 0]]
        if y:
            pixels, boxes[:, [1, 3]] = pixels[::-1], sample.height - boxes[:, [3, 1]]
        if transpose:
            pixels, boxes = pixels.T, boxes[:, [1, 0, 3, 2]]
        result = detector.detect(np.ascontiguousarray(pixels), min_score=0.02)
        truths.append(GroundTruth(boxes, np.zeros(len(boxes), int), np.zeros(len(boxes), bool)))
        found.append(Detections(result.boxes, result.scores, np.zeros_like(result.labels)))
    return Matches.of(truths, found, [""])


def right_types(tested: Tested) -> list[bool]:
    """For each aircraft that is found at any score, whether its best box has its type."""
    right = []
    for sample, detector in tested:
        found = detector.detect(sample.image, min_score=0.02)
        for aircraft in sample.objects:
            if (close := ious(found.boxes, np.array(aircraft.box)) >= 0.5).any():
                right.append(found.names[int(np.argmax(found.scores * close))] == aircraft.name)
    return right


def report(name: str, folds: dict[Path, list[Sample]]) -> np.ndarray:
    """Print a run's scores. Gives the bootstrap's draws of its mean over flips."""
    tested: Tested = []
    for fold, held_out in folds.items():
        detector = Detector.load(fold / name / LAST, "torch")
        tested += [(sample, detector) for sample in held_out]
    flips = [flipped_matches(tested, *ways) for ways in _FLIPS]
    draws = draw_scores(flips, np.arange(len(tested)))["mAP50"]
    scores, types = [matches.scores() for matches in flips], right_types(tested)
    ap50, plain, (low, high) = [each.ap50[0] for each in scores], scores[0], interval(draws)
    print(
        f"{name}: AP50 {np.mean(ap50):.3f} over flips (95%: {low:.2f} to {high:.2f}; single flips "
        f"{min(ap50):.2f} to {max(ap50):.2f}) on {plain.objects[0]} aircraft in {len(tested)} "
        f"scenes\n  Unflipped: AP50 {ap50[0]:.3f}; P {plain.precision:.2f}, R {plain.recall:.2f} "
        f"from {plain.threshold:.2f}; {len(types)} found at any score, {sum(types)} of them with "
        "the right type"
    )
    return draws


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chips", type=Path)
    parser.add_argument("work", type=Path, help="a scratch folder; what it holds is not redone")
    parser.add_argument("scenes", type=Path, nargs="+", help="labelled sets")
    parser.add_argument("--config", default="fast/pasted_aircraft.py")
    parser.add_argument("--name", default="run")
    parser.add_argument("--folds", type=int, default=3)
    parser.add_argument(
        "--unlabelled", type=Path, metavar="DIR", help="scenes to find chips in, or to distil on"
    )
    parser.add_argument("--simulated", type=int, default=0, help="so many simulated scenes")
    parser.add_argument("--teachers", nargs="+", metavar="NAME", help="earlier runs to distil")
    parser.add_argument("--steps", type=int, default=1200, help="of distillation")
    parser.add_argument("--against", metavar="NAME", help="an earlier run to compare with")
    parser.add_argument("--final", action="store_true", help="train one model, on everything")
    add_config_arguments(parser)
    return parser.parse_args()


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
    for fold, held_out in folds.items():
        train_fold(args, fold, scenes, held_out)
    draws = report(args.name, folds)
    if args.against:
        low, high = interval(draws - report(args.against, folds))
        print(f"{args.name} less {args.against}, paired by scene, 95%: {low:+.2f} to {high:+.2f}")


if __name__ == "__main__":
    main(parse_arguments())
