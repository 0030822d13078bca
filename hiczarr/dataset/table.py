"""A user's cell table: reading it, joining it to the cells by name, and matching its spelling."""

from __future__ import annotations

import logging
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from hiczarr.dataset.cells import COMPUTED, Cells
from hiczarr.dataset.labelling import PREDICTION_COLUMN
from hiczarr.errors import InputError
from hiczarr.execution.job import Job
from hiczarr.formats.cell_matching import (
    examples,
    keyed,
    match_names,
    without_library,
)
from hiczarr.formats.cell_table import CellTable
from hiczarr.formats.tables import Row, frame_rows, read_rows
from hiczarr.schema.ingest import Barcodes, IngestParameters
from hiczarr.schema.store import digest_of
from hiczarr.text import counted, folded, listed

if TYPE_CHECKING:
    from pandas import DataFrame


logger = logging.getLogger(__name__)

_MISSING = ("NA", "<NA>", "N/A", "#N/A", "NaN", "nan", "NULL")
"""How R, pandas, spreadsheets and databases write that there is no value."""
_LOOKS_MISSING = re.compile(r"n/?a|null|none|[?.\-–]", re.IGNORECASE)


Values = Mapping[str, Mapping[str, str | None]]
"""By column and then by cell name."""

VERSION = "table_version"
"""The column of an exported table that says what the store's table was at the time."""
READER = "table_reader"
"""In a frame's `attrs`, what a path is to a file: it tells this frame from anyone else's."""


@dataclass(frozen=True)
class JoinedTable:
    """A table's values under the store's own cell names."""

    source: str
    values: Values
    keep_spellings: bool = False
    file: str | None = None
    versions: Mapping[str, str] = field(default_factory=dict)
    """By cell, the version of the store's table that its row was exported from."""


def read_table(
    table: str | os.PathLike[str] | DataFrame,
    *,
    rename: Mapping[str, str] | None = None,
    missing: Sequence[str] = (),
) -> CellTable:
    """Read a cell table, and refuse all that can be seen to be wrong without the cells."""
    if isinstance(table, str | os.PathLike):
        read = CellTable.parse(read_rows(Path(table).expanduser()), str(table))
        path = os.fsencode(Path(table).expanduser().resolve())
        read = replace(read, file=digest_of([os.getuid(), path.hex()]))
    else:
        if VERSION in table.attrs and VERSION not in table:
            table = table.assign(**{VERSION: table.attrs[VERSION]})
        read = CellTable.parse(frame_rows(table), "the frame")
        read = replace(read, file=table.attrs.get(READER))
    rename = rename or {}
    if absent := [old for old in rename if old not in read.headings]:
        raise InputError(
            f"{read.source} has no column {absent[0]!r} to rename; it has "
            f"{examples(read.headings, 20)}."
        )
    headings = [rename.get(heading, heading) for heading in read.headings]
    if len(set(headings)) < len(headings):
        raise InputError(f"--rename would give two columns of {read.source} one name.")
    if not set(headings) - {*COMPUTED, VERSION}:
        raise InputError(
            f"{read.source} has only {examples(headings)}, which hiczarr works out itself. Add the "
            "labels, under another heading."
        )
    blanks = {missing} if isinstance(missing, str) else set(missing)
    if not blanks and isinstance(table, str | os.PathLike):
        blanks = set(_MISSING) & {value for _, row in read.rows for value in row.fields}
        if blanks:
            logger.warning(
                "%s: reading %s as no value. To keep such values, run `hiczarr cells STORE --cells "
                "TABLE --missing ''`.",
                *(read.source, examples(sorted(blanks))),
            )
    rows = [
        (name, Row(line, ["" if value in blanks else value for value in fields]))
        for name, (line, fields) in read.rows
    ]
    return replace(read, headings=headings, rows=rows)


