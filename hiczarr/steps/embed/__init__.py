"""`embed`: a few numbers for each cell, from its contacts or from a table made elsewhere."""

from __future__ import annotations

import logging
import os
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from hiczarr.dataset.batches import whole
from hiczarr.dataset.cells import Cells
from hiczarr.dataset.subset import Selection, chosen
from hiczarr.errors import HiczarrError, InputError
from hiczarr.execution.job import Device, Job, Memory, Scheduler, Where, Workers
from hiczarr.formats.atomic import check_out
from hiczarr.formats.tsv import write_tsv
from hiczarr.genome import ChromosomeChoice
from hiczarr.schema.embed import IMPORTED, METHODS, EmbedParameters
from hiczarr.schema.impute import read_size
from hiczarr.schema.methods import choices
from hiczarr.schema.store import Recipe, Run, Summary
from hiczarr.steps.embed.planning import (
    FROM_SCORE,
    require_cells,
    resolve_parameters,
    score_of,
    with_imputation,
    with_scores,
)
from hiczarr.steps.embed.protocol import Problem, embedder
from hiczarr.steps.embed.result import Embedding
from hiczarr.steps.impute import named_imputation
from hiczarr.store.draft import Draft
from hiczarr.text import counted as how_many

if TYPE_CHECKING:
    from pandas import DataFrame

logger = logging.getLogger(__name__)


def embed(
    store: Where,
    *,
    method: str | None = None,
    components: int | None = None,
    imputation: str | None = None,
    resolution: int | str | None = None,
    max_distance: int | str | None = None,
    chromosomes: ChromosomeChoice = None,
    kernel: str | None = None,
    gamma: float | None = None,
    coef0: float | None = None,
    degree: int | None = None,
    share: float | None = None,
    solver: str | None = None,
    landmarks: int | None = None,
    pad: int | None = None,
    seed: int = 0,
    from_score: str | None = None,
    scores: str | os.PathLike[str] | DataFrame | None = None,
    out: str | os.PathLike[str] | None = None,
    where: Selection = None,
    overwrite: bool = False,
    dask_scheduler: Scheduler = None,
    memory: Memory = None,
    workers: Workers = None,
    device: Device = "cpu",
) -> Embedding:
    """Embed the cells, imputing them first if the method needs it.

    The cells that pass quality control are fitted, and every cell gets scores.

    Args:
        store: The store's path or URL.
        where: Only these cells: conditions such as `"donor=21yr"`, names, or a mask.
        method: `multiview`, `pca`, `kpca`, `raw-pca`, `decay` or `hicrep-mds`; or a kind of score:
            `compartments`, `insulation` or `genes`. By default, the first of these that has the
            other options given.
        components: How many numbers a cell gets; 50 by default.
        imputation: An imputation's tag, id or method, in place of the one that `method` implies.
        resolution: Coarsen to this bin size, as in `1Mb`.
        max_distance: Use only pixels this near the diagonal.
        chromosomes: `autosomes`, `all` (with X) or a list of names. By default, the autosomes
            for `multiview` and all for the other methods.
        kernel: For `kpca`: `sigmoid` (the default), `linear`, `rbf`, `cosine` or `polynomial`.
        gamma: The kernel's scale; 1 / features by default.
        coef0: The constant of the sigmoid and polynomial kernels; 1 by default.
        degree: Of the polynomial kernel; 3 by default.
        share: The share of each chromosome's components that `pca` keeps in its first stage.
        solver: `auto`, `exact`, `truncated`, `streamed` or `landmark`.
        landmarks: Fit on a sample of this many cells; for `streamed`, start from so many.
        pad: For `hicrep-mds`, the bins that its mean filter reaches to each side; 1 by default.
        seed: The seed of all that is random.
        from_score: Embed this run of `score`, by tag or id, and not the newest of its kind.
        scores: Import this embedding in place of making one: a table or frame that has the cells'
            names in its first column or its index, and numbers in the others.
        out: Also write the scores to this file.
        overwrite: Replace `out` even if it is not an earlier output of this command.
        dask_scheduler: Where to compute.
        memory: The memory to stay within.
        workers: How many cores to use.
        device: `cpu` or `gpu`.
    """
    if out is not None:
        check_out(out, overwrite=overwrite, by=("embed", store))
    sizes = [read_size(resolution), read_size(max_distance)]
    with Job.start(chosen(store, where), dask_scheduler, memory, device, workers) as job:
        named = None if imputation is None else named_imputation(job.store, imputation, *sizes)
        method = method or (from_score and _kind_of_score(job, from_score))
        parameters = EmbedParameters.given(
            method=method,
            components=components,
            imputation=named,
            resolution=resolution,
            max_distance=max_distance,
            chromosomes=chromosomes,
            kernel=kernel,
            gamma=gamma,
            coef0=coef0,
            degree=degree,
            share=share,
            solver=solver,
            landmarks=landmarks,
            pad=pad,
            seed=seed,
        )
        if scores is None:
            embedding = ensure_embedding(job, parameters, from_score)
        elif method in (None, IMPORTED) and parameters == EmbedParameters.given(method=method):
            from hiczarr.steps.embed.imported import import_embedding

            embedding = import_embedding(job, scores)
        else:
            raise InputError("--scores imports an embedding as it is: leave out the other options.")
        job.store.prefer(embedding.run)
    if out is not None:
        write_tsv(out, embedding.frame().reset_index())
    return embedding


