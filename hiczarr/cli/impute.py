"""`hiczarr impute`"""

from typing import Annotated

from typer import Option

from hiczarr.cli import options


def impute(
    store: options.Store,
    method: Annotated[
        str, Option(metavar="NAME", help="schicluster, schicstackl, gaussian, bandnorm or none.")
    ] = "schicluster",
    resolution: options.Resolution = None,
    max_distance: options.MaxDistance = None,
    bits_only: Annotated[
        bool, Option("--bits-only", help="Keep only the binarized matrices, in far less disk.")
    ] = False,
    pad: Annotated[
        int | None,
        Option(metavar="BINS", help="How far the smoothing window reaches each way. [default: 1]"),
    ] = None,
    sigma: Annotated[
        float | None,
        Option(metavar="BINS", help="The standard deviation of gaussian's window. [default: 1]"),
    ] = None,
    restart: Annotated[
        float | None,
        Option(metavar="P", help="The walk's restart probability. [default: 0.5; schicstackl 0.9]"),
    ] = None,
    tolerance: Annotated[
        float | None,
        Option(metavar="X", help="The change at which gaussian's walk stops. [default: 0.01]"),
    ] = None,
    percentile: Annotated[
        float | None,
        Option(metavar="X", help="Set a bit above this percentile. [default: 80; schicstackl 87]"),
    ] = None,
    where: options.Where = None,
    dask_scheduler: options.Scheduler = None,
    memory: options.Memory = None,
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
    from hiczarr.text import counted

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
    say(f"Run{'s' * (len(ids) > 1)} {', '.join(ids)}")
