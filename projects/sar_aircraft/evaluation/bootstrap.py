"""How far a score would move with other test images and other seeds."""

from collections.abc import Sequence

import numpy as np

from sar_aircraft.evaluation.scores import Matches

DRAWS = 500
FIGURES = ("mAP50", "mAP75", "mAP50-95")


def draw_scores(seeds: Sequence[Matches], groups: np.ndarray) -> dict[str, np.ndarray]:
    """Each figure's mean over the seeds, in `DRAWS` resamplings of the seeds and of the groups.

    Images that overlap are no separate evidence, so they are drawn together. Every call draws the
    same images, which makes the difference of two results a paired one.
    """
    rng, count = np.random.default_rng(0), groups.max() + 1
    values = np.empty((len(FIGURES), DRAWS, len(seeds)))
    for draw in range(DRAWS):
        image_counts = np.bincount(rng.integers(count, size=count), minlength=count)[groups]
        for seed, matches in enumerate(seeds):
            summary = matches.resampled(image_counts).summary()
            values[:, draw, seed] = [summary[name] for name in FIGURES]
    means = values.mean(2)
    if len(seeds) > 1:
        # Resampling so few seeds would understate their spread; Student's t does not. The noise
        # is each result's own, so that it does not cancel in a difference.
        own = np.random.default_rng([len(matches.found) for matches in seeds])
        observed = [[matches.scores(0).summary()[name] for name in FIGURES] for matches in seeds]
        error = np.std(observed, axis=0, ddof=1) / np.sqrt(len(seeds))
        means += error[:, None] * own.standard_t(len(seeds) - 1, DRAWS)
    return dict(zip(FIGURES, means, strict=True))


def interval(draws: np.ndarray) -> tuple[float, float]:
    """The middle 95%."""
    draws = draws[~np.isnan(draws)]
    low, high = np.quantile(draws, [0.025, 0.975]) if len(draws) else (np.nan, np.nan)
    return float(low), float(high)
