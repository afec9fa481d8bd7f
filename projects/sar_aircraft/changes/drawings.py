"""The maps and plots of the page of changes, in SVG."""

import math
from collections import defaultdict
from collections.abc import Container, Sequence
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np
import shapely

from sar_aircraft.changes.columns import ARRIVED, LEFT, NOT_COVERED, STAYED, UNKNOWN, VISITED
from sar_aircraft.changes.observations import Observation
from sar_aircraft.geo.georeference import metres_per_degree
from sar_aircraft.geo.polygons import clipped, merged, unwrapped

if TYPE_CHECKING:
    from sar_aircraft.changes.comparison import Changes

_WIDTH, _HEIGHT = 800, 480
# Each change has a shape as well as a colour, so that the map can be read without colour.
MARKS = {
    STAYED: ("#66727f", "m-3.5-3.5h7v7h-7z"),
    NOT_COVERED: ("#b5bcc4", "m0-5l5 5-5 5-5-5z"),
    UNKNOWN: ("#a05fb4", "m0-5l5 5-5 5-5-5z"),
    VISITED: ("#009e73", "m-5-6h10l-10 12h10z"),
    LEFT: ("#d55e00", "m0 7l6-11h-12z"),
    ARRIVED: ("#0072b2", "m0-7l6 11h-12z"),
}
_GROUND = {
    "both": ("#ffffff", "searched on both dates"),
    "every date": ("#ffffff", "searched on every date"),
    "some dates": ("#f3dfcf", "searched on some dates"),
    "before only": ("#f3dfcf", "searched before only"),
    "after only": ("#d3e4f0", "searched after only"),
}
_LINES = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#3a4654", "#8c6d31")
_WHOLLY_SEARCHED = 0.99


def legend(entries: Sequence[tuple[str, str, str]]) -> str:
    """Each entry has a name, a colour and a mark."""
    spans = "".join(
        f'<span><svg width="16" height="16"><path d="M8 8{mark}" fill="{colour}" stroke="#9aa3ad"/>'
        f"</svg> {escape(name)}</span>"
        for name, colour, mark in entries
    )
    return f'<p class="legend">{spans}</p>'


