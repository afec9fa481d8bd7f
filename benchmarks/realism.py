"""How simulated airports differ from real ones: statistics of patches, and a classifier on them."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedGroupKFold, cross_val_predict

from sar_aircraft.imagery.model_input import load_grey
from sar_aircraft.labels.audit.links import group_numbers
from sar_aircraft.labels.audit.search import find_links
from sar_aircraft.labels.formats import read_labels
from sar_aircraft.simulation.airport import simulate_airport
from sar_aircraft.simulation.storage import linear_picture

SIDE = 96


def statistics(patch: np.ndarray) -> dict[str, float]:
    """Brightness is in decibels over the patch's darker ground, so that the gain drops out."""
    pixels = patch.astype(np.float32) - patch.min()
    smooth = cv2.GaussianBlur(pixels, (0, 0), 1)
    ground = max(float(np.quantile(cv2.blur(pixels, (9, 9)), 0.25)), 0.5)
    decibels = 20 * np.log10(smooth / ground + 1e-3)
    peaks = np.sort(decibels[smooth == cv2.dilate(smooth, np.ones((7, 7)))])[::-1]
    is_calm = cv2.blur(pixels, (9, 9)) < 1.2 * ground
    speckle = (pixels - cv2.blur(pixels, (9, 9))) * is_calm
    variance = np.square(speckle).sum() + 1e-6
    return {
        "speckle, deviation over mean": np.sqrt(variance / max(is_calm.sum(), 1)) / ground,
        "speckle, correlation along x": (speckle[:, 1:] * speckle[:, :-1]).sum() / variance,
        "speckle, correlation along y": (speckle[1:] * speckle[:-1]).sum() / variance,
        "brightest point, dB": peaks[0],
        "fourth brightest, dB": peaks[:4][-1],
        "twelfth brightest, dB": peaks[:12][-1],
        "percent over 6 dB": 100 * (decibels > 6).mean(),
        "percent over 14 dB": 100 * (decibels > 14).mean(),
        "side, px": np.sqrt(patch.size),
    }


def patches(scene: np.ndarray) -> Iterator[np.ndarray]:
    for top in range(0, len(scene) - SIDE, SIDE):
        for left in range(0, scene.shape[1] - SIDE, SIDE):
            yield scene[top : top + SIDE, left : left + SIDE]


def compare(title: str, real: list[list[np.ndarray]], simulated: list[list[np.ndarray]]) -> None:
    """Each side is a list of groups of patches. No group is split between training and scoring."""
    rows = [(n, statistics(p)) for n, group in enumerate(real + simulated) for p in group]
    groups, names = np.array([n for n, _ in rows]), list(rows[0][1])
    values, is_real = np.array([[*each.values()] for _, each in rows]), groups < len(real)
    forest = RandomForestClassifier(60, min_samples_leaf=5, class_weight="balanced", random_state=0)
    votes = cross_val_predict(
        forest, values, is_real, groups=groups, cv=StratifiedGroupKFold(4), method="predict_proba"
    )
    print(f"\n{title}: a classifier tells them apart with an AUC of", end=" ")
    print(f"{roc_auc_score(is_real, votes[:, 1]):.2f}\n| 10%, 50%, 90% | Real | Simulated | Used |")
    uses = forest.fit(values, is_real).feature_importances_
    for name, column, use in zip(names, values.T, uses, strict=True):
        sides = (np.quantile(column[which], (0.1, 0.5, 0.9)) for which in (is_real, ~is_real))
        shown = (", ".join(f"{value:.3g}" for value in side.round(2)) for side in sides)
        print(f"| {name} | {' | '.join(shown)} | {use:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chips", type=Path, help="SAR-ACD")
    parser.add_argument("scenes", type=Path, nargs="+", help="images of airports")
    args = parser.parse_args()
    scenes, aircraft = [], []
    for seed in range(100):
        scene = simulate_airport(rng := np.random.default_rng(seed), 768, 0.5)
        scenes.append(pixels := linear_picture(rng, scene.amplitude[0]))
        boxes = np.array([each.box for each in scene.objects if each.is_clear], int)
        aircraft.append([pixels[y1:y2, x1:x2] for x1, y1, x2, y2 in boxes])
    chips = read_labels(args.chips).samples
    # Of each chip's copies, the one that is neither too dark nor saturated stands for all.
    copies: dict[int, list[np.ndarray]] = {}
    for group, chip in zip(group_numbers(len(chips), find_links(chips)), chips, strict=True):
        copies.setdefault(group, []).append(load_grey(chip.image))
    best = [[min(each, key=lambda chip: abs(np.median(chip) - 14))] for each in copies.values()]
    compare("Aircraft", best, aircraft)
    real = [[*patches(load_grey(path))] for path in args.scenes]
    compare("Ground", real, [[*patches(scene)] for scene in scenes])


if __name__ == "__main__":
    main()
