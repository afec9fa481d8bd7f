"""What a raster's numbers are: amplitude, power, decibels, or the two parts of complex samples."""

import re

import numpy as np

_HIGHEST_DECIBELS = 120.0
_BLOCK = 8


def untagged_fill(sample: np.ndarray) -> float | None:
    """The value that fills a border in a file with no nodata tag, such as -9999, or 0 among dB."""
    if sample.dtype.kind not in "if" or not (finite := sample[np.isfinite(sample)]).size:
        return None
    lowest = finite.min()
    if lowest < 0 and np.mean(finite == lowest) > 0.01:
        return float(lowest)
    mostly_negative = np.mean(finite < 0) > 4 * np.mean(finite > 0)
    return 0.0 if mostly_negative and np.mean(finite == 0) > 0.01 else None


def infer_kind(sample: np.ndarray, nodata: float | None, band_text: str) -> str | None:
    """One of VALUE_KINDS, or None where the values could be linear or decibels."""
    if np.iscomplexobj(sample) or sample.dtype.kind == "u":
        return "amplitude"
    with np.errstate(over="ignore"):
        bands = sample.astype(np.float32)
    bands[~np.isfinite(bands) | (sample == nodata)] = np.nan
    valid = bands[0][np.nan_to_num(bands[0]) != 0]
    if not valid.size:
        return "amplitude"
    said = set(re.split(r"[^a-z0-9]+", band_text.lower()))
    if said & {"db", "decibel", "decibels"}:
        return "db"
    if len(bands) == 2 and _are_in_quadrature(bands):
        return "iq"
    low, middle, high = np.quantile(valid, [0.01, 0.5, 0.999])
    could_be_decibels = middle > -_HIGHEST_DECIBELS and high <= _HIGHEST_DECIBELS and high - low > 3
    if middle < 0 or low < -0.05 * high:
        return "db" if could_be_decibels else None
    if "amplitude" in said:
        return "amplitude"
    if said & {"power", "intensity", "sigma0", "gamma0", "beta0"}:
        return "power"
    variation, skewness = _speckle_shape(bands[0])
    # Speckle leans to the bright side in linear units, and to the dark side in decibels.
    if could_be_decibels and skewness < 0.1:
        return "db" if skewness < -0.05 else None
    # Even single-look amplitude varies by only 0.52 of its mean; single-look power by 1.
    return "power" if variation > 0.8 and skewness > 1.3 else "amplitude"


def _are_in_quadrature(bands: np.ndarray) -> bool:
    """The real and imaginary parts of speckle are centred on zero and unrelated."""
    real, imaginary = np.sign(np.nan_to_num(bands))
    signs = np.abs(real).sum()
    return all(abs(each.sum()) < 0.05 * signs for each in (real, imaginary, real * imaginary))


def _speckle_shape(band: np.ndarray) -> tuple[float, float]:
    """The median coefficient of variation and skewness of small blocks."""
    rows, columns = band.shape[0] // _BLOCK, band.shape[1] // _BLOCK
    grid = band[: rows * _BLOCK, : columns * _BLOCK].reshape(rows, _BLOCK, columns, _BLOCK)
    blocks: np.ndarray = grid.swapaxes(1, 2).reshape(-1, _BLOCK**2)
    blocks = blocks[:: max(1, len(blocks) // 4096)].astype(np.float64)
    # Rounding to a few levels, and clipping at zero, both hide the shape.
    levels = (np.diff(np.sort(blocks), axis=1) > 0).sum(1)
    blocks = blocks[(levels >= 8) & (blocks.min(1) != 0) & (blocks.std(1) > 0)]
    if not len(blocks):
        return 0.0, 0.0
    mean, spread = blocks.mean(1), blocks.std(1)
    skewness = ((blocks - mean[:, None]) ** 3).mean(1) / spread**3
    return float(np.median(spread / np.maximum(mean, 1e-30))), float(np.median(skewness))
