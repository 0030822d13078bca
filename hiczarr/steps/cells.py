"""`cells`: list the cells, and add or correct their labels."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING
from uuid import uuid4

from hiczarr.dataset.cells import Cells, clustered_columns
from hiczarr.dataset.edits import record_table, table_version
from hiczarr.dataset.subset import Selection, chosen
from hiczarr.dataset.table import READER, VERSION, bare_barcodes, join_by, join_table, read_table
from hiczarr.errors import InputError
from hiczarr.execution.job import Job
from hiczarr.formats.atomic import check_out
from hiczarr.formats.tsv import write_tsv
from hiczarr.store.store import Where

if TYPE_CHECKING:
    from pandas import DataFrame


def cells(
    store: Where,
    *,
    cells: str | os.PathLike[str] | DataFrame | None = None,
    rename: Mapping[str, str] | None = None,
    drop: Sequence[str] = (),
    missing: Sequence[str] = (),
    keep_spellings: bool = False,
    by: str | None = None,
    force: bool = False,
    out: str | os.PathLike[str] | None = None,
    where: Selection = None,
    overwrite: bool = False,
) -> DataFrame:
    """The cells, with their columns, measures and quality control, after any changes asked for.

    Args:
        store: The store's path or URL.
        cells: A table, as a file or a frame. What you have changed in it replaces the store's
            values, and a blank removes a value. Other cells and columns stay as they are.
        rename: Columns of `cells` to store under another name, as `{old: new}`.
        drop: Columns to remove from the store's table.
        missing: Values of `cells` that mean no value, in place of a file's `NA`, `NaN` and the
            like. `[""]` keeps every value.
        keep_spellings: Keep apart values and headings that differ only in case or spacing.
        by: The table's rows name values of this column and not cells: clusters, say, or donors.
        force: Take every value of the table, even where the store has a newer one.
        out: Also write the result to this file.
        where: List only these cells: conditions such as `"donor=21yr"`, names, or a mask.
        overwrite: Replace `out` even if it is not an earlier output of this command.
    """
    if out is not None:
        check_out(out, overwrite=overwrite, by=("cells", store))
    if cells is None and (rename or missing or keep_spellings or by or force):
        raise InputError(
            "--rename, --missing, --keep-spellings, --by and --force need a table: add --cells."
        )
    if where is not None and (cells is not None or drop):
        raise InputError("--where only lists cells. Leave it out when you change the table.")
    with Job.start(chosen(store, where)) as job:
        current = Cells.of(job.store).required()
        if cells is not None or drop:
            joined = None
            if cells is not None:
                table = read_table(cells, rename=rename, missing=missing)
                if by or table.name_heading in clustered_columns(job.store):
                    column = by or table.name_heading
                    joined = join_by(table, current, column, keep_spellings=keep_spellings)
                else:
                    aliases = bare_barcodes(job, current.names)
                    joined = join_table(
                        table, current.names, aliases, keep_spellings=keep_spellings
                    )
            dropped = [drop] if isinstance(drop, str) else drop
            record_table(job, joined, drop=dropped, corrects=True, force=force)
            current = Cells.of(job.store)
    frame = current.frame()
    frame.attrs |= {VERSION: table_version(job.store), READER: uuid4().hex[:16]}
    if out is not None:
        write_tsv(out, exportable(frame))
    return frame


def exportable(frame: DataFrame) -> DataFrame:
    """With the table's version as a column, since a file has no `attrs`."""
    return frame.assign(**{VERSION: frame.attrs[VERSION]})
