"""Contacts added up into pools: tiles of the matrix, or stretches of a chromosome.

A pool wider than a bin is a tent. Nodes stand every `width` bins, and a bin is shared between the
two nearest, so that no feature of the map is cut by the edge of a pool.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hiczarr.numerics.jit import kernel

Arrays = tuple[np.ndarray, ...]

_FEW_TRIALS = 16


@dataclass(frozen=True, eq=False)
class Contacts:
    """The cis pixels of several cells, in any order. Bins are genome-wide, `bin1 <= bin2`."""

    cells: int
    cell: np.ndarray
    bin1: np.ndarray
    bin2: np.ndarray
    count: np.ndarray
    """Float32, where the others are int32."""

    @property
    def columns(self) -> Arrays:
        return self.cell, self.bin1, self.bin2, self.count

    def thinned(self, shares: np.ndarray, seeds: np.ndarray) -> "Contacts":
        """Keep each contact with its cell's probability, as shallower sequencing would.

        Each cell has a seed of its own, so its draw does not depend on the cells beside it.
        """
        return Contacts(self.cells, *_thinned(self.columns, shares, seeds.astype(np.uint64)))

    def by_distance(self, strata: np.ndarray) -> np.ndarray:
        """Each cell's contacts by stratum, given the stratum of every distance."""
        totals = np.zeros((self.cells, strata[-1] + 1))
        _add_strata(totals, self.columns, strata)
        return totals

    def reweighted(self, strata: np.ndarray, weights: np.ndarray) -> "Contacts":
        """Each count times its weight, from a table of cells by strata."""
        return replace(self, count=_reweighted(self.columns, strata, weights))

    def by_bin(self, bins: int, totals: np.ndarray | None = None) -> np.ndarray:
        """Two tables of cells by bins: contacts on the diagonal, and the ends of the others.

        They are added to `totals`, if that is given.
        """
        totals = np.zeros((2, self.cells, bins), np.float32) if totals is None else totals
        _add_bins(totals, self.columns)
        return totals

    def add_to_map(self, pixels: np.ndarray, starts: np.ndarray, weights: np.ndarray) -> None:
        """Add the cells, weighted, to an upper triangle whose rows begin at `starts`."""
        _add_pixels(pixels, self.columns, starts, weights)


@dataclass(frozen=True, eq=False)
class Nodes:
    """Each bin's node on the left, and its share that goes to the next one."""

    left: np.ndarray
    share: np.ndarray
    counts: np.ndarray
    """The nodes of each chromosome."""

    @classmethod
    def of(cls, bins: np.ndarray, width: int) -> Self:
        counts = (bins - 1) // width + 2
        within = np.arange(bins.sum()) - np.repeat(np.cumsum(bins) - bins, bins)
        left = within // width + np.repeat(np.cumsum(counts) - counts, bins)
        return cls(left.astype(np.int32), (within % width / width).astype(np.float32), counts)

    @property
    def tents(self) -> Arrays:
        return self.left, self.share

    def pooled(self, values: np.ndarray) -> np.ndarray:
        """From cells by bins to cells by nodes."""
        pools = np.zeros((len(values), self.counts.sum()), np.float32)
        _add_tents(pools, values, self.tents)
        return pools


