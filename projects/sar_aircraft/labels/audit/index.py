"""Find pairs of equal keys, and of similar hashes, by sorting instead of trying all pairs."""

import numpy as np

_HASH_TABLES = 12


def equal_pairs(keys: np.ndarray, splits: np.ndarray) -> np.ndarray:
    """Index pairs (earlier, later) of entries that have the same key.

    Listing all such pairs would take quadratic time. Each entry is paired only with the one before
    it and with the first of each split. That connects them all, and finds every leak.
    """
    order = np.argsort(keys, kind="stable")
    repeats = keys[order[1:]] == keys[order[:-1]]
    shared = np.append(repeats, False) | np.insert(repeats, 0, False) if len(keys) else repeats
    pairs = [np.column_stack([order[:-1], order[1:]])[repeats]]
    order = order[shared]
    _, runs = np.unique(keys[order], return_inverse=True)
    for split in np.unique(splits[order]):
        in_split = np.flatnonzero(splits[order] == split)[::-1]
        first = np.full(len(order), -1)
        first[runs[in_split]] = order[in_split]
        pairs.append(np.column_stack([first[runs], order])[first[runs] >= 0])
    joined = np.sort(np.concatenate(pairs), axis=1)
    return _distinct(joined[joined[:, 0] < joined[:, 1]], len(keys))


def hamming_distance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The fraction of the bits that differ."""
    different = np.bitwise_count((first ^ second).view(np.uint64))
    return different.sum(-1) / (8 * first.shape[-1])


def similar_pairs(hashes: np.ndarray, splits: np.ndarray, max_distance: float) -> np.ndarray:
    """Index pairs of (N, 32) byte hashes whose Hamming distance is at most `max_distance`.

    This is locality-sensitive hashing by bit sampling: similar hashes are likely to agree in all
    bits of some random mask. Masks grow with the number of hashes, to keep chance matches rare.
    """
    rng = np.random.default_rng(0)
    length = max(20, len(hashes).bit_length() + 2)
    words = np.ascontiguousarray(hashes.view(np.uint64).T)
    found = []
    for _ in range(_HASH_TABLES):
        masks = np.packbits(rng.permutation(256) < length).view(np.uint64)
        keys = hashed(*(word & mask for word, mask in zip(words, masks, strict=True)))
        pairs = equal_pairs(keys, splits)
        found.append(
            pairs[hamming_distance(hashes[pairs[:, 0]], hashes[pairs[:, 1]]) <= max_distance]
        )
    return _distinct(np.concatenate(found), len(hashes))


def hashed(*columns: np.ndarray) -> np.ndarray:
    keys = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        keys = (keys ^ column.astype(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> np.uint64(32)
    return keys


def _distinct(pairs: np.ndarray, count: int) -> np.ndarray:
    codes = np.sort(pairs[:, 0] * count + pairs[:, 1])
    codes = codes[np.diff(codes, prepend=-1) > 0]
    return np.column_stack(np.divmod(codes, max(count, 1)))
