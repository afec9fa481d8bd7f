"""Decide for each object of two or more dates whether it arrived, left or stayed."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from shapely import Geometry

from sar_aircraft.changes.columns import (
    ARRIVED,
    COLUMNS,
    LEFT,
    NOT_COVERED,
    STAYED,
    UNKNOWN,
    VISITED,
)
from sar_aircraft.changes.counts import Areas, counts_by_date
from sar_aircraft.changes.dates import dates_in
from sar_aircraft.changes.history import History, Rules
from sar_aircraft.changes.notes import notes_on
from sar_aircraft.changes.observations import Observation, Sightings
from sar_aircraft.changes.reading import read_observation
from sar_aircraft.changes.shifts import Shift
from sar_aircraft.errors import UserError
from sar_aircraft.geo.georeference import ground_steps
from sar_aircraft.geo.polygons import merged
from sar_aircraft.imagery.acquisition import time_text
from sar_aircraft.results.result import SceneResult

MAX_SHIFT = 300.0


@dataclass(frozen=True)
class Changes:
    """Each object of the dates, once, with what became of it."""

    history: History = field(repr=False)
    areas: Areas = field(repr=False)
    ground: dict[str, Geometry]
    """What every date covered, and what only some did. Empty if a date does not say."""
    notes: list[str]
    """What whoever reads the counts should know."""

    @property
    def dates(self) -> list[str]:
        """Each date's time, or else its file."""
        return [date.label for date in self.history.dates]

    @cached_property
    def object_of(self) -> np.ndarray:
        """For each sighting, its object's place in `rows`, or -1 for an unused candidate."""
        previous, is_used = self.history.previous, self.history.is_used
        last = np.arange(len(previous))
        last[previous[previous >= 0]] = np.flatnonzero(previous >= 0)
        is_last = is_used & (last == np.arange(len(last)))
        while (last != last[last]).any():
            last = last[last]
        return np.where(is_used, np.cumsum(is_last)[last] - 1, -1)

    @cached_property
    def spans(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each object, its first and its last sighting, and the number of its sightings."""
        used = np.flatnonzero(self.history.is_used)
        _, firsts, counts = np.unique(self.object_of[used], return_index=True, return_counts=True)
        lasts = used[firsts]
        np.maximum.at(lasts, self.object_of[used], used)
        return used[firsts], lasts, counts

    @property
    def outlines(self) -> np.ndarray:
        """Each object's polygon in WGS 84, as it was last seen."""
        return self.history.found.outlines[self.spans[1]]

    @cached_property
    def fates(self) -> np.ndarray:
        """Each object's `change`."""
        history, (firsts, lasts, counts) = self.history, self.spans
        arrived, left = history.empty_before[firsts] >= 0, history.empty_after[lasts] >= 0
        is_blind = np.array([date.ground is None for date in history.dates])
        another_is_blind = is_blind.sum() - is_blind[history.date_of[firsts]] > 0
        tests = [arrived & left, arrived, left, counts > 1, another_is_blind]
        return np.select(tests, [VISITED, ARRIVED, LEFT, STAYED, UNKNOWN], NOT_COVERED)

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        """A row for each object, with the keys of `COLUMNS`. The last to be seen comes last."""
        history, (firsts, lasts, counts) = self.history, self.spans
        first, last = history.found[firsts], history.found[lasts]
        # An object that was seen once is on the side of the comparison on which its date lies.
        is_after = (counts > 1) | (history.date_of[lasts] > 0)
        is_before = (counts > 1) | ~is_after
        moved = np.hypot(*ground_steps(history.aligned[firsts], history.aligned[lasts]))
        ids = (1 + firsts.argsort().argsort()).tolist()
        labels = np.array([*self.dates, None], object)
        (first_seen, began), (last_seen, ended) = (
            _times_of(seen, history.date_of[which], history.dates)
            for seen, which in ((first, firsts), (last, lasts))
        )

        def known(values: np.ndarray, is_known: Any = True) -> list[Any]:
            cells = values.astype(object)
            cells[~(is_known & (values == values))] = None
            return cells.tolist()

        columns = (
            *(self.fates.tolist(), last.classes, last.areas, *last.places.round(7).T.tolist()),
            *(*map(known, last.sizes.round(2).T), known(moved.round(1), counts > 1)),
            *(known(first.classes, is_before), known(first.images, is_before)),
            *(known(last.images, is_after), known(first.scores, is_before)),
            *(known(last.scores, is_after), ids, first_seen, last_seen),
            *(counts.tolist(), known(((ended - began) / 86_400).round(2))),
            *(labels[history.empty_before[firsts]], labels[history.empty_after[lasts]]),
        )
        return [dict(zip(COLUMNS, row, strict=True)) for row in zip(*columns, strict=True)]

    def counts(self) -> list[dict[str, Any]]:
        """Over all dates: a row for each area and class, and their total if there are several."""
        found, lasts, fates = self.history.found, self.spans[1], self.fates.tolist()
        total = Counter(fates)
        changes = [ARRIVED, LEFT, STAYED, NOT_COVERED, *filter(total.get, (VISITED, UNKNOWN))]
        groups: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        for area, name, fate in zip(found.areas[lasts], found.classes[lasts], fates, strict=True):
            groups[area, name][fate] += 1
        for area in self.areas.polygons.keys() - {"", *(area for area, _ in groups)}:
            shares = [self.areas.share_searched(area, date) for date in self.history.dates]
            if sum(map(bool, shares)) > 1:
                groups[area, ""] = Counter()
        has_areas = any(area for area, _ in groups)
        lines = sorted(groups.items())
        if len(lines) != 1:
            lines.append((("all", "all"), total))
        return [
            ({"area": area} if has_areas else {})
            | {"class": name}
            | {change: counts[change] for change in changes}
            for (area, name), counts in lines
        ]

    def counts_by_date(self) -> list[dict[str, Any]]:
        """For each `area`, `class` and `date`: its `count`, `arrived`, `left` and `searched`."""
        return counts_by_date(self.history, self.areas)

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write the changes to a file.

        Args:
            path: A .csv, .counts.csv, .geojson, .gpkg or .html file.
            overwrite: Replace the file even if it was edited, or written by something else.
        """
        from sar_aircraft.changes.writers import write_changes

        write_changes(self, Path(path), overwrite=overwrite)


def _times_of(
    seen: Sightings, numbers: np.ndarray, dates: Sequence[Observation]
) -> tuple[list[str], np.ndarray]:
    """When each was seen, as text and in seconds. With no time, its file stands for the text."""
    keys = list(zip(seen.scenes, numbers.tolist(), strict=True))
    times = {key: key[0].time or dates[key[1]].time for key in set(keys)}
    texts = {key: time_text(time) or dates[key[1]].name for key, time in times.items()}
    seconds = {key: time.timestamp() if time else np.nan for key, time in times.items()}
    return [texts[key] for key in keys], np.array([seconds[key] for key in keys])


def compare_dates(
    *results: str | Path | SceneResult,
    shift: tuple[float, float] | None = None,
    max_shift: float = MAX_SHIFT,
    max_move: float | None = None,
    same_ground: bool = False,
    scenes: str | Path | None = None,
) -> Changes:
    """Follow objects over two or more dates, by their position and size.

    Args:
        results: Results, or their .gpkg, .geojson or .csv files. A file may hold several dates.
        shift: Metres east and north by which the later of two dates is displaced. By default it
            is measured.
        max_shift: The largest shift to look for, in metres.
        max_move: How many metres an object may move and still be the same. By default it stands
            still, unless it is a ship at anchor.
        same_ground: Take a result that does not record its ground to cover all of the others'.
        scenes: The folder of the scenes, if they are no longer where `detect` read them.
    """
    if not (0 <= max_shift <= 10_000 and 0 <= (max_move or 0) <= 10_000):
        raise UserError("Expected a --max-shift and a --max-move from 0 to 10000 metres.")
    if not (results and np.isfinite(shift or 0).all()):
        raise UserError("Expected results to compare, and a --shift in metres.")
    folder = None if scenes is None else Path(scenes).expanduser()
    if folder and not folder.is_dir():
        raise UserError(f"{folder}: no such folder. Give --scenes the folder of the scenes.")
    files = [read_observation(result, folder) for result in results]
    dates = dates_in(files)
    if shift and any(shift) and len(dates) > 2:
        raise UserError("--shift is for two dates. With more, only `--shift 0 0` can be given.")
    ground, areas = _shared_ground(dates), Areas(dates)
    found = Sightings.joined(date.found for date in dates)
    found.classes[:] = _in_one_spelling(found.classes)
    unnamed = (found.areas == "") & ~found.is_candidate
    found.areas[unnamed] = areas.names_at(found.places[unnamed])
    rules = Rules(Shift(*shift) if shift else None, max_shift, max_move, same_ground)
    history = History(dates, found, rules)
    notes = [note for file in files for note in file.notes]
    return Changes(history, areas, ground, [*notes, *notes_on(history, rules)])


def _in_one_spelling(names: np.ndarray) -> list[str]:
    """A class that was typed in another case gets its commonest spelling."""
    ranked = [name for name, _ in Counter(names).most_common()]
    usual = {name.casefold(): name for name in reversed(ranked)}
    return [usual[name.casefold()] for name in names]


def _shared_ground(dates: Sequence[Observation]) -> dict[str, Geometry]:
    grounds = [date.ground for date in dates if date.ground is not None]
    if len(grounds) < len(dates):
        return {}
    anywhere, everywhere = merged(grounds), merged([reduce(shapely.intersection, grounds)])
    if not everywhere.area and np.isclose(shapely.area(grounds).sum(), anywhere.area, atol=0):
        raise UserError(
            f"{dates[0].name} and {dates[1].name} cover no common ground, so nothing can be "
            "compared."
        )
    parts = {"every date": everywhere, "some dates": anywhere - everywhere}
    if len(dates) == 2:
        before, after = grounds
        parts = {"both": everywhere, "before only": before - after, "after only": after - before}
    return {name: merged([part]) for name, part in parts.items() if part.area}
