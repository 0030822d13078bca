"""Reading imputed matrices back, across all of a store's batches."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import pairwise
from typing import TYPE_CHECKING, Self

import numpy as np

from hiczarr.dataset.batches import Batch, batches_of, rows_among
from hiczarr.dataset.rows import ALL, Rows, row_numbers, split_rows
from hiczarr.errors import InputError, StoreError
from hiczarr.genome import format_size
from hiczarr.schema.impute import ImputedLayout, ImputeParameters
from hiczarr.schema.store import Recipe, Run, Uses
from hiczarr.steps.impute.band import Band
from hiczarr.steps.impute.matrices import band_means, set_bits, walk_values
from hiczarr.steps.impute.plan import bands_of, columns_of, group_names
from hiczarr.store.location import Location
from hiczarr.store.reader import RunData
from hiczarr.store.store import Store

if TYPE_CHECKING:
    import dask.array
    from scipy.sparse import csr_array


def imputed_cells(store: Store, recipe: Recipe) -> tuple[Batch, ...]:
    """The cells that a run of `impute` has rows for: one batch's, or several small batches'."""
    return batches_of(store, recipe.uses or Uses(batches=recipe.inputs["cells"]))


@dataclass(frozen=True, eq=False, repr=False)
class Imputation:
    """The imputed matrices of a store's cells, read on demand. Small and picklable.

    A cell's row is its position in `hiczarr cells`. `rows` is a slice, a list of rows or a mask. A
    chromosome's `Band` says which entry of the matrix each feature is.
    """

    location: Location
    runs: tuple[Run, ...]
    """One for each ingest batch, or for several small ones."""
    parameters: ImputeParameters
    bands: dict[str, Band]
    _cuts: tuple[tuple[int, int], ...]
    """Each run's number of cells, and the number in one of its blocks."""
    _rows: np.ndarray
    """Each cell's row among all that the runs hold."""
    _means: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(cls, store: Store, runs: Sequence[Run]) -> Self:
        each = [run.parameters(ImputeParameters).resolved(store.resolution) for run in runs]
        if len({given.model_copy(update={"bits_only": False}) for given in each}) != 1:
            raise StoreError(f"Runs {', '.join(run.id for run in runs)} are not one imputation.")
        parameters = max(each, key=lambda given: given.bits_only)
        layouts = [store.read(run).document(ImputedLayout) for run in runs]
        for run, layout in zip(runs, layouts, strict=True):
            if -(-layout.cells // layout.block) > len(store.read(run).files):
                raise store.location.damaged(run.path, "claims more cells than its files can hold")
        cuts = tuple((layout.cells, layout.block) for layout in layouts)
        unread = {batch.run.id: batch for batch in batches_of(store)}
        present, rows = set(unread), []
        for first, run, (cells, _) in zip(
            np.cumsum([0, *(n for n, _ in cuts)]), runs, cuts, strict=False
        ):
            ids = run.recipe.inputs["cells"]
            if present.isdisjoint(ids):  # As in a copy that left the counts behind.
                rows.append(first + np.arange(cells))
                continue
            wanted = [unread.pop(id_) for id_ in ids if id_ in unread]
            found = rows_among(wanted, imputed_cells(store, run.recipe))
            rows.append(first + found[found >= 0])
        bands = bands_of(store.genome, parameters)
        return cls(store.location, tuple(runs), parameters, bands, cuts, np.concatenate(rows))

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        method, size = self.parameters.method, format_size(self.parameters.resolution or 1)
        return (
            f"<Imputation: {method} at {size}, {len(self):,} cells, {len(self.bands)} chromosomes>"
        )

    @property
    def run(self) -> Run:
        """The newest batch's run. Where a command takes an imputation, it stands for them all."""
        return self.runs[-1]

    @property
    def has_values(self) -> bool:
        return not self.parameters.bits_only

    @property
    def names(self) -> list[str]:
        store = Store.open(self)
        batches = [batch for run in self.runs for batch in imputed_cells(store, run.recipe)]
        held = [name for batch in batches for name in batch.cells.names]
        return [held[row] for row in self._rows]

    @property
    def blocks(self) -> list[slice]:
        """The rows of each stored chunk. Reading by these reads nothing twice."""
        firsts = [
            start + first
            for start, (cells, block) in zip(self._starts, self._cuts, strict=False)
            for first in range(0, cells, block)
        ]
        edges = np.unique([*np.searchsorted(self._rows, firsts), len(self)]).tolist()
        return [slice(*ends) for ends in pairwise(edges)]

    def bits(self, chromosome: str, rows: Rows = ALL) -> np.ndarray:
        """The binarized matrices as `numpy.packbits` packs them: uint8, cells x `band.width`."""
        return self._read(chromosome, "bits", rows)

    def values(self, chromosome: str, rows: Rows = ALL) -> np.ndarray:
        """The imputed matrices: float32, cells x `band.features`.

        For `bandnorm` they are scaled by means over all cells, so a fit must use `sparse`.
        """
        band = self._band(chromosome)
        self._require_values()
        if self.parameters.walks:
            scale = None if band.symmetric else self._read(chromosome, "scale", rows)
            return walk_values(self._read(chromosome, "triangle", rows), scale, band)
        values = self.sparse(chromosome, rows).toarray()
        if self.parameters.method == "bandnorm":
            if chromosome not in self._means:
                self._means[chromosome] = band_means(self.totals(chromosome))
            row, column = band.feature_bins()
            values *= self._means[chromosome][column - row]
        return values

    def sparse(self, chromosome: str, rows: Rows = ALL) -> csr_array:
        """Cells x features: the counts for `none`, their shares of a diagonal for `bandnorm`."""
        from scipy.sparse import csr_array, vstack

        band = self._band(chromosome)
        self._require_values()
        if self.parameters.walks:
            return csr_array(self.values(chromosome, rows))
        parts, order = [csr_array((0, band.features), dtype=np.float32)], [np.empty(0, np.intp)]
        for batch, positions, local in split_rows(self._stored(rows), self._starts):
            cells, size = self._cuts[batch]
            for block, inner, wanted in split_rows(local, np.arange(0, cells, size)):
                stored = self._sparse_block(chromosome, batch, block)
                whole = np.array_equal(wanted, np.arange(stored.shape[0]))
                parts.append(stored if whole else stored[wanted])
                order.append(positions[inner])
        joined, positions = vstack(parts, format="csr"), np.concatenate(order)
        return joined if (np.diff(positions) > 0).all() else joined[np.argsort(positions)]

    def totals(self, chromosome: str, rows: Rows = ALL) -> np.ndarray:
        """For `bandnorm`, each cell's contacts on each diagonal."""
        return self._read(chromosome, "totals", rows)

    def matrix(self, chromosome: str, cell: int | str) -> np.ndarray:
        """One cell's imputed matrix, bins x bins. The cell is given by name or by row."""
        return self._band(chromosome).matrix(self.values(chromosome, [self._row(cell)])[0])

    def binarized(self, chromosome: str, cell: int | str) -> np.ndarray:
        """One cell's bits as a boolean matrix, bins x bins."""
        band = self._band(chromosome)
        return band.matrix(band.unpack(self.bits(chromosome, [self._row(cell)])[0]))

    def lazy_values(self, chromosome: str) -> dask.array.Array:
        """`values` of all cells, as a Dask array."""
        self._require_values()
        return self._lazy(chromosome, partial(self.values, chromosome), np.float32)

    def lazy_bits(self, chromosome: str) -> dask.array.Array:
        """The bits of all cells, unpacked: a boolean Dask array, cells x features."""
        return self._lazy(chromosome, partial(self._unpacked, chromosome), bool)

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.cumsum([0, *(cells for cells, _ in self._cuts)])

    @cached_property
    def _groups(self) -> dict[str, str]:
        return dict(zip(self.bands, group_names([*self.bands]), strict=True))

    def _data(self, batch: int) -> RunData:
        return RunData(self.location, self.runs[batch].path, self.runs[batch].manifest)

    def _band(self, chromosome: str) -> Band:
        if chromosome not in self.bands:
            raise InputError(f"{chromosome!r} is not imputed. These are: {', '.join(self.bands)}.")
        return self.bands[chromosome]

    def _row(self, cell: int | str) -> int:
        try:
            return self.names.index(cell) if isinstance(cell, str) else range(len(self))[cell]
        except (ValueError, IndexError):
            raise InputError(f"There is no cell {cell!r}; `hiczarr cells` lists them.") from None

    def _require_values(self) -> None:
        if not self.has_values:
            raise InputError("This imputation kept only bits. Impute again without --bits-only.")

    def _stored(self, rows: Rows) -> np.ndarray:
        return self._rows[row_numbers(rows, len(self))]

    def _read(self, chromosome: str, name: str, rows: Rows) -> np.ndarray:
        return self._read_stored(chromosome, name, self._stored(rows))

    def _read_stored(self, chromosome: str, name: str, numbers: np.ndarray) -> np.ndarray:
        columns = columns_of(self._band(chromosome), self.parameters)
        if name not in columns:
            raise InputError(f"The method {self.parameters.method} keeps no {name}.")
        width, dtype = columns[name]
        found: np.ndarray = np.empty((len(numbers), width), dtype)
        for batch, positions, local in split_rows(numbers, self._starts):
            data, key = self._data(batch), f"{self._groups[chromosome]}/{name}"
            grid = data.grid(key)
            # The kernels that these go to check no bounds.
            if (grid.shape, grid.dtype) != ((self._cuts[batch][0], width), dtype):
                raise self.location.damaged(f"{data.path}/{key}", "is not of its run's shape")
            if (np.diff(local) == 1).all():
                part = data.load(key, slice(local[0], local[-1] + 1))
                if len(positions) == len(numbers):
                    return part
                found[positions] = part
                continue
            step = grid.chunk[0]
            for block, inner, wanted in split_rows(local, np.arange(0, grid.shape[0], step)):
                chunk = data.load(key, slice(block * step, (block + 1) * step))
                found[positions[inner]] = chunk[wanted]
        return found

    def _sparse_block(self, chromosome: str, batch: int, block: int) -> csr_array:
        from scipy.sparse import csr_array

        (cells, size), start = self._cuts[batch], self._starts[batch]
        rows = start + np.arange(block * size, min((block + 1) * size, cells))
        starts, features = set_bits(self._read_stored(chromosome, "bits", rows))
        data, key = self._data(batch), f"{self._groups[chromosome]}/nonzero/{block}"
        values, width = data.load(key), self.bands[chromosome].features
        if values.shape != features.shape or features.max(initial=0) >= width:
            raise self.location.damaged(f"{data.path}/{key}", "does not match its bits")
        index = np.int32 if max(width, len(values)) < 2**31 else np.int64
        arrays = (values, features.astype(index), starts.astype(index))
        return csr_array(arrays, shape=(len(starts) - 1, width), dtype=np.float32)

    def _unpacked(self, chromosome: str, rows: Rows) -> np.ndarray:
        return self.bands[chromosome].unpack(self.bits(chromosome, rows))

    def _lazy(
        self, chromosome: str, read: Callable[[slice], np.ndarray], dtype: type
    ) -> dask.array.Array:
        import dask
        import dask.array

        features, reader = self._band(chromosome).features, dask.delayed(read)
        return dask.array.concatenate(
            [
                dask.array.from_delayed(reader(rows), (rows.stop - rows.start, features), dtype)
                for rows in self.blocks
            ]
        )
