"""Fit a gallery to a trained network: the kernel mapping, its SVMs, and the calibration."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize_scalar
from sklearn.svm import SVC

from sar_aircraft.datasets.chips import ChipSet
from sar_aircraft.recognition.gallery import Gallery, Seen, softmax, squared_distances

ENOUGH_TO_CALIBRATE = 10
_ENOUGH_FOR_A_MINIMUM = 100
_SHRINKAGE = 0.1


def fit_gallery(
    seen: Seen,
    known: ChipSet,
    types: Sequence[str],
    coarse: Mapping[str, Sequence[str]],
    weights: Sequence[float],
    gamma: float = 0.5,
    penalty: float = 0.3,
) -> Gallery:
    labels = np.array([*map(types.index, known.names)])
    whitening = fit_whitening(seen.features, labels)
    mapped = seen.features @ whitening
    kernel = np.exp(-gamma * squared_distances(mapped, mapped))
    svm = np.zeros((1 + len(labels), len(types)), np.float32)
    for label in range(len(types)):
        machine = SVC(C=penalty, kernel="precomputed").fit(kernel, labels == label)
        svm[0, label] = machine.intercept_[0]
        svm[1 + machine.support_, label] = machine.dual_coef_[0]
    return Gallery(
        types, coarse, known.origins, seen.chips, labels, mapped, whitening, svm, gamma, weights
    )


def fit_whitening(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """After it, features vary alike in all directions within a type, and by 1 over all."""
    centres = np.stack([features[labels == label].mean(0) for label in range(labels.max() + 1)])
    residuals = (features - centres[labels]).astype(np.float64)
    spread = residuals.T @ residuals / len(labels)
    spread += (_SHRINKAGE * spread.diagonal().mean() + 1e-8) * np.eye(len(spread))
    whitening = np.linalg.cholesky(np.linalg.inv(spread))
    return (whitening / np.sqrt((features @ whitening).var(0).sum() + 1e-12)).astype(np.float32)


def calibrated(
    gallery: Gallery,
    seen: Seen,
    names: Sequence[str],
    deviations: float,
    own: np.ndarray | None = None,
) -> Gallery:
    """From held-out chips. Unknown is what lies `deviations` further from the gallery."""
    evidence, labels = gallery.evidence(seen, own), np.array([*map(gallery.types.index, names)])
    weights = 1 / (evidence.likeness.std(0) + 0.01)
    likeness = evidence.likeness @ weights
    # From the lower half alone: near copies of known chips stretch the upper one.
    lowest, low, middle = np.quantile(likeness, [0.002, 0.16, 0.5])
    # Where real chips vary widely, so many deviations would reach down to bare noise.
    least = middle - deviations * max(middle - low, 1)
    least = max(least, lowest) if len(labels) >= _ENOUGH_FOR_A_MINIMUM else least
    return replace(
        gallery,
        sharpness=_sharpness(gallery.joined(evidence), labels),
        resemblance_sharpness=_sharpness(evidence.resemblance, labels),
        likeness_weights=weights.tolist(),
        least_likeness=float(least),
        usual_likeness=float(middle),
    )


def _sharpness(scores: np.ndarray, labels: np.ndarray) -> float:
    """Temperature scaling. As in Platt's, N chips cannot show an error rate under 1 / (N + 2)."""
    doubt = 1 / (len(labels) + 2)
    others = scores.copy()
    others[np.arange(len(labels)), labels] = -np.inf
    targets = (1 - doubt) * np.isinf(others) + doubt * (others == others.max(1, keepdims=True))

    def loss(log_sharpness: float) -> float:
        return float(-(targets * np.log(softmax(np.exp(log_sharpness) * scores) + 1e-300)).sum())

    return float(np.exp(minimize_scalar(loss, bounds=(-5, 4), method="bounded").x))
