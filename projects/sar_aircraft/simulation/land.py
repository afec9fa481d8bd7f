"""Buildings, vehicles, roads and trees, as airports and ports both have them."""

import numpy as np

from sar_aircraft.simulation.formation import Site, heading, log_uniform, pick, rectangle, sides_of

_CAP = np.exp(1j * np.linspace(-np.pi / 2, np.pi / 2, 9))


def rounded(centre: complex, direction: complex, length: float, width: float) -> np.ndarray:
    """A strip with round ends, as the grass between two taxiways is."""
    end = _CAP.real * min(length / 2, width) + 0.5j * _CAP.imag * width + max(length / 2 - width, 0)
    return centre + direction * np.concatenate([end, -end])


def scattered_in(
    site: Site, centre: complex, direction: complex, length: float, width: float, count: int
) -> np.ndarray:
    along, across = site.rng.uniform(-0.5, 0.5, (2, count))
    return centre + direction * (along * length + 1j * across * width)


def broken_line(site: Site, start: complex, end: complex, decibels: float) -> None:
    """A wall, a rail or a row of posts, which is bright in stretches and flashes when square on."""
    rng = site.rng
    step = 0.7 if rng.random() < 0.55 else log_uniform(rng, 1.2, 9)
    count = int(abs(end - start) / step) + 2
    shares = np.arange(count) / (count - 1)
    knots = rng.normal(0, rng.uniform(1, 6), int(abs(end - start) / rng.uniform(6, 40)) + 2)
    levels = np.interp(shares * (len(knots) - 1), np.arange(len(knots)), knots)
    levels += decibels + 8 * site.flash(end - start) - 3 * (step < 1)
    site.points(start + (end - start) * shares, levels, rng.uniform(0.5, 4))


def vehicles(site: Site, places: np.ndarray, decibels: float) -> None:
    """Each is a few scatterers over some metres."""
    rng, each = site.rng, 4
    levels = np.repeat(rng.normal(decibels - 4, 4, len(places)), each)
    offsets = site.jitter(rng.uniform(0.6, 1.6), each * len(places))
    site.points(np.repeat(places, each) + offsets, levels, 4.5)


def mast(site: Site, foot: complex, decibels: float) -> None:
    top = foot + site.radar.layover(site.rng.uniform(10, 30))
    site.points(foot, decibels + 5, 4)
    site.points(top + site.jitter(0.8, 4), decibels - 3, 4)
    site.edge(foot, top, decibels - site.rng.uniform(12, 25))


def mover(site: Site, centre: complex, decibels: float) -> None:
    """Something that moved while it was imaged, and is smeared along the track."""
    rng = site.rng
    reach = site.radar.azimuth * log_uniform(rng, 4, 70)
    for offset in site.jitter(rng.uniform(1, 5), pick(rng, [1, 1, 2, 5, 9])):
        site.streak(centre + offset, reach * rng.uniform(0.6, 1), decibels + rng.normal(0, 3))


