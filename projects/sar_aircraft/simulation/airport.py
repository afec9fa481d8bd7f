"""Airports: aprons and taxiways, piers with jet bridges, remote stands, and a landside."""

from itertools import pairwise

import numpy as np

from sar_aircraft.simulation import land
from sar_aircraft.simulation.aircraft import Airframe, add_aircraft, outline, random_airframe
from sar_aircraft.simulation.formation import (
    Radar,
    Site,
    heading,
    log_uniform,
    pick,
    rectangle,
    sides_of,
)
from sar_aircraft.simulation.scenes import SimulatedObject, SimulatedScene, Stand

_APRON, _GRASS, _BUILT, _PARKED = range(4)
_LEAST_IN_VIEW = 0.6
# Things are placed this many metres beyond the image too, so that some are cut by its edge.
_MARGIN = 60


def simulate_airport(rng: np.random.Generator, side: int, pixel_size: float) -> SimulatedScene:
    """Part of an airport, as Gaofen-3's spotlight mode shows one at 0.5 m a pixel."""
    # Scenes are turned to north, so the radar looks roughly east or west.
    look = pick(rng, [1, -1]) * heading(pick(rng, [1, -1]) * rng.normal(0.18, 0.04))
    radar = Radar(
        pixel_size,
        pixel_size * (rng.uniform(2.2, 3.8) if rng.random() < 0.8 else rng.uniform(1.4, 2.2)),
        pixel_size * log_uniform(rng, 1.0, 1.45),
        look,
        incidence=rng.uniform(24, 52),
        weighting=rng.uniform(0.56, 0.78),
        defocus=pick(rng, [0, rng.uniform(0, 2.5), rng.uniform(0, 7)]),
        persistence=log_uniform(rng, 0.3, 1.5),
    )
    return airport_on(Site(rng, radar, side))


def airport_on(site: Site) -> SimulatedScene:
    """Build a random airport on a site, which can then be imaged again with fresh speckle."""
    airport = _Airport(site)
    airport.build()
    return airport.scene()


def simulate_airfield(
    rng: np.random.Generator, side: int, pixel_size: float, aircraft: int
) -> SimulatedScene:
    """An easy scene: up to so many bright aircraft that stand apart, among a few sheds."""
    radar = Radar(pixel_size, 1.3 * pixel_size, 1.3 * pixel_size, weighting=0.6, looks=2)
    airport = _Airport(site := Site(rng, radar, side))
    site.ground[:] = site.texture(40, 2)
    for _ in range(1 + int(site.extent**2 / 256**2)):
        shed = site.somewhere(), pick(rng, [1, 1j]), rng.uniform(30, 90), rng.uniform(8, 20)
        site.fill(rectangle(*shed), rng.uniform(6, 12))
        site.fill(rectangle(*shed), _BUILT, airport.use)
    site.points([site.somewhere() for _ in range(int(site.extent**2 / 6000))], 18, 2)
    for _ in range(20 * aircraft):
        airframe, direction = random_airframe(rng), heading(rng.uniform(0, 2 * np.pi))
        corners = outline(airframe, nose := site.somewhere(), direction)
        low, high = corners.view(float).min(), corners.view(float).max()
        is_inside = low > 4 and high < site.extent - 4
        if (
            len(airport.objects) < aircraft
            and is_inside
            and airport.park(airframe, nose, direction)
        ):
            for start, end in (
                (nose, corners[2:4].mean()),
                *((corners.mean(), c) for c in corners),
            ):
                site.edge(start, end, 14, spread=1)
            site.fill(
                rectangle(corners.mean(), 1, *[1.5 * airframe.length] * 2), _BUILT, airport.use
            )
    return airport.scene()


