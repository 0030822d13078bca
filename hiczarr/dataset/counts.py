"""The raw counts of a store's cells: by cell, by chromosome, or on another genome's bins."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from hiczarr.dataset.batches import Batch, batch_cells, batches_of, no_cells, stored_rows
from hiczarr.dataset.rows import ALL, Rows, row_numbers
from hiczarr.errors import DamageError
from hiczarr.formats.pixels import Pixels
from hiczarr.genome import Genome
from hiczarr.schema.impute import coarser_resolution, read_size
from hiczarr.store.reader import RunData
from hiczarr.store.store import Store

if TYPE_CHECKING:
    from hiczarr.numerics.pools import Contacts


@dataclass(frozen=True, eq=False)
class CisCounts:
    """The cells' upper triangles, one after another, each sorted by `bin1` and then `bin2`."""

    bins: int
    starts: np.ndarray
    """Where each cell's pixels start, then where the last cell's end."""
    bin1: np.ndarray
    bin2: np.ndarray
    count: np.ndarray

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, cells: slice) -> CisCounts:
        first, last, _ = cells.indices(len(self))
        return self._take(self.starts[first : last + 1], slice(*self.starts[[first, last]]))

    @property
    def cell(self) -> np.ndarray:
        """The cell that each pixel belongs to."""
        return np.repeat(np.arange(len(self)), np.diff(self.starts))

    def where(self, kept: np.ndarray) -> CisCounts:
        """Only the pixels for which `kept` is true."""
        if kept.all():
            return self
        pixels = np.flatnonzero(kept)
        return self._take(np.searchsorted(pixels, self.starts), pixels)

    def _take(self, starts: np.ndarray, pixels: slice | np.ndarray) -> CisCounts:
        columns = (column[pixels] for column in (self.bin1, self.bin2, self.count))
        return CisCounts(self.bins, starts - starts[0], *columns)


@dataclass(frozen=True, eq=False)
class Counts:
    """Reads `.cool` files on demand. Small and picklable, for tasks to carry."""

    genome: Genome
    stored_resolution: int
    resolution: int
    batches: tuple[RunData, ...]
    sizes: tuple[int, ...]
    rows: np.ndarray
    """Each cell's row among all that the batches hold."""

    @classmethod
    def of(
        cls, store: Store, resolution: int | str | None = None, batches: Sequence[Batch] = ()
    ) -> Self:
        """The cells of a store or a view, in its order; or only those of some batches."""
        wanted = coarser_resolution(read_size(resolution), store.resolution)
        batches = batches or batches_of(store)
        if not batches:
            raise no_cells(store)
        files, sizes = zip(*((store.read(b.run), b.size) for b in batches), strict=True)
        return cls(store.genome, store.resolution, wanted, files, sizes, stored_rows(batches))

    def __len__(self) -> int:
        return len(self.rows)

    def pixels(self, rows: Rows = ALL) -> Iterator[Pixels]:
        """Each cell's pixels in genome-wide bins, those between chromosomes included."""
        from hiczarr.formats.cool import decode

        bins, starts = self.genome.offsets(self.stored_resolution)[-1], np.cumsum((0, *self.sizes))
        numbers = self.rows[row_numbers(rows, len(self))]
        for row, batch in zip(numbers, np.searchsorted(starts, numbers, "right") - 1, strict=True):
            data = self.batches[batch]
            name = batch_cells(data).files[row - starts[batch]]
            image = data.file(name)
            try:
                pixels = decode(image, bins)
            except DamageError as error:
                raise DamageError(f"{data.path}/{name} in {data.location}: {error}") from None
            yield pixels.coarsen(self.genome, self.stored_resolution, self.resolution)

    def cis(self, rows: Rows = ALL) -> dict[str, CisCounts]:
        """The contacts within each chromosome that features come from."""
        offsets = np.array(self.genome.offsets(self.resolution), np.int32)
        ends = np.repeat(offsets[1:], np.diff(offsets))
        cells, cuts = [], []
        for pixels in self.pixels(rows):
            columns = np.stack((pixels.bin1, pixels.bin2, pixels.count))
            inside = pixels.bin2 < ends.take(pixels.bin1)
            cells.append(columns if inside.all() else columns.compress(inside, axis=1))
            cuts.append(np.searchsorted(cells[-1][0], offsets).tolist())
        found, featured = {}, set(self.genome.featured)
        for c, chromosome in enumerate(self.genome.chromosomes):
            if chromosome in featured:
                parts = [
                    cell[:, cut[c] : cut[c + 1]] for cell, cut in zip(cells, cuts, strict=True)
                ]
                starts = np.cumsum([0, *(part.shape[1] for part in parts)])
                joined = np.concatenate([np.empty((3, 0), np.int32), *parts], axis=1)
                joined[:2] -= offsets[c]
                found[chromosome.name] = CisCounts(
                    chromosome.bins(self.resolution), starts, *joined
                )
        return found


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
    thinning: tuple[np.ndarray, int] | None = None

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

    def thinned(self, shares: np.ndarray, seed: int) -> Self:
        """Only this share of each cell's contacts, and the same ones at every reading."""
        return replace(self, thinning=(shares, seed))

    def read(self, rows: np.ndarray) -> Contacts:
        from hiczarr.numerics.pools import Contacts

        cells = [(np.empty(0, np.int32),) * 3]
        for pixels in self.counts.pixels(rows):
            kept = pixels.bin2 <= self.reach.take(pixels.bin1)
            cells.append((pixels.bin1[kept], pixels.bin2[kept], pixels.count[kept]))
        cell = np.repeat(np.arange(len(rows), dtype=np.int32), [len(own[0]) for own in cells[1:]])
        bin1, bin2, count = map(np.concatenate, zip(*cells, strict=True))
        bin1, bin2 = self.targets.take(bin1), self.targets.take(bin2)
        contacts = Contacts(len(rows), cell, bin1, bin2, count.astype(np.float32))
        if self.thinning is None:
            return contacts
        shares, seed = self.thinning
        return contacts.thinned(shares[rows], rows + (seed << 31))
