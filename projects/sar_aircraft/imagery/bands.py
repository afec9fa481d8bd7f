"""Which of a raster's bands hold backscatter, by their names and else by their values."""

import itertools
import re
from collections.abc import Sequence

import numpy as np

from sar_aircraft.errors import UserError
from sar_aircraft.imagery.base import Band, Raster
from sar_aircraft.imagery.contrast import contrasts
from sar_aircraft.imagery.radiometry import to_amplitude

BandChoice = str | int | Sequence[str | int] | None
"""Names or numbers from 1, as "VV,VH" or [1, 2]. None stands for the bands of backscatter."""

POLARISATIONS = ("VV", "HH", "RR", "RH", "DH", "DV", "VH", "HV", "RL", "RV")
"""With the co-polarised first, which is the order of a product's bands."""

_POLARISATION_WORDS = {name.lower() for name in POLARISATIONS}
_BACKSCATTER_WORDS = {"sigma", "gamma", "beta", "amplitude", "intensity", "backscatter"}
# These make a band something else, even beside a polarisation, as in "coh_VV".
_DERIVED_WORDS = {
    *("ratio", "diff", "difference", "div", "minus", "rvi", "coh", "coherence", "phase", "nesz")
}
# These do so only by themselves: "VV_angle" is an angle, but "VV, angle corrected" is backscatter.
_METADATA_WORDS = {
    *("angle", "incidence", "incident", "inc", "theta", "lia", "degree", "degrees", "deg"),
    *("elevation", "dem", "height", "slope", "latitude", "longitude", "lat", "lon"),
    *("datamask", "layover", "shadow", "quality", "flag", "flags", "area", "looks"),
    *("mask", "count", "anf", "contrast", "entropy", "variance", "std"),
}
_ENOUGH_PIXELS = 2**15
_FEW_LEVELS = 6
# Speckle gives over 0.1 by the measure of `_roughness`, and an angle or a terrain model near 0.
_SMOOTH = 0.02
_COARSE = 0.15
# Multiples of the usual amplitude. Speckle alone does not reach the first.
_BRIGHT, _NO_BRIGHTER = 4.0, 1.5


class AmbiguousBandsError(UserError):
    """Only the user can say which bands to read."""


def words_of(text: str) -> set[str]:
    """The words of a name such as "Sigma0_VV_dB" or "localIncidenceAngle", in lower case."""
    spaced = re.sub("(?<=[a-z]{2})(?=[A-Z])", " ", re.sub("dB", " db ", text))
    return set(re.findall("[a-z]+", spaced.lower()))


def _holds_backscatter(band: Band) -> bool | None:
    """What the band's name and unit say; None where they say neither."""
    words = words_of(band.name)
    polarisations = words & _POLARISATION_WORDS
    # Pauli's HH+VV and HH-VV are backscatter, but VV/VH and VV-VH are ratios.
    is_ratio = len(polarisations) > 1 and ("/" in band.name or polarisations != {"hh", "vv"})
    if is_ratio or words & _DERIVED_WORDS:
        return False
    if words & {"mask", "noise"} and not words & _BACKSCATTER_WORDS:
        return False
    if polarisations or words & _BACKSCATTER_WORDS:
        return None if words & _METADATA_WORDS else True
    return False if (words | words_of(band.unit)) & _METADATA_WORDS else None


def named_bands(raster: Raster, choice: BandChoice) -> list[int]:
    """The indexes of the bands that the user chose, or else of those that names do not rule out."""
    if choice is not None:
        items = [choice] if isinstance(choice, str | int) else choice
        wanted = ",".join(map(str, items)).split(",")
        return list(dict.fromkeys(n for item in wanted for n in _matches(raster, item.strip())))
    if raster.has_pages:
        raise AmbiguousBandsError(
            f"{raster.name}: holds several images, which may or may not show one scene. Choose "
            f"among {_listing(raster)} with --bands, as in --bands 1 or --bands 1,2."
        )
    if not any(map(any, raster.bands)):
        return list(range(len(raster.bands)))
    verdicts = [_holds_backscatter(band) for band in raster.bands]
    kept = [n for n, verdict in enumerate(verdicts) if verdict]
    kept = kept or [n for n, verdict in enumerate(verdicts) if verdict is None]
    if not kept:
        raise AmbiguousBandsError(
            f"{raster.name}: none of its bands is named as backscatter: {_listing(raster)}. "
            "To read one regardless, give --bands."
        )
    # A complex product may also hold the intensity that was computed from its parts.
    parts = [n for n in kept if re.match("[iq]_", raster.bands[n].name)]
    return parts or kept


