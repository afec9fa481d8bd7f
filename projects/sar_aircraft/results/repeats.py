"""Objects that several overlapping scenes of one pass show."""

import numpy as np
import shapely

_LEAST_OVERLAP = 0.3
_FEWEST_UNMATCHED = 3


def repeats(outlines: np.ndarray, scenes: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """For each object, the index of its best sighting, which is itself unless it is a repeat.

    Args:
        outlines: Each object's polygon.
        scenes: The name of its scene. One that was drawn in a GIS has none, and repeats nothing.
        scores: Its score.
    """
    best = np.arange(len(outlines))
    if len(set(scenes) - {""}) < 2:
        return best
    rank = np.argsort(np.argsort(-np.nan_to_num(scores, nan=1), kind="stable"))
    first, second = shapely.STRtree(outlines).query(outlines, "intersects")
    is_pair = (rank[first] < rank[second]) & (scenes[first] != scenes[second])
    is_pair &= (scenes[first] != "") & (scenes[second] != "")
    first, second = first[is_pair], second[is_pair]
    # The edge of a frame may cut an object, so the overlap is a share of the smaller polygon.
    areas = shapely.area(outlines)
    shared = shapely.area(shapely.intersection(outlines[first], outlines[second]))
    shares = shared / np.minimum(areas[first], areas[second])
    taken = set()
    for pair in np.lexsort([-shares, rank[first]]).tolist():
        ours, theirs = first[pair], second[pair]
        is_free = best[ours] == ours and best[theirs] == theirs
        if is_free and shares[pair] > _LEAST_OVERLAP and (ours, scenes[theirs]) not in taken:
            best[theirs] = ours
            taken.add((ours, scenes[theirs]))
    return best


def disagree(
    outlines: np.ndarray, scenes: np.ndarray, best: np.ndarray, ground: dict[str, shapely.Geometry]
) -> bool:
    """Whether scenes show such different objects on the same ground that they are other dates.

    Args:
        outlines: As for `repeats`.
        scenes: As for `repeats`.
        best: What `repeats` gave.
        ground: What was searched in each scene.
    """
    if len(ground) < 2:
        return False
    searched = np.array(list(ground.values()), object)
    objects = shapely.STRtree(outlines).query(searched, "contains")[1]
    looks = np.bincount(objects, minlength=len(best))
    is_shared = (best == np.arange(len(best))) & (scenes != "") & (looks > 1)
    unmatched = (np.bincount(best, minlength=len(best)) < looks)[is_shared].sum()
    return bool(unmatched >= max(_FEWEST_UNMATCHED, is_shared.sum() / 4))
