"""One chromosome's raw contacts in a block of cells."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class CisCounts:
    """The cells' upper triangles, one after another, each sorted by `bin1` and then `bin2`."""

    bins: int
    starts: np.ndarray
    """Where each cell's pixels start, then where the last cell's end."""
    bin1: np.ndarray
    bin2: np.ndarray
    count: np.ndarray

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, cells: slice) -> "CisCounts":
        first, last, _ = cells.indices(len(self))
        return self._take(self.starts[first : last + 1], slice(*self.starts[[first, last]]))

    @property
    def cell(self) -> np.ndarray:
        """The cell that each pixel belongs to."""
        return np.repeat(np.arange(len(self)), np.diff(self.starts))

    def where(self, kept: np.ndarray) -> "CisCounts":
        """Only the pixels for which `kept` is true."""
        if kept.all():
            return self
        pixels = np.flatnonzero(kept)
        return self._take(np.searchsorted(pixels, self.starts), pixels)

    def _take(self, starts: np.ndarray, pixels: slice | np.ndarray) -> "CisCounts":
        columns = (column[pixels] for column in (self.bin1, self.bin2, self.count))
        return CisCounts(self.bins, starts - starts[0], *columns)
