"""Changing a store's cell table: read a user's table, join it by name, record what differs."""

from __future__ import annotations

import logging
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from hiczarr.dataset.cells import COMPUTED, Cells
from hiczarr.errors import InputError
from hiczarr.execution.job import Job
from hiczarr.formats.cell_matching import examples, match_names, report_absent, without_library
from hiczarr.formats.cell_table import CellTable
from hiczarr.formats.tables import Row, frame_rows, read_rows
from hiczarr.schema.cells import TableChange, TableParameters
from hiczarr.schema.ingest import Barcodes, IngestParameters
from hiczarr.schema.store import Recipe, Run, Summary, digest_of
from hiczarr.store.draft import Draft
from hiczarr.text import counted, listed

if TYPE_CHECKING:
    from pandas import DataFrame


logger = logging.getLogger(__name__)

_MISSING = ("NA", "<NA>", "N/A", "#N/A", "NaN", "nan", "NULL")
"""How R, pandas, spreadsheets and databases write that there is no value."""
_LOOKS_MISSING = re.compile(r"n/?a|null|none|[?.\-–]", re.IGNORECASE)

Values = Mapping[str, Mapping[str, str | None]]
"""By column and then by cell name."""


@dataclass(frozen=True)
class JoinedTable:
    """A table's values under the store's own cell names."""

    source: str
    values: Values
    keep_spellings: bool = False


def read_table(
    table: str | os.PathLike[str] | DataFrame,
    *,
    rename: Mapping[str, str] | None = None,
    missing: Sequence[str] = (),
) -> CellTable:
    """Read a cell table, and refuse all that can be seen to be wrong without the cells."""
    if isinstance(table, str | os.PathLike):
        read = CellTable.parse(read_rows(Path(table).expanduser()), str(table))
    else:
        read = CellTable.parse(frame_rows(table), "the frame")
    rename = rename or {}
    if absent := [old for old in rename if old not in read.headings]:
        raise InputError(
            f"{read.source} has no column {absent[0]!r} to rename; it has "
            f"{examples(read.headings, 20)}."
        )
    headings = [rename.get(heading, heading) for heading in read.headings]
    if len(set(headings)) < len(headings):
        raise InputError(f"--rename would give two columns of {read.source} one name.")
    if not set(headings) - set(COMPUTED):
        raise InputError(
            f"{read.source} has only {examples(headings)}, which hiczarr works out itself. Add the "
            "labels, under another heading."
        )
    blanks = {missing} if isinstance(missing, str) else set(missing)
    if not blanks and isinstance(table, str | os.PathLike):
        blanks = set(_MISSING) & {value for row in read.rows.values() for value in row.fields}
        if blanks:
            logger.warning(
                "%s: reading %s as no value. To keep such values, run `hiczarr cells STORE --cells "
                "TABLE --missing ''`.",
                *(read.source, examples(sorted(blanks))),
            )
    rows = {
        name: Row(line, ["" if value in blanks else value for value in fields])
        for name, (line, fields) in read.rows.items()
    }
    return replace(read, headings=headings, rows=rows)


def join_table(
    table: CellTable,
    names: Sequence[str],
    aliases: Mapping[str, str] | None = None,
    *,
    keep_spellings: bool = False,
) -> JoinedTable:
    """Give each row to its cell. `aliases` are other names for cells, such as their files'."""
    rows = match_names(table, names, aliases or {}, whole=False)
    values = {
        heading: {cell: row.fields[i] or None for cell, row in rows.items()}
        for i, heading in enumerate(table.headings)
        if heading not in COMPUTED
    }
    if skipped := [heading for heading in table.headings if heading in COMPUTED]:
        logger.info(
            "%s: left out %s, which hiczarr works out itself. To keep such a column, --rename it "
            "in `hiczarr cells`.",
            table.source,
            examples(skipped, len(COMPUTED)),
        )
    for heading, column in values.items():
        counts = Counter(filter(None, column.values()))
        for value in filter(_LOOKS_MISSING.fullmatch, counts):
            logger.warning(
                "%s: %r in column %r (%s) is kept as a value like any other. If it means no "
                "value, run `hiczarr cells STORE --cells TABLE --missing '%s'`.",
                *(table.source, value, heading, counted(counts[value], "cell"), value),
            )
    return JoinedTable(Path(table.source).name, values, keep_spellings)


def bare_barcodes(job: Job, names: Sequence[str]) -> dict[str, str]:
    """Cells by their names less the library's. With two, a barcode could be of either."""
    libraries = set()
    for run in job.store.runs("ingest"):
        data = job.store.read(run)
        if data.has(Barcodes.key):
            libraries |= {library.name for library in data.document(Barcodes).libraries}
        else:
            libraries.add(run.parameters(IngestParameters).library or "")
    return dict(without_library(names, *libraries)) if len(libraries) == 1 else {}


