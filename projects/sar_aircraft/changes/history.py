"""Follow each object from date to date, and find when it arrived and when it left."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import shapely

from sar_aircraft.changes.matching import Objects, have_swung, match
from sar_aircraft.changes.observations import Observation, ObservedScene, Sightings
from sar_aircraft.changes.patches import ground_shift
from sar_aircraft.changes.shifts import Shift, find_shift
from sar_aircraft.geo.georeference import ground_steps, metres_per_degree
from sar_aircraft.geo.polygons import merged, unwrapped
from sar_aircraft.labels.class_names import is_ship

# A weak detection often has a poor box, and an upright box changes as its ship turns.
_LOOSE_LENGTH_RATIO = 2.0
_FEWEST_SWINGING = 4
_AROUND = np.array([(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1)])


@dataclass(frozen=True)
class Rules:
    """The arguments of `compare_dates`."""

    shift: Shift | None
    max_shift: float
    max_move: float | None
    same_ground: bool


class History:
    """The sightings of all dates, linked into objects.

    An object ends on the first date that searched its place and shows nothing there. A date that
    did not search there leaves it open.
    """

    def __init__(self, dates: Sequence[Observation], found: Sightings, rules: Rules) -> None:
        self.dates, self.found, self._rules = dates, found, rules
        counts = [len(date.found) for date in dates]
        self._starts = np.cumsum([0, *counts])
        self.date_of = np.repeat(np.arange(len(dates)), counts)
        """For each sighting, as the next three arrays are."""
        self.aligned = found.places.copy()
        """Its place on the first date's map."""
        self.previous = np.full(len(found), -1)
        """The sighting of the same object before it."""
        self.is_used = ~found.is_candidate
        self.empty_before, self.empty_after = np.full((2, len(found)), -1)
        """For an object's first and its last sighting: the nearest date that showed it absent."""
        self.shifts = {scene: Shift() for date in dates for scene in date.scenes}
        self.swung: Counter[str] = Counter()
        """For each area that was taken for an anchorage, how often a ship swung there."""
        self.may_have_swung: Counter[str] = Counter()
        self._is_ship = np.isin(found.classes, [*filter(is_ship, set(found.classes))])
        self._follow_forwards()
        self._follow_backwards()

    def _follow_forwards(self) -> None:
        present = self._of_date(0, candidates=False)
        for number in range(1, len(self.dates)):
            self._align(number, present)
            found = self._of_date(number, candidates=False)
            missing = self._link(present, found)
            missing = self._link(missing, self._of_date(number, candidates=True), weak=True)
            if self._rules.max_move is None:
                self._find_anchorages(missing, found[self.previous[found] < 0], present, found)
                for theirs in (
                    found[self.previous[found] < 0],
                    self._of_date(number, candidates=True),
                ):
                    missing = self._link_swung(missing, theirs, present, found)
            is_gone = self.was_searched(number, missing)
            self.empty_after[missing[is_gone]] = number
            seen = np.arange(self._starts[number], self._starts[number + 1])
            present = np.concatenate([missing[~is_gone], seen[self.is_used[seen]]])

    def _follow_backwards(self) -> None:
        """An object that seems new may have been just under the threshold before."""
        new = np.zeros(0, int)
        for number in reversed(range(len(self.dates))):
            new = self._link(new, self._of_date(number, candidates=True), weak=True)
            if len(new) and self.swung:
                later, found = (self._of_date(n, candidates=False) for n in (number + 1, number))
                new = self._link_swung(new, self._of_date(number, candidates=True), later, found)
            is_arrival = self.was_searched(number, new)
            self.empty_before[new[is_arrival]] = number
            seen = np.arange(self._starts[number], self._starts[number + 1])
            firsts = seen[self.is_used[seen] & (self.previous[seen] < 0)]
            new = np.concatenate([new[~is_arrival], firsts])

    def _of_date(self, number: int, *, candidates: bool) -> np.ndarray:
        """Its detections, or those of its candidates that no object has taken."""
        seen = np.arange(self._starts[number], self._starts[number + 1])
        return seen[~self.is_used[seen] if candidates else ~self.found.is_candidate[seen]]

    def _objects(self, seen: np.ndarray) -> Objects:
        return Objects(self.aligned[seen], self.found.sides[seen])

    def _link(self, ours: np.ndarray, theirs: np.ndarray, *, weak: bool = False) -> np.ndarray:
        """Returns those of `ours` that found no partner."""
        looser = {"ratio": _LOOSE_LENGTH_RATIO} if weak or self._rules.max_move else {}
        partners = match(self._objects(ours), self._objects(theirs), self._rules.max_move, **looser)
        self._join(ours[partners >= 0], theirs[partners[partners >= 0]])
        return ours[partners < 0]

    def _join(self, ours: np.ndarray, theirs: np.ndarray) -> None:
        self.previous[np.maximum(ours, theirs)] = np.minimum(ours, theirs)
        self.is_used[theirs] = True
        is_weak = self.found.is_candidate[theirs]
        for column in (self.found.classes, self.found.areas, self._is_ship):
            column[theirs[is_weak]] = column[ours[is_weak]]

    def _swings(
        self, ours: np.ndarray, theirs: np.ndarray, our_date: np.ndarray, their_date: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The pairs of ships that lie within a swing, and nearer to each other than to any other.

        Ships at a quay or in a row fail the second test. The dates are given by their detections.
        """
        ours = ours[self._is_ship[ours]]
        ships = self._objects(ours)
        partners = match(ships, self._objects(theirs), ships.swing, _LOOSE_LENGTH_RATIO)
        ours, theirs = ours[partners >= 0], theirs[partners[partners >= 0]]
        if not len(ours):
            return ours, theirs
        distances = np.hypot(*ground_steps(self.aligned[ours], self.aligned[theirs]))
        rooms = [
            self._objects(some).room_among(self._objects(np.union1d(date, some)))
            for some, date in ((ours, our_date), (theirs, their_date))
        ]
        is_alone = np.minimum(*rooms) > distances
        return ours[is_alone], theirs[is_alone]

    def _find_anchorages(
        self, missing: np.ndarray, new: np.ndarray, earlier: np.ndarray, later: np.ndarray
    ) -> None:
        """An area is one if most of the ships that seem to come or go are such pairs."""
        ours, theirs = self._swings(missing, new, earlier, later)
        gone, come = (Counter(self.found.areas[s[self._is_ship[s]]]) for s in (missing, new))
        for area, pairs in Counter(self.found.areas[ours]).items():
            if pairs < min(gone[area], come[area]) / 2:
                continue
            its = self.found.areas[ours] == area
            if pairs >= _FEWEST_SWINGING and have_swung(
                self._objects(ours[its]), self._objects(theirs[its])
            ):
                self.swung[area] += 0
            else:
                self.may_have_swung[area] += pairs

    def _link_swung(
        self, ours: np.ndarray, theirs: np.ndarray, our_date: np.ndarray, their_date: np.ndarray
    ) -> np.ndarray:
        """As `_link`, for the ships in anchorages."""
        anchored = ours[np.isin(self.found.areas[ours], list(self.swung))]
        linked, theirs = self._swings(anchored, theirs, our_date, their_date)
        self._join(linked, theirs)
        self.swung.update(self.found.areas[linked])
        return np.setdiff1d(ours, linked)

    def _align(self, number: int, present: np.ndarray) -> None:
        """One shift for the whole date, and a scene's own where its evidence gives another."""
        date, largest = self.dates[number], self._rules.max_shift
        seen = np.arange(self._starts[number], self._starts[number + 1])
        found = self._of_date(number, candidates=False)
        if date.ground is not None:  # Objects that only one date can see would vote at random.
            shapely.prepare(date.ground)
            present = present[shapely.intersects_xy(date.ground, *self.aligned[present].T)]
        earlier, on_ground = self._objects(present), partial(self._ground_shift, number)
        overall = self._rules.shift or find_shift(
            earlier, self._objects(found), largest, Shift(), on_ground
        )
        self.shifts |= dict.fromkeys(date.scenes, overall)
        by_scene = defaultdict(list)
        for index, scene in zip(found.tolist(), self.found.scenes[found], strict=True):
            by_scene[scene].append(index)
        named = [scene for scene in by_scene if scene.image]
        for scene in named if len(named) > 1 and not self._rules.shift else ():
            its, room = self._objects(np.array(by_scene[scene])), largest / metres_per_degree(0)[1]
            low, high = its.places[:, 1].min() - room, its.places[:, 1].max() + room
            near = earlier.select((low <= earlier.places[:, 1]) & (earlier.places[:, 1] <= high))
            self.shifts[scene] = find_shift(near, its, largest, overall, on_ground)
        steps = np.reshape([self.shifts[scene][:2] for scene in date.found.scenes], (-1, 2))
        self.aligned[seen] = _moved(date.found.places, -steps)

    def _ground_shift(self, number: int, places: np.ndarray) -> np.ndarray | None:
        before = self.dates[number - 1]
        step = ground_shift(before, self.dates[number], self._rules.max_shift, places)
        return None if step is None else step + self._shift_at(number - 1, places[0])

    def _shift_at(self, number: int, place: np.ndarray) -> np.ndarray:
        scenes = self.dates[number].scenes
        there = (scene for scene in scenes if shapely.intersects_xy(scene.ground, *place))
        scene = next(there, scenes[0] if scenes else None)
        return np.array(self.shifts[scene][:2] if scene else (0.0, 0.0))

    def place_on(self, number: int, sighting: int) -> np.ndarray:
        """Where a date has the ground of a sighting."""
        place = self.aligned[sighting]
        return _moved(place, self._shift_at(number, place))

    def was_searched(self, number: int, seen: np.ndarray) -> np.ndarray:
        """Whether a date searched the middle of each. On the very edge it may have been missed."""
        date = self.dates[number]
        if date.ground is None or not len(seen):
            return np.full(len(seen), self._rules.same_ground)
        by_step: dict[tuple[float, float], list[ObservedScene]] = defaultdict(list)
        for scene in date.scenes:
            by_step[self.shifts[scene][:2]].append(scene)
        around = _AROUND * self._objects(seen).reach[:, None, None] / 2
        inside = np.zeros(around.shape[:2], bool)
        for step, scenes in by_step.items():
            ground = date.ground if len(by_step) == 1 else merged(s.ground for s in scenes)
            shapely.prepare(ground)
            points = _moved(self.aligned[seen, None], around + step)
            inside |= shapely.intersects_xy(ground, points[..., 0], points[..., 1])
        return np.logical_and.reduce(inside, axis=1)


def _moved(places: np.ndarray, metres: np.ndarray) -> np.ndarray:
    return unwrapped(places + metres / metres_per_degree(places[..., 1]), 0)
