"""Decide for each object of two dates whether it arrived, left or stayed."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from shapely import Geometry
from shapely.affinity import translate

from sar_aircraft.changes.matching import Objects, Shift, close_pairs, find_shift, match
from sar_aircraft.changes.reading import Observation, observation_of, read_observation
from sar_aircraft.errors import UserError
from sar_aircraft.imagery.georeference import ground_steps, metres_per_degree
from sar_aircraft.imagery.polygons import merged, unwrapped
from sar_aircraft.imagery.vectors import Layer
from sar_aircraft.inference.result import SceneResult
from sar_aircraft.inference.writers import maps

ARRIVED, LEFT, STAYED, NOT_COVERED, UNKNOWN = "arrived", "left", "stayed", "not covered", "unknown"
MAX_SHIFT = 300.0
COLUMNS = {
    **{"change": str, "class": str, "area": str, "lon": float, "lat": float},
    **{"length_m": float, "width_m": float, "moved_m": float, "class_before": str},
    **{"image_before": str, "image_after": str, "score_before": float, "score_after": float},
}


@dataclass(frozen=True)
class Changes:
    """Each object of two dates, once, with what became of it."""

    before: str
    after: str
    rows: list[dict[str, Any]]
    """Each has the keys of `COLUMNS`."""
    outlines: np.ndarray
    """Each object's polygon in WGS 84, as the later date has it if it has it."""
    shifts: dict[str, Shift]
    """For each of the later date's scenes."""
    ground: dict[str, Geometry]
    """Covered by `both` dates, `before only` and `after only`. Empty if a date does not say."""
    areas: list[str]
    """The areas of interest that have ground which both dates cover."""
    notes: list[str]
    """What whoever reads the counts should know."""

    def counts(self) -> list[dict[str, Any]]:
        """A row for each area and class, and then their total if there are several."""
        changes = [ARRIVED, LEFT, STAYED, NOT_COVERED]
        changes += [UNKNOWN] * any(row["change"] == UNKNOWN for row in self.rows)
        groups: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        for row in self.rows:
            groups[row["area"], row["class"]][row["change"]] += 1
        for area in set(self.areas) - {area for area, _ in groups}:
            groups[area, ""] = Counter()
        has_areas = any(area for area, _ in groups)
        lines = sorted(groups.items())
        if len(lines) != 1:
            total = Counter(row["change"] for row in self.rows)
            lines.append((("all", "all"), total))
        return [
            ({"area": area} if has_areas else {})
            | {"class": name}
            | {change: counts[change] for change in changes}
            for (area, name), counts in lines
        ]

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write the changes to a file.

        Args:
            path: A .csv, .geojson, .gpkg or .html file.
            overwrite: Replace the file even if it was edited, or written by something else.
        """
        from sar_aircraft.changes.writers import write_changes

        write_changes(self, Path(path), overwrite=overwrite)


def compare_dates(
    before: str | Path | SceneResult,
    after: str | Path | SceneResult,
    *,
    shift: tuple[float, float] | None = None,
    max_shift: float = MAX_SHIFT,
    same_ground: bool = False,
) -> Changes:
    """Match the objects of two dates by position and size.

    Args:
        before: The earlier result, or its .gpkg, .geojson or .csv file.
        after: The later one.
        shift: Metres east and north by which the later date is displaced. By default it is
            measured from the objects.
        max_shift: The largest shift to look for, in metres.
        same_ground: Take a result that does not record its ground to cover all of the other's.
    """
    if not 0 <= max_shift <= 10_000 or not np.isfinite(shift or 0).all():
        raise UserError("Expected a --max-shift from 0 to 10000, and a --shift, both in metres.")
    first, second = _observed(before), _observed(after)
    ground = _shared_ground(first, second)
    if shift is None:
        shifts = _shifts(first, second, ground.get("both"), max_shift)
    else:
        shifts = dict.fromkeys(second.images, Shift(*shift))
    aligned = _aligned(second, shifts)
    partners = match(_objects(first), _objects(aligned))

    def fates(ours: Observation, theirs: Observation, change: str) -> list[str]:
        if theirs.footprints is None:
            return [change if same_ground else UNKNOWN] * len(ours.rows)
        return np.where(_covered(ours, theirs.footprints), change, NOT_COVERED).tolist()

    gone, new = fates(first, aligned, LEFT), fates(aligned, first, ARRIVED)
    earlier = {later: index for index, later in enumerate(partners.tolist()) if later >= 0}
    unmatched = np.flatnonzero(partners < 0)
    rows = [_row(gone[index], first, index, second, None) for index in unmatched.tolist()]
    for later in range(len(second.rows)):
        index = earlier.get(later)
        rows.append(_row(new[later] if index is None else STAYED, first, index, second, later))
        if index is not None:
            step = ground_steps(first.places[index], aligned.places[later])
            rows[-1]["moved_m"] = round(math.hypot(*step), 1)
    return Changes(
        first.name,
        second.name,
        rows,
        np.concatenate([first.outlines[unmatched], second.outlines]),
        shifts,
        ground,
        _shared_areas(first, second, ground),
        _notes(first, second, shifts, shift is not None, same_ground),
    )


def _observed(source: str | Path | SceneResult) -> Observation:
    if isinstance(source, SceneResult):
        objects = Layer(maps.outlines_of([source]), list(source))
        polygons, rows = maps.footprints_of([source], Path())
        return observation_of(source.image, objects, Layer(polygons, list(rows)))
    return _without_repeats(read_observation(Path(source).expanduser()))


def _objects(date: Observation) -> Objects:
    return Objects(date.places, date.sizes)


def _without_repeats(date: Observation) -> Observation:
    """An object that overlapping scenes of one date both show counts once, with its best score."""
    if len(set(images := date.images)) < 2:
        return date
    scores = np.nan_to_num([row["score"] for row in date.rows], nan=1)
    pairs, kept = close_pairs(_objects(date), _objects(date)), np.ones(len(images), bool)
    for one, other in zip(pairs.first, pairs.second, strict=True):
        # A polygon that was added in a GIS names no scene, and is no repeat of its neighbour.
        is_repeat = images[one] and images[other] and images[one] != images[other]
        if is_repeat and (scores[one], other) > (scores[other], one):
            kept[other] = False
    return date.select(np.flatnonzero(kept))


def _shared_ground(first: Observation, second: Observation) -> dict[str, Geometry]:
    if first.footprints is None or second.footprints is None:
        return {}
    before, after = merged(first.footprints.geometries), merged(second.footprints.geometries)
    parts = {"both": before & after, "before only": before - after, "after only": after - before}
    if not parts["both"].area:
        raise UserError(
            f"{first.name} and {second.name} cover no common ground, so nothing can be compared."
        )
    return {name: merged([part]) for name, part in parts.items() if part.area}


def _shared_areas(
    first: Observation, second: Observation, ground: dict[str, Geometry]
) -> list[str]:
    names = {
        row.get("area")
        for footprints in (first.footprints, second.footprints)
        if footprints and ground
        for polygon, row in zip(*footprints, strict=True)
        if row.get("area") and (merged([polygon]) & ground["both"]).area
    }
    return sorted(map(str, names))


def _shifts(
    first: Observation, second: Observation, both: Geometry | None, largest: float
) -> dict[str, Shift]:
    """One shift for the whole date, and a scene's own where its objects give another."""
    if both is not None:  # Objects that only one date can see would vote for a false shift.
        shapely.prepare(both)
        first = first.select(np.flatnonzero(shapely.intersects_xy(both, *first.places.T)))
    earlier, later, images = _objects(first), _objects(second), second.images
    overall = find_shift(earlier, later, largest, Shift())
    shifts = dict.fromkeys(images, overall)
    scenes = [image for image in shifts if image]
    for image in scenes if len(scenes) > 1 else ():
        its = later.select(images == image)
        room = largest / metres_per_degree(0)[1]
        low, high = its.places[:, 1].min() - room, its.places[:, 1].max() + room
        near = earlier.select((low <= earlier.places[:, 1]) & (earlier.places[:, 1] <= high))
        shifts[image] = find_shift(near, its, largest, overall)
    return shifts


