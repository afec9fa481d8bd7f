"""Changes as one offline page: the counts, and each area's plot, map and list. It has no script."""

from collections import defaultdict
from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sar_aircraft.changes.counts import as_cells
from sar_aircraft.changes.drawings import area_map, count_plot
from sar_aircraft.changes.events import Event, Look, entry, figures_of, latest_events
from sar_aircraft.results.writers.tables import html_table

if TYPE_CHECKING:
    from sar_aircraft.changes.comparison import Changes

# These limits keep the page small enough for a browser.
_MOST_EVENTS, _MOST_MARKS = 500, 5000
_STYLE = """
* { box-sizing: border-box }
body { font: 15px/1.45 system-ui, sans-serif; color: #1d242c; max-width: 960px; margin: 2em auto;
  padding: 0 1em; overflow-wrap: anywhere }
h1 { font-size: 1.4em } h2 { font-size: 1.2em; margin: 1.8em 0 .4em } a { color: #005a8e }
table { border-collapse: collapse } summary { cursor: pointer; padding: .6em 0 }
th, td { padding: .25em .8em; border-bottom: 1px solid #d5dae0; text-align: right }
:is(th, td):first-child { text-align: left }
.dim { color: #59636e; font-size: .87em; margin: .2em 0 }
.map, .plot { display: block; width: 100%; font-size: 13px }
.map { background: #e6e9ec; border: 1px solid #c4cad1 }
.map a:target circle { stroke: #000; stroke-width: 3 } .map a { scroll-margin: 40vh }
.legend { margin: .4em 0 } .legend span { display: inline-block; margin-right: 1.2em }
.legend svg { vertical-align: -3px }
ol { display: grid; grid-template-columns: repeat(auto-fill, minmax(270px, 1fr)); gap: 12px;
  padding: 0; list-style: none }
li { display: grid; grid-template: auto 1fr auto / 1fr 1fr; gap: 0 6px; padding: 0 8px 6px;
  background: #f3f5f7; border-top: 4px solid; scroll-margin: 20vh }
li > :not(figure) { grid-column: 1 / -1 } li a { padding: 10px 0 }
li:target, li:focus-within { outline: 3px solid #1d242c }
figure { margin: 0; font-size: .87em } .chip { position: relative }
.chip img { display: block; width: 100% }
.chip svg { position: absolute; inset: 0; fill: none; stroke: #ffd23f }
@media (max-width: 640px) {
  .map, .plot { font-size: 26px } thead { display: none } table { width: 100% }
  tr { display: flex; flex-wrap: wrap; gap: 0 1em; padding: .4em 0;
    border-bottom: 1px solid #d5dae0 }
  td { padding: 0; border: 0; text-align: left; font-weight: 600 }
  td::before { content: attr(data-name) " "; color: #59636e; font-weight: normal }
}
"""


def write_page(changes: Changes, path: Path) -> None:
    first, last = (changes.history.dates[at] for at in (0, -1))
    ends = (f"{d.time:%Y-%m-%d}" if d.time else Path(d.name).name for d in (first, last))
    title = escape("Changes from {} to {}".format(*ends))
    events, count = latest_events(changes, _MOST_EVENTS)
    figures, notes = figures_of(changes.history, events), list(changes.notes)
    if count > len(events):
        notes.append(f"The lists show the latest {len(events)} of {count:,} entries.")
    if not all("<img" in figure for figure in figures.values()):
        notes.append(
            "Some pictures are missing, as their scenes were not found. Give their folder with "
            "--scenes. A CSV file does not record its scenes."
        )
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{title}</title><style>{_STYLE}</style><h1>{title}</h1>",
        _table(changes.counts()),
        *(f"<p>{escape(note)}</p>" for note in notes),
        *_areas(changes, events, figures),
    ]
    path.write_text("\n".join(parts), encoding="utf-8")


def _table(rows: list[dict[str, Any]]) -> str:
    cells = as_cells(rows)
    return html_table(list(cells[0]), cells)


def _areas(changes: Changes, events: list[Event], figures: dict[Look, str]) -> Iterator[str]:
    counts, objects, listed = defaultdict(list), defaultdict(list), defaultdict(list)
    for row in changes.counts_by_date():
        counts[row["area"]].append(row)
    for index in reversed(range(len(changes.rows))):
        objects[changes.rows[index]["area"]].append(index)
    for event in events:
        listed[changes.rows[event.row]["area"]].append(event)
    dates = changes.history.dates
    for area, rows in counts.items():
        yield f"<h2>{escape(area or ('Elsewhere' if len(counts) > 1 else 'All the ground'))}</h2>"
        table = _table([row | {"area": ""} for row in rows])
        if len(dates) > 2:
            yield count_plot(dates, rows)
            table = f"<details><summary>The counts of each date</summary>{table}</details>"
        yield table
        firsts = {event.row: event for event in reversed(listed[area])}
        shown = list(dict.fromkeys([*firsts, *objects[area][: _MOST_MARKS // len(counts)]]))
        if shown:
            yield area_map(changes, area, shown, firsts)
        if len(shown) < len(objects[area]):
            yield f"<p>The map has the latest {len(shown):,} of {len(objects[area]):,} objects.</p>"
        entries = (entry(changes, e, figures, is_first=firsts[e.row] is e) for e in listed[area])
        yield f"<ol>{''.join(entries)}</ol>"
