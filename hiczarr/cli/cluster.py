"""`hiczarr cluster`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from hiczarr.cli import options
from hiczarr.schema.methods import CLUSTERINGS, choices

if TYPE_CHECKING:
    from hiczarr.steps.cluster.result import Clustering

_SIZES_SHOWN = 12
_COMPONENTS_SHOWN = 8


def cluster(
    store: options.Store,
    method: Annotated[str, Option(metavar="NAME", help=f"{choices(CLUSTERINGS)}.")] = "leiden",
    clusters: Annotated[
        int | None,
        Option(metavar="K", help="How many to make. By default, the most that are distinct."),
    ] = None,
    embedding: Annotated[
        str | None,
        Option(metavar="RUN", help="An embedding's id, tag or method. By default, multiview."),
    ] = None,
    label: Annotated[
        str | None, Option(metavar="COLUMN", help="Score the clusters against this column.")
    ] = None,
    batch: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Correct for this column with Harmony. May be repeated."),
    ] = None,
    column: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="The column that takes the clusters. By default, cluster; for a subset, "
            "subset_cluster.",
        ),
    ] = None,
    out: options.Out = None,
    components: Annotated[
        int | None, Option(metavar="N", help="Use only the embedding's first so many.")
    ] = None,
    neighbours: Annotated[
        int | None,
        Option(metavar="N", help="Of each cell. By default, the root of the cell count, up to 20."),
    ] = None,
    max_overlap: Annotated[
        float | None,
        Option(
            metavar="X", help="Take clusters as distinct up to this overlap, and skip the test."
        ),
    ] = None,
    leiden_resolution: Annotated[
        float | None, Option(metavar="X", help="Run plain Leiden at this resolution of modularity.")
    ] = None,
    sample: Annotated[
        int | None,
        Option(
            metavar="N",
            help="Cluster at most this many cells; the others join their nearest. By default "
            "all are clustered, or 10,000 for spectral and hierarchical.",
        ),
    ] = None,
    resolution: options.Resolution = None,
    max_distance: options.MaxDistance = None,
    chromosomes: options.Chromosomes = None,
    seed: options.Seed = 0,
    where: options.Where = None,
    overwrite: options.Overwrite = False,
    dask_scheduler: options.Scheduler = None,
    memory: options.Memory = None,
    workers: options.Workers = None,
    device: options.Device = "cpu",
    json: options.Json = False,
) -> None:
    """Find groups of alike cells, without labels.

    With no count given it takes the most clusters that are distinct, and shows the coarser and
    finer choices. The clusters become a column that classify, export and report can use.
    `--where cluster=2` divides that cluster into 2.1, 2.2 and so on.

    Example: hiczarr cluster study.zarr --batch donor --out clusters.tsv
    """
    given = options.given(locals())
    from hiczarr.cli.output import say_json
    from hiczarr.steps import cluster as step

    result = step.cluster(**given)
    if not json:
        _say_clustering(result)
        return
    say_json(
        {
            "run": result.run.id,
            **result.run.summary,
            "column": result.column,
            "names": result.cluster_names,
            "embedding": result.run.recipe.inputs["embedding"][0],
            "parameters": result.parameters,
            **result.description.model_dump(exclude={"notes"}),
            "influences": result.influences,
            "warnings": result.warnings,
        }
    )


def _say_clustering(result: "Clustering") -> None:
    from hiczarr.cli.output import say, say_table
    from hiczarr.schema.evaluation import METRIC_TITLES
    from hiczarr.text import counted, listed

    found, parameters = result.description, result.parameters
    count = len(found.sizes)
    corrected = f", corrected for {listed(parameters.batch)}" if parameters.batch else ""
    first, last = result.cluster_names[0], result.cluster_names[-1]
    named = f" as {first}{f' to {last}' * (count > 1)}" if result.parent else ""
    say(
        f"Clustering {result.run.id} ({parameters.method}{corrected}): {counted(count, 'cluster')} "
        f"of {_sizes(found.sizes)} cells, in the column {result.column!r}{named}."
    )
    if found.choices:
        rule = "the p-value is 0.05 or less"
        if parameters.max_overlap is not None:
            rule = f"the overlap is {parameters.max_overlap:g} or less"
        say(f"\nChoices for --clusters. The clusters are distinct where {rule}:")
        say_table(
            ["", "clusters", "p-value", "overlap", "sizes"],
            [
                [
                    *("*" * (c.clusters == count), c.clusters),
                    *(c.p_value if c.clusters > 1 else None, c.overlap, _sizes(c.sizes)),
                ]
                for c in found.choices
            ],
        )
    shown = min(_COMPONENTS_SHOWN, found.components)
    say("\nThe share of variance that follows depth or a column, by component (--json has all):")
    say_table(
        ["", *(str(number + 1) for number in range(shown)), f"all {found.components}", "clusters"],
        [[i.source, *i.components[:shown], i.overall, i.clusters] for i in result.influences],
    )
    if found.metrics:
        say(f"\nAgainst {parameters.label!r}, on {found.scored:,} cells:")
        estimates = ((title, getattr(found.metrics, name)) for name, title in METRIC_TITLES.items())
        say_table(
            ["metric", "value", "99% interval"],
            [[title, e.value, e.interval] for title, e in estimates if e],
        )


def _sizes(sizes: list[int]) -> str:
    shown = " / ".join(f"{size:,}" for size in sizes[:_SIZES_SHOWN])
    return f"{shown} ..." if len(sizes) > _SIZES_SHOWN else shown
