"""Random changes that detectors' crops and recognisers' chips share."""

import numpy as np

from sar_aircraft.imagery.radiometry import WHITE_OVER_MEAN

_DECIBEL_RANGES = (20, 55)


def factors(rng: np.random.Generator, most: float, shape: tuple[int, int]) -> np.ndarray:
    """Between 1 / most and most, as often below 1 as above."""
    return most ** rng.uniform(-1, 1, shape)


def tone_curves(
    rng: np.random.Generator, count: int, gain: float, gamma: float, floor: float = 0
) -> np.ndarray:
    """Look-up tables of 256 bytes. In half of them black is lifted, by up to `floor` of white."""
    levels = np.linspace(0, 1, 256, dtype=np.float32)
    gains, gammas = (factors(rng, most, (count, 1)) for most in (gain, gamma))
    curves = np.minimum(gains * levels, 1).astype(np.float32) ** gammas.astype(np.float32)
    if floor:
        curves += (1 - curves) * rng.uniform(-floor, floor, (count, 1)).clip(min=0)
    return np.rint(255 * curves).astype(np.uint8)


def decibel_curves(rng: np.random.Generator, curves: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Look-up tables, followed by a stretch in decibels, for images with these mean values."""
    ranges = 10 ** (rng.uniform(*_DECIBEL_RANGES, (len(curves), 1)) / 20)
    logs = np.log1p(curves * ranges / 255) / np.log1p(ranges)
    middles = np.take_along_axis(logs, means.astype(int)[:, None], 1)
    # A stretch between percentiles clips both ends.
    black = middles * rng.uniform(-0.5, 0.8, middles.shape).clip(min=0)
    white = 1 - (1 - middles) * rng.uniform(-0.6, 0.6, middles.shape).clip(min=0)
    logs, middles = (
        ((each - black) / (white - black + 1e-6)).clip(0, 1) for each in (logs, middles)
    )
    # Reading a scene keeps its mean under a fifth of white, which darkens such a picture.
    return np.rint(255 * logs / np.maximum(1, WHITE_OVER_MEAN[0] * middles)).astype(np.uint8)


def random_affines(
    rng: np.random.Generator,
    count: int,
    flip_x: float,
    flip_y: float,
    transpose: float,
    rotation: float | np.ndarray,
) -> np.ndarray:
    """2x2 matrices that flip and transpose with these probabilities, and rotate (in degrees)."""
    angles = np.radians(rng.uniform(-1, 1, count) * rotation)
    cos, sin = np.cos(angles), np.sin(angles)
    affines = np.stack([cos, -sin, sin, cos], 1).reshape(-1, 2, 2)
    affines *= np.where(rng.random((count, 1, 2)) < (flip_x, flip_y), -1, 1)
    return np.where(rng.random((count, 1, 1)) < transpose, affines[:, ::-1], affines)
