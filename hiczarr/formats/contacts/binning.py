"""Rows become pixels of a genome's bins, and each row is counted as kept or dropped."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from hiczarr.errors import InputError
from hiczarr.formats import pixels
from hiczarr.formats.assemblies import Matcher
from hiczarr.formats.contacts import checks
from hiczarr.formats.contacts.checks import FIRST, GRID, REACH, SEEN, Findings
from hiczarr.formats.contacts.options import Target
from hiczarr.formats.contacts.rows import (
    CELL,
    CHROM1,
    CHROM2,
    CONTACTS,
    COUNT,
    FRAG1,
    FRAG2,
    KEPT,
    LINE,
    MAPQ1,
    MAPQ2,
    PAIR_TYPE,
    POS1,
    POS2,
    READ,
    Coordinates,
    Reason,
    Rows,
    Source,
    reason_of_pair_type,
)
from hiczarr.formats.pixels import MAX_COUNT
from hiczarr.numerics.jit import kernel
from hiczarr.schema.ingest import DISTANCE_EDGES

TRANS = len(DISTANCE_EDGES)
"""The class of distance of a contact between two chromosomes."""

# What is known of each chromosome name of a block.
_OUTCOME, _LENGTH, _FIRST_BIN, _ORIGIN, _SHIFT = range(5)
_OUT_OF_RANGE, _ZERO_COUNT = int(Reason.OUT_OF_RANGE), int(Reason.ZERO_COUNT)
_MIRRORED, _TOO_CLOSE = int(Reason.MIRRORED), int(Reason.TOO_CLOSE)
_BLACKLISTED, _BLACKLISTED_PAIR = int(Reason.BLACKLISTED), int(Reason.BLACKLISTED_PAIR)
_PERCENT = 100
_u = np.uint64
_MIX = _u(0x9E3779B97F4A7C15)
_STEP_BITS = 5
"""Distances are looked up in 2^5 steps to an octave, so a step holds at most one edge."""

_pack: Callable[..., int] = kernel(pixels.pack)


class Binned(NamedTuple):
    """The kept rows of a block."""

    keys: np.ndarray
    counts: np.ndarray
    distances: np.ndarray
    """Each one's place in `DISTANCE_EDGES`, or `TRANS`."""
    offsets: np.ndarray
    """Both ends' positions within their bins, packed; or empty, unless duplicates are dropped."""
    owners: np.ndarray

    @classmethod
    def empty(cls, rows: int, offsets: bool) -> "Binned":
        kinds = (np.int64, np.int32, np.uint8, np.int64, np.int32)
        sizes = (rows, rows, rows, rows * offsets, rows)
        return cls(*map(np.empty, sizes, kinds))

    def take(self, rows: slice | np.ndarray) -> "Binned":
        return Binned(*(column[rows] if len(column) else column for column in self))


@kernel
def _scramble(state: np.uint64, value: int) -> np.uint64:
    state = (state ^ _u(value)) * _MIX
    return state ^ (state >> _u(29))


@kernel
def _in_region(edges: np.ndarray, position: int) -> bool:
    return np.searchsorted(edges, position, side="right") % 2 == 1


@kernel
def _in_pair(pairs: np.ndarray, one: int, two: int) -> bool:
    """`pairs` has starts, ends, the other starts and ends, and the farthest end so far."""
    at = np.searchsorted(pairs[0], one, side="right") - 1
    while at >= 0 and pairs[4, at] > one:
        if one < pairs[1, at] and pairs[2, at] <= two < pairs[3, at]:
            return True
        at -= 1
    return False


@kernel
def _insert(sketch: np.ndarray, value: np.int64) -> None:
    at = np.searchsorted(sketch, value)
    if sketch[at] != value:
        for later in range(len(sketch) - 1, at, -1):
            sketch[later] = sketch[later - 1]
        sketch[at] = value