def building(
    site: Site, centre: complex, direction: complex, length: float, width: float, decibels: float
) -> None:
    """Its shadow, its roof in layover with what stands on it, and the walls that face the radar."""
    rng, radar = site.rng, site.radar
    height = rng.uniform(3, min(28, 5 + width / 2))
    foot, lean = rectangle(centre, direction, length, width), radar.layover(height)
    for share in (0, 0.5, 1):
        site.fill(foot + share * radar.shadow(height), 0)
    site.fill(foot + lean, 10 ** rng.uniform(-0.5, 1.2))
    for place in scattered_in(site, centre + lean, direction, length, width / 2, int(length / 20)):
        patch = rectangle(place, direction, rng.uniform(3, 40), rng.uniform(0.1, 0.5) * width)
        site.fill(patch, 10 ** rng.uniform(-0.5, 1.8))
    for start, end in sides_of(foot):
        if rng.random() < 0.8:
            broken_line(site, start + lean, end + lean, decibels + rng.uniform(-10, 3))
        if ((end - start) / radar.look).imag < 0:
            broken_line(site, start, end, decibels + rng.uniform(-4, 6))
            for share in rng.random(rng.integers(3)):
                broken_line(site, start + share * lean, end + share * lean, decibels - 6)
    roof = centre + lean
    for axis, along, across in ((direction, length, width), (1j * direction, width, length)):
        first, last = np.sort(rng.uniform(-0.9, 0.9, 2)).clip(-0.5, 0.5) * along
        if rng.random() < 0.4:  # Ribs and skylights repeat.
            offsets = np.arange(-across / 2, across / 2, log_uniform(rng, 2.5, 25))
            row = np.arange(first, last, pick(rng, [0.8, rng.uniform(1.5, 8)]))
            grid = (row + 1j * offsets[: 1 + 2500 // (len(row) + 1), None]).ravel()
            site.points(roof + axis * grid, decibels - rng.uniform(3, 16), rng.uniform(2, 6))
        for offset in rng.uniform(-0.5, 0.5, rng.integers(2 + min(int(across // 12), 5))) * across:
            first, last = np.sort(rng.uniform(-0.8, 0.8, 2)).clip(-0.5, 0.5) * along + 1j * offset
            broken_line(site, roof + axis * first, roof + axis * last, decibels + rng.normal(-3, 5))
    count = int(length * width / log_uniform(rng, 12, 300))
    site.points(scattered_in(site, roof, direction, length, width, count), decibels - 7, 6)
    vehicles(site, scattered_in(site, roof, direction, length, width, count // 10), decibels)


def road(site: Site, centre: complex, direction: complex, length: float, decibels: float) -> None:
    rng, width = site.rng, site.rng.uniform(6, 30)
    site.fill(rectangle(centre, direction, length, width), rng.uniform(0, 0.6))
    for offset in (-0.5, 0.5, *rng.uniform(-0.6, 0.6, rng.integers(3))):
        if rng.random() < 0.6:
            middle, half = centre + 1j * direction * offset * width, direction * length / 2
            broken_line(site, middle - half, middle + half, decibels + rng.normal(-9, 5))


def arc(site: Site, centre: complex, radius: float, decibels: float) -> None:
    """A ramp, a tank or a curved wall. It is brightest where it faces the radar."""
    rng = site.rng
    turns = np.exp(1j * (rng.uniform(0, 7) + np.arange(0, rng.uniform(1, 6.3), 0.8 / radius)))
    site.points(centre + radius * turns, decibels + 9 * (turns / site.radar.look).real ** 8, 3)


def trees(site: Site, where: np.ndarray) -> None:
    """Bright crowns with shadows behind them, in the true pixels of a mask."""
    rng = site.rng
    crowns = (site.texture(rng.uniform(4, 14), 4) > rng.uniform(1.2, 4)) & where
    shift = site.radar.shadow(rng.uniform(4, 14)) / site.radar.pixel_size
    site.ground[np.roll(crowns, (int(shift.imag), int(shift.real)), (0, 1)) & where] *= 0.1
    site.ground[crowns] = 10 ** rng.uniform(0.6, 1.6)


def district(
    site: Site, centre: complex, direction: complex, length: float, width: float, decibels: float
) -> None:
    """Streets, buildings and car parks."""
    rng = site.rng
    site.fill(rectangle(centre, direction, length, width), 10 ** rng.uniform(-0.2, 1))

    def places(area_each: float, most: int) -> np.ndarray:
        count = min(rng.poisson(length * width / area_each), most)
        return scattered_in(site, centre, direction, length, width, count)

    for place in places(2500, 30):
        patch = rectangle(place, direction, *rng.uniform(8, 70, 2))
        site.fill(patch, 10 ** rng.uniform(-0.7, 1.2))
    for place in places(14000, 5):
        road(site, place, direction * pick(rng, [1, 1j]), rng.uniform(0.4, 1) * width, decibels)
    for place in places(log_uniform(rng, 2500, 12000), 14):
        turned = direction * heading(pick(rng, [0, 0, rng.uniform(0, 3)]))
        sides = log_uniform(rng, 10, 90), log_uniform(rng, 8, 45)
        building(site, place, turned, *sides, decibels + rng.normal(-1, 4))
    for place in places(20000, 3):
        rows = np.arange(rng.integers(4, 20)) * 2.7 + 9j * np.arange(rng.integers(1, 6))[:, None]
        cars = rows[rng.random(rows.shape) < rng.uniform(0.3, 1)]
        vehicles(site, place + direction * cars, decibels - rng.uniform(3, 12))
    for place in places(30000, 2):
        arc(site, place, log_uniform(rng, 6, 70), decibels - rng.uniform(4, 14))
    vehicles(site, places(log_uniform(rng, 200, 2000), 600), decibels - 4)
    site.points(places(log_uniform(rng, 20, 200), 4000), decibels - 13, 5)
