"""Each change as an entry of the page, with a picture of the date before it and the date after."""

from collections import defaultdict
from html import escape
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import shapely

from sar_aircraft.changes.columns import ARRIVED, LEFT
from sar_aircraft.changes.drawings import MARKS, path_data
from sar_aircraft.changes.history import History
from sar_aircraft.changes.patches import patches_of
from sar_aircraft.geo.georeference import ground_steps
from sar_aircraft.results.writers.pictures import DISPLAY_CURVE
from sar_aircraft.results.writers.report import jpeg_address

if TYPE_CHECKING:
    from sar_aircraft.changes.comparison import Changes

WEAK = "stayed, with a weak score"
_SIDE = 128


class Look(NamedTuple):
    """One date's view of an object, or of the place where another date has it."""

    date: int
    sighting: int
    is_there: bool


class Event(NamedTuple):
    row: int
    """Its object's place in `Changes.rows`."""
    what: str
    before: Look
    after: Look


def latest_events(changes: Changes, most: int) -> tuple[list[Event], int]:
    """The latest arrivals, departures and weak sightings, and how many there are in all."""
    history = changes.history
    dates, previous, is_weak = history.date_of, history.previous, history.found.is_candidate
    kinds = {
        ARRIVED: np.flatnonzero(history.empty_before >= 0),
        LEFT: np.flatnonzero(history.empty_after >= 0),
        WEAK: np.flatnonzero((previous >= 0) & (is_weak != is_weak[previous])),
    }
    events = []
    for what, seen in kinds.items():
        when = history.empty_after if what == LEFT else dates
        for at in seen[np.argsort(-when[seen], kind="stable")[:most]].tolist():
            looks = [Look(dates[at], at, True)] * 2
            if what == ARRIVED:
                looks[0] = Look(history.empty_before[at], at, False)
            elif what == LEFT:
                looks[1] = Look(history.empty_after[at], at, False)
            else:
                looks[0] = Look(dates[previous[at]], previous[at], True)
            events.append(Event(changes.object_of[at], what, *looks))
    events.sort(key=lambda event: -event.after.date)
    return events[:most], sum(map(len, kinds.values()))


def figures_of(history: History, events: list[Event]) -> dict[Look, str]:
    """Each scene is opened once, for all the pictures that are cut from it."""
    by_date = defaultdict(list)
    for look in dict.fromkeys(look for event in events for look in (event.before, event.after)):
        by_date[look.date].append(look)
    figures = {}
    for number, looks in by_date.items():
        found = history.found[[look.sighting for look in looks]]
        places = np.array([history.place_on(number, look.sighting) for look in looks])
        metres = 3 * np.nan_to_num(found.sides[:, 0], nan=30)
        patches = patches_of(history.dates[number].scenes, places, metres, _SIDE)
        for look, patch, extent in zip(looks, patches, metres, strict=True):
            figures[look] = _figure(history, look, patch, extent)
    return figures


def _figure(history: History, look: Look, patch: np.ndarray | None, metres: float) -> str:
    found, date = history.found[look.sighting], history.dates[look.date]
    says = "nothing"
    if look.is_there:
        says = "drawn" if np.isnan(found.scores) else f"score {found.scores:.2f}"
        says += ", under the threshold" if found.is_candidate else ""
    when = f"{date.time:%Y-%m-%d %H:%M}" if date.time else date.name
    caption = f"<figcaption>{escape(when)}<br><b>{says}</b></figcaption>"
    if patch is None:
        return f"<figure>{caption}</figure>"

    def in_patch(points: np.ndarray) -> np.ndarray:
        steps = np.column_stack(ground_steps(found.places, points))
        return _SIDE * (0.5 + steps * (1, -1) / metres)

    outline = path_data(shapely.transform(found.outlines, in_patch))
    dashes = "" if look.is_there else ' stroke-dasharray="3 3"'
    return (
        f'<figure><div class="chip"><img alt="The radar picture of {escape(when)}" '
        f'src="{jpeg_address(DISPLAY_CURVE[patch])}"><svg viewBox="0 0 {_SIDE} {_SIDE}">'
        f'<path d="{outline}"{dashes}/></svg></div>{caption}</figure>'
    )


def entry(changes: Changes, event: Event, figures: dict[Look, str], *, is_first: bool) -> str:
    """The first entry of an object is where its mark on the map leads."""
    row = changes.rows[event.row]
    colour = MARKS.get(event.what, ("#66727f",))[0]
    anchor = f' id="object-{row["id"]}"' if is_first else ""
    size = f"{row['length_m']:.0f} m long, " if row["length_m"] else ""
    return (
        f'<li{anchor} style="border-color:{colour}"><a href="#mark-{row["id"]}">'
        f"<b>{escape(row['class'])} {row['id']} {event.what}</b></a>"
        f"{figures[event.before]}{figures[event.after]}"
        f'<span class="dim">{size}at lon {row["lon"]:.5f}, lat {row["lat"]:.5f}</span></li>'
    )
