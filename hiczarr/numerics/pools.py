"""Contacts added up into pools: tiles of the matrix, or stretches of a chromosome.

A pool wider than a bin is a tent. Nodes stand every `width` bins, and a bin is shared between the
two nearest, so that no feature of the map is cut by the edge of a pool.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hiczarr.numerics.jit import kernel

Arrays = tuple[np.ndarray, ...]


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

    def thinned(self, shares: np.ndarray, rng: np.random.Generator) -> "Contacts":
        """Keep each contact with its cell's probability, as shallower sequencing would."""
        count = rng.binomial(self.count.astype(np.int64), shares[self.cell])
        kept = np.flatnonzero(count)
        cell, bin1, bin2 = self.cell[kept], self.bin1[kept], self.bin2[kept]
        return Contacts(self.cells, cell, bin1, bin2, count[kept].astype(np.float32))

    def by_distance(self, strata: np.ndarray) -> np.ndarray:
        """Each cell's contacts by stratum, given the stratum of every distance."""
        totals = np.zeros((self.cells, strata[-1] + 1))
        _add_strata(totals, self.columns, strata)
        return totals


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


class Tiles:
    """Square pools of the pixels at distances from `near` up to, but without, `far`."""

    def __init__(self, bins: np.ndarray, width: int, near: int, far: int) -> None:
        self.nodes, self.near, self.far = Nodes.of(bins, width), near, far
        ends = np.repeat(np.cumsum(self.nodes.counts), self.nodes.counts)
        first = np.arange(len(ends))
        # A row has the nodes from its own to the farthest that the band, or the chromosome, has.
        lengths = np.minimum(ends - first, (far - 2) // width + 3)
        self.origins = (np.cumsum(lengths) - lengths - first).astype(np.int32)
        self.size = int(lengths.sum())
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
        self.kinds = np.arange(self.size) % loadings.shape[1]
        """Pools of one kind have the same loadings."""

    def add(self, contacts: Contacts, pools: np.ndarray) -> None:
        """Add each cell's contacts to its row of `pools`."""
        _add_profile(pools, contacts.columns, self.near, self.far, self.nodes.tents, self.loadings)


@kernel
def _add_strata(totals: np.ndarray, pixels: Arrays, strata: np.ndarray) -> None:
    cell, bin1, bin2, count = pixels
    for p in range(len(cell)):
        totals[cell[p], strata[bin2[p] - bin1[p]]] += count[p]


@kernel
def _add_tiles(
    pools: np.ndarray, pixels: Arrays, near: int, far: int, tents: Arrays, origins: np.ndarray
) -> None:
    (cell, bin1, bin2, count), (left, share) = pixels, tents
    for p in range(len(cell)):
        i, j, row = bin1[p], bin2[p], cell[p]
        if near <= j - i < far:
            a, b = left[i], left[j]
            lower = count[p] * share[i]
            upper = count[p] - lower
            pools[row, origins[a] + b] += upper - upper * share[j]
            pools[row, origins[a] + b + 1] += upper * share[j]
            # The corner below the diagonal folds onto its mirror image.
            corner = origins[a + 1] + b if a < b else origins[a] + b + 1
            pools[row, corner] += lower - lower * share[j]
            pools[row, origins[a + 1] + b + 1] += lower * share[j]


@kernel
def _add_profile(
    pools: np.ndarray, pixels: Arrays, near: int, far: int, tents: Arrays, loadings: np.ndarray
) -> None:
    (cell, bin1, bin2, count), (left, share) = pixels, tents
    columns = loadings.shape[1]
    for p in range(len(cell)):
        i, j, row = bin1[p], bin2[p], cell[p]
        if near <= j - i < far:
            for end, other in ((i, j), (j, i)):
                first, moved = left[end] * columns, count[p] * share[end]
                for k in range(columns):
                    pools[row, first + k] += (count[p] - moved) * loadings[other, k]
                    pools[row, first + columns + k] += moved * loadings[other, k]
