"""Radar image formation: from the ground and its scatterers to a speckled image.

Places are complex numbers, x + iy, in metres from the image's top left corner. Brightness is in
decibels over the radar's noise floor, and a scatterer's is that of one square metre.
"""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike

_MOST_LOOKS_FORMED = 3
_SUBPIXEL_BITS = 4


@dataclass(frozen=True)
class Radar:
    pixel_size: float
    range_resolution: float
    azimuth_resolution: float
    """In metres: the inverse of the bandwidth. Weighting widens the main lobe beyond this."""
    look: complex = 1
    """The unit vector on the ground that points away from the radar."""
    incidence: float = 35.0
    weighting: float = 0.75
    """The Hamming coefficient: 1 for none, with side lobes at -13 dB, and 0.54 for -43 dB."""
    defocus: float = 0.0
    """The quadratic phase error at the edge of the azimuth band, in radians."""
    looks: float = 1.0
    persistence: float = np.inf
    """The share of the aperture over which a scatterer keeps its brightness. Under 1, scatterers
    are wider along the track than speckle is."""

    @property
    def azimuth(self) -> complex:
        return 1j * self.look

    @property
    def cell_area(self) -> float:
        """The square metres over which a scatterer's power is spread, at its peak."""
        widening = 1 + (1 / self.weighting - 1) ** 2 / 2
        return self.range_resolution * self.azimuth_resolution * widening**2

    def layover(self, height: Any) -> Any:
        """What is higher is nearer to the radar, and is drawn that much towards it."""
        return -self.look * height / np.tan(np.radians(self.incidence))

    def shadow(self, height: float) -> complex:
        return self.look * height * np.tan(np.radians(self.incidence))

    def transfers(self, side: int) -> tuple[np.ndarray, np.ndarray]:
        """The weighted band that the radar passes: of the ground, and of scatterers."""
        x = np.fft.fftfreq(side, self.pixel_size).astype(np.float32)
        cos, sin = np.float32(self.look.real), np.float32(self.look.imag)
        across = (x * cos + x[:, None] * sin) * np.float32(2 * self.range_resolution)
        along = (x[:, None] * cos - x * sin) * np.float32(2 * self.azimuth_resolution)
        inside = (np.abs(across) <= 1) & (np.abs(along) <= 1)
        across, along = across[inside], along[inside]
        level, swing = np.float32(self.weighting), np.float32(1 - self.weighting)
        weights = (level + swing * np.cos(np.pi * across)) * (level + swing * np.cos(np.pi * along))
        focus = _phasors(np.float32(self.defocus) * along**2)
        transfers = np.zeros((2, side, side), np.complex64)
        for transfer, persistence in zip(transfers, (np.inf, self.persistence), strict=True):
            shaped = weights * np.exp(-np.square(along / np.float32(persistence)))
            transfer[inside] = shaped * (side / np.linalg.norm(shaped)) * focus
        return transfers[0], transfers[1]


