"""Scores for cells that an embedding has not seen: those of a fold, and another store's."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from hiczarr.dataset.cells import Cells
from hiczarr.errors import InputError
from hiczarr.execution.job import Job
from hiczarr.steps.embed.planning import require_cells, score_of, with_imputation, with_scores
from hiczarr.steps.embed.protocol import Problem, embedder
from hiczarr.steps.embed.result import Embedding
from hiczarr.steps.impute.result import Imputation


def refit(job: Job, embedding: Embedding, held_out: Sequence[np.ndarray]) -> list[np.ndarray]:
    """For each set of rows, every cell's scores under a fit that never saw those rows.

    Fitted cells' scores are corrected to look like those of new cells. With no rows held out, or
    for an embedding that cannot be refitted, the space is the stored one, as in `transform`.
    The embedding must be up to date, as `ensure_embedding` and `named_embedding` leave it.
    """
    cells, stored = Cells.of(job.store), embedding.data
    whole = stored.load("corrected") if stored.has("corrected") else embedding.scores
    results = [cells.aligned(whole, embedding.run)] * len(held_out)
    fitted = np.flatnonzero(cells.passed)
    trainings = {i: np.setdiff1d(fitted, rows) for i, rows in enumerate(held_out)}
    trainings = {i: rows for i, rows in trainings.items() if len(rows) < len(fitted)}
    if trainings and embedding.can_refit:
        require_cells(min(map(len, trainings.values())), "is left when a fold is held out")
        job.executor.limit_blas()
        method = embedder(embedding.parameters.method)
        refits = method.refit(
            job, _problem(job, embedding, cells), list(trainings.values()), stored
        )
        for i, scores in zip(trainings, refits, strict=True):
            results[i] = _widened(scores, whole.shape[1])
    return results


def transform(job: Job, reference: Embedding, chromosomes: Mapping[str, str]) -> np.ndarray:
    """The job's cells in another store's embedding, of which only that one run is read.

    `chromosomes` gives this store's name for each of the reference's that its genome has. The
    cells are imputed as the reference's were, unless they have been already.
    """
    parameters = reference.parameters
    if not reference.can_transform:
        raise InputError(
            f"The {parameters.method} embedding, run {reference.run.id}, cannot score new cells. "
            "Build the reference's model on another embedding, such as pca or kpca."
        )
    job.executor.limit_blas()
    problem = with_imputation(job, parameters, Cells.of(job.store).required())
    scores = embedder(parameters.method).transform(job, problem, reference.data, chromosomes)
    return scores.astype(np.float32)


def _problem(job: Job, embedding: Embedding, cells: Cells) -> Problem:
    if name := score_of(embedding.run):
        problem = with_scores(job, embedding.parameters, cells, name)
        return replace(problem, parameters=embedding.parameters)
    runs = job.store.inputs(embedding.run, "imputation")
    imputation = Imputation.of(job.store, runs) if runs else None
    return Problem(embedding.parameters, cells, imputation, job.store.genome)


def _widened(scores: np.ndarray, components: int) -> np.ndarray:
    """A small fold spans fewer dimensions."""
    kept = scores[:, :components].astype(np.float32)
    return np.pad(kept, ((0, 0), (0, components - kept.shape[1])))
