"""`hiczarr compare`."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from hiczarr.cli import options

if TYPE_CHECKING:
    from hiczarr.schema.evaluation import Metrics
    from hiczarr.steps.compare.result import Comparison


def compare(
    store: options.Store,
    label: options.Label,
    methods: Annotated[
        list[str] | None,
        Option(
            metavar="NAMES",
            help="Only these, with commas: multiview, stack, scann, ridge, logistic, leiden, "
            "kmeans, spectral, gmm, hierarchical, raw-pca, decay, hicrep-mds.",
        ),
    ] = None,
    study: Annotated[
        list[str] | None,
        Option(
            metavar="NAMES",
            help="Also vary these, with commas: components, cells, dropout, pairings, "
            "resolution, distance, depth; or all.",
        ),
    ] = None,
    folds: options.Folds = None,
    folds_from: options.FoldsFrom = None,
    embed_together: options.EmbedTogether = False,
    confidence: options.Confidence = None,
    out: Annotated[
        Path | None, Option(metavar="TSV", help="Write the table and the studies to this file.")
    ] = None,
    seed: options.Seed = 0,
    where: options.Where = None,
    overwrite: options.Overwrite = False,
    dask_scheduler: options.Scheduler = None,
    memory: options.Memory = None,
    workers: options.Workers = None,
    device: options.Device = "cpu",
    json: options.Json = False,
) -> None:
    """Score every method on your own labelled cells.

    One table holds the classifiers, the clusterings and the papers' baseline embeddings. Stored
    runs are reused. `--study depth` shows how deeply these cells need to be sequenced.

    Example: hiczarr compare study.zarr --label cell_type --study depth --out comparison.tsv
    """
    given = options.given(locals())
    from hiczarr.cli.output import say_json
    from hiczarr.steps import compare as step

    result = step.compare(**given)
    if not json:
        _say_comparison(result)
        return
    found = result.findings.model_dump()
    for row in found["rows"]:
        row["seconds"] = result.seconds[row["method"]]
    say_json({"run": result.run.id, "parameters": result.parameters, **found})


def _say_comparison(result: "Comparison") -> None:
    from textwrap import fill

    from hiczarr.cli.output import say, say_table
    from hiczarr.schema.evaluation import METRIC_TITLES

    found, parameters = result.findings, result.parameters
    titles = [title.removesuffix(" accuracy") for title in METRIC_TITLES.values()]
    heading = (
        f"Comparison {result.run.id}: {found.cells:,} cells by {parameters.label!r}, with a "
        f"{100 * parameters.confidence:g}% interval under each score. {found.protocol}"
    )
    say(fill(heading, 100) + "\n")
    say_table(
        ["method", "learning", *titles, "seconds", "pipeline"],
        [
            line
            for row in found.rows
            for line in _lines(
                [row.method, _learning(row.supervised)],
                row.metrics,
                [_seconds(result.seconds[row.method]), row.pipeline],
            )
        ],
    )
    for study in found.studies:
        say(f"\nBy {study.varies}:")
        points = (
            _lines([point.method, _learning(point.supervised), point.setting], point.metrics, [])
            for point in study.points
        )
        say_table(["method", "learning", study.name, *titles], [next(lines) for lines in points])
        if study.finding:
            say(fill(study.finding, 100))


def _lines(
    before: Sequence[str], metrics: "Metrics", after: Sequence[str]
) -> Iterator[list[object]]:
    """The scores, and then their intervals."""
    from hiczarr.schema.compare import short_score

    estimates = [estimate for _, estimate in metrics]
    yield [*before, *(e and e.value for e in estimates), *after]
    intervals = (f"[{short_score(e.low)},{short_score(e.high)}]" if e else "" for e in estimates)
    yield [*[""] * len(before), *intervals, *[""] * len(after)]


def _seconds(seconds: float | None) -> str:
    return "-" if seconds is None else f"{seconds:.1f}"


def _learning(supervised: bool) -> str:
    return "supervised" if supervised else "unsupervised"
