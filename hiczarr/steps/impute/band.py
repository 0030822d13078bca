"""Which entries of a chromosome's matrix are kept, and in what order."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True)
class Band:
    """The entries of a `bins` x `bins` matrix up to diagonal `reach`, listed row by row.

    Its *pixels* are those on and above the diagonal. Its *features*, which have a bit each, are
    the pixels if the matrix is symmetric, and otherwise the entries of both triangles.
    """

    bins: int
    reach: int
    symmetric: bool

    @classmethod
    def of(cls, bins: int, reach: int | None, symmetric: bool) -> "Band":
        return cls(bins, bins - 1 if reach is None else min(reach, bins - 1), symmetric)

    @property
    def pixels(self) -> int:
        return (self.reach + 1) * self.bins - self.reach * (self.reach + 1) // 2

    @property
    def features(self) -> int:
        return self.pixels if self.symmetric else 2 * self.pixels - self.bins

    @property
    def width(self) -> int:
        """Bytes in a cell's row of packed bits, which zeros pad to whole 64-bit words."""
        return -(-self.features // 64) * 8

    @cached_property
    def diagonal(self) -> np.ndarray:
        """Where each row's first pixel, the one on the diagonal, stands among the pixels."""
        return self._rows(below=0)[1][:-1]

    def pixel_bins(self) -> tuple[np.ndarray, np.ndarray]:
        """Each pixel's row and column."""
        return self._entries(below=0)

    def feature_bins(self) -> tuple[np.ndarray, np.ndarray]:
        """Each feature's row and column."""
        return self._entries(below=0 if self.symmetric else self.reach)

    def pack(self, bits: np.ndarray) -> np.ndarray:
        """Rows of `features` booleans as rows of `width` bytes."""
        packed = np.zeros((len(bits), self.width), np.uint8)
        packed[:, : -(-self.features // 8)] = np.packbits(bits, axis=1)
        return packed

    def unpack(self, packed: np.ndarray) -> np.ndarray:
        return np.unpackbits(packed, axis=-1, count=self.features).view(bool)

    def matrix(self, features: np.ndarray) -> np.ndarray:
        """One cell's features as a square matrix, zero outside the band."""
        matrix = np.zeros((self.bins, self.bins), features.dtype)
        row, column = self.feature_bins()
        matrix[row, column] = features
        if self.symmetric:
            matrix[column, row] = features
        return matrix

    def _rows(self, below: int) -> tuple[np.ndarray, np.ndarray]:
        """Each row's first column, and where each row starts in the list, then the list's end."""
        row = np.arange(self.bins)
        first = np.maximum(row - below, 0)
        lengths = np.minimum(row + self.reach + 1, self.bins) - first
        return first, np.concatenate(([0], np.cumsum(lengths)))

    def _entries(self, below: int) -> tuple[np.ndarray, np.ndarray]:
        first, starts = self._rows(below)
        row = np.repeat(np.arange(self.bins), np.diff(starts))
        return row, np.arange(starts[-1]) - (starts[:-1] - first)[row]
