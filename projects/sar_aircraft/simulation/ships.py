"""How a ship scatters: its hull, deck and superstructure, and the marks that it leaves at sea."""

from typing import NamedTuple

import numpy as np

from sar_aircraft.simulation.formation import Site, log_uniform, pick

_MOST_SCATTERERS = 1500


class Hull(NamedTuple):
    """In metres."""

    centre: complex
    direction: complex
    length: float
    width: float

    def at(self, along: np.ndarray, across: np.ndarray | float) -> np.ndarray:
        """`along` runs from -0.5 at the stern to 0.5 at the bow, and `across` from side to side."""
        taper = np.minimum(np.sqrt((0.5 - along).clip(0) / 0.16), 5.5 + 9.5 * along).clip(max=1)
        offsets = along * self.length + 1j * across * taper * self.width
        return self.centre + self.direction * offsets

    @property
    def outline(self) -> np.ndarray:
        along = np.array([-0.5, -0.45, 0.34, 0.45, 0.5])
        return np.concatenate([self.at(along, 0.5), self.at(along[::-1], -0.5)])


def random_width(rng: np.random.Generator, length: float) -> float:
    """Boats are about three times as long as they are wide, and large ships six to seven times."""
    slenderness = np.interp(length, (10, 40, 100, 200, 400), (3.0, 4.2, 6.0, 6.3, 6.7))
    return float(length / slenderness * np.exp(rng.normal(0, 0.09)))


def add_ship(site: Site, hull: Hull, decibels: float, *, is_moored: bool) -> None:
    """`decibels` is about the brightness of the ship's image, averaged over its deck."""
    rng, radar = site.rng, site.radar
    blur = np.sqrt(radar.cell_area)
    area = np.hypot(hull.length, blur) * np.hypot(hull.width, blur)
    count = int(np.clip(3 * area / radar.cell_area, 24, _MOST_SCATTERERS))
    freeboard = hull.length * rng.uniform(0.015, 0.05)
    parts: list[tuple[np.ndarray, np.ndarray]] = []

    def part(
        along: np.ndarray, across: np.ndarray, height: np.ndarray | float, share: float
    ) -> None:
        powers = rng.lognormal(0, rng.uniform(0.7, 1.7), len(along))
        places = hull.at(along, across) + radar.layover(freeboard * 0.5 + height)
        parts.append((places, share * powers / powers.sum()))

    def anywhere(number: int, low: float = -0.5, high: float = 0.5) -> np.ndarray:
        return rng.uniform(low, high, number)

    part(anywhere(count), anywhere(count), 0, log_uniform(rng, 0.15, 1.5))
    # The side that faces the radar makes a corner with the water.
    near = 0.5 * np.sign((1j * hull.direction / -radar.look).real)
    for side, share in ((near, 0.4 + 1.5 * site.flash(hull.direction, 0.2)), (-near, 0.15)):
        part(anywhere(count // 2), np.full(count // 2, side), 0, share * log_uniform(rng, 0.3, 2))
    if rng.random() < 0.6:  # Hatches, cranes and stacks of containers repeat along the deck.
        frames = np.linspace(-0.28, 0.4, rng.integers(4, 12))
        along, reach = rng.choice(frames, count // 2), pick(rng, [0.1, 0.5])
        heights = anywhere(len(along), 0, rng.uniform(0, 0.05) * hull.length)
        part(along, anywhere(len(along), -reach, reach), heights, log_uniform(rng, 0.3, 2))
    else:  # A tanker's pipes run down the middle.
        part(anywhere(count // 4, -0.35, 0.45), anywhere(count // 4, -0.1, 0.1), 0, rng.random())
    few = max(count // 6, 6)
    bridge = rng.uniform(-0.43, -0.33) if rng.random() < 0.7 else rng.uniform(-0.25, 0.3)
    heights = anywhere(few, 0, min(rng.uniform(0.05, 0.16) * hull.length, 25))
    part(bridge + anywhere(few, -0.05, 0.05), anywhere(few), heights, log_uniform(rng, 0.3, 4))
    part(anywhere(few, 0.4, 0.5), anywhere(few), 0, log_uniform(rng, 0.05, 0.6))

    places, powers = map(np.concatenate, zip(*parts, strict=True))
    levels = decibels + 10 * np.log10(powers * area / powers.sum())
    brightest = np.argsort(levels)[-rng.integers(1, 4) :]
    if rng.random() < 0.25:  # A corner that faces the radar squarely gives a cross of side lobes.
        levels[brightest] += rng.uniform(3, 18)
    if is_moored or rng.random() < 0.35:
        site.points(places, levels)
        return
    # A ship that rolls and pitches is smeared along the track, and most where it is high.
    smear = min(log_uniform(rng, 1, 22), 0.2 * hull.length + blur / 2)
    site.points(places + radar.azimuth * rng.normal(0, smear / 2, len(places)), levels)
    for index in brightest if rng.random() < 0.5 else ():
        reach = blur * log_uniform(rng, 2, 12)
        offsets = rng.laplace(0, reach / 2, 40)
        site.points(places[index] + radar.azimuth * offsets, levels[index] - rng.uniform(20, 34))


def add_ghost(site: Site, hull: Hull, decibels: float) -> None:
    """An azimuth ambiguity: a faint copy of something bright, out of focus in both directions."""
    rng, radar = site.rng, site.radar
    blur = np.sqrt(radar.cell_area)
    along, across = blur * rng.uniform(3, 10), blur * rng.uniform(1, 3)
    area = (hull.length + 2.5 * along) * (hull.width + 2.5 * across)
    count = int(min(3 * area / radar.cell_area, _MOST_SCATTERERS))
    offsets = radar.look * (rng.normal(0, across, count) + 1j * rng.normal(0, along, count))
    places = hull.at(*rng.uniform(-0.5, 0.5, (2, count))) + offsets
    site.points(places, decibels + 10 * np.log10(area / count), 2)


def add_wake(site: Site, hull: Hull, sea: float) -> None:
    """A dark band with bright arms. The ship's own speed shifts its image off the wake."""
    rng = site.rng
    apex = hull.centre + site.radar.azimuth * rng.normal(0, 0.7) * hull.length
    length = hull.length * rng.uniform(2, 12)
    for angle, factor in ((0, 0.3), (rng.uniform(0.05, 0.34), 2.5), (-rng.uniform(0.05, 0.34), 2)):
        if rng.random() < 0.6:
            back = -hull.direction * np.exp(1j * angle)
            half = 0.5j * back * max(hull.width * rng.uniform(0.3, 1), site.radar.pixel_size)
            corners = apex + np.array([half, back * length, -half])
            site.fill(corners, sea * factor * rng.uniform(0.7, 1.4))
