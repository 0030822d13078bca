"""The views of a cell, and the pooled map that tells them what to expect."""

from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from hiczarr.numerics.compartments import compartment_loadings
from hiczarr.numerics.pools import Contacts, Profile, Tiles
from hiczarr.schema.classify import view_scale

ANY = 2**20
_STRATA = (1, 2, 3, 4, 6, 8, 11, 16, 23, 32, 45, 64, 91, 128)

_ROUNDING = 1e-9


@dataclass(frozen=True)
class View:
    """Sizes are in steps: 1 Mb for a mammal, or the bin if that is larger. 0 is a single bin."""

    kind: Literal["diagonal", "coverage", "compartments", "tiles"]
    width: int
    near: int = 0
    far: int = ANY

    def counted(self, strata: int) -> np.ndarray:
        """The strata whose contacts its pools are shares of: the diagonal, or all the others."""
        return (np.arange(strata) == 0) == (self.kind == "diagonal")


VIEWS = {
    "diagonal": View("diagonal", 0),
    "broad_diagonal": View("diagonal", 8),
    "coverage": View("coverage", 3),
    "compartments": View("compartments", 2, near=2),
    "fine_pixels": View("tiles", 0, far=1),
    "pixels": View("tiles", 1, near=1, far=8),
    "small_tiles": View("tiles", 2, near=4, far=32),
    "tiles": View("tiles", 4, near=2),
    "large_tiles": View("tiles", 12, near=4),
}


class Views:
    """Every view that a genome's bins leave something to see in."""

    def __init__(self, bins: np.ndarray, loadings: np.ndarray) -> None:
        scale = view_scale(bins.tolist())
        self.loadings, self.strata = loadings, distance_strata(bins)
        self.pools: dict[str, Tiles | Profile] = {}
        ones = np.ones((len(loadings), 1))
        for name, view in VIEWS.items():
            width, near, far = (max(1, size * scale) for size in (view.width, view.near, view.far))
            if view.kind == "diagonal":
                self.pools[name] = Profile(bins, width, 0, 1, ones)
            elif near >= min(far, bins.max()):
                continue
            elif view.kind == "tiles":
                self.pools[name] = Tiles(bins, width, near, far)
            else:
                columns = loadings if view.kind == "compartments" else ones
                self.pools[name] = Profile(bins, width, near, far, columns)

    def pooled(self, name: str, contacts: Contacts) -> np.ndarray:
        pools = np.zeros((contacts.cells, self.pools[name].size), np.float32)
        self.pools[name].add(contacts, pools)
        return pools


def distance_strata(bins: np.ndarray) -> np.ndarray:
    """The stratum of each distance. The diagonal is one, and the others widen by half octaves."""
    scale = view_scale(bins.tolist())
    edges = [*range(scale), *(scale * edge for edge in _STRATA)]
    return np.searchsorted(edges, np.arange(max(2, bins.max())), "right") - 1


def depth(totals: np.ndarray) -> np.ndarray:
    """Contacts off the diagonal, at least one. The diagonal's share says more of the protocol."""
    return np.maximum(totals[:, 1:].sum(axis=1), 1)


def diagonal_share(totals: np.ndarray) -> np.ndarray:
    """As an angle, whose sampling variance is a quarter of one over the contacts."""
    return np.arctan2(np.sqrt(totals[:, :1]), np.sqrt(depth(totals))[:, None])


def decay(totals: np.ndarray) -> np.ndarray:
    """Roots of the shares by distance, whose sampling noise is the same for common and rare."""
    counts = totals[:, 1:] + 3 / 8
    return np.sqrt(counts / counts.sum(axis=1, keepdims=True))


class PooledMap:
    def __init__(self, bins: np.ndarray) -> None:
        self._bins, self._strata = bins, distance_strata(bins)
        # Row i of the upper triangle, from the diagonal to the chromosome's end, starts here.
        lengths = np.repeat(np.cumsum(bins), bins) - np.arange(bins.sum())
        self._starts = np.cumsum(lengths) - lengths
        self._counts = np.zeros(lengths.sum())

    def add(self, contacts: Contacts, sign: int = 1) -> np.ndarray:
        """Gives the cells' depths. None counts for more than the median one."""
        depths = depth(contacts.by_distance(self._strata))
        weights = sign * np.minimum(1, np.median(depths) / depths)
        pixels = self._starts[contacts.bin1] + (contacts.bin2 - contacts.bin1)
        np.add.at(self._counts, pixels, contacts.count * weights[contacts.cell])
        return depths

    def without(self, blocks: Iterable[Contacts]) -> Self:
        """As if these blocks had not been added."""
        rest = deepcopy(self)
        for contacts in blocks:
            rest.add(contacts, -1)
        return rest

    def by_stratum(self) -> Contacts:
        """One row for each stratum of distance: where a single contact of it falls, on average."""
        bin1, bin2, count = self._pixels()
        stratum = self._strata[bin2 - bin1].astype(np.int32)
        shares = count / np.bincount(stratum, count)[stratum]
        return Contacts(int(self._strata[-1]) + 1, stratum, bin1, bin2, shares.astype(np.float32))

    def loadings(self, patterns: int) -> np.ndarray:
        """Bins by patterns, found at the scale of the views."""
        scale, ends = view_scale(self._bins.tolist()), np.cumsum(self._bins)
        bin1, bin2, count = self._pixels()
        parts = []
        for start, end in zip(ends - self._bins, ends, strict=True):
            own, step = slice(*np.searchsorted(bin1, (start, end))), np.arange(end - start) // scale
            matrix = np.zeros((step[-1] + 1,) * 2)
            np.add.at(matrix, (step[bin1[own] - start], step[bin2[own] - start]), count[own])
            parts.append(compartment_loadings(matrix, patterns)[step])
        return np.concatenate(parts)

    def _pixels(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        pixels = np.flatnonzero(self._counts > _ROUNDING)
        bin1 = np.searchsorted(self._starts, pixels, "right") - 1
        bin2 = bin1 + pixels - self._starts[bin1]
        return bin1.astype(np.int32), bin2.astype(np.int32), self._counts[pixels]
