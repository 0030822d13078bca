"""Placed rows gathered into each cell's pixels, in memory that does not grow with the input."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import BinaryIO

import numpy as np

from hiczarr.formats.contacts.binning import scatter
from hiczarr.formats.contacts.placer import Placed
from hiczarr.formats.pixels import Pixels

HELD_ROWS = 2**22


@dataclass
class Sum:
    """One cell's contacts, folded into pixels whenever many have gathered."""

    keys: list[np.ndarray] = field(default_factory=lambda: [np.empty(0, np.int64)])
    counts: list[np.ndarray] = field(default_factory=lambda: [np.empty(0, np.int32)])
    waiting: int = 0

    def add(self, keys: np.ndarray, counts: np.ndarray) -> None:
        self.keys.append(keys)
        self.counts.append(counts)
        self.waiting += len(keys)
        if self.waiting > max(HELD_ROWS, len(self.keys[0])):
            pixels = self.pixels()
            self.keys, self.counts, self.waiting = [pixels.keys], [pixels.count], 0

    def pixels(self) -> Pixels:
        return Pixels.from_keys(np.concatenate(self.keys), np.concatenate(self.counts))


class Spill:
    """The rows of interleaved cells, in a scratch file of runs that are each sorted by cell.

    A run is its cells' first rows, then the keys, then the counts.
    """

    def __init__(self, file: BinaryIO, held_rows: int = HELD_ROWS) -> None:
        self._file, self._limit = file, held_rows
        self._held: list[Placed] = []
        self._runs: list[tuple[int, int, int]] = []
        """Each run's place in the file, its cells and its rows."""

    def add(self, placed: Placed) -> None:
        self._held.append(placed)
        if sum(len(held.keys) for held in self._held) >= self._limit:
            self._write_run()

    def pixels(self, wanted: np.ndarray, rows: np.ndarray) -> Iterator[tuple[int, Pixels]]:
        """The pixels of the `wanted` cells, ascending. `rows` holds how many every cell has."""
        self._write_run()
        self._file.flush()
        ends, first = np.cumsum(rows), 0
        while first < len(wanted):
            # Cells that fit in memory together are one stretch of each run.
            low = int(wanted[first])
            fitting = np.searchsorted(ends, ends[low] - rows[low] + self._limit // 2, "right")
            stop = max(first + 1, int(np.searchsorted(wanted, fitting)))
            sums = {int(cell): Sum() for cell in wanted[first:stop]}
            for batch in self._stretches(low, int(wanted[stop - 1]) + 1):
                starts, keys, counts = _by_owner(batch, int(wanted[stop - 1]) + 1 - low)
                for cell, total in sums.items():
                    own = slice(starts[cell - low], starts[cell - low + 1])
                    total.add(keys[own], counts[own])
            yield from ((cell, total.pixels()) for cell, total in sums.items())
            first = stop

    def _write_run(self) -> None:
        cells = 1 + max((int(held.owners.max(initial=0)) for held in self._held), default=0)
        starts, keys, counts = _by_owner(self._held, cells)
        self._runs.append((self._file.tell(), cells, len(keys)))
        self._file.writelines(column.data for column in (starts, keys, counts))
        self._held = []

    def _stretches(self, low: int, high: int) -> Iterator[list[Placed]]:
        """The rows of cells `low` to `high`, numbered from 0, as many runs at a time as fit."""
        batch, size = [], 0
        for at, cells, rows in self._runs:
            if low >= cells:
                continue
            starts = self._read(at, np.int64, low, min(high, cells) + 1)
            first, stop, keys_at = int(starts[0]), int(starts[-1]), at + 8 * (cells + 1)
            keys = self._read(keys_at, np.int64, first, stop)
            counts = self._read(keys_at + 8 * rows, np.int32, first, stop)
            owners = np.repeat(np.arange(len(starts) - 1, dtype=np.int32), np.diff(starts))
            batch.append(Placed(keys, counts, owners))
            size += len(keys)
            if size >= self._limit:
                yield batch
                batch, size = [], 0
        yield batch

    def _read(self, at: int, kind: type[np.integer], start: int, stop: int) -> np.ndarray:
        column = np.empty(stop - start, kind)
        os.preadv(self._file.fileno(), [column.data], at + start * column.itemsize)
        return column


def _by_owner(parts: list[Placed], cells: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each cell's first row, and the keys and counts sorted by cell."""
    starts = np.zeros(cells + 1, np.int64)
    for part in parts:
        starts[1:] += np.bincount(part.owners, minlength=cells)
    starts = np.cumsum(starts)
    places, keys, counts = (
        starts.copy(),
        np.empty(starts[-1], np.int64),
        np.empty(starts[-1], np.int32),
    )
    for part in parts:
        scatter(part.owners, part.keys, part.counts, places, keys, counts)
    return starts, keys, counts
