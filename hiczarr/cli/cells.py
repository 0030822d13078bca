"""`hiczarr cells`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from hiczarr.cli import options

if TYPE_CHECKING:
    from pandas import DataFrame

_ROWS_ON_A_TERMINAL = 20
_VALUES_LISTED = 8


def cells(
    store: options.Store,
    cells: Annotated[
        Path | None,
        Option(
            metavar="TABLE",
            help="Add or correct values from this TSV, CSV, xlsx or h5ad, whose rows name the "
            "cells. A blank removes a value; other cells and columns stay as they are.",
        ),
    ] = None,
    rename: Annotated[
        list[str] | None,
        Option(metavar="OLD=NEW", help="Store a column of TABLE under another name. Repeatable."),
    ] = None,
    drop: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Remove this column. Repeatable.")
    ] = None,
    missing: Annotated[
        list[str] | None,
        Option(
            metavar="TEXT",
            help="A value of TABLE that means none, in place of NA, NaN and the like; '' keeps "
            "them all. Repeatable.",
        ),
    ] = None,
    keep_spellings: Annotated[
        bool,
        Option("--keep-spellings", help="Keep apart values that differ only in case or spacing."),
    ] = False,
    by: Annotated[
        str | None,
        Option(
            metavar="COLUMN",
            help="The rows of TABLE name values of this column, such as clusters, and not cells.",
        ),
    ] = None,
    force: Annotated[
        bool, Option("--force", help="Take every value of TABLE, even over a newer one.")
    ] = False,
    out: options.Out = None,
    where: options.Where = None,
    overwrite: options.Overwrite = False,
    json: options.Json = False,
) -> None:
    """List the cells, or add and correct their labels.

    A terminal shows the first cells and each column's values. A pipe or a file gets every cell, as
    tab-separated text. Each change is a new version of the table, which `hiczarr log` lists.

    Example:

        hiczarr cells study.zarr --cells corrected.xlsx
        hiczarr cells study.zarr --cells names.tsv --by cluster
    """
    given = options.given(locals())
    import sys

    from hiczarr.cli.output import say_json
    from hiczarr.steps.cells import cells as run

    given["rename"] = _renames(rename or [])
    frame = run(**given)
    if json:
        say_json(frame.to_dict("records"))
    elif cells or drop or out:
        _say_columns(frame)
    elif sys.stdout.isatty():
        _say_first(frame)
        _say_columns(frame)
    else:
        _say_all(frame)


def _renames(pairs: list[str]) -> dict[str, str]:
    from hiczarr.errors import InputError

    renames = {old.strip(): new.strip() for old, _, new in (p.rpartition("=") for p in pairs)}
    if not all(renames) or not all(renames.values()):
        raise InputError("--rename takes OLD=NEW, as in --rename 'Cell type=label'.")
    return renames


def _say_all(frame: "DataFrame") -> None:
    import io
    import re
    import sys

    from hiczarr.formats.tsv import write_rows
    from hiczarr.steps.cells import exportable
    from hiczarr.text import visible

    text = io.StringIO()
    write_rows(text, exportable(frame))
    sys.stdout.write(re.sub(r"[^\t\n]+", lambda field: visible(field[0]), text.getvalue()))


def _say_first(frame: "DataFrame") -> None:
    from hiczarr.cli.output import say, say_table

    say_table(list(frame), frame.head(_ROWS_ON_A_TERMINAL).itertuples(index=False))
    if len(frame) > _ROWS_ON_A_TERMINAL:
        say(f"... and {len(frame) - _ROWS_ON_A_TERMINAL:,} more; --out or a pipe gives them all.")
    say()


def _say_columns(frame: "DataFrame") -> None:
    from hiczarr.cli.output import say, say_table
    from hiczarr.dataset.cells import COMPUTED

    say(f"{len(frame):,} cells, of which {frame['passed_qc'].sum():,} pass quality control.")
    rows = []
    for name in (name for name in frame if name not in COMPUTED):
        counts = frame[name].value_counts()
        listed = [f"{value} {count:,}" for value, count in counts.head(_VALUES_LISTED).items()]
        if len(counts) > _VALUES_LISTED:
            listed.append(f"... ({len(counts):,} values)")
        rows.append((name, len(frame) - int(counts.sum()), ", ".join(listed)))
    if rows:
        say_table(("column", "blank", "values"), rows)
