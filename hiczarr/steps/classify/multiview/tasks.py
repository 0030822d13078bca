"""The multiview model's tasks: adding up the largest types, fitting splits, and scoring cells."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from hiczarr.classifiers.predictions import Scores
from hiczarr.dataset.counts import ContactSource
from hiczarr.dataset.rows import in_blocks, landmarks, pixel_blocks, shuffled
from hiczarr.execution.executor import PROCESS_BYTES
from hiczarr.execution.job import Job
from hiczarr.numerics.pools import Contacts
from hiczarr.schema.classify import MultiviewSettings
from hiczarr.steps.classify.multiview.coefficients import (
    BLOCK_CELLS,
    BLOCK_PIXELS,
    SAMPLE_A_CLASS,
    Pseudobulk,
    quota,
    ranks,
    share_factors,
)
from hiczarr.steps.classify.multiview.discriminant import ViewScores, reliability
from hiczarr.steps.classify.multiview.model import MultiviewModel, from_version_2
from hiczarr.steps.classify.multiview.pooling import Pooled
from hiczarr.steps.classify.multiview.training import (
    TrainingCells,
    fit_multiview,
    most_pixels,
    peak_bytes,
)
from hiczarr.steps.classify.multiview.views import PooledMap, depth
from hiczarr.steps.classify.protocol import Fit, Problem, Query, Split, StoredModel
from hiczarr.text import counted, listed

SINGLE_CELLS = 4000
"""Every split reads about this many training cells. The others are read once, into pseudobulks."""
_PSEUDOBULK_CELLS = 50
_PSEUDOBULK_PIXELS = 2**25
"""Of all the pseudobulks together."""
_TASK_CELLS = 4 * BLOCK_CELLS
_TESTED_IN_FIT = 1024
_POOLED_CELLS = 4000
_TASK_BYTES = 150 * 10**6
_KEPT_BYTES = 128 * 10**6


@dataclass
class Reader:
    """Reads blocks of cells, and keeps as many as there is `room` for. Threads share them."""

    source: ContactSource
    contacts: np.ndarray
    """Every cell's cis contacts."""
    room: int = 0
    _kept: dict[int, tuple[np.ndarray, ...]] = field(default_factory=dict)

    def __reduce__(self) -> tuple[Any, ...]:
        return Reader, (self.source, self.contacts, self.room)

    def blocks(self, rows: np.ndarray) -> list[np.ndarray]:
        pixels = most_pixels(self.source.bins, self.contacts)
        return pixel_blocks(rows, pixels, BLOCK_CELLS, BLOCK_PIXELS)

    def read(self, rows: np.ndarray) -> Contacts:
        if not (len(rows) and (self._kept or self.room > 0)):
            return self.source.read(rows)
        cells = [self._kept.get(row) or self._read_cell(row) for row in rows.tolist()]
        cell = np.repeat(np.arange(len(rows), dtype=np.int32), [len(c[0]) for c in cells])
        columns = zip(zip(*cells, strict=True), (np.int32, np.int32, np.float32), strict=True)
        joined = (np.concatenate(parts, dtype=kind, casting="unsafe") for parts, kind in columns)
        return Contacts(len(rows), cell, *joined)

    def _read_cell(self, row: int) -> tuple[np.ndarray, ...]:
        columns = self.source.read(np.array([row])).columns[1:]
        if self.room > 0:
            columns = tuple(c.astype(np.min_scalar_type(int(c.max(initial=0)))) for c in columns)
            self._kept[row] = columns
            self.room -= sum(column.nbytes for column in columns)
        return columns


@dataclass(frozen=True)
class _Fitting:
    single: np.ndarray
    """The training cells that are read one by one, in random order."""
    pseudobulks: Sequence[Pseudobulk]
    test: np.ndarray | None
    """None if they are scored in tasks of their own, for which the weights are returned."""