def _matches(raster: Raster, wanted: str) -> list[int]:
    bands = list(enumerate(raster.bands))
    if wanted.isdecimal():
        found = [n for n, _ in bands if n + 1 == int(wanted)]
    else:
        found = [n for n, band in bands if wanted and band.name.casefold() == wanted.casefold()]
        found = found or [
            n
            for n, band in bands
            if wanted.lower() in words_of(band.name) and _holds_backscatter(band) is not False
        ]
        found = [n for n in found if _holds_backscatter(raster.bands[n])] or found
    if not found:
        raise UserError(
            f"{raster.name}: has no band {wanted!r}. Give --bands among {_listing(raster)}."
        )
    return found


def _listing(raster: Raster) -> str:
    return ", ".join(
        f"{number} ({band.name})" if band.name else str(number)
        for number, band in enumerate(raster.bands, 1)
    )


def describe_bands(raster: Raster, used: Sequence[int]) -> str:
    """Words to follow the data type, as in " in bands VV, VH (without angle)"."""
    names = [band.name or str(number) for number, band in enumerate(raster.bands, 1)]
    unused = [name for index, name in enumerate(names) if index not in used]
    if not unused and not any(band.name for band in raster.bands):
        return f" in {len(used)} bands" if len(used) > 1 else ""
    noun = "bands" if len(used) > 1 else "band"
    text = f" in {noun} {', '.join(names[index] for index in used)}"
    return f"{text} (without {', '.join(unused)})" if unused else text


