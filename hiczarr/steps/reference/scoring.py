"""Applying a bulk reference to a store's cells."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from hiczarr.classifiers.predictions import Predictions, Scores
from hiczarr.classifiers.weights import softmax
from hiczarr.dataset.counts import ContactSource
from hiczarr.dataset.rows import in_blocks, landmarks, pixel_blocks
from hiczarr.execution.job import Job
from hiczarr.genome import Genome
from hiczarr.numerics.jit import kernel
from hiczarr.numerics.pools import Arrays, Contacts
from hiczarr.steps.classify.protocol import Query
from hiczarr.steps.reference import self_training
from hiczarr.steps.reference.mixture import Group, Space, score_cells
from hiczarr.steps.reference.patterns import Triangle, octave, regridded
from hiczarr.steps.reference.result import BulkReference
from hiczarr.text import counted, listed

_POOLED_CELLS = 20_000
_TASK_CELLS = 256
_TASK_BYTES = 150 * 10**6
_SIMULATED_CELLS = 20
_PRIOR_CONTACTS = 70
_MOST_WEIGHT = 3


@dataclass(frozen=True, eq=False)
class Patterns:
    """A reference's weights, on bins that the query's add up to."""

    bins: np.ndarray
    weights: np.ndarray
    """Pixels above the diagonal, chromosome after chromosome, by types."""
    space: Space

    @classmethod
    def of(cls, model: BulkReference, genome: Genome, resolution: int) -> Self:
        arrays, types = model.store.read(model.run).arrays("weights"), model.card.classes
        alike = np.eye(len(types), dtype=bool)
        for pair in model.sources.too_alike:
            alike[np.ix_(*[list(map(types.index, pair))] * 2)] = True
        weights, gram = arrays["patterns"].astype(np.float32), arrays["gram"]
        bins = np.diff(genome.offsets(model.card.resolution))
        if (
            weights.shape != ((bins * (bins - 1) // 2).sum(), len(types))
            or gram.shape != alike.shape
        ):
            problem = "holds arrays that do not make a model"
            raise model.store.location.damaged(f"{model.run.path}/weights", problem)
        if resolution != model.card.resolution:
            old = model.card.resolution
            weights, gram = _regrid(weights, arrays["usable"], genome, old, resolution)
        space = Space(gram, arrays["expected_lead"], alike)
        return cls(np.diff(genome.offsets(resolution)), weights, space)

    def measure(self, source: ContactSource, blocks: list[np.ndarray]) -> Arrays:
        """The whitened scores and the coverage of the cells in these blocks of rows."""
        found = [
            (self.space.whitened(*self.scores(contacts)), self.coverage(contacts))
            for contacts in map(source.read, blocks)
        ]
        return tuple(map(np.concatenate, zip(*found, strict=True)))

    def coverage(self, contacts: Contacts) -> np.ndarray:
        """Cells by windows of a chromosome: the ends of all their contacts."""
        width = -(-self.bins.sum() // self_training.WINDOWS)
        steps = np.concatenate([np.arange(size) % width == 0 for size in self.bins])
        totals = np.zeros((contacts.cells, steps.sum()), np.float32)
        _add_ends(totals, contacts.columns, np.cumsum(steps) - 1)
        return totals

    def scores(self, contacts: Contacts) -> tuple[np.ndarray, np.ndarray]:
        """Cells by chromosomes by types; and the variance that counting alone would give them.

        Where few pixels have any contact, a second one is mostly a duplicate or the same fold of
        DNA, so it adds little. Each cell's decay curve is then brought towards the one that the
        patterns assume, as far as its depth allows.
        """
        chromosome = np.repeat(np.arange(len(self.bins), dtype=np.int32), self.bins)
        to_the_right = np.cumsum(self.bins)[chromosome] - 1 - np.arange(len(chromosome))
        row_starts = np.cumsum(to_the_right) - to_the_right - 1 - np.arange(len(chromosome))
        distances = np.arange(1, self.bins.max())
        octaves, pixels = octave(distances), np.maximum(self.bins[:, None] - distances, 0).sum(0)
        decay = np.bincount(octaves, pixels / distances)

        strata = np.append(0, octaves + 1)  # The diagonal's is first, and gets no weight.
        filled = replace(contacts, count=np.ones_like(contacts.count)).by_distance(strata)
        sparsity = np.append(1, np.bincount(octaves, pixels)) / np.maximum(filled, 1)
        values = _saturated(contacts.columns, strata, sparsity, np.log1p(sparsity))
        contacts = replace(contacts, count=values)
        found = contacts.by_distance(strata)
        wanted = np.outer(found[:, 1:].sum(axis=1), np.append(0, decay / decay.sum()))
        ratios = np.minimum((wanted + _PRIOR_CONTACTS) / (found + _PRIOR_CONTACTS), _MOST_WEIGHT)
        contacts = contacts.reweighted(strata, ratios.astype(np.float32))

        scores = np.zeros((contacts.cells, len(self.bins), self.weights.shape[1]), np.float32)
        variances = np.zeros(scores.shape[:2])
        model = self.weights, self._mean_squares, chromosome, row_starts
        _add_scores(scores, variances, contacts.columns, model)
        return scores, variances

    @cached_property
    def _mean_squares(self) -> np.ndarray:
        return np.einsum("pk,pk->p", self.weights, self.weights) / self.weights.shape[1]


@kernel
def _add_ends(totals: np.ndarray, columns: Arrays, windows: np.ndarray) -> None:
    cell, bin1, bin2, count = columns
    for p in range(len(cell)):
        totals[cell[p], windows[bin1[p]]] += count[p]
        totals[cell[p], windows[bin2[p]]] += count[p]


@kernel
def _saturated(
    columns: Arrays, strata: np.ndarray, sparsity: np.ndarray, scale: np.ndarray
) -> np.ndarray:
    cell, bin1, bin2, count = columns
    values = count.copy()
    for p in range(len(cell)):
        if count[p] > 1:
            at = cell[p], strata[bin2[p] - bin1[p]]
            values[p] = np.log1p(count[p] * sparsity[at]) / scale[at]
    return values


@kernel
def _add_scores(scores: np.ndarray, variances: np.ndarray, columns: Arrays, model: Arrays) -> None:
    """Pixels are first sorted by row, so that all the cells find a row's weights in the cache."""
    (cell, bin1, bin2, values), (weights, squares, chromosome, row_starts) = columns, model
    ends = np.cumsum(np.bincount(bin1, minlength=len(chromosome)))
    order = np.empty(len(cell), np.int32)
    for last in range(len(cell) - 1, -1, -1):
        ends[bin1[last]] -= 1
        order[ends[bin1[last]]] = last
    for p in order:
        if bin1[p] < bin2[p]:
            at, pixel = (cell[p], chromosome[bin1[p]]), row_starts[bin1[p]] + bin2[p]
            total, row, value = scores[at], weights[pixel], values[p]
            variances[at] += value * value * squares[pixel]
            for k in range(len(row)):
                total[k] += value * row[k]


