"""Links from labels alone: crops of one scene repeat pairs of boxes, in size and in offset."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.spatial import KDTree

from sar_aircraft.boxes import box_sizes, covered, ious
from sar_aircraft.datasets.audit.index import equal_pairs, hashed
from sar_aircraft.datasets.audit.links import Link, frame
from sar_aircraft.datasets.labels import Sample

_NEAREST = 8
_DECOY_SHIFTS = [(x, y) for x in range(-7, 8) for y in range(-7, 8) if max(abs(x), abs(y)) > 1]
_TIMES_CHANCE = 100
_AGREEING = 0.6


def box_links(samples: Sequence[Sample], sides: np.ndarray) -> Iterator[Link]:
    # Whole and half pixels, which labels favour, both lie far from where this rounding changes.
    boxes_of = [np.floor(sample.boxes + 0.25).astype(np.int64) for sample in samples]
    starts = np.cumsum([0, *map(len, boxes_of)])
    pairs = np.concatenate([_near_pairs(b) + at for b, at in zip(boxes_of, starts, strict=False)])
    boxes = np.concatenate(boxes_of)
    owners = np.repeat(np.arange(len(samples)), np.diff(starts))[pairs[:, 0]]
    anchors = boxes[pairs[:, 0], :2]
    shapes = hashed(*box_sizes(boxes[pairs]).reshape(-1, 4).T).view(np.int64) >> 1
    keys = shapes + (boxes[pairs[:, 1], :2] - anchors) @ (1, 2**24)

    ours, theirs = equal_pairs(keys, sides[owners]).T
    claims = np.column_stack([owners[ours], owners[theirs], anchors[theirs] - anchors[ours]])
    claims, votes = np.unique(claims[claims[:, 0] != claims[:, 1]], axis=0, return_counts=True)
    if not len(claims):
        return
    least = 2 if _repeats_exceed_chance(keys, owners) else 3
    likeliest, linked = np.argsort(-votes, kind="stable")[: (votes >= least - 1).sum()], set()
    for first, second, *shift in claims[likeliest].tolist():
        link = Link.shifted(first, second, "boxes", shift)
        if link[:2] not in linked and _is_borne_out(link, samples[first], samples[second], least):
            linked.add(link[:2])
            yield link


def _near_pairs(boxes: np.ndarray) -> np.ndarray:
    """Each box with its nearest, in an order that does not depend on the file's."""
    order = np.lexsort(boxes.T)
    if len(boxes) <= _NEAREST + 1:
        return order[np.argwhere(np.tri(len(boxes), k=-1).T)]
    _, nearest = KDTree(boxes[order, :2]).query(boxes[order, :2], _NEAREST + 1)
    pairs = np.column_stack([np.repeat(np.arange(len(boxes)), _NEAREST + 1), nearest.ravel()])
    pairs = np.unique(np.sort(pairs, axis=1), axis=0)
    return order[pairs[pairs[:, 0] < pairs[:, 1]]]


def _repeats_exceed_chance(keys: np.ndarray, owners: np.ndarray) -> bool:
    """Whether two boxes are evidence in this set. Chance repeats an offset no more often than it
    misses it by a few pixels, so near misses measure it.
    """
    distinct, first, which = np.unique(keys, return_index=True, return_inverse=True)
    repeated = len(np.unique(which[owners != owners[first][which]]))
    near_misses = 0
    for x, y in _DECOY_SHIFTS:
        decoys = distinct + x + 2**24 * y
        near_misses += (distinct[np.searchsorted(distinct, decoys) % len(distinct)] == decoys).sum()
    return repeated > _TIMES_CHANCE * (1 + near_misses / 2) / len(_DECOY_SHIFTS)


def _is_borne_out(link: Link, first: Sample, second: Sample, least: int) -> bool:
    """At least that many boxes coincide, and so do most others that both images should show."""
    ours, theirs = link.carry(first.boxes), second.boxes
    in_both = (
        ours[covered(ours, frame(second)) > 0.99],
        theirs[covered(theirs, link.carry(frame(first))) > 0.99],
    )
    exact = (np.abs(ours[:, None] - theirs) < 1).all(2).any(1).sum()
    if exact < least:
        return False
    if not (first.has_size and second.has_size):
        return True
    agreeing = (ious(in_both[0][:, None], theirs).max(1) > 0.5).sum()
    return bool(2 * max(agreeing, exact) > _AGREEING * sum(map(len, in_both)))
