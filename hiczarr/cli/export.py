"""`hiczarr export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from hiczarr.cli import options


def export(
    store: options.Store,
    to: Annotated[str, Option(metavar="FORMAT", help="h5ad, cool, scool, pseudobulk or markers.")],
    out: Annotated[
        Path, Option(metavar="PATH", help="The file or, where there are several, their folder.")
    ],
    by: Annotated[
        str | None,
        Option(
            "--by",
            "--label",
            metavar="COLUMN",
            help="Group pseudobulks and markers by this column, or by `predicted`. By default, "
            "the known types, else the predicted ones, else the clusters.",
        ),
    ] = None,
    cell: Annotated[
        list[str] | None, Option(metavar="NAME", help="Only this cell. Repeatable.")
    ] = None,
    passed_only: Annotated[
        bool, Option("--passed-only", help="Leave out cells that fail quality control.")
    ] = False,
    embedding: Annotated[
        str | None, Option(metavar="RUN", help="The h5ad's X, by id, tag or method.")
    ] = None,
    imputation: options.Imputation = None,
    predictions: Annotated[
        str | None,
        Option(metavar="RUN", help="Take types from this classify or predict run, not the newest."),
    ] = None,
    resolution: options.Resolution = None,
    max_distance: options.MaxDistance = None,
    mcool: Annotated[
        bool, Option("--mcool", help="Write pseudobulks at several resolutions, for HiGlass.")
    ] = False,
    fdr: Annotated[
        float | None, Option(metavar="RATE", help="The markers' false discovery rate: 0.05.")
    ] = None,
    min_log2_fold: Annotated[
        float | None, Option(metavar="X", help="The least effect of a marker: 0.25.")
    ] = None,
    overwrite: options.Overwrite = False,
    where: options.Where = None,
    dask_scheduler: options.Scheduler = None,
    memory: options.Memory = None,
    workers: options.Workers = None,
    json: options.Json = False,
) -> None:
    """Write results for scanpy, cooltools or HiGlass.

    h5ad holds the cells, their labels and their embeddings; cool, a file for each imputed cell;
    scool, the raw counts of all cells; pseudobulk, the sum of each group of cells; markers, the
    contacts and regions that set each group apart, as BEDPE and BED.

    Examples:

        hiczarr export study.zarr --to h5ad --out study.h5ad
        hiczarr export study.zarr --to pseudobulk --by cell_type --mcool --out bulk
    """
    given = options.given(locals())
    from hiczarr.cli.output import say, say_json
    from hiczarr.steps.export import export as run

    result = run(**given)
    if json:
        say_json(result)
    else:
        say(f"Wrote {result.contents} to {out}.")
