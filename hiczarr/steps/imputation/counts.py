"""The raw counts of a store's cells, at any multiple of its resolution."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from hiczarr.errors import DamageError, InputError
from hiczarr.formats.pixels import Pixels
from hiczarr.genome import Genome
from hiczarr.numerics.counts import CisCounts
from hiczarr.schema.impute import coarser_resolution, read_size
from hiczarr.schema.ingest import BatchCells
from hiczarr.schema.store import Run
from hiczarr.steps.imputation.rows import ALL, Rows, row_numbers
from hiczarr.store.reader import RunData
from hiczarr.store.store import Store

_BATCHES_KEPT = 512
_parsed: dict[object, list[str]] = {}


@dataclass(frozen=True)
class Counts:
    """Reads `.cool` files on demand. Small and picklable, for tasks to carry."""

    genome: Genome
    stored_resolution: int
    resolution: int
    batches: tuple[RunData, ...]
    sizes: tuple[int, ...]

    @classmethod
    def of(
        cls, store: Store, resolution: int | str | None = None, runs: Sequence[Run] | None = None
    ) -> Self:
        """All cells in the store's order, or only those of some ingest runs."""
        wanted = coarser_resolution(read_size(resolution), store.resolution)
        batches = tuple(map(store.read, ingest_runs(store) if runs is None else runs))
        sizes = tuple(len(_files(batch)) for batch in batches)
        return cls(store.genome, store.resolution, wanted, batches, sizes)

    def __len__(self) -> int:
        return sum(self.sizes)

    def pixels(self, rows: Rows = ALL) -> Iterator[Pixels]:
        """Each cell's pixels in genome-wide bins, those between chromosomes included."""
        from hiczarr.formats.cool import decode

        bins, starts = self.genome.offsets(self.stored_resolution)[-1], np.cumsum((0, *self.sizes))
        numbers = row_numbers(rows, len(self))
        for row, batch in zip(numbers, np.searchsorted(starts, numbers, "right") - 1, strict=True):
            data = self.batches[batch]
            name = _files(data)[row - starts[batch]]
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


def ingest_runs(store: Store) -> list[Run]:
    runs = store.runs("ingest")
    if not runs:
        raise InputError(f"{store.location} holds no cells. `hiczarr ingest` adds them.")
    return runs


def _files(batch: RunData) -> list[str]:
    """Parsed once in a process, since every task needs a few names of a long list."""
    files = _parsed.get(batch.contents)
    if files is None:
        if len(_parsed) >= _BATCHES_KEPT:
            _parsed.clear()
        files = _parsed[batch.contents] = batch.document(BatchCells).files
    return files