def record_table(job: Job, table: JoinedTable | None, *, drop: Sequence[str] = ()) -> Run | None:
    """Remove the columns in `drop`, then apply a user's table."""
    if table is None:
        return record_values(job, {}, source="cells", drop=drop)
    cells, values = Cells.of(job.store), table.values
    if not table.keep_spellings:
        values = _under_stored_headings(values, [c for c in cells.columns if c not in drop])
    stored = {name: {} if name in drop else _stored(cells, name) for name in values}
    known = {cell for name in values for cell, old in stored[name].items() if old}
    if values:  # A correction need not list the cells that have their values already.
        report_absent(table.source, cells.names, known.union(*values.values()))
    if not table.keep_spellings:
        values = {name: _one_spelling(name, new, stored[name]) for name, new in values.items()}
    return record_values(job, values, source=table.source, drop=drop)


def record_column(
    job: Job, name: str, values: Iterable[object | None], *, source: Run
) -> Run | None:
    """Make a run's result a column. There is one value, or None, for each of the store's cells."""
    if not name.strip() or name in COMPUTED:
        raise InputError(f"{name!r} cannot name a column of the cell table; choose another.")
    # Cells that someone has ingested meanwhile come last, and get no value.
    pairs = zip(Cells.of(job.store).names, values, strict=False)
    column = {cell: None if value is None else str(value) for cell, value in pairs}
    return record_values(job, {name: column}, source=source)


def record_values(
    job: Job, values: Values, *, source: str | Run, drop: Sequence[str] = ()
) -> Run | None:
    """Record the values that differ from the table's, so that two writers undo nothing."""
    job.store.refresh()
    cells = Cells.of(job.store)
    for name in drop:
        cells.column(name)
    changed = {}
    for name, new in values.items():
        old = {} if name in drop else _stored(cells, name)
        differing = {cell: new[cell] for cell in sorted(new) if new[cell] != old.get(cell)}
        if differing or not old:
            changed[name] = differing
    if not changed and not drop:
        logger.info("The cell table has these values already.")
        return None
    change = TableChange(removed=list(drop), values=changed)
    parameters = TableParameters(
        source=source.step if isinstance(source, Run) else source,
        columns=tuple(changed),
        removed=tuple(drop),
    )
    # Naming the change before makes a return to older values a new run, not an old one reused.
    inputs = {"previous": job.store.runs("table")[-1:]}
    inputs["values"] = [source] if isinstance(source, Run) else []
    recipe = Recipe.of(
        parameters,
        inputs={role: runs for role, runs in inputs.items() if runs},
        digests={"change": digest_of(change.model_dump())},
    )

    def build(draft: Draft) -> Summary:
        draft.write_document(change)
        touched = {cell for column in changed.values() for cell in column}
        return {"cells": len(touched), "values": sum(map(len, changed.values()))}

    return job.make(recipe, build)


def _stored(cells: Cells, name: str) -> dict[str, str | None]:
    return dict(zip(cells.names, cells.column(name), strict=True)) if name in cells.columns else {}


def _under_stored_headings(values: Values, columns: Sequence[str]) -> Values:
    """A correction headed `Label` is one of `label`, which would otherwise stay as it was."""
    free = {_plain(column): column for column in columns if column not in values}
    headed = {}
    for heading, column in values.items():
        name = heading if heading in columns else free.pop(_plain(heading), heading)
        if name != heading:
            logger.warning("Reading the column %r as the store's %r.", heading, name)
        headed[name] = column
    return headed


def _one_spelling(
    column: str, new: Mapping[str, str | None], stored: Mapping[str, str | None]
) -> dict[str, str | None]:
    """Spell alike the values that differ only in case or spacing.

    The spelling of cells that the new table leaves alone wins, and otherwise the commonest.
    """
    staying = Counter(value for cell, value in stored.items() if value and cell not in new)
    arriving = Counter(filter(None, new.values()))
    chosen: dict[str, str] = {}
    for value, _ in (*staying.most_common(), *arriving.most_common()):
        chosen.setdefault(_plain(value), value)
    respelled = {v: chosen[_plain(v)] for v in arriving if v not in staying}
    if merged := [f"{old!r} as {now!r}" for old, now in respelled.items() if old != now]:
        logger.warning(
            "Column %r has values that differ only in case or spacing; reading %s. To keep them "
            "apart, run `hiczarr cells STORE --cells TABLE --keep-spellings`.",
            *(column, listed(merged)),
        )
    return {cell: value and respelled.get(value, value) for cell, value in new.items()}


def _plain(value: str) -> str:
    return "".join(unicodedata.normalize("NFKC", value).casefold().split())
