"""What the rows of a file showed as they were read, and the mistakes that this gives away."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import filterfalse

import numpy as np

from hiczarr.errors import InputError
from hiczarr.formats.assemblies import assemblies_holding, species_of
from hiczarr.formats.contacts.layouts import MIN_BIN, grid_of
from hiczarr.formats.contacts.options import Target
from hiczarr.formats.contacts.rows import (
    CHROM1,
    CHROM2,
    COUNT,
    KEPT,
    POS1,
    POS2,
    Coordinates,
    Reason,
    Rows,
    Source,
    is_pair_type,
)
from hiczarr.formats.pixels import MAX_COUNT
from hiczarr.genome import format_size, spaced_size
from hiczarr.text import listed, shorten

MAX_CONTIGS = 200_000
SKETCH = 32
"""How many of its contacts' lowest hashes stand for a file."""
NO_HASH = 2**48
# How positions spread: their number, the first, the step of the grid that they lie on, and how far
# along a chromosome they reach, in percent.
SEEN, FIRST, GRID, REACH = range(4)
_REPEATS = 33


@dataclass
class Spread:
    """The positions and counts of all the rows that are read in one way."""

    source: Source
    positions: np.ndarray = field(default_factory=lambda: np.zeros(4, np.int64))
    repeats: np.ndarray = field(default_factory=lambda: np.zeros(_REPEATS, np.int64))
    """How many rows have each count. The last takes all higher ones."""

    def add(self, other: "Spread") -> None:
        (seen, first, grid, reach), more = self.positions.tolist(), other.positions.tolist()
        if more[SEEN]:
            first = first if seen else more[FIRST]
            grid = math.gcd(grid, more[GRID], first - more[FIRST])
            self.positions[:] = seen + more[SEEN], first, grid, max(reach, more[REACH])
            self.repeats += other.repeats

    @property
    def on_grid(self) -> bool:
        """Whether the positions may be the starts or middles of bins."""
        _, first, grid, _ = self.positions.tolist()
        return not 0 < grid_of([first, first + grid]) < MIN_BIN // 2

    @property
    def precision(self) -> int:
        """The size of the bins that the rows were in; 1 for the positions of reads."""
        coordinates, grid = self.source.coordinates, int(self.positions[GRID])
        found = grid if grid >= MIN_BIN and self.on_grid else 1
        return coordinates.scale if coordinates.scale > 1 else coordinates.bin_size or found


@dataclass
class Findings:
    """What one cell's or library's rows showed, beyond its tally."""

    drop_lower: np.ndarray
    """Whether to drop the lower triangle: of cis contacts, and of trans."""
    strays: dict[str, int] = field(default_factory=dict)
    """The chromosome names whose rows were dropped, and why."""
    pair_types: set[str] = field(default_factory=set)
    spreads: dict[Coordinates, Spread] = field(default_factory=dict)
    symmetry: np.ndarray = field(default_factory=lambda: np.zeros((2, 3), np.int64))
    """For cis and trans: rows in the lower triangle, and two sums that mirrored rows cancel."""
    sketch: np.ndarray = field(default_factory=lambda: np.full(SKETCH, NO_HASH))
    unpaired: set[tuple[str, str, int]] = field(default_factory=set)

    @classmethod
    def start(cls, target: Target) -> "Findings":
        return cls(np.full(2, target.triangles == "mirrored"))

    def arrays(self, source: Source) -> tuple[np.ndarray, ...]:
        """What the binning of a block adds to."""
        if source.coordinates not in self.spreads:
            self.spreads[source.coordinates] = Spread(source)
        spread = self.spreads[source.coordinates]
        return spread.positions, self.symmetry, spread.repeats, self.sketch

    @property
    def mirrored(self) -> np.ndarray:
        """Whether every cis contact, and every trans one, is listed in both directions."""
        return (self.symmetry[:, 0] > 0) & ~self.symmetry[:, 1:].any(axis=1)

    @property
    def has_both_triangles(self) -> bool:
        """Whether counts stand on both sides of the diagonal."""
        lower, balance, _ = self.symmetry.sum(axis=0).tolist()
        counted = any(spread.repeats.any() for spread in self.spreads.values())
        return bool(counted and lower and lower - balance)

    @property
    def precision(self) -> int:
        return max((spread.precision for spread in self.spreads.values()), default=1)


