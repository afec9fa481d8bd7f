"""The recogniser against plain baselines: by cross-validation on SAR-ACD, and on MSTAR."""

import argparse
import contextlib
import csv
import io
import itertools
import json
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from sar_aircraft import Recognizer
from sar_aircraft.apis import load_config
from sar_aircraft.apis.train import train
from sar_aircraft.cli.arguments import config_options
from sar_aircraft.datasets.chips import chips_of
from sar_aircraft.datasets.simulator import write_simulated_set
from sar_aircraft.imagery.chips import framed, shrunk
from sar_aircraft.labels.formats import read_labels, write_labels
from sar_aircraft.labels.label_set import Sample
from sar_aircraft.labels.splits import assign_splits
from sar_aircraft.recognition.gallery import Seen
from sar_aircraft.recognition.report import calibration_error
from sar_aircraft.recognition.torch_model import TorchRecognizer

N1_ONLY = {"model.n2.sub_channels": False}
ACD = {
    "aircraft.py": ("aircraft.py", {}),
    "+ N1": ("parallel.py", N1_ONLY),
    "+ N1, sub-channels": ("parallel.py", {}),
    "resnet18.py": ("resnet18.py", {}),
}
MSTAR = {
    "mstar.py": ("mstar.py", {}),
    "+ N1, coarse labels": ("mstar_parallel.py", N1_ONLY),
    "+ N1, coarse labels, sub-channels": ("mstar_parallel.py", {}),
}


def pixels_and_names(samples: Sequence[Sample]) -> tuple[list[np.ndarray], np.ndarray]:
    return [chips_of(s)[0] for s in samples], np.array([s.objects[0].name for s in samples])


def plain_svm(train_chips: list, names: np.ndarray, test_chips: list) -> np.ndarray:
    """PCA + SVM on the middle 64 px."""
    known, asked = (
        [framed(c, 64).ravel() / 255 for c in part] for part in (train_chips, test_chips)
    )
    return (
        make_pipeline(PCA(min(80, len(known)), random_state=0), SVC(C=10))
        .fit(known, names)
        .predict(asked)
    )


def pairwise(known: np.ndarray, names: np.ndarray, asked: np.ndarray, truth: np.ndarray) -> float:
    """The mean accuracy of an SVM for each two types."""
    accuracies = []
    for pair in itertools.combinations(np.unique(names), 2):
        ours, theirs = np.isin(names, pair), np.isin(truth, pair)
        accuracies.append(
            SVC(C=10).fit(known[ours], names[ours]).score(asked[theirs], truth[theirs])
        )
    return float(np.mean(accuracies))


def trial(
    config: str, options: dict, data: Path, work: Path, chips: list, truth: np.ndarray
) -> dict:
    """Train, unless that is done, and score. Times are the processor's, summed over threads."""
    if (done := work / "trial.json").exists():
        return json.loads(done.read_text())
    cfg = load_config(f"recognition/{config}", options | {"work_dir": str(work), "resume": True})
    cfg.data.root = str(data)
    began = time.process_time()
    with contextlib.redirect_stdout(io.StringIO()):
        train(cfg)
    trained = time.process_time() - began

    network = TorchRecognizer(work / "best.pth", "cpu")
    gallery, side = network.metadata.gallery, network.metadata.side
    squares = np.array([framed(shrunk(chip, network.metadata.scale, side), side) for chip in chips])
    began = time.process_time()
    outputs = [network(squares[start : start + 64]) for start in range(0, len(squares), 64)]
    seen = Seen(squares, *map(np.concatenate, zip(*outputs, strict=True)))
    in_network = time.process_time() - began
    evidence = gallery.evidence(seen)
    probabilities, is_unknown, _ = gallery.judgement_from(evidence)
    in_all = time.process_time() - began

    labels = np.array([*map(gallery.types.index, truth)])
    network_score, svm, templates = (evidence.parts * np.array(gallery.weights)[:, None]).swapaxes(
        0, 1
    )
    scores = {"all": probabilities, "network": network_score, "SVM": evidence.parts[:, 1]}
    scores |= {"templates": evidence.parts[:, 2], "no SVM": network_score + templates}
    scores["no templates"] = network_score + svm
    scores["SVM at 2"] = network_score + 2 * evidence.parts[:, 1] + templates
    figures = {name: (each.argmax(1) == labels).mean() for name, each in scores.items()}
    figures["unknown"] = is_unknown.mean()
    figures["ECE"] = calibration_error(probabilities.max(1), probabilities.argmax(1) == labels)
    figures["pairs, deep SVM"] = pairwise(
        gallery.mapped, gallery.labels, seen.features @ gallery.whitening, labels
    )
    figures["pairs, network"] = np.mean(
        [
            (np.take(pair, network_score[:, pair].argmax(1)) == labels)[
                np.isin(labels, pair)
            ].mean()
            for pair in itertools.combinations(range(len(gallery.types)), 2)
        ]
    )
    figures |= {"train s": trained, "network ms": 1e3 * in_network / len(chips)}
    figures["whole ms"] = 1e3 * in_all / len(chips)
    done.write_text(json.dumps(figures))
    return figures


def show(name: str, trials: Sequence[dict]) -> None:
    spread = f" (sd {np.std([t['all'] for t in trials], ddof=1):.3f})" if trials[1:] else ""
    means = ", ".join(f"{key} {np.mean([t[key] for t in trials]):.4g}" for key in trials[0])
    print(f"{name}: {means}{spread}", flush=True)