@kernel
def _bin(
    values: np.ndarray,
    chromosomes: np.ndarray,
    pair_types: np.ndarray,
    reasons: np.ndarray,
    cells: np.ndarray,
    regions: np.ndarray,
    pairs: np.ndarray,
    steps: np.ndarray,
    min_distance: int,
    scale: int,
    bin_size: int,
    resolution: int,
    counted: bool,
    drop_lower: np.ndarray,
    drop_outside: bool,
    tally: np.ndarray,
    spread: np.ndarray,
    symmetry: np.ndarray,
    repeats: np.ndarray,
    sketch: np.ndarray,
    keys: np.ndarray,
    counts: np.ndarray,
    distances: np.ndarray,
    offsets: np.ndarray,
    owners: np.ndarray,
) -> tuple[int, int]:
    """Fill the last five arrays. Returns how many rows were kept, and one that stops it, or -1."""
    kept, first, grid, reach = 0, spread[FIRST], spread[GRID], spread[REACH]
    size, contacts, drops_lower = np.uint32(resolution), 0, drop_lower[0] or drop_lower[1]
    lower, balance, checksum = symmetry[0, 0], symmetry[0, 1], symmetry[0, 2]
    filtered = drops_lower or len(regions) > 0 or pairs.shape[1] > 0 or min_distance > 0
    for row in range(len(keys)):
        one, two = _u(values[CHROM1, row]), _u(values[CHROM2, row])
        barcode = _u(values[CELL, row] if len(cells) else 0)
        cell = cells[barcode] if len(cells) else 0
        count = values[COUNT, row] if counted else 1
        outcome = min(chromosomes[one, _OUTCOME], chromosomes[two, _OUTCOME])
        if len(pair_types):
            outcome = min(outcome, pair_types[_u(values[PAIR_TYPE, row])])
        if len(reasons):
            outcome = min(outcome, reasons[row])
        raw1, raw2 = values[POS1, row], values[POS2, row]
        # No chromosome is 2^31 long, so capping there changes no outcome and stops an overflow.
        at1 = min(raw1 - chromosomes[one, _SHIFT], 2**31) * scale
        at2 = min(raw2 - chromosomes[two, _SHIFT], 2**31) * scale
        if bin_size > 1:  # The middle of a chromosome's last bin may lie past its end.
            at1, at2 = at1 - at1 % bin_size, at2 - at2 % bin_size
        length1, length2 = chromosomes[one, _LENGTH], chromosomes[two, _LENGTH]
        along1, along2 = chromosomes[one, _ORIGIN] + at1, chromosomes[two, _ORIGIN] + at2
        low, distance = min(along1, along2), abs(along1 - along2)
        trans = chromosomes[one, _ORIGIN] != chromosomes[two, _ORIGIN]
        if outcome != KEPT:
            pass
        elif (_u(at1) >= _u(length1)) | (_u(at2) >= _u(length2)):
            if not drop_outside:
                return kept, row
            outcome = _OUT_OF_RANGE
        elif count > MAX_COUNT:
            return kept, row
        elif count == 0:
            outcome = _ZERO_COUNT
        elif filtered:
            if drop_lower[int(trans)] and along1 > along2:
                outcome = _MIRRORED
            elif len(regions) and (_in_region(regions, along1) or _in_region(regions, along2)):
                outcome = _BLACKLISTED
            elif pairs.shape[1] and _in_pair(pairs, along1, along2):
                outcome = _BLACKLISTED_PAIR
            elif distance < min_distance and not trans:
                outcome = _TOO_CLOSE
        if outcome != KEPT:
            tally[_u(outcome), barcode] += 1
            continue
        if len(cells):
            tally[KEPT, barcode] += 1
            tally[CONTACTS, barcode] += count
        contacts += count

        within1, within2 = np.int64(np.uint32(at1) // size), np.int64(np.uint32(at2) // size)
        bin1, bin2 = chromosomes[one, _FIRST_BIN] + within1, chromosomes[two, _FIRST_BIN] + within2
        keys[kept], counts[kept], owners[kept] = (
            _pack(min(bin1, bin2), max(bin1, bin2)),
            count,
            cell,
        )
        exponent = np.float64(min(distance, 2**31) | 1).view(np.int64) >> (52 - _STEP_BITS)
        step = _u(exponent - (1023 << _STEP_BITS))
        distances[kept] = TRANS if trans else steps[step, 0] + (distance >= steps[step, 1])
        if len(offsets):
            rest1, rest2 = at1 - within1 * resolution, at2 - within2 * resolution
            offsets[kept] = _pack(rest1, rest2) if along1 <= along2 else _pack(rest2, rest1)
        kept += 1

        if grid != 1:  # The greatest step that leads from the first position to every other.
            first = raw1 if spread[SEEN] + kept == 1 else first
            for raw in (raw1, raw2):
                gap = abs(raw - first)
                if grid == 0 or _u(gap) % _u(grid):
                    while gap:
                        grid, gap = gap, grid % gap
        if (at2 + scale) * _PERCENT > (reach + 1) * length2:
            reach = (at2 + scale) * _PERCENT // length2
        if counted:
            repeats[_u(min(count, len(repeats) - 1))] += 1
        # The same contact hashes alike, as a rule, whether its file counts from 0 or from 1.
        mixed = _scramble(_scramble(_MIX, distance), low >> 12)
        if np.int64(mixed >> _u(16)) < sketch[-1]:
            _insert(sketch, np.int64(mixed >> _u(16)))
        sign = np.int64(along1 > along2) - np.int64(along1 < along2)
        signed = sign * np.int64(_scramble(mixed + _u(low), _pack(cell, count)))
        if trans:
            symmetry[1, 0] += sign > 0
            symmetry[1, 1] += sign
            symmetry[1, 2] += signed
        else:
            lower, balance, checksum = lower + (sign > 0), balance + sign, checksum + signed
    symmetry[0, 0], symmetry[0, 1], symmetry[0, 2] = lower, balance, checksum
    if not len(cells):
        tally[KEPT, 0] += kept
        tally[CONTACTS, 0] += contacts
    spread[SEEN], spread[FIRST], spread[GRID], spread[REACH] = (
        spread[SEEN] + kept,
        first,
        grid,
        reach,
    )
    return kept, -1


@cache
def _distance_steps() -> np.ndarray:
    """For each step of distance, the class that it starts in and where the next class begins."""
    octave, step = np.divmod(np.arange(32 << _STEP_BITS), 1 << _STEP_BITS)
    starts = np.floor(2.0**octave * (1 + step / (1 << _STEP_BITS)))
    classes = np.searchsorted(DISTANCE_EDGES, starts, "right") - 1
    return np.column_stack((classes, np.append(DISTANCE_EDGES, 2**62)[classes + 1]))


@dataclass
class Binner:
    """Bins the rows of one task."""

    target: Target

    def __post_init__(self) -> None:
        genome, filters = self.target.genome, self.target.filters
        self._matcher = Matcher(genome, self.target.species)
        self._lengths = np.array([c.length for c in genome.chromosomes])
        self._tables: dict[Coordinates, np.ndarray] = {}
        self._regions = np.array(filters.regions, np.int64)
        pairs = np.array(filters.pairs, np.int64).reshape(-1, 4)
        pairs = np.concatenate((pairs, pairs[:, [2, 3, 0, 1]]))
        pairs = pairs[np.argsort(pairs[:, 0])].T
        self._pairs = np.ascontiguousarray([*pairs, np.maximum.accumulate(pairs[1])])

    def bin(
        self,
        source: Source,
        rows: Rows,
        tally: np.ndarray,
        findings: Findings,
        cells: np.ndarray | None = None,
    ) -> Binned:
        """`cells` numbers the block's barcodes in the whole file; `tally` then has one for each."""
        coordinates, target = source.coordinates, self.target
        matches = [self._matcher.match(name, source.shown) for name in rows.chromosomes]
        chromosomes = self._table(coordinates)[[index for index, _ in matches]]
        for code, (_, outcome) in enumerate(matches):
            if outcome != KEPT:
                chromosomes[code, _OUTCOME] = findings.strays[rows.chromosomes[code]] = outcome
        checks.require_few_contigs(findings, source.shown)
        findings.pair_types.update(rows.pair_types[:100])
        pair_types = np.array([reason_of_pair_type(code) for code in rows.pair_types], np.int64)
        binned = Binned.empty(rows.size, target.filters.drop_duplicates)
        arguments: tuple[Any, ...] = (
            *(rows.values, chromosomes, pair_types, self._reasons(source, rows, findings)),
            np.empty(0, np.int64) if cells is None else cells,
            *(self._regions, self._pairs, _distance_steps(), target.filters.min_distance),
            *(coordinates.scale, coordinates.bin_size, target.resolution, rows.counted),
            *(findings.drop_lower, target.drop_out_of_range, tally),
            *findings.arrays(source),
            *binned,
        )
        kept, stopped = _bin(*arguments)
        if stopped >= 0:
            limits = chromosomes[:, [_LENGTH, _SHIFT]].tolist()
            problem = checks.row_problem(target, source, rows, stopped, limits)
            raise InputError(f"{source.where(rows[LINE][stopped])}: {problem}")
        return binned.take(slice(kept))

    def _reasons(self, source: Source, rows: Rows, findings: Findings) -> np.ndarray:
        """What drops each row apart from its position; empty if nothing can."""
        filters, roles, found = self.target.filters, source.columns, {}
        if findings.drop_lower[0] and not rows.counted:
            found[Reason.MIRRORED] = _second_copies(rows, findings)
        if "frag1" in roles and not filters.keep_same_fragment:
            names = np.unique(rows.chromosomes, return_inverse=True)[1]
            same = (rows[FRAG1] == rows[FRAG2]) & (rows[FRAG1] >= 0)
            found[Reason.SAME_FRAGMENT] = same & (names[rows[CHROM1]] == names[rows[CHROM2]])
        if "mapq1" in roles and filters.min_mapq:
            lowest = np.minimum(rows[MAPQ1].view(_u), rows[MAPQ2].view(_u))  # Unknown is -1.
            found[Reason.LOW_MAPQ] = lowest < filters.min_mapq
        if "read" in roles:
            found[Reason.AMBIGUOUS_MAPPING] = rows[READ] < 0
        reasons = np.full(rows.size * bool(found), KEPT, np.int8)
        for reason, dropped in found.items():
            reasons[dropped] = reason
        return reasons

    def _table(self, coordinates: Coordinates) -> np.ndarray:
        if coordinates not in self._tables:
            genome, lengths = self.target.genome, self._lengths
            table = self._tables[coordinates] = np.empty((len(lengths), 5), np.int64)
            table[:, _OUTCOME], table[:, _LENGTH] = KEPT, lengths
            table[:, _FIRST_BIN] = genome.offsets(self.target.resolution)[:-1]
            table[:, _ORIGIN], table[:, _SHIFT] = np.cumsum(lengths) - lengths, coordinates.base
            if coordinates.genome_wide:
                table[:, _SHIFT] += genome.offsets(coordinates.scale)[:-1]
        return self._tables[coordinates]


def _second_copies(rows: Rows, findings: Findings) -> np.ndarray:
    """Of reads listed in both directions, those with both ends at one position, the second time."""
    second = np.zeros(rows.size, bool)
    for row in np.flatnonzero(rows[POS1] == rows[POS2]).tolist():
        one, two = (rows.chromosomes[rows[end][row]] for end in (CHROM1, CHROM2))
        if one == two:
            read = rows.cells[rows[CELL][row]] if rows.cells else "", one, int(rows[POS1][row])
            second[row] = read in findings.unpaired
            findings.unpaired ^= {read}
    return second
