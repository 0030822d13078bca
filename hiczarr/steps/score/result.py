"""Scoring cells, and reading their scores back across a store's batches."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from hiczarr.dataset.batches import Batch, batches_of, rows_among, scope_of, viewed
from hiczarr.dataset.cells import Cells
from hiczarr.dataset.counts import CisCounts, Counts
from hiczarr.dataset.rows import ALL, Rows, in_blocks, pixel_blocks, row_numbers, split_rows
from hiczarr.execution.job import Job
from hiczarr.genome import Genome, format_size
from hiczarr.schema.score import ScoreParameters
from hiczarr.schema.store import Recipe, Run, Uses
from hiczarr.steps.score import cycle, formulas, imputed
from hiczarr.steps.score.annotation import Annotation, bin_frame, featured_bins
from hiczarr.store.location import Location
from hiczarr.store.reader import RunData
from hiczarr.store.store import Store

if TYPE_CHECKING:
    from pandas import DataFrame

_BLOCK_CELLS, _BLOCK_VALUES = 128, 2**21
_TASK_BYTES = 2**27
_PIXEL_BYTES = 100
_GENE_TOTAL = 10_000


@dataclass(frozen=True, eq=False)
class Scorer:
    """Computes the scores of some batches' cells. Small and picklable, for tasks to carry."""

    parameters: ScoreParameters
    annotation: Annotation
    counts: Counts
    contacts: np.ndarray
    imputed: imputed.ImputedCells | None
    distances: cycle.Distances | None

    @classmethod
    def of(
        cls,
        store: Store,
        parameters: ScoreParameters,
        annotation: Annotation,
        batches: Sequence[Batch],
    ) -> Self:
        counts = Counts.of(store, parameters.resolution, batches)
        contacts = np.array([n for batch in batches for n in batch.cells.contacts], np.int64)
        filled = None
        if imputation := parameters.imputation:
            band = {"max_distance": _reach(parameters, annotation) or imputation.max_distance}
            filled = imputed.ImputedCells.of(store, imputation.model_copy(update=band), batches)
        distances = cycle.Distances.of(store, batches) if parameters.kind == "cycle" else None
        return cls(parameters, annotation, counts, contacts, filled, distances)

    @property
    def genome(self) -> Genome:
        return self.counts.genome

    @cached_property
    def spans(self) -> dict[str, slice]:
        return featured_bins(self.genome, self.counts.resolution)

    @cached_property
    def bins(self) -> np.ndarray:
        """The genome-wide bins that are features."""
        return np.r_[*self.spans.values()]

    @property
    def width(self) -> int:
        if self.parameters.kind == "genes" and self.annotation.genes:
            return len(self.annotation.genes.names)
        return len(cycle.MEASURES) if self.distances else len(self.bins)

    @property
    def block(self) -> int:
        """The cells of one task and one chunk. The machine has no part in it."""
        most = imputed.BLOCK if self.imputed else _BLOCK_CELLS
        depth = int(self.contacts.mean()) // 4
        return int(np.clip(_BLOCK_VALUES // max(self.width, depth), 1, most))

    @property
    def memory(self) -> int:
        bins = self.genome.offsets(self.counts.stored_resolution)[-1]
        deepest = _PIXEL_BYTES * min(int(self.contacts.max()), bins**2 // 2)
        return max(_TASK_BYTES, deepest) + (self.imputed.memory if self.imputed else 0)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """Float32, cells by features. A compartment score is NaN where a bin has no contact."""
        if self.distances:
            return cycle.measure(self.distances, self.counts, self.annotation.track, rows)
        parts: dict[str, list[np.ndarray]] = {name: [] for name in self.spans}
        for name, cis in self._matrices(rows):
            parts[name].append(self._chromosome(cis, self.spans[name]).astype(np.float32))
        return np.hstack([np.vstack(part) for part in parts.values()])

    def _matrices(self, rows: np.ndarray) -> Iterator[tuple[str, CisCounts]]:
        if self.imputed:
            for block in in_blocks(rows, imputed.BLOCK):
                yield from self.imputed.cis(block)
        else:
            for block in pixel_blocks(rows, self.contacts, _BLOCK_CELLS):
                yield from self.counts.cis(block).items()

    def _chromosome(self, cis: CisCounts, span: slice) -> np.ndarray:
        given, track = self.parameters, self.annotation.track
        if given.window:
            return formulas.insulation(cis, given.window // given.resolution)
        if track is not None:
            nearest = (given.min_distance or given.resolution) // given.resolution
            return formulas.compartments(cis, track[span], nearest)
        first, last = self._gene_bins - span.start
        here = (first >= 0) & (first < cis.bins)
        first, last = first[here], last[here]
        if self.imputed:  # A walk's diagonal is mostly its restarts: scHiCluster looks beside it.
            cis = cis.where(cis.bin1 != cis.bin2)
            first, last = np.maximum(first - 1, 0), np.minimum(last + 1, cis.bins - 1)
        return formulas.gene_bodies(cis, first, last)

    @cached_property
    def _gene_bins(self) -> np.ndarray:
        assert self.annotation.genes, "gene scores have genes"
        return np.array(self.annotation.genes.bins(self.genome, self.counts.resolution))


def _reach(parameters: ScoreParameters, annotation: Annotation) -> int | None:
    """How far from the diagonal a score looks, in base pairs, unless it looks everywhere."""
    if parameters.kind == "genes" and (genes := annotation.genes):
        return int((genes.end - genes.start).max()) + 3 * parameters.resolution
    return parameters.window and 2 * parameters.window


def scored_cells(store: Store, recipe: Recipe) -> tuple[Batch, ...]:
    """The cells that a run of `score` has rows for."""
    return batches_of(store, recipe.uses or Uses(batches=recipe.inputs["cells"]))


@dataclass(frozen=True, eq=False, repr=False)
class Scores:
    """The scores of a store's cells, read on demand. Small and picklable.

    A cell's row is its position in `hiczarr cells`, and `rows` is a slice, a list of rows or a
    mask. A cell that no run holds is scored when it is read.
    """

    location: Location
    runs: tuple[Run, ...]
    scorer: Scorer
    _scope: Uses | None
    _sizes: tuple[int, ...]
    _rows: np.ndarray
    """Each cell's row among all that the runs hold, or -1."""

    @classmethod
    def of(
        cls, store: Store, parameters: ScoreParameters, annotation: Annotation, runs: Sequence[Run]
    ) -> Self:
        present, held = batches_of(store), [scored_cells(store, run.recipe) for run in runs]
        sizes = tuple(sum(len(batch.kept) for batch in batches) for batches in held)
        rows = rows_among(present, [batch for batches in held for batch in batches])
        scorer = Scorer.of(store, parameters, annotation, present)
        return cls(store.location, tuple(runs), scorer, scope_of(store), sizes, rows)

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        kind, size = self.parameters.kind, format_size(self.parameters.resolution)
        return f"<Scores: {kind} at {size}, {len(self):,} cells, {self.width:,} features>"

    @property
    def run(self) -> Run:
        """The newest batch's run. Where a command takes a score, it stands for them all."""
        return self.runs[-1]

    @property
    def parameters(self) -> ScoreParameters:
        return self.scorer.parameters

    @property
    def annotation(self) -> Annotation:
        return self.scorer.annotation

    @property
    def width(self) -> int:
        return self.scorer.width

    @property
    def names(self) -> list[str]:
        return Cells.of(viewed(Store.open(self), self._scope)).names

    @property
    def blocks(self) -> list[slice]:
        """Rows that are few enough to read together."""
        step = self.scorer.block
        return [slice(first, min(first + step, len(self))) for first in range(0, len(self), step)]

    @property
    def features(self) -> DataFrame:
        """`chrom`, `start` and `end` by name. Compartments add `track`, and genes `gene`."""
        genome, track, genes = self.scorer.genome, self.annotation.track, self.annotation.genes
        if self.parameters.kind == "genes" and genes:
            return genes.frame(genome)
        bins = bin_frame(genome, self.parameters.resolution)
        bins = (bins if track is None else bins.assign(track=track)).iloc[self.scorer.bins]
        return bins.set_axis([f"{c}:{start}-{end}" for c, start, end, *_ in bins.to_numpy()])

    def observed(self, rows: Rows = ALL) -> np.ndarray:
        """Cells by features as stored, with NaN for the compartment of a bin without contacts."""
        numbers = row_numbers(rows, len(self))
        found = np.empty((len(numbers), self.width), np.float32)
        stored = self._rows[numbers]
        if (stored < 0).any():
            found[stored < 0] = self.scorer(numbers[stored < 0])
        held = np.flatnonzero(stored >= 0)
        for number, positions, local in split_rows(stored[held], np.cumsum((0, *self._sizes))):
            run = self.runs[number]
            data = RunData(self.location, run.path, run.manifest)
            if (grid := data.grid("values")).shape != (self._sizes[number], self.width):
                raise self.location.damaged(f"{run.path}/values", "is not of its run's shape")
            step = grid.chunk[0]
            for chunk, inner, wanted in split_rows(local, np.arange(0, grid.shape[0], step)):
                chunk_rows = slice(chunk * step, (chunk + 1) * step)
                found[held[positions[inner]]] = data.load("values", chunk_rows)[wanted]
        return found

    def matrix(self, rows: Rows = ALL) -> np.ndarray:
        """Cells by features. As in scHiCluster, a bin without contacts gets its track's value."""
        values = self.observed(rows)
        if (track := self.annotation.track) is None:
            return values
        track = track[self.scorer.bins]
        filled = np.where(np.isnan(track), np.nanmean(track), track)
        return np.where(np.isnan(values), filled, values)

    def frame(self, rows: Rows = ALL) -> DataFrame:
        """`matrix`, with the names of its cells and features."""
        import pandas as pd

        names = np.array(self.names, object)[row_numbers(rows, len(self))]
        return pd.DataFrame(self.matrix(rows), names, self.features.index)

    def values(self, rows: Rows = ALL) -> np.ndarray:
        """`matrix` as it is embedded. Genes are log(1 + x) of each cell's shares of 10,000."""
        values = self.matrix(rows)
        if self.parameters.kind != "genes":
            return values
        totals = values.sum(axis=1, keepdims=True)
        return np.log1p(values * (_GENE_TOTAL / np.where(totals > 0, totals, 1)))

    def refitted(self, job: Job, rows: np.ndarray) -> Scores:
        """These scores; or, if their track came from the pooled map, those of a map of `rows`."""
        if self.parameters.track_source != "pooled":
            return self
        from hiczarr.steps.score.pooled import pooled_track

        track = pooled_track(job, self.parameters.resolution, rows)
        return Scores.of(job.store, self.parameters, replace(self.annotation, track=track), ())
