"""Each cell's stage in the cell cycle, from the distances of its contacts (Nagano et al. 2017)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from hiczarr.dataset.batches import Batch, batches_of, stored_rows
from hiczarr.dataset.counts import Counts
from hiczarr.dataset.rows import in_blocks, split_rows
from hiczarr.formats.pixels import Pixels
from hiczarr.schema.ingest import DISTANCE_EDGES
from hiczarr.store.reader import RunData
from hiczarr.store.store import Store

PHASES = ("post-M", "G1", "early-S", "late-S/G2", "pre-M")
MEASURES = ("near_share", "mitotic_share", "far_distance", "replication_score")
"""The columns of a run's `values`. `far_distance` is the mean log2 distance of far contacts."""
COARSEST = 50_000
"""Larger bins cannot tell which contacts are under 23 kb apart, the least distance that counts."""

_EDGES = np.array(DISTANCE_EDGES)
_LEAST, _NEAR, _FAR, _MITOTIC = np.searchsorted(_EDGES, 2 ** np.array([14.5, 21, 22, 23.5]))
_BLOCK = 8192


@dataclass(frozen=True, eq=False)
class Distances:
    """The cis contacts by distance that ingest counted before binning. Small and picklable."""

    batches: tuple[RunData, ...]
    starts: np.ndarray
    rows: np.ndarray
    counted: np.ndarray
    """False for the cells of an ingest that did not count, which have only their pixels."""
    precision: np.ndarray
    """The base pairs to which each cell's positions are known."""

    @classmethod
    def of(cls, store: Store, batches: Sequence[Batch]) -> Self:
        files = tuple(store.read(batch.run) for batch in batches)
        precision = np.concatenate(
            [
                data.load("distances/precision")[batch.kept]
                if data.has("distances/precision")
                else np.zeros(len(batch.kept), np.int64)
                for data, batch in zip(files, batches, strict=True)
            ]
        )
        starts, counted = np.cumsum([0, *(batch.size for batch in batches)]), precision > 0
        precision = np.where(counted, precision, store.resolution)
        return cls(files, starts, stored_rows(batches), counted, precision)

    def counts(self, rows: np.ndarray) -> np.ndarray:
        """Cells by the ranges of `DISTANCE_EDGES`. Zeros for a cell that was not counted."""
        found = np.zeros((len(rows), len(_EDGES)))
        for batch, positions, local in split_rows(self.rows[rows], self.starts):
            if self.batches[batch].has("distances/counts"):
                first, stop = local.min(), local.max() + 1
                stored = self.batches[batch].load("distances/counts", slice(first, stop))
                found[positions] = stored[local - first]
        return found


def measure(
    distances: Distances, counts: Counts, timing: np.ndarray | None, rows: np.ndarray
) -> np.ndarray:
    """Cells by `MEASURES`, with NaN for what coarse bins or the lack of a track rule out."""
    histograms, precision = distances.counts(rows), distances.precision[rows]
    from_pixels = ~distances.counted[rows] & (precision <= COARSEST)
    replication = np.full(len(rows), np.nan)
    read = np.flatnonzero(from_pixels | (timing is not None))
    offsets = np.array(counts.genome.offsets(counts.resolution))
    ends = np.repeat(offsets[1:], np.diff(offsets))
    weights = None if timing is None else _early_weights(timing)
    for cell, pixels in zip(read, counts.pixels(rows[read]), strict=True):
        if from_pixels[cell]:
            apart = (pixels.bin2 - pixels.bin1).astype(np.int64) * counts.resolution
            ranges = np.searchsorted(_EDGES, apart, "right") - 1
            cis = pixels.count * (pixels.bin2 < ends.take(pixels.bin1))
            histograms[cell] = np.bincount(ranges, cis, len(_EDGES))
        if weights is not None:
            replication[cell] = _replication_score(pixels, weights)
    return np.column_stack((*_shares(histograms, precision), replication)).astype(np.float32)


def cycle_shares(
    store: Store, batches: Sequence[Batch] = ()
) -> tuple[np.ndarray, np.ndarray] | None:
    """Every cell's near and mitotic shares, if ingest counted any. It reads no pixel."""
    distances = Distances.of(store, batches or batches_of(store))
    blocks = in_blocks(np.arange(len(distances.rows)), _BLOCK)
    parts = [_shares(distances.counts(rows), distances.precision[rows]) for rows in blocks]
    near, mitotic, _ = np.hstack(parts)
    return None if np.isnan(near).all() else (near, mitotic)


def phases(near: np.ndarray, mitotic: np.ndarray) -> np.ndarray:
    """The paper's rules, of which the first that holds decides. None where a share is NaN."""
    rules = {
        "post-M": (mitotic >= 0.3) & (near <= 0.5),
        "pre-M": (near > 0.5) & (near + 1.8 * mitotic > 1),
        "G1": near <= 0.63,
        "early-S": near <= 0.785,
        "late-S/G2": near > 0.785,
    }
    return np.array([*rules, None], object)[np.select([*rules.values()], range(5), 5)]


def order(measures: np.ndarray) -> np.ndarray:
    """Each cell's rank along the cycle, from 1; or NaN. It goes by phase, and then within it."""
    near, mitotic, far, replication = measures.T.astype(float)
    phase, ranked = phases(near, mitotic), []
    terms = ([-mitotic], [near, far], [near, replication], [near, -replication], [mitotic])
    for name, summed in zip(PHASES, terms, strict=True):
        rows = np.flatnonzero(phase == name)
        progress = np.sum([_standardised(term[rows]) for term in summed], axis=0)
        ranked.append(rows[np.argsort(progress, kind="stable")])
    ranks = np.full(len(near), np.nan)
    ranks[np.concatenate(ranked)] = 1 + np.arange(sum(map(len, ranked)))
    return ranks


def _standardised(values: np.ndarray) -> np.ndarray:
    known = values[np.isfinite(values)]
    if not len(known) or not known.std():
        return np.zeros(len(values))
    return np.nan_to_num((values - known.mean()) / known.std())


def _shares(histograms: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """The near shares, the mitotic shares and the far distances of cells."""
    # Ends in bins that are d apart lie within a bin's length of d, and most often near it.
    beyond = np.clip((_EDGES * 2 ** (1 / 16) - _EDGES[_LEAST]) / precision[:, None], -1, 1)
    counted = histograms * np.where(_EDGES > 0, 0.5 + beyond - beyond * np.abs(beyond) / 2, 0)
    counted[precision > COARSEST] = 0
    total, far = counted.sum(axis=1), counted[:, _FAR:]
    near, mitotic = counted[:, :_NEAR].sum(axis=1), counted[:, _NEAR:_MITOTIC].sum(axis=1)
    with np.errstate(invalid="ignore"):
        return np.array([near / total, mitotic / total, far @ np.log2(_EDGES[_FAR:]) / far.sum(1)])


def _early_weights(timing: np.ndarray) -> np.ndarray:
    """For each bin, whether it replicates early, scaled to a mean of 1; and whether it is known."""
    known = np.isfinite(timing)
    median = np.median(timing[known])
    early = timing > median if (timing > median).any() else timing == median
    return np.array([early / early[known].mean(), known])


def _replication_score(pixels: Pixels, weights: np.ndarray) -> float:
    """The share of read ends in early bins, over the share of bins that are early."""
    early, known = (weights[:, pixels.bin1] + weights[:, pixels.bin2]) @ pixels.count
    return early / known if known else np.nan
