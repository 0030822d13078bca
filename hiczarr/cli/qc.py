"""`hiczarr qc`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from hiczarr.cli import options
from hiczarr.cli.options import option

if TYPE_CHECKING:
    from hiczarr.steps.qc import QualityControl


def qc(
    store: options.Store,
    preset: Annotated[
        str | None,
        Option(
            metavar="default|scann|none",
            help="Start again from these rules: 1,000 contacts; 5,000 and no empty chromosome; or "
            "no rules.",
        ),
    ] = None,
    min_contacts: Annotated[int | None, option("N", "The fewest contacts allowed.")] = None,
    max_contacts: Annotated[int | None, option("N", "The most, against doublets.")] = None,
    min_cis_share: Annotated[
        float | None, option("SHARE", "The least share of contacts within a chromosome, 0 to 1.")
    ] = None,
    min_short_range_share: Annotated[
        float | None, option("SHARE", "The least share of cis contacts under 2 Mb.")
    ] = None,
    max_short_range_share: Annotated[float | None, option("SHARE", "The greatest.")] = None,
    max_empty_chromosomes: Annotated[
        int | None, option("N", "The most chromosomes without a contact.")
    ] = None,
    exclude: Annotated[
        list[str] | None,
        option(
            "CONDITION",
            "Make these cells fail, as in batch=b3, or a file of names. Repeated, all must hold.",
        ),
    ] = None,
    reason: Annotated[str | None, option("TEXT", "Why those cells are excluded.")] = None,
    include: Annotated[
        list[str] | None, option("CONDITION", "Undo the exclusion of these cells, or of all.")
    ] = None,
    label: Annotated[
        str | None,
        Option(metavar="COLUMN", help="Count by this column. By default, label or cell_type."),
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Show what the rules would do, and record nothing.")
    ] = False,
    out: options.Out = None,
    where: options.Where = None,
    overwrite: options.Overwrite = False,
    json: options.Json = False,
) -> None:
    """Show or change which cells pass quality control.

    Limits that you give replace those in force, and the others stay. A failed cell is left out of
    fitting and scoring, but is still imputed, embedded and predicted.

    Example:

        hiczarr qc study.zarr --min-contacts 2000 --label cell_type
        hiczarr qc study.zarr --exclude batch=b3 --reason 'failed ligation'
    """
    given = options.given(locals())
    from hiczarr.cli.output import say_json
    from hiczarr.steps.qc import qc as run

    result = run(**given)
    if json:
        shown = ("rules", "overall", "measures", "label", "by_label", "ledger")
        say_json({"run": result.run and result.run.id} | {n: getattr(result, n) for n in shown})
    else:
        _say(result, dry_run)


def _say(result: "QualityControl", dry_run: bool) -> None:
    from hiczarr.cli.output import say, say_table
    from hiczarr.dataset.quality import describe_rules

    overall, ledger = result.overall, result.ledger
    verb = "would pass" if dry_run else "pass"
    say(f"{overall.passed:,} of {overall.cells:,} cells {verb}: {describe_rules(result.rules)}.\n")
    groups = [(group.value or "(none)", group) for group in result.by_label]
    say_table(
        (result.label or "", "cells", "median contacts", "pass", *overall.broke),
        [
            (name, group.cells, round(group.median_contacts), group.passed, *group.broke.values())
            for name, group in [*groups, ("(all)", overall)]
        ],
    )
    say()
    say_table(
        ("measure", "least", "5%", "median", "95%", "most"),
        [(name, *spread) for name, spread in result.measures.items()],
    )
    say()
    say_ledger(ledger.read, ledger.kept, ledger.dropped)


def say_ledger(read: int, kept: int, dropped: dict[str, int]) -> None:
    from hiczarr.cli.output import say_table

    rows = {"read": read, "kept": kept} | {f"dropped: {why}": n for why, n in dropped.items()}
    shares = [(name, count, f"{count / max(read, 1):.1%}") for name, count in rows.items()]
    say_table(("", "rows", "share"), shares)
