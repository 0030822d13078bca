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
    source = ContactSource.of(job.store, parameters.resolution, parameters.max_distance)
    # The final model's cells may be any number, so they are scored in tasks of their own.
    splits = [
        Split(shuffled(problem.cells.names, split.train, parameters.seed), split.test)
        for split in (replace(problem.final, test=problem.final.test[:0]), *problem.folds)
    ]
    memory = peak_bytes(source.bins, problem.labels[problem.final.train], _settings(parameters))
    job.require(memory=memory, remedy="Raise --memory, or use a coarser --resolution.")
    task = partial(_fit, source, problem.labels, problem.cells.cis, problem.classes, parameters)
    fits = job.stream(task, splits, label="Fitting multiview", memory=memory)
    final = next(fits)
    folds = [replace(fit, weights={}) for fit in fits]
    model = MultiviewModel.from_arrays(final.weights, source.bins)
    return [*folds, replace(final, test=_score_in_tasks(job, source, model, problem.final.test))]


def score_query(job: Job, stored: StoredModel, query: Query) -> Scores:
    card, distance = stored.card, stored.parameters.max_distance
    source = ContactSource.of(job.store, card.resolution, distance, card.genome, query.chromosomes)
    with stored.reading_weights():
        model = MultiviewModel.from_arrays(stored.weights, source.bins)
        if _score(source, model, np.empty(0, int)).logits.shape[1] != len(stored.card.classes):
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
