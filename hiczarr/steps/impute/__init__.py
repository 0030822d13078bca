"""Fill in each cell's sparse contact matrices, and binarize them."""

from functools import partial

from hiczarr.dataset.batches import Batch, scope_of, scope_of_batches
from hiczarr.dataset.cells import Cells
from hiczarr.dataset.subset import Selection, chosen
from hiczarr.errors import InputError
from hiczarr.execution.job import Device, Job, Memory, Scheduler, Where, Workers
from hiczarr.genome import format_size
from hiczarr.schema.impute import ImputeParameters
from hiczarr.schema.methods import IMPUTATIONS
from hiczarr.schema.store import Recipe
from hiczarr.steps.impute.build import build_batch, plan_batches
from hiczarr.steps.impute.result import Imputation, imputed_cells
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
    where: Selection = None,
    dask_scheduler: Scheduler = None,
    memory: Memory = None,
    workers: Workers = None,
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
    with Job.start(chosen(store, where), dask_scheduler, memory, device, workers) as job:
        imputation = ensure_imputation(job, parameters)
        job.store.prefer(imputation.run)
    return imputation


def ensure_imputation(job: Job, parameters: ImputeParameters) -> Imputation:
    """The imputation of the job's cells, making a run for each batch that lacks one."""
    store, parameters = job.store, parameters.resolved(job.store.resolution)
    batches = [batch for batch in Cells.of(store).required().batches if len(batch.kept)]
    recipes = [_recipe(store, batch, parameters) for batch in batches]
    missing = [imputed_cells(store, recipe) for recipe in recipes if not store.find(recipe.id)]
    plans = plan_batches(job, missing, parameters) if missing else {}
    runs = [job.make(r, partial(build_batch, job, r, plans), resumable=True) for r in recipes]
    return Imputation.of(store, runs)


def _recipe(store: Store, batch: Batch, parameters: ImputeParameters) -> Recipe:
    """A stored run that serves, with more cells or with values too; or else what was asked for."""
    some = scope_of(store) and len(batch.kept) < batch.size
    recipes = [
        Recipe.of(asked, inputs={"cells": batch.run}, uses=uses)
        for uses in [scope_of_batches([batch])] * bool(some) + [None]
        for asked in (parameters, parameters.model_copy(update={"bits_only": False}))
    ]
    return next((recipe for recipe in recipes if store.find(recipe.id)), recipes[0])


def named_imputation(
    store: Store, name: str, resolution: int | None = None, max_distance: int | None = None
) -> ImputeParameters:
    """A run's parameters, by tag or id; or a method's newest at these sizes, or its defaults."""
    if name in store.tags or name not in IMPUTATIONS:
        try:
            return store.resolve(name, "impute").parameters(ImputeParameters)
        except InputError as error:
            raise InputError(f"{error} The methods are {listed(IMPUTATIONS)}.") from None
    for run in reversed(store.results("impute")):
        own = run.parameters(ImputeParameters)
        if (
            own.method == name
            and not run.auxiliary
            and not size_clash(own, resolution, max_distance)
        ):
            return own
    return ImputeParameters.given(method=name)


def size_clash(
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
