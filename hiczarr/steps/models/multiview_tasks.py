"""The multiview model's tasks: one for each split to fit, and one for each block to score."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from xxhash import xxh3_64_intdigest

from hiczarr.classifiers.multiview.design import BLOCK_CELLS
from hiczarr.classifiers.multiview.model import MultiviewModel
from hiczarr.classifiers.multiview.training import TrainingCells, fit_multiview, peak_bytes
from hiczarr.classifiers.scores import Scores
from hiczarr.genome import Genome
from hiczarr.numerics.pools import Contacts
from hiczarr.schema.classify import ClassifyParameters
from hiczarr.schema.multiview import MultiviewSettings
from hiczarr.steps.imputation.counts import Counts
from hiczarr.steps.job import Job
from hiczarr.steps.models.protocol import Fit, Problem, Query, Split, StoredModel

_TASK_CELLS = 4 * BLOCK_CELLS
_SCORING_BYTES = 300 * 10**6


@dataclass(frozen=True)
class _Source:
    """A store's cis contacts, on the bins of a model's genome."""

    counts: Counts
    bins: np.ndarray
    targets: np.ndarray
    """The model's bin for each of the store's, or -1."""
    reach: np.ndarray
    """For each of the store's bins, the last that its contacts are kept with."""

    @classmethod
    def of(
        cls, job: Job, parameters: ClassifyParameters, genome: Genome, names: Mapping[str, str]
    ) -> Self:
        """`names` has the store's name for each chromosome of `genome` that it holds."""
        counts = Counts.of(job.store, parameters.resolution)
        bins = np.array([chromosome.bins(counts.resolution) for chromosome in genome.featured])
        offsets = counts.genome.offsets(counts.resolution)
        firsts = {c.name: offsets[i] for i, c in enumerate(counts.genome.chromosomes)}
        targets, reach = np.full((2, offsets[-1]), -1, np.int32)
        for chromosome, size, end in zip(genome.featured, bins, np.cumsum(bins), strict=True):
            if chromosome.name in names:
                own = firsts[names[chromosome.name]] + np.arange(size)
                farthest = (parameters.max_distance or chromosome.length) // counts.resolution
                targets[own] = np.arange(end - size, end)
                reach[own] = np.minimum(own + min(farthest, size), own[-1])
        return cls(counts, bins, targets, reach)

    def read(self, rows: np.ndarray) -> Contacts:
        cells = [(np.empty(0, np.int32),) * 3]
        for pixels in self.counts.pixels(rows):
            kept = pixels.bin2 <= self.reach.take(pixels.bin1)
            cells.append((pixels.bin1[kept], pixels.bin2[kept], pixels.count[kept]))
        cell = np.repeat(np.arange(len(rows), dtype=np.int32), [len(own[0]) for own in cells[1:]])
        bin1, bin2, count = map(np.concatenate, zip(*cells, strict=True))
        bin1, bin2 = self.targets.take(bin1), self.targets.take(bin2)
        return Contacts(len(rows), cell, bin1, bin2, count.astype(np.float32))


def fit_splits(job: Job, problem: Problem) -> list[Fit]:
    parameters, genome = problem.parameters, job.store.genome
    source = _Source.of(job, parameters, genome, {c.name: c.name for c in genome.featured})
    # By name, so that the order of a store's cells decides no inner fold and no thinning.
    lots = np.array(
        [xxh3_64_intdigest(name.encode(), parameters.seed) for name in problem.cells.names],
        np.uint64,
    )
    # The final model's cells may be any number, so they are scored in tasks of their own.
    splits = [
        Split(split.train[np.argsort(lots[split.train], kind="stable")], split.test)
        for split in (replace(problem.final, test=problem.final.test[:0]), *problem.folds)
    ]
    memory = peak_bytes(source.bins, problem.labels[problem.final.train], _settings(parameters))
    job.require(memory=memory, remedy="Raise --memory, or use a coarser --resolution.")
    task = partial(_fit, source, problem.labels, problem.classes, parameters)
    fits = job.stream(task, splits, label="Fitting multiview", memory=memory)
    final = next(fits)
    folds = [replace(fit, weights={}) for fit in fits]
    model = MultiviewModel.from_arrays(final.weights, source.bins)
    return [*folds, replace(final, test=_score_in_tasks(job, source, model, problem.final.test))]


def score_query(job: Job, stored: StoredModel, query: Query) -> Scores:
    source = _Source.of(job, stored.parameters, stored.card.genome, query.chromosomes)
    with stored.reading_weights():
        model = MultiviewModel.from_arrays(stored.weights, source.bins)
        if _score(source, model, np.empty(0, int)).logits.shape[1] != len(stored.card.classes):
            raise ValueError("they are for another number of types")
    return _score_in_tasks(job, source, model, np.arange(len(query.cells)))


def _settings(parameters: ClassifyParameters) -> MultiviewSettings:
    assert isinstance(parameters.model, MultiviewSettings)
    return parameters.model


def _fit(
    source: _Source, labels: np.ndarray, classes: int, parameters: ClassifyParameters, split: Split
) -> Fit:
    cells = TrainingCells(
        lambda positions: source.read(split.train[positions]),
        labels[split.train],
        classes,
        source.bins,
    )
    model, validation = fit_multiview(cells, _settings(parameters), parameters.seed)
    return Fit(_score(source, model, split.test), validation, model.arrays())


def _score_in_tasks(job: Job, source: _Source, model: MultiviewModel, rows: np.ndarray) -> Scores:
    task, blocks = partial(_score, source, model), _blocks(rows, _TASK_CELLS)
    if len(blocks) == 1:
        return task(rows)
    return Scores.joined(job.map(task, blocks, label="Scoring cells", memory=_SCORING_BYTES))


def _score(source: _Source, model: MultiviewModel, rows: np.ndarray) -> Scores:
    return Scores.joined([model.scores(source.read(own)) for own in _blocks(rows, BLOCK_CELLS)])


def _blocks(rows: np.ndarray, size: int) -> list[np.ndarray]:
    """At least one, though it be empty."""
    return np.split(rows, range(size, len(rows), size))