def ensure_embedding(
    job: Job, parameters: EmbedParameters, from_score: str | None = None
) -> Embedding:
    """The embedding of the store's present cells, made now unless it has been before."""
    if parameters.method == IMPORTED:
        raise InputError("To import an embedding, name its table with `embed --scores`.")
    cells = Cells.of(job.store).required()
    fitted = int(cells.passed.sum())
    require_cells(fitted, "passes quality control")
    if from_score or METHODS[parameters.method].reads_scores:
        problem = with_scores(job, parameters, cells, from_score)
    else:
        problem = with_imputation(job, resolve_parameters(parameters, job.store, fitted), cells)
    sources = {"imputation": problem.imputation, FROM_SCORE: problem.scores}
    inputs = {role: source.runs for role, source in sources.items() if source is not None}
    recipe = Recipe.of(problem.parameters, inputs=inputs, uses=cells.uses())
    return Embedding.of(job.store, job.make(recipe, partial(_build, job, problem)))


def named_embedding(
    job: Job,
    name: str | None,
    *,
    resolution: int | str | None = None,
    max_distance: int | str | None = None,
    chromosomes: ChromosomeChoice = None,
) -> Embedding:
    """What `--embedding` means in every command, built or brought up to date if need be.

    A tag or an id is that run. A method is its newest run that has the sizes and chromosomes
    given, or else its defaults. Scores, named by kind, tag or id, are embedded. None is the
    default method with its defaults.
    """
    store = job.store
    by_method = name is None or (name in METHODS and name not in store.tags)
    asked = EmbedParameters.given(
        method=name if by_method else None,
        resolution=resolution,
        max_distance=max_distance,
        chromosomes=chromosomes,
    )
    if name is None:
        return ensure_embedding(job, asked)
    if by_method:
        run = _newest(job, asked)
        if run is None and name == IMPORTED:
            raise InputError(
                f"{store.location} has no imported embedding. `embed --scores` adds one."
            )
        if run is None:
            return ensure_embedding(job, asked)
        if METHODS[name].reads_scores:  # There may be newer scores of its kind.
            return ensure_embedding(
                job, _as_asked(run).model_copy(update={"resolution": asked.resolution})
            )
    else:
        run = _run_named(job, name)
        if run.step == "score":
            kind = _kind_of_score(job, name)
            options = asked.model_dump(include={"resolution", "max_distance", "chromosomes"})
            return ensure_embedding(job, EmbedParameters.given(method=kind, **options), name)
        if option := _differing_option(job, run, asked):
            raise InputError(
                f"The embedding {name} was made with another {option}. Leave that option out, or "
                "give a method as the --embedding."
            )
    return _up_to_date(job, Embedding.of(store, run), name)


