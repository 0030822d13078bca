"""The multiview model's tasks: one for each split to fit, and one for each block to score."""

from dataclasses import replace
from functools import partial

import numpy as np

from hiczarr.classifiers.predictions import Scores
from hiczarr.dataset.counts import ContactSource
from hiczarr.dataset.rows import in_blocks, shuffled
from hiczarr.execution.job import Job
from hiczarr.schema.classify import ClassifyParameters, MultiviewSettings
from hiczarr.steps.classify.multiview.coefficients import BLOCK_CELLS
from hiczarr.steps.classify.multiview.model import MultiviewModel
from hiczarr.steps.classify.multiview.training import TrainingCells, fit_multiview, peak_bytes
from hiczarr.steps.classify.protocol import Fit, Problem, Query, Split, StoredModel

_TASK_CELLS = 4 * BLOCK_CELLS
_SCORING_BYTES = 300 * 10**6


def fit_splits(job: Job, problem: Problem) -> list[Fit]:
    parameters = problem.parameters
    genome = job.store.genome.choose(parameters.chromosomes)
    source = ContactSource.of(job.store, parameters.resolution, parameters.max_distance, genome)
    if problem.depth is not None:
        source = source.thinned(problem.kept_shares, parameters.seed)
    # The final model's cells may be any number, so they are scored in tasks of their own.
    splits = [
        Split(
            shuffled(problem.cells.names, split.train, parameters.seed),
            split.test[: 0 if split is problem.final else None],
        )
        for split in problem.splits
    ]
    memory = peak_bytes(source.bins, problem.labels[splits[-1].train], _settings(parameters))
    job.require(memory=memory, remedy="Raise --memory, or use a coarser --resolution.")
    depths = problem.cells.cis * problem.kept_shares
    task = partial(_fit, source, problem.labels, depths, problem.classes, parameters)
    fits = job.map(task, splits, label="Fitting multiview", memory=memory)
    if problem.final is not None:
        model = MultiviewModel.from_arrays(fits[-1].weights, source.bins)
        fits[-1] = replace(fits[-1], test=_score_in_tasks(job, source, model, problem.final.test))
    return fits


def score_query(job: Job, stored: StoredModel, query: Query) -> Scores:
    card, distance = stored.card, stored.parameters.max_distance
    genome = card.genome.choose(stored.parameters.chromosomes)
    source = ContactSource.of(job.store, card.resolution, distance, genome, query.chromosomes)
    with stored.reading_weights():
        model = MultiviewModel.from_arrays(stored.weights, source.bins)
        if _score(source, model, np.empty(0, int)).logits.shape[1] != card.scored_classes:
            raise ValueError("they are for another number of types")
    return _score_in_tasks(job, source, model, np.arange(len(query.cells)))


def _settings(parameters: ClassifyParameters) -> MultiviewSettings:
    assert isinstance(parameters.model, MultiviewSettings)
    return parameters.model


def _fit(
    source: ContactSource,
    labels: np.ndarray,
    contacts: np.ndarray,
    classes: int,
    parameters: ClassifyParameters,
    split: Split,
) -> Fit:
    cells = TrainingCells(
        lambda positions: source.read(split.train[positions]),
        labels[split.train],
        classes,
        source.bins,
        contacts[split.train],
    )
    model, validation = fit_multiview(cells, _settings(parameters), parameters.seed)
    return Fit(_score(source, model, split.test), validation, model.arrays())


def _score_in_tasks(
    job: Job, source: ContactSource, model: MultiviewModel, rows: np.ndarray
) -> Scores:
    task, blocks = partial(_score, source, model), in_blocks(rows, _TASK_CELLS)
    if len(blocks) == 1:
        return task(rows)
    return Scores.joined(job.map(task, blocks, label="Scoring cells", memory=_SCORING_BYTES))


def _score(source: ContactSource, model: MultiviewModel, rows: np.ndarray) -> Scores:
    return Scores.joined([model.scores(source.read(own)) for own in in_blocks(rows, BLOCK_CELLS)])
