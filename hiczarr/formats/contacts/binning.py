"""The compiled loops that turn rows into bins and account for each."""

import numpy as np

from hiczarr.formats.contacts.ledger import CONTACTS, KEPT, Reason
from hiczarr.formats.contacts.rows import CELL, CHROM1, CHROM2, COUNT, PAIR_TYPE, POS1, POS2
from hiczarr.formats.pixels import MAX_COUNT
from hiczarr.numerics.jit import kernel

# What is known of each chromosome name of a block.
VERDICT, LENGTH, FIRST_BIN, ORIGIN, SHIFT = range(5)
# What the positions of many rows suggest about their unit.
SEEN, FIRST, GRID, REACH = range(4)
# Sums that cancel if every contact also stands mirrored.
LOWER, BALANCE, CHECKSUM = range(3)

PERCENT = 100
_OUT_OF_RANGE, _ZERO_COUNT = int(Reason.OUT_OF_RANGE), int(Reason.ZERO_COUNT)
_MIRRORED, _BLACKLISTED = int(Reason.MIRRORED), int(Reason.BLACKLISTED)
_MIX = np.uint64(0x9E3779B97F4A7C15)


@kernel
def _scramble(state: np.uint64, value: int) -> np.uint64:
    state = (state ^ np.uint64(value)) * _MIX
    return state ^ (state >> np.uint64(29))


@kernel
def _inside(edges: np.ndarray, position: int) -> bool:
    low, high = 0, len(edges)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if edges[middle] <= position else (low, middle)
    return low % 2 == 1


@kernel
def place(
    values: np.ndarray,
    chromosomes: np.ndarray,
    pair_types: np.ndarray,
    cells: np.ndarray,
    blacklist: np.ndarray,
    scale: int,
    resolution: int,
    counted: bool,
    drop_lower: bool,
    drop_outside: bool,
    tally: np.ndarray,
    evidence: np.ndarray,
    symmetry: np.ndarray,
    keys: np.ndarray,
    counts: np.ndarray,
    owners: np.ndarray,
) -> tuple[int, int]:
    """Write each kept row's `bin1 << 32 | bin2`, count and cell. There are `len(keys)` rows.

    Returns how many were kept, and the row that made it stop, or -1.
    """
    kept, grid, reach = 0, evidence[GRID], evidence[REACH]
    for row in range(len(keys)):
        one, two = np.uint64(values[CHROM1, row]), np.uint64(values[CHROM2, row])
        cell = cells[np.uint64(values[CELL, row])] if len(cells) else 0
        count = values[COUNT, row] if counted else 1
        verdict = min(chromosomes[one, VERDICT], chromosomes[two, VERDICT])
        if len(pair_types):
            verdict = min(verdict, pair_types[np.uint64(values[PAIR_TYPE, row])])
        raw1, raw2 = values[POS1, row], values[POS2, row]
        # No chromosome is 2^31 long, so capping there changes no verdict and stops an overflow.
        at1 = min(raw1 - chromosomes[one, SHIFT], 2**31) * scale
        at2 = min(raw2 - chromosomes[two, SHIFT], 2**31) * scale
        length1, length2 = chromosomes[one, LENGTH], chromosomes[two, LENGTH]
        along1, along2 = chromosomes[one, ORIGIN] + at1, chromosomes[two, ORIGIN] + at2
        if verdict != KEPT:
            pass
        elif (at1 < 0) | (at1 >= length1) | (at2 < 0) | (at2 >= length2):
            if not drop_outside:
                return kept, row
            verdict = _OUT_OF_RANGE
        elif count > MAX_COUNT:
            return kept, row
        elif count == 0:
            verdict = _ZERO_COUNT
        elif drop_lower and along1 > along2:
            verdict = _MIRRORED
        elif len(blacklist) and (_inside(blacklist, along1) or _inside(blacklist, along2)):
            verdict = _BLACKLISTED
        tally[np.uint64(cell), np.uint64(verdict)] += 1
        if verdict != KEPT:
            continue

        bin1 = chromosomes[one, FIRST_BIN] + np.int64(np.uint32(at1) // np.uint32(resolution))
        bin2 = chromosomes[two, FIRST_BIN] + np.int64(np.uint32(at2) // np.uint32(resolution))
        keys[kept], counts[kept], owners[kept] = (
            min(bin1, bin2) << 32 | max(bin1, bin2),
            count,
            cell,
        )
        kept += 1
        tally[np.uint64(cell), CONTACTS] += count
        if grid != 1:  # The greatest step that leads from the first position to every other.
            if evidence[SEEN] + kept == 1:
                evidence[FIRST] = raw1
            for raw in (raw1, raw2):
                step = abs(raw - evidence[FIRST])
                while step:
                    grid, step = step, grid % step
        if (at2 + scale) * PERCENT > (reach + 1) * length2:
            reach = (at2 + scale) * PERCENT // length2
        if counted and along1 != along2:
            mixed = _scramble(_scramble(_MIX, min(along1, along2)), max(along1, along2))
            sign = 1 if along1 > along2 else -1
            symmetry[LOWER] += sign > 0
            symmetry[BALANCE] += sign
            symmetry[CHECKSUM] += sign * np.int64(_scramble(mixed, count))
    evidence[SEEN], evidence[GRID], evidence[REACH] = evidence[SEEN] + kept, grid, reach
    return kept, -1


@kernel
def scatter(
    owners: np.ndarray,
    keys: np.ndarray,
    counts: np.ndarray,
    places: np.ndarray,
    sorted_keys: np.ndarray,
    sorted_counts: np.ndarray,
) -> None:
    """One pass of a counting sort: `places` holds where each owner's next row goes."""
    for row in range(len(owners)):
        at = places[owners[row]]
        sorted_keys[at], sorted_counts[at], places[owners[row]] = keys[row], counts[row], at + 1
