"""`hiczarr gc`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

from typer import Option

from hiczarr.cli import options
from hiczarr.cli.output import say, say_json, say_table

if TYPE_CHECKING:
    from hiczarr.steps.admin.gc import Garbage

_SPARED = {
    "unrecorded": "spared: `hiczarr verify --repair` takes it back",
    "newer": "spared: made by a newer hiczarr",
}


def gc(
    store: options.Store,
    drop: Annotated[
        list[str] | None, Option(metavar="RUN", help="Give up this result too. May be repeated.")
    ] = None,
    grace: Annotated[
        str, Option(metavar="TIME", help="Spare unfinished runs written to this recently.")
    ] = "24h",
    yes: Annotated[bool, Option("--yes", help="Remove what is listed.")] = False,
    as_json: options.Json = False,
) -> None:
    """Free the space of unfinished and dropped runs.

    Only lists them, unless --yes is given. It is safe beside a running job.

    Example:
      hiczarr gc study.zarr
      hiczarr gc study.zarr --drop 3fa9c1d2 --yes
    """
    from hiczarr.execution.allowance import format_bytes
    from hiczarr.steps.admin.gc import gc

    found = gc(store, drop=drop or (), grace=grace, yes=yes)
    if as_json:
        say_json(found)
        return
    if not found.garbage:
        say("Nothing to remove.")
        return
    say_table(
        ["folder", "kind", "files", "size", ""],
        [(g.path, g.kind, g.files, format_bytes(g.size), _fate(g, yes)) for g in found.garbage],
    )
    say(f"Freed {format_bytes(found.size)}." if yes else f"--yes frees {format_bytes(found.size)}.")


def _fate(garbage: Garbage, removed: bool) -> str:
    if garbage.spared:
        return _SPARED.get(garbage.kind, "spared: recent")
    return "removed" if removed else "to remove"
