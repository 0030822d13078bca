"""Which features a group of cells has more of than the other cells, whatever their depths.

A feature (a pixel, or a bin) belongs to a stratum. Its *rate* in a group is its count over the
count of its whole stratum, the *exposure*. Thinning a cell scales both alike, so depth moves no
rate. Cells, not contacts, are the replicates: the noise is measured from cell to cell.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special

from hiczarr.genome import Genome


@dataclass(frozen=True)
class Tally:
    """Sums over a group's cells, which add up across blocks of cells.

    With y a cell's weighted count of a feature and e that of the feature's stratum, `features`
    holds the sums of y, y², ye and (y > 0), and `strata` those of e, e² and (e > 0).
    """

    features: np.ndarray
    strata: np.ndarray
    cells: int

    @classmethod
    def of(cls, cells: Iterable[tuple[np.ndarray, np.ndarray]], stratum: np.ndarray) -> Self:
        """Add up cells, each given as distinct features and their weighted counts."""
        features, strata = np.zeros((4, len(stratum))), np.zeros((3, stratum.max() + 1))
        number = 0
        for feature, count in cells:
            of_feature = stratum[feature]
            exposure = np.bincount(of_feature, count, strata.shape[1])
            terms = (count, count * count, count * exposure[of_feature], np.ones(len(count)))
            for sums, term in zip(features, terms, strict=True):
                np.add.at(sums, feature, term)
            strata += (exposure, exposure * exposure, exposure > 0)
            number += 1
        return cls(features, strata, number)

    @property
    def detected(self) -> np.ndarray:
        """How many cells have each feature."""
        return self.features[3]

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.features + other.features, self.strata + other.strata, self.cells + other.cells
        )

    def __sub__(self, other: Self) -> Self:
        # Rounding must not leave a sum of counts below zero.
        features = np.maximum(self.features - other.features, 0)
        strata = np.maximum(self.strata - other.strata, 0)
        return type(self)(features, strata, self.cells - other.cells)


@dataclass(frozen=True)
class Enrichment:
    log2_fold: np.ndarray
    p: np.ndarray
    """One-sided: the chance of so large an excess if the group were like the rest."""


def enrichment(group: Tally, rest: Tally, stratum: np.ndarray) -> Enrichment:
    """Test every feature. It must pass two tests, each of which covers the other's blind spot.

    A quasi-Poisson likelihood ratio is sound for sparse counts, but trusts one odd cell. Welch's
    test discounts that cell, but takes a run of zeros for certainty.
    """
    y1, y0 = group.features[0], rest.features[0]
    e1, e0 = group.strata[0, stratum], rest.strata[0, stratum]
    # Half a contact, shared out by exposure, keeps the fold finite and pulls it towards none.
    prior = 0.5 / np.maximum(np.minimum(e1, e0), 1)
    seen = np.minimum(group.strata[2], rest.strata[2])[stratum] > 1
    log2_fold, p = np.zeros(len(stratum)), np.ones(len(stratum))
    up = np.flatnonzero(seen & (y1 * e0 > y0 * e1))
    y1, y0, e1, e0, prior = y1[up], y0[up], e1[up], e0[up], prior[up]
    log2_fold[up] = np.log2((y1 / e1 + prior) / (y0 / e0 + prior))

    scatter1, n1 = _scatter(group, up, stratum)
    scatter0, n0 = _scatter(rest, up, stratum)
    rate = (y1 + y0) / (e1 + e0)
    deviance = 2 * (special.rel_entr(y1, rate * e1) + special.rel_entr(y0, rate * e0))
    dispersion = np.maximum((scatter1 + scatter0) / (y1 + y0), 1)
    poisson = special.ndtr(-np.sqrt(np.maximum(deviance, 0) / dispersion))

    variance1, variance0 = scatter1 / e1**2 + 1e-30, scatter0 / e0**2 + 1e-30
    variance = variance1 + variance0
    freedom = variance**2 / (variance1**2 / (n1 - 1) + variance0**2 / (n0 - 1))
    welch = special.stdtr(freedom, (y0 / e0 - y1 / e1) / np.sqrt(variance))
    p[up] = np.maximum(poisson, welch)
    return Enrichment(log2_fold, p)


def false_discovery_rates(p: np.ndarray) -> np.ndarray:
    """Benjamini and Hochberg's adjustment. scipy.stats has it too, but takes a second to load."""
    order = np.argsort(p)[::-1]
    rates = np.empty(len(p))
    rates[order] = np.minimum.accumulate(p[order] * len(p) / np.arange(len(p), 0, -1))
    return rates


def _scatter(
    tally: Tally, chosen: np.ndarray, stratum: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The unbiased sum of (y - rate e)², and the number of equally deep cells that it is worth."""
    y, yy, ye, _ = tally.features[:, chosen]
    e, ee, _ = tally.strata[:, stratum[chosen]]
    rate, cells = y / e, np.maximum(e * e / ee, 1 + 1e-9)
    return np.maximum(yy - 2 * rate * ye + rate * rate * ee, 0) * cells / (cells - 1), cells


class Features:
    """A genome's cis pixels off the diagonal, and then its bins, each with a stratum.

    A pixel is compared with those of its chromosome at about its distance, so that distance decay
    and whole-chromosome gains mark no pixel. A bin is compared with all bins.
    """

    def __init__(self, genome: Genome, resolution: int, reach: int | None) -> None:
        offsets = np.array(genome.offsets(resolution))
        self.chromosome = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
        bins = np.arange(offsets[-1])
        featured = np.isin([c.name for c in genome.chromosomes], [c.name for c in genome.featured])
        self._end = np.where(featured, offsets[1:], 0)[self.chromosome]
        self._reach = np.clip(self._end - bins - 1, 0, reach)
        self._first = np.concatenate(([0], np.cumsum(self._reach)))
        self.pixels = int(self._first[-1])

    def __len__(self) -> int:
        return self.pixels + len(self.chromosome)

    @cached_property
    def stratum(self) -> np.ndarray:
        bin1, bin2 = self.bins_of(np.arange(self.pixels))
        # Eight bands to each doubling of distance, which leaves short distances a band each.
        band = np.rint(8 * np.log2(bin2 - bin1)).astype(np.intp)
        of_pixels = 1 + self.chromosome[bin1] * (band.max(initial=0) + 1) + band
        return np.concatenate((of_pixels, np.zeros(len(self.chromosome), np.intp)))

    def bins_of(self, pixel: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        bin1 = np.searchsorted(self._first, pixel, side="right") - 1
        return bin1, bin1 + 1 + pixel - self._first[bin1]

    def of_cell(
        self, bin1: np.ndarray, bin2: np.ndarray, count: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The features that a cell's pixels touch, and the count of each."""
        count = np.where(bin2 < self._end.take(bin1), count, 0)
        distance = bin2 - bin1
        inside = (distance > 0) & (distance <= self._reach.take(bin1)) & (count > 0)
        pixel = (self._first.take(bin1) + distance - 1)[inside]
        ends = sum(np.bincount(bins, count, len(self._end)) for bins in (bin1, bin2))
        covered = np.flatnonzero(ends)
        return (
            np.concatenate((pixel, self.pixels + covered)),
            np.concatenate((count[inside], np.asarray(ends)[covered])),
        )
