"""One pass over a sample of each group's cells, for their distance decay and their mean map."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from itertools import count

import numpy as np

from hiczarr.dataset.counts import Counts
from hiczarr.dataset.rows import in_blocks
from hiczarr.dataset.subject import Subject
from hiczarr.genome import Chromosome

MAP_BINS = 320
"""The most bins along a map's side. More would be smaller than the page's pixels."""
_MAP_BINS_IN_ALL = 640
"""The side of one map with as many pixels as all groups' maps may have together."""
_LEAST_BINS, _LEAST_FILLED = 45, 0.25
_BLOCK = 64


@dataclass(frozen=True, eq=False)
class Pooled:
    """By the code of a group, sums of contacts in which no cell counts for more than the median."""

    distances: dict[int, np.ndarray]
    """Cis contacts at each distance, in the store's bins."""
    maps: dict[int, np.ndarray]
    chromosome: Chromosome
    resolution: int
    """That of the maps."""


def pool(subject: Subject, sample: Mapping[int, np.ndarray]) -> Pooled:
    """`sample` has the rows to read, by the code of their group."""
    cells, counts = subject.cells, Counts.of(subject.store)
    chromosome = subject.chromosome
    # Many groups get small maps, which also bounds the size of the page.
    side = min(MAP_BINS, _MAP_BINS_IN_ALL / max(len(sample), 1) ** 0.5)
    coarsening = coarsening_for(chromosome.bins(counts.resolution), side)
    weights = np.minimum(1, np.median(cells.cis[subject.usable]) / np.maximum(cells.cis, 1))
    blocks = [(code, block) for code, rows in sample.items() for block in in_blocks(rows, _BLOCK)]
    sums = subject.job.stream(
        partial(_pool_block, counts, chromosome, coarsening),
        [(rows, weights[rows]) for _, rows in blocks],
        label="Pooling cells",
    )
    distances: dict[int, np.ndarray] = {}
    uppers: dict[int, np.ndarray] = {}
    for (code, _), (decay, upper) in zip(blocks, sums, strict=True):
        distances[code] = distances.get(code, 0) + decay
        uppers[code] = uppers.get(code, 0) + upper
    factor, uppers = _filled(uppers)
    maps = {code: upper + np.triu(upper, 1).T for code, upper in uppers.items()}
    return Pooled(distances, maps, chromosome, factor * coarsening * counts.resolution)


def _filled(uppers: dict[int, np.ndarray]) -> tuple[int, dict[int, np.ndarray]]:
    """Coarsened by the least factor that makes the typical map more than scattered dots."""
    side = max(map(len, uppers.values()), default=0)
    factor, coarse = 1, uppers
    for step in (2, 4, 5):
        if side / step < _LEAST_BINS:
            break
        if np.median([2 * np.mean(upper > 0) for upper in coarse.values()]) >= _LEAST_FILLED:
            break
        starts = np.arange(0, side, step)
        factor, coarse = (
            step,
            {
                code: np.add.reduceat(np.add.reduceat(upper, starts, 0), starts, 1)
                for code, upper in uppers.items()
            },
        )
    return factor, coarse


def coarsening_for(bins: int, side: float) -> int:
    """The least round factor that leaves at most `side` bins."""
    factors = (digit * 10**power for power in count() for digit in (1, 2, 4, 5))
    return next(factor for factor in factors if bins / factor <= side)


def _pool_block(
    counts: Counts, chromosome: Chromosome, coarsening: int, block: tuple[np.ndarray, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    offsets = np.array(counts.genome.offsets(counts.resolution))
    ends = np.repeat(offsets[1:], np.diff(offsets))
    index = counts.genome.chromosomes.index(chromosome)
    side = chromosome.bins(counts.resolution * coarsening)
    distances, upper = np.zeros(np.diff(offsets).max()), np.zeros((side, side))
    rows, weights = block
    for pixels, weight in zip(counts.pixels(rows), weights, strict=True):
        cis = pixels.bin2 < ends.take(pixels.bin1)
        distance = (pixels.bin2 - pixels.bin1)[cis]
        distances += weight * np.bincount(distance, pixels.count[cis], len(distances))
        shown = pixels.cis(*offsets[index : index + 2])
        pixel = shown.bin1 // coarsening * side + shown.bin2 // coarsening
        np.add.at(upper.reshape(-1), pixel, weight * shown.count)
    return distances, upper