def pretrained(config: str, options: dict, work: Path, airports: int) -> dict:
    """The options to go on from a network that has learnt the simulated types."""
    if not (data := work.parent / f"airports_{airports}").exists():
        write_simulated_set(data, airports, scene="airport")
    options = options | {"model_input.scale": options.get("model_input.scale", 0.5)}
    run = {"work_dir": str(work / "pretraining"), "resume": True, "train_cfg.max_epochs": 60}
    if not (weights := work / "pretraining/best.pth").exists():
        cfg = load_config(f"recognition/{config}", options | run)
        cfg.data.update(root=str(data), hold_out=False)
        with contextlib.redirect_stdout(io.StringIO()):
            train(cfg)
    return options | {"load_from": str(weights)}


def cross_validate(args: argparse.Namespace) -> None:
    labels, groups = read_labels(args.data), None
    if args.groups:
        rows = csv.DictReader(args.groups.read_text().splitlines())
        group_of = {row["file"]: int(row["group"]) for row in rows}
        groups = np.array([group_of[sample.name] for sample in labels.samples])
    folds, plain = [], []
    for number, held_out in enumerate(
        parts := assign_splits(labels.samples, [1] * 5, args.seed, groups)
    ):
        rest = [sample for part in parts if part is not held_out for sample in part]
        if not (data := args.work / f"fold{number}").exists():
            fold = replace(labels, splits={"train": rest, "test": held_out})
            write_labels(fold, data, "folders", link_images=True)
        chips, truth = pixels_and_names(held_out)
        folds.append((data, chips, truth))
        plain.append({"all": (plain_svm(*pixels_and_names(rest), chips) == truth).mean()})
    show("PCA + SVM", plain)
    for name, (config, options) in list(ACD.items()):
        if not args.only or name in args.only:
            work, options = args.work / name, options | config_options(args)
            if args.pretrain:
                options = pretrained(config, options, work, args.pretrain)
            show(name, [trial(config, options, d, work / d.name, *test) for d, *test in folds])


def few_labels(args: argparse.Namespace) -> None:
    labels = read_labels(args.data)
    chips, truth = pixels_and_names(labels.splits["test"])
    for count in (None, 1000, 400):
        for name, (config, options) in MSTAR.items():
            work, options = args.work / f"{count}" / name, options | {"data.fine_labels": count}
            show(
                f"{count or 'all'} {name}", [trial(config, options, args.data, work, chips, truth)]
            )
        used = set(Recognizer.load(work / "best.pth", "torch").gallery.origins)
        known, names = pixels_and_names([s for s in labels.splits["train"] if s.name in used])
        flat = [np.array([framed(c, 64).ravel() / 255 for c in part]) for part in (known, chips)]
        reduced = PCA(80, random_state=0).fit(flat[0]).transform
        pairs = pairwise(reduced(flat[0]), names, reduced(flat[1]), truth)
        accuracy = (plain_svm(known, names, chips) == truth).mean()
        show(f"{count or 'all'} PCA + SVM", [{"all": accuracy, "pairs": pairs}])


def new_types(args: argparse.Namespace) -> None:
    """Train without the last two types; see them called unknown; then add a few chips of each."""
    labels = read_labels(args.data)
    new, training = labels.classes()[-2:], labels.splits["train"]
    if not (data := args.work / "without").exists():
        kept = [sample for sample in training if sample.objects[0].name not in new]
        write_labels(replace(labels, splits={"train": kept}), data, "folders", link_images=True)
    cfg = load_config("recognition/mstar.py", {"work_dir": str(args.work / "run"), "resume": True})
    cfg.data.root = str(data)
    with contextlib.redirect_stdout(io.StringIO()):
        trained = Recognizer.load(train(cfg).folder / "best.pth", "torch")
    chips, truth = pixels_and_names(labels.splits["test"])
    for count in (0, 5, 20):
        recognizer, rng = trained, np.random.default_rng(0)
        if count:
            of_type = ([s for s in training if s.objects[0].name == name] for name in new)
            few = [part[i] for part in of_type for i in rng.permutation(len(part))[:count]]
            if not (known := args.work / f"known{count}").exists():
                write_labels(
                    replace(labels, splits={"train": few}), known, "folders", link_images=True
                )
            recognizer = trained.with_known(known)
        names = np.array([each.name for each in recognizer.type_pixels(chips)])
        for title, which in (("new", np.isin(truth, new)), ("trained", ~np.isin(truth, new))):
            right, unknown = (names == truth)[which].mean(), (names == "unknown")[which].mean()
            print(f"{count} chips added, {title} types: {right:.3f} right, {unknown:.3f} unknown")


if __name__ == "__main__":
    experiments = {"sar-acd": cross_validate, "mstar": few_labels, "new-types": new_types}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", choices=list(experiments))
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path, help="a scratch folder; what it holds is not redone")
    parser.add_argument("--groups", type=Path, help="a CSV of file and group; default: the audit's")
    parser.add_argument("--seed", type=int, default=0, help="of the folds")
    parser.add_argument("--pretrain", type=int, metavar="AIRPORTS", help="simulate so many first")
    parser.add_argument("--only", nargs="+", choices=list(ACD))
    parser.add_argument("--cfg-options", nargs="+", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    experiments[arguments.experiment](arguments)