def require_few_contigs(findings: Findings, shown: str) -> None:
    if len(findings.strays) > MAX_CONTIGS:
        raise InputError(
            f"{shown} names over {MAX_CONTIGS:,} chromosomes, such as {_some(findings.strays)}. "
            "Check the columns with --dry-run."
        )


def check_file(target: Target, shown: str, tally: np.ndarray, findings: Findings) -> None:
    """Refuse a file that lost most of its rows, or whose counts are not believable."""
    counts, genome = tally.tolist(), target.genome
    read, outside = sum(counts[: KEPT + 1]), counts[Reason.OUT_OF_RANGE]
    kept = sum(counts[Reason.AMBIGUOUS_MAPPING : KEPT + 1]) - outside
    # A well with a handful of rows may have them anywhere.
    suspect = [Reason.UNKNOWN_CHROMOSOME, *[Reason.UNPLACED_CONTIG] * (read >= 100)]
    remedy = "Check --genome, and the columns with --dry-run."
    if not kept and not target.species:
        suspect.append(Reason.OTHER_SPECIES)
        if counts[Reason.OTHER_SPECIES]:
            species = species_of(genome.name) or "NAME"
            remedy = f"Check --genome or, if the input mixes species, give --species {species}."
    lost = sum(counts[reason] for reason in suspect)
    if lost > kept:
        names = sorted(name for name, reason in findings.strays.items() if reason in suspect)
        raise InputError(
            f"{shown}: {lost:,} of its {read:,} rows are on chromosomes that the genome lacks. "
            f"The file has {_some(names)}; {genome.name} has "
            f"{_some(c.name for c in genome.chromosomes)}. {remedy}"
        )
    unusable = counts[Reason.UNUSABLE_PAIR_TYPE]
    if unusable > kept and (odd := sorted(filterfalse(is_pair_type, findings.pair_types))):
        raise InputError(
            f"{shown}: {unusable:,} of its {read:,} rows have no usable pair type. The file "
            f"has {_some(odd)}; pairtools writes UU, UR and RU. If that column is no pair "
            "type, leave it out of a --columns map."
        )
    if outside > kept and read >= 100:
        raise InputError(
            f"{shown}: {outside:,} of its {read:,} rows lie past the ends of {genome.name}'s "
            "chromosomes. Check --genome and --input-resolution."
        )
    if counts[Reason.LOW_MAPQ] == kept >= 100 and target.filters.min_mapq == 1:
        raise InputError(
            f"{shown}: every row has a MAPQ of 0, so all would be dropped. If those columns were "
            "never filled in, give --min-mapq 0."
        )
    filters = target.filters
    for spread in findings.spreads.values():
        seen, size = spread.positions[SEEN], spread.precision
        stated = spread.source.coordinates.scale > 1 or spread.source.coordinates.bin_size
        needs_reads = filters.drop_duplicates or 0 < filters.min_distance < size
        if needs_reads and size > 1 and (stated or seen >= 20):
            option = "--drop-duplicates" if filters.drop_duplicates else "--min-distance"
            raise InputError(
                f"{shown} holds bins of {spaced_size(size)}, and {option} needs the positions of "
                "reads. Ingest it into a store without that option."
            )
        if seen >= 200:
            _check_counts(spread)


def check_assumptions(target: Target, findings: Iterable[Findings]) -> None:
    """Refuse what nothing stated, where the rows of several files together contradict it."""
    pooled: dict[tuple[Coordinates, str], Spread] = {}
    for spread in (spread for found in findings for spread in found.spreads.values()):
        key = spread.source.coordinates, spread.source.count_question
        pooled.setdefault(key, Spread(spread.source)).add(spread)
    for spread in pooled.values():
        if spread.source.coordinates.assumed:
            _check_unit(target, spread)
        _check_counts(spread)


