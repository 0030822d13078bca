"""`hiczarr report`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from hiczarr.cli import options


def report(
    store: options.Store,
    out: Annotated[Path, Option(metavar="HTML", help="The file to write.")],
    label: Annotated[
        str | None,
        Option(
            metavar="COLUMN",
            help="The column that groups the cells in the figures; it may be `predicted`. By "
            "default the known types, else the predicted ones, else the clusters.",
        ),
    ] = None,
    model: Annotated[
        str | None, Option(metavar="RUN", help="Show this classify or predict run, by id or tag.")
    ] = None,
    embedding: Annotated[
        str | None, Option(metavar="RUN", help="Show this embedding, by id, tag or method.")
    ] = None,
    cell: Annotated[
        str | None,
        Option(metavar="NAME", help="The cell whose maps are shown. By default, a median one."),
    ] = None,
    chromosome: Annotated[
        str | None, Option(metavar="NAME", help="The maps' chromosome. By default, the first.")
    ] = None,
    include: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN",
            help="Put this column of the cell table in the page; repeat it for more. By default, "
            "the page has only the columns that its results used.",
        ),
    ] = None,
    no_markers: Annotated[bool, Option("--no-markers", help="Do not look for markers.")] = False,
    title: Annotated[
        str | None, Option(metavar="TEXT", help="The heading. By default, the store's name.")
    ] = None,
    figures: Annotated[
        Path | None, Option(metavar="DIR", help="Also write each figure here, as SVG and PNG.")
    ] = None,
    overwrite: options.Overwrite = False,
    where: options.Where = None,
    dask_scheduler: options.Scheduler = None,
    memory: options.Memory = None,
    workers: options.Workers = None,
    json: options.Json = False,
) -> None:
    """Show the results as one HTML file to read or mail.

    It opens with the findings in plain words, warnings first, and works offline. It shows the
    newest result of each step that has been run. The store is only read.

    Example:
      hiczarr report study.zarr --out study.html
      hiczarr report study.zarr --out clusters.html --label cluster --figures figures/
    """
    given = options.given(locals())
    from hiczarr.cli.output import note, say, say_json
    from hiczarr.steps.report import report

    result = report(**given)
    if json:
        say_json({"out": out, "findings": result.findings, "figures": list(result.figures)})
        return
    for finding in result.findings:
        say(f"{'Warning: ' * finding.warning}{finding.text}")
    note(
        f"Wrote {out}" + (f", and {len(result.figures)} figures in {figures}." if figures else ".")
    )
