"""Pair the objects of two dates by position and size."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from sar_aircraft.geo.georeference import ground_steps

_EARTH_RADIUS = 6_371_000.0
_UNKNOWN_SIZE = 30.0
_LENGTH_RATIO = 1.5
_NEAREST = 8
# A ship's centre swings on a circle whose radius is half its length and its anchor's chain.
_CHAIN = 250.0


class Objects(NamedTuple):
    places: np.ndarray
    """(N, 2) longitudes and latitudes."""
    sizes: np.ndarray
    """(N, 2) lengths and widths in metres, which may be NaN."""

    def select(self, which: np.ndarray) -> Objects:
        return Objects(self.places[which], self.sizes[which])

    @property
    def reach(self) -> np.ndarray:
        """How far each may seem to move and still stand where it stood: half its mean side."""
        return np.nan_to_num(np.sqrt(self.sizes.prod(1)), nan=_UNKNOWN_SIZE) / 2

    @property
    def swing(self) -> np.ndarray:
        """How far each may move if it is a ship at anchor."""
        return np.nan_to_num(self.sizes[:, 0], nan=_UNKNOWN_SIZE) + 2 * _CHAIN

    @property
    def points(self) -> np.ndarray:
        """In metres on a sphere, so that there is no seam at the antimeridian."""
        lon, lat = np.radians(self.places).T
        directions = np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)
        return _EARTH_RADIUS * np.column_stack(directions)

    def room_among(self, others: Objects) -> np.ndarray:
        """The distance from each to its nearest neighbour among `others`, which include it."""
        return KDTree(others.points).query(self.points, [2])[0][:, 0]


class Pairs(NamedTuple):
    first: np.ndarray
    second: np.ndarray
    steps: np.ndarray
    """Metres east and north, from the first object to the second."""
    reach: np.ndarray


def alike_pairs(
    first: Objects, second: Objects, radius: float, most: int, ratio: float = _LENGTH_RATIO
) -> Pairs:
    """The pairs of about the same length, among each object's `most` nearest within `radius`."""
    ranks = range(1, most + 1)
    distances, near = KDTree(second.points).query(first.points, ranks, 0, 2, 1.01 * radius)
    ours, rank = np.nonzero(np.isfinite(distances))
    theirs = near[ours, rank]
    # A comparison with an unknown length is false, so such a pair is kept.
    differ = np.abs(np.log(first.sizes[ours, 0] / second.sizes[theirs, 0])) > np.log(ratio)
    ours, theirs = ours[~differ], theirs[~differ]
    steps = np.column_stack(ground_steps(first.places[ours], second.places[theirs]))
    return Pairs(ours, theirs, steps, np.minimum(first.reach[ours], second.reach[theirs]))


def match(
    first: Objects,
    second: Objects,
    moves: np.ndarray | float | None = None,
    ratio: float = _LENGTH_RATIO,
) -> np.ndarray:
    """For each of `first`, the index of the same object in `second`, or -1. The nearest go first.

    Args:
        first: The objects of one date.
        second: Those of the other.
        moves: How many metres each of `first` may have moved. By default, it stood still.
        ratio: The factor by which the lengths of one object may differ.
    """
    limits = np.broadcast_to(first.reach if moves is None else moves, len(first.places))
    pairs = alike_pairs(first, second, limits.max(initial=0) + 1, _NEAREST, ratio)
    distances = np.hypot(*pairs.steps.T)
    close = np.flatnonzero(distances <= (pairs.reach if moves is None else limits[pairs.first]))
    close = close[np.argsort(distances[close], kind="stable")]
    partners, taken = [-1] * len(limits), set()
    for ours, theirs in zip(pairs.first[close].tolist(), pairs.second[close].tolist(), strict=True):
        if partners[ours] < 0 and theirs not in taken:
            partners[ours] = theirs
            taken.add(theirs)
    return np.array(partners, int)


def have_swung(before: Objects, after: Objects) -> bool:
    """Whether pairs of ships look like the same ships at anchor, and not like passing traffic.

    Wind and tide turn anchored ships the same way. Failing that, their sizes must agree closely.
    """
    steps = np.column_stack(ground_steps(before.places, after.places))
    directions = steps / np.maximum(np.hypot(*steps.T), 1)[:, None]
    growth = np.log(np.hypot(*after.sizes.T) / np.hypot(*before.sizes.T))
    return bool(np.hypot(*directions.mean(0)) > 0.8 or (np.abs(growth) < 0.1).mean() > 0.75)
