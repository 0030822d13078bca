"""One cell's contact matrix, as the sparse upper triangle that a `.cool` file holds."""

from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np

from hiczarr.errors import InputError
from hiczarr.genome import Genome

MAX_COUNT = 2**31 - 1

Bins = TypeVar("Bins", int, np.ndarray)


def pack(bin1: Bins, bin2: Bins) -> Bins:
    """A pixel's key: both bins in one int64, which sorts as pixels do. `bin1` must be int64."""
    return bin1 << 32 | bin2


def unpack(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return (keys >> 32).astype(np.int32), keys.astype(np.int32)


@dataclass(frozen=True, eq=False)
class Pixels:
    """Genome-wide bins with `bin1 <= bin2`, each pair once, sorted by `bin1` and then `bin2`."""

    bin1: np.ndarray
    bin2: np.ndarray
    count: np.ndarray

    def __len__(self) -> int:
        return len(self.count)

    @property
    def keys(self) -> np.ndarray:
        return pack(self.bin1.astype(np.int64), self.bin2)

    @classmethod
    def summed(cls, bin1: np.ndarray, bin2: np.ndarray, count: np.ndarray) -> Self:
        """Fold contacts of any order and triangle into pixels, adding up repeats."""
        low, high = np.minimum(bin1, bin2), np.maximum(bin1, bin2)
        return cls.from_keys(cls(low, high, count).keys, count)

    @classmethod
    def from_keys(cls, keys: np.ndarray, count: np.ndarray) -> Self:
        """Add up contacts whose bins are given as keys."""
        if not (keys[1:] > keys[:-1]).all():
            if single := (count == 1).all():  # Read pairs: a plain sort is several times faster.
                keys = np.sort(keys)
            else:
                order = np.argsort(keys)
                keys, count = keys[order], count[order]
            edges = np.flatnonzero(np.concatenate(([True], keys[1:] != keys[:-1], [True])))
            totals = edges if single else np.append(0, np.cumsum(count))[edges]
            keys, count = keys[edges[:-1]], totals[1:] - totals[:-1]
        if count.max(initial=0) > MAX_COUNT:
            raise InputError(f"A pixel holds over {MAX_COUNT:,} contacts, which no cell can.")
        return cls(*unpack(keys), count.astype(np.int32))

    def cis(self, start: int, stop: int) -> Self:
        """The pixels inside bins `start` to `stop`, one chromosome's, numbered from 0."""
        rows = slice(*np.searchsorted(self.bin1, np.array((start, stop), self.bin1.dtype)))
        inside = self.bin2[rows] < stop
        return type(self)(
            self.bin1[rows][inside] - start,
            self.bin2[rows][inside] - start,
            self.count[rows][inside],
        )

    def coarsen(self, genome: Genome, resolution: int, coarser: int) -> Self:
        """The same contacts in bins of `coarser`, a multiple of `resolution`."""
        if coarser == resolution:
            return self
        fine, coarse = np.array(genome.offsets(resolution)), np.array(genome.offsets(coarser))
        chromosome = np.repeat(np.arange(len(fine) - 1), np.diff(fine))
        within = np.arange(fine[-1]) - fine[chromosome]
        target = coarse[chromosome] + within // (coarser // resolution)
        return self.summed(target[self.bin1], target[self.bin2], self.count)
