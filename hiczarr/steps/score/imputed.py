"""Imputed cells as symmetric pixels: read from the store if they are there, else computed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from hiczarr.dataset.batches import Batch, View, scope_of_batches
from hiczarr.dataset.counts import CisCounts, Counts
from hiczarr.dataset.rows import in_blocks
from hiczarr.schema.impute import ImputeParameters
from hiczarr.schema.store import Run
from hiczarr.steps.impute.band import Band
from hiczarr.steps.impute.matrices import band_of, impute_counts
from hiczarr.steps.impute.plan import Plan
from hiczarr.steps.impute.result import Imputation
from hiczarr.store.store import Store

BLOCK = 8
"""Cells for one task."""
_PIXELS = 2**19
_PIXEL_BYTES = 100


@dataclass(frozen=True, eq=False)
class ImputedCells:
    """Small and picklable. Stored and computed values are rounded alike, so they are equal."""

    counts: Counts
    parameters: ImputeParameters
    stored: Imputation | None
    memory: int
    """The peak of a task that reads `BLOCK` cells."""

    @classmethod
    def of(cls, store: Store, parameters: ImputeParameters, batches: Sequence[Batch]) -> Self:
        parameters = parameters.resolved(store.resolution)
        counts = Counts.of(store, parameters.resolution, batches)
        batches = [batch for batch in batches if len(batch.kept)]
        runs = _serving(store, parameters, batches)
        stored = Imputation.of(View.of(store, scope_of_batches(batches)), runs) if runs else None
        deepest = np.full(BLOCK, max(max(batch.cells.contacts) for batch in batches))
        plan = Plan(store.genome, store.resolution, parameters, deepest, deepest)
        pixels = max(_PIXELS, *(band.features for band in plan.bands.values()))
        return cls(counts, parameters, stored, plan.memory + _PIXEL_BYTES * pixels)

    def cis(self, rows: np.ndarray) -> Iterator[tuple[str, CisCounts]]:
        """Each chromosome's pixels in turn, a few of the cells at a time."""
        raw = {} if self.stored else self.counts.cis(rows)
        for chromosome in self.counts.genome.featured:
            band = band_of(chromosome.bins(self.counts.resolution), self.parameters)
            bin1, bin2 = (bins.astype(np.int32) for bins in band.pixel_bins())
            for values in self._values(chromosome.name, band, rows, raw.get(chromosome.name)):
                cells = len(values)
                columns = np.tile(bin1, cells), np.tile(bin2, cells), values.ravel()
                starts = np.arange(cells + 1) * band.pixels
                yield chromosome.name, CisCounts(band.bins, starts, *columns)

    def _values(
        self, name: str, band: Band, rows: np.ndarray, raw: CisCounts | None
    ) -> Iterator[np.ndarray]:
        held = self.stored.bands[name] if self.stored else band
        together, walks = max(1, _PIXELS // band.pixels), self.parameters.walks
        if self.stored:
            for chunk in in_blocks(rows, max(1, 16 * _PIXELS // held.features)):
                pixels = symmetric_pixels(self.stored.values(name, chunk), held, band, walks)
                yield from in_blocks(pixels, together)
        elif raw is not None:
            for first in range(0, len(rows), together):
                imputed = impute_counts(raw[first : first + together], self.parameters)
                yield symmetric_pixels(imputed.values(), band, band, walks)


def symmetric_pixels(features: np.ndarray, held: Band, band: Band, walks: bool) -> np.ndarray:
    """Cells by the pixels of a band within the one `held`: the mean of a matrix and its transpose.

    On a chromosome without contacts a walk never moves. The diagonal that it leaves is removed.
    """
    row, column = band.pixel_bins()
    if held.symmetric:
        pixels = features if held == band else features[:, held.diagonal[row] + column - row]
    else:
        diagonal = np.flatnonzero(np.equal(*held.feature_bins()))
        upper, lower = diagonal[row] + column - row, diagonal[column] + row - column
        pixels = (features[:, upper] + features[:, lower]) / 2
    if walks:
        pixels[~pixels.any(axis=1, where=row != column)] = 0
    return pixels


def _serving(store: Store, wanted: ImputeParameters, batches: Sequence[Batch]) -> list[Run]:
    """The runs of one stored imputation that has the values wanted for every batch; or none."""
    found: dict[ImputeParameters, dict[str, Run]] = {}
    for run in store.runs("impute"):
        if run.recipe.parameters.get("method") == wanted.method and not run.recipe.uses:
            given = run.parameters(ImputeParameters)
            same = given.model_copy(update={"max_distance": wanted.max_distance}) == wanted
            wide = (given.max_distance or np.inf) >= (wanted.max_distance or np.inf)
            if same and wide and run.recipe.algorithm == wanted.algorithm:
                found.setdefault(given, {}).update(dict.fromkeys(run.recipe.inputs["cells"], run))
    for given in sorted(found, key=lambda given: given.max_distance or np.inf):
        if all(batch.run.id in found[given] for batch in batches):
            runs = (found[given][batch.run.id] for batch in batches)
            return list({run.id: run for run in runs}.values())
    return []
