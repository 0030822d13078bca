"""`hiczarr impute`"""

from typing import Annotated, Any

from typer import Option

from hiczarr.cli import options
from hiczarr.schema.methods import IMPUTATIONS, choices, defaults


def _constant(name: str, metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=f"{text} {defaults(name)}")


def impute(
    store: options.Store,
    method: Annotated[
        str, Option(metavar="NAME", help=f"{choices(IMPUTATIONS)}.", show_default=False)
    ] = "schicluster",
    resolution: options.Resolution = None,
    max_distance: options.MaxDistance = None,
    bits_only: Annotated[
        bool, Option("--bits-only", help="Keep only the binarized matrices, in far less disk.")
    ] = False,
    pad: Annotated[int | None, _constant("pad", "BINS", "How far smoothing reaches.")] = None,
    sigma: Annotated[float | None, _constant("sigma", "BINS", "The width of the Gaussian.")] = None,
    restart: Annotated[
        float | None, _constant("restart", "P", "The walk's chance to restart.")
    ] = None,
    tolerance: Annotated[
        float | None, _constant("tolerance", "X", "The change at which gaussian's walk stops.")
    ] = None,
    percentile: Annotated[
        float | None, _constant("percentile", "X", "Set a bit above this percentile.")
    ] = None,
    where: options.Where = None,
    dask_scheduler: options.Scheduler = None,
    memory: options.Memory = None,
    workers: options.Workers = None,
    device: options.Device = "cpu",
    json: options.Json = False,
) -> None:
    """Fill in and binarize each cell's contact matrices.

    `embed` and `classify` do this themselves when they need it. Cells that were imputed this way
    before are not imputed again, and a job that was stopped goes on from its finished blocks.

    Example:
        hiczarr impute study.zarr --method schicstackl
        hiczarr impute study.zarr --method gaussian --resolution 100kb --max-distance 10Mb
    """
    given = options.given(locals())
    from hiczarr.cli.output import say, say_json
    from hiczarr.execution.allowance import format_bytes
    from hiczarr.genome import format_size
    from hiczarr.steps.impute import impute
    from hiczarr.text import counted, listed

    imputed = impute(**given)
    ids, size = [run.id for run in imputed.runs], sum(run.size for run in imputed.runs)
    features = sum(band.features for band in imputed.bands.values())
    if json:
        figures = {"cells": len(imputed), "features": features, "bytes": size}
        say_json({"run": ids[-1], "runs": ids, "parameters": imputed.parameters, **figures})
        return
    say(
        f"{counted(len(imputed), 'cell')} imputed by {method} at "
        f"{format_size(imputed.parameters.resolution or 1)}: {features:,} features a cell, "
        f"{'values and bits' if imputed.has_values else 'bits only'}, {format_bytes(size)}."
    )
    say(f"Run{'s' * (len(ids) > 1)} {listed(ids)}")