def _check_unit(target: Target, spread: Spread) -> None:
    seen, first, grid, reach = spread.positions.tolist()
    shown, coordinates = spread.source.shown, spread.source.coordinates
    longest = max(chromosome.length for chromosome in target.genome.chromosomes)
    if coordinates.scale > 1:
        if seen >= 200 and reach < 70:
            raise InputError(
                f"{shown}: as {format_size(coordinates.scale)} bins, the rows reach only {reach}% "
                "along any chromosome. Give the size of its bins with --input-resolution."
            )
    elif seen >= 20 and grid >= MIN_BIN and not coordinates.bin_size:
        size, offset = format_size(grid), first % grid
        remedy = "Give --base 0" * (offset < coordinates.base)
        remedy = f"Use --resolution {size}" if target.resolution % grid else remedy
        if remedy and offset in (0, 1, grid // 2):
            raise InputError(
                f"{shown}: every position is {f'{offset:,} over ' * bool(offset)}a multiple of "
                f"{size}, as those of bins are. {remedy}; or, if its bins are finer, give "
                "--input-resolution."
            )
    elif seen >= 200 and reach < 1 and longest > 10**7 and grid == 1:
        raise InputError(
            f"{shown}: no position is over 1% along its chromosome, so they look like bin "
            "numbers. If so, multiply them by the bins' size; if they are base pairs, give "
            "--input-resolution 1."
        )


def _check_counts(spread: Spread) -> None:
    """Off any grid, a count says how often one read pair came: mostly once, and rarely often."""
    source, repeats = spread.source, spread.repeats
    binned = spread.on_grid or source.coordinates.bin_size
    if not source.count_question or binned or spread.positions[REACH] < 1:
        return
    rows, once, seen = repeats.sum(), repeats[1], np.flatnonzero(repeats)
    most = repeats[seen[-1]]
    tapers = 10 * once >= rows and once >= most * (4 if most <= 10 else 15)
    # Juicer defines its ninth column as a score, so there only clear signs count against it.
    allowed = source.format == "juicer-short" and (rows < 20 or len(seen) == 1)
    if not (once == rows or tapers or (allowed and 2 * repeats[10:].sum() < rows)):
        raise InputError(f"{source.shown}: {source.count_question}")


def row_problem(
    target: Target, source: Source, rows: Rows, row: int, limits: list[list[int]]
) -> str:
    """Why a row cannot be binned. `limits` has each chromosome's length and first position."""
    coordinates, genome, values = source.coordinates, target.genome.name, rows.values[:, row]
    for chrom, position in ((CHROM1, POS1), (CHROM2, POS2)):
        name, raw = rows.chromosomes[values[chrom]], int(values[position])
        length, shift = limits[values[chrom]]
        start = (raw - shift) * coordinates.scale
        if 0 <= start - start % (coordinates.bin_size or 1) < length:
            continue
        if coordinates.scale > 1:
            last = shift + (length - 1) // coordinates.scale
            return (
                f"bin {raw:,} is outside {name}, whose {format_size(coordinates.scale)} bins in "
                f"{genome} are {shift:,} to {last:,}. {_bin_remedy(source, raw, shift, last)}"
            )
        if raw < shift:
            return f"{name} has no position 0, as {source.format} counts from 1. Give --base 0."
        if raw == length:
            return f"position {raw:,} is the length of {name}. If it counts from 1, give --base 1."
        ends = np.concatenate((rows[POS1][:1000], rows[POS2][:1000], [raw]))
        half = int(np.gcd.reduce(ends))
        if 2 * half >= MIN_BIN and (ends // half % 2).all() and raw - half < length:
            size = format_size(2 * half)
            coarser = f" --resolution {size}" * bool(target.resolution % (2 * half))
            return (
                f"position {raw:,} is past the end of {name}, but is the middle of its last bin "
                f"if the bins are {spaced_size(2 * half)}. Give --input-resolution {size}{coarser}."
            )
        others = [a for a in assemblies_holding(name, raw) if a != genome][:4]
        return (
            f"position {raw:,} is past the end of {name}, which has {length:,} bp in {genome}. "
            f"That points to the wrong assembly{f' (it fits {_some(others)})' * bool(others)}. "
            "Check --genome or, to drop and count such rows, give --drop-out-of-range."
        )
    return f"a count of {values[COUNT]:,} is over the limit of {MAX_COUNT:,}."


def _bin_remedy(source: Source, number: int, first: int, last: int) -> str:
    coordinates = source.coordinates
    if not source.columns:
        return "Its bins do not match its own chromosomes."
    if number == first - 1 and coordinates.base:
        return "If its bins are numbered from 0, give --base 0."
    if number == last + 1 and not coordinates.base:
        return "If its bins are numbered from 1, give --base 1. Otherwise check --genome."
    if number > 1000 * last and not coordinates.genome_wide:
        return "If the numbers are base pairs, give --input-resolution 1."
    order = " Its chromosomes must be in the file's order." * coordinates.genome_wide
    return (
        "Give the size of the bins with --input-resolution, or check that --genome is the right "
        f"assembly.{order}"
    )


def _some(names: Iterable[str]) -> str:
    return listed(shorten(name, 40) for name in names)
