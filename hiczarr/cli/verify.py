"""`hiczarr verify`."""

from typing import Annotated

from typer import Exit, Option

from hiczarr.cli import options
from hiczarr.cli.output import say, say_json
from hiczarr.text import counted

_PROBLEMS_SHOWN = 50


def verify(
    store: options.Store,
    deep: Annotated[bool, Option("--deep", help="Read every byte.")] = False,
    repair: Annotated[
        bool, Option("--repair", help="Drop damaged results, so that they are made again.")
    ] = False,
    restore_from: Annotated[
        str | None, Option(metavar="STORE", help="Put damaged files back from this copy.")
    ] = None,
    dask_scheduler: options.Scheduler = None,
    memory: options.Memory = None,
    workers: options.Workers = None,
    as_json: options.Json = False,
) -> None:
    """Check that a store is whole.

    Checks the log, lineage, schemas and the size of every file. Exits with 1 if damage remains.

    Example:
      hiczarr verify atlas.zarr --deep
    """
    from hiczarr.steps.admin.verify import verify

    found = verify(
        store,
        deep=deep,
        repair=repair,
        restore_from=restore_from,
        dask_scheduler=dask_scheduler,
        memory=memory,
        workers=workers,
    )
    if as_json:
        say_json({"ok": found.ok, **vars(found), "problems": [p._asdict() for p in found.problems]})
        raise Exit(not found.ok)
    if found.restored:
        say(f"Files restored: {found.restored:,}.")
    for run in found.dropped:
        say(f"Dropped {run.recipe.title}, run {run.id}. Repeat its command to make it again.")
    for problem in found.problems[:_PROBLEMS_SHOWN]:
        say(problem.message)
    if found.ok:
        checked = "every byte" if deep or repair or restore_from else "sizes and metadata"
        files, runs = counted(found.files, "file"), counted(found.runs, "run")
        say(f"Whole. Checked {checked} of {files} in {runs}.")
        return
    more = " (--json lists all)" * (len(found.problems) > _PROBLEMS_SHOWN)
    say(f"Problems: {len(found.problems):,}{more}.")
    if found.runs:
        say("--repair drops damaged results so that they can be made again.")
        say("--restore-from STORE puts files back from a copy.")
    else:
        say("Put that file back from a copy of the store.")
    raise Exit(1)