def score_query(
    job: Job, model: BulkReference, query: Query, resolution: int
) -> tuple[Scores, tuple[np.ndarray, ...]]:
    """The query's scores, and `Predictions.centres` of cells simulated from each type."""
    card, cells = model.card, query.cells
    genome = card.genome.choose(card.chromosomes)
    patterns = Patterns.of(model, genome, resolution)
    source = ContactSource.of(job.store, resolution, None, genome, query.chromosomes)
    parts = in_blocks(np.arange(len(cells)), _TASK_CELLS)
    tasks = [pixel_blocks(rows, cells.contacts) for rows in parts]
    task = partial(patterns.measure, source)
    measured = job.map(task, tasks, label="Scoring cells", memory=_TASK_BYTES)
    points, coverage = map(np.concatenate, zip(*measured, strict=True))
    deep = np.flatnonzero(cells.cis >= card.calibration.min_depth)
    sample = landmarks(cells.names, deep if query.pooled else deep[:0], _POOLED_CELLS, 0)

    space, strength = patterns.space, np.median(np.linalg.norm(points, axis=1))
    simulated = np.repeat(strength * space.towards(space.expected_lead), _SIMULATED_CELLS, axis=0)
    simulated += np.random.default_rng(0).normal(size=simulated.shape)
    scores, groups = score_cells(space, np.concatenate([points, simulated]), sample)
    notes = _notes(groups, card.classes, len(deep) / max(len(sample), 1))
    labels = np.repeat(np.arange(len(card.classes)), _SIMULATED_CELLS)
    centres = Predictions(softmax(scores.logits[len(points) :]), 0 * labels).centres(labels)
    scores = self_training.refined(scores[: len(points)], coverage, sample)
    return replace(scores, notes=notes), centres


def _regrid(
    weights: np.ndarray, usable: np.ndarray, genome: Genome, old: int, new: int
) -> tuple[np.ndarray, np.ndarray]:
    """The patterns on other bins, and their correlations there."""
    bins, parts, gram = np.diff(genome.offsets(old)), [], np.zeros((weights.shape[1],) * 2)
    by_chromosome = np.split(weights, np.cumsum(bins * (bins - 1) // 2)[:-1])
    masks = np.split(usable, np.cumsum(bins)[:-1])
    for chromosome, columns, mask in zip(genome.chromosomes, by_chromosome, masks, strict=True):
        maps = np.full((columns.shape[1], len(mask), len(mask)), np.nan, np.float32)
        first, second = Triangle(mask).bins
        maps[:, first, second] = maps[:, second, first] = columns.T
        maps = regridded(np.where(np.outer(mask, mask), maps, np.nan), chromosome.length, old, new)
        triangle = Triangle(np.isfinite(maps[0]).any(axis=0))
        parts.append(triangle.residuals(np.nan_to_num(maps[:, *triangle.bins].T)))
        gram += triangle.gram(parts[-1])
    lengths = np.sqrt(np.maximum(np.diag(gram), 1e-12))
    scaled = np.concatenate(parts) * (lengths.mean() / lengths).astype(np.float32)
    return scaled, gram / np.outer(lengths, lengths)


def _notes(groups: list[Group], types: list[str], scale: float) -> tuple[str, ...]:
    if not groups:
        return ()
    found = sorted({types[group.type] for group in groups if group.known})
    notes = [
        f"Groups of cells match {listed(found, 12)}, so the reference's other types were taken "
        "as less likely."
    ] * (0 < len(found) < len(types))
    if strange := sorted((g for g in groups if not g.known), key=lambda group: -group.cells):
        named = (
            f"about {counted(round(g.cells * scale), 'cell')} nearest to {types[g.type]}"
            for g in strange
        )
        notes.append(
            f"Taken together, some groups fit no type well enough to be named: {listed(named)}. "
            "The reference may lack their type, or have several that are equally near."
        )
    return tuple(notes)
