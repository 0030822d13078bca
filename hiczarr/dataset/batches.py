"""Which stored cells a store, a subset of it or one of its runs is about, batch by batch."""

import base64
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from hiczarr.errors import InputError, StoreError
from hiczarr.schema.ingest import BatchCells
from hiczarr.schema.store import Run, Subset, Uses
from hiczarr.store.reader import RunData
from hiczarr.store.store import Store

_BATCHES_KEPT = 1024
_parsed: OrderedDict[object, BatchCells] = OrderedDict()


@dataclass(frozen=True, eq=False)
class Batch:
    """The chosen cells of one ingest."""

    run: Run
    number: int
    """Its place among the store's ingests, from 1."""
    rows: slice
    """Where its cells stand among all the chosen ones."""
    cells: BatchCells
    kept: np.ndarray
    """Their rows in the run, and so in any array that was stored for it."""
    size: int
    """How many cells the run holds, chosen or not."""


class View(Store):
    """A store that seems to hold only some of its cells. All else is shared with the store."""

    __slots__ = ("scope",)
    scope: Uses

    @classmethod
    def of(cls, store: Store, scope: Uses) -> Self:
        view = cls.__new__(cls)
        view.__dict__, view.scope = store.__dict__, Uses(batches=scope.batches, subset=scope.subset)
        return view

    def results(self, step: str) -> list[Run]:
        return [run for run in self.runs(step) if same_subset(run.recipe.uses, self.scope)]


def whole(store: Store) -> Store:
    """The store with all its cells."""
    if not isinstance(store, View):
        return store
    unrestricted = Store.__new__(Store)
    unrestricted.__dict__ = store.__dict__
    return unrestricted


def scope_of(store: Store) -> Uses | None:
    """What `viewed` needs to make the same view again, in another process."""
    return store.scope if isinstance(store, View) else None


def viewed(store: Store, scope: Uses | None) -> Store:
    return View.of(store, scope) if scope and scope.subset else whole(store)


def same_subset(first: Uses | None, second: Uses | None) -> bool:
    """Whether both chose cells by the same conditions, or listed the same cells, or took all."""

    def choice(uses: Uses | None) -> object:
        return uses and uses.subset and (uses.subset.where or (uses.batches, uses.subset.mask))

    return choice(first) == choice(second)


def batches_of(store: Store, uses: Uses | None = None) -> tuple[Batch, ...]:
    """The store's present cells, or those that a run has rows for: none, if they are not here.

    A cell of a later ingest replaces an earlier cell of the same name.
    """
    uses = uses or scope_of(store)
    numbered = {run.id: (number, run) for number, run in enumerate(store.runs("ingest"), 1)}
    ids = uses.batches if uses else tuple(numbered)
    if not numbered.keys() >= set(ids):
        return ()
    stored = [batch_cells(store.read(numbered[run_id][1])) for run_id in ids]
    names = [name for cells in stored for name in cells.names]
    if uses and uses.subset:
        mask = _unpacked(uses.subset.mask, len(names))
    else:
        mask = np.zeros(len(names), bool)
        mask[list(dict(zip(names, range(len(names)), strict=True)).values())] = True
    batches, first, row = [], 0, 0
    for run_id, cells in zip(ids, stored, strict=True):
        (number, run), size = numbered[run_id], len(cells.names)
        kept = np.flatnonzero(mask[first : first + size])
        chosen = cells if len(kept) == size else _only(cells, kept.tolist())
        batches.append(Batch(run, number, slice(row, row + len(kept)), chosen, kept, size))
        first, row = first + size, row + len(kept)
    return tuple(batches)


def subset_of(batches: Sequence[Batch], chosen: np.ndarray, where: Iterable[str] = ()) -> Uses:
    """The record of a choice among these batches' cells. Other batches are no part of it."""
    parts = [replace(batch, kept=batch.kept[chosen[batch.rows]]) for batch in batches]
    return scope_of_batches([batch for batch in parts if len(batch.kept)], where)


def scope_of_batches(batches: Sequence[Batch], where: Iterable[str] = ()) -> Uses:
    mask = np.zeros(sum(batch.size for batch in batches), bool)
    mask[stored_rows(batches)] = True
    subset = Subset(where=tuple(where), mask=base64.b64encode(np.packbits(mask).data).decode())
    return Uses(batches=tuple(batch.run.id for batch in batches), subset=subset)


def stored_rows(batches: Sequence[Batch]) -> np.ndarray:
    """Each chosen cell's row among all that these batches' runs hold."""
    firsts = np.cumsum([0, *(batch.size for batch in batches)])
    return _joined(first + batch.kept for first, batch in zip(firsts, batches, strict=False))


def rows_among(wanted: Sequence[Batch], held: Sequence[Batch]) -> np.ndarray:
    """For each cell of `wanted`, its row among those of `held`, or -1."""
    keys, known = (_joined((b.number << 32) + b.kept for b in side) for side in (wanted, held))
    rows = np.searchsorted(known, keys)
    return np.where(np.append(known, -1)[rows] == keys, rows, -1)


def aligned(values: np.ndarray, rows: np.ndarray, fill: Any) -> np.ndarray:
    """The rows of an array that `rows_among` gave, with `fill` for a cell that it lacks."""
    return np.concatenate([values, np.full((1, *values.shape[1:]), fill, values.dtype)])[rows]


def leads(store: Store, run: Run) -> bool:
    """Whether the cells that a run has rows for are still the store's first."""
    rows = rows_among(batches_of(store, run.recipe.uses), batches_of(store))
    return np.array_equal(rows, np.arange(len(rows)))


def batch_cells(data: RunData) -> BatchCells:
    """Parsed once in a process, since every task needs a few names of a long list."""
    cells = _parsed.get(data.contents)
    if cells is None:
        cells = _parsed[data.contents] = data.document(BatchCells)
        if len(_parsed) > _BATCHES_KEPT:
            _parsed.popitem(last=False)
    return cells


def no_cells(store: Store) -> InputError:
    return InputError(f"{store.location} holds no cells. `hiczarr ingest` adds them.")


def _joined(parts: Iterable[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.empty(0, np.intp), *parts])


def _only(cells: BatchCells, rows: list[int]) -> BatchCells:
    def taken(field: Any) -> Any:
        if isinstance(field, dict):
            return {name: taken(values) for name, values in field.items()}
        per_cell = isinstance(field, list) and len(field) == len(cells.names)
        return [field[row] for row in rows] if per_cell else field

    return cells.model_copy(update={name: taken(field) for name, field in cells})


def _unpacked(mask: str, cells: int) -> np.ndarray:
    packed = np.frombuffer(base64.b64decode(mask), np.uint8)
    if len(packed) != -(-cells // 8):
        raise StoreError("A run names a subset that does not fit the cells of its batches.")
    return np.unpackbits(packed, count=cells).view(bool)
