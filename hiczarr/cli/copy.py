"""`hiczarr copy`."""

from typing import Annotated

from typer import Argument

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
    as_json: options.Json = False,
) -> None:
    """Copy a store or one result, checking every byte.

    Repeat the command to finish an interrupted copy, or to bring an earlier one up to date. The
    copy of a model holds what `predict` needs, and no contacts or local paths.

    Example:
      hiczarr copy atlas.zarr s3://lab/atlas.zarr
      hiczarr copy atlas.zarr@v1 model.zip
    """
    from hiczarr.execution.allowance import format_bytes
    from hiczarr.steps.admin.copy import copy

    done = copy(store, destination)
    if as_json:
        say_json(done)
        return
    there = f"; {format_bytes(done.size - done.sent)} was there already" * (done.sent < done.size)
    runs = counted(done.runs, "run")
    say(f"{done.destination} holds {runs} in {format_bytes(done.size)}, verified{there}.")
