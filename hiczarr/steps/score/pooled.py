"""A compartment track from the cells' pooled map, for a genome without annotation."""

from functools import partial
from operator import add

import numpy as np

from hiczarr.dataset.cells import Cells
from hiczarr.dataset.counts import Counts
from hiczarr.dataset.rows import pixel_blocks
from hiczarr.errors import InputError
from hiczarr.execution.job import Job
from hiczarr.numerics.compartments import compartment_loadings
from hiczarr.steps.score.annotation import featured_bins

_FINEST = 500_000
"""Pooled single cells are too sparse, far from the diagonal, for finer eigenvectors."""
_EIGENVECTORS = 3
_NEAR, _MIDDLE = 1_000_000, 10_000_000
_LEAST_COVERAGE = 0.3
"""Of the median bin's. Bins with less, as at centromeres, get no value."""


def pooled_track(job: Job, resolution: int, rows: np.ndarray) -> np.ndarray:
    """A value for each genome-wide bin, from these cells alone. A is positive."""
    if not len(rows):
        raise InputError(
            "No cell passes quality control, so there is no map to pool. Give --track."
        )
    cells, genome, factor = Cells.of(job.store), job.store.genome, -(-_FINEST // resolution)
    counts = Counts.of(job.store, resolution * factor)
    sizes = [chromosome.bins(counts.resolution) for chromosome in genome.featured]
    # A few deep cells must not speak for all, so they are scaled down to the median.
    weights = np.minimum(1, np.median(cells.cis[rows]) / np.maximum(cells.cis, 1))
    blocks = [(block, weights[block]) for block in pixel_blocks(rows, cells.contacts, 256)]
    memory = 16 * sum(bins**2 for bins in sizes) + 2**27
    sums = job.reduce(partial(_pool, counts), add, blocks, label="Pooling cells", memory=memory)
    parts = np.split(sums, np.cumsum(np.square(sizes))[:-1])
    maps = [part.reshape(bins, bins) for part, bins in zip(parts, sizes, strict=True)]
    task = partial(compartment_pattern, counts.resolution)
    patterns = job.map(task, maps, label="Finding compartments", memory=100 * max(sizes) ** 2)
    track = np.full(genome.offsets(resolution)[-1], np.nan, np.float32)
    for span, pattern in zip(featured_bins(genome, resolution).values(), patterns, strict=True):
        track[span] = np.repeat(pattern, factor)[: span.stop - span.start]
    if np.isnan(track).all():
        raise InputError(
            "These cells' pooled map is too sparse to show compartments. Give --track."
        )
    return track


def _pool(counts: Counts, block: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    """The upper triangle of each chromosome's square, flat and one after another."""
    rows, weights = block
    return np.concatenate(
        [
            np.bincount(cis.bin1 * cis.bins + cis.bin2, cis.count * weights[cis.cell], cis.bins**2)
            for cis in counts.cis(rows).values()
        ]
    )


def compartment_pattern(resolution: int, upper: np.ndarray) -> np.ndarray:
    """The blend of a map's leading eigenvectors that best follows its share of near contacts.

    A bins keep more of their contacts near than B bins do. That gives the sign, which an
    eigenvector lacks, and it tells compartments from chromosome arms. The variance is 1.
    """
    matrix = upper + np.triu(upper, 1).T
    coverage, pattern = matrix.sum(axis=0), np.full(len(matrix), np.nan)
    if not np.triu(upper, 1).any():
        return pattern
    good = coverage >= _LEAST_COVERAGE * np.median(coverage[coverage > 0])
    observed, bins = matrix[np.ix_(good, good)], np.flatnonzero(good)
    distance = np.abs(np.subtract.outer(bins, bins))
    pixels = np.maximum(np.bincount(distance.ravel()), 1)
    expected = (np.bincount(distance.ravel(), observed.ravel()) / pixels)[distance]

    def excess(band: np.ndarray) -> np.ndarray:
        return np.log(((observed * band).sum(axis=0) + 1) / ((expected * band).sum(axis=0) + 1))

    near = distance * resolution < _NEAR if np.trace(observed) else distance == 1
    guide = excess(near) - excess(~near & (distance * resolution <= _MIDDLE))
    vectors = compartment_loadings(upper, _EIGENVECTORS)[good]
    vectors = vectors - vectors.mean(axis=0)
    blend = vectors @ np.linalg.lstsq(vectors, guide - guide.mean())[0]
    if blend.std() > 0:
        pattern[good] = blend / blend.std()
    return pattern
