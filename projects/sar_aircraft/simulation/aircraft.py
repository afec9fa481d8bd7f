"""How an airliner scatters: a few bright points, and edges that show only when square on."""

from typing import Any, NamedTuple

import numpy as np

from sar_aircraft.simulation.formation import Site


class Airframe(NamedTuple):
    """Published dimensions in metres."""

    name: str
    share: float
    """The percentage of SAR-AIRcraft-1.0's labels. A type's variants divide its share."""
    length: float
    span: float
    height: float
    engines: tuple[float, ...] = (0.16,)
    """Their distances from the axis, as shares of the span. Empty for engines at the tail."""


AIRFRAMES = (
    Airframe("Boeing787", 8.0, 56.7, 60.1, 16.9),
    Airframe("Boeing787", 8.1, 62.8, 60.1, 17.0),
    Airframe("Boeing737", 15.5, 39.5, 35.8, 12.5, (0.135,)),
    Airframe("A220", 11.3, 35.0, 35.1, 11.5, (0.155,)),
    Airframe("A220", 11.4, 38.7, 35.1, 11.5, (0.155,)),
    Airframe("ARJ21", 7.2, 33.5, 27.3, 8.4, ()),
    Airframe("A330", 1.9, 63.7, 60.3, 16.8, (0.155,)),
    Airframe("A320/321", 5.4, 37.6, 35.8, 11.8),
    Airframe("A320/321", 5.4, 44.5, 35.8, 11.8),
    Airframe("other", 5.0, 20.9, 19.6, 6.3, ()),  # Challenger 605
    Airframe("other", 8.0, 29.4, 28.5, 7.9, ()),  # Gulfstream G550
    Airframe("other", 5.0, 36.2, 28.7, 10.6),  # Embraer 190
    Airframe("other", 4.8, 47.3, 38.0, 13.6, (0.17,)),  # Boeing 757-200
    Airframe("other", 2.0, 73.9, 64.8, 18.5, (0.15,)),  # Boeing 777-300ER
    Airframe("other", 1.0, 70.7, 64.4, 19.4, (0.18, 0.32)),  # Boeing 747-400
)
_CUMULATIVE_SHARES = np.cumsum([airframe.share for airframe in AIRFRAMES])
# Shares of the length from the nose, and of the span from the axis.
_OUTLINE = np.array([0, 0.64 + 0.5j, 1 + 0.18j, 1 - 0.18j, 0.64 - 0.5j])


def random_airframe(rng: np.random.Generator) -> Airframe:
    return AIRFRAMES[np.searchsorted(_CUMULATIVE_SHARES, rng.random() * _CUMULATIVE_SHARES[-1])]


def outline(airframe: Airframe, nose: complex, direction: complex) -> np.ndarray:
    """The nose and the tips of the wings and the tail. `direction` points at the tail."""
    return nose + direction * (_OUTLINE.real * airframe.length + 1j * _OUTLINE.imag * airframe.span)


def add_aircraft(
    site: Site, airframe: Airframe, nose: complex, direction: complex, decibels: float
) -> None:
    """`decibels` is the brightness of a typical one of its bright points."""
    rng, radar, (_, _, length, span, height, engines) = site.rng, site.radar, airframe
    body = height / 3
    # It is 1 when the radar looks into the engines' inlets, and -1 when into their exhausts.
    head_on = (direction / radar.look).real
    broadside = site.flash(direction, 0.1)

    def at(along: Any, across: Any = 0.0, up: Any = 0.5) -> Any:
        return nose + direction * (along * length + 1j * across * span) + radar.layover(up * body)

    def cluster(place: complex, level: float, size: float, count: int = 3) -> None:
        # A few degrees of aspect decide whether a part glints or all but vanishes.
        change = rng.normal(-3, 4) + rng.choice([-9, 0, 7], p=[0.3, 0.6, 0.1])
        site.points(place + site.jitter(size, count), level + change, 3.5)

    cluster(at(0.04, 0, 0.7), decibels + 4 * max(head_on, 0) - 1, 0.7)
    cluster(at(0.13, 0, 0), decibels - 4, 0.6, 2)
    cluster(at(0.9, 0, 1), decibels + 1 + 3 * broadside, 1.0, 4)
    cluster(at(0.98, 0, 0.9), decibels - 2 - 3 * min(head_on, 0), 0.7)
    cluster(at(0.97, 0, rng.uniform(1.5, 3)), decibels - 7 + 7 * (not engines), 0.7, 2)
    count = rng.integers(2, 9)
    site.points(
        at(rng.random(count), rng.normal(0, 0.02, count), rng.random(count)), decibels - 6, 4
    )
    # The fuselage shows twice: directly, and by way of the ground.
    for up in (1.0, 0.0):
        level = decibels - rng.uniform(16, 27) + 11 * broadside
        site.edge(at(0.05, 0, up), at(0.95, 0, up), level)
        for along in rng.uniform(0.1, 0.95, rng.poisson(2.5 * broadside)):
            reach = direction * rng.uniform(2, 7)
            site.streak(at(along, 0, up), reach, decibels + rng.normal(2, 4))

    root, edges = (0.34 if engines else 0.42), decibels - rng.uniform(15, 25)
    for side in (-1, 1):
        for start, end, level in (
            (at(root, 0.05 * side), at(root + 0.25, 0.49 * side), edges + 2 * head_on),
            (at(root + 0.19, 0.05 * side), at(root + 0.2, 0.17 * side), edges + 2 - 2 * head_on),
            (at(root + 0.2, 0.17 * side), at(root + 0.29, 0.49 * side), edges - 3 * head_on),
            (at(0.87, 0.03 * side, 1), at(0.98, 0.18 * side, 1), edges),
            (at(0.96, 0.03 * side, 1), at(1.0, 0.18 * side, 1), edges),
        ):
            flash = site.flash(end - start, 0.05)
            site.edge(start, end, level + 5 * flash)
            if flash > 0.5:
                site.streak((start + end) / 2, (end - start) / 2, level + rng.uniform(6, 18))
        # The side that is turned away lies partly in the fuselage's shadow.
        lit = decibels - 3 * side * (1j * direction / radar.look).real
        cluster(at(root + 0.07, 0.06 * side), lit - 3, 1.0)
        cluster(at(root + 0.18, 0.08 * side, 0), lit - 2, 1.0)
        fairings = np.array([0.12, 0.21, 0.3, 0.38])
        site.points(at(root + 0.17 + 0.25 * fairings, fairings * side), lit - 10 - 3 * head_on, 4)
        site.points(at(root + 0.29, 0.5 * side, 1), lit - 11, 4)
        for across in engines or (0.085,):
            inlet = at(root - 0.09 + 0.5 * across if engines else 0.7, across * side, 0.4)
            level = lit + 5 * abs(head_on) - 2 + 3 * (not engines)
            cluster(inlet, level, 0.6)
            cluster(inlet + direction * length / 10, level - 4 - 2 * head_on, 0.6, 2)
            # Echoes that bounce about inside an engine come late, and so seem to lie behind it.
            delays = rng.exponential(3, 4)
            site.points(inlet + radar.look * delays, level - 5 - delays, 3)
