"""The counts that `detect` prints: by class, for each area of interest, and for each date."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import compress

import numpy as np

from sar_aircraft.geo.areas import SearchArea
from sar_aircraft.geo.polygons import merged
from sar_aircraft.imagery.acquisition import passes_of, time_text
from sar_aircraft.results.counts import counts_text
from sar_aircraft.results.repeats import disagree, repeats
from sar_aircraft.results.result import SceneResult
from sar_aircraft.results.writers.maps import outlines_of


class _Date:
    """The scenes of one pass. An object that several of them show counts once."""

    def __init__(self, name: str, results: Sequence[SceneResult]) -> None:
        self.name, self.results = name, results
        self.counts: dict[str, Counter[str]] = defaultdict(Counter)
        self.repeated, self.is_several = 0, False
        on_map = [result for result in results if result.places is not None]
        self._count([result for result in results if result.places is None])
        if len(on_map) < 2:
            self._count(on_map)
            return
        outlines = outlines_of(on_map)
        scenes = np.array([each.image for each in on_map for _ in each.scores], object)
        best = repeats(outlines, scenes, np.concatenate([each.scores for each in on_map]))
        is_first = best == np.arange(len(best))
        self._count(on_map, is_first)
        self.repeated = len(set(best[~is_first]))
        ground = {each.image: merged((each.footprints or {}).values()) for each in on_map}
        self.is_several = not on_map[0].time and disagree(outlines, scenes, best, ground)

    def _count(self, results: Sequence[SceneResult], wanted: np.ndarray | None = None) -> None:
        objects = [
            pair
            for each in results
            for pair in zip(
                [""] * len(each) if each.areas is None else each.areas, each.names, strict=True
            )
        ]
        for area, name in objects if wanted is None else compress(objects, wanted):
            self.counts[area][name] += 1

    def in_all(self) -> str:
        return counts_text(sum(self.counts.values(), Counter()))

    def in_area(self, name: str, area: SearchArea) -> str | None:
        """None for an area that no scene covers. One that is partly covered says so."""
        footprints = [f[name] for each in self.results if name in (f := each.footprints or {})]
        if not footprints:
            return None
        share = area.share_covered(name, footprints)
        shown = f"{share:.0%}" if share >= 0.01 else "under 1%"
        text = counts_text(self.counts[name])
        return f"{text} ({shown} of it was searched)" if share < 0.99 else text


def count_lines(results: Sequence[SceneResult], area: SearchArea | None) -> list[str]:
    """The last line is the summary. Dates are never summed."""
    dates, lines = _dates_of(results), []
    names = area.names if area else ()
    for date in dates if len(dates) > 1 else ():
        lines.append(f"{date.name}: {date.in_all()}")
        lines += [f"  {n}: {text}" for n in names if area and (text := date.in_area(n, area))]
    searched = {name for result in results for name in result.footprints or ()}
    for name in names:
        if name not in searched:
            lines.append(f"  {name}: not searched, as no scene has ground to search in it")
        elif area and len(dates) == 1:
            lines.append(f"  {name}: {dates[0].in_area(name, area)}")
    if area:
        lines += area.idle_exclusions(f for r in results for f in (r.footprints or {}).values())
    if repeated := sum(date.repeated for date in dates):
        lines.append(
            f"Objects that overlapping scenes both show are counted once: {repeated}. "
            "The outputs have a row for each scene that shows them."
        )
    if any(date.repeated and not date.results[0].time for date in dates):
        lines.append("If these scenes are of different dates, put each one's date in its name.")
    if len(dates) == 1:
        return [*lines, f"Found {dates[0].in_all()}."]
    if not any(result.time for result in results):
        return [
            *lines,
            "Found these. The scenes differ where they overlap, so they are not summed.",
        ]
    return [*lines, f"Found these on {len(dates)} dates, which `changes` can compare."]


def _dates_of(results: Sequence[SceneResult]) -> list[_Date]:
    by_pass = defaultdict(list)
    # Chips with no place on the map are no dates of one place, whatever their names say.
    times = [None if result.places is None else result.time for result in results]
    for number, result in zip(passes_of(times), results, strict=True):
        by_pass[number].append(result)
    dates = []
    for number, some in sorted(by_pass.items()):
        first = min(each.time for each in some if each.time) if number >= 0 else None
        date = _Date(time_text(first) or "No time", some)
        dates += [_Date(each.image, [each]) for each in some] if date.is_several else [date]
    return dates
