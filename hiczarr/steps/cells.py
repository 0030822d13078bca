"""`cells`: list the cells, and add or correct their labels."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from hiczarr.dataset.cells import Cells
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
    out: str | os.PathLike[str] | None = None,
) -> DataFrame:
    """The cells, with their columns, measures and verdicts, after any changes asked for.

    Args:
        store: The store's path or URL.
        cells: A table, as a file or a frame, whose values replace those of the cells and columns
            that it names. A blank removes a value. Other cells and columns stay as they are.
        rename: Columns of `cells` to store under another name, as `{old: new}`.
        drop: Columns to remove from the store's table.
        missing: Values of `cells` that mean no value, in place of a file's `NA`, `NaN` and the
            like. `[""]` keeps every value.
        keep_spellings: Keep apart values and headings that differ only in case or spacing.
        out: Also write the result to this file.
    """
    from hiczarr.dataset import table as tables

    if out is not None:
        check_out(out)
    if cells is None and (rename or missing or keep_spellings):
        raise InputError("--rename, --missing and --keep-spellings need a table: add --cells.")
    with Job.start(store) as job:
        current = Cells.of(job.store).required()
        joined = None
        if cells is not None:
            table = tables.read_table(cells, rename=rename, missing=missing)
            aliases = tables.bare_barcodes(job, current.names)
            joined = tables.join_table(table, current.names, aliases, keep_spellings=keep_spellings)
        if joined or drop:
            tables.record_table(job, joined, drop=[drop] if isinstance(drop, str) else drop)
            current = Cells.of(job.store)
    frame = current.frame()
    if out is not None:
        write_tsv(out, frame)
    return frame
