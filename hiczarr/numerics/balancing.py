"""Iterative correction (Imakaev et al. 2012), with the filters and defaults of `cooler balance`."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

IGNORED_DIAGONALS = 2
LEAST_PIXELS, MOST_DEVIATIONS = 10, 5
TOLERANCE, _ITERATIONS = 1e-5, 200

Slabs = Callable[[], Iterable[tuple[int, csr_array]]]
"""Gives an upper triangle as runs of whole rows, each with the number of its first row."""


@dataclass(frozen=True, eq=False)
class Balance:
    weights: np.ndarray
    """A pixel times both its bins' weights is balanced. NaN for a bin with too few contacts."""
    cis_only: bool
    """Whether the map has no trans contact, so that each chromosome was balanced alone."""
    scale: float | np.ndarray
    variance: float
    """Of the bins' sums at the end. It is under `TOLERANCE` if they converged."""


def off_diagonal(first: int, slab: csr_array) -> csr_array:
    """The pixels that balancing looks at."""
    row = first + np.repeat(np.arange(slab.shape[0]), np.diff(slab.indptr))
    kept = slab.astype(np.float64, copy=True)
    kept.data[slab.indices - row < IGNORED_DIAGONALS] = 0
    kept.eliminate_zeros()
    return kept


def balance(slabs: Slabs, offsets: Sequence[int]) -> Balance:
    """Weights that give every bin the same sum. The slabs are `off_diagonal` already."""

    def sums(weights: np.ndarray, binary: bool = False) -> np.ndarray:
        total = np.zeros(len(weights))
        for first, stored in slabs():
            slab, rows = stored.sign() if binary else stored, slice(first, first + stored.shape[0])
            total[rows] += slab @ weights
            total += slab.T @ weights[rows]
        return total * weights

    ones = np.ones(offsets[-1])
    weights = 1.0 * ((sums(ones, binary=True) >= LEAST_PIXELS) & _covered(sums(ones), offsets))
    chromosome = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
    cis_only = not any(_has_trans(chromosome, first, slab) for first, slab in slabs())
    # Nothing ties the chromosomes of a cis map together, so their scales would never converge.
    part = chromosome if cis_only else 0 * chromosome
    for _ in range(_ITERATIONS):
        marginals = sums(weights)
        used = marginals > 0
        bins = np.maximum(np.bincount(part, used), 1)
        scale = np.bincount(part, marginals) / bins
        variance = (np.bincount(part, used * (marginals - scale[part]) ** 2) / bins).max()
        weights[used] *= scale[part][used] / marginals[used]
        if variance < TOLERANCE:
            break
    scale[scale == 0] = np.nan
    weights = np.where(weights > 0, weights, np.nan) / np.sqrt(scale[part])
    return Balance(weights, cis_only, scale if cis_only else scale[0], variance)


def _has_trans(chromosome: np.ndarray, first: int, slab: csr_array) -> bool:
    rows = np.repeat(chromosome[first : first + slab.shape[0]], np.diff(slab.indptr))
    return bool((rows != chromosome[slab.indices]).any())


def _covered(coverage: np.ndarray, offsets: Sequence[int]) -> np.ndarray:
    """Which bins are not far below their chromosome's median, on a log scale."""
    if not coverage.any():
        return coverage > 0
    parts = np.split(coverage, offsets[1:-1])
    relative = np.concatenate([c / np.median(c[c > 0]) if c.any() else c for c in parts])
    logs = np.log(relative[relative > 0])
    deviation = np.median(np.abs(logs - np.median(logs)))
    return relative >= np.exp(np.median(logs) - MOST_DEVIATIONS * deviation)
