"""The inner products of every cell with the basis cells. Those of an earlier run are reused."""

import operator
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from hiczarr.dataset.batches import leads
from hiczarr.execution.job import Job
from hiczarr.schema.embed import ProjectionLayout
from hiczarr.steps.embed.kernel_pca import mirror
from hiczarr.steps.embed.pca.basis import Basis, checked, write_evenly
from hiczarr.steps.embed.pca.features import Features
from hiczarr.store.draft import Draft
from hiczarr.store.reader import RunData
from hiczarr.store.store import Store

BASIS, OTHERS, NORMS = "gram/basis", "gram/others", "gram/norms"
"""Products: among the basis cells, of the other cells with those, and of each cell with itself."""


@dataclass(frozen=True, eq=False)
class Known:
    """The products that a run keeps. Its cells are the store's first."""

    run: RunData | None = None
    cells: int = 0
    basis: np.ndarray | None = None

    @classmethod
    def of(cls, run: RunData) -> Self:
        return cls(run, run.grid(NORMS).shape[0], checked(run, "basis", None))

    @classmethod
    def find(cls, store: Store, features: Features) -> Self:
        """Of the runs on these features, the newest of those that have the most cells."""
        ids = tuple(run.id for run in features.imputation.runs)
        # Products of fractions are rounded by the order of their sums, so they are not reused.
        runs = [] if features.fitted or features.logarithm else store.runs("embed")
        batches = {run.id: run.recipe.inputs.get("imputation", ()) for run in runs}
        for run in sorted(runs, key=lambda run: len(batches[run.id]))[::-1]:
            used, logarithm = batches[run.id], run.recipe.parameters["method"] == "raw-pca"
            alike = used and used == ids[: len(used)] and not logarithm
            if not alike or not store.read(run).has(NORMS):
                continue
            chromosomes = store.read(run).document(ProjectionLayout).bins
            if [*chromosomes] == [*features.bands] and leads(store, run):
                return cls.of(store.read(run))
        return cls()

    def has_column(self, rows: np.ndarray) -> np.ndarray:
        return np.isin(rows, () if self.basis is None else self.basis)

    def fill(self, rows: np.ndarray, columns: np.ndarray, gram: np.ndarray) -> None:
        """Copy in all that is known of these rows' products with these columns."""
        if self.run is None or self.basis is None:
            return
        found, inside = np.flatnonzero(self.has_column(columns)), self.has_column(rows)
        sources, rank = (
            np.searchsorted(self.basis, columns[found]),
            np.searchsorted(self.basis, rows),
        )
        outside = ~inside & (rows < self.cells)
        for name, chosen, numbers in (BASIS, inside, rank), (OTHERS, outside, rows - rank):
            if chosen.any():
                first, last = numbers[chosen][[0, -1]]
                stored = self.run.load(name, slice(first, last + 1))
                picked = stored[_crossed(numbers[chosen] - first, sources)]
                gram[_crossed(np.flatnonzero(chosen), found)] = picked

    def norms(self, rows: np.ndarray) -> np.ndarray:
        """Zero for a cell that is not known."""
        norms, old = np.zeros(len(rows)), rows < self.cells
        if self.run and old.any():
            norms[old] = checked(self.run, NORMS, self.cells)[rows[old]]
        return norms


def basis_gram(job: Job, basis: Basis, known: Known) -> np.ndarray:
    """The basis cells' products with each other."""
    new = np.flatnonzero(~known.has_column(basis.rows))
    fresh = np.zeros((0, len(basis)), np.float32)
    if len(new):
        task, names = partial(_new_products, basis, new), basis.features.by_size
        memory = basis.features.read_bytes(len(basis)) + 24 * len(new) * len(basis)
        fresh = job.reduce(task, operator.add, names, label="Comparing cells", memory=memory)
    if len(new) == len(basis):
        return mirror(fresh)
    gram = np.zeros((len(basis),) * 2, np.float32)
    known.fill(basis.rows, basis.rows, gram)
    gram[new], gram[:, new] = fresh, fresh.T
    return gram


def cross_gram(basis: Basis, known: Known, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """These cells' products with the basis cells, and with themselves."""
    gram, norms = np.zeros((len(rows), len(basis)), np.float32), known.norms(rows)
    known.fill(rows, basis.rows, gram)
    old, new = int((rows < known.cells).sum()), np.flatnonzero(~known.has_column(basis.rows))
    extra = np.zeros((len(new), old), np.float32)
    if old < len(rows) or extra.size:
        for name in basis.features.bands:
            cells = basis.read(name)
            if old < len(rows):
                block = basis.read_like(name, rows[old:])
                block.add_gram(cells, gram[old:])
                norms[old:] += block.norms()
            if extra.size:
                cells.take(new).add_gram(basis.read_like(name, rows[:old]), extra)
    gram[:old, new] = extra.T
    return gram, norms


def store_products(job: Job, draft: Draft, basis: Basis, known: Known, gram: np.ndarray) -> Known:
    """Write every cell's products with the basis cells, for folds and for when cells are added."""
    write_evenly(draft, BASIS, gram)
    norms, blocks = np.empty(len(basis.features)), row_blocks(basis, basis.others)
    norms[basis.rows] = gram.diagonal()
    if blocks:
        chunks = (len(blocks[0]), len(basis))
        draft.create_array(OTHERS, (len(basis.others), len(basis)), chunks, np.float32)
        items = [(number * chunks[0], rows) for number, rows in enumerate(blocks)]
        task, label = partial(_store_block, basis, known), "Comparing cells with landmarks"
        found = job.fill(draft, task, items, label=label, memory=block_bytes(basis))
        norms[basis.others] = np.concatenate(found)
    draft.write_array(NORMS, norms)
    return Known(draft.reader(), len(norms), basis.rows)


def row_blocks(basis: Basis, rows: np.ndarray) -> list[np.ndarray]:
    return [rows[block] for block in basis.features.blocks(len(rows), len(basis))]


def block_bytes(basis: Basis) -> int:
    """The peak of a task that takes one of `row_blocks`."""
    block = min(len(basis.features), basis.features.block_cells(len(basis)))
    return basis.features.read_bytes(len(basis) + block) + 24 * block * len(basis)


def _store_block(
    basis: Basis, known: Known, part: Draft, item: tuple[int, np.ndarray]
) -> np.ndarray:
    first, rows = item
    gram, norms = cross_gram(basis, known, rows)
    part.write_rows(OTHERS, first, gram)
    return norms


def _new_products(basis: Basis, new: np.ndarray, chromosome: str) -> np.ndarray:
    gram, cells = np.zeros((len(new), len(basis)), np.float32), basis.read(chromosome)
    (cells if len(new) == len(basis) else cells.take(new)).add_gram(cells, gram)
    return gram


def _crossed(rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray | slice]:
    """The index of these rows and sorted columns. A slice, where it will do, is far faster."""
    if len(columns) and columns[-1] - columns[0] + 1 == len(columns):
        return rows, slice(columns[0], columns[-1] + 1)
    return rows[:, None], columns
