"""`hiczarr tag`."""

from typing import Annotated

from typer import Argument, Option

from hiczarr.cli import options
from hiczarr.cli.output import say, say_json, say_table


def tag(
    store: options.Store,
    name: Annotated[str | None, Argument(metavar="[NAME]", help="The tag to set.")] = None,
    run: Annotated[
        str | None, Argument(metavar="[RUN]", help="An id or a tag. By default, the newest model.")
    ] = None,
    delete: Annotated[bool, Option("--delete", help="Remove the tag; the run stays.")] = False,
    as_json: options.Json = False,
) -> None:
    """Name a run, or list the names.

    A tag can be moved, and `hiczarr log STORE NAME` shows what it used to name.

    Example:
      hiczarr tag atlas.zarr v1
    """
    from hiczarr.steps.admin.tag import tag

    tags = tag(store, name, run, delete=delete)
    if as_json:
        say_json(tags)
    elif tags:
        say_table(["tag", "run"], tags.items())
    else:
        say("No tags.")
