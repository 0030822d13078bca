"""`hiczarr compare`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from hiczarr.cli import options
from hiczarr.schema.methods import BASELINES, MODELS

if TYPE_CHECKING:
    from hiczarr.schema.evaluation import Metrics
    from hiczarr.steps.compare.result import Comparison

_WIDTH = 80
_SHOWN = {"accuracy": "accuracy", "balanced_accuracy": "balanced", "ari": "ARI"}


def compare(
    store: options.Store,
    label: options.Label,
    methods: Annotated[
        list[str] | None,
        Option(
            metavar="NAMES",
            help=f"Only these, with commas: {', '.join([*MODELS, *BASELINES])}.",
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

    found, parameters = result.findings, result.parameters
    heading = (
        f"Comparison {result.run.id}: {found.cells:,} cells by {parameters.label!r}, with "
        f"{100 * parameters.confidence:g}% intervals. {found.protocol}"
    )
    say(fill(heading, _WIDTH))
    for supervised, kind in ((True, "supervised"), (False, "unsupervised")):
        if rows := [row for row in found.rows if row.supervised == supervised]:
            say()
            say_table(
                [kind, *_SHOWN.values(), "seconds"],
                [[r.method, *_scores(r.metrics), _seconds(result.seconds[r.method])] for r in rows],
            )
    for study in found.studies:
        say(f"\nBy {study.varies}:")
        say_table(
            ["method", study.name, *_SHOWN.values()],
            [
                [point.method, point.setting, *(getattr(point.metrics, n).value for n in _SHOWN)]
                for point in study.points
            ],
        )
        if study.finding:
            say(fill(study.finding, _WIDTH))
    say("\n--out and --json add each method's steps, MCC, F1, precision, AUC, NMI and AMI.")


def _scores(metrics: "Metrics") -> list[str]:
    from hiczarr.schema.compare import short_score

    estimates = (getattr(metrics, name) for name in _SHOWN)
    return [f"{e.value:z.3f} [{short_score(e.low)},{short_score(e.high)}]" for e in estimates]


def _seconds(seconds: float | None) -> str:
    return "-" if seconds is None else f"{seconds:.1f}"
