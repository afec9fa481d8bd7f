"""Find identical files, near-duplicates and overlapping crops from their pixels."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
from tqdm import tqdm

from sar_aircraft.files import content_key
from sar_aircraft.imagery.model_input import open_grey
from sar_aircraft.labels.audit.hashes import (
    ImageHashes,
    hash_image,
    orientation_between,
    orientation_matrix,
)
from sar_aircraft.labels.audit.index import equal_pairs, hamming_distance, similar_pairs
from sar_aircraft.labels.audit.links import Link
from sar_aircraft.labels.label_set import Sample

# Hamming distances. Unrelated hashes are about 0.5 apart, and descriptors hardly ever under 0.25.
_SIMILAR_IMAGE, _SIMILAR_PATCH, _SAME_PATCH = 0.16, 0.22, 0.14
# This fraction of the keypoints in an overlap must coincide, so that a shared logo is no link.
_MIN_INLIER_RATIO = 0.25
_PIXELS_AT_ONCE = 2**24
_NEIGHBOURS = np.array([x + 2**32 * y for x in (-1, 0, 1) for y in (-1, 0, 1)])


def pixels_key(sample: Sample) -> int:
    """The same number for the same file, or for the same block of it."""
    key = content_key(sample.image)
    return hash((key, *sample.origin, sample.width, sample.height)) if sample.block else key


def pixel_links(samples: Sequence[Sample], splits: np.ndarray) -> Iterator[Link]:
    """Yields the most certain kinds of link first. A pair may come again as a weaker kind."""
    present = [index for index, sample in enumerate(samples) if sample.has_image]
    if not present:
        return
    keys = np.array([pixels_key(samples[index]) for index in present])
    for first, second in np.array(present)[equal_pairs(keys, splits[present])].tolist():
        yield Link.shifted(first, second, "identical", (0, 0))

    usual_side = np.median([min(samples[index].width, samples[index].height) for index in present])
    spacing = int(np.clip(usual_side / 10, 7, 63))

    def hashed(index: int) -> ImageHashes:
        sample = samples[index]
        with open_grey(sample.source if sample.block else sample.scene) as scene:
            return hash_image(scene, spacing)

    # Each thread holds several copies of an image, or of a band of a large one, in floats.
    largest = max(samples[index].width * samples[index].height for index in present)
    threads = np.clip(_PIXELS_AT_ONCE // largest, 2, 8)
    with ThreadPoolExecutor(min(int(threads), cv2.getNumberOfCPUs())) as pool:
        computed = pool.map(hashed, present)
        shown = tqdm(
            computed, "Looking for duplicates", len(present), delay=3, leave=False, disable=None
        )
        hashes = dict(zip(present, shown, strict=True))
    # Overlaps come first, because keypoints give the exact shift of a slightly shifted crop.
    overlaps = list(_overlaps(samples, splits, hashes))
    yield from overlaps
    yield from _copies(samples, splits, hashes, {link[:2] for link in overlaps})


def _copies(
    samples: Sequence[Sample],
    splits: np.ndarray,
    hashes: dict[int, ImageHashes],
    linked: set[tuple[int, int]],
) -> Iterator[Link]:
    image_ids = np.repeat(list(hashes), [len(each.global_hashes) for each in hashes.values()])
    codes = np.concatenate([each.global_hashes for each in hashes.values()])
    pairs = similar_pairs(codes, splits[image_ids], _SIMILAR_IMAGE)
    for first, second in np.unique(image_ids[pairs], axis=0).tolist():
        if first == second or (first, second) in linked:
            continue
        if (
            orientation := orientation_between(hashes[first].thumbnail, hashes[second].thumbnail)
        ) is not None:
            ours, theirs = (
                np.diag([samples[i].width, samples[i].height, 1]) for i in (first, second)
            )
            yield Link(
                first,
                second,
                "copy",
                theirs @ orientation_matrix(orientation) @ np.linalg.inv(ours),
            )


def _overlaps(
    samples: Sequence[Sample], splits: np.ndarray, hashes: dict[int, ImageHashes]
) -> Iterator[Link]:
    image_ids = np.repeat(list(hashes), [len(each.descriptors) for each in hashes.values()])
    codes = np.concatenate([each.descriptors for each in hashes.values()])
    keypoints = np.concatenate([each.keypoints for each in hashes.values()])
    ours, theirs = similar_pairs(codes, splits[image_ids], _SIMILAR_PATCH).T
    weights = 1 + (hamming_distance(codes[ours], codes[theirs]) <= _SAME_PATCH)
    candidates = np.column_stack(
        [image_ids[ours], image_ids[theirs], keypoints[theirs] - keypoints[ours]]
    )
    candidates, which = np.unique(candidates, axis=0, return_inverse=True)
    votes = np.bincount(which.ravel(), weights, len(candidates))
    linked = set()
    for first, second, *shift in candidates[np.argsort(-votes)[: (votes >= 2).sum()]].tolist():
        if first == second or (first, second) in linked:
            continue
        if _keypoints_coincide(hashes[first].keypoints + shift, hashes[second].keypoints):
            linked.add((first, second))
            sizes = {(samples[index].width, samples[index].height) for index in (first, second)}
            is_copy = len(sizes) == 1 and not any(shift)
            yield Link.shifted(first, second, "copy" if is_copy else "overlap", shift)


def _keypoints_coincide(ours: np.ndarray, theirs: np.ndarray) -> bool:
    in_view = ours[((ours >= theirs.min(0) - 1) & (ours <= theirs.max(0) + 1)).all(1)]
    codes = np.sort(theirs @ (1, 2**32))
    wanted = (in_view @ (1, 2**32))[:, None] + _NEIGHBOURS
    found = codes[np.searchsorted(codes, wanted) % len(codes)] == wanted
    return bool(found.any(1).mean() >= _MIN_INLIER_RATIO)
