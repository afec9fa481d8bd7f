"""From files to dates: a file may hold several dates, and a date may lie in several files."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
import shapely

from sar_aircraft.changes.observations import Observation, ObservedScene, Sightings
from sar_aircraft.errors import UserError
from sar_aircraft.geo.polygons import merged
from sar_aircraft.imagery.acquisition import passes_of
from sar_aircraft.results.repeats import disagree, repeats

# A table records no ground, so this many degrees around its objects stand in for it.
_AROUND_OBJECTS = 0.05


def dates_in(files: Sequence[Observation]) -> list[Observation]:
    """In order of time, or as they were given unless each has a time."""
    dates = [date for file in files for date in _split(file)]
    if all(date.time for date in dates):
        dates = _joined_by_pass(dates)
    if len(dates) < 2:
        raise UserError(
            f"{files[0].name}: holds one date only. Give the result of another date too. If its "
            "scenes are of several dates, put each one's date in its name and detect again."
        )
    return [*map(_without_repeats, dates)]


def _split(file: Observation) -> list[Observation]:
    """Scenes of different places are one date, even if they were acquired on different days."""
    by_pass: dict[int, list[ObservedScene]] = defaultdict(list)
    for number, scene in zip(passes_of([s.time for s in file.scenes]), file.scenes, strict=True):
        by_pass[number].append(scene)
    undated = by_pass.pop(-1, [])
    if len(by_pass) < 2:
        return [file]
    passes = [
        Observation(file.name, scenes, file.found[file.found.in_scenes(scenes)])
        for _, scenes in sorted(by_pass.items())
    ]
    grounds = [_ground_of(each) for each in passes]
    if np.isclose(shapely.area(grounds).sum(), merged(grounds).area, atol=0):
        return [file]
    if any(scene.footprints for scene in undated) or file.found.in_scenes(undated).any():
        what = f"the scene {undated[0].image}" if undated[0].image else "an object with no `image`"
        raise UserError(
            f"{file.name}: holds several dates, and {what} has no time. Fill in its `image` or "
            "its `time`."
        )
    return [replace(each, name=f"{file.name} at {each.label}") for each in passes]


def _ground_of(date: Observation) -> shapely.Geometry:
    if date.ground is not None:
        return date.ground
    return shapely.multipoints(date.found.places).convex_hull.buffer(_AROUND_OBJECTS)


def _joined_by_pass(dates: list[Observation]) -> list[Observation]:
    """Results that all have one time are still compared, as two models' may be."""
    by_pass = defaultdict(list)
    for number, date in zip(passes_of([date.time for date in dates]), dates, strict=True):
        by_pass[number].append(date)
    if len(by_pass) < 2:
        return dates
    joined = []
    for _, parts in sorted(by_pass.items()):
        scenes = list(chain.from_iterable(part.scenes for part in parts))
        named = [(scene.image, scene.time) for scene in scenes if scene.image]
        if len(set(named)) < len(named):
            raise UserError(
                f"{parts[0].name} and {parts[1].name} hold the same scene. Give one of them."
            )
        name = " and ".join(part.name for part in parts)
        joined.append(Observation(name, scenes, Sightings.joined(part.found for part in parts)))
    return joined


def _without_repeats(date: Observation) -> Observation:
    """An object that overlapping scenes of one date both show counts once, with its best score."""
    if sum(bool(scene.image) for scene in date.scenes) < 2:
        return date
    found, images = date.found, date.found.images
    best = repeats(found.outlines, images, found.scores)
    if not date.time:
        ground = {scene.image: scene.ground for scene in date.scenes}
        counted = np.where(found.is_candidate, "", images)
        if disagree(found.outlines, counted, best, ground):
            raise UserError(
                f"{date.name}: its scenes show different objects on the same ground, and have no "
                "time. Put each one's date in its name and detect again, or give each date a file."
            )
    return replace(date, found=found[best == np.arange(len(best))])
