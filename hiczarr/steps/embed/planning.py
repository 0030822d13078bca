"""From what a user asked for to the one form that names a run."""

from hiczarr.dataset.cells import Cells
from hiczarr.errors import InputError
from hiczarr.execution.job import Job
from hiczarr.genome import format_size
from hiczarr.schema.embed import EXACT_CELLS, LANDMARKS, METHODS, EmbedParameters
from hiczarr.schema.impute import ImputeParameters, coarser_resolution, require_two_bins
from hiczarr.schema.methods import SHARE
from hiczarr.schema.store import Run
from hiczarr.steps.embed.protocol import Problem
from hiczarr.steps.impute import size_clash
from hiczarr.store.store import Store

FROM_SCORE = "from_score"
"""The role of the runs of `score` that an embedding was made from."""
TRUNCATED_CELLS = 1024
"""With more cells to fit than this, `auto` truncates the first stage's eigenproblems."""


def require_cells(count: int, which: str) -> None:
    if count < 2:
        raise InputError(
            f"An embedding needs two cells or more, and {'one' if count else 'none'} {which}. "
            "`hiczarr qc` shows which cells pass quality control, and changes the rules."
        )


def resolve_parameters(parameters: EmbedParameters, store: Store, fitted: int) -> EmbedParameters:
    """Fill in all that depends on the store, for `fitted` cells that pass quality control."""
    method, genome = METHODS[parameters.method], store.genome
    chosen = genome.choose(parameters.chromosomes or method.chromosomes)
    unstated = method.chromosomes is None and chosen.chromosomes == genome.featured
    choice = None if unstated else genome.choice([c.name for c in chosen.chromosomes])
    parameters = parameters.model_copy(update={"chromosomes": choice})
    if method.imputation is None:
        resolution = coarser_resolution(parameters.resolution, store.resolution)
        update: dict[str, object] = {"resolution": resolution}
        if parameters.solver or (fitted > EXACT_CELLS and not parameters.landmarks):
            update |= {"solver": "streamed", "landmarks": parameters.landmarks or EXACT_CELLS}
        return parameters.model_copy(update=update)
    imputation = _imputation(parameters, store)
    require_two_bins(chosen, imputation.resolution or store.resolution)
    share, solver, landmarks = parameters.share, parameters.solver, parameters.landmarks
    if parameters.method == "pca" and share is None:
        share = SHARE if imputation.walks else 1.0
    staged = parameters.model_copy(update={"share": share}).staged
    if solver == "auto" and (landmarks or fitted > EXACT_CELLS):
        # With so many cells the usual first stage keeps all that counts, so it can be left out.
        solver = "landmark" if landmarks or share not in (None, SHARE, 1) else "streamed"
    elif solver in ("auto", "truncated"):
        truncate = staged and (solver == "truncated" or fitted > TRUNCATED_CELLS)
        solver = "truncated" if truncate else "exact"
    resolved = {
        "imputation": imputation,
        "resolution": imputation.resolution,
        "max_distance": imputation.max_distance,
        "share": 1.0 if share and solver == "streamed" else share,
        "solver": solver,
        "landmarks": (landmarks or LANDMARKS) if solver in ("landmark", "streamed") else None,
    }
    return parameters.model_copy(update=resolved)


def with_imputation(job: Job, parameters: EmbedParameters, cells: Cells) -> Problem:
    """Impute what resolved parameters need, unless that has been done."""
    if parameters.imputation is None:
        return Problem(parameters, cells, None, job.store.genome)
    from hiczarr.steps.impute import ensure_imputation

    return Problem(
        parameters, cells, ensure_imputation(job, parameters.imputation), job.store.genome
    )


def _imputation(parameters: EmbedParameters, store: Store) -> ImputeParameters:
    imputation = parameters.imputation or ImputeParameters.given(
        method=METHODS[parameters.method].imputation
    )
    if clash := size_clash(imputation, parameters.resolution, parameters.max_distance):
        raise InputError(
            f"{clash}. Give only one of the two, or name the imputation by its method."
        )
    sizes = parameters.model_dump(include={"resolution", "max_distance"}, exclude_none=True)
    # A walk's bits are all that is read, and a run that has its values too serves as well.
    update = {**sizes, "bits_only": imputation.walks}
    return imputation.model_copy(update=update).resolved(store.resolution)


def score_of(embedding: Run) -> str | None:
    """The id that stands for the scores that a run embeds, if any."""
    return next(reversed(embedding.recipe.inputs.get(FROM_SCORE, ())), None)


def with_scores(job: Job, parameters: EmbedParameters, cells: Cells, name: str | None) -> Problem:
    """Find or compute the scores that are named, or else the newest of the method's kind."""
    from hiczarr.steps.score import named_scores

    scores = named_scores(job, name or parameters.method)
    kind, resolution = scores.parameters.kind, scores.parameters.resolution
    if kind != parameters.method:
        raise InputError(f"{name} holds scores of {kind}. Give --method {kind}, or no --method.")
    if parameters.resolution not in (None, resolution):
        raise InputError(
            f"These scores have bins of {format_size(resolution)}. Leave out --resolution, or give "
            f"it to `hiczarr score --kind {kind}` first."
        )
    sized = parameters.model_copy(update={"resolution": resolution})
    resolved = resolve_parameters(sized, job.store, int(cells.passed.sum()))
    return Problem(resolved, cells, None, job.store.genome, scores)
