"""Pairs of equal keys, and of similar bit strings, by sorting: never by trying all pairs."""

import numpy as np

_KEYS = 12


def equal_pairs(keys: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """Rows of (earlier, later) with the same key.

    Not all of them, which could be their square: each is paired with the one before it, and with
    the first of each side. That connects them, and shows each its repeat in every split.
    """
    order = np.argsort(keys, kind="stable")
    repeats = keys[order[1:]] == keys[order[:-1]]
    shared = np.append(repeats, False) | np.insert(repeats, 0, False) if len(keys) else repeats
    pairs = [np.column_stack([order[:-1], order[1:]])[repeats]]
    order = order[shared]
    _, runs = np.unique(keys[order], return_inverse=True)
    for side in np.unique(sides[order]):
        on_side = np.flatnonzero(sides[order] == side)[::-1]
        first = np.full(len(order), -1)
        first[runs[on_side]] = order[on_side]
        pairs.append(np.column_stack([first[runs], order])[first[runs] >= 0])
    joined = np.sort(np.concatenate(pairs), axis=1)
    return _distinct(joined[joined[:, 0] < joined[:, 1]], len(keys))


def differing_share(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    different = np.bitwise_count((first ^ second).view(np.uint64))
    return different.sum(-1) / (8 * first.shape[-1])


def similar_pairs(strings: np.ndarray, sides: np.ndarray, most: float) -> np.ndarray:
    """Pairs of (N, 32) byte strings that differ in at most that share of their bits.

    Similar strings are likely to agree in all of some random choice of bits. More strings get a
    longer choice, so that chance agreements stay in proportion.
    """
    rng = np.random.default_rng(0)
    length = max(20, len(strings).bit_length() + 2)
    words = np.ascontiguousarray(strings.view(np.uint64).T)
    found = []
    for _ in range(_KEYS):
        masks = np.packbits(rng.permutation(256) < length).view(np.uint64)
        keys = hashed(*(word & mask for word, mask in zip(words, masks, strict=True)))
        pairs = equal_pairs(keys, sides)
        found.append(pairs[differing_share(strings[pairs[:, 0]], strings[pairs[:, 1]]) <= most])
    return _distinct(np.concatenate(found), len(strings))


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
