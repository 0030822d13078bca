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
        bool,
        Option(
            "--repair",
            help="Take back runs that lost their records, and drop damaged results that can be "
            "made again.",
        ),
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
        lists = {
            name: [p._asdict() for p in getattr(found, name)] for name in ("problems", "newer")
        }
        say_json({"ok": found.ok, **vars(found), **lists})
        raise Exit(not found.ok)
    if found.restored:
        say(f"Files restored: {found.restored:,}.")
    for run in found.recovered:
        say(f"Took back {run.recipe.title}, run {run.id}.")
    if any(run.recovered for run in found.recovered):
        say("Tags that were lost with the records need to be set again.")
    for run in found.dropped:
        say(f"Dropped {run.recipe.title}, run {run.id}. Repeat its command to make it again.")
    for problem in (*found.newer[:_PROBLEMS_SHOWN], *found.problems[:_PROBLEMS_SHOWN]):
        say(problem.message)
    for run_id, why in found.kept.items():
        say(f"Kept the damaged run {run_id}, because {why}.")
    if found.ok:
        checked = "every byte" if deep or repair or restore_from else "sizes and metadata"
        files, runs = counted(found.files, "file"), counted(found.runs, "run")
        say(f"Whole. Checked {checked} of {files} in {runs}.")
        return
    more = " (--json lists all)" * (len(found.problems) > _PROBLEMS_SHOWN)
    say(f"Problems: {len(found.problems):,}{more}.")
    say("--restore-from COPY puts files and records back from a copy of the store.")
    if found.kept:
        say("Repeating `hiczarr ingest` restores damaged cells.")
        say("`hiczarr gc STORE --drop RUN --yes` gives up a result for good.")
    elif found.runs and not repair:
        say("--repair drops the damaged results that can be made again.")
    elif not found.runs and "log/" in found.problems[0].message:
        say("With no copy, move that record and all later ones out of log/, and use --repair.")
    raise Exit(1)