def _aligned(date: Observation, shifts: dict[str, Shift]) -> Observation:
    """The later date, moved back to where the earlier one has its ground."""
    steps = np.reshape([shifts[image][:2] for image in date.images], (-1, 2))
    date = replace(
        date, places=unwrapped(date.places - steps / metres_per_degree(date.places[:, 1]), 0)
    )
    if date.footprints is None or not len(steps):
        return date
    moved, typical = [], Shift(*np.median(steps, axis=0))
    for polygon, row in zip(*date.footprints, strict=True):
        shift = shifts.get(row.get("image", ""), typical)
        for part in shapely.get_parts(merged([polygon])):
            moved.append(
                translate(part, *-np.divide(shift[:2], metres_per_degree(part.centroid.y)))
            )
    return replace(date, footprints=Layer(np.array(moved, object), []))


def _covered(date: Observation, footprints: Layer) -> np.ndarray:
    """Whether the middle of each object was searched. On the very edge it may have been missed."""
    shapely.prepare(ground := merged(footprints.geometries))
    half = _objects(date).reach[:, None] / 2 / metres_per_degree(date.places[:, 1])
    around = date.places[:, None] + half[:, None] * [(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1)]
    around = unwrapped(around, 0)
    return shapely.intersects_xy(ground, around[..., 0], around[..., 1]).all(1)


