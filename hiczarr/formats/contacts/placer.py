"""Rows placed on a genome's bins, with a message for each way in which that goes wrong."""

from dataclasses import dataclass
from itertools import filterfalse
from typing import NamedTuple

import numpy as np

from hiczarr.errors import InputError
from hiczarr.formats.assemblies import assemblies_holding, species_of
from hiczarr.formats.contacts import binning
from hiczarr.formats.contacts import rows as field
from hiczarr.formats.contacts.ledger import KEPT, Reason, is_pair_type, reason_of_pair_type
from hiczarr.formats.contacts.matching import Matcher
from hiczarr.formats.contacts.options import Target
from hiczarr.formats.contacts.rows import Coordinates, Rows, Source
from hiczarr.formats.pixels import MAX_COUNT
from hiczarr.genome import format_size
from hiczarr.text import listed, shorten

MAX_CONTIGS = 200_000
_NONE = np.empty(0, np.int64)


class Placed(NamedTuple):
    keys: np.ndarray
    counts: np.ndarray
    owners: np.ndarray


@dataclass
class Notice:
    """What one cell's or library's rows showed, beyond its tally."""

    strays: dict[str, int]
    """The chromosome names whose rows were dropped, and why."""
    symmetry: np.ndarray
    drop_lower: bool
    pair_types: set[str]

    @property
    def mirrored(self) -> bool:
        lower, balance, checksum = self.symmetry.tolist()
        return bool(lower) and balance == checksum == 0

    @property
    def has_both_triangles(self) -> bool:
        lower, balance, _ = self.symmetry.tolist()
        return bool(lower and lower - balance)


