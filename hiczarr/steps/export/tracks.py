"""A group's compartments, insulation and boundaries for a genome browser, as in cooltools."""

import logging
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from scipy.linalg import toeplitz
from scipy.sparse import coo_array
from scipy.sparse.linalg import eigsh

from hiczarr.dataset.cells import Cells
from hiczarr.dataset.counts import CisCounts
from hiczarr.errors import InputError
from hiczarr.execution.job import Job
from hiczarr.formats.atomic import replacing
from hiczarr.formats.pseudobulk import Pseudobulk
from hiczarr.formats.tracks import Track, match_intervals
from hiczarr.genome import spaced_size
from hiczarr.numerics.balancing import IGNORED_DIAGONALS
from hiczarr.schema.impute import coarser_resolution, read_size
from hiczarr.steps import score
from hiczarr.steps.export.matrices import pseudobulks
from hiczarr.steps.score.annotation import File, Genes, bin_frame, binned_track, featured_bins
from hiczarr.steps.score.formulas import span_sums
from hiczarr.steps.score.pooled import pooled_track
from hiczarr.text import listed

_EIGENVECTORS = 3
_DISTANCE_RATIO = 1.03
_CLIPPED_PERCENTILE = 99.9
_LEAST_VALID = 0.66
"""The share of a diamond's pixels that a boundary needs."""
_DENSE_BYTES = 40

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Tracks:
    job: Job
    fine: int
    """The resolution of insulation."""
    coarse: int
    """That of compartments."""
    window: int | None
    """None where the bins are too coarse for insulation."""

    @classmethod
    def of(cls, job: Job, resolution: int | str | None, window: int | str | None) -> Self:
        stored = job.store.resolution
        fine = coarser_resolution(read_size(resolution), stored)
        coarse = score.compartment_resolution(fine)
        score.require_fine("compartments", coarse, stored)
        longest = max((c.bins(coarse) for c in job.store.genome.featured), default=0)
        job.require(memory=_DENSE_BYTES * longest**2, remedy="Give a coarser --resolution.")
        try:
            score.require_fine("insulation", fine, stored)
        except InputError as error:
            if window:
                raise
            logger.info("Writing compartments only. %s", error)
            return cls(job, fine, coarse, None)
        return cls(job, fine, coarse, score.window_size(window, fine))

    def phasing(self, rows: np.ndarray, track: File, genes: File) -> np.ndarray:
        """A track that is high in A: the user's, the newest scores', or one from these cells."""
        genome = self.job.store.genome
        found, _ = binned_track(
            track, Genes.read(genes, genome) if genes else None, genome, self.coarse
        )
        stored = score.stored_scores(self.job.store, "compartments") if found is None else None
        if stored and (values := stored.annotation.track) is not None:
            bins = bin_frame(genome, stored.parameters.resolution).assign(value=values).dropna()
            found = Track(genome, match_intervals(bins, genome, "the track"), "").binned(
                self.coarse
            )
        return pooled_track(self.job, self.coarse, rows) if found is None else found

    def write(
        self,
        cells: Cells,
        group: str,
        rows: np.ndarray,
        paths: Mapping[str, Path],
        phasing: np.ndarray,
    ) -> None:
        folder = paths["compartments"].parent
        with closing(pseudobulks(self.job, cells, [rows], self.fine, folder)) as sums:
            bulk = next(sums)
            if self.window:
                _write_insulation(bulk, self.window // self.fine, paths)
            with bulk.coarsened(self.coarse) as coarser:
                _write_compartments(self.job, group, coarser, phasing, paths)


def _write_compartments(
    job: Job,
    group: str,
    bulk: Pseudobulk,
    phasing: np.ndarray,
    paths: Mapping[str, Path],
) -> None:
    spans, vectors = featured_bins(bulk.genome, bulk.resolution), []
    memory = _DENSE_BYTES * max(span.stop - span.start for span in spans.values()) ** 2
    maps = [(bulk.cis(span), bulk.balance.weights[span]) for span in spans.values()]
    found = job.map(eigenvectors, maps, label="Finding compartments", memory=memory)
    doubtful = []
    for (name, span), columns in zip(spans.items(), found, strict=True):
        following = pd.DataFrame(columns).corrwith(pd.Series(phasing[span]), method="spearman")
        vectors.append(columns * np.where(following < 0, -1, 1))
        doubtful += [name] * bool(following.abs().max() > 2 * abs(following[0]))
    bins = bin_frame(bulk.genome, bulk.resolution).iloc[np.r_[*spans.values()]]
    table = bins.assign(**{f"E{k}": v for k, v in enumerate(np.vstack(vectors).T, 1)})
    if (known := table["E1"].notna().mean()) < 0.5:
        logger.warning(
            "The cells of %r have enough contacts for only %.0f%% of the bins of %s. A coarser "
            "--resolution gives more.",
            *(group, 100 * known, spaced_size(bulk.resolution)),
        )
    if doubtful:
        logger.warning(
            "For %r, the first eigenvector may show arms or noise rather than compartments on %s. "
            "%s has the next two.",
            *(group, listed(doubtful), paths["eigenvectors"].name),
        )
    _write(paths["eigenvectors"], table, header=True)
    _write(paths["compartments"], table[[*bins, "E1"]].dropna())


def _write_insulation(bulk: Pseudobulk, window: int, paths: Mapping[str, Path]) -> None:
    spans = featured_bins(bulk.genome, bulk.resolution).values()
    scores = [
        diamond_insulation(bulk.cis(span, 2 * window), bulk.balance.weights[span], window)
        for span in spans
    ]
    insulation, strength = np.hstack(scores)
    bins = bin_frame(bulk.genome, bulk.resolution).iloc[np.r_[*spans]]
    _write(paths["insulation"], bins.assign(insulation=insulation).dropna())
    strong = strength >= li_threshold(strength[np.isfinite(strength)])
    # BED's score is a whole number up to 1000, which a browser shows as a shade.
    shade = np.rint(np.minimum(np.nan_to_num(strength), 1) * 1000).astype(int)
    table = bins.assign(name="boundary", score=shade, strand=".", strength=strength)
    _write(paths["boundaries"], table[strong])


def _write(path: Path, table: pd.DataFrame, header: bool = False) -> None:
    write = partial(table.to_csv, sep="\t", index=False, float_format="%.5g", lineterminator="\n")
    with replacing(path) as temporary:
        write(temporary, header=header)


def eigenvectors(chromosome: tuple[coo_array, np.ndarray]) -> np.ndarray:
    """Bins by eigenvectors of a balanced map's observed over expected, less 1. Signs are free."""
    upper, weights = chromosome
    matrix = upper.astype(float).toarray()
    matrix = np.nan_to_num((matrix + np.triu(matrix, 1).T) * weights * weights[:, None], copy=False)
    good, vectors = matrix.any(axis=0), np.full((len(matrix), _EIGENVECTORS), np.nan)
    if good.sum() <= IGNORED_DIAGONALS + _EIGENVECTORS:
        return vectors
    bins, steps = len(matrix), int(np.log(len(matrix)) / np.log(_DISTANCE_RATIO))
    edges = np.unique(np.rint(np.geomspace(1, bins, steps)))
    band = np.searchsorted(edges, np.arange(bins), "right").astype(np.int16)
    matrix, band = matrix[np.ix_(good, good)], toeplitz(band)[np.ix_(good, good)]
    matrix[band < IGNORED_DIAGONALS] = 1
    sums, pixels = np.bincount(band.ravel(), matrix.ravel()), np.bincount(band.ravel())
    matrix *= np.divide(pixels, sums, out=np.ones(len(sums)), where=sums > 0)[band]
    matrix = np.minimum(matrix, np.percentile(matrix, _CLIPPED_PERCENTILE), out=matrix) - 1
    if matrix.any():
        start = np.random.default_rng(0).normal(size=len(matrix))
        values, found = eigsh(matrix, _EIGENVECTORS, v0=start, tol=1e-8)
        vectors[good] = (found * np.sqrt(np.abs(values)))[:, np.argsort(-np.abs(values))]
    return vectors


def diamond_insulation(upper: coo_array, weights: np.ndarray, window: int) -> np.ndarray:
    """Two rows: log2 of each bin's mean crossing pixel over the median's, and each dip's depth."""
    from scipy.signal import find_peaks

    bins, good = len(weights), np.isfinite(weights)
    balanced = np.nan_to_num(upper.data * weights[upper.row] * weights[upper.col])
    cis = CisCounts(bins, np.array([0, upper.nnz]), upper.row, upper.col, balanced)
    cis = cis.where(cis.bin2 - cis.bin1 >= IGNORED_DIAGONALS)
    first = np.maximum(cis.bin1, cis.bin2 - window + 1)
    last = np.minimum(cis.bin1 + window - 1, cis.bin2)
    sums, touched = (span_sums(cis, first, last, w)[0] for w in (cis.count, cis.count > 0))

    running, at = np.append(0, np.cumsum(good)), np.arange(bins)
    before = running[at + 1] - running[np.maximum(at - window + 1, 0)]
    after = running[np.minimum(at + window, bins)] - running[at]
    beside = np.convolve(good, np.ones(3))[1:-1]  # The three pixels on the ignored diagonals.
    valid = before * after - good * beside
    means = np.divide(sums * (touched > 0), valid, out=np.full(bins, np.nan), where=valid > 0)
    insulation, strength = np.full((2, bins), np.nan)
    if (valid > 0).any() and (median := np.nanmedian(means)) > 0:
        insulation[means > 0] = np.log2(means[means > 0] / median)
    usable = np.flatnonzero(np.isfinite(insulation) & (valid >= _LEAST_VALID * (window**2 - 3)))
    dips, shapes = find_peaks(-insulation[usable], prominence=0)
    strength[usable[dips]] = shapes["prominences"]
    return np.array([insulation, strength])


def li_threshold(values: np.ndarray) -> float:
    """Li's threshold of least cross entropy, which parts strong boundaries from ripples."""
    if len(values) < 2 or not np.ptp(values):
        return np.inf
    shifted = values - values.min()
    threshold, before = shifted.mean(), None
    while threshold != before and (low := shifted[shifted <= threshold].mean()) > 0:
        high = shifted[shifted > threshold].mean()
        threshold, before = (high - low) / np.log(high / low), threshold
    return float(threshold + values.min())
