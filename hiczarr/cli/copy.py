"""`hiczarr copy`."""

from typing import Annotated

from typer import Argument, Option

from hiczarr.cli import options
from hiczarr.cli.output import say, say_json
from hiczarr.text import counted


def copy(
    store: Annotated[
        str, Argument(metavar="STORE[@TAG]", help="A store, or with @TAG or @RUN one result.")
    ],
    destination: Annotated[
        str, Argument(metavar="DESTINATION", help="A folder, an s3:// URL or a new .zip file.")
    ],
    where: options.Where = None,
    rename_cells: Annotated[
        str | None,
        options.option(
            "NAMES", "A table of old and new names, a column of new names, or 'cell_{n}'."
        ),
    ] = None,
    drop: Annotated[
        list[str] | None, options.option("COLUMN", "Leave out this column. May be repeated.")
    ] = None,
    with_cells: Annotated[
        bool, Option("--with-cells", help="Let the copy of a model hold data of single cells.")
    ] = False,
    exact: Annotated[
        bool, Option("--exact", help="Keep the columns that were removed, as a backup should.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Copy a store, some cells or one result, checking every byte.

    Repeat the command to finish an interrupted copy, or to bring an earlier one up to date.
    With --where, the copy holds no trace of the other cells. The copy of a model holds what
    `predict` needs, and nothing of a single cell or donor.

    Example:
      hiczarr copy atlas.zarr s3://lab/atlas.zarr
      hiczarr copy atlas.zarr public.zarr --where donor!=D7 --drop age
      hiczarr copy atlas.zarr@v1 model.zip
    """
    from hiczarr.execution.allowance import format_bytes
    from hiczarr.steps.admin.copy import copy

    done = copy(
        store,
        destination,
        where=where or None,
        rename_cells=rename_cells,
        drop=drop or (),
        with_cells=with_cells,
        exact=exact,
    )
    if as_json:
        say_json(done)
        return
    there = f"; {format_bytes(done.size - done.sent)} was there already" * (done.sent < done.size)
    runs = counted(done.runs, "run")
    say(f"{done.destination} holds {runs} in {format_bytes(done.size)}, verified{there}.")
