"""Other stores as the input of `ingest`: their cells, ledgers, lineage, labels and results."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import partial
from itertools import count

from hiczarr.dataset.batches import Batch, batch_cells
from hiczarr.dataset.cells import Cells, fitted_columns, rules_in_force
from hiczarr.dataset.edits import record_table, record_values
from hiczarr.dataset.quality import describe_rules, record_rules
from hiczarr.dataset.table import Values, in_stored_spelling, join_table
from hiczarr.errors import HiczarrError, InputError, StoreError
from hiczarr.execution.job import Job
from hiczarr.execution.progress import track
from hiczarr.genome import format_size
from hiczarr.schema.cells import RuleChange, TableParameters
from hiczarr.schema.ingest import BatchCells
from hiczarr.schema.store import Citation, Record, Run, Summary
from hiczarr.steps.ingest import carrying
from hiczarr.steps.ingest.flow import Request, with_ledger
from hiczarr.steps.ingest.merge_plan import (
    Source,
    assign_names,
    common_grid,
    open_sources,
)
from hiczarr.steps.ingest.result import Ingestion
from hiczarr.store.draft import Draft
from hiczarr.store.revision import Revision
from hiczarr.store.store import Store, Where
from hiczarr.store.transfer import copy_files
from hiczarr.text import counted, listed

logger = logging.getLogger(__name__)

_MERGE = "merged stores"
"""What a change to the table names as its source."""


def merge(
    where: Where,
    existing: Store | None,
    request: Request,
    resolution: int | None,
    start: Callable[[Store], AbstractContextManager[Job]],
    dry_run: bool,
) -> Ingestion:
    """Add the cells of other stores. Repeating the call adds only what is missing."""
    _refuse_file_options(request)
    sources, rules, table = open_sources(request.inputs), request.rules, request.table
    genome, resolution = common_grid(sources, existing, request.genome, resolution)
    assign_names(sources, existing)
    new = [source.names[old] for source in sources for old in source.new]
    stored = sum(len(source.cells) for source in sources) - len(new)
    result = Ingestion(None, genome.name, resolution, {}, stored, new)
    joined = table and join_table(table, [*(Cells.of(existing).names if existing else ()), *new])
    _announce(sources, resolution)
    if dry_run:
        return result

    store = existing or Store.create(where, genome, resolution)
    try:
        with start(store) as job:
            runs = _add_cells(job, sources)
            # The column marks the cells that have their labels, so a repeat undoes no later edit.
            store.refresh()
            cells = Cells.of(store)
            column = _source_column(store, cells, sources)
            marks = cells.column(column) if column in cells.columns else [None] * len(cells)
            unmarked = {name for name, mark in zip(cells.names, marks, strict=True) if not mark}
            for source in sources:
                _add_results(job, source, unmarked)
            _add_rules(job, sources, unmarked, told=rules != RuleChange())
            for source in sources:
                _add_labels(job, source, unmarked, column)
            if joined:
                record_table(job, joined, forced=unmarked)
            record_rules(job, rules)
    except BaseException:
        if existing is None:
            with suppress(HiczarrError):
                store.remove_if_unused()
        raise
    parts = [with_ledger(result, store, run) for run in runs]
    return replace(
        result,
        run=runs[-1] if runs else None,
        cells=[name for run in runs for name in batch_cells(store.read(run)).names],
        contacts=sum(part.contacts for part in parts),
        rows_read=sum(part.rows_read for part in parts),
        rows_kept=sum(part.rows_kept for part in parts),
        rows_dropped=_total(part.rows_dropped for part in parts),
        qc_failures=_total(part.qc_failures for part in parts),
    )


def _total(counts: Iterable[dict[str, int]]) -> dict[str, int]:
    return dict(sum(map(Counter, counts), Counter[str]()).most_common())


def _refuse_file_options(request: Request) -> None:
    given = request.parameters.model_dump(exclude={"genome", "resolution"}, exclude_defaults=True)
    files = request.files._asdict() | {"blacklist": request.blacklists, "name": request.name}
    files["file_list"] = files.pop("listing")
    if names := [
        *given,
        *(n for n, file in files.items() if file and n not in ("genome", "cells")),
    ]:
        raise InputError(
            f"--{names[0].replace('_', '-')} is for reading files, and the cells of a store are "
            "merged as they are. Leave it out."
        )


def _announce(sources: list[Source], resolution: int) -> None:
    for source in (source for source in sources if source.new):
        if source.store.resolution != resolution:
            sizes = format_size(source.store.resolution), format_size(resolution)
            logger.info("Coarsening the cells of %s from %s to %s.", source.store.location, *sizes)
        if renamed := [old for old in source.new if source.names[old] != old]:
            logger.warning(
                "%s has %s whose name another cell has, so %r becomes %r, and so on.",
                *(source.store.location, counted(len(renamed), "cell")),
                *(renamed[0], source.names[renamed[0]]),
            )


def _add_cells(job: Job, sources: list[Source]) -> list[Run]:
    """One run for each batch of a source. If another writer takes a name first, plan again."""
    store = job.store
    made: list[Run] = []
    while True:
        seen = len(store.runs("ingest")) - len(made)
        try:
            for source in sources:
                for batch in source.new_batches():
                    made.append(_add_batch(job, source, batch))
            return made
        except (InputError, StoreError):
            store.refresh()
            if len(store.runs("ingest")) - len(made) == seen:
                raise
            common_grid(sources, store, None, None)
            assign_names(sources, store)


def _add_batch(job: Job, source: Source, batch: Batch) -> Run:
    store = job.store
    revision = carrying.carried_batch(source.store, batch, source.names)
    grid = {"genome": store.genome.name, "resolution": store.resolution}
    recipe = revision.recipe.but(
        parameters=revision.recipe.parameters | grid, inputs={"merged": (batch.run.id,)}
    )
    cells = revision.document(BatchCells)

    def build(draft: Draft) -> Summary:
        if (source.store.genome, source.store.resolution) != (store.genome, store.resolution):
            from hiczarr.steps.ingest.rebinning import rebin

            rebin(job, draft, source.store, revision)
        for record in source.store.lineage([batch.run.id]):
            store.record(partial(_citation, store, record), carrying.without_command(record.origin))
        return _write(job, revision, draft)

    def check(store: Store) -> None:
        if not (set(cells.names) - source.replacing).isdisjoint(Cells.of(store).names):
            raise InputError("Another ingest stored some of these cells meanwhile.")
        common_grid([source], store, None, None)

    return job.make(recipe, build, resumable=True, check=check)


def _citation(store: Store, record: Record) -> Citation | None:
    entry = record.entry
    assert isinstance(entry, Run | Citation)
    return None if store.made(entry.id) else Citation.of(entry)


def _add_results(job: Job, source: Source, unmarked: set[str]) -> None:
    """The per-cell results that this store's bins would give too."""
    store, originals = job.store, {batch.run.id: batch for batch in source.cells.batches}
    merged: dict[str, Batch] = {}
    for run in store.runs("ingest"):
        batch = originals.pop(run.recipe.inputs.get("merged", ("",))[0], None)
        names = set(batch_cells(store.read(run)).names)
        if batch and names <= unmarked:
            chosen = [source.names[name] in names for name in batch.cells.names]
            if sum(chosen) == len(names):
                merged[run.id] = replace(batch, kept=batch.kept[chosen])
    if source.store.genome.chromosomes != store.genome.chromosomes:
        return
    for run, revision in carrying.carried_results(source.store, merged):
        size = run.recipe.parameters.get("resolution") or source.store.resolution
        if isinstance(size, int) and size % store.resolution == 0:
            job.make(revision.recipe, partial(_write, job, revision), resumable=True)


