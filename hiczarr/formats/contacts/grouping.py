"""Binned rows gathered into each cell's pixels, in memory that does not grow with the input."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import BinaryIO

import numpy as np
from xxhash import xxh3_64_intdigest

from hiczarr.formats.contacts.binning import TRANS, Binned
from hiczarr.formats.contacts.rows import CONTACTS, KEPT, new_tally
from hiczarr.formats.pixels import Pixels
from hiczarr.numerics.jit import kernel

HELD_ROWS = 2**21
MAX_BARCODES = 4_000_000
_ROOM = MAX_BARCODES + 2**20
"""With a block's worth to spare. Arrays get this length at once: pages of zeros take no memory
until they are written, whereas growing arrays would leave as much again in holes."""


@dataclass
class Sum:
    """One cell's contacts, folded into pixels whenever many have gathered."""

    distances: np.ndarray = field(default_factory=lambda: np.zeros(TRANS + 1, np.int64))
    """Its contacts in each class of distance. Whole once `pixels` has been called."""
    duplicates: int = 0
    _keys: list[np.ndarray] = field(default_factory=lambda: [np.empty(0, np.int64)])
    _counts: list[np.ndarray] = field(default_factory=lambda: [np.empty(0, np.int32)])
    _reads: list[Binned] = field(default_factory=list)
    """Where duplicates are dropped, the reads, whose exact positions must be kept until the end."""
    _waiting: int = 0
    _folded: int = 0

    def add(self, rows: Binned) -> None:
        if len(rows.offsets):
            self._reads.append(rows)
        else:
            self._count(rows)
        self._waiting += len(rows.keys)
        if self._waiting > max(HELD_ROWS, self._folded):
            if self._reads:
                self._reads = [self._distinct_reads()]
            else:
                pixels = self.pixels()
                self._keys, self._counts = [pixels.keys], [pixels.count]
            self._waiting = 0
            self._folded = len(self._reads[0].keys if self._reads else self._keys[0])

    def pixels(self) -> Pixels:
        if self._reads:
            self._count(self._distinct_reads())
            self._reads = []
        return Pixels.from_keys(np.concatenate(self._keys), np.concatenate(self._counts))

    def _count(self, rows: Binned) -> None:
        self._keys.append(rows.keys)
        self._counts.append(rows.counts)
        _add_at(self.distances, rows.distances, rows.counts)

    def _distinct_reads(self) -> Binned:
        reads = Binned(*map(np.concatenate, zip(*self._reads, strict=True)))
        reads = reads.take(np.lexsort((reads.offsets, reads.keys)))
        first = np.append(True, (np.diff(reads.keys) != 0) | (np.diff(reads.offsets) != 0))
        self.duplicates += len(first) - int(first.sum())
        reads.counts[:] = 1
        return reads.take(first)


@kernel
def _add_at(totals: np.ndarray, places: np.ndarray, counts: np.ndarray) -> None:
    for row in range(len(places)):
        totals[places[row]] += counts[row]


class Tallies:
    """The tallies of millions of barcodes: only the lines that some row counts towards."""

    def __init__(self, cells: int) -> None:
        self._lines = {line: np.zeros(_ROOM, np.int64) for line in (KEPT, CONTACTS)}
        self._cells = cells
        self.total = new_tally(1)[:, 0]

    def add(self, cells: np.ndarray, tally: np.ndarray) -> None:
        """`tally` has a column for each of these barcodes."""
        self._cells, sums = max(self._cells, int(cells.max()) + 1), tally.sum(axis=1)
        self.total += sums
        for line in np.flatnonzero(sums).tolist():
            if line not in self._lines:  # No barcode loses 2^32 rows for one reason.
                self._lines[line] = np.zeros(_ROOM, np.uint32)
            np.add.at(self._lines[line], cells, tally[line].astype(self._lines[line].dtype))

    def line(self, line: int) -> np.ndarray:
        """One number for each barcode."""
        return self._lines.get(line, np.broadcast_to(0, _ROOM))[: self._cells]

    def of(self, cell: int) -> np.ndarray:
        tally = new_tally(1)[:, 0]
        for line, values in self._lines.items():
            tally[line] = values[cell]
        return tally


class Numbering:
    """Numbers barcodes as they come. Millions take about 35 bytes each, a fifth of a dict's."""

    def __init__(self) -> None:
        self._text = np.zeros(16 * _ROOM, np.uint8)
        self._ends = np.zeros(_ROOM, np.int64)
        self._slots = np.zeros(1 << _ROOM.bit_length(), np.int32)
        self._known = 0

    def __len__(self) -> int:
        return self._known

    def __getitem__(self, number: int) -> str:
        if not 0 <= number < self._known:
            raise IndexError(number)
        spelled = self._text[self._ends[number] : self._ends[number + 1]]
        return spelled.tobytes().decode(errors="surrogateescape")

    def numbers(self, barcodes: Sequence[str]) -> np.ndarray:
        """The number of each. One that has not come before gets the next."""
        words = [barcode.encode(errors="surrogateescape") for barcode in barcodes]
        hashes = np.fromiter(map(xxh3_64_intdigest, words), np.uint64, len(words))
        ends = np.cumsum([0, *map(len, words)])
        text = np.frombuffer(b"".join(words), np.uint8)
        numbers, used = np.empty(len(words), np.int64), self._ends[self._known]
        if used + len(text) > len(self._text):
            self._text, before = np.zeros(2 * (used + len(text)), np.uint8), self._text
            self._text[:used] = before[:used]
        self._known = _number(
            text, ends, hashes, self._text, self._ends, self._slots, self._known, numbers
        )
        return numbers


