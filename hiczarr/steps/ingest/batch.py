"""Reading the planned cells in tasks, and committing them as one run."""

import logging
from collections import Counter
from collections.abc import Callable
from functools import partial

from hiczarr.dataset.names import file_names, require_few
from hiczarr.errors import InputError
from hiczarr.execution.job import Job
from hiczarr.formats.contacts.ledger import Reason
from hiczarr.formats.contacts.options import Target
from hiczarr.schema.ingest import Barcodes, BatchCells, IngestParameters, Sources
from hiczarr.schema.store import Recipe, Run, Summary, digest_of
from hiczarr.steps.ingest.cell_files import CellFiles, Outcome, StoredCell, store_cells
from hiczarr.steps.ingest.libraries import LibraryFile, store_library
from hiczarr.steps.ingest.plan import Holdings, Unit
from hiczarr.steps.ingest.selection import Selection
from hiczarr.store.draft import Draft
from hiczarr.store.store import Store
from hiczarr.text import counted, listed

logger = logging.getLogger(__name__)

_BLOCK_CELLS, _BLOCK_BYTES = 64, 2**25
_CELL_MEMORY, _LIBRARY_MEMORY = 250 * 10**6, 400 * 10**6
_NAMED_FILES = 20


class NothingNewError(InputError):
    """Every barcode that was chosen is a cell of the store already."""


class OvertakenError(InputError):
    """Someone else stored some of these very cells meanwhile."""


def make_batch(
    job: Job,
    units: list[Unit],
    parameters: IngestParameters,
    target: Target,
    selection: Selection,
    accept: Callable[[list[str]], None],
) -> Run:
    """`accept` sees the new cells' names before they are committed, and may refuse them."""
    sources, files_of = _sources(units)
    planned = [[u.name, own, sorted(u.known)] for u, own in zip(units, files_of, strict=True)]
    few = dict(zip(sources.names, sources.sha256, strict=True))
    digests = (few if len(sources.names) == len(few) <= _NAMED_FILES else {}) | {
        "(files)": digest_of([sources.model_dump(), planned, selection.digest]),
        "(genome)": digest_of([[c.name, c.length] for c in target.genome.chromosomes]),
    }
    cells: list[StoredCell] = []

    def build(draft: Draft) -> Summary:
        items = _items(units, parameters, selection)
        barcoded = any(unit.barcoded for unit in units)
        outcomes: list[Outcome] = job.fill(
            draft,
            partial(_store, target),
            items,
            label="Reading contacts",
            memory=_LIBRARY_MEMORY if barcoded else _CELL_MEMORY,
            returns=Outcome,
        )
        cells.extend(cell for outcome in outcomes for cell in outcome.cells)
        _require_distinct(cells, units)
        check(job.store)
        accept([cell.name for cell in cells])
        draft.write_document(_batch_cells(cells))
        draft.write_document(
            sources.model_copy(update={"of_cell": [files_of[c.unit] for c in cells]})
        )
        found = [outcome.library for outcome in outcomes if outcome.library]
        if libraries := [x.model_copy(update={"file": files_of[x.file][0]}) for x in found]:
            draft.write_document(Barcodes(libraries=libraries))
        _tell_of_oddities(outcomes, cells, target)
        contacts = sum(cell.contacts for cell in cells)
        return {"cells": len(cells), "contacts": contacts, "files": len(sources.names)}

    def check(store: Store) -> None:
        held = Holdings.of(store)
        if sum(held.has(c.name, units[c.unit].origin, units[c.unit].shown) for c in cells):
            raise OvertakenError("Another ingest stored some of these cells meanwhile.")

    return job.make(Recipe.of(parameters, digests=digests), build, resumable=True, check=check)


def _store(target: Target, part: Draft, item: list[CellFiles] | LibraryFile) -> Outcome:
    if isinstance(item, LibraryFile):
        return store_library(target, part, item)
    return store_cells(target, part, item)


