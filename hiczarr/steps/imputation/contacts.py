"""A store's cis contacts, on the bins of a genome that may be another store's."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from hiczarr.genome import Genome
from hiczarr.numerics.pools import Contacts
from hiczarr.steps.imputation.counts import Counts
from hiczarr.store.store import Store


@dataclass(frozen=True)
class ContactSource:
    """Small and picklable, for tasks to carry."""

    counts: Counts
    bins: np.ndarray
    """Of each chromosome that features come from."""
    targets: np.ndarray
    """The genome's bin for each of the store's, or -1."""
    reach: np.ndarray
    """For each of the store's bins, the last that its contacts are kept with."""

    @classmethod
    def of(
        cls,
        store: Store,
        resolution: int | None,
        max_distance: int | None,
        genome: Genome | None = None,
        names: Mapping[str, str] | None = None,
    ) -> Self:
        """`names` has the store's name for each chromosome of another `genome` that it holds."""
        counts, genome = Counts.of(store, resolution), genome or store.genome
        names = {c.name: c.name for c in genome.featured} if names is None else names
        bins = np.array([chromosome.bins(counts.resolution) for chromosome in genome.featured])
        offsets = counts.genome.offsets(counts.resolution)
        firsts = {c.name: offsets[i] for i, c in enumerate(counts.genome.chromosomes)}
        targets, reach = np.full((2, offsets[-1]), -1, np.int32)
        for chromosome, size, end in zip(genome.featured, bins, np.cumsum(bins), strict=True):
            if chromosome.name in names:
                own = firsts[names[chromosome.name]] + np.arange(size)
                farthest = (max_distance or chromosome.length) // counts.resolution
                targets[own] = np.arange(end - size, end)
                reach[own] = np.minimum(own + min(farthest, size), own[-1])
        return cls(counts, bins, targets, reach)

    def read(self, rows: np.ndarray) -> Contacts:
        cells = [(np.empty(0, np.int32),) * 3]
        for pixels in self.counts.pixels(rows):
            kept = pixels.bin2 <= self.reach.take(pixels.bin1)
            cells.append((pixels.bin1[kept], pixels.bin2[kept], pixels.count[kept]))
        cell = np.repeat(np.arange(len(rows), dtype=np.int32), [len(own[0]) for own in cells[1:]])
        bin1, bin2, count = map(np.concatenate, zip(*cells, strict=True))
        bin1, bin2 = self.targets.take(bin1), self.targets.take(bin2)
        return Contacts(len(rows), cell, bin1, bin2, count.astype(np.float32))
