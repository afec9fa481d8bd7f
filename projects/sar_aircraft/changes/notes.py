"""What whoever reads the counts of a comparison should know."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from sar_aircraft.changes.history import History, Rules
from sar_aircraft.changes.shifts import Shift

_MOST_NAMED = 3
# Among many dates, a shift under this many metres is not worth a line.
_SMALL_SHIFT = 10.0


def notes_on(history: History, rules: Rules) -> Iterator[str]:
    dates = history.dates
    yield from _shifts(history, rules)
    if weak := int((history.is_used & history.found.is_candidate).sum()):
        yield (
            f"Sightings that fell just under the threshold: {weak}. They count, since another "
            "date shows the same object there."
        )
    for area, count in history.swung.items():
        yield (
            f"Ships swing at anchor{_within(area)}: {count} moved and count as stayed. "
            "--max-move sets the distance instead."
        )
    for area, count in history.may_have_swung.items():
        if area not in history.swung:
            yield (
                f"Ships that left{_within(area)} where a like one arrived nearby: {count}. If they "
                "swing at anchor, give --max-move, as in --max-move 600."
            )
    blind = [date.name for date in dates if date.ground is None]
    if blind and not rules.same_ground:
        yield (
            f"The ground that was searched is not recorded in {_listed(blind)}, so objects that "
            "may have arrived or left are counted as unknown. If all dates cover the same ground, "
            "give --same-ground. Or detect again, to .gpkg or .geojson."
        )
    runs = {", ".join(sorted({scene.run for scene in date.scenes} - {""})) for date in dates}
    if len(runs := runs - {""}) > 1:
        yield (
            f"The dates differ in model or threshold ({'; '.join(sorted(runs))}), so some changes "
            "may be the detector's."
        )
    undated = [date.name for date in dates if not date.time]
    if 0 < len(undated) < len(dates):
        yield f"There is no time in {_listed(undated)}, so the dates are in the order given."


def _shifts(history: History, rules: Rules) -> Iterator[str]:
    unmeasured, is_pair = [], len(history.dates) == 2
    for date in history.dates[1:]:
        scenes: dict[Shift, list[str]] = defaultdict(list)
        for scene in date.scenes:
            scenes[history.shifts[scene]].append(scene.image or "the rest")
        for shift, images in scenes.items():
            where = date.name if len(scenes) == 1 else _listed(images)
            if not (rules.shift or shift.support):
                unmeasured += [where] if is_pair else images
            elif is_pair or np.hypot(shift.east, shift.north) > _SMALL_SHIFT:
                basis = "the fixed ground" if shift.is_from_ground else f"{shift.support} objects"
                yield (
                    f"{where} is shifted by {shift.east:+z.1f} m east and {shift.north:+z.1f} m "
                    f"north, {'as given' if rules.shift else f'measured on {basis}'}. "
                    "That is allowed for."
                )
    if unmeasured and history.is_used.any():
        which = _listed(unmeasured) if is_pair else f"{len(unmeasured)} of the later scenes"
        flags = "--shift or a larger --max-shift" if is_pair else "a larger --max-shift"
        yield (
            f"The georeferencing of {which} is trusted, as nothing proves a shift. "
            f"If the ground lies elsewhere on the map, give {flags}."
        )


def _within(area: str) -> str:
    return f" in {area}" if area else ""


def _listed(names: list[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
