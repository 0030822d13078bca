"""HiCRep's stratum-adjusted correlation coefficient (SCC), for all pairs of cells at once.

A stratum is one diagonal of a mean-filtered matrix. Two cells' strata are correlated over the
pixels where either has a contact, and the correlations are averaged with weights of one more
than that number of pixels. Pixels outside that set are zero in both, so only two sums depend on
the pair, and both are matrix products.
"""

import numpy as np

from hiczarr.numerics.counts import CisCounts
from hiczarr.numerics.jit import kernel

_FLAT = np.float32(1e-5)
"""A stratum is constant if its variance is this share of its mean square: rounding error."""


def strata(counts: CisCounts, reach: int, pad: int) -> np.ndarray:
    """Diagonals 1 to `reach` of each cell's mean-filtered matrix, as (diagonal, cell, first bin).

    As in the `hicrep` package, the filter sees only those same diagonals of the upper triangle.
    """
    reach, bins = min(reach, counts.bins - 1), counts.bins
    distance = counts.bin2 - counts.bin1
    near = counts.where((distance > 0) & (distance <= reach))
    band = np.zeros((reach + 4 * pad, len(counts), bins + 2 * pad), np.float32)
    band[near.bin2 - near.bin1 - 1 + 2 * pad, near.cell, near.bin1 + pad] = near.count
    sums = np.zeros((reach, len(counts), bins), np.float32)
    for down in range(2 * pad + 1):
        for right in range(2 * pad + 1):
            first = 2 * pad + right - down
            sums += band[first : first + reach, :, down : down + bins]
    position = np.arange(bins)
    window = pad + 1 + np.minimum(np.minimum(position, position[::-1]), pad)
    for diagonal, stratum in enumerate(sums, 1):
        stratum[:, :-diagonal] /= window[:-diagonal] * window[diagonal:]
        stratum[:, -diagonal:] = 0
    return sums


def scc(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """One chromosome's SCC between each cell of two `strata`. It is 0 where it is undefined."""
    weighted = np.zeros((left.shape[1], right.shape[1]), np.float32)
    weights = np.zeros_like(weighted)
    products, shared = np.empty_like(weighted), np.empty_like(weighted)
    for ours, theirs in zip(left, right, strict=True):
        np.matmul(ours, theirs.T, out=products)
        np.matmul(np.sign(ours), np.sign(theirs).T, out=shared)
        _add_stratum(products, shared, _moments(ours), _moments(theirs), weighted, weights)
    return weighted / np.maximum(weights, 1)


def _moments(stratum: np.ndarray) -> np.ndarray:
    """Each cell's number of pixels with a contact, their sum and their sum of squares."""
    powers = (np.sign(stratum), stratum, stratum * stratum)
    return np.stack([power.sum(axis=1) for power in powers])


@kernel
def _add_stratum(
    products: np.ndarray,
    shared: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    weighted: np.ndarray,
    weights: np.ndarray,
) -> None:
    zero, one = np.float32(0), np.float32(1)
    sizes, sums, squares = right[0], right[1], right[2]
    for i in range(len(products)):
        size, total, square = left[0, i], left[1, i], left[2, i]
        product, both, row, row_weights = products[i], shared[i], weighted[i], weights[i]
        for j in range(len(product)):
            pixels = size + sizes[j] - both[j]
            ours = pixels * square - total * total
            theirs = pixels * squares[j] - sums[j] * sums[j]
            varies = (ours > _FLAT * pixels * square) & (theirs > _FLAT * pixels * squares[j])
            correlation = (pixels * product[j] - total * sums[j]) / np.sqrt(ours * theirs)
            weight = pixels + one if pixels > one else zero
            row[j] += weight * correlation if varies else zero
            row_weights[j] += weight
