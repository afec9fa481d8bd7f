"""Simulated land at a fine resolution, as background for a ship detector.

Sets of ships show little land, and none that is fine enough for a vehicle, a roof or part of an
aircraft to be as long in pixels as a ship. Such things stand among others, and cast shadows.
"""

import cv2
import numpy as np

_SIDE = 512


def simulate_land(rng: np.random.Generator) -> np.ndarray:
    """An 8-bit amplitude image of fields or an apron, with structures on it."""
    is_apron = rng.random() < 0.5
    heading = rng.uniform(0, 180)
    ground = np.exp(
        _smooth(rng, 64) * rng.uniform(0.05, 0.4) + _smooth(rng, 8) * rng.uniform(0, 0.25)
    )
    for _ in range(rng.integers(1, 6)):  # Roads and pavement.
        sides = rng.uniform((200, 10), (900, 260 if is_apron else 50))
        _draw(ground, _somewhere(rng), sides, heading + 90 * rng.integers(2), rng.uniform(0.3, 0.7))

    structures, points = np.zeros((2, _SIDE, _SIDE), np.float32)
    shadow = np.array([0, rng.uniform(0.6, 2.5)])
    for _ in range(rng.integers(6, 22)):
        length = np.exp(rng.uniform(np.log(8), np.log(150)))
        sides = length * np.array([1, rng.uniform(0.12, 0.7)])
        angle = heading + 90 * rng.integers(2) if rng.random() < 0.6 else rng.uniform(0, 180)
        start, step = _somewhere(rng), rng.uniform(-2, 2, 2) * length
        for centre in start + step * np.arange(rng.integers(1, 5))[:, None]:
            for share in np.linspace(0, 1, 8):
                _draw(ground, centre + share * shadow * min(4 + sides[1], 20), sides, angle, 0.2)
            if not is_apron or rng.random() < 0.3:
                _draw(structures, centre, sides, angle, np.exp(rng.uniform(0.2, 1.8)))
            _scatter(rng, points, centre, sides, angle)
    if not is_apron:  # Trees: a bright crown, with its shadow behind it.
        crowns = (_smooth(rng, int(rng.integers(8, 32))) > rng.uniform(1, 2.5)).astype(np.float32)
        ground *= 1 - 0.8 * np.roll(crowns, int(12 * shadow[1]), 0)
        structures += crowns * rng.uniform(1.2, 2.5)
    for _ in range(rng.integers(5, 60)):  # Poles, signs and lamps.
        _scatter(rng, points, _somewhere(rng), rng.uniform(1, 9, 2), 0)

    echoes = (ground + structures) * rng.standard_normal((2, _SIDE, _SIDE), np.float32)
    grain = np.exp(rng.uniform(*np.log((1.5, 6) if is_apron else (1, 3))))
    echoes += points * grain * (1 + is_apron) * rng.standard_normal((2, _SIDE, _SIDE), np.float32)
    # The radar's point response gives speckle its grain, and bright points their side lobes.
    taps = np.arange(-24, 25)
    taper = np.exp(-np.abs(taps) / (grain * rng.uniform(0.7, 5)))
    lobes = [np.sinc(taps / (grain * rng.uniform(0.8, 1.25))) * taper for _ in range(2)]
    amplitude = cv2.magnitude(*(cv2.sepFilter2D(part, -1, *lobes) for part in echoes))
    level = rng.uniform(5, 22) if is_apron else rng.uniform(15, 55)
    return cv2.convertScaleAbs(amplitude, alpha=level / np.median(amplitude))


def _somewhere(rng: np.random.Generator) -> np.ndarray:
    return rng.uniform(0, _SIDE, 2)


def _smooth(rng: np.random.Generator, grain: int) -> np.ndarray:
    coarse = rng.standard_normal((_SIDE // grain + 2,) * 2, np.float32)
    return cv2.resize(coarse, (_SIDE, _SIDE), interpolation=cv2.INTER_CUBIC)


def _draw(
    image: np.ndarray, centre: np.ndarray, sides: np.ndarray, angle: float, value: float
) -> None:
    corners = cv2.boxPoints((centre.tolist(), sides.tolist(), angle))
    cv2.fillConvexPoly(image, corners.astype(np.int32), value)


def _scatter(
    rng: np.random.Generator, image: np.ndarray, centre: np.ndarray, sides: np.ndarray, angle: float
) -> None:
    """Strong scatterers in a rectangle, or along one of its long sides."""
    shares = rng.uniform(-0.5, 0.5, (int(rng.uniform(0.1, 0.7) * sides[0]) + 1, 2))
    if rng.random() < 0.5:
        shares[:, 1] = -0.5
    cos, sin = np.cos(np.radians(angle)), np.sin(np.radians(angle))
    x, y = (centre + shares * sides @ np.array([[cos, sin], [-sin, cos]])).astype(int).T % _SIDE
    image[y, x] = rng.lognormal(rng.uniform(1.5, 4), 0.7, len(x))
