"""Fill in each cell's sparse contact matrices, and binarize them."""

import logging
from collections.abc import Sequence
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
from hiczarr.steps.impute.build import build_run, plan_runs
from hiczarr.steps.impute.result import Imputation, imputed_cells
from hiczarr.store.store import Store
from hiczarr.text import listed

_SMALL_BATCH, _GROUP_BATCHES = 256, 8
"""So many small batches in a row share one run, since each run has hundreds of files."""
_LISTED = 3

logger = logging.getLogger(__name__)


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
        imputation = ensure_imputation(job, parameters, needs_values=False)
        job.store.prefer(imputation.run)
    return imputation


def ensure_imputation(
    job: Job, parameters: ImputeParameters, *, needs_values: bool = True
) -> Imputation:
    """The imputation of the job's cells, making runs for the batches that lack one.

    A refusal suggests `--bits-only` unless the caller `needs_values`.
    """
    store, parameters = job.store, parameters.resolved(job.store.resolution)
    recipes = _recipes(store, parameters)
    missing = {r.id: imputed_cells(store, r) for r in recipes if not store.find(r.id)}
    plans = plan_runs(job, missing, parameters, needs_values) if missing else {}
    quiet = len(recipes) - len(missing) > _LISTED
    if quiet:
        logger.info("Reusing %s, %d runs.", recipes[0].title, len(recipes) - len(missing))
    runs = [
        (store.find(recipe.id) if quiet else None)
        or job.make(recipe, partial(build_run, job, recipe, plans), resumable=True)
        for recipe in recipes
    ]
    return Imputation.of(store, runs)


def _recipes(store: Store, parameters: ImputeParameters) -> list[Recipe]:
    """In the batches' order, the stored runs that serve and the runs that are still to make."""
    variants = parameters, parameters.model_copy(update={"bits_only": False})
    wanted = [(given.algorithm, given.recorded()) for given in variants]
    shared = {
        batch: run.recipe
        for run in reversed(store.runs("impute"))
        if len(run.recipe.inputs["cells"]) > 1
        and (run.recipe.algorithm, run.recipe.parameters) in wanted
        for batch in run.recipe.inputs["cells"]
    }
    recipes: list[Recipe] = []
    waiting: list[Batch] = []

    def close_group() -> None:
        groups = [waiting] if len(waiting) >= _GROUP_BATCHES else [[batch] for batch in waiting]
        recipes.extend(Recipe.of(parameters, inputs={"cells": [b.run for b in g]}) for g in groups)
        waiting.clear()

    for batch in Cells.of(store).required().batches:
        if not len(batch.kept):
            continue
        recipe = shared.get(batch.run.id) or _recipe(store, batch, variants)
        small = len(batch.kept) == batch.size <= _SMALL_BATCH and not store.find(recipe.id)
        if not small or (waiting and waiting[-1].number != batch.number - 1):
            close_group()
        if small:
            waiting.append(batch)
        else:
            recipes.append(recipe)
    close_group()
    return list({recipe.id: recipe for recipe in recipes}.values())


def _recipe(store: Store, batch: Batch, variants: Sequence[ImputeParameters]) -> Recipe:
    """A stored run that serves, with more cells or with values too; or else what was asked for."""
    some = scope_of(store) and len(batch.kept) < batch.size
    recipes = [
        Recipe.of(asked, inputs={"cells": batch.run}, uses=uses)
        for uses in [scope_of_batches([batch])] * bool(some) + [None]
        for asked in variants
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
        made = run.parameters(ImputeParameters)
        if (
            made.method == name
            and not run.auxiliary
            and not size_clash(made, resolution, max_distance)
        ):
            return made
    return ImputeParameters.given(method=name)


def size_clash(
    imputation: ImputeParameters, resolution: int | None, max_distance: int | None
) -> str | None:
    """In words, a size that was asked for and is not this imputation's."""
    for option, asked, made in (
        ("--resolution", resolution, imputation.resolution),
        ("--max-distance", max_distance, imputation.max_distance),
    ):
        if asked and made and asked != made:
            return (
                f"{option} is {format_size(asked)}, but that of the --imputation is "
                f"{format_size(made)}"
            )
    return None
