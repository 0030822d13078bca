"""Fill in each cell's sparse contact matrices, and binarize them."""

from functools import partial
from typing import get_args

from hiczarr.dataset.counts import ingest_runs
from hiczarr.errors import InputError
from hiczarr.execution.job import Device, Job, Memory, Scheduler, Where
from hiczarr.genome import format_size
from hiczarr.schema.impute import ImputeParameters, Method
from hiczarr.schema.store import Recipe, Run
from hiczarr.steps.impute.build import build_batch, plan_batches
from hiczarr.steps.impute.result import Imputation
from hiczarr.store.store import Store
from hiczarr.text import listed


def impute(
    store: Where,
    *,
    method: str = "schicluster",
    resolution: int | str | None = None,
    max_distance: int | str | None = None,
    bits_only: bool = False,
    pad: int | None = None,
    sigma: float | None = None,
    restart: float | None = None,
    tolerance: float | None = None,
    percentile: float | None = None,
    dask_scheduler: Scheduler = None,
    memory: Memory = None,
    device: Device = "cpu",
) -> Imputation:
    """Impute and binarize every cell's matrices, and return a reader of them.

    `method` is schicluster, schicstackl, gaussian, bandnorm or none. `resolution` coarsens the
    store's bins, `max_distance` keeps only a band by the diagonal, and `bits_only` keeps no values.
    The constants `pad`, `sigma`, `restart`, `tolerance` and `percentile` default to the method's
    published ones. Cells that were imputed this way before are not imputed again.

        imputed = hiczarr.impute("study.zarr", method="schicstackl")
        imputed.matrix("chr1", "cell_0007")
    """
    parameters = ImputeParameters.given(
        method=method,
        resolution=resolution,
        max_distance=max_distance,
        bits_only=bits_only,
        pad=pad,
        sigma=sigma,
        restart=restart,
        tolerance=tolerance,
        percentile=percentile,
    )
    with Job.start(store, dask_scheduler, memory, device) as job:
        imputation = ensure_imputation(job, parameters)
        job.store.prefer(imputation.run)
    return imputation


def ensure_imputation(job: Job, parameters: ImputeParameters) -> Imputation:
    """The imputation of all the store's cells, making a run for each batch that lacks one."""
    store, batches = job.store, ingest_runs(job.store)
    parameters = parameters.resolved(store.resolution)
    recipes = {batch.id: _recipe(store, batch, parameters) for batch in batches}
    missing = [batch for batch in batches if not store.find(recipes[batch.id].id)]
    plans = plan_batches(job, missing, parameters) if missing else {}
    runs = [
        job.make(recipes[batch.id], partial(build_batch, job, batch, plans), resumable=True)
        for batch in batches
    ]
    return Imputation.of(store, runs)


def _recipe(store: Store, batch: Run, parameters: ImputeParameters) -> Recipe:
    """What was asked for; or, in place of bits that are not there, a full run that is."""
    asked = Recipe.of(parameters, inputs={"cells": batch})
    full = Recipe.of(parameters.model_copy(update={"bits_only": False}), inputs={"cells": batch})
    return full if store.find(full.id) and not store.find(asked.id) else asked


def named_imputation(
    store: Store, name: str, resolution: int | None = None, max_distance: int | None = None
) -> ImputeParameters:
    """A run's parameters, by tag or id; or a method's newest at these sizes, or its defaults."""
    if name in store.tags or name not in get_args(Method):
        try:
            return store.resolve(name, "impute").parameters(ImputeParameters)
        except InputError as error:
            raise InputError(f"{error} The methods are {listed(get_args(Method))}.") from None
    for run in reversed(store.runs("impute")):
        own = run.parameters(ImputeParameters)
        if own.method == name and not run.auxiliary and not _clash(own, resolution, max_distance):
            return own
    return ImputeParameters.given(method=name)


def _clash(
    imputation: ImputeParameters, resolution: int | None, max_distance: int | None
) -> str | None:
    """In words, a size that was asked for and is not this imputation's."""
    for option, asked, own in (
        ("--resolution", resolution, imputation.resolution),
        ("--max-distance", max_distance, imputation.max_distance),
    ):
        if asked and own and asked != own:
            return (
                f"{option} is {format_size(asked)}, but that of the --imputation is "
                f"{format_size(own)}"
            )
    return None
