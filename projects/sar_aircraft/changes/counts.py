"""The areas of a comparison, and how many objects each had on each date."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely
from shapely import Geometry

from sar_aircraft.changes.history import History
from sar_aircraft.changes.observations import Observation
from sar_aircraft.geo.polygons import merged


class Areas:
    """The areas of interest, as far as the footprints of all dates show them."""

    def __init__(self, dates: Sequence[Observation]) -> None:
        footprints = defaultdict(list)
        for date in dates:
            for each in (each for scene in date.scenes for each in scene.footprints):
                footprints[each.area].append(each)
                if each.area:
                    footprints[""].append(each._replace(share=np.nan))
        self.polygons: dict[str, Geometry] = {
            name: merged(each.polygon for each in some) for name, some in footprints.items()
        }
        """What any date searched of each. The empty name stands for all the ground."""
        # A footprint's share tells how large its area is, also where no date covered it all.
        self._sizes = {
            name: max(
                [self.polygons[name].area, *(f.polygon.area / f.share for f in some if f.share > 0)]
            )
            for name, some in footprints.items()
        }

    def names_at(self, places: np.ndarray) -> np.ndarray:
        """The smallest area that holds each (lon, lat), as `detect` names its objects."""
        names = np.full(len(places), "", object)
        for name in sorted(filter(None, self.polygons), key=lambda name: -self._sizes[name]):
            shapely.prepare(self.polygons[name])
            names[shapely.intersects_xy(self.polygons[name], *places.T)] = name
        return names

    def share_searched(self, name: str, date: Observation) -> float | None:
        if date.ground is None or not self._sizes.get(name):
            return None
        return min(1.0, round((self.polygons[name] & date.ground).area / self._sizes[name], 3))


def counts_by_date(history: History, areas: Areas) -> list[dict[str, Any]]:
    """A row for each area, class and date. An area that was not searched has no count."""
    found = history.found

    def tally(wanted: np.ndarray, dates: np.ndarray) -> Counter[tuple[str, str, int]]:
        columns = found.areas[wanted], found.classes[wanted], dates[wanted].tolist()
        return Counter(zip(*columns, strict=True))

    counts = {
        "count": tally(history.is_used, history.date_of),
        "arrived": tally(history.empty_before >= 0, history.date_of),
        "left": tally(history.empty_after >= 0, history.empty_after),
    }
    groups = {key[:2] for key in counts["count"]}
    named = [*filter(None, areas.polygons)] or [""]
    groups |= {(name, "") for name in set(named) - {area for area, _ in groups}}
    shares = {
        area: [areas.share_searched(area, date) for date in history.dates]
        for area in {area for area, _ in groups}
    }
    rows = []
    for area, name in sorted(groups):
        for number, (date, share) in enumerate(zip(history.dates, shares[area], strict=True)):
            values = {key: each[area, name, number] for key, each in counts.items()}
            is_unseen = share == 0 and not any(values.values())
            rows.append(
                {"area": area, "class": name, "date": date.label}
                | (dict.fromkeys(values) if is_unseen else values)
                | (dict.fromkeys(("arrived", "left")) if number == 0 else {})
                | {"searched": share}
            )
    return rows


def as_cells(rows: list[dict[str, Any]]) -> list[dict[str, str]]:
    """Counts as people read them. A column of areas is left out if none has a name."""
    has_areas = any(row.get("area") for row in rows)

    def cell(key: str, value: Any) -> str:
        return "-" if value is None else f"{value:.0%}" if key == "searched" else str(value)

    return [{k: cell(k, v) for k, v in row.items() if has_areas or k != "area"} for row in rows]