class Placer:
    """Places the rows of one task, and gathers evidence on coordinates that were assumed."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self._matcher = Matcher(target.genome, target.species)
        self._lengths = np.array([c.length for c in target.genome.chromosomes])
        self._first_bins = np.array(target.genome.offsets(target.resolution))
        self._origins = np.cumsum(self._lengths) - self._lengths
        self._evidence: dict[Coordinates, tuple[Source, np.ndarray]] = {}
        self._tables: dict[Coordinates, np.ndarray] = {}

    def notice(self, drop_lower: bool = False) -> Notice:
        drop_lower |= self.target.triangles == "mirrored"
        return Notice({}, np.zeros(3, np.int64), drop_lower, set())

    def place(
        self,
        source: Source,
        rows: Rows,
        tally: np.ndarray,
        notice: Notice,
        cells: np.ndarray = _NONE,
    ) -> Placed:
        """`cells` gives the line of `tally` for each of the block's barcodes."""
        coordinates = source.coordinates
        if coordinates not in self._tables:
            self._tables[coordinates] = self._table(coordinates)
            self._evidence[coordinates] = source, np.zeros(4, np.int64)
        matches = [self._matcher.match(name, source.shown) for name in rows.chromosomes]
        chromosomes = self._tables[coordinates][[index for index, _ in matches]]
        for code, (_, verdict) in enumerate(matches):
            if verdict != KEPT:
                chromosomes[code, binning.VERDICT] = notice.strays[rows.chromosomes[code]] = verdict
        if len(notice.strays) > MAX_CONTIGS:
            raise InputError(
                f"{source.shown} names over {MAX_CONTIGS:,} chromosomes, such as "
                f"{_some(list(notice.strays))}. Check the columns with --dry-run."
            )
        notice.pair_types.update(rows.pair_types[:100])
        pair_types = np.array([reason_of_pair_type(code) for code in rows.pair_types], np.int64)
        placed = Placed(*(np.empty(rows.size, kind) for kind in (np.int64, np.int32, np.int32)))
        target = self.target
        kept, stopped = binning.place(
            *(rows.values, chromosomes, pair_types, cells, target.blacklist),
            *(coordinates.scale, target.resolution, rows.counted),
            *(notice.drop_lower, target.drop_out_of_range),
            *(tally, self._evidence[coordinates][1], notice.symmetry, *placed),
        )
        if stopped >= 0:
            problem = self._problem(source, rows, rows.values[:, stopped].tolist(), chromosomes)
            raise InputError(f"{source.where(rows[field.LINE][stopped])}: {problem}")
        return Placed(*(column[:kept] for column in placed))

    def check_losses(self, shown: str, tally: np.ndarray, notice: Notice) -> None:
        """Refuse a file that lost most of its rows in a way that suggests a mistake."""
        counts, genome = tally.tolist(), self.target.genome
        read, kept, outside = sum(counts[: KEPT + 1]), counts[KEPT], counts[Reason.OUT_OF_RANGE]
        # A well with a handful of rows may have them anywhere.
        suspect = [Reason.UNKNOWN_CHROMOSOME, *[Reason.UNPLACED_CONTIG] * (read >= 100)]
        remedy = "Check --genome, and the columns with --dry-run."
        if not kept and not self.target.species:
            suspect.append(Reason.OTHER_SPECIES)
            if counts[Reason.OTHER_SPECIES]:
                own = species_of(genome.name) or "NAME"
                remedy = f"Check --genome or, if the input mixes species, give --species {own}."
        lost = sum(counts[reason] for reason in suspect)
        if lost > kept:
            names = sorted(name for name, reason in notice.strays.items() if reason in suspect)
            raise InputError(
                f"{shown}: {lost:,} of its {read:,} rows are on chromosomes that the genome lacks. "
                f"The file has {_some(names)}; {genome.name} has "
                f"{_some([c.name for c in genome.chromosomes])}. {remedy}"
            )
        unusable = counts[Reason.UNUSABLE_PAIR_TYPE]
        if unusable > kept and (odd := sorted(filterfalse(is_pair_type, notice.pair_types))):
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

    def check_assumptions(self) -> None:
        """Refuse coordinates that nothing stated and that the rows so far contradict."""
        resolution = self.target.resolution
        for coordinates, (source, evidence) in self._evidence.items():
            seen, first, grid, reach = evidence.tolist()
            if not coordinates.assumed:
                continue
            if coordinates.scale > 1:
                if seen >= 200 and reach < 70:
                    raise InputError(
                        f"{source.shown}: as {format_size(coordinates.scale)} bins, the rows reach "
                        f"only {reach}% along any chromosome. Give the size of its bins with "
                        "--input-resolution."
                    )
            elif seen >= 20 and grid >= 1000 and not coordinates.bin_size:
                size, offset = format_size(grid), first % grid
                remedy = "Give --base 0" * (offset < coordinates.base)
                remedy = f"Use --resolution {size} or a multiple" if resolution % grid else remedy
                if remedy and offset in (0, 1, grid // 2):
                    raise InputError(
                        f"{source.shown}: every position is {f'{offset:,} over ' * bool(offset)}a "
                        f"multiple of {size}, as those of bins are. {remedy}; or, if its bins are "
                        "finer, give --input-resolution."
                    )
            elif seen >= 200 and reach < 1 and self._lengths.max() > 10**7 and grid == 1:
                raise InputError(
                    f"{source.shown}: no position is over 1% along its chromosome, so they look "
                    "like bin numbers. If so, multiply them by the bins' size; if they are base "
                    "pairs, give --input-resolution 1."
                )

    def _table(self, coordinates: Coordinates) -> np.ndarray:
        table = np.empty((len(self._lengths), 5), np.int64)
        table[:, binning.VERDICT], table[:, binning.LENGTH] = KEPT, self._lengths
        table[:, binning.FIRST_BIN], table[:, binning.ORIGIN] = self._first_bins[:-1], self._origins
        table[:, binning.SHIFT] = coordinates.base
        if coordinates.genome_wide:
            table[:, binning.SHIFT] += self.target.genome.offsets(coordinates.scale)[:-1]
        return table

    def _problem(self, source: Source, rows: Rows, row: list[int], table: np.ndarray) -> str:
        coordinates, genome = source.coordinates, self.target.genome.name
        for chrom, position in ((field.CHROM1, field.POS1), (field.CHROM2, field.POS2)):
            name, raw = rows.chromosomes[row[chrom]], row[position]
            length, shift = table[row[chrom], [binning.LENGTH, binning.SHIFT]].tolist()
            if 0 <= (raw - shift) * coordinates.scale < length:
                continue
            if coordinates.scale > 1:
                last = shift + (length - 1) // coordinates.scale
                order = " Its chromosomes must be in the file's order." * coordinates.genome_wide
                return (
                    f"bin {raw:,} is outside {name}, whose {format_size(coordinates.scale)} bins "
                    f"in {genome} are {shift:,} to {last:,}. Give the size of the bins with "
                    f"--input-resolution, or check that --genome is the right assembly.{order}"
                )
            if raw < shift:
                return f"{name} has no position 0, as {source.format} counts from 1. Give --base 0."
            if raw == length:
                return (
                    f"position {raw:,} is the length of {name}. If it counts from 1, give --base 1."
                )
            others = [a for a in assemblies_holding(name, raw) if a != genome][:4]
            return (
                f"position {raw:,} is past the end of {name}, which has {length:,} bp in {genome}. "
                f"That points to the wrong assembly{f' (it fits {_some(others)})' * bool(others)}. "
                "Check --genome or, to drop and count such rows, give --drop-out-of-range."
            )
        return f"a count of {row[field.COUNT]:,} is over the limit of {MAX_COUNT:,}."


def _some(names: list[str]) -> str:
    return listed(shorten(name, 40) for name in names)
