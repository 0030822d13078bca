"""Applying a bulk reference to a store's cells."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from scipy import sparse

from hiczarr.classifiers.predictions import Predictions, Scores
from hiczarr.classifiers.weights import softmax
from hiczarr.dataset.counts import ContactSource
from hiczarr.dataset.rows import in_blocks, landmarks, pixel_blocks
from hiczarr.execution.job import Job
from hiczarr.genome import Genome
from hiczarr.steps.classify.protocol import Query
from hiczarr.steps.reference.mixture import Group, Space, score_cells
from hiczarr.steps.reference.patterns import OCTAVES, Triangle, octave, regridded
from hiczarr.steps.reference.result import BulkReference
from hiczarr.text import counted, listed

_POOLED_CELLS = 20_000
_TASK_CELLS = 512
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

    def whitened(self, source: ContactSource, blocks: list[np.ndarray]) -> np.ndarray:
        """Cells by types, for blocks of rows."""
        chromosome = np.repeat(np.arange(len(self.bins), dtype=np.int32), self.bins)
        to_the_right = np.cumsum(self.bins)[chromosome] - 1 - np.arange(len(chromosome))
        row_starts = np.cumsum(to_the_right) - to_the_right - 1 - np.arange(len(chromosome))
        distances = np.arange(1, self.bins.max())
        pixels = np.maximum(self.bins[:, None] - distances, 0).sum(axis=0)
        totals = [np.bincount(octave(distances), x, OCTAVES) for x in (pixels, pixels / distances)]
        squares = np.einsum("pk,pk->p", self.weights, self.weights) / self.weights.shape[1]
        found = []
        for rows in blocks:
            contacts = source.read(rows)
            kept = np.flatnonzero(contacts.bin1 < contacts.bin2)
            cell, bin1, bin2, count = (column[kept] for column in contacts.columns)
            values = _contact_weights(cell * OCTAVES + octave(bin2 - bin1), count, *totals)
            entries = cell * len(self.bins) + chromosome[bin1], row_starts[bin1] + bin2
            shape = len(rows), len(self.bins)
            matrix = sparse.coo_array((values, entries), (shape[0] * shape[1], len(squares)))
            scores = np.reshape(matrix @ self.weights, (*shape, -1))
            found.append(self.space.whitened(scores, np.reshape(matrix @ squares, shape)))
        return np.concatenate(found)


def _contact_weights(
    strata: np.ndarray, count: np.ndarray, pixels: np.ndarray, decay: np.ndarray
) -> np.ndarray:
    """Each pixel's weight. `strata` numbers its cell and octave; `pixels` are those of an octave.

    Where few pixels have any contact, a second one is mostly a duplicate or the same fold of DNA,
    so it adds little. Each cell's decay curve is then brought towards `decay`, the one that the
    patterns assume, as far as its depth allows.
    """
    size = (strata.max(initial=0) // OCTAVES + 1) * OCTAVES
    filled = np.bincount(strata, minlength=size).reshape(-1, OCTAVES)
    sparsity = (np.maximum(pixels, 1) / np.maximum(filled, 1)).astype(np.float32).ravel()
    values = np.log1p(count * sparsity[strata]) / np.log1p(sparsity)[strata]
    found = np.bincount(strata, values, size).reshape(-1, OCTAVES)
    wanted = np.outer(found.sum(axis=1), decay / decay.sum())
    ratios = np.minimum((wanted + _PRIOR_CONTACTS) / (found + _PRIOR_CONTACTS), _MOST_WEIGHT)
    return values * ratios.astype(np.float32).ravel()[strata]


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
    whitened = job.map(
        partial(patterns.whitened, source), tasks, label="Scoring cells", memory=_TASK_BYTES
    )
    points = np.concatenate(whitened)
    deep = np.flatnonzero(cells.cis >= card.calibration.min_depth)
    sample = landmarks(cells.names, deep if query.pooled else deep[:0], _POOLED_CELLS, 0)

    space, strength = patterns.space, np.median(np.linalg.norm(points, axis=1))
    simulated = np.repeat(strength * space.towards(space.expected_lead), _SIMULATED_CELLS, axis=0)
    simulated += np.random.default_rng(0).normal(size=simulated.shape)
    scores, groups = score_cells(space, np.concatenate([points, simulated]), sample)
    notes = _notes(groups, card.classes, len(deep) / max(len(sample), 1))
    labels = np.repeat(np.arange(len(card.classes)), _SIMULATED_CELLS)
    centres = Predictions(softmax(scores.logits[len(points) :]), 0 * labels).centres(labels)
    return replace(scores[: len(points)], notes=notes), centres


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
            "The reference may lack their type."
        )
    return tuple(notes)