class Site:
    """A square of ground under a radar, on which a scene is built."""

    def __init__(self, rng: np.random.Generator, radar: Radar, side: int) -> None:
        self.rng, self.radar, self.side = rng, radar, side
        self.extent = side * radar.pixel_size
        self.ground = np.zeros((side, side), np.float32)
        """The mean power of each pixel's diffuse echo, as a multiple of the noise floor."""
        self._places: list[np.ndarray] = [np.zeros(0, complex)]
        self._decibels: list[np.ndarray] = [np.zeros(0)]
        self._in_phase: list[bool] = [False]

    def somewhere(self, margin: float = 0.0) -> complex:
        """A random place, up to `margin` metres outside the image."""
        return complex(*self.rng.uniform(-margin, self.extent + margin, 2))

    def jitter(self, deviation: float, count: int | np.integer) -> np.ndarray:
        return self.rng.normal(0, deviation, 2 * count).view(complex)

    def points(
        self, places: ArrayLike, decibels: ArrayLike, spread: float = 0.0, in_phase: bool = False
    ) -> None:
        """Add scatterers, whose brightness varies by `spread`. Those `in_phase` show no speckle."""
        places = np.ravel(places)
        self._places.append(places)
        self._decibels.append(self.rng.normal(0, spread, len(places)) + np.asarray(decibels))
        self._in_phase.append(in_phase)

    def flash(self, direction: complex, width: float = 0.12) -> float:
        """From 0 to 1: how squarely a straight edge faces the radar."""
        off = (direction / self.radar.look).real / (abs(direction) + 1e-9)
        return 1 / (1 + (off / width) ** 2)

    def edge(
        self, start: complex, end: complex, decibels: float, step: float = 0.7, spread: float = 3.0
    ) -> None:
        """A row of scatterers, `step` metres apart."""
        count = int(abs(end - start) / step) + 2
        self.points(start + (end - start) * np.arange(count) / (count - 1), decibels, spread)

    def streak(self, centre: complex, reach: complex, decibels: float) -> None:
        """A smooth line that fades at both ends: a glint, or a scatterer that moved."""
        step = self.radar.pixel_size * 0.7
        count = int(2 * abs(reach) / step) + 3
        shares = np.arange(count) * (2 / (count - 1)) - 1
        # Echoes in phase add in amplitude, so denser ones must each be weaker.
        density = 20 * np.log10(max(1, self.radar.azimuth_resolution / step))
        self.points(centre + reach * shares, decibels - density - 12 * shares**2, in_phase=True)

    def texture(self, grain: float, deviation: float) -> np.ndarray:
        """A smooth map of factors around 1, whose deviation is in decibels."""
        cells = int(np.clip(self.extent / grain, 1, self.side // 2)) + 2
        coarse = self.rng.standard_normal((cells, cells), np.float32) * np.float32(deviation / 4.34)
        return np.exp(cv2.resize(coarse, self.ground.shape, interpolation=cv2.INTER_CUBIC))

    def fill(self, outline: np.ndarray, value: float, layer: np.ndarray | None = None) -> None:
        """Paint a polygon onto the ground, or onto another map of its size."""
        corners = outline.astype(complex).view(float).reshape(-1, 2) / self.radar.pixel_size - 0.5
        fixed = np.rint(corners * 2**_SUBPIXEL_BITS).astype(np.int32)
        cv2.fillPoly(self.ground if layer is None else layer, [fixed], value, shift=_SUBPIXEL_BITS)

    def values_at(self, layer: np.ndarray, places: ArrayLike) -> np.ndarray:
        """Places outside the image take the value at its edge."""
        pixels = np.asarray(places) / self.radar.pixel_size
        rows, columns = (
            np.clip(p, 0, self.side - 1).astype(int) for p in (pixels.imag, pixels.real)
        )
        return layer[rows, columns]

    def intensity(self, ground: np.ndarray | None = None, gain: float = 0.0) -> np.ndarray:
        """The image, with the noise floor at 1.

        Args:
            ground: Another polarisation's diffuse echo, in place of the site's own.
            gain: The decibels by which its scatterers are brighter.
        """
        rng, radar = self.rng, self.radar
        # The margin keeps most side lobes from coming in again on the other side.
        side = cv2.getOptimalDFTSize(self.side + 24)
        half = (side - self.side) // 2
        power = 1 + (self.ground if ground is None else ground)
        power = np.roll(np.pad(power, (half, side - self.side - half), "edge"), -half, (0, 1))
        pixels, amplitudes, phase_groups = self._spread_over_pixels(side, gain)
        (of_ground, of_points), deviation = radar.transfers(side), np.sqrt(power / 2)
        formed = min(int(np.ceil(radar.looks)), _MOST_LOOKS_FORMED)
        total = np.zeros((side, side), np.float32)
        for _ in range(formed):
            diffuse = (
                rng.standard_normal((side, 2 * side), np.float32).view(np.complex64) * deviation
            )
            phases = _phasors(rng.random(phase_groups.max(initial=0) + 1, np.float32) * 2 * np.pi)
            points = np.zeros_like(diffuse)
            np.add.at(points.ravel(), pixels, amplitudes * phases[phase_groups])
            image = _dft(_dft(diffuse) * of_ground + _dft(points) * of_points, inverse=True)
            total += (image.real**2 + image.imag**2) / formed
        if radar.looks > formed:
            # Further looks only draw the image towards its mean, so that is done directly.
            np.add.at(power.ravel(), pixels, amplitudes**2)
            response = np.abs(_dft(of_ground, inverse=True)) ** 2
            mean = _dft(_dft(power) * _dft(response), inverse=True).real.clip(min=0.5)
            total = mean * (total / mean) ** np.float32(np.sqrt(formed / radar.looks))
        return total[: self.side, : self.side]

    def _spread_over_pixels(self, side: int, gain: float) -> tuple[np.ndarray, ...]:
        """Each scatterer's share in the four pixels around it, and whose phase it has."""
        counts = [*map(len, self._places)]
        starts_group = ~np.repeat(self._in_phase, counts)
        firsts = np.cumsum(counts) - counts
        starts_group[firsts[firsts < len(starts_group)]] = True
        places = np.concatenate(self._places) / self.radar.pixel_size - (0.5 + 0.5j)
        x, y = places.real, places.imag
        kept = (np.minimum(x, y) >= 0) & (np.maximum(x, y) < side - 1)
        (right, column), (lower, row) = np.modf(x[kept]), np.modf(y[kept])
        amplitudes = 10 ** ((np.concatenate(self._decibels)[kept] + gain) / 20)
        shares = np.stack([1 - lower, lower])[:, None] * np.stack([1 - right, right])
        pixels = (row * side + column).astype(int) + np.array([[0], [1], [side], [side + 1]])
        amplitudes = (shares * amplitudes / self.radar.pixel_size).astype(np.float32)
        return pixels.ravel(), amplitudes.ravel(), np.tile(np.cumsum(starts_group)[kept], 4)


def _phasors(angles: np.ndarray) -> np.ndarray:
    return np.stack([np.cos(angles), np.sin(angles)], -1).view(np.complex64)[..., 0]


def _dft(image: np.ndarray, *, inverse: bool = False) -> np.ndarray:
    """By OpenCV, which is several times as quick as NumPy."""
    parts = image.astype(np.complex64, copy=False)[..., None].view(np.float32)
    flags = cv2.DFT_INVERSE | cv2.DFT_SCALE if inverse else 0
    return cv2.dft(parts, flags=flags).view(np.complex64)[..., 0]


def heading(angle: float) -> complex:
    return complex(np.cos(angle), np.sin(angle))


def rectangle(centre: complex, direction: complex, length: float, width: float) -> np.ndarray:
    halves = np.array([-1, 1, 1, -1]) * length / 2 + 1j * np.array([-1, -1, 1, 1]) * width / 2
    return centre + direction * halves


def sides_of(outline: np.ndarray) -> list[tuple[complex, complex]]:
    corners = outline.tolist()
    return list(zip(corners, corners[1:] + corners[:1], strict=True))


def pick(rng: np.random.Generator, options: list[Any]) -> Any:
    return rng.choice(options).item()


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())
