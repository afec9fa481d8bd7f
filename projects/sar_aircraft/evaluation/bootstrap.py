"""How far a score would move with other test images and other seeds."""

from collections.abc import Sequence

import numpy as np

from sar_aircraft.evaluation.scores import Matches

DRAWS = 500
FEWEST_PLACES = 10
"""With fewer separate images than this, resampling them gives intervals that are far too narrow."""
FIGURES = ("mAP50", "mAP75", "mAP50-95")
_BORROWED_FREEDOM = 4


def resamplings(groups: np.ndarray) -> np.ndarray:
    """How often each image is drawn, in each of `DRAWS` resamplings of the groups of images.

    Images that overlap are no separate evidence, so they are drawn together. Every call draws the
    same images, which makes the difference of two results a paired one.
    """
    rng, count = np.random.default_rng(0), groups.max() + 1
    draws = (rng.integers(count, size=count) for _ in range(DRAWS))
    return np.array([np.bincount(draw, minlength=count)[groups] for draw in draws])


def draw_scores(seeds: Sequence[Matches], groups: np.ndarray) -> dict[str, np.ndarray]:
    """Each figure's mean over the seeds, in each of the `resamplings`."""
    values = np.empty((len(FIGURES), DRAWS, len(seeds)))
    for draw, image_counts in enumerate(resamplings(groups)):
        for seed, matches in enumerate(seeds):
            summary = matches.resampled(image_counts).summary()
            values[:, draw, seed] = [summary[name] for name in FIGURES]
    return dict(zip(FIGURES, values.mean(2), strict=True))


def seed_errors(models: Sequence[Sequence[float]]) -> list[np.ndarray]:
    """For each model's scores by seed, `DRAWS` errors of their mean, by Student's t.

    Two or three seeds say little about their own spread, so each variance is drawn towards that
    of the other models (a moderated t, Smyth 2004). A single seed is given no error.
    """
    freedoms = np.array([len(scores) - 1 for scores in models])
    squares = np.array([np.var(scores) * len(scores) for scores in models])
    rng, errors = np.random.default_rng(1), []
    for own, square in zip(freedoms.tolist(), squares.tolist(), strict=True):
        others = freedoms.sum() - own
        borrowed = min(others, _BORROWED_FREEDOM)
        freedom = max(own + borrowed, 1)
        variance = (square + borrowed * (squares.sum() - square) / max(others, 1)) / freedom
        errors.append(bool(own) * np.sqrt(variance / (own + 1)) * rng.standard_t(freedom, DRAWS))
    return errors


def interval(draws: np.ndarray) -> tuple[float, float]:
    """The middle 95%."""
    draws = draws[~np.isnan(draws)]
    low, high = np.quantile(draws, [0.025, 0.975]) if len(draws) else (np.nan, np.nan)
    return float(low), float(high)