def _write(job: Job, revision: Revision, draft: Draft) -> Summary:
    files = {name: piece.file for name, piece in revision.pieces.items() if piece.file}
    size = sum(file.size for file in files.values())
    job.require(disk=size, remedy="Free some, or merge to another disk.")
    pieces = {f"{draft.path}/{name}": revision.pieces[name] for name in files}
    with track("Merging", len(files)) as advance:
        for _ in copy_files(pieces, draft.location, read_back=False):
            advance(1)
    draft.include(files)
    for name in revision.pieces.keys() - files.keys():
        draft.write_file(name, revision.pieces[name].read())
    return revision.summary


def _add_rules(job: Job, sources: list[Source], unmarked: set[str], told: bool) -> None:
    """A new store takes the first one's quality rules, unless it is told others."""
    cells, change = Cells.of(job.store), RuleChange()
    merged = {name for source in sources for name in source.names.values()}
    if not (told or job.store.runs("qc")) and merged & unmarked == set(cells.names):
        change = RuleChange(preset="none", **sources[0].cells.rules.model_dump())
    excluded = {
        cell: why
        for source in sources
        for cell, why in carrying.carried_exclusions(
            source.store, source.cells, source.names
        ).items()
        if cell in unmarked
    }
    record_rules(job, change, excluded)
    rules = rules_in_force(job.store)
    others = [source.label for source in sources if source.new and source.cells.rules != rules]
    if others and not told:
        logger.warning(
            "%s had other quality rules. For all cells now, %s; `hiczarr qc` changes that.",
            *(listed(others), describe_rules(rules)),
        )


def _add_labels(job: Job, source: Source, unmarked: set[str], column: str) -> None:
    """Fill the blanks of the table from a source's, and name that source in `column`."""
    names = [source.names[old] for old in source.cells.names]
    if unmarked.isdisjoint(names):
        return
    cells, fitted = Cells.of(job.store), fitted_columns(source.store)
    if fitted:
        logger.info("The clusters and scores of %s stay behind: make them anew.", source.label)
    skipped = fitted | cells.dropped
    values: Values = {
        name: {
            c: v
            for c, v in zip(names, source.cells.column(name), strict=True)
            if v and c in unmarked
        }
        for name in source.cells.columns
        if name not in skipped
    }
    values = in_stored_spelling(cells, values) if cells.columns else values
    values = {**values, column: {name: source.label for name in names if name in unmarked}}
    blanks = {}
    for name, new in values.items():
        old = (
            dict(zip(cells.names, cells.column(name), strict=True)) if name in cells.columns else {}
        )
        blanks[name] = {cell: value for cell, value in new.items() if not old.get(cell)}
        differing = [
            repr(cell) for cell, value in new.items() if old.get(cell) not in (None, value)
        ]
        if differing and name != column:
            logger.warning(
                "%s has another %r than the store for %s. The store's stands.",
                *(source.label, name, listed(differing)),
            )
    record_values(job, {name: new for name, new in blanks.items() if new}, source=_MERGE)


def _source_column(store: Store, cells: Cells, sources: list[Source]) -> str:
    """`source`, unless that holds something else in one of the stores."""
    merges = [run for run in store.runs("table") if run.summary.get("from") == _MERGE]
    marking = {run.parameters(TableParameters).columns[-1] for run in merges}
    taken = {name for source in sources for name in source.cells.columns}
    taken |= set(cells.columns) - marking
    names = (f"source_{number}" if number > 1 else "source" for number in count(1))
    return next(name for name in names if name not in {other.casefold() for other in taken})