def _run_named(job: Job, name: str) -> Run:
    try:
        run = job.store.resolve(name)
        return run if run.step == "score" else job.store.resolve(name, "embed")
    except InputError as error:
        raise InputError(f"{error} An embedding's method may be {choices(METHODS)}.") from None


def _kind_of_score(job: Job, name: str) -> str:
    by_kind = name in METHODS and name not in job.store.tags and METHODS[name].reads_scores
    kind = name if by_kind else str(job.store.resolve(name, "score").recipe.parameters["kind"])
    if kind not in METHODS:
        raise InputError(
            f"Scores of the {kind} are columns of the cell table, and are not embedded."
        )
    return kind


def _as_asked(run: Run) -> EmbedParameters:
    """A run's parameters, less a solver that the cells may have outgrown."""
    parameters = run.parameters(EmbedParameters)
    outgrown = parameters.solver in ("exact", "truncated")
    return parameters.model_copy(update={"solver": "auto"} if outgrown else {})


def _newest(job: Job, asked: EmbedParameters) -> Run | None:
    """The newest that a user made by this method, as this hiczarr computes it."""
    runs = job.store.results("embed")
    if asked.method == IMPORTED:  # It cannot be made again, so a subset takes the store's.
        runs = [*whole(job.store).results("embed"), *runs]
    for run in reversed(runs):
        recipe = run.recipe
        same = recipe.parameters["method"] == asked.method and recipe.algorithm == asked.algorithm
        if same and not run.auxiliary and not _differing_option(job, run, asked):
            return run
    return None


def _differing_option(job: Job, run: Run, asked: EmbedParameters) -> str | None:
    made, genome = run.parameters(EmbedParameters), job.store.genome
    if asked.resolution not in (None, made.resolution):
        return "--resolution"
    if asked.max_distance not in (None, made.max_distance):
        return "--max-distance"
    if asked.chromosomes and genome.choose(asked.chromosomes) != genome.choose(made.chromosomes):
        return "--chromosomes"
    return None


def _up_to_date(job: Job, embedding: Embedding, name: str) -> Embedding:
    uses, cells = embedding.run.recipe.uses, Cells.of(job.store)
    if embedding.parameters.method == IMPORTED:
        then = cells.aligned(np.ones(len(embedding.scores), bool), embedding.run, False)
        if added := int((~then).sum()):
            logger.warning(
                "The embedding %s has no scores for %s.", name, how_many(added, "newer cell")
            )
        return embedding
    changes = " and ".join(cells.outdated(uses)) if uses else ""
    if not changes:
        return embedding
    logger.info("Since the embedding %s was made, %s; bringing it up to date.", name, changes)
    try:
        return ensure_embedding(job, _as_asked(embedding.run), score_of(embedding.run))
    except HiczarrError:
        if job.store.location.writable:
            raise
    logger.warning("The store is read-only, so the outdated embedding %s is used.", name)
    return embedding


def _build(job: Job, problem: Problem, draft: Draft) -> Summary:
    parameters, passed = problem.parameters, problem.cells.passed
    fit = embedder(parameters.method).fit(job, problem, np.flatnonzero(passed), draft)
    cells, components = fit.scores.shape
    if components < parameters.components:
        logger.info(
            "The embedding has %d components, not %d, since these cells support no more.",
            *(components, parameters.components),
        )
    draft.write_array("scores", fit.scores.astype(np.float32))
    fitted = passed if fit.fitted is None else np.isin(np.arange(cells), fit.fitted)
    draft.write_array("fitted", fitted)
    if fit.corrected is not None:
        draft.write_array("corrected", fit.corrected.astype(np.float32))
    return {"cells": cells, "fitted": int(fitted.sum()), "components": components}
