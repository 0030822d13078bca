"""Reading the planned cells in tasks: to commit them as one run, or to restore damaged ones."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from hiczarr.dataset.batches import batch_cells
from hiczarr.dataset.names import announce_files, file_names, require_few
from hiczarr.errors import InputError
from hiczarr.execution.job import Job
from hiczarr.formats.contacts.checks import NO_HASH, SKETCH
from hiczarr.formats.contacts.options import Target
from hiczarr.formats.contacts.rows import Reason
from hiczarr.schema.ingest import Barcodes, BatchCells, IngestParameters, SkippedFiles, Sources
from hiczarr.schema.store import Recipe, Run, Summary, digest_of
from hiczarr.steps.ingest import filters
from hiczarr.steps.ingest.cell_files import CellFiles, Outcome, Put, StoredCell, store_cells
from hiczarr.steps.ingest.libraries import LibraryFiles, store_library
from hiczarr.steps.ingest.plan import Holdings, Unit, copies_refusal
from hiczarr.steps.ingest.selection import Selection
from hiczarr.steps.ingest.survey import BadFile, refusal
from hiczarr.store.draft import Draft
from hiczarr.store.store import Store
from hiczarr.text import counted, listed

logger = logging.getLogger(__name__)

Item = list[CellFiles] | LibraryFiles
"""What one task reads."""

_BLOCK_CELLS, _BLOCK_BYTES = 64, 2**25
_CELL_MEMORY, _LIBRARY_MEMORY = 250 * 10**6, 450 * 10**6
_NAMED_FILES = 20


class NothingNewError(InputError):
    """Every barcode that was chosen is a cell of the store already, or every new file is bad."""


class OvertakenError(InputError):
    """Someone else stored some of these very cells meanwhile."""


def make_batch(
    job: Job,
    units: list[Unit],
    bad: list[BadFile],
    parameters: IngestParameters,
    target: Target,
    selection: Selection,
    accept: Callable[[list[str]], None],
    unrecorded: Summary,
) -> Run:
    """`accept` sees the new cells' names before they are committed, and may refuse them.

    `bad` holds the files that were found bad so far. Those that turn out so are added to it.
    `unrecorded` has the options that are no parameters, for a report's list of commands.
    """
    cells: list[StoredCell] = []

    def build(draft: Draft) -> Summary:
        announce_files(sum(not unit.barcoded for unit in units), "The ingest")
        outcomes: list[Outcome] = job.fill(
            draft,
            partial(_store, target),
            _items(units, parameters, selection),
            label="Reading contacts",
            memory=_memory(units),
            returns=Outcome,
        )
        cells.extend(cell for outcome in outcomes for cell in outcome.cells)
        failed = {unit: why for outcome in outcomes for unit, why in outcome.bad.items()}
        bad.extend(BadFile(units[u].sources[i].shown, why) for u, (i, why) in failed.items())
        if bad and not (parameters.skip_bad_files and (cells or job.store.runs("ingest"))):
            raise refusal(bad, others=bool(cells or job.store.runs("ingest")))
        _require_distinct(cells, units)
        if not parameters.allow_copies and (pairs := sorted(set(_copies(outcomes, units)))):
            raise copies_refusal([(units[one].shown, units[two].shown) for one, two in pairs])
        check(job.store)
        accept([cell.name for cell in cells])

        good = [number for number in range(len(units)) if number not in failed]
        sources, files = _sources([units[number] for number in good])
        files_of = dict(zip(good, files, strict=True))
        draft.write_document(_batch_cells(cells))
        draft.write_document(
            sources.model_copy(update={"of_cell": [files_of[c.unit] for c in cells]})
        )
        draft.write_document(target.filters)
        draft.write_array("distances/counts", np.array([c.distance_counts() for c in cells]))
        draft.write_array("distances/precision", np.array([c.precision for c in cells], np.int64))
        found = [outcome.library for outcome in outcomes if outcome.library]
        if libraries := [x.model_copy(update={"file": files_of[x.file][0]}) for x in found]:
            draft.write_document(Barcodes(libraries=libraries))
        if bad:
            draft.write_document(_skipped(bad))
        _report_oddities(outcomes, cells, target)
        contacts = sum(cell.measures.contacts for cell in cells)
        summary: Summary = {"cells": len(cells), "contacts": contacts, "files": len(sources.names)}
        return summary | {k: v for k, v in (("skipped", len(bad)), ("options", unrecorded)) if v}

    def check(store: Store) -> None:
        filters.require_same(target.filters, store)
        held, replace = Holdings.of(store), parameters.replace
        pairs = ((cell.name, units[cell.unit]) for cell in cells)
        if sum(held.has(name, unit.origin, unit.shown, replace=replace) for name, unit in pairs):
            raise OvertakenError("Another ingest stored some of these cells meanwhile.")

    digests = _digests(units, target, selection)
    if bad:
        digests["(skipped)"] = digest_of(_skipped(bad).model_dump())
    if parameters.replace:  # So that a return to an earlier file is a new run, not the old reused.
        digests["(after)"] = digest_of([run.id for run in job.store.runs("ingest")])
    return job.make(Recipe.of(parameters, digests=digests), build, resumable=True, check=check)


def restore_cells(
    job: Job,
    damaged: list[tuple[Unit, list[str]]],
    held: Holdings,
    target: Target,
    library: str | None,
) -> None:
    """Write the `.cool` files of these stored cells again, from the files that they came from."""
    store, items, singles = job.store, list[Item](), []

    def stored(name: str) -> tuple[str, tuple[int, int, int]]:
        run, row = held.rows[name]
        cells = batch_cells(store.read(run))
        return f"{run.id}/{cells.files[row]}", (
            cells.contacts[row],
            cells.cis[row],
            cells.short_range[row],
        )

    for number, (unit, names) in enumerate(damaged):
        files = {name: stored(name)[0] for name in names}
        if unit.barcoded:
            every = Selection(None, 1, None)
            items.append(
                LibraryFiles(
                    number, unit.name, unit.prefix(library), unit.sources, every, only=files
                )
            )
        else:
            singles.append(CellFiles(number, unit.name, files[unit.name], unit.sources))
    items += [singles[start : start + 8] for start in range(0, len(singles), 8)]
    missing, memory = (
        {name for _, names in damaged for name in names},
        _memory([u for u, _ in damaged]),
    )
    for outcome, contents in job.stream(
        partial(_reread, target), items, label="Restoring cells", memory=memory
    ):
        by_run: dict[str, dict[str, bytes]] = {}
        for cell in outcome.cells:
            if cell.measures[:3] == stored(cell.name)[1]:
                run_id, _, file = cell.file.partition("/")
                by_run.setdefault(run_id, {})[file] = contents[cell.file]
                missing.remove(cell.name)
        for run_id, restored in by_run.items():
            store.restore_files(store.resolve(run_id), restored)
    if missing:
        raise InputError(
            f"{counted(len(missing), 'damaged cell')} cannot be restored, since the files now read "
            f"differently than when they were stored: {listed(sorted(missing))}. Restore them from "
            "a copy with `hiczarr verify --restore-from`, or ingest the files into a new store."
        )


def _store(target: Target, part: Draft, item: Item) -> Outcome:
    return _read(target, part.write_file, item)


def _reread(target: Target, item: Item) -> tuple[Outcome, dict[str, bytes]]:
    contents: dict[str, bytes] = {}
    return _read(target, contents.__setitem__, item), contents


def _read(target: Target, put: Put, item: Item) -> Outcome:
    if isinstance(item, LibraryFiles):
        return store_library(target, put, item)
    return store_cells(target, put, item)


def _memory(units: list[Unit]) -> int:
    return _LIBRARY_MEMORY if any(unit.barcoded for unit in units) else _CELL_MEMORY


def _digests(units: list[Unit], target: Target, selection: Selection) -> dict[str, str]:
    sources, files_of = _sources(units)
    planned = [[u.name, files, sorted(u.known)] for u, files in zip(units, files_of, strict=True)]
    few = dict(zip(sources.names, sources.sha256, strict=True))
    return (few if len(sources.names) == len(few) <= _NAMED_FILES else {}) | {
        "(files)": digest_of([sources.model_dump(), planned, selection.digest]),
        "(genome)": digest_of([[c.name, c.length] for c in target.genome.chromosomes]),
    }


def _sources(units: list[Unit]) -> tuple[Sources, list[list[int]]]:
    """The distinct files, and each unit's among them."""
    numbers: dict[tuple[str, int, str, str, str], int] = {}
    files_of = []
    for unit in units:
        keys = [
            (_storable(file.input.path.name), file.size, file.sha256, source.format, reading)
            for file, source, reading in zip(unit.files, unit.sources, unit.readings, strict=True)
        ]
        files_of.append([numbers.setdefault(key, len(numbers)) for key in keys])
    columns = zip(Sources.model_fields, (*zip(*numbers, strict=True), ()), strict=True)
    return Sources.model_validate(dict(columns)), files_of


