"""Find overlapping crops from their labels: they share pairs of boxes, in size and in offset."""

from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np
from scipy.spatial import KDTree

from sar_aircraft.labels.audit.box_transfer import LINKS_AT_ONCE, BoxTransfer
from sar_aircraft.labels.audit.index import equal_pairs, hashed
from sar_aircraft.labels.audit.links import Link
from sar_aircraft.labels.label_set import Sample
from sar_aircraft.structures.boxes import box_sizes

_NEAREST = 8
_NEAR_MISS_SHIFTS = [(x, y) for x in range(-7, 8) for y in range(-7, 8) if max(abs(x), abs(y)) > 1]
_TIMES_CHANCE = 100
_AGREEING = 0.6


def box_links(samples: Sequence[Sample], splits: np.ndarray) -> Iterator[Link]:
    """Each shared pair of boxes votes for a shift between two images, which is then verified."""
    # Labels are often whole or half pixels. With this offset, rounding is stable for both.
    boxes_of = [np.floor(sample.boxes + 0.25).astype(np.int64) for sample in samples]
    starts = np.cumsum([0, *map(len, boxes_of)])
    pairs = np.concatenate([_near_pairs(b) + at for b, at in zip(boxes_of, starts, strict=False)])
    boxes = np.concatenate(boxes_of)
    image_ids = np.repeat(np.arange(len(samples)), np.diff(starts))[pairs[:, 0]]
    anchors = boxes[pairs[:, 0], :2]
    shapes = hashed(*box_sizes(boxes[pairs]).reshape(-1, 4).T).view(np.int64) >> 1
    keys = shapes + (boxes[pairs[:, 1], :2] - anchors) @ (1, 2**24)

    ours, theirs = equal_pairs(keys, splits[image_ids]).T
    candidates = np.column_stack(
        [image_ids[ours], image_ids[theirs], anchors[theirs] - anchors[ours]]
    )
    candidates, votes = np.unique(
        candidates[candidates[:, 0] != candidates[:, 1]], axis=0, return_counts=True
    )
    if not len(candidates):
        return
    min_matches = 2 if _repeats_exceed_chance(keys, image_ids) else 3
    likeliest = candidates[np.argsort(-votes, kind="stable")[: (votes >= min_matches - 1).sum()]]
    mapper, linked = BoxTransfer(samples), set()
    for start in range(0, len(likeliest), LINKS_AT_ONCE):
        links = [
            Link.shifted(first, second, "boxes", shift)
            for first, second, *shift in likeliest[start : start + LINKS_AT_ONCE].tolist()
            if (first, second) not in linked
        ]
        for link in compress(links, _are_verified(links, mapper, min_matches)) if links else ():
            if link[:2] not in linked:
                linked.add(link[:2])
                yield link


def _near_pairs(boxes: np.ndarray) -> np.ndarray:
    """Pair each box with its nearest neighbours, whatever their order in the label file."""
    order = np.lexsort(boxes.T)
    if len(boxes) <= _NEAREST + 1:
        return order[np.argwhere(np.tri(len(boxes), k=-1).T)]
    _, nearest = KDTree(boxes[order, :2]).query(boxes[order, :2], _NEAREST + 1)
    pairs = np.column_stack([np.repeat(np.arange(len(boxes)), _NEAREST + 1), nearest.ravel()])
    pairs = np.unique(np.sort(pairs, axis=1), axis=0)
    return order[pairs[pairs[:, 0] < pairs[:, 1]]]


def _repeats_exceed_chance(keys: np.ndarray, image_ids: np.ndarray) -> bool:
    """Whether one shared pair of boxes is enough evidence of an overlap in this set.

    By chance, an offset is repeated exactly no more often than it is missed by a few pixels. The
    number of near misses therefore estimates the number of chance repeats.
    """
    distinct, first, which = np.unique(keys, return_index=True, return_inverse=True)
    repeated = len(np.unique(which[image_ids != image_ids[first][which]]))
    near_misses = 0
    for x, y in _NEAR_MISS_SHIFTS:
        shifted = distinct + x + 2**24 * y
        near_misses += (
            distinct[np.searchsorted(distinct, shifted) % len(distinct)] == shifted
        ).sum()
    return repeated > _TIMES_CHANCE * (1 + near_misses / 2) / len(_NEAR_MISS_SHIFTS)


def _are_verified(links: Sequence[Link], mapper: BoxTransfer, min_matches: int) -> np.ndarray:
    """Whether `min_matches` boxes coincide under a link, and most others in the overlap agree."""
    ours, theirs = mapper.along(links), mapper.along([link.reversed() for link in links])
    exact = np.bincount(ours.links, ours.coincides, len(links))
    agreeing = np.bincount(ours.links, (ours.visible > 0.99) & (ours.overlaps > 0.5), len(links))
    in_both = sum(
        np.bincount(link.links, link.visible > 0.99, len(links)) for link in (ours, theirs)
    )
    has_sizes = np.array([all(mapper.samples[end].has_size for end in link[:2]) for link in links])
    return (exact >= min_matches) & (
        ~has_sizes | (2 * np.maximum(agreeing, exact) > _AGREEING * in_both)
    )
