"""Smoothing, which turns a cell's sparse counts into the symmetric weights that a walk follows.

A smoother writes rows of the weights densely, on and above the diagonal. The rows of a block's
cells are numbered in one sequence, so it can be asked for many small matrices at once, or for a
strip of a large one.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hiczarr.dataset.counts import CisCounts
from hiczarr.numerics.jit import kernel
from hiczarr.numerics.simd.lanes import LANES, add_product, load, spread, store, whole_lanes

_STRIP = 2**19
"""Entries of a large matrix that are dense at one time."""


class SparseRows(NamedTuple):
    """Both triangles of symmetric matrices, in compressed rows with ascending columns."""

    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, upper: CisCounts) -> "SparseRows":
        size = 2 * len(upper.count)
        starts = np.zeros(len(upper) * upper.bins + 2, np.int64)
        columns, values = np.empty(size, np.uint32), np.empty(size, np.float32)
        bin1, bin2 = (np.ascontiguousarray(bins, np.int32) for bins in (upper.bin1, upper.bin2))
        count = np.ascontiguousarray(upper.count, np.float32)
        _mirror(upper.bins, upper.starts, bin1, bin2, count, starts, columns, values)
        return cls(starts[:-1], columns[: starts[-1]], values[: starts[-1]])


@dataclass(frozen=True)
class Weights:
    """The smoothed matrices of a block of cells, computed as they are asked for."""

    bins: int
    write: Callable[[int, np.ndarray], None]
    """Fills an array with rows from the given one on. Left of the diagonal it may leave zeros."""

    def dense(self, cells: range) -> np.ndarray:
        """A stack of upper triangles, with zeros up to a whole number of lanes in each row."""
        rows = np.empty((len(cells) * self.bins, whole_lanes(self.bins)), np.float32)
        self.write(cells.start * self.bins, rows)
        return rows.reshape(len(cells), self.bins, -1)

    def edges(self, cell: int) -> int:
        """About how many weights are not zero."""
        return 2 * sum(
            int(np.count_nonzero(strip[:, first:] != 0)) for first, strip in self._strips(cell)
        )

    def sparse(self, cell: int) -> SparseRows:
        strips = []
        for first, strip in self._strips(cell):
            width = strip.shape[1]
            row, column = np.divmod(np.flatnonzero(strip[:, first:] != 0), width - first)
            row, column = row[column >= row], column[column >= row] + first
            strips.append((row + first, column, strip[row, column]))
        bin1, bin2, weight = (np.concatenate(parts) for parts in zip(*strips, strict=True))
        return SparseRows.of(CisCounts(self.bins, np.array([0, len(bin1)]), bin1, bin2, weight))

    def _strips(self, cell: int) -> Iterator[tuple[int, np.ndarray]]:
        width = whole_lanes(self.bins)
        buffer = np.empty((min(-(-_STRIP // width), self.bins), width), np.float32)
        for first in range(0, self.bins, len(buffer)):
            strip = buffer[: self.bins - first]
            self.write(cell * self.bins + first, strip)
            yield first, strip


def box(counts: CisCounts, pad: int) -> Weights:
    """scHiCluster's: the mean of log2(U + U.T + 1) over a square, taken as zero outside."""
    doubled = counts.count.astype(np.float64) * (1 + (counts.bin1 == counts.bin2))
    logs = replace(counts, count=np.log2(doubled + 1))
    return _window(logs, np.ones(2 * pad + 1), mirrored=False)


def gaussian(counts: CisCounts, pad: int, sigma: float) -> Weights:
    """A Gaussian filter of the counts off the diagonal, mirrored at the edges."""
    taps = np.exp(-0.5 * (np.arange(-pad, pad + 1) / sigma) ** 2)
    return _window(counts.where(counts.bin1 != counts.bin2), taps, mirrored=True)


def neighbours(counts: CisCounts) -> Weights:
    """scHiCStackL's: the mean of a bin's row and the rows of the bins that it adjoins or meets."""
    rows = SparseRows.of(counts.where(counts.count != 0))
    return Weights(counts.bins, lambda first, out: _neighbour_rows(*rows, counts.bins, first, out))


