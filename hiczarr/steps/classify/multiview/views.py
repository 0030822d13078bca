"""The views of a cell, and the pooled map that tells them what to expect."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from hiczarr.numerics.compartments import compartment_loadings
from hiczarr.numerics.pools import Contacts, Profile, Tiles
from hiczarr.schema.classify import view_scale

ANY = 2**20
_STRATA = (1, 2, 3, 4, 6, 8, 11, 16, 23, 32, 45, 64, 91, 128)
_DECAY_LIMITS = (50.0, 4.0)
_PRIOR_CONTACTS = 30
_BALANCING_ROUNDS = 4
_DEEP_CELLS = 50
_DEEP_CONTACTS = 0.3
"""For each pixel of a step."""


class Kind(IntEnum):
    """Stored models hold these numbers."""

    DIAGONAL = 0
    COVERAGE = 1
    COMPARTMENTS = 2
    TILES = 3


class View(NamedTuple):
    """Pools of this `width`, for the contacts from `near` bins apart up to, but without, `far`."""

    kind: int
    width: int
    near: int = 0
    far: int = ANY

    @property
    def shows_pattern(self) -> bool:
        """Whether it shows which bins meet, and not merely how many contacts each has."""
        return self.kind in (Kind.COMPARTMENTS, Kind.TILES)

    def counted(self, strata: int) -> np.ndarray:
        """The strata whose contacts its pools are shares of: the diagonal, or all the others."""
        return (np.arange(strata) == 0) == (self.kind == Kind.DIAGONAL)


VIEWS = {
    "diagonal": View(Kind.DIAGONAL, 0),
    "broad_diagonal": View(Kind.DIAGONAL, 4),
    "coverage": View(Kind.COVERAGE, 1),
    "broad_coverage": View(Kind.COVERAGE, 5),
    "compartments": View(Kind.COMPARTMENTS, 2, near=1),
    "fine_pixels": View(Kind.TILES, 0, far=1),
    "pixels": View(Kind.TILES, 1, near=1, far=4),
    "near_tiles": View(Kind.TILES, 2, near=1, far=6),
    "small_tiles": View(Kind.TILES, 3, near=2, far=24),
    "tiles": View(Kind.TILES, 5, near=2),
    "large_tiles": View(Kind.TILES, 12, near=4),
}
"""Sizes are in steps: 1 Mb for a mammal, or the bin if that is larger. 0 is a single bin."""


def in_bins(views: Mapping[str, View], bins: np.ndarray, scale: int) -> dict[str, View]:
    """From steps of `scale` bins to bins, less the views that have nothing to see in a genome."""
    sized = {n: View(v.kind, *(max(1, size * scale) for size in v[1:])) for n, v in views.items()}
    return {
        name: view
        for name, view in sized.items()
        if view.kind == Kind.DIAGONAL or view.near < min(view.far, bins.max())
    }


def distance_strata(bins: np.ndarray, scale: int, edges: tuple[int, ...]) -> np.ndarray:
    """The stratum of each distance. The diagonal is one, and the others widen by half octaves."""
    starts = [*range(scale), *(scale * edge for edge in edges)]
    return np.searchsorted(starts, np.arange(max(2, bins.max())), "right") - 1


@dataclass(frozen=True, eq=False)
class Views:
    """How a model turns contacts into pools. Version 2 of the model has no `steps` or `decay`."""

    bins: np.ndarray
    """Of each chromosome."""
    table: Mapping[str, View]
    strata: np.ndarray
    """The stratum of each distance."""
    loadings: np.ndarray
    """Bins by patterns."""
    steps: np.ndarray | None = None
    """Each bin's step, in which a cell's coverage is counted."""
    decay: np.ndarray | None = None
    """The shares of the strata off the diagonal that cells are reweighted to have."""
    decay_limits: np.ndarray | None = None
    """The pseudocount of each stratum, and the greatest weight."""

    def __post_init__(self) -> None:
        """These may come from a store, and the kernels check no bounds."""
        for numbers, length in ((self.strata, self.bins.max()), (self.steps, self.bins.sum())):
            if numbers is not None and (
                len(numbers) < length or numbers[0] or not np.isin(np.diff(numbers), (0, 1)).all()
            ):
                raise ValueError("their strata or steps are for other bins")
        if any(min(view[1:]) < 1 or max(view[1:]) >= 2**30 for view in self.table.values()):
            raise ValueError("a view has an impossible size")

    @classmethod
    def of(cls, pooled: "PooledMap", patterns: int) -> Self:
        bins, scale = pooled.bins, pooled.scale
        steps = -(-bins // scale)
        within = np.concatenate([np.arange(size) // scale for size in bins])
        numbers = (within + np.repeat(np.cumsum(steps) - steps, bins)).astype(np.int32)
        table, loadings = in_bins(VIEWS, bins, scale), np.zeros((bins.sum(), 1), np.float32)
        if pooled.is_deep:
            loadings = pooled.loadings(patterns)
        else:
            table.pop("compartments", None)
        limits = np.array(_DECAY_LIMITS)
        return cls(bins, table, pooled.strata, loadings, numbers, pooled.decay, limits)

    def scores_shared_pattern(self, name: str) -> bool:
        """Whether a view has one more score, for the pattern that all training cells share."""
        return self.steps is not None and self.table[name].kind == Kind.TILES

    @cached_property
    def pools(self) -> dict[str, Tiles | Profile]:
        ones, pools = np.ones((len(self.loadings), 1)), dict[str, Tiles | Profile]()
        for name, (kind, width, near, far) in self.table.items():
            if kind == Kind.DIAGONAL:
                pools[name] = Profile(self.bins, width, 0, 1, ones)
            elif kind == Kind.TILES:
                pools[name] = Tiles(self.bins, width, near, far)
            else:
                columns = self.loadings if kind == Kind.COMPARTMENTS else ones
                pools[name] = Profile(self.bins, width, near, far, columns)
        return pools

    def pooled(self, name: str, contacts: Contacts) -> np.ndarray:
        pools = np.zeros((contacts.cells, self.pools[name].size), np.float32)
        self.pools[name].add(contacts, pools)
        return pools

    def pooled_bins(self, name: str, by_bin: np.ndarray) -> np.ndarray:
        """The same from `Contacts.by_bin`, for a view that shows no pattern. It is faster."""
        diagonal = self.table[name].kind == Kind.DIAGONAL
        # A contact on the diagonal has both of its ends there.
        return self.pools[name].nodes.pooled(2 * by_bin[0] if diagonal else by_bin[1])

    def coverage(self, by_bin: np.ndarray) -> np.ndarray:
        """Cells by steps: the ends of the contacts off the diagonal."""
        assert self.steps is not None
        if self.steps[-1] + 1 == len(self.steps):
            return by_bin[1]
        return np.add.reduceat(by_bin[1], np.flatnonzero(np.diff(self.steps, prepend=-1)), axis=1)

    def decay_weights(self, totals: np.ndarray) -> np.ndarray:
        """Cells by strata: what a contact must count for its cell to have the usual decay curve.

        The pseudocount leaves a shallow cell nearly as it is. Its noise hides the effect of its
        decay curve, and unequal weights would only add to that noise.
        """
        weights = np.ones_like(totals)
        if self.decay is not None and self.decay_limits is not None:
            (prior, most), wanted = self.decay_limits, depth(totals)[:, None] * self.decay
            weights[:, 1:] = np.minimum((wanted + prior) / (totals[:, 1:] + prior), most)
        return weights


def depth(totals: np.ndarray) -> np.ndarray:
    """Contacts off the diagonal, at least one. The diagonal's share says more of the protocol."""
    return np.maximum(totals[:, 1:].sum(axis=1), 1)


