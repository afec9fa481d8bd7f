"""The sea at 0.5 to 40 m a pixel: wind and slicks, coasts and quays, and ships of known size."""

import cv2
import numpy as np

from sar_aircraft import rotated
from sar_aircraft.simulation import land
from sar_aircraft.simulation.formation import (
    Radar,
    Site,
    heading,
    log_uniform,
    pick,
    rectangle,
    sides_of,
)
from sar_aircraft.simulation.scenes import SimulatedObject, SimulatedScene
from sar_aircraft.simulation.ships import Hull, add_ghost, add_ship, add_wake, random_width

_SHORTEST_PIXELS, _LONGEST_PIXELS, _LENGTHS = 3, 260, (8, 400)
# Against a quay, nobody can tell a shorter ship from the quay itself.
_SHORTEST_MOORED = 15
_WATER, _LAND, _SHIP = range(3)
_FINE_ENOUGH_FOR_BUILDINGS = 2.5
_LEAST_IN_VIEW = 0.5


def random_pixel_size(rng: np.random.Generator) -> float:
    """Sentinel-1's 10 m most often, as it is what most users have."""
    return 10.0 if rng.random() < 0.45 else log_uniform(rng, 0.5, 40)


def simulate_sea(rng: np.random.Generator, side: int, pixel_size: float) -> SimulatedScene:
    """One band, or VV and VH."""
    if pixel_size > 15:  # Averaging finer pixels gives many looks, and picking from them does not.
        looks, oversampling = log_uniform(rng, 4, 30), rng.uniform(1.0, 1.5)
    elif pixel_size > 7:
        looks, oversampling = pick(rng, [4.4, 4.4, 4.4, 1, 9]), rng.uniform(1.6, 2.3)
    else:
        looks, oversampling = pick(rng, [1, 1, 1, 2, 4]), log_uniform(rng, 1.05, 2.6)
        if rng.random() < 0.2:  # In an enlarged image, a grain of speckle is as large as a boat.
            oversampling *= rng.uniform(2, 4)
    # In most products the radar looks along the rows.
    look = pick(rng, [1, -1, 1, -1, 1j]) * heading(pick(rng, [0, rng.normal(0, 0.2)]))
    in_range, in_azimuth = pixel_size * (oversampling * np.exp(rng.normal(0, 0.1, 2))).clip(min=1)
    # Noise fills more of the band than a ship's echo does, so a calm sea's speckle is often finer.
    finer = float(np.clip(rng.uniform(0.6, 2.1), 1, in_azimuth / pixel_size))
    radar = Radar(
        pixel_size,
        float(in_range * (rng.uniform(1, 1.4) if finer > 1 else 1)),
        float(in_azimuth / finer),
        look=look,
        incidence=rng.uniform(25, 50),
        weighting=pick(rng, [0.75, rng.uniform(0.55, 1)]),
        defocus=pick(rng, [0, rng.uniform(0, 2)]),
        looks=looks,
        persistence=1.2 / finer if finer > 1 else np.inf,
    )
    return sea_on(Site(rng, radar, side))


def sea_on(site: Site) -> SimulatedScene:
    """Build a random sea on a site, which can then be imaged again with fresh speckle."""
    return _Sea(site).scene()