def speckled_bands(raster: Raster, indexes: Sequence[int], sample: np.ndarray) -> list[int]:
    """The places in `sample` that are left without masks, smooth bands and ratios."""
    places = list(range(len(indexes)))
    if len(places) == 1 or raster.is_picture or np.iscomplexobj(sample):
        return places
    rows = sample[:, :: 1 + sample[0].size // _ENOUGH_PIXELS]
    with np.errstate(all="ignore"):
        values = np.where(np.isfinite(rows) & (rows != raster.nodata) & (rows != 0), rows, np.nan)
        roughness = [_roughness(band) for band in values.astype(np.float64)]
        if max(roughness) < 5 * _SMOOTH:
            return places
        is_named = [_holds_backscatter(raster.bands[index]) for index in indexes]
        grain = [_grain(band) for band in values.astype(np.float64)]
        coarse = _COARSE * min(1, max(grain))
        has_speckle = [roughness[n] > _SMOOTH and grain[n] >= coarse for n in places]
        kept = [n for n in places if is_named[n] or has_speckle[n]] or places
        # Colours in 8 bits follow each other too closely to be tested for a ratio.
        while len(kept) > 2 and sample.dtype != np.uint8 and not any(is_named):
            if (ratio := _ratio_among(values[kept].reshape(len(kept), -1))) is None:
                break
            kept.remove(_odd_one_out([kept[n] for n in ratio], sample, raster.nodata))
    return kept


def _roughness(band: np.ndarray) -> float:
    """How far a pixel departs from its neighbours, against the spread of the whole band."""
    valid = band[np.isfinite(band)]
    if len(np.unique(valid)) <= _FEW_LEVELS:
        return 0.0
    # A calm sea may be clipped to the lowest value, where it shows no speckle.
    band, valid = np.where(band > valid.min(), band, np.nan), valid[valid > valid.min()]
    if np.quantile(valid, 0.01) > 0:  # Linear speckle is in proportion to the brightness.
        band, valid = np.log(band), np.log(valid[valid > 0])
    bends = np.abs(np.diff(band, 2, axis=1))
    bends = bends[np.isfinite(bends)]
    spread = np.ptp(np.quantile(valid, [0.25, 0.75])) or np.ptp(valid)
    if not bends.size:
        return 0.0
    # Rounding can flatten a dark sea, but the edges of its objects remain.
    usual, sharpest = np.quantile(bends, [0.75, 0.999])
    return float(max(usual, sharpest / 10) / spread)


def _grain(band: np.ndarray) -> float:
    """Changes between neighbours against those over 8 px: over 1 for speckle, small for relief."""
    near, far = np.abs(np.diff(band, 2, axis=1)), np.abs(band[:, 8:] - band[:, :-8])
    near, far = near[np.isfinite(near)], far[np.isfinite(far)]
    return float(near.mean() / far.mean()) if near.size and far.any() else 0.0


def _ratio_among(bands: np.ndarray) -> list[int] | None:
    """The index of a band that rises and falls with the ratio of two others, and then theirs."""
    bands = bands[:4, np.isfinite(bands[:4]).all(0)].astype(np.float64)
    bands = bands[:, :: 1 + bands.shape[1] // 2000]
    if bands.shape[1] < 50:
        return None

    def agreement(first: np.ndarray, second: np.ndarray) -> float:
        ranks = np.stack([each.argsort().argsort() for each in (first, second)])
        return abs(np.asarray(np.corrcoef(ranks))[0, 1])

    # Each of the three follows from the other two. Among decibels the ratio is the one nearest to
    # zero, and among calibrated values the only one above 1. Otherwise it is taken to be the last.
    medians = np.median(bands, axis=1)
    distances = (
        np.abs(medians) if medians.min() < 0 else (medians <= 1) & ((medians > 1).sum() == 1)
    )
    for index in sorted(range(len(bands)), key=lambda n: (distances[n], -n)):
        band = bands[index]
        for pair in itertools.combinations([n for n in range(len(bands)) if n != index], 2):
            first, second = bands[list(pair)]
            is_copy = max(agreement(band, first), agreement(band, second)) > 0.99
            ratios = (first - second, first / second)
            if not is_copy and any(agreement(band, ratio) > 0.995 for ratio in ratios):
                return [index, *pair]
    return None


def _odd_one_out(three: list[int], sample: np.ndarray, nodata: float | None) -> int:
    """The ratio: the first of three bands, unless two of them share bright objects without it."""
    kind = "db" if any(np.nanmedian(sample[n]) < 0 for n in three) else "amplitude"
    contrast = contrasts(to_amplitude(sample[three], kind, nodata))[0]
    shared = [min(contrast[a, b], contrast[b, a]) for a, b in ((1, 2), (0, 2), (0, 1))]
    return three[np.argmax(shared) if max(shared) > max(_BRIGHT, 2 * shared[0]) else 0]


def require_agreement(
    raster: Raster,
    indexes: Sequence[int],
    kinds: Sequence[str | None],
    sample: np.ndarray,
    nodata: float | None,
) -> None:
    """Stop at a band with no name whose values are unlike the first band's."""

    def level(band: np.ndarray) -> float:
        rows = np.abs(band[:: 1 + band.size // _ENOUGH_PIXELS])
        valid = rows[np.isfinite(rows) & (rows != 0)]
        return float(np.median(valid)) if valid.size else np.nan

    for place, index in list(enumerate(indexes))[1:]:
        band = raster.bands[index]
        if band.unit or _holds_backscatter(band):
            continue
        if "db" in (kinds[0], kinds[place]):
            differs = kinds[0] != kinds[place]
        else:
            differs = sample.dtype.kind == "f" and level(sample[place]) > 100 * level(sample[0])
        if differs:
            raise AmbiguousBandsError(
                f"{raster.name}: the values of band {index + 1} are unlike those of band "
                f"{indexes[0] + 1}, so one may not be backscatter. Choose among "
                f"{_listing(raster)} with --bands."
            )
    _require_shared_objects(raster, indexes, kinds, sample, nodata)


def _require_shared_objects(
    raster: Raster,
    indexes: Sequence[int],
    kinds: Sequence[str | None],
    sample: np.ndarray,
    nodata: float | None,
) -> None:
    """Stop at a band with no name that lacks a weaker band's objects, and so would drown them."""
    unnamed = [n for n, index in enumerate(indexes) if not _holds_backscatter(raster.bands[index])]
    if len(indexes) == 1 or not unnamed or sample.dtype == np.uint8 or {None, "iq"} & set(kinds):
        return
    contrast, levels = contrasts(to_amplitude(sample, tuple(map(str, kinds)), nodata))
    for place, other in itertools.product(unnamed, range(len(indexes))):
        lacks_them = contrast[other, other] > _BRIGHT and contrast[place, other] < _NO_BRIGHTER
        if lacks_them and levels[place] > levels[other]:
            raise AmbiguousBandsError(
                f"{raster.name}: band {indexes[place] + 1} does not show the bright objects of "
                f"band {indexes[other] + 1}, so one may not be backscatter. Choose among "
                f"{_listing(raster)} with --bands."
            )
