"""BandNorm: a count's share of its cell's diagonal, times that diagonal's mean total over cells."""

import numpy as np

from hiczarr.numerics.counts import CisCounts


def band_shares(counts: CisCounts, diagonals: int) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's share of its diagonal, and the cells x diagonals totals. No count is zero."""
    slot = counts.cell * diagonals + (counts.bin2 - counts.bin1)
    totals = np.bincount(slot, counts.count, len(counts) * diagonals).astype(np.float32)
    return counts.count.astype(np.float32) / totals[slot], totals.reshape(len(counts), diagonals)


def band_means(totals: np.ndarray) -> np.ndarray:
    """Each diagonal's mean total over the cells that have a contact on it, as in BandNorm."""
    cells = np.maximum(np.count_nonzero(totals, axis=0), 1)
    return (totals.sum(axis=0, dtype=np.float64) / cells).astype(np.float32)