class _Sea:
    def __init__(self, site: Site) -> None:
        self.site, self.rng, self.pixel = site, site.rng, site.radar.pixel_size
        self.use = np.full(site.ground.shape, _WATER, np.uint8)
        self.hulls: list[Hull] = []
        self.sea = 10 ** self.rng.uniform(-0.7, 1.4)
        self.metal = self.rng.uniform(17, 30) + 5 * np.log10(1 + self.sea)
        """The decibels of a bright pixel of a town or a quay."""

    def scene(self) -> SimulatedScene:
        site, rng = self.site, self.rng
        self._water()
        kind = rng.choice(["open", "coast", "port", "inland"], p=[0.45, 0.23, 0.24, 0.08])
        if kind != "open":
            self._coast(rng.uniform(0.8, 1) if kind == "inland" else rng.uniform(0.03, 0.55))
        for _ in range(rng.integers(1, 4) if kind == "port" else 0):
            self._quay()
        if kind != "inland":
            self._ships_under_way()
        self._artefacts()
        bands = [site.intensity()]
        if self.pixel > 7 and rng.random() < 0.25:
            # Across polarisations the sea all but vanishes, and land and ships lose less.
            losses = np.where(self.use == _LAND, np.float32(0.2), np.float32(0.02))
            bands.append(site.intensity(site.ground * losses, rng.uniform(-13, -7)))
        amplitude = np.sqrt(np.stack(bands))
        if rng.random() < 0.12:
            corner, across = site.somewhere(), heading(rng.uniform(0, 7))
            beyond = rectangle(corner + 2.2 * across * site.extent, across, *[4 * site.extent] * 2)
            for band in amplitude:
                site.fill(beyond, 0, band)
        labelled = (self._labelled(hull, amplitude) for hull in self.hulls)
        return SimulatedScene(amplitude, self.pixel, [each for each in labelled if each])

    def _streaks(self, grain: float, stretch: float, deviation: float) -> np.ndarray:
        """A texture in decibels that is drawn out in one direction. `grain` is in pixels."""
        side = self.site.side
        cells = int(1.5 * side / grain) + 4
        noise = self.rng.standard_normal((cells, int(cells / stretch) + 4), np.float32)
        turn = heading(self.rng.uniform(0, np.pi))
        matrix = np.array([[turn.real / stretch, turn.imag / stretch], [-turn.imag, turn.real]])
        shift = np.divide(noise.shape[::-1], 2) - matrix.sum(1) * side / 2 / grain
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        matrix = np.column_stack([matrix / grain, shift])
        return deviation * cv2.warpAffine(noise, matrix, (side, side), flags=flags)

    def _fractal(self, grain: float) -> np.ndarray:
        roughness = self.rng.uniform(0.35, 0.6)
        octaves = (
            self.site.texture(grain * self.pixel / 2.5**n, 4.34 * roughness**n) for n in range(4)
        )
        return np.log(np.prod([*octaves], axis=0))

    def _water(self) -> None:
        rng = self.rng
        decibels = self._streaks(log_uniform(rng, 20, 200), rng.uniform(1, 5), rng.uniform(0, 2.5))
        if rng.random() < 0.6:  # Swell.
            grain = max(1.5, log_uniform(rng, 8, 80) / self.pixel)
            decibels += self._streaks(grain, rng.uniform(1, 5), rng.uniform(0, 2.2))
        if self.pixel < 7 and rng.random() < 0.25:  # Fine cells resolve a rough sea's crests.
            grain = self.site.radar.range_resolution / self.pixel * rng.uniform(1.2, 3)
            decibels += self._streaks(grain, rng.uniform(1, 2), rng.uniform(1, 3))
        if rng.random() < 0.3:  # Slicks and calms, which leave patches of rough water between them.
            field = self._fractal(log_uniform(rng, 40, 300)) + rng.normal(0, 0.8)
            decibels -= rng.uniform(4, 18) * (field * rng.uniform(1, 8)).clip(0, 1)
        if rng.random() < 0.15:  # Fronts and internal waves.
            field = self._streaks(log_uniform(rng, 40, 200), 3, rng.uniform(8, 40))
            decibels += rng.uniform(-8, 7) * np.exp(-np.square(field).clip(max=30))
        self.site.ground[:] = np.float32(self.sea) * np.exp(decibels / np.float32(4.34))
        if self.pixel < 5 and rng.random() < 0.2:  # Breaking waves.
            for _ in range(rng.integers(5, 60)):
                level = 10 * np.log10((1 + self.sea) * self.site.radar.cell_area) + rng.uniform(
                    -3, 6
                )
                reach = self.site.radar.azimuth * self.pixel * rng.uniform(3, 20)
                self.site.streak(self.site.somewhere(), reach, level)

    def _coast(self, share: float) -> None:
        site, rng = self.site, self.rng
        slope, steps = heading(rng.uniform(0, 7)), np.linspace(-3, 3, site.side, dtype=np.float32)
        height = self._fractal(log_uniform(rng, 60, 300))
        height += (steps * slope.real + steps[:, None] * slope.imag) * rng.uniform(0, 1.2)
        is_land = height > np.quantile(height[::8, ::8], 1 - share)
        # An islet as small as a ship cannot be told from one by its shape.
        is_land = cv2.morphologyEx(is_land.view(np.uint8), cv2.MORPH_OPEN, np.ones((7, 7))) > 0
        self.use[is_land] = _LAND
        water = site.ground.copy()
        site.ground[:] = level = 10 ** rng.uniform(0.7, 1.7)
        axis = heading(rng.uniform(0, 3))
        for _ in range(rng.integers(0, 120)):  # Fields, and some ponds.
            sides = self.pixel * log_uniform(rng, 6, 70) * rng.uniform(0.4, 1.5, 2)
            site.fill(
                rectangle(site.somewhere(), axis, *sides), level * 10 ** rng.normal(-0.1, 0.4)
            )
        relief = self._fractal(log_uniform(rng, 8, 80))
        site.ground *= np.exp(relief * np.float32(rng.uniform(0.1, 1.1)))
        if self.pixel < _FINE_ENOUGH_FOR_BUILDINGS and rng.random() < 0.5:
            land.trees(site, is_land)
        for _ in range(rng.integers(0, 7)):
            sides = self.pixel * rng.uniform(30, 250, 2)
            self._town(site.somewhere(), axis * heading(rng.normal(0, 0.3)), *sides)
        lone = np.array([site.somewhere() for _ in range(rng.integers(10, 150))])
        self._on_land(lone, self.metal - 4, 6)
        site.ground[~is_land] = water[~is_land]

    def _on_land(self, places: np.ndarray, decibels: float, spread: float) -> None:
        """`decibels` is the brightness in the image."""
        places = places[self.site.values_at(self.use, places) == _LAND]
        self.site.points(places, decibels + 10 * np.log10(self.site.radar.cell_area), spread)

    def _town(self, centre: complex, direction: complex, length: float, width: float) -> None:
        site, rng = self.site, self.rng
        area = length * width / self.pixel**2
        count = int(area / log_uniform(rng, 6, 100))
        places = land.scattered_in(site, centre, direction, length, width, count)
        self._on_land(places, self.metal - rng.uniform(5, 12), 6)
        for place in land.scattered_in(
            site, centre, direction, length, width, int(area / 1500) + 1
        ):
            sides = self.pixel * log_uniform(rng, 5, 60), self.pixel * log_uniform(rng, 2, 20)
            turned = direction * pick(rng, [1, 1j])
            if (site.values_at(self.use, rectangle(place, turned, *sides)) != _LAND).any():
                continue
            if self.pixel < _FINE_ENOUGH_FOR_BUILDINGS:
                land.building(site, place, turned, *sides, self.metal + rng.normal(-2, 4))
            else:
                roof = land.scattered_in(site, place, turned, sides[0], sides[1] / 3, 30)
                self._on_land(roof, self.metal + rng.normal(-4, 4), 4)

    def _quay(self) -> None:
        """Paved land that reaches in from beyond the image, with piers and moored ships."""
        site, rng = self.site, self.rng
        out, tip = heading(rng.uniform(0, 7)), site.somewhere()
        width = self.pixel * (
            log_uniform(rng, 30, 400) if rng.random() < 0.7 else rng.uniform(1, 8)
        )
        area = tip - out * site.extent * 0.75, out, 1.5 * site.extent, width
        if any(self._crosses_a_ship(start, end) for start, end in sides_of(rectangle(*area))):
            return
        site.fill(rectangle(*area), 10 ** rng.uniform(0.2, 1.6))
        site.fill(rectangle(*area), _LAND, self.use)
        self._town(*area)
        for start, end in sides_of(rectangle(*area)):
            self._wall(start, end, self.metal - rng.uniform(3, 16))
            self._moor(start, end)
            along = (end - start) / abs(end - start)
            for root in start + (end - start) * rng.random(pick(rng, [0, 0, 2, 5])):
                head = root - 1j * along * self.pixel * rng.uniform(15, 120)
                if not self._crosses_a_ship(root, head):
                    pier = rectangle(
                        (root + head) / 2, 1j * along, abs(head - root), 2 * self.pixel
                    )
                    site.fill(pier, _LAND, self.use)
                    self._wall(root, head, self.metal - rng.uniform(2, 14))
                    self._moor(root - 2 * self.pixel * along, head - 2 * self.pixel * along)

    def _crosses_a_ship(self, start: complex, end: complex) -> bool:
        return bool((self.site.values_at(self.use, np.linspace(start, end, 200)) == _SHIP).any())

    def _wall(self, start: complex, end: complex, decibels: float) -> None:
        level = (
            decibels + 10 * np.log10(self.site.radar.cell_area) + 5 * self.site.flash(end - start)
        )
        self.site.edge(start, end, level - 3, self.pixel * pick(self.rng, [0.8, 0.8, 3, 7]), 4)

    def _moor(self, start: complex, end: complex) -> None:
        rng, along = self.rng, (end - start) / abs(end - start)
        usual, distance = self._length(), 0.0
        if usual < _SHORTEST_MOORED * self.pixel:
            return
        stern_to = usual < 60 and rng.random() < 0.3
        occupied = rng.uniform(0, 0.8)
        while distance < abs(end - start) and len(self.hulls) < 24:
            length = self._near(usual)
            width = random_width(rng, length)
            ahead, abreast = (width, length) if stern_to else (length, width)
            berth = start + along * (distance + ahead / 2)
            distance += ahead * rng.uniform(1.1, 1.8) + 3 * self.pixel
            for row in range(pick(rng, [1, 1, 1, 2, 3]) if rng.random() < occupied else 0):
                off = (abreast + 1.5 * self.pixel) * (row + 0.5) + self.pixel
                direction = along * (1j if stern_to else 1) * pick(rng, [1, -1])
                self._ship(Hull(berth - 1j * along * off, direction, length, width), is_moored=True)

    def _length(self) -> float:
        is_merchant = self.pixel > 7 and self.rng.random() < 0.45
        return self._near(
            self.rng.uniform(90, 330) if is_merchant else log_uniform(self.rng, *self._lengths)
        )

    @property
    def _lengths(self) -> tuple[float, float]:
        blur = np.sqrt(self.site.radar.cell_area)
        shortest = max(_LENGTHS[0], _SHORTEST_PIXELS * max(self.pixel, blur / 3))
        return shortest, max(shortest, min(_LENGTHS[1], _LONGEST_PIXELS * self.pixel))

    def _near(self, length: float) -> float:
        return float(np.clip(length * np.exp(self.rng.normal(0, 0.15)), *self._lengths))

    def _ships_under_way(self) -> None:
        site, rng = self.site, self.rng
        for _ in range(rng.poisson(rng.uniform(2, 16) * (site.side / 512) ** 2)):
            length, direction = self._length(), heading(rng.uniform(0, 7))
            hull = Hull(site.somewhere(), direction, length, random_width(rng, length))
            self._ship(hull, is_moored=False)
            if (
                company := rng.random()
            ) < 0.05 and hull.width > 3 * self.pixel:  # Another lies alongside.
                beside = hull.centre + 1j * direction * (hull.width + 2 * self.pixel)
                self._ship(hull._replace(centre=beside), is_moored=True)
            elif company > 0.96 and length < 40 * self.pixel:  # An anchorage.
                spread = (length + 8 * self.pixel) * rng.uniform(1.5, 4)
                for place in hull.centre + site.jitter(spread, rng.integers(4, 24)):
                    size, turned = self._near(length), direction * heading(rng.normal(0, 0.25))
                    self._ship(Hull(place, turned, size, random_width(rng, size)), is_moored=True)

    def _ship(self, hull: Hull, *, is_moored: bool) -> None:
        site, rng = self.site, self.rng
        middle = hull.centre / site.extent - (0.5 + 0.5j)
        inner = hull.at(np.linspace(-0.5, 0.5, 9), np.array([[-0.3], [0], [0.3]]))
        if max(abs(middle.real), abs(middle.imag)) > 0.53 or site.values_at(self.use, inner).any():
            return
        sea = float(site.values_at(site.ground, hull.centre))
        # A small ship needs more contrast than a large one to stand out of the same speckle.
        cells = max(1, hull.length * hull.width / site.radar.cell_area)
        least = 5 + 9 / (site.radar.looks * cells) ** 0.25
        usual = np.interp(hull.length, (10, 60, 200), (15, 18, 23))
        contrast = np.clip(rng.normal(usual, 6.5), least + rng.uniform(0, 3), 40)
        site.fill(hull.outline, _SHIP, self.use)
        if hull.length < _SHORTEST_MOORED * self.pixel:  # Two that close would be one blur.
            berth = hull._replace(length=hull.length + 8 * self.pixel, width=8 * self.pixel)
            site.fill(berth.outline, _SHIP, self.use)
        if not is_moored and rng.random() < 0.2:
            add_wake(site, hull, sea)
        add_ship(site, hull, 10 * np.log10(1 + sea) + contrast, is_moored=is_moored)
        self.hulls.append(hull)

    def _artefacts(self) -> None:
        site, rng, radar = self.site, self.rng, self.site.radar
        for _ in range(rng.poisson(1.0)):
            length, place = self._length(), site.somewhere()
            hull = Hull(place, heading(rng.uniform(0, 7)), length, length / 6)
            level = 10 * np.log10(1 + site.values_at(site.ground, place)) + rng.uniform(-4, 6)
            add_ghost(site, hull, level)
        if rng.random() < 0.12:  # Interference from another radar comes in bands along the range.
            bands = np.zeros_like(site.ground)
            centre, length = site.somewhere(), site.extent * rng.uniform(0.2, 3)
            for offset in rng.normal(0, site.extent * rng.uniform(0.02, 0.3), rng.integers(3, 60)):
                sides = length * rng.uniform(0.5, 1), self.pixel * rng.uniform(0.5, 4)
                band = rectangle(centre + radar.azimuth * offset, radar.look, *sides)
                site.fill(band, (1 + self.sea) * log_uniform(rng, 0.2, 4), bands)
            site.ground += bands
        if rng.random() < 0.1:  # The noise steps where two sub-swaths meet.
            step = np.zeros_like(site.ground)
            beyond = site.somewhere() + 2 * radar.look * site.extent
            site.fill(
                rectangle(beyond, radar.look, *[4 * site.extent] * 2), rng.uniform(0.3, 2), step
            )
            site.ground += step

    def _labelled(self, hull: Hull, amplitude: np.ndarray) -> SimulatedObject | None:
        site, radar = self.site, self.site.radar
        # People box the blur of a ship too, which is about a resolution cell larger than it.
        blur = 1 + np.sqrt(radar.cell_area) / self.pixel
        lean = radar.layover(0.02 * hull.length)
        outline, centre = (hull.outline + lean) / self.pixel, (hull.centre + lean) / self.pixel
        xy = outline.view(float).reshape(-1, 2)
        box = np.concatenate([xy.min(0) - blur / 2, xy.max(0) + blur / 2])
        inside = box.clip(0, site.side)
        in_view = np.prod(inside[2:] - inside[:2]) / np.prod(box[2:] - box[:2])
        x1, y1, x2, y2 = np.rint(inside).astype(int).tolist()
        if not amplitude[:, y1:y2, x1:x2].any():
            return None
        # Fading can leave a faint ship no brighter than the speckle's own peaks.
        peak = np.square(amplitude[0, y1:y2, x1:x2].max()) / (1 + site.ground[y1:y2, x1:x2].mean())
        stands_out = peak > 1 + 5.5 / np.sqrt(radar.looks) + 8 / radar.looks
        has_data = amplitude[0, y1:y2, x1:x2].all()
        length, width = hull.length / self.pixel, hull.width / self.pixel
        shape = centre.real, centre.imag, length + blur, width + blur, np.angle(hull.direction)
        return SimulatedObject(
            "ship",
            tuple(inside.tolist()),
            bool(in_view >= _LEAST_IN_VIEW and stands_out and has_data),
            tuple(rotated.in_usual_form(np.array(shape)).tolist()),
            (length, width),
        )