def _row(
    change: str, first: Observation, earlier: int | None, second: Observation, later: int | None
) -> dict[str, Any]:
    before = {} if earlier is None else first.rows[earlier]
    after = {} if later is None else second.rows[later]
    date, index = (first, earlier) if later is None else (second, later)
    values = (
        *(change, (after or before)["class"], after.get("area") or before.get("area", "")),
        *date.places[index].round(7).tolist(),
        *date.sizes[index].round(2).tolist(),
        *(None, before.get("class"), before.get("image"), after.get("image")),
        *(before.get("score"), after.get("score")),
    )
    known = (None if isinstance(each, float) and math.isnan(each) else each for each in values)
    return dict(zip(COLUMNS, known, strict=True))


def _notes(
    first: Observation,
    second: Observation,
    shifts: dict[str, Shift],
    is_given: bool,
    same_ground: bool,
) -> list[str]:
    notes = []
    scenes = defaultdict(list)
    for image, shift in shifts.items():
        scenes[shift].append(image)
    for shift, images in scenes.items():
        where = (
            second.name if len(scenes) == 1 else ", ".join(each or "the rest" for each in images)
        )
        how = "as given" if is_given else f"measured on {shift.support} objects"
        if is_given or shift.support:
            notes.append(
                f"{where} is shifted by {shift.east:+z.1f} m east and {shift.north:+z.1f} m north, "
                f"{how}. That is allowed for."
            )
        elif first.rows:
            notes.append(
                f"Too few objects agree on a shift of {where}, so none is allowed for. If its "
                "ground lies elsewhere on the map, give --shift or a larger --max-shift."
            )
    for date, change in ((first, ARRIVED), (second, LEFT)):
        if date.footprints is None and not same_ground:
            notes.append(
                f"{date.name} does not record the ground that was searched, so objects that may "
                f"have {change} are counted as {UNKNOWN}. If it covers all of the other date's "
                "ground, give --same-ground. Or detect again, to .gpkg or .geojson."
            )
    runs = [
        sorted({f"{row['model']} from {row['threshold']:.3g}" for row in rows if _has_run(row)})
        for rows in (each.footprints.rows if each.footprints else [] for each in (first, second))
    ]
    if all(runs) and runs[0] != runs[1]:
        notes.append(
            f"The dates differ in model or threshold ({', '.join(runs[0])}; {', '.join(runs[1])}), "
            "so some changes may be the detector's."
        )
    return notes


def _has_run(row: dict[str, Any]) -> bool:
    return "model" in row and isinstance(row.get("threshold"), int | float)