class _Airport:
    def __init__(self, site: Site) -> None:
        self.site, self.rng = site, site.rng
        self.use = np.full(site.ground.shape, _APRON, np.uint8)
        self.objects: list[SimulatedObject] = []
        self.free_stands: list[Stand] = []
        # Sensitivity differs between scenes, and all that is metal rises or falls with it.
        self.level = self.rng.normal(26, 2.5)
        angle = self.rng.normal(0, 0.12) if self.rng.random() < 0.7 else self.rng.uniform(0, np.pi)
        self.axis = 1j * heading(angle)

    def scene(self) -> SimulatedScene:
        amplitude, metres = np.sqrt(self.site.intensity())[None], self.site.radar.pixel_size
        return SimulatedScene(amplitude, metres, self.objects, tuple(self.free_stands))

    def build(self) -> None:
        site, rng = self.site, self.rng
        self._lay_grass()
        for _ in self._times(0.9):
            self._landside()
        piers = [self._pier() for _ in self._times(1.3)]
        site.ground *= site.texture(log_uniform(rng, 2, 12), rng.uniform(0.3, 2.5))
        for start, end in (wall for pier in piers for wall in sides_of(pier)):
            if abs(end - start) > 30 and rng.random() < 0.85:
                self._stands(start, end, has_bridges=rng.random() < 0.9)
        for _ in self._times(1.0):
            start = site.somewhere()
            self._stands(start, start + self._direction() * rng.uniform(60, 350), has_bridges=False)
        for _ in self._times(0.8):
            direction = self._direction() * heading(pick(rng, [0, rng.uniform(0, 7)]))
            self.park(random_airframe(rng), site.somewhere(), direction)
        self._clutter()

    def park(self, airframe: Airframe, nose: complex, direction: complex) -> bool:
        """Adds an aircraft, if the apron is free there."""
        site, rng = self.site, self.rng
        corners = outline(airframe, nose, direction)
        if not self._claim(corners):
            return False
        add_aircraft(site, airframe, nose, direction, self.level + rng.normal(-3, 3))
        xy = (corners + site.radar.layover(airframe.height / 8)).view(float).reshape(-1, 2)
        # In SAR-AIRcraft-1.0, boxes are loose around small aircraft and tight around large ones.
        sizes = 2.27 * np.ptp(xy, axis=0) ** 0.8 * np.exp(rng.normal(0, 0.03, 2))
        box = ((xy.min(0) + xy.max(0) + np.outer([-1, 1], sizes)) / 2).ravel()
        inside = box.clip(0, site.extent)
        if (in_view := (inside[2:] - inside[:2]).prod() / sizes.prod()) > 0.05:
            x1, y1, x2, y2 = (inside / site.radar.pixel_size).tolist()
            is_clear = bool(in_view >= _LEAST_IN_VIEW)
            self.objects.append(SimulatedObject(airframe.name, (x1, y1, x2, y2), is_clear))
        return True

    def _claim(self, corners: np.ndarray) -> bool:
        middle = corners.mean()
        if max(
            abs(middle.real / self.site.extent - 0.5), abs(middle.imag / self.site.extent - 0.5)
        ) > (0.5 + _MARGIN / self.site.extent):
            return False
        if self.site.values_at(self.use, middle + np.outer([0, 0.5, 0.9], corners - middle)).any():
            return False
        self.site.fill(corners, _PARKED, self.use)
        return True

    def _times(self, usual: float) -> range:
        """`usual` is the mean number in a scene of 400 m."""
        return range(self.rng.poisson(usual * ((self.site.extent + 100) / 500) ** 2))

    def _direction(self) -> complex:
        return self.axis * 1j ** int(self.rng.integers(4))

    def _lay_grass(self) -> None:
        site, rng = self.site, self.rng
        site.ground[:] = pavement = log_uniform(rng, 0.03, 0.8)
        grass = log_uniform(rng, 1, 7)
        for _ in self._times(2.5):
            direction = self.axis * heading(pick(rng, [0, 0, np.pi / 2, rng.uniform(0, 3)]))
            length, width = log_uniform(rng, 70, 700), log_uniform(rng, 10, 200)
            island = land.rounded(centre := site.somewhere(_MARGIN), direction, length, width)
            site.fill(island, grass * rng.uniform(0.6, 1.5))
            site.fill(island, _GRASS, self.use)
            if rng.random() < 0.4:  # A drain runs down the middle.
                site.fill(rectangle(centre, direction, 0.8 * length, rng.uniform(2, 6)), pavement)
                half = 0.4 * length * direction
                land.broken_line(site, centre - half, centre + half, rng.uniform(-3, 10))
            site.points(rng.choice(island, 3) + site.jitter(3, 3), self.level - 6, 5)

    def _landside(self) -> None:
        site, rng = self.site, self.rng
        area = site.somewhere(100), self._direction(), rng.uniform(200, 500), rng.uniform(100, 260)
        before = self.use.copy()
        site.fill(rectangle(*area), _BUILT, self.use)
        land.district(site, *area, self.level + rng.normal(0, 3))
        if rng.random() < 0.4:
            land.trees(site, self.use != before)
        for start, end in sides_of(rectangle(*area)):
            land.broken_line(site, start, end, self.level - rng.uniform(2, 18))

    def _pier(self) -> np.ndarray:
        site, rng = self.site, self.rng
        centre, direction = site.somewhere(20), self._direction()
        length, width = rng.uniform(150, 600), log_uniform(rng, 22, 130)
        apron = rectangle(centre, direction, length + 150, width + rng.uniform(150, 300))
        is_apron = np.zeros_like(self.use)
        site.fill(apron, 1, is_apron)
        is_paved = (is_apron > 0) & (self.use == _GRASS)
        site.ground[is_paved], self.use[is_paved] = log_uniform(rng, 0.03, 0.5), _APRON
        cuts = np.sort([-0.5, 0.5, *rng.uniform(-0.5, 0.5, rng.integers(3))]) * length
        for first, last in pairwise(cuts):
            middle, level = centre + direction * (first + last) / 2, self.level + rng.normal(1, 3)
            land.building(site, middle, direction, last - first, width, level)
        site.fill(walls := rectangle(centre, direction, length, width), _BUILT, self.use)
        return walls

    def _stands(self, start: complex, end: complex, *, has_bridges: bool) -> None:
        """A row of stands along a line, on its left as the image shows it."""
        site, rng = self.site, self.rng
        along = (end - start) / abs(end - start)
        out, occupied = -1j * along, rng.uniform(0.1, 0.85)
        gap = rng.uniform(14, 45) if has_bridges else rng.uniform(3, 15)
        skew = heading(pick(rng, [0, 0, rng.uniform(-0.6, 0.6)]))
        level, busy = self.level + rng.normal(1, 3), rng.uniform(0.3, 2)
        if rng.random() < 0.35:  # A blast fence or a service road runs along the row.
            land.broken_line(site, start + 2 * out, end + 2 * out, level - rng.uniform(0, 14))
        airframe, distance = random_airframe(rng), rng.uniform(0, 30)
        while distance < abs(end - start):
            airframe = random_airframe(rng) if rng.random() < 0.4 else airframe
            # Nearest neighbours in SAR-AIRcraft-1.0 are mostly 1 to 1.5 box sizes apart.
            pitch = max(airframe.span, 24) * rng.uniform(1.07, 1.45)
            base, distance = start + along * (distance + pitch / 2), distance + pitch
            if abs(base - site.extent * (0.5 + 0.5j)) > 0.71 * site.extent + _MARGIN:
                continue
            direction = out * skew * heading(rng.normal(0, 0.05))
            nose = base + out * (gap + rng.normal(0, 2))
            is_taken = False
            if rng.random() < occupied:
                tail_in = not has_bridges and rng.random() < 0.3
                tail = nose + direction * airframe.length
                is_taken = self.park(
                    airframe, *((tail, -direction) if tail_in else (nose, direction))
                )
            elif self._claim(outline(airframe, nose, direction)):
                self.free_stands.append(Stand(nose / site.radar.pixel_size, direction))
            if has_bridges:
                self._bridge(base, out, nose, direction, level, is_docked=is_taken)
                near = land.scattered_in(
                    site, base + out * gap / 2, out, gap, pitch, rng.poisson(5 * busy)
                )
                land.vehicles(site, near, level - 2)
            # Equipment waits between the stands, and gathers on the right of a parked aircraft.
            waiting = nose + direction * (rng.uniform(-3, 12) + 0.5j * pitch)
            land.vehicles(site, waiting + site.jitter(3, rng.poisson(1.3 * busy)), level - 4)
            if is_taken and rng.random() < 0.5:
                serving = rng.uniform(0.1, 0.8, rng.integers(1, 4)) * airframe.length
                land.vehicles(
                    site, nose + direction * (serving - 1j * rng.uniform(3, 9)), level - 6
                )
            if rng.random() < 0.2:
                land.mast(site, base + along * pitch / 2 + out * gap * rng.random(), level)

    def _bridge(
        self,
        base: complex,
        out: complex,
        nose: complex,
        direction: complex,
        level: float,
        *,
        is_docked: bool,
    ) -> None:
        """A fixed walkway, a rotunda, and a tunnel whose cab is at the front left door."""
        site, rng = self.site, self.rng
        root = base + 1j * out * rng.uniform(10, 22)
        rotunda = root + out * abs(nose - base) * rng.uniform(0.35, 0.8)
        cab = nose + direction * (rng.uniform(4, 8) + 1j * rng.uniform(3, 6))
        if not is_docked:
            cab += (rotunda - cab) * rng.uniform(0.1, 0.5) + 1j * direction * rng.uniform(0, 5)
        for start, end in ((root, rotunda), (rotunda, cab)):
            brightness = level + rng.normal(-6, 4)
            for height in (0, 4, 7)[: rng.integers(1, 4)]:
                lean = site.radar.layover(height)
                land.broken_line(site, start + lean, end + lean, brightness)
            count = rng.integers(4, 14)
            site.points(end + site.jitter(rng.uniform(1, 2.5), count), level + rng.normal(-1, 3), 4)

    def _clutter(self) -> None:
        site, rng = self.site, self.rng

        def free_places(usual: float) -> list[complex]:
            places = (site.somewhere() for _ in self._times(usual))
            around = np.array([0, 15, -15, 15j, -15j])
            return [p for p in places if site.values_at(self.use, p + around).max() < _PARKED]

        for place in free_places(7):
            count, level = pick(rng, [1, 1, 2, 3, 8]), self.level + rng.normal(-5, 4)
            land.vehicles(site, place + site.jitter(rng.uniform(1, 8), count), level)
        for place in free_places(1.2):  # Carts and containers are kept in rows.
            row = np.arange(rng.integers(3, 22)) * rng.uniform(2.5, 7)
            rows = (row + 6j * np.arange(rng.integers(1, 4))[:, None]).ravel()
            places = place + self._direction() * rows[rng.random(len(rows)) < 0.7]
            places = places[site.values_at(self.use, places) < _PARKED]
            land.vehicles(site, places, self.level + rng.normal(-3, 4))
        for place in free_places(0.8):
            length, width = rng.uniform(6, 28, 2)
            direction, level = self._direction(), self.level + rng.normal(-3, 4)
            land.building(site, place, direction, length, width, level)
        for place in free_places(1.2):  # Stairs, buses and sheds stand alone or in a line.
            direction, pitch = self._direction(), rng.uniform(8, 28)
            level = self.level + rng.normal(-3, 5)
            for index in range(pick(rng, [1, 1, rng.integers(3, 14)])):
                centre = place + direction * pitch * index
                if site.values_at(self.use, centre) < _PARKED:
                    sides = pitch * rng.uniform(0.2, 0.7), rng.uniform(1, 4)
                    site.points(land.scattered_in(site, centre, direction, *sides, 25), level, 3)
        for place in free_places(0.8):
            land.mast(site, place, self.level + rng.normal(2, 5))
        for place in free_places(0.3):
            land.arc(site, place, log_uniform(rng, 8, 60), self.level - rng.uniform(8, 20))
        for _ in self._times(2.5):
            land.mover(site, site.somewhere(), rng.uniform(0, 16))
        for _ in self._times(1.0):  # Gratings cover the drains, with gaps where aircraft cross.
            start, step = site.somewhere(), self._direction() * rng.uniform(30, 70)
            level = rng.uniform(-2, 18)
            for first in start + step * np.arange(rng.integers(1, 7)):
                site.edge(first, first + step * rng.uniform(0.65, 1), level, spread=1.5)
        for _ in self._times(1.2):  # Side lobes reach in from bright things outside the image.
            direction = pick(rng, [site.radar.look, site.radar.azimuth]) * site.extent
            place, level = site.somewhere(), rng.uniform(-8, 2)
            for offset in site.jitter(4, pick(rng, [1, 1, 4])):
                site.edge(place + offset - direction, place + offset + direction, level)
        bright = np.array([site.somewhere() for _ in self._times(5)], complex)
        site.points(bright[site.values_at(self.use, bright) == _BUILT], self.level + 20, 6)
