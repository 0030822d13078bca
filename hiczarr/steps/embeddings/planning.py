"""From what a user asked for to the one form that names a run."""

from typing import get_args

from hiczarr.errors import InputError
from hiczarr.genome import format_size
from hiczarr.schema.embed import EXACT_CELLS, LANDMARKS, METHODS, EmbedParameters
from hiczarr.schema.impute import ImputeParameters, Method, coarser_resolution, require_two_bins
from hiczarr.steps.cells import Cells
from hiczarr.steps.embeddings.protocol import Problem
from hiczarr.steps.job import Job
from hiczarr.store.store import Store
from hiczarr.text import listed

TRUNCATED_CELLS = 1024
"""With more cells to fit than this, `auto` truncates the first stage's eigenproblems."""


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
        if own.method == name and not run.aside and not _clash(own, resolution, max_distance):
            return own
    return ImputeParameters.given(method=name)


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
    require_two_bins(store.genome, imputation.resolution or store.resolution)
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
    if clash := _clash(imputation, parameters.resolution, parameters.max_distance):
        raise InputError(
            f"{clash}. Give only one of the two, or name the imputation by its method."
        )
    sizes = parameters.model_dump(include={"resolution", "max_distance"}, exclude_none=True)
    # A walk's bits are all that is read, and a run that has its values too serves as well.
    update = {**sizes, "bits_only": imputation.walks}
    return imputation.model_copy(update=update).settled(store.resolution)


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