@kernel
def _number(
    text: np.ndarray,
    ends: np.ndarray,
    hashes: np.ndarray,
    known_text: np.ndarray,
    known_ends: np.ndarray,
    slots: np.ndarray,
    known: int,
    numbers: np.ndarray,
) -> int:
    """Look each word up in a hash table, adding the new ones. Returns how many are known now."""
    for index in range(len(numbers)):
        word = text[ends[index] : ends[index + 1]]
        slot = np.int64(hashes[index] >> np.uint64(1)) & (len(slots) - 1)
        while slots[slot]:
            other = slots[slot] - 1
            if np.array_equal(word, known_text[known_ends[other] : known_ends[other + 1]]):
                break
            slot = (slot + 1) & (len(slots) - 1)
        if not slots[slot]:
            start = known_ends[known]
            for at in range(len(word)):
                known_text[start + at] = word[at]
            known_ends[known + 1] = start + len(word)
            known += 1
            slots[slot] = known
        numbers[index] = slots[slot] - 1
    return known


class Spill:
    """The rows of interleaved cells, in a scratch file of runs that are each sorted by cell.

    A run is its cells' first rows, and then each column of `Binned` but the owners.
    """

    def __init__(self, file: BinaryIO, held_rows: int = HELD_ROWS) -> None:
        self._file, self._limit = file, held_rows
        self._held: list[Binned] = []
        self._runs: list[tuple[int, int, list[int]]] = []
        """Each run's place in the file, its cells, and the length of each column."""

    def add(self, rows: Binned) -> None:
        self._held.append(rows)
        if sum(len(held.keys) for held in self._held) >= self._limit:
            self._write_run()

    def sums(self, wanted: np.ndarray, rows: np.ndarray) -> Iterator[tuple[int, Sum]]:
        """The contacts of the `wanted` cells, ascending. `rows` holds how many every cell has."""
        self._write_run()
        self._file.flush()
        ends, first = np.cumsum(rows), 0
        while first < len(wanted):
            # Cells that fit in memory together are one stretch of each run.
            low = int(wanted[first])
            fitting = np.searchsorted(ends, ends[low] - rows[low] + self._limit, "right")
            stop = min(max(first + 1, int(np.searchsorted(wanted, fitting))), first + 10_000)
            sums, high = (
                {int(cell): Sum() for cell in wanted[first:stop]},
                int(wanted[stop - 1]) + 1,
            )
            for batch in self._stretches(low, high):
                starts, ordered = _by_owner(batch, high - low)
                for cell, total in sums.items():
                    total.add(ordered.take(slice(starts[cell - low], starts[cell - low + 1])))
            yield from sums.items()
            first = stop

    def _write_run(self) -> None:
        cells = 1 + max((int(held.owners.max(initial=0)) for held in self._held), default=0)
        starts, ordered = _by_owner(self._held, cells)
        self._runs.append((self._file.tell(), cells, [len(column) for column in ordered[:-1]]))
        self._file.writelines(column.data for column in (starts, *ordered[:-1]))
        self._held = []

    def _stretches(self, low: int, high: int) -> Iterator[list[Binned]]:
        """The rows of cells `low` to `high`, numbered from 0, as many runs at a time as fit."""
        batch, size = [], 0
        for at, cells, lengths in self._runs:
            if low >= cells:
                continue
            starts = self._read(np.empty(min(high, cells) + 1 - low, np.int32), at, low)
            rows, at = Binned.empty(starts[-1] - starts[0], bool(lengths[3])), at + 4 * (cells + 1)
            for column, length in zip(rows, lengths, strict=False):
                self._read(column, at, int(starts[0]))
                at += length * column.itemsize
            rows.owners[:] = np.repeat(np.arange(len(starts) - 1, dtype=np.int32), np.diff(starts))
            batch.append(rows)
            size += len(rows.keys)
            if size >= self._limit:
                yield batch
                batch, size = [], 0
        yield batch

    def _read(self, column: np.ndarray, at: int, start: int) -> np.ndarray:
        os.preadv(self._file.fileno(), [column.data], at + start * column.itemsize)
        return column


def _by_owner(parts: list[Binned], cells: int) -> tuple[np.ndarray, Binned]:
    """Each cell's first row, and the rows sorted by cell."""
    starts = np.zeros(cells + 1, np.int32)
    for part in parts:
        _add_at(starts[1:], part.owners, np.ones(len(part.owners), np.int32))
    np.cumsum(starts, out=starts)
    places = starts.copy()
    ordered = Binned.empty(starts[-1], any(len(part.offsets) for part in parts))
    for part in parts:
        _scatter(*part, places, *ordered[:-1])
    return starts, ordered


@kernel
def _scatter(
    keys: np.ndarray,
    counts: np.ndarray,
    distances: np.ndarray,
    offsets: np.ndarray,
    owners: np.ndarray,
    places: np.ndarray,
    to_keys: np.ndarray,
    to_counts: np.ndarray,
    to_distances: np.ndarray,
    to_offsets: np.ndarray,
) -> None:
    """One pass of a counting sort: `places` holds where each owner's next row goes."""
    for row in range(len(owners)):
        at = places[owners[row]]
        places[owners[row]] = at + 1
        to_keys[at], to_counts[at], to_distances[at] = keys[row], counts[row], distances[row]
        if len(offsets):
            to_offsets[at] = offsets[row]
