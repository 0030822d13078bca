"""A sample of cells to stand for all of them."""

from collections.abc import Sequence

import numpy as np
from xxhash import xxh3_64_intdigest


def landmarks(names: Sequence[str], rows: np.ndarray, count: int | None, seed: int) -> np.ndarray:
    """Up to `count` of these rows, in order: those whose names have the lowest hashes.

    So the sample is even, and most of it stays as it was when cells are added.
    """
    if count is None or len(rows) <= count:
        return rows
    return np.sort(shuffled(names, rows, seed)[:count])


def shuffled(names: Sequence[str], rows: np.ndarray, seed: int) -> np.ndarray:
    """These rows by the hashes of their names, whatever their order in the store."""
    hashes = np.array([xxh3_64_intdigest(names[row].encode(), seed) for row in rows], np.uint64)
    return rows[np.argsort(hashes, kind="stable")]
