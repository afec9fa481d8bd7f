"""The shift between two dates' georeferencing.

Objects may move, so they are weak evidence: a row of stands that emptied at one end and filled at
the other fits a shift perfectly. The georeferencing is trusted unless the fixed ground shows a
shift, or the objects leave no other reading.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.special import gammainc

from sar_aircraft.changes.matching import Objects, Pairs, alike_pairs

_CHANCE = 0.01
_MOST_VOTES, _MOST_NEIGHBOURS = 4000, 256
_FEWEST_IN_PLACE, _FEWEST_SHIFTED = 3, 4
# A shift under this share of the objects' spacing cannot be a move to the next stand.
_WITHIN_A_STAND = 0.4
# A box's centre is seldom further off than this many metres, however large its object is.
_MOST_TOLERANCE = 20.0
# Votes within this many tolerances of a step nearly agree with it.
_SMEAR = 4


class Shift(NamedTuple):
    """How far the second date's objects lie from where the first date has them."""

    east: float = 0.0
    north: float = 0.0
    support: int = 0
    """The number of objects that agree with it."""
    is_from_ground: bool = False


def find_shift(
    first: Objects,
    second: Objects,
    largest: float,
    expected: Shift,
    on_ground: Callable[[np.ndarray], np.ndarray | None] = lambda places: None,
) -> Shift:
    """`expected`, refined, unless the evidence is against it.

    Args:
        first: The earlier date's objects.
        second: The later date's.
        largest: The longest shift to look for, in metres.
        expected: What the georeferencing, or the rest of the date, says.
        on_ground: Measures the shift of the fixed ground around some places, if it can.
    """
    near = KDTree(second.points).query_ball_point(first.points, largest, return_length=True)
    stride = 1 + near.sum() // _MOST_VOTES
    voters = first.select(np.flatnonzero(near)[::stride])
    pairs = alike_pairs(
        voters, second, largest, int(np.clip(near.max(initial=1), 1, _MOST_NEIGHBOURS))
    )
    if not len(pairs.steps):
        return expected
    votes = _Votes(pairs, largest)
    step = np.array(expected[:2])
    in_place = votes.support(step)
    is_confirmed = in_place >= _FEWEST_IN_PLACE and votes.is_beyond_chance(in_place, tries=1)
    if not is_confirmed and votes.supports.max() > in_place:
        if (measured := on_ground(voters.places)) is not None:
            # Land may be displaced by its height where the objects are not, so they must gain too.
            if (support := votes.support(measured)) > in_place:
                return Shift(
                    float(measured[0]), float(measured[1]), stride * support, is_from_ground=True
                )
        elif (agreed := _agreed_step(votes, step, first, second, stride)) is not None:
            step, is_confirmed = agreed, True
    if not is_confirmed:
        return expected
    for _ in range(2):
        step = pairs.steps[votes.agreeing(step)].mean(0)
    if votes.is_smeared(step):
        return expected
    support = min(stride * votes.support(step), len(first.places))
    return Shift(float(step[0]), float(step[1]), support)


class _Votes:
    """Each pair of objects votes for the step between them."""

    def __init__(self, pairs: Pairs, largest: float) -> None:
        self.pairs = pairs
        self.tolerance = min(float(np.median(pairs.reach)) / 2, _MOST_TOLERANCE)
        self._tree = KDTree(pairs.steps)
        self._by_chance = len(pairs.steps) * (self.tolerance / max(largest, self.tolerance)) ** 2

    @property
    def supports(self) -> np.ndarray:
        return self._tree.query_ball_point(self.pairs.steps, self.tolerance, return_length=True)

    def agreeing(self, step: np.ndarray) -> list[int]:
        return self._tree.query_ball_point(step, self.tolerance)

    def support(self, step: np.ndarray) -> int:
        return len(set(self.pairs.first[self.agreeing(step)]))

    def is_smeared(self, step: np.ndarray) -> bool:
        """Whether many other objects nearly agree, as ships do that the tide has swung one way."""
        first, second = self.pairs.first, self.pairs.second
        agreeing = self.agreeing(step)
        is_other = ~np.isin(first, first[agreeing]) & ~np.isin(second, second[agreeing])
        is_near = np.hypot(*(self.pairs.steps - step).T) < _SMEAR * self.tolerance
        return len(set(first[is_other & is_near])) > self.support(step) / 2

    def is_beyond_chance(self, support: int, tries: int) -> bool:
        return bool(tries * gammainc(support, self._by_chance) < _CHANCE)


def _agreed_step(
    votes: _Votes, expected: np.ndarray, first: Objects, second: Objects, stride: int
) -> np.ndarray | None:
    """The step that the objects agree on, if no move among them could explain that."""
    steps, supports = votes.pairs.steps, votes.supports
    fewest = max(_FEWEST_SHIFTED, min(len(first.places), len(second.places)) / stride / 4)
    if supports.max() < fewest or not votes.is_beyond_chance(supports.max() - 1, len(steps)):
        return None
    best = steps[supports.argmax()]
    rivals = supports[np.hypot(*(steps - best).T) > 3 * votes.tolerance]
    if supports.max() > 2 * rivals.max(initial=0) and not _is_along_a_row(votes, best):
        return best
    # On regular stands many steps fit, and only one that is too short to be a move can be trusted.
    spacing = min(np.quantile(each.room_among(each), 0.1) for each in (first, second))
    is_short = np.hypot(*(steps - expected).T) < _WITHIN_A_STAND * spacing
    short = np.where(is_short, supports, 0)
    return steps[short.argmax()] if short.max() >= max(fewest, supports.max() / 2) else None


def _is_along_a_row(votes: _Votes, step: np.ndarray) -> bool:
    """Whether nearly every vote lies on the line of this step, as those of one row or lane do."""
    across = np.array([step[1], -step[0]]) / np.hypot(*step)
    others = np.delete(votes.pairs.steps, votes.agreeing(step), axis=0)
    return len(others) > 0 and bool((np.abs(others @ across) < votes.tolerance).mean() > 0.9)