def join_table(
    table: CellTable,
    names: Sequence[str],
    aliases: Mapping[str, str] | None = None,
    *,
    keep_spellings: bool = False,
) -> JoinedTable:
    """Give each row to its cell. `aliases` are other names for cells, such as their files'."""
    table = keyed(table, names, aliases or {})
    return _joined(table, match_names(table, names, aliases or {}, whole=False), keep_spellings)


def join_by(table: CellTable, cells: Cells, column: str, *, keep_spellings: bool) -> JoinedTable:
    """Give each row to the cells that have its value of a column, such as a cluster's number."""
    if column in table.headings:
        table = table.by(table.headings.index(column))
    groups = {value: rows for value, rows in cells.groups(column).items() if value is not None}
    given: dict[str, Row] = {}
    for value, row in table.rows:
        if (first := given.setdefault(value, row)).fields != row.fields:
            raise InputError(
                f"{table.source}, lines {first.line} and {row.line} both name {column} {value}, "
                "with different values. Keep one row."
            )
    # A sub-cluster that has no row of its own takes its parent's.
    present = [
        v for v in sorted(given, key=len) if any(f"{g}.".startswith(f"{v}.") for g in groups)
    ]
    if not present:
        raise InputError(
            f"No row of {table.source} names a value of {column!r}. The table has "
            f"{examples(given, 3)}; the cells have {examples(groups, 3)}."
        )
    if unused := [value for value in given if value not in present]:
        logger.warning("%s: no cell has %s %s.", table.source, column, listed(unused))
    members = {value: cells.meeting([f"{column}={value}"]) for value in present}
    rows = {cells.names[r]: given[v] for v, mask in members.items() for r in np.flatnonzero(mask)}
    if left := [value for value, own in groups.items() if cells.names[own[0]] not in rows]:
        logger.warning("%s has no row for %s %s.", table.source, column, listed(left))
    return _joined(table, rows, keep_spellings)


def _joined(table: CellTable, rows: Mapping[str, Row], keep_spellings: bool) -> JoinedTable:
    computed = set(COMPUTED)
    if {"passed_qc", "predicted", "best"} <= set(table.headings) and VERSION not in table.headings:
        computed |= set(filter(PREDICTION_COLUMN.fullmatch, table.headings))  # Our own h5ad.
    values = {
        heading: {cell: row.fields[i] or None for cell, row in rows.items()}
        for i, heading in enumerate(table.headings)
        if heading not in computed
    }
    if skipped := [heading for heading in table.headings if heading in computed]:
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
    versions = {cell: version or "" for cell, version in values.pop(VERSION, {}).items()}
    return JoinedTable(Path(table.source).name, values, keep_spellings, table.file, versions)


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


def stored_values(cells: Cells, name: str) -> dict[str, str | None]:
    return dict(zip(cells.names, cells.column(name), strict=True)) if name in cells.columns else {}


def in_stored_spelling(cells: Cells, values: Values, drop: Sequence[str] = ()) -> Values:
    """With headings and values spelled as the store's, where they differ in case or spacing."""
    values = _under_stored_headings(values, [name for name in cells.columns if name not in drop])
    return {
        name: _one_spelling(name, new, {} if name in drop else stored_values(cells, name))
        for name, new in values.items()
    }


def _under_stored_headings(values: Values, columns: Sequence[str]) -> Values:
    """A correction headed `Label` is one of `label`, which would otherwise stay as it was."""
    free = {folded(column): column for column in columns if column not in values}
    headed = {}
    for heading, column in values.items():
        name = heading if heading in columns else free.pop(folded(heading), heading)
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
        chosen.setdefault(folded(value), value)
    respelled = {v: chosen[folded(v)] for v in arriving if v not in staying}
    if merged := [f"{old!r} as {now!r}" for old, now in respelled.items() if old != now]:
        logger.warning(
            "Column %r has values that differ only in case or spacing; reading %s. To keep them "
            "apart, run `hiczarr cells STORE --cells TABLE --keep-spellings`.",
            *(column, listed(merged)),
        )
    return {cell: value and respelled.get(value, value) for cell, value in new.items()}
