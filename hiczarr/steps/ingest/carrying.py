"""What goes to another store with some cells, and what must not: for merging and for `copy`."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from hiczarr.dataset.batches import Batch, batches_of, rows_among, whole
from hiczarr.dataset.cells import Cells
from hiczarr.dataset.conditions import Condition
from hiczarr.dataset.labelling import PREDICTION_COLUMN
from hiczarr.dataset.names import file_names
from hiczarr.schema.cells import TableChange, TableParameters
from hiczarr.schema.ingest import Barcodes, BatchCells, Sources
from hiczarr.schema.store import Origin, Recipe, Record, Run, Uses, digest_of
from hiczarr.store.chunks import Grid, array_metadata
from hiczarr.store.location import METADATA
from hiczarr.store.reader import RunData
from hiczarr.store.revision import Piece, Revision
from hiczarr.store.store import Store

_SHARED = "shared/"
"""The group of a per-cell run whose arrays have no row for each cell."""
_SPARSE = "nonzero"
"""Beside an imputation's `bits`: for each block of cells, a value for each bit that is set."""


class RemovedColumns:
    """The columns that were removed from a store's table, or that a copy is told to leave out."""

    def __init__(self, store: Store, drop: Sequence[str] = (), *, none: bool = False) -> None:
        self._store = store
        self.until: dict[str, float] = {}
        """By column, the record that last removed it. Values that came later are not private."""
        for record, run in [] if none else self._changes:
            self.until |= dict.fromkeys(run.parameters(TableParameters).removed, record.number)
        self.until |= dict.fromkeys(drop, float("inf"))

    def __bool__(self) -> bool:
        return bool(self.until)

    def hides(self, column: str, record: Record) -> bool:
        return record.number < self.until.get(column, 0)

    def seen_by(self, record: Record, recipe: Recipe) -> list[str]:
        """Those that a run read, or chose its cells by."""
        uses = recipe.uses or Uses(batches=())
        columns = {*uses.columns, *chosen_by(uses), *self.predicted_for(record, uses)}
        return sorted(column for column in columns if self.hides(column, record))

    def predicted_for(self, record: Record, uses: Uses) -> set[str]:
        """The labels that a run may have seen through a model's predictions of them."""
        if not any(map(PREDICTION_COLUMN.fullmatch, [*uses.columns, *chosen_by(uses)])):
            return set()
        earlier = (entry.entry for entry in self._store.records[: record.number - 1])
        models = (run for run in earlier if isinstance(run, Run) and run.step == "classify")
        labels = (run.recipe.parameters.get(k) for run in models for k in ("label", "sublabel"))
        return {label for label in labels if isinstance(label, str)}

    @cached_property
    def values(self) -> set[str]:
        return {
            value
            for record, run in (self._changes if self else ())
            for column, values in self._store.read(run).document(TableChange).values.items()
            if self.hides(column, record)
            for value in values.values()
            if value
        }

    def origin(self, origin: Origin) -> Origin:
        """Without its command, if that may show one of the columns."""
        command = "\n".join(origin.command or ()).casefold()
        shown = command and any(word in command for word in self._words)
        return without_command(origin) if shown else origin

    @cached_property
    def _words(self) -> set[str]:
        return {word.casefold() for word in (*self.until, *self.values)}

    @cached_property
    def _changes(self) -> list[tuple[Record, Run]]:
        records = ((self._store.made(run.id), run) for run in self._store.runs("table"))
        return [(record, run) for record, run in records if record]


def without_command(origin: Origin) -> Origin:
    return origin.model_copy(update={"command": None})


def without_words(text: str, words: Collection[str]) -> str:
    folded = text.casefold()
    for word in sorted((w for w in words if w.casefold() in folded), key=lambda w: (-len(w), w)):
        text = re.sub(rf"(?i)(?<![\w.,]){re.escape(word)}(?!\w|[.,]\d)", "…", text)
    return text


def chosen_by(uses: Uses) -> list[str]:
    conditions = map(Condition.parse, uses.subset.where if uses.subset else ())
    return [condition.column for condition in conditions if condition]