def _sources(units: list[Unit]) -> tuple[Sources, list[list[int]]]:
    """The distinct files, and each unit's among them."""
    places: dict[tuple[str, int, str, str, str], int] = {}
    files_of = []
    for unit in units:
        keys = [
            (
                file.input.path.name.encode(errors="replace").decode(),
                file.size,
                digest,
                s.format,
                how,
            )
            for file, s, (digest, how) in zip(unit.files, unit.sources, unit.origin, strict=True)
        ]
        files_of.append([places.setdefault(key, len(places)) for key in keys])
    columns = zip(Sources.model_fields, (*zip(*places, strict=True), ()), strict=True)
    return Sources.model_validate(dict(columns)), files_of


def _items(
    units: list[Unit], parameters: IngestParameters, selection: Selection
) -> list[list[CellFiles] | LibraryFile]:
    """The tasks: a library each, and then blocks of cells. They follow from the inputs alone."""
    items: list[list[CellFiles] | LibraryFile] = []
    singles = []
    for index, unit in enumerate(units):
        if unit.barcoded:
            prefix = unit.prefix(parameters.library)
            items.append(
                LibraryFile(index, unit.name, prefix, unit.sources[0], selection, unit.known)
            )
        else:
            singles.append((index, unit))
    limit = min(_BLOCK_CELLS, max(8, len(singles) // 8))
    block: list[CellFiles] = []
    size = 0
    for (index, unit), file in zip(singles, file_names([u.name for _, u in singles]), strict=True):
        block.append(CellFiles(index, unit.name, file, unit.sources))
        size += sum(own.size // len(own.sources) for own in unit.files)
        if len(block) == limit or size >= _BLOCK_BYTES:
            items.append(block)
            block, size = [], 0
    return [*items, block] if block else items


def _require_distinct(cells: list[StoredCell], units: list[Unit]) -> None:
    if not cells:
        raise NothingNewError("The store has every chosen barcode already.")
    require_few(len(cells), "Give the libraries in batches.")
    first: dict[str, StoredCell] = {}
    for cell in cells:
        if (other := first.setdefault(cell.name, cell)) is not cell:
            raise InputError(
                f"{units[other.unit].shown} and {units[cell.unit].shown} both hold a cell "
                f"{cell.name!r}. Ingest them one by one, each with its own --library."
            )


def _batch_cells(cells: list[StoredCell]) -> BatchCells:
    reasons = [r.words for r in Reason if any(r.words in cell.rows_dropped for cell in cells)]
    return BatchCells(
        names=[cell.name for cell in cells],
        files=[cell.file for cell in cells],
        contacts=[cell.contacts for cell in cells],
        cis=[cell.cis for cell in cells],
        short_range=[cell.short_range for cell in cells],
        empty=[cell.empty for cell in cells],
        rows_read=[cell.rows_kept + sum(cell.rows_dropped.values()) for cell in cells],
        rows_kept=[cell.rows_kept for cell in cells],
        rows_dropped={why: [cell.rows_dropped.get(why, 0) for cell in cells] for why in reasons},
    )


def _tell_of_oddities(outcomes: list[Outcome], cells: list[StoredCell], target: Target) -> None:
    if unknown := sorted({name for outcome in outcomes for name in outcome.unknown}):
        names = ", ".join(unknown[:8])
        logger.warning(
            "Rows on %s are dropped: %s has no such chromosome.", names, target.genome.name
        )
    if empty := [repr(cell.name) for cell in cells if not cell.contacts]:
        logger.warning(
            "There are no contacts in %s: %s.", counted(len(empty), "cell"), listed(empty)
        )
    reasons = Counter(why for cell in cells for why in cell.rows_dropped)
    if mirrored := reasons[Reason.MIRRORED.words]:
        logger.info(
            "Triangles: mirrored in %s, so the lower is dropped.", counted(mirrored, "cell")
        )
    if added := sum(outcome.both_triangles for outcome in outcomes):
        logger.info("Triangles: unequal in %s, so both are added.", counted(added, "cell"))
