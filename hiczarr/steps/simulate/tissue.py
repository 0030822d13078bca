"""A generative model of single-cell Hi-C, with a known truth.

Types differ in compartments, copy number, distance decay and a few planted contacts. They are
drawn from a fixed seed, so that cells simulated on different days are of the same types.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from hiczarr.genome import Genome

BIN = 1_000_000
_TYPE_SEED = 20_170_130
_TRANS_SHARE = 0.1
_MARKERS = 4
_MARKER_SHARE = 0.001


@dataclass(frozen=True)
class CellType:
    weights: np.ndarray
    """The chance of each cis pixel."""
    markers: np.ndarray
    """The pixels that were given extra contacts."""


class Tissue:
    """Cell types on one genome, and the read pairs of their cells."""

    def __init__(self, genome: Genome, types: int) -> None:
        self._offsets = np.array(genome.offsets(BIN))
        self._lengths = np.array([chromosome.length for chromosome in genome.chromosomes])
        self._chromosome = np.repeat(np.arange(len(self._lengths)), np.diff(self._offsets))
        self.pixels = np.hstack(
            [
                np.array(np.triu_indices(end - start)) + start
                for start, end in pairwise(self._offsets)
            ]
        )
        self._distance = self.pixels[1] - self.pixels[0]
        self._log_distance = np.log1p(self._distance)
        shared = self._smooth_noise(np.random.default_rng(_TYPE_SEED))
        self.types = [self._cell_type(index, shared) for index in range(types)]

    def locate(self, bins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The chromosome and the start of genome-wide bins."""
        chromosome = self._chromosome[bins]
        return chromosome, (bins - self._offsets[chromosome]) * BIN

    def read_pairs(self, kind: int, depth: int, rng: np.random.Generator) -> np.ndarray:
        """One cell: rows of chromosome, position, chromosome, position, 1-based and sorted."""
        # Cells of one type differ too, as they do through the cell cycle.
        weights = self.types[kind].weights * np.exp(rng.normal(0, 0.04) * self._log_distance)
        stray = rng.binomial(depth, _TRANS_SHARE)
        counts = rng.multinomial(depth - stray, weights / weights.sum())
        anywhere = rng.integers(self._offsets[-1], size=(2, stray))
        chromosome, start = self.locate(np.hstack([self.pixels.repeat(counts, axis=1), anywhere]))
        position = start + rng.integers(np.minimum(BIN, self._lengths[chromosome] - start)) + 1
        ends = np.sort(chromosome << 32 | position, axis=0)
        chromosome, position = ends >> 32, ends & 0xFFFFFFFF
        order = np.lexsort((position[0], chromosome[1], chromosome[0]))
        return np.stack([chromosome[0], position[0], chromosome[1], position[1]])[:, order]

    def _cell_type(self, index: int, shared: np.ndarray) -> CellType:
        rng = np.random.default_rng([_TYPE_SEED, index])
        compartment = np.tanh(2 * (shared + 0.8 * self._smooth_noise(rng)))
        copies = np.ones(self._offsets[-1])
        for change in (1.5, 0.6):
            start = rng.integers(len(copies))
            copies[start : start + 25] *= change
        # Steps of the golden ratio keep any number of exponents apart.
        exponent = 1.0 + 0.35 * (index * 0.618 % 1)
        first, second = self.pixels
        weights = np.sqrt(copies[first] * copies[second]) * np.exp(
            0.6 * compartment[first] * compartment[second] - exponent * self._log_distance
        )
        weights /= weights.sum()
        distant = np.flatnonzero((self._distance >= 8) & (self._distance <= 30))
        markers = np.sort(rng.choice(distant, min(_MARKERS, len(distant)), replace=False))
        weights[markers] += _MARKER_SHARE
        return CellType(weights, markers)

    def _smooth_noise(self, rng: np.random.Generator, width: int = 5) -> np.ndarray:
        noise = rng.normal(size=self._offsets[-1] + width - 1)
        return np.convolve(noise, np.full(width, width**-0.5), mode="valid")