def _storable(text: str) -> str:
    return text.encode(errors="replace").decode()


def _skipped(bad: list[BadFile]) -> SkippedFiles:
    """A store records no paths."""
    named = [(Path(shown).name, why.replace(shown, Path(shown).name)) for shown, why in bad]
    names, reasons = (
        [_storable(text) for text in column] for column in zip(*sorted(named), strict=True)
    )
    return SkippedFiles(names=names, reasons=reasons)


def _items(units: list[Unit], parameters: IngestParameters, selection: Selection) -> list[Item]:
    """The tasks: a library each, and then blocks of cells. They follow from the inputs alone."""
    items: list[Item] = []
    singles = []
    for index, unit in enumerate(units):
        if unit.barcoded:
            prefix = unit.prefix(parameters.library)
            items.append(
                LibraryFiles(index, unit.name, prefix, unit.sources, selection, unit.known)
            )
        else:
            singles.append((index, unit))
    limit = min(_BLOCK_CELLS, max(8, len(singles) // 8))
    block: list[CellFiles] = []
    size = 0
    for (index, unit), file in zip(singles, file_names([u.name for _, u in singles]), strict=True):
        block.append(CellFiles(index, unit.name, file, unit.sources))
        size += sum(surveyed.size // len(surveyed.sources) for surveyed in unit.files)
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


def _copies(outcomes: list[Outcome], units: list[Unit]) -> Iterator[tuple[int, int]]:
    """Pairs of units from different files that hold the same contacts."""
    first: dict[str, StoredCell] = {}
    for cell in (cell for outcome in outcomes for cell in outcome.cells):
        other = first.setdefault(cell.digest, cell)
        if (
            other is not cell
            and units[other.unit].sources[0].path != units[cell.unit].sources[0].path
        ):
            # Nearly empty wells agree by chance, and reads are compared exactly below.
            least = 20 if cell.precision == other.precision == 1 else 3
            if cell.pixels >= (2 if units[other.unit].origin == units[cell.unit].origin else least):
                yield min(other.unit, cell.unit), max(other.unit, cell.unit)
    yield from _sharing_reads({u: s for outcome in outcomes for u, s in outcome.sketches.items()})


def _sharing_reads(sketches: dict[int, list[int]]) -> Iterator[tuple[int, int]]:
    """Pairs in which one has most of the other's reads, as their lowest hashes show (MinHash)."""
    hashes = np.array([value for sketch in sketches.values() for value in sketch], np.int64)
    owners = np.repeat(list(sketches), [len(sketch) for sketch in sketches.values()])
    order = np.argsort(hashes, kind="stable")
    neighbours = np.flatnonzero(np.diff(hashes[order]) == 0)
    for one, two in set(
        zip(*(owners[order[neighbours + i]].tolist() for i in (0, 1)), strict=True)
    ):
        both = sketches[one], sketches[two]
        limit = min(sketch[-1] if len(sketch) == SKETCH else NO_HASH for sketch in both)
        sets = [{value for value in sketch if value <= limit} for sketch in both]
        fewer, more = sorted(map(len, sets))
        # A few reads of a deep cell are often found under another barcode, and two prove nothing.
        if len(sets[0] & sets[1]) >= 0.8 * fewer and (fewer >= 4 or 2 * fewer >= max(more, 6)):
            yield min(one, two), max(one, two)


def _batch_cells(cells: list[StoredCell]) -> BatchCells:
    found = {why for cell in cells for why in cell.rows_dropped}
    reasons = [reason.words for reason in Reason if reason.words in found]
    return BatchCells(
        names=[cell.name for cell in cells],
        files=[cell.file for cell in cells],
        contacts=[cell.measures.contacts for cell in cells],
        cis=[cell.measures.cis for cell in cells],
        short_range=[cell.measures.short_range for cell in cells],
        empty=[cell.measures.empty for cell in cells],
        rows_read=[cell.rows_kept + sum(cell.rows_dropped.values()) for cell in cells],
        rows_kept=[cell.rows_kept for cell in cells],
        rows_dropped={why: [cell.rows_dropped.get(why, 0) for cell in cells] for why in reasons},
    )


def _report_oddities(outcomes: list[Outcome], cells: list[StoredCell], target: Target) -> None:
    if unknown := sorted({name for outcome in outcomes for name in outcome.unknown}):
        names = ", ".join(unknown[:8])
        logger.warning(
            "Rows on %s are dropped: %s has no such chromosome.", names, target.genome.name
        )
    if empty := [repr(cell.name) for cell in cells if not cell.measures.contacts]:
        logger.warning(
            "There are no contacts in %s: %s.", counted(len(empty), "cell"), listed(empty)
        )
    reasons = Counter(why for cell in cells for why in cell.rows_dropped)
    if mirrored := reasons[Reason.MIRRORED.words]:
        logger.info(
            "Contacts are mirrored in %s, so the lower triangle is dropped.",
            counted(mirrored, "cell"),
        )
    if added := sum(outcome.both_triangles for outcome in outcomes):
        logger.info(
            "The two triangles are unequal in %s, so both are added.", counted(added, "cell")
        )
