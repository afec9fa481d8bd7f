"""The 8-bit stretches in which people store radar images."""

import cv2
import numpy as np

from sar_aircraft.simulation.formation import log_uniform


def plain_picture(amplitude: np.ndarray) -> np.ndarray:
    """Amplitude with its usual value at 24, and black only where there is no data."""
    gain = 24 / max(float(np.median(amplitude[::4, ::4])), 1)
    return np.ceil(amplitude * np.float32(gain)).clip(max=255).astype(np.uint8)


def linear_picture(rng: np.random.Generator, amplitude: np.ndarray) -> np.ndarray:
    """As sets of aircraft come: clipped amplitude, some with black raised, and half as JPEG."""
    # Putting an image on the map interpolates it, which smooths its speckle a little.
    shares = rng.uniform(0, (0.5, 0.33))
    across, down = (np.array([share, 1 - share], np.float32) for share in shares)
    amplitude = cv2.sepFilter2D(amplitude, -1, across, down)
    picture = (amplitude * np.float32(log_uniform(rng, 3, 18))).clip(max=255)
    if rng.random() < 0.25:
        picture = picture * np.float32(rng.uniform(0.45, 0.7)) + np.float32(rng.uniform(6, 18))
    return _saved(rng, picture)


def any_picture(rng: np.random.Generator, amplitude: np.ndarray) -> np.ndarray:
    """Amplitude, power or decibels, clipped at either end, or with its peaks lost to overflow."""
    valid = amplitude[::4, ::4][amplitude[::4, ::4] > 0]
    ratio, kind = amplitude / (np.quantile(valid, 0.3) if valid.size else 1), rng.random()
    if kind < 0.25:
        black = rng.uniform(-15, 4)
        decibels = 20 * np.log10(ratio + np.float32(1e-6))
        picture = (decibels - black) * np.float32(255 / rng.uniform(max(20, 13 - black), 50))
    else:
        power = 2 if kind < 0.6 else rng.uniform(0.75, 1.15)
        black = rng.uniform(0, 1.3) if rng.random() < 0.25 else 0
        picture = (ratio**power - black) * np.float32(log_uniform(rng, 5, 45))
        if (overflow := rng.random()) < 0.1:
            picture = picture.clip(min=0) % 256
        elif overflow < (0.7 if power == 2 else 0.2):  # Power soon outgrows 16 signed bits.
            is_lost = rng.random(picture.shape, np.float32) < rng.uniform(0.25, 0.55)
            picture[is_lost & (picture > log_uniform(rng, 230, 600))] = 0
    return _saved(rng, picture)


def degraded_picture(rng: np.random.Generator, pixels: np.ndarray) -> np.ndarray:
    """A picture whose speckle was smoothed, as by enlarging or by a video codec, or lost in black.

    Local gain magnifies whatever is left of the speckle, so this must come before it.
    """
    if rng.random() < 0.3:
        return _saved(rng, 255 * (pixels / np.float32(255)) ** np.float32(rng.uniform(1.8, 3)))
    across, down = log_uniform(rng, 0.6, 1.7) * rng.uniform(0.75, 1.25, 2)
    smooth = cv2.GaussianBlur(pixels, (0, 0), across, sigmaY=down)
    return _as_jpeg(smooth, rng.integers(30, 90)) if rng.random() < 0.5 else smooth


def _saved(rng: np.random.Generator, picture: np.ndarray) -> np.ndarray:
    pixels = np.rint(picture.clip(0, 255)).astype(np.uint8)
    return pixels if rng.random() < 0.5 else _as_jpeg(pixels, rng.integers(70, 97))


def _as_jpeg(pixels: np.ndarray, quality: np.integer) -> np.ndarray:
    _, encoded = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, int(quality)])
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_GRAYSCALE))
