"""Stored values to 8-bit amplitude, by one gain for the whole scene."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

# White is the scene's bright end, held between two multiples of its mean: raw radar has tails
# hundreds of times the mean, and empty sea has none. Most 8-bit pictures come out nearly unchanged.
_WHITE_QUANTILE = 0.9999
WHITE_OVER_MEAN = (5.0, 20.0)
_LEVELS_OF_SPECKLE = 16
_LOWEST_DECIBELS = -98.0
_EVERY_BYTE = np.arange(256, dtype=np.uint8).reshape(1, 1, -1)


Kind = str | tuple[str, ...]
"""One of VALUE_KINDS, or one for each band where they differ."""


def to_amplitude(values: np.ndarray, kind: Kind, nodata: float | None) -> np.ndarray:
    """Linear amplitude as float32. Zero stands for no data."""
    if not isinstance(kind, str):
        bands = zip(values, kind, strict=True)
        return np.stack([to_amplitude(band, its_kind, nodata) for band, its_kind in bands])
    missing = None if nodata is None else values == nodata
    with np.errstate(over="ignore", invalid="ignore"):
        if np.iscomplexobj(values):
            amplitude = np.abs(values).astype(np.float32, copy=False)
        else:
            amplitude = values.astype(np.float32)
        if kind == "db":
            if values.dtype.kind == "u":
                amplitude[values == 0] = -np.inf
            amplitude[amplitude <= _LOWEST_DECIBELS] = -np.inf
            amplitude = np.exp(amplitude * np.float32(np.log(10) / 20))
        elif kind == "power":
            amplitude = np.sqrt(amplitude)
        if missing is not None:
            amplitude[missing] = 0
        if kind == "iq":
            amplitude = np.hypot(amplitude[0::2], amplitude[1::2])
    if values.dtype.kind != "u":
        amplitude[~((amplitude > 0) & (amplitude < np.inf))] = 0
    return amplitude


def merge_bands(amplitude: np.ndarray, channels: int) -> np.ndarray:
    """(bands, H, W) to (H, W) for one channel, or to (H, W, 3) for three."""
    if channels == 3 and len(amplitude) >= 3:
        return cv2.merge(list(amplitude[:3]))
    grey = amplitude[0] if len(amplitude) == 1 else amplitude.mean(0)
    return grey if channels == 1 else cv2.merge([amplitude[0], amplitude[-1], grey])


@dataclass(frozen=True)
class Radiometry:
    kind: Kind
    nodata: float | None
    channels: int
    white: float
    """The amplitude that becomes 255; zero for a scene with no valid pixel."""

    @classmethod
    def measure(
        cls, sample: np.ndarray, kind: Kind, nodata: float | None, channels: int
    ) -> Radiometry:
        if _is_plain_bytes(sample, kind):
            levels = to_amplitude(_EVERY_BYTE, kind, nodata).ravel()
            counts = cv2.calcHist([sample[0]], [0], None, [256], [0, 256]).ravel()
        else:
            amplitude = to_amplitude(sample, kind, nodata)
            amplitude = merge_bands(amplitude, 1) if channels == 1 else amplitude[:3]
            levels, counts = np.unique(amplitude, return_counts=True)
        counts = counts.astype(np.int64) * (levels > 0)
        if not counts.any():
            return cls(kind, nodata, channels, 0.0)
        if _ends_in_a_fill(levels, counts):
            top = np.flatnonzero(counts)[-1]
            bright, mean = _typical_bright_end_and_mean(levels[:top], counts[:top])
            # Where nothing else is bright, the highest value may be that of the objects.
            bright = bright if bright > WHITE_OVER_MEAN[0] * mean else float(levels[top])
        else:
            bright, mean = _typical_bright_end_and_mean(levels, counts)
        least, most = WHITE_OVER_MEAN
        return cls(kind, nodata, channels, min(max(bright, least * mean), most * mean))

    def to_bytes(self, values: np.ndarray) -> np.ndarray:
        if _is_plain_bytes(values, self.kind):
            grey = cv2.LUT(values[0], self._byte_table)
            return grey if self.channels == 1 else cv2.merge([grey] * 3)
        is_plain = self.kind == "amplitude" and not self.nodata and self.channels == 1
        if is_plain and self.white and values.dtype == np.uint16 and len(values) <= 2:
            # This is how most products come. The result is the same, with fewer passes.
            total = (
                np.add(values[0], values[1], dtype=np.float32) if len(values) == 2 else values[0]
            )
            return cv2.convertScaleAbs(total, alpha=255 / self.white / len(values))
        return self._convert(values)

    def to_linear(self, values: np.ndarray) -> np.ndarray:
        """Each band with no gain, and with zero for no data. Unsigned values keep their type."""
        if values.dtype.kind != "u" or self.kind not in ("amplitude", "power"):
            return to_amplitude(values, self.kind, self.nodata)
        return values * (values != self.nodata) if self.nodata else values

    @cached_property
    def _byte_table(self) -> np.ndarray:
        return np.atleast_3d(self._convert(_EVERY_BYTE))[..., 0].copy()

    def _convert(self, values: np.ndarray) -> np.ndarray:
        amplitude = merge_bands(to_amplitude(values, self.kind, self.nodata), self.channels)
        if not self.white:
            return np.zeros(amplitude.shape, np.uint8)
        # Clipped first: OpenCV's saturation goes through int32, which a stray 1e38 overflows.
        np.minimum(amplitude, self.white, out=amplitude)
        return cv2.convertScaleAbs(amplitude, alpha=255 / self.white)


def _is_plain_bytes(values: np.ndarray, kind: Kind) -> bool:
    """8-bit grey, in one band or repeated: a table of 256 entries then does all the work."""
    if values.dtype != np.uint8 or not isinstance(kind, str):
        return False
    return all(np.array_equal(values[0], band) for band in values[1:])


def _ends_in_a_fill(levels: np.ndarray, counts: np.ndarray) -> bool:
    """Whether the highest value is common enough to set the gain, and far above all others."""
    held = np.flatnonzero(counts)
    if len(held) < _LEVELS_OF_SPECKLE or counts[held[-1]] <= (1 - _WHITE_QUANTILE) * counts.sum():
        return False
    return bool(levels[held[-1]] / 2 > levels[held[-2]])


def _typical_bright_end_and_mean(levels: np.ndarray, counts: np.ndarray) -> tuple[float, float]:
    """What one format rounds to zero another keeps as next to nothing, so both leave it out."""
    _, mean = _bright_end_and_mean(levels, counts)
    return _bright_end_and_mean(levels, counts * (levels >= mean / 100))


def _bright_end_and_mean(levels: np.ndarray, counts: np.ndarray) -> tuple[float, float]:
    """From a histogram in rising order. The mean leaves out what lies past the bright end."""
    below = np.cumsum(counts)
    end = int(np.searchsorted(below, _WHITE_QUANTILE * below[-1])) + 1
    return float(levels[end - 1]), float((levels[:end] * counts[:end]).sum() / below[end - 1])
