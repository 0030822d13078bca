"""The contact map of many cells together, which tells the views what to expect."""

from collections.abc import Iterable
from copy import deepcopy
from typing import Self

import numpy as np

from hiczarr.classifiers.multiview.views import depth, distance_strata
from hiczarr.numerics.compartments import compartment_loadings
from hiczarr.numerics.pools import Contacts
from hiczarr.schema.multiview import view_scale

_ROUNDING = 1e-9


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