def carried_exclusions(
    store: Store, cells: Cells, names: Mapping[str, str], drop: Sequence[str] = ()
) -> dict[str, str]:
    """Those of the copied cells. A reason may name other cells, or values that stay behind."""
    stored = {name: why for name, why in cells.excluded.items() if name in names}
    if not stored:
        return {}
    everyone, removed = Cells.of(whole(store)), RemovedColumns(store, drop)
    private = {*removed.until, *removed.values, *everyone.names} - set(names.values())
    for column in everyone.columns:
        private |= set(filter(None, everyone.column(column))) - set(cells.column(column))
    plain = {why: without_words(why, private) for why in set(stored.values())}
    return dict(sorted((names[name], plain[why]) for name, why in stored.items()))


def carried_batch(
    store: Store, batch: Batch, renamed: Mapping[str, str], *, anonymous: bool = False
) -> Revision:
    """The chosen cells of one ingest, with no trace of its others.

    If `anonymous`, the names of files and libraries go too, since they show the old names.
    """
    data, revision = store.read(batch.run), Revision.of(store, batch.run)
    stored, sources = data.document(BatchCells), data.document(Sources)
    names = [renamed.get(name, name) for name in batch.cells.names]
    files = batch.cells.files if names == batch.cells.names else file_names(names)
    cools = [revision.pieces[file] for file in batch.cells.files]
    for file in stored.files:
        del revision.pieces[file]
    _take_rows(revision, data, batch.kept, batch.size)
    revision.pieces.update(zip(files, cools, strict=True))
    revision.put(batch.cells.model_copy(update={"names": names, "files": files}))

    kept = _sources_of(sources, batch.kept)
    if anonymous:
        kept = kept.model_copy(update={"names": [f"file {n + 1}" for n in range(len(kept.names))]})
    revision.put(kept)
    if anonymous or len(batch.kept) < batch.size:
        revision.remove(Barcodes.key)  # A library's ledger counts all its barcodes.
    recipe, gone = revision.recipe, set(sources.names) - set(kept.names)
    digests = {name: digest for name, digest in recipe.digests.items() if name not in gone}
    if (names, kept) != (stored.names, sources):
        digests["(files)"] = digest_of([kept.model_dump(), names, [cool.file for cool in cools]])
    parameters = recipe.parameters | ({"library": None} if anonymous else {})
    revision.recipe = recipe.but(parameters=parameters, inputs={}, digests=digests)
    contacts = sum(batch.cells.contacts)
    revision.summary = {"cells": len(names), "contacts": contacts, "files": len(kept.names)}
    return revision


def _sources_of(sources: Sources, rows: np.ndarray) -> Sources:
    """Only the files of these cells."""
    of_cell = [sources.of_cell[row] for row in rows]
    numbers = {old: new for new, old in enumerate(sorted({n for files in of_cell for n in files}))}
    columns = {
        name: [values[old] for old in numbers]
        for name, values in sources
        if isinstance(values, list) and len(values) == len(sources.names)
    }
    of_cell = [[numbers[old] for old in files] for files in of_cell]
    return sources.model_copy(update=columns | {"of_cell": of_cell})


def carried_results(store: Store, batches: Mapping[str, Batch]) -> Iterator[tuple[Run, Revision]]:
    """The chosen cells' part of each result in which a cell's rows depend on that cell alone.

    `batches` has the chosen cells of each ingest, by the id that they have in the other store.
    """
    new_ids = {batch.run.id: run_id for run_id, batch in batches.items()}
    for run in store.runs():
        uses, inputs = run.recipe.uses, run.recipe.inputs
        wanted = [new_ids[old] for old in inputs.get("cells", ()) if old in new_ids]
        # A subset's run says which cells it has. One that was fitted has read their quality too.
        if not wanted or len(inputs) > 1 or (uses and uses.qc) or run.recipe.is_newer:
            continue
        held = batches_of(store, uses) if uses else [_all_of(store, i) for i in inputs["cells"]]
        rows = rows_among([batches[run_id] for run_id in wanted], held)
        if rows.min() < 0:
            continue
        revision = Revision.of(store, run)
        revision.edit_documents(partial(_recounted, len(rows)))
        _take_rows(revision, store.read(run), rows, sum(len(batch.kept) for batch in held))
        revision.recipe = run.recipe.but(inputs={"cells": tuple(wanted)}, uses=None)
        revision.summary = _recounted(len(rows), run.summary)
        yield run, revision


