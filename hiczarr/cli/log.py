"""`hiczarr log`."""

from __future__ import annotations

import shlex
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from hiczarr.cli import options
from hiczarr.cli.output import say, say_json, say_table, summarise

if TYPE_CHECKING:
    from hiczarr.schema.store import Record
    from hiczarr.steps.admin.log import History

_FILES_SHOWN = 5


def log(
    store: options.Store,
    run: Annotated[
        str | None, Argument(metavar="[RUN]", help="Show the lineage of this id or tag.")
    ] = None,
    other: Annotated[
        str | None, Argument(metavar="[OTHER]", help="Show how this one differs from RUN.")
    ] = None,
    files: Annotated[bool, Option("--files", help="In a lineage, list every input file.")] = False,
    as_json: options.Json = False,
) -> None:
    """Show who made what from what.

    Lists every change to the store, traces one result back to its input files, or compares two.

    Example:
      hiczarr log atlas.zarr
      hiczarr log atlas.zarr v1
      hiczarr log atlas.zarr v1 v2
    """
    from hiczarr.steps.admin.log import log

    history = log(store, run, other)
    if as_json:
        say_json(history)
    elif history.differences:
        rows = [(d.subject, d.first, d.second) for d in history.differences]
        say_table(["", str(run), str(other)], rows)
    elif other:
        say("They do not differ.")
    elif run:
        for number, record in enumerate(reversed(history.records)):
            say(f"{chr(10) * bool(number)}{'  '.join(filter(None, _headline(history, record)))}")
            _say_details(history, record, None if files else _FILES_SHOWN)
    else:
        say_table(
            ["", "time (UTC)", "user", "run", "change", "summary"],
            [
                (r.number, f"{r.origin.time:%Y-%m-%d %H:%M}", r.origin.user, *_headline(history, r))
                for r in history.records
            ],
        )


def _headline(history: History, record: Record) -> tuple[str, str, str]:
    entry = record.entry
    if entry.kind == "tag":
        return entry.run or "", f"tag {entry.name}", "" if entry.run else "deleted"
    if entry.kind == "reuse":
        return entry.run, "asked for again", ""
    if entry.kind == "drop":
        return "", "drop", ", ".join(entry.paths)
    if entry.kind == "restore":
        return entry.run, "restore", ", ".join(entry.files)
    if entry.kind == "unknown":
        return "", "made by a newer hiczarr", ""
    gone = "(not held) " * (entry.id in history.absent) + "(recovered) " * (
        entry.kind == "run" and entry.recovered
    )
    summary = summarise(entry.summary, history.outdated.get(entry.id, ()))
    return entry.id, entry.recipe.title, gone + summary


def _say_details(history: History, record: Record, most_files: int | None) -> None:
    from hiczarr.steps.admin.log import flattened

    origin, entry = record.origin, record.entry
    rows = [("made", f"{origin.time:%Y-%m-%d %H:%M} UTC by {origin.user}")]
    if origin.command:
        rows.append(("command", shlex.join(origin.command)))
    if entry.kind == "run" or entry.kind == "citation":
        recipe = entry.recipe
        settings = [f"{k}={v}" for k, v in flattened(recipe.parameters) if v not in (None, [])]
        rows.append(("software", ", ".join(map(" ".join, origin.versions.items()))))
        rows.append(("settings", " ".join(settings)))
        inputs = {**recipe.inputs, **({"cells": recipe.uses.batches} if recipe.uses else {})}
        rows += [(role, " ".join(ids)) for role, ids in inputs.items()]
        sources = history.sources.get(entry.id, [])
        rows += [("file", f"{s.name}  sha256 {s.sha256}") for s in sources[:most_files]]
        if most_files and len(sources) > most_files:
            rows.append(("", f"and {len(sources) - most_files:,} more; --files lists them"))
        if not sources:
            rows += [("checksum", f"{name}  {digest}") for name, digest in recipe.digests.items()]
    say_table(None, [("", f"{name:<10}", text) for name, text in rows if text])