def fit_splits(job: Job, problem: Problem) -> list[Fit]:
    parameters, settings = problem.parameters, problem.parameters.model
    assert isinstance(settings, MultiviewSettings)
    genome = job.store.genome.choose(parameters.chromosomes)
    source = ContactSource.of(job.store, parameters.resolution, parameters.max_distance, genome)
    if problem.depth is not None:
        source = source.thinned(problem.kept_shares, parameters.seed)
    reader = Reader(source, problem.cells.cis * problem.kept_shares)
    trainings = [_training_rows(problem, split, settings.max_cells) for split in problem.splits]
    groups = _largest_groups(problem, trainings, source.bins)
    summed = np.concatenate([np.empty(0, int), *groups])
    singles = [rows[~np.isin(rows, summed)] for rows in trainings]

    memory = peak_bytes(source.bins, problem.labels[max(singles, key=len)], settings)
    memory += 4 * len(groups) * int(most_pixels(source.bins, np.array(2**62)))
    job.require(memory=memory, remedy="Raise --memory, or use a coarser --resolution.")
    pseudobulks = _pseudobulks(job, reader, problem.labels, groups)
    fittings = [
        _Fitting(
            single,
            [bulk for bulk, group in zip(pseudobulks, groups, strict=True) if group[0] in rows],
            None if split is problem.final or len(split.test) > _TESTED_IN_FIT else split.test,
        )
        for split, rows, single in zip(problem.splits, trainings, singles, strict=True)
    ]
    room = min(_KEPT_BYTES, (job.executor.memory - PROCESS_BYTES - memory) // 2)
    keeping = Reader(source, reader.contacts, room)
    task = partial(_fit, keeping, problem.labels, problem.classes, settings, parameters.seed)
    fits = job.map(task, fittings, label="Fitting multiview", memory=memory + room)
    for number, (split, fitting) in enumerate(zip(problem.splits, fittings, strict=True)):
        if fitting.test is None:
            model = MultiviewModel.from_arrays(fits[number].weights, source.bins)
            scores = _score_in_tasks(job, reader, model, Pooled(), split.test)
            fits[number] = replace(fits[number], test=scores)
    return fits


def score_query(job: Job, stored: StoredModel, query: Query) -> Scores:
    card, parameters = stored.card, stored.parameters
    genome, distance = card.genome.choose(parameters.chromosomes), parameters.max_distance
    source = ContactSource.of(job.store, card.resolution, distance, genome, query.chromosomes)
    reader, rows = Reader(source, query.cells.cis), np.arange(len(query.cells))
    with stored.reading_weights():
        arrays = stored.weights
        if stored.run.recipe.algorithm <= 2:
            arrays = from_version_2(arrays, source.bins)
        model = MultiviewModel.from_arrays(arrays, source.bins)
        if _score(reader, model, Pooled(), rows[:0]).logits.shape[1] != card.scored_classes:
            raise ValueError("they are for another number of types")
    deep = rows[query.cells.cis >= card.calibration.min_depth]
    if not (query.pooled and model.pooling and len(deep)):
        return _score_in_tasks(job, reader, model, Pooled(), rows)

    sample = landmarks(query.cells.names, deep, _POOLED_CELLS, 0)
    task, blocks = partial(_view_scores, reader, model), in_blocks(sample, _TASK_CELLS)
    sampled = ViewScores.joined(job.map(task, blocks, label="Scoring cells", memory=_TASK_BYTES))
    pooled, others = (
        Pooled.fit(model.classifier, model.pooling, sampled),
        np.setdiff1d(rows, sample),
    )
    parts = (
        pooled.scores(model.classifier, sampled),
        _score_in_tasks(job, reader, model, pooled, others),
    )
    scores = Scores.joined(parts)[np.argsort(np.concatenate([sample, others]))]
    names = [subtype.name or subtype.type for subtype in card.subtypes] or card.classes
    return replace(scores, notes=_notes(pooled, scores[deep], names))


def _notes(pooled: Pooled, scores: Scores, names: Sequence[str]) -> tuple[str, ...]:
    notes, weak = [], np.isinf(scores.novelty)
    if pooled.shift is not None:
        notes.append(
            "Taken together, these cells differ from the training cells in their decay curve, "
            "diagonal share or coverage, as cells of another protocol do. The difference that "
            "they share was removed before they were typed."
        )
    if weak.any():
        sizes = np.bincount(scores.logits[weak].argmax(axis=1))
        nearest = [names[k] for k in np.argsort(-sizes, kind="stable") if sizes[k]]
        notes.append(
            f"A group of {counted(int(weak.sum()), 'cell')} shows the contacts of the nearest type "
            f"({listed(nearest, 4)}) too weakly to be of that type, so it was called unknown."
        )
    return tuple(notes)


def _training_rows(problem: Problem, split: Split, most: int | None) -> np.ndarray:
    """In the order of their names' hashes. A limit takes from the largest classes first."""
    rows = shuffled(problem.cells.names, split.train, problem.parameters.seed)
    return rows if most is None else rows[_within_quota(problem.labels[rows], most)]


def _within_quota(labels: np.ndarray, total: int, least: int = 1) -> np.ndarray:
    return ranks(labels)[1] < max(least, quota(np.unique(labels, return_counts=True)[1], total))


def _largest_groups(
    problem: Problem, trainings: Sequence[np.ndarray], bins: np.ndarray
) -> list[np.ndarray]:
    """The cells that no split needs singly, by class and by the splits that train on them."""
    single = np.zeros(len(problem.labels), bool)
    member = np.zeros((len(problem.labels), len(trainings)), bool)
    for number, rows in enumerate(trainings):
        member[rows, number] = True
        single[rows[_within_quota(problem.labels[rows], SINGLE_CELLS, SAMPLE_A_CLASS)]] = True
    rows = shuffled(problem.cells.names, np.flatnonzero(member.any(axis=1) & ~single), 0)
    keys = np.column_stack([problem.labels[rows], np.packbits(member[rows], axis=1)])
    _, numbers, sizes = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
    most = _PSEUDOBULK_PIXELS // int(most_pixels(bins, np.array(2**62)))
    largest = np.argsort(-sizes, kind="stable")[:most]
    return [rows[numbers.ravel() == k] for k in largest if sizes[k] >= _PSEUDOBULK_CELLS]


def _pseudobulks(
    job: Job, reader: Reader, labels: np.ndarray, groups: Sequence[np.ndarray]
) -> list[Pseudobulk]:
    parts = [
        (n, part) for n, rows in enumerate(groups) for part in in_blocks(rows, 2 * _TASK_CELLS)
    ]
    task, sums = partial(_add_up, reader), dict[int, tuple[np.ndarray, float]]()
    results = job.stream(task, [p for _, p in parts], label="Adding up cells", memory=_TASK_BYTES)
    for (number, _), (counts, weight) in zip(parts, results, strict=True):
        so_far = sums.get(number, (np.float32(0), 0))
        sums[number] = so_far[0] + counts, so_far[1] + weight
    return [
        Pseudobulk(
            labels[groups[n][0]], len(groups[n]), weight, np.divide(counts, weight, out=counts)
        )
        for n, (counts, weight) in sums.items()
    ]


def _add_up(reader: Reader, rows: np.ndarray) -> tuple[np.ndarray, float]:
    """The weighted sum of these cells, each scaled to a typical depth, and that of the weights."""
    pooled, total = PooledMap(reader.source.bins), 0.0
    for block in reader.blocks(rows):
        contacts = reader.read(block)
        totals = contacts.by_distance(pooled.strata)
        typical = float(np.median(depth(totals)))
        weights = reliability(depth(totals), typical)
        factors = typical * share_factors(totals, np.ones_like(totals))
        pooled.add(contacts.reweighted(pooled.strata, factors), weights)
        total += weights.sum()
    return pooled.counts.astype(np.float32), total


def _fit(
    reader: Reader,
    labels: np.ndarray,
    classes: int,
    settings: MultiviewSettings,
    seed: int,
    fitting: _Fitting,
) -> Fit:
    rows, test = fitting.single, fitting.test
    cells = TrainingCells(
        lambda positions: reader.read(rows[positions]),
        labels[rows],
        classes,
        reader.source.bins,
        reader.contacts[rows],
        fitting.pseudobulks,
    )
    model, validation = fit_multiview(cells, settings, seed)
    return Fit(
        _score(reader, model, Pooled(), rows[:0] if test is None else test),
        validation,
        model.arrays() if test is None else {},
        cells=len(rows) + sum(bulk.cells for bulk in fitting.pseudobulks),
    )


def _score_in_tasks(
    job: Job, reader: Reader, model: MultiviewModel, pooled: Pooled, rows: np.ndarray
) -> Scores:
    task, blocks = partial(_score, reader, model, pooled), in_blocks(rows, _TASK_CELLS)
    if len(blocks) == 1:
        return task(rows)
    return Scores.joined(job.map(task, blocks, label="Scoring cells", memory=_TASK_BYTES))


def _score(reader: Reader, model: MultiviewModel, pooled: Pooled, rows: np.ndarray) -> Scores:
    return pooled.scores(model.classifier, _view_scores(reader, model, rows))


def _view_scores(reader: Reader, model: MultiviewModel, rows: np.ndarray) -> ViewScores:
    return ViewScores.joined([model.view_scores(reader.read(b)) for b in reader.blocks(rows)])
