"""The scores of one chromosome, for a block of cells. Each gives cells by bins or genes."""

import numpy as np

from hiczarr.dataset.counts import CisCounts

_ROUNDING = 1e-9
"""Running sums of fractions leave less than this where the true sum is zero."""


def compartments(cis: CisCounts, track: np.ndarray, nearest: int = 1) -> np.ndarray:
    """Dip-C's scA/B: the mean of the track at the other end of each bin's contacts.

    Contacts under `nearest` bins apart, or with a bin where the track is NaN, do not count. A bin
    that has no other contact gets NaN.
    """
    cis = cis.where(cis.bin2 - cis.bin1 >= nearest)
    known, values = np.isfinite(track).astype(float), np.nan_to_num(track).astype(float)
    size, first = len(cis) * cis.bins, cis.cell * cis.bins
    sums, weights = np.zeros((2, size))
    for end, other in ((cis.bin1, cis.bin2), (cis.bin2, cis.bin1)):
        slot = first + end
        sums += np.bincount(slot, cis.count * values.take(other), size)
        weights += np.bincount(slot, cis.count * known.take(other), size)
    means = np.divide(sums, weights, out=np.full(size, np.nan), where=weights > 0)
    return means.reshape(len(cis), cis.bins)


def diagonal_shares(cis: CisCounts) -> np.ndarray:
    """The share of each bin's read ends whose other end is in the bin too. NaN without any."""
    size, first = len(cis) * cis.bins, cis.cell * cis.bins
    ends = sum(np.bincount(first + end, cis.count, size) for end in (cis.bin1, cis.bin2))
    within = 2 * np.bincount(first + cis.bin1, cis.count * (cis.bin1 == cis.bin2), size)
    shares = np.divide(within, ends, out=np.full(size, np.nan), where=np.asarray(ends) > 0)
    return shares.reshape(len(cis), cis.bins)


def insulation(cis: CisCounts, window: int) -> np.ndarray:
    """scHiCluster's score at the start of each bin: low where few contacts cross it.

    It is the density of the contacts that join the `window` bins before to the `window` bins
    after, over that plus the density within both sides. The first bin gets 1, and a bin with no
    contact in its window gets 0.
    """
    cis = cis.where(cis.bin2 - cis.bin1 < 2 * window)
    i, j = cis.bin1, cis.bin2
    across = span_sums(cis, np.maximum(i + 1, j - window + 1), np.minimum(i + window, j))
    near = cis.where(j - i < window)
    i, j = near.bin1, near.bin2
    both = near.count * (1.0 + (i != j))  # A square on the diagonal holds both triangles.
    within = span_sums(near, j + 1, i + window, both) + span_sums(near, j - window + 1, i, both)

    # Near a chromosome's start, these are scHiCluster's divisors rather than the true areas.
    before = np.minimum(np.arange(cis.bins), window)
    across /= np.where(before < window, np.maximum(before, 1) * (before + window), window**2)
    within /= (before * (before + 1) + window * (window + 1)) / 2
    total = across + within
    scores = np.divide(across, total, out=np.zeros_like(total), where=across > _ROUNDING)
    scores[:, 0] = 1
    return scores


def span_sums(
    cis: CisCounts, first: np.ndarray, last: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """Add each pixel's count, or its weight, to its cell's bins from `first` to `last`."""
    weights, width = cis.count if weights is None else weights, cis.bins + 1
    start = np.clip(first, 0, cis.bins)
    stop = np.maximum(np.minimum(last + 1, cis.bins), start)
    row, size = cis.cell * width, len(cis) * width
    steps = np.bincount(row + start, weights, size) - np.bincount(row + stop, weights, size)
    return np.cumsum(steps.reshape(len(cis), width)[:, :-1], axis=1, dtype=float)


def gene_bodies(cis: CisCounts, first: np.ndarray, last: np.ndarray) -> np.ndarray:
    """The contacts with both ends in each gene's bins, from its `first` to its `last`."""
    genes = len(first)
    gene, covered = ranges(first, last + 1)
    by_bin = gene[np.argsort(covered, kind="stable")]
    starts = np.append(0, np.cumsum(np.bincount(covered, minlength=cis.bins)))
    farthest = np.full(cis.bins, -1)
    np.maximum.at(farthest, covered, last[gene])

    cis = cis.where(cis.bin2 <= farthest.take(cis.bin1))
    pixel, position = ranges(starts.take(cis.bin1), starts.take(cis.bin1 + 1))
    gene = by_bin[position]
    inside = cis.count[pixel] * (cis.bin2[pixel] <= last[gene])
    sums = np.bincount(cis.cell[pixel] * genes + gene, inside, len(cis) * genes)
    return sums.reshape(len(cis), genes)


def ranges(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every number of every range, in order: which range it is from, and the number."""
    lengths = stops - starts
    which = np.repeat(np.arange(len(starts)), lengths)
    return which, np.arange(len(which)) + (starts - np.cumsum(lengths) + lengths)[which]