def effective_depth(totals: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Kish's effective sample size: unequal weights add noise, as fewer contacts would."""
    return depth(totals * weights) ** 2 / depth(totals * weights**2)


def diagonal_share(totals: np.ndarray) -> np.ndarray:
    """As an angle, whose sampling variance is a quarter of one over the contacts."""
    return np.arctan2(np.sqrt(totals[:, :1]), np.sqrt(depth(totals))[:, None])


def decay(totals: np.ndarray) -> np.ndarray:
    """Roots of the shares by distance, whose sampling noise is the same for common and rare."""
    counts = totals[:, 1:] + 3 / 8
    return np.sqrt(counts / counts.sum(axis=1, keepdims=True))


class PooledMap:
    """The sum of some training cells. Add them all before asking for anything."""

    def __init__(self, bins: np.ndarray) -> None:
        self.bins, self.scale = bins, view_scale(bins.tolist())
        self.strata = distance_strata(bins, self.scale, _STRATA)
        # Row i of the upper triangle, from the diagonal to the chromosome's end, starts here.
        self._lengths = np.repeat(np.cumsum(bins), bins) - np.arange(bins.sum())
        self._starts = np.cumsum(self._lengths) - self._lengths
        self._counts, self._cells = np.zeros(self._lengths.sum()), 0

    def add(self, contacts: Contacts, weights: np.ndarray) -> None:
        contacts.add_to_map(self._counts, self._starts, weights)
        self._cells += contacts.cells

    @property
    def counts(self) -> np.ndarray:
        """The upper triangle, row by row."""
        return self._counts

    @property
    def is_deep(self) -> bool:
        """Whether its eigenvectors show compartments, and not the contacts of single cells."""
        pixels = np.square(self.bins / self.scale).sum() / 2
        contacts = depth(self.observed.by_distance(self.strata))[0]
        return self._cells >= _DEEP_CELLS and contacts >= _DEEP_CONTACTS * pixels

    @cached_property
    def observed(self) -> Contacts:
        return self.as_cell(self._counts)

    def as_cell(self, counts: np.ndarray) -> Contacts:
        """Any upper triangle of these bins, as the contacts of one cell."""
        bin1 = np.repeat(np.arange(len(self._starts), dtype=np.int32), self._lengths)
        shifts = (np.arange(len(self._starts)) - self._starts).astype(np.int32)
        bin2 = np.arange(len(bin1), dtype=np.int32) + np.repeat(shifts, self._lengths)
        return Contacts(1, np.zeros(len(bin1), np.int32), bin1, bin2, counts.astype(np.float32))

    @cached_property
    def plain(self) -> Contacts:
        """The map that has the same decay curve and coverage, and no pattern."""
        bins, distances = len(self._starts), np.arange(self.bins.max())
        totals, ends = self.observed.by_distance(distances), self.observed.by_bin(bins)[1, 0]
        plain, factors = self.observed, np.ones(bins, np.float32)
        for _ in range(_BALANCING_ROUNDS):
            plain = replace(plain, count=np.repeat(factors, self._lengths) * factors[plain.bin2])
            found = np.maximum(plain.by_distance(distances), 1e-30)
            plain = plain.reweighted(distances, totals / found)
            found = plain.by_bin(bins)[1, 0]
            factors *= np.sqrt((ends + _PRIOR_CONTACTS) / (found + _PRIOR_CONTACTS))
        return plain

    @cached_property
    def expected(self) -> Contacts:
        """The map, shrunk towards the plain one where it has few contacts.

        Otherwise each training cell's own contacts would stand out in it, and the held-out cells
        would score unlike new ones.
        """
        observed, plain = (cell.count + _PRIOR_CONTACTS for cell in (self.observed, self.plain))
        return replace(self.plain, count=self.plain.count * observed / plain)

    @cached_property
    def decay(self) -> np.ndarray:
        """The share of each stratum off the diagonal."""
        totals = self.observed.by_distance(self.strata)
        return totals[0, 1:] / depth(totals)

    @cached_property
    def by_stratum(self) -> Contacts:
        """One row for each stratum of distance: where a single contact of it falls, on average."""
        totals = np.maximum(self.expected.by_distance(self.strata), 1e-30)
        shares = self.expected.reweighted(self.strata, 1 / totals)
        stratum = self.strata.astype(np.int32)[shares.bin2 - shares.bin1]
        return replace(shares, cells=totals.shape[1], cell=stratum)

    def chromosomes(self, pixels: Contacts) -> Iterator[np.ndarray]:
        """Each chromosome's upper triangle off the diagonal in one of these maps, in steps."""
        _, bin1, bin2, count = pixels.columns
        ends = np.cumsum(self.bins)
        for start, end in zip(ends - self.bins, ends, strict=True):
            part, size = (
                slice(*np.searchsorted(bin1, (start, end))),
                -(-(end - start) // self.scale),
            )
            rows, columns = ((bins[part] - start) // self.scale for bins in (bin1, bin2))
            counts = count[part] * (bin1[part] != bin2[part])
            yield np.bincount(rows * size + columns, counts, size**2).reshape(size, size)

    def loadings(self, patterns: int) -> np.ndarray:
        """Bins by patterns, found at the scale of the views."""
        return np.concatenate(
            [
                compartment_loadings(matrix, patterns)[np.arange(size) // self.scale]
                for size, matrix in zip(self.bins, self.chromosomes(self.observed), strict=True)
            ]
        )