def _all_of(store: Store, run_id: str) -> Batch:
    return batches_of(store, Uses(batches=(run_id,)))[0]


def _recounted(count: int, fields: dict[str, Any]) -> dict[str, Any]:
    """A summary, or a layout that says how many cells a run and a chunk have."""
    limited = [name for name in ("cells", "block") if isinstance(fields.get(name), int)]
    return fields | {name: min(fields[name], count) for name in limited}


def _take_rows(revision: Revision, data: RunData, kept: np.ndarray, size: int) -> None:
    """Cut each array down to the chosen cells. Its chunks are made when they are read."""
    if len(kept) == size:
        return
    arrays = [name for name in data.array_names() if not name.startswith(_SHARED)]
    revision.remove(*arrays)
    for name in arrays:
        if _SPARSE in name.split("/")[-2:-1]:
            continue
        old = data.grid(name)
        if old.shape[:1] != (size,):
            raise data.location.damaged(f"{data.path}/{name}", "has no row for each cell")
        row = old.shape[1:]
        step = max(1, old.chunk_bytes // max(1, old.dtype.itemsize * int(np.prod(row))))
        blocks = np.split(kept, range(step, len(kept), step))
        metadata = array_metadata((len(kept), *row), (step, *row), old.dtype, old.compressed)
        revision.pieces[f"{name}/{METADATA}"], grid = Piece.of(metadata), Grid.declared(metadata)
        for (key, _, _), rows in zip(grid.cover(0, len(kept)), blocks, strict=False):
            revision.pieces[f"{name}/{key}"] = Piece(partial(_chunk, data, name, grid, rows))
        group = name.removesuffix("bits") + _SPARSE
        if name.endswith("/bits") and data.has(group):
            for number, rows in enumerate(blocks):
                revision.pieces.update(_sparse_block(data, name, group, number, rows))


def _by_chunk(data: RunData, name: str, rows: np.ndarray) -> Iterator[tuple[int, Any, Any]]:
    """Each stored block of rows that holds some of these: its number, its values and which."""
    step = data.grid(name).chunk[0]
    for number in np.unique(rows // step).tolist():
        values = data.load(name, slice(number * step, (number + 1) * step))
        yield number, values, rows[rows // step == number] % step


def _chunk(data: RunData, name: str, grid: Grid, rows: np.ndarray) -> bytes:
    parts = [values[wanted] for _, values, wanted in _by_chunk(data, name, rows)]
    return bytes(grid.encode(np.concatenate(parts)))


def _sparse_block(
    data: RunData, bits: str, group: str, number: int, rows: np.ndarray
) -> Iterator[tuple[str, Piece]]:
    old = data.grid(f"{group}/0")
    metadata = array_metadata(
        (len(_sparse_values(data, bits, group, rows)),), None, old.dtype, old.compressed
    )
    grid = Grid.declared(metadata)
    yield f"{group}/{number}/{METADATA}", Piece.of(metadata)
    for key, _, among in grid.cover(0, grid.shape[0]):
        read = partial(_sparse_chunk, data, bits, group, rows, grid, among[0])
        yield f"{group}/{number}/{key}", Piece(read)


def _sparse_values(data: RunData, bits: str, group: str, rows: np.ndarray) -> np.ndarray:
    parts = []
    for number, packed, wanted in _by_chunk(data, bits, rows):
        counts = np.bitwise_count(packed).sum(axis=1, dtype=np.intp)
        chosen = np.isin(np.arange(len(packed)), wanted)
        parts.append(data.load(f"{group}/{number}")[np.repeat(chosen, counts)])
    return np.concatenate(parts)


def _sparse_chunk(
    data: RunData, bits: str, group: str, rows: np.ndarray, grid: Grid, part: slice
) -> bytes:
    return bytes(grid.encode(_sparse_values(data, bits, group, rows)[part]))
