"""From what a user asked for to the one form that names a run."""

from typing import get_args

from hiczarr.errors import InputError
from hiczarr.genome import format_size
from hiczarr.schema.embed import EXACT_CELLS, LANDMARKS, METHODS, EmbedParameters
from hiczarr.schema.impute import ImputeParameters, Method, coarser_resolution
from hiczarr.steps.cells import Cells
from hiczarr.steps.embeddings.protocol import Problem
from hiczarr.steps.job import Job
from hiczarr.store.store import Store

TRUNCATED_CELLS = 1024
"""With more cells to fit than this, `auto` truncates the first stage's eigenproblems."""


def named_imputation(store: Store, name: str) -> ImputeParameters:
    """The parameters of a run named by tag or id, or of a method's newest run, or its defaults."""
    if name in store.tags or name not in get_args(Method):
        return store.resolve(name, "impute").parameters(ImputeParameters)
    runs = [run for run in store.runs("impute") if run.recipe.parameters["method"] == name]
    return runs[-1].parameters(ImputeParameters) if runs else ImputeParameters.given(method=name)


def require_cells(count: int, which: str) -> None:
    if count < 2:
        raise InputError(
            f"An embedding needs two cells or more, and {'one' if count else 'none'} {which}. "
            "`hiczarr qc` shows which cells pass quality control, and changes the rules."
        )


def settle(parameters: EmbedParameters, store: Store, fitted: int) -> EmbedParameters:
    """Fill in all that depends on the store, for `fitted` cells that pass quality control."""
    implied = METHODS[parameters.method].imputation
    if implied is None:
        resolution = coarser_resolution(parameters.resolution, store.resolution)
        return parameters.model_copy(update={"resolution": resolution})
    imputation = _imputation(parameters, store)
    share, solver, landmarks = parameters.share, parameters.solver, parameters.landmarks
    if parameters.method == "pca" and share is None:
        share = 0.2 if imputation.walks else 1.0
    staged = parameters.model_copy(update={"share": share}).staged
    if solver == "auto" and (landmarks or fitted > EXACT_CELLS):
        solver = "landmark"
    elif solver in ("auto", "truncated"):
        truncate = staged and (solver == "truncated" or fitted > TRUNCATED_CELLS)
        solver = "truncated" if truncate else "exact"
    settled = {
        "imputation": imputation,
        "resolution": imputation.resolution,
        "max_distance": imputation.max_distance,
        "share": share,
        "solver": solver,
        "landmarks": (landmarks or LANDMARKS) if solver == "landmark" else None,
    }
    return parameters.model_copy(update=settled)


def pose(job: Job, parameters: EmbedParameters, cells: Cells) -> Problem:
    """Impute what settled parameters need, unless that has been done."""
    if parameters.imputation is None:
        return Problem(parameters, cells, None)
    from hiczarr.steps.impute import ensure_imputation

    return Problem(parameters, cells, ensure_imputation(job, parameters.imputation))


def _imputation(parameters: EmbedParameters, store: Store) -> ImputeParameters:
    imputation = parameters.imputation or ImputeParameters.given(
        method=METHODS[parameters.method].imputation
    )
    for name in ("resolution", "max_distance"):
        asked, own = getattr(parameters, name), getattr(imputation, name)
        if asked and own and asked != own:
            raise InputError(
                f"--{name.replace('_', '-')} is {format_size(asked)}, but that of the "
                f"--imputation is {format_size(own)}. Give only one of the two, or make the "
                "imputation that you want with `hiczarr impute`."
            )
        imputation = imputation.model_copy(update={name: asked or own})
    # A walk's bits are all that is read, and a run that has its values too serves as well.
    return imputation.model_copy(update={"bits_only": imputation.walks}).settled(store.resolution)
