"""`hiczarr export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from hiczarr.cli import options
from hiczarr.cli.options import option


def export(
    store: options.Store,
    to: Annotated[str, option("FORMAT", "h5ad, cool, scool, pseudobulk, tracks or markers.")],
    out: Annotated[Path, option("PATH", "The file or, where there are several, their folder.")],
    by: Annotated[
        str | None,
        option(
            "COLUMN",
            "Group the cells by this column, or by `predicted`. By default, the known types, else "
            "the predicted ones, else the clusters.",
            *("--by", "--label"),
        ),
    ] = None,
    cell: Annotated[list[str] | None, option("NAME", "Only this cell. Repeatable.")] = None,
    passed_only: Annotated[
        bool,
        Option("--passed-only", help="Leave out cells that fail quality control, as groups do."),
    ] = False,
    include_failed: Annotated[
        bool, Option("--include-failed", help="Put those cells in pseudobulks and tracks too.")
    ] = False,
    embedding: Annotated[str | None, option("RUN", "The h5ad's X, by id, tag or method.")] = None,
    imputation: Annotated[
        str | None, option("RUN", "Write imputed values, by a run's id or tag, or by a method.")
    ] = None,
    predictions: Annotated[
        str | None, option("RUN", "Take types from this classify or predict run, not the newest.")
    ] = None,
    resolution: options.Resolution = None,
    max_distance: options.MaxDistance = None,
    mcool: Annotated[
        bool, Option("--mcool", help="Write pseudobulks at several resolutions, for HiGlass.")
    ] = False,
    track: Annotated[
        Path | None,
        option("FILE", "A track that is high in A, or FASTA. By default, the newest score's."),
    ] = None,
    genes: Annotated[
        Path | None, option("FILE", "Genes as GTF, GFF3 or BED. By default, the newest score's.")
    ] = None,
    marker_genes: Annotated[
        Path | None, option("FILE", "Name the groups from this table or GMT of genes by type.")
    ] = None,
    window: Annotated[
        str | None, option("SIZE", "The insulation window of tracks. By default, 10 bins.")
    ] = None,
    fdr: Annotated[
        float | None, option("RATE", "The markers' false discovery rate. By default, 0.05.")
    ] = None,
    min_log2_fold: Annotated[
        float | None, option("X", "The least effect of a marker contact. By default, 0.25.")
    ] = None,
    overwrite: options.Overwrite = False,
    where: options.Where = None,
    dask_scheduler: options.Scheduler = None,
    memory: options.Memory = None,
    workers: options.Workers = None,
    json: options.Json = False,
) -> None:
    """Write results for scanpy, cooltools, HiGlass or a genome browser.

    h5ad holds the cells, their labels and their embeddings; cool, a file for each imputed cell;
    scool, the raw counts of all cells; pseudobulk, the balanced sum of each group of cells;
    tracks, each group's compartments, insulation and boundaries; markers, the contacts,
    compartments and genes that set each group apart.

    Examples:

        hiczarr export study.zarr --to h5ad --out study.h5ad
        hiczarr export study.zarr --to pseudobulk --by cell_type --mcool --out bulk
        hiczarr export study.zarr --to markers --genes genes.gtf --marker-genes types.tsv --out m
    """
    given = options.given(locals())
    from hiczarr.cli.output import say, say_json, say_table
    from hiczarr.steps.export import export as run

    result = run(**given)
    if json:
        say_json(result)
        return
    say(f"Wrote {result.contents} to {out}.")
    if result.names:
        rows = [(group, name or "no list stands out") for group, name in result.names.items()]
        say_table([by or "group", "type"], rows)