def path_data(geometry: shapely.Geometry) -> str:
    rings = map(shapely.get_coordinates, shapely.get_rings(shapely.get_parts(geometry)))
    return "".join("M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in ring) + "z" for ring in rings)


def area_map(changes: Changes, area: str, indexes: Sequence[int], listed: Container[int]) -> str:
    """One area's ground and objects. The mark of an object that is `listed` links to its entry."""
    rows, outlines = [changes.rows[index] for index in indexes], changes.outlines[indexes]
    places = np.array([(row["lon"], row["lat"]) for row in rows])
    own = changes.areas.polygons.get(area)
    extent = (
        places if own is None or not area else np.vstack([places, shapely.get_coordinates(own)])
    )
    places, extent = unwrapped(places, places[0, 0]), unwrapped(extent, places[0, 0])
    centre = (extent.min(0) + extent.max(0)) / 2
    degree = metres_per_degree(centre[1])
    room = 4 * max(row["length_m"] or 30 for row in rows)
    metres_a_pixel = ((1.1 * np.ptp(extent, axis=0) * degree + room) / (_WIDTH, _HEIGHT)).max()
    middle, scale = np.array((_WIDTH, _HEIGHT)) / 2, degree / metres_a_pixel

    def on_page(points: np.ndarray) -> np.ndarray:
        return middle + (unwrapped(points, centre[0]) - centre) * scale * (1, -1)

    def outline(geometry: shapely.Geometry) -> str:
        return path_data(shapely.transform(geometry, on_page).simplify(0.3))

    bounds = (*(centre - middle / scale), *(centre + middle / scale))
    if own is not None:
        # Objects in a neighbour, or in an area within this one, are on another map.
        named = [each for name, each in changes.areas.polygons.items() if name not in ("", area)]
        own -= merged(each for each in named if not area or each.area < own.area)
    shapes, entries = [], []
    for name, part in changes.ground.items():
        if (shown := clipped(np.array([merged([part & own])]), bounds)).area * scale.prod() > 1:
            colour, caption = _GROUND[name]
            shapes.append(f'<path d="{outline(shown)}" fill="{colour}" fill-rule="evenodd"/>')
            entries.append((caption, colour, "m-7-7h14v14h-14z"))
    for at in sorted(range(len(rows)), key=lambda at: list(MARKS).index(rows[at]["change"])):
        row, (x, y) = rows[at], on_page(places[at])
        colour, mark = MARKS[row["change"]]
        shape = f'<title>{escape(_caption(row))}</title><path d="M{x:.1f} {y:.1f}{mark}"/>'
        if (row["length_m"] or 0) > 16 * metres_a_pixel:
            shape += f'<path d="{outline(outlines[at])}" fill-opacity=".12" stroke="{colour}"/>'
        if indexes[at] in listed:
            target = f'<circle cx="{x:.1f}" cy="{y:.1f}" r="14" fill="transparent"/>'
            link = f'href="#object-{row["id"]}" id="mark-{row["id"]}" tabindex="-1"'
            shape = f"<a {link}>{shape}{target}</a>"
        shapes.append(f'<g fill="{colour}">{shape}</g>')
    bar = 10 ** math.floor(math.log10(_WIDTH / 3 * metres_a_pixel))
    shapes.append(
        f'<path d="M12 {_HEIGHT - 12}h{bar / metres_a_pixel:.1f}" stroke="#000" stroke-width="3"/>'
        f'<text x="12" y="{_HEIGHT - 20}">{bar:,} m</text>'
    )
    present = {row["change"] for row in rows}
    entries[:0] = [(name, *MARKS[name]) for name in reversed(MARKS) if name in present]
    return (
        f'<svg class="map" viewBox="0 0 {_WIDTH} {_HEIGHT}">{"".join(shapes)}</svg>'
        f'{legend(entries)}<p class="dim">North is up, and the centre is at '
        f"lon {unwrapped(centre, 0)[0]:.5f}, lat {centre[1]:.5f}.</p>"
    )


def _caption(row: dict[str, Any]) -> str:
    size = f", {row['length_m']:.0f} x {row['width_m']:.0f} m" if row["length_m"] else ""
    return f"{row['class']}: {row['change']}{size}, at lon {row['lon']:.5f}, lat {row['lat']:.5f}"


def count_plot(dates: Sequence[Observation], rows: Sequence[dict[str, Any]]) -> str:
    """One area's rows of counts, as a line for each class. It breaks where nothing was searched."""
    left, right, top, bottom = 60, _WIDTH - 20, 16, 200
    times = [date.time.timestamp() for date in dates if date.time]
    along = np.array(times if len(set(times)) == len(dates) else range(len(dates)), float)
    xs = left + 10 + (along - along[0]) / np.ptp(along) * (right - left - 20)
    most = 2 * math.ceil(max(1, *(row["count"] or 0 for row in rows)) / 2)
    shapes = [
        f'<path d="M{left} {y}H{right}" stroke="#d5dae0"/>'
        f'<text x="{left - 6}" y="{y + 5}" text-anchor="end">{count}</text>'
        for count, y in ((0, bottom), (most // 2, (top + bottom) // 2), (most, top))
    ]
    for at, anchor in ((0, "start"), (-1, "end")):
        text = escape(f"{dates[at].time:%Y-%m-%d}" if dates[at].time else dates[at].name[-24:])
        shapes.append(f'<text x="{xs[at]:.0f}" y="230" text-anchor="{anchor}">{text}</text>')
    by_class, entries = defaultdict(list), []
    for row in rows:
        by_class[row["class"]].append(row)
    for number, (name, its) in enumerate(by_class.items()):
        colour, line, is_open = _LINES[number % len(_LINES)], "", False
        entries += [(name, colour, "m-7-2h14v4h-14z")] if name else []
        for x, row in zip(xs, its, strict=True):
            if row["count"] is not None:
                y = bottom - row["count"] / most * (bottom - top)
                line += f"{'L' if is_open else 'M'}{x:.1f} {y:.1f}"
                fill = "#fff" if _is_partial(row) else colour
                shapes.append(
                    f'<circle cx="{x:.1f}" cy="{y:.1f}" r="4.5" fill="{fill}" stroke="{colour}" '
                    f'stroke-width="2"><title>{escape(row["date"])}: {row["count"]}</title>'
                    "</circle>"
                )
            is_open = row["count"] is not None
        shapes.insert(3, f'<path d="{line}" fill="none" stroke="{colour}" stroke-width="2"/>')
    if any(row["count"] is not None and _is_partial(row) for row in rows):
        entries.append(("partly searched", "#fff", "m-5 0a5 5 0 1 0 10 0a5 5 0 1 0-10 0"))
    return (
        f'<svg class="plot" role="img" aria-label="The count on each date" '
        f'viewBox="0 0 {_WIDTH} 240">{"".join(shapes)}</svg>{legend(entries)}'
    )


def _is_partial(row: dict[str, Any]) -> bool:
    return row["searched"] is not None and row["searched"] < _WHOLLY_SEARCHED
