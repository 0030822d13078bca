"""Fill in each cell's sparse contact matrices, and binarize them."""

from functools import partial

from hiczarr.schema.impute import ImputeParameters
from hiczarr.schema.store import Recipe, Run
from hiczarr.steps.imputation.build import build_batch, plan_batches
from hiczarr.steps.imputation.counts import ingest_runs
from hiczarr.steps.imputation.reader import Imputation
from hiczarr.steps.job import Device, Job, Memory, Scheduler, Where
from hiczarr.store.store import Store

__all__ = ["Imputation", "ensure_imputation", "impute"]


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
    parameters = parameters.settled(store.resolution)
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
