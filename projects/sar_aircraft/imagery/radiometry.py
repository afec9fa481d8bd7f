"""Stored values to 8-bit amplitude, by one gain for the whole scene."""

import re
from dataclasses import dataclass

import cv2
import numpy as np

from sar_aircraft.errors import UserError

VALUE_KINDS = ("amplitude", "power", "db")

# White is the scene's bright end. Raw radar has tails hundreds of times its mean, so white is
# also held to a multiple of the mean. An ordinary 8-bit picture comes out nearly unchanged.
_WHITE_QUANTILE = 0.9999
_WHITE_OVER_MEAN = (5.0, 20.0)
_HIGHEST_DECIBELS = 120.0
_BLOCK = 8


def to_amplitude(values: np.ndarray, kind: str, nodata: float | None) -> np.ndarray:
    """Linear amplitude as float32. Zero stands for no data."""
    if np.iscomplexobj(values):
        amplitude = np.abs(values).astype(np.float32, copy=False)
    else:
        with np.errstate(over="ignore", invalid="ignore"):
            amplitude = values.astype(np.float32)
            if kind == "db":
                amplitude = np.exp(amplitude * np.float32(np.log(10) / 20))
            elif kind == "power":
                amplitude = np.sqrt(amplitude)
    if values.dtype.kind != "u":
        amplitude[~((amplitude > 0) & (amplitude < np.inf))] = 0
    if nodata is not None:
        amplitude[values == nodata] = 0
    return amplitude


def merge_bands(amplitude: np.ndarray, channels: int) -> np.ndarray:
    """(bands, H, W) to (H, W) for one channel, or to (H, W, 3) for three."""
    if channels == 3 and len(amplitude) >= 3:
        return np.dstack(tuple(amplitude[:3]))
    grey = amplitude[0] if len(amplitude) == 1 else amplitude.mean(0)
    if channels == 1:
        return grey
    return np.dstack((amplitude[0], amplitude[-1], grey))


@dataclass(frozen=True)
class Radiometry:
    kind: str
    nodata: float | None
    channels: int
    white: float
    """The amplitude that becomes 255; zero for a scene with no valid pixel."""

    @classmethod
    def measure(
        cls, sample: np.ndarray, kind: str, nodata: float | None, channels: int
    ) -> "Radiometry":
        amplitude = merge_bands(to_amplitude(sample, kind, nodata), channels)
        valid = amplitude[amplitude > 0]
        if not valid.size:
            return cls(kind, nodata, channels, 0.0)
        rank = int(_WHITE_QUANTILE * (valid.size - 1))
        valid.partition(rank)
        white = float(
            np.clip(valid[rank], *np.multiply(_WHITE_OVER_MEAN, valid[: rank + 1].mean()))
        )
        return cls(kind, nodata, channels, white)

    def to_bytes(self, values: np.ndarray) -> np.ndarray:
        amplitude = merge_bands(to_amplitude(values, self.kind, self.nodata), self.channels)
        if not self.white:
            return np.zeros(amplitude.shape, np.uint8)
        # Clipped first: OpenCV's saturation goes through int32, which a stray 1e38 overflows.
        return cv2.convertScaleAbs(np.minimum(amplitude, self.white), alpha=255 / self.white)


def infer_kind(sample: np.ndarray, nodata: float | None, band_text: str) -> str | None:
    """Whether a scene holds amplitude, power or decibels; None where it could be either."""
    if np.iscomplexobj(sample) or sample.dtype.kind == "u":
        return "amplitude"
    band = sample[0].astype(np.float32)
    band[~np.isfinite(band) | (band == 0) | (sample[0] == nodata)] = np.nan
    valid = band[~np.isnan(band)]
    if not valid.size:
        return "amplitude"
    said = set(re.split(r"[^a-z0-9]+", band_text.lower()))
    if said & {"db", "decibel", "decibels"}:
        return "db"
    low, middle, high = np.quantile(valid, [0.01, 0.5, 0.999])
    could_be_decibels = high <= _HIGHEST_DECIBELS and np.abs(valid).max() > 3
    if middle < 0:
        return "db" if middle > -_HIGHEST_DECIBELS else None
    if "amplitude" in said:
        return "amplitude"
    if said & {"power", "intensity", "sigma0", "gamma0", "beta0"}:
        return "power"
    if could_be_decibels and low < -1:
        return "db"
    variation, skewness = _speckle_shape(band)
    # Speckle leans to the bright side in linear units, and to the dark side in decibels.
    if could_be_decibels and skewness < 0.05:
        return "db" if skewness < -0.05 else None
    # Even single-look amplitude varies by only 0.52 of its mean; single-look power by 1.
    return "power" if variation > 0.8 and skewness > 1.3 else "amplitude"


def _speckle_shape(band: np.ndarray) -> tuple[float, float]:
    """The median coefficient of variation and skewness of small blocks."""
    rows, columns = band.shape[0] // _BLOCK, band.shape[1] // _BLOCK
    blocks = band[: rows * _BLOCK, : columns * _BLOCK].reshape(rows, _BLOCK, columns, _BLOCK)
    blocks = blocks.swapaxes(1, 2).reshape(-1, _BLOCK**2)
    blocks = blocks[:: max(1, len(blocks) // 4096)].astype(np.float64)
    blocks = blocks[blocks.std(1) > 0]
    if not len(blocks):
        return 0.0, 0.0
    mean, spread = blocks.mean(1), blocks.std(1)
    skewness = ((blocks - mean[:, None]) ** 3).mean(1) / spread**3
    return float(np.median(spread / np.maximum(mean, 1e-30))), float(np.median(skewness))


def check_kind(kind: str) -> None:
    if kind != "auto" and kind not in VALUE_KINDS:
        raise UserError(f"pixel_values={kind!r}: expected auto, {', '.join(VALUE_KINDS)}.")