def _window(counts: CisCounts, taps: np.ndarray, mirrored: bool) -> Weights:
    """A separable filter, whose result loses its diagonal."""
    rows, bins, pad = SparseRows.of(counts), counts.bins, len(taps) // 2
    taps = (taps / taps.sum()).astype(np.float32)
    # The bin that stands at each position from -pad to bins + pad, or -1 for none.
    source = np.pad(np.arange(bins), pad, "reflect") if mirrored else np.full(bins + 2 * pad, -1)
    source[pad : pad + bins] = np.arange(bins)
    line = np.empty(whole_lanes(bins) + whole_lanes(2 * pad), np.float32)
    return Weights(bins, lambda first, out: _window_rows(*rows, taps, source, line, first, out))


@kernel
def _mirror(
    bins: int,
    cells: np.ndarray,
    bin1: np.ndarray,
    bin2: np.ndarray,
    count: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
) -> None:
    """A counting sort by row, in which `starts[row + 1]` is the cursor that ends at row + 1."""
    for cell in range(len(cells) - 1):
        for p in range(cells[cell], cells[cell + 1]):
            starts[cell * bins + bin1[p] + 2] += 1
            starts[cell * bins + bin2[p] + 2] += bin1[p] != bin2[p]
    for row in range(1, len(starts)):
        starts[row] += starts[row - 1]
    for cell in range(len(cells) - 1):
        for p in range(cells[cell], cells[cell + 1]):
            row, column = bin1[p], bin2[p]
            for _ in range(1 + (row != column)):
                at = starts[cell * bins + row + 1]
                columns[at], values[at] = column, count[p]
                starts[cell * bins + row + 1] = at + 1
                row, column = column, row


@kernel
def _window_rows(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    taps: np.ndarray,
    source: np.ndarray,
    line: np.ndarray,
    first: int,
    out: np.ndarray,
) -> None:
    """Filter down the sparse columns into `line`, then along that dense line."""
    pad, width = len(taps) // 2, out.shape[1]
    bins = len(source) - 2 * pad
    for r in range(len(out)):
        i = (first + r) % bins
        for j in range(0, len(line), LANES):
            store(line, j, spread(0))
        for t in range(len(taps)):
            if source[i + t] >= 0:
                row = first + r - i + source[i + t]
                for p in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                    line[columns[p] + np.uint64(pad)] += taps[t] * values[p]
        for t in range(pad):
            for edge in (t, pad + bins + t):
                if source[edge] >= 0:
                    line[edge] = line[pad + source[edge]]
        for j in range(0, width, LANES):
            total = spread(0)
            if j + LANES > i:
                for t in range(len(taps)):
                    total = add_product(total, spread(taps[t]), load(line, j + t))
            store(out, r * width + j, total)
        out[r, i] = 0
        for j in range(bins, width):
            out[r, j] = 0


@kernel
def _neighbour_rows(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    bins: int,
    first: int,
    out: np.ndarray,
) -> None:
    width = out.shape[1]
    for r in range(len(out)):
        i = (first + r) % bins
        for j in range(0, width, LANES):
            store(out, r * width + j, spread(0))
        begin, end = starts[first + r], starts[first + r + 1]
        members = 0
        # The three turns before the row's own entries stand for the bins i - 1, i and i + 1.
        for turn in range(begin - 3, end):
            k = i + turn - begin + 2 if turn < begin else np.int64(columns[turn])
            if not 0 <= k < bins or (turn >= begin and abs(k - i) <= 1):
                continue
            members += 1
            row = first + r - i + k
            for p in range(starts[row + 1] - 1, starts[row] - 1, -1):
                column = columns[np.uint64(p)]
                if column < i:
                    break
                out[r, column] += values[np.uint64(p)]
        share = spread(1 / members)
        for j in range(r * width + i - i % LANES, (r + 1) * width, LANES):
            store(out, j, add_product(spread(0), load(out, j), share))
