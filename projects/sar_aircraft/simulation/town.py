"""A few streets at 0.1 to 0.5 m a pixel, where a car is as large and as bright as a boat."""

import numpy as np

from sar_aircraft.simulation import land
from sar_aircraft.simulation.formation import Radar, Site, heading, log_uniform, pick, rectangle
from sar_aircraft.simulation.scenes import SimulatedScene


def simulate_town(rng: np.random.Generator, side: int, pixel_size: float) -> SimulatedScene:
    """As an airborne radar shows it: from low down, with long shadows and little noise."""
    in_range, in_azimuth = pixel_size * rng.uniform(1.05, 2, 2)
    radar = Radar(
        pixel_size,
        float(in_range),
        float(in_azimuth),
        look=1j ** int(rng.integers(4)),
        incidence=rng.uniform(45, 72),
        weighting=rng.uniform(0.56, 0.85),
        defocus=pick(rng, [0, rng.uniform(0, 4)]),
        looks=pick(rng, [1, 1, 2]),
    )
    site, axis = Site(rng, radar, side), heading(pick(rng, [0, rng.uniform(0, 3)]))
    site.ground[:] = grass = log_uniform(rng, 2, 60)
    metal = 10 * np.log10((1 + grass) * radar.cell_area) + rng.normal(17, 3)

    def patch(most: float) -> tuple[complex, complex, float, float]:
        length, width = site.extent * rng.uniform(0.05, most, 2)
        return site.somewhere(), axis * pick(rng, [1, 1j]), length, width

    for _ in range(rng.integers(2, 12)):
        site.fill(rectangle(*patch(0.9)), grass * 10 ** rng.normal(-0.6, 0.5))
    site.ground *= site.texture(log_uniform(rng, 0.6, 8), rng.uniform(0.5, 3))
    if rng.random() < 0.6:
        land.trees(site, site.texture(site.extent / 3, 4) > rng.uniform(0.5, 2))
    for _ in range(rng.poisson(1.5)):
        land.road(site, *patch(1)[:2], 1.5 * site.extent, metal)
    for _ in range(rng.poisson(2)):
        land.building(site, *patch(0.45), metal + rng.normal(0, 4))
    for _ in range(rng.poisson(2)):
        start, along = patch(1)[:2]
        facing = along * heading(pick(rng, [np.pi / 2, np.pi / 2, 1.0]))
        for place in start + along * rng.uniform(2.6, 3.4) * np.arange(rng.integers(3, 24)):
            if rng.random() < 0.6:
                _car(site, place, facing, metal)
    for _ in range(rng.poisson(4)):
        _car(site, *patch(1)[:2], metal)
    lone = [site.somewhere() for _ in range(rng.integers(5, 150))]
    site.points(lone, metal - 4, 6)
    return SimulatedScene(np.sqrt(site.intensity())[None], pixel_size, [])


def _car(site: Site, centre: complex, direction: complex, decibels: float) -> None:
    rng, radar = site.rng, site.radar
    size = pick(rng, [1, 1, 1, 1.3, 2.4]) * rng.uniform(0.85, 1.15)
    body, height = (centre, direction, 4.4 * size, 1.8 * size**0.4), 1.5 * size**0.7
    for share in (0, 0.5, 1):
        site.fill(rectangle(*body) + share * radar.shadow(height), 0)
    count = int(rng.integers(15, 120))
    places = land.scattered_in(site, *body, count) + radar.layover(height * rng.random(count))
    site.points(places, decibels + rng.normal(-3, 3), rng.uniform(3, 7))
    if rng.random() < 0.4:
        site.edge(centre - 2 * direction, centre + 2 * direction, decibels, radar.pixel_size)
