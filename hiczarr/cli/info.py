"""`hiczarr info`."""

from hiczarr.cli import options
from hiczarr.cli.output import say, say_json, say_table, summarise
from hiczarr.genome import format_size

_RESULTS_SHOWN = 20


def info(store: options.Store, as_json: options.Json = False) -> None:
    """Show a store's cells and results.

    A result is outdated if cells were added, or labels or quality rules changed, since it was made.

    Example:
      hiczarr info study.zarr
    """
    from hiczarr.execution.allowance import format_bytes
    from hiczarr.steps.admin.info import info

    found = info(store)
    if as_json:
        say_json(found)
        return
    cells = f"{found.cells:,}, of which {found.passed_qc:,} pass quality control"
    say_table(
        None,
        [
            ("store", f"{found.location} ({format_bytes(found.size)}, format {found.format})"),
            ("genome", f"{found.genome} at {format_size(found.resolution)}"),
            ("cells", cells if found.cells else "none"),
            ("contacts", f"{found.contacts:,}"),
            ("columns", ", ".join(found.columns) or "none"),
        ],
    )
    asked_for = [result for result in found.results if not result.aside] or found.results
    recent = {result.id for result in asked_for[-_RESULTS_SHOWN:]}
    shown = [result for result in found.results if result.tags or result.id in recent]
    if shown:
        say()
        say_table(
            ["run", "result", "size", "tags", "summary"],
            [
                (
                    result.id,
                    result.title,
                    format_bytes(result.size),
                    ", ".join(result.tags),
                    "(made by a newer hiczarr) " * result.newer
                    + summarise(result.summary, result.outdated),
                )
                for result in shown
            ],
        )
    if hidden := len(found.results) - len(shown):
        say(f"{hidden:,} more, older or made for comparisons, are in `hiczarr log`.")