class Tiles:
    """Square pools of the pixels at distances from `near` up to, but without, `far`."""

    def __init__(self, bins: np.ndarray, width: int, near: int, far: int) -> None:
        self.nodes, self.near, self.far = Nodes.of(bins, width), near, far
        ends = np.repeat(np.cumsum(self.nodes.counts), self.nodes.counts)
        first = np.arange(len(ends))
        # A row has the nodes from itself to the farthest that the band, or the chromosome, has.
        lengths = np.minimum(ends - first, (far - 2) // width + 3)
        self.origins = (np.cumsum(lengths) - lengths - first).astype(np.int32)
        self.size = int(lengths.sum())
        self.ends = np.cumsum(lengths)[np.cumsum(self.nodes.counts) - 1]
        """Where each chromosome's pools end."""
        self.kinds = np.arange(self.size) - np.repeat(np.cumsum(lengths) - lengths, lengths)
        """Pools of one kind are equally far from the diagonal."""

    def add(self, contacts: Contacts, pools: np.ndarray) -> None:
        """Add each cell's contacts to its row of `pools`."""
        _add_tiles(pools, contacts.columns, self.near, self.far, self.nodes.tents, self.origins)


class Profile:
    """Pools along the chromosomes of both ends of the contacts from `near` to `far`.

    A node has one pool for each column of `loadings`, in which an end counts as much as the bin of
    the other end loads. One column of ones gives coverage.
    """

    def __init__(
        self, bins: np.ndarray, width: int, near: int, far: int, loadings: np.ndarray
    ) -> None:
        if loadings.ndim != 2 or len(loadings) != bins.sum():  # The kernel checks no bounds.
            raise ValueError("the loadings are for other bins")
        self.nodes, self.near, self.far = Nodes.of(bins, width), near, far
        self.loadings = np.array(loadings, np.float32, order="C")
        self.size = int(self.nodes.counts.sum()) * loadings.shape[1]
        self.ends = np.cumsum(self.nodes.counts) * loadings.shape[1]
        """Where each chromosome's pools end."""
        self.kinds = np.arange(self.size) % loadings.shape[1]
        """Pools of one kind have the same loadings."""

    def add(self, contacts: Contacts, pools: np.ndarray) -> None:
        """Add each cell's contacts to its row of `pools`."""
        _add_profile(pools, contacts.columns, self.near, self.far, self.nodes.tents, self.loadings)


@kernel
def _uniform(state: np.uint64) -> float:
    """SplitMix64's hash of a counter, as a number from 0 to 1."""
    z = state * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return ((z ^ (z >> np.uint64(31))) >> np.uint64(11)) / 2.0**53


@kernel
def _binomial(trials: int, chance: float, uniform: float) -> int:
    """A binomial draw by inversion, adding up probabilities outward from the mode or from 0."""
    if trials == 1 or not 0 < chance < 1:
        return trials * (uniform < chance)
    odds, low = chance / (1 - chance), 0
    if trials <= _FEW_TRIALS:
        below = (1 - chance) ** trials
    else:
        low = int((trials + 1) * chance)
        ways = math.lgamma(trials + 1) - math.lgamma(low + 1) - math.lgamma(trials - low + 1)
        below = math.exp(ways + low * math.log(odds) + trials * math.log1p(-chance))
    high, above, uniform = low, below, uniform - below
    while uniform >= 0 and above + below > 0:
        above *= odds * (trials - high) / (high + 1)
        high, uniform = high + 1, uniform - above
        if uniform < 0:
            return high
        below *= low / (odds * (trials - low + 1))
        low, uniform = low - 1, uniform - below
    return max(low, 0)


@kernel
def _thinned(pixels: Arrays, shares: np.ndarray, seeds: np.ndarray) -> Arrays:
    cell, bin1, bin2, count = pixels
    where, counts = np.empty((3, len(cell)), np.int32), np.empty(len(cell), np.float32)
    states, kept = np.empty_like(seeds), 0
    for row in range(len(seeds)):
        states[row] = np.uint64(_uniform(seeds[row] + np.uint64(1)) * 2.0**63)
    for p in range(len(cell)):
        row = cell[p]
        states[row] += np.uint64(1)
        counts[kept] = _binomial(int(count[p]), shares[row], _uniform(states[row]))
        where[0, kept], where[1, kept], where[2, kept] = row, bin1[p], bin2[p]
        kept += counts[kept] > 0
    return where[0, :kept], where[1, :kept], where[2, :kept], counts[:kept]


@kernel
def _add_strata(totals: np.ndarray, pixels: Arrays, strata: np.ndarray) -> None:
    cell, bin1, bin2, count = pixels
    for p in range(len(cell)):
        totals[cell[p], strata[bin2[p] - bin1[p]]] += count[p]


@kernel
def _reweighted(pixels: Arrays, strata: np.ndarray, weights: np.ndarray) -> np.ndarray:
    cell, bin1, bin2, count = pixels
    weighted = np.empty_like(count)
    for p in range(len(cell)):
        weighted[p] = count[p] * weights[cell[p], strata[bin2[p] - bin1[p]]]
    return weighted


@kernel
def _add_bins(totals: np.ndarray, pixels: Arrays) -> None:
    cell, bin1, bin2, count = pixels
    for p in range(len(cell)):
        row, apart = np.uint64(cell[p]), np.uint64(bin1[p] != bin2[p])
        totals[apart, row, np.uint64(bin1[p])] += count[p]
        totals[1, row, np.uint64(bin2[p])] += count[p] * np.float32(apart)


@kernel
def _add_tents(pools: np.ndarray, values: np.ndarray, tents: Arrays) -> None:
    left, share = tents
    for row in range(len(values)):
        for i in range(len(left)):
            node, moved = np.uint64(left[i]), values[row, i] * share[i]
            pools[row, node] += values[row, i] - moved
            pools[row, node + np.uint64(1)] += moved


@kernel
def _add_pixels(sums: np.ndarray, pixels: Arrays, starts: np.ndarray, weights: np.ndarray) -> None:
    cell, bin1, bin2, count = pixels
    for p in range(len(cell)):
        sums[starts[bin1[p]] + bin2[p] - bin1[p]] += count[p] * weights[cell[p]]


# The two kernels below index with unsigned numbers, which numba need not check for a minus sign.
_ONE = np.uint64(1)


@kernel
def _add_tiles(
    pools: np.ndarray, pixels: Arrays, near: int, far: int, tents: Arrays, origins: np.ndarray
) -> None:
    (cell, bin1, bin2, count), (left, share) = pixels, tents
    for p in range(len(cell)):
        if near <= bin2[p] - bin1[p] < far:
            i, j, row = np.uint64(bin1[p]), np.uint64(bin2[p]), np.uint64(cell[p])
            a, b = np.uint64(left[i]), np.uint64(left[j])
            lower, right = count[p] * share[i], share[j]
            upper = count[p] - lower
            above, below = np.uint64(origins[a]) + b, np.uint64(origins[a + _ONE]) + b
            pools[row, above] += upper - upper * right
            pools[row, above + _ONE] += upper * right
            # The corner below the diagonal folds onto its mirror image.
            pools[row, below if a < b else above + _ONE] += lower - lower * right
            pools[row, below + _ONE] += lower * right


@kernel
def _add_profile(
    pools: np.ndarray, pixels: Arrays, near: int, far: int, tents: Arrays, loadings: np.ndarray
) -> None:
    (cell, bin1, bin2, count), (left, share) = pixels, tents
    columns = np.uint64(loadings.shape[1])
    for p in range(len(cell)):
        if near <= bin2[p] - bin1[p] < far:
            i, j, row = np.uint64(bin1[p]), np.uint64(bin2[p]), np.uint64(cell[p])
            for end, other in ((i, j), (j, i)):
                first, moved = np.uint64(left[end]) * columns, count[p] * share[end]
                for k in range(columns):
                    pools[row, first + k] += (count[p] - moved) * loadings[other, k]
                    pools[row, first + columns + k] += moved * loadings[other, k]
