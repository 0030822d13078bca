"""What every contact format is read into, and the reasons for which a row may be dropped."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import lru_cache
from pathlib import Path
from typing import Self

import numpy as np

from hiczarr.errors import InputError
from hiczarr.formats.contacts.streams import Checksum
from hiczarr.genome import Chromosome, format_size

# The fields of a row. Up to CELL they are codes of words, and after it numbers.
CHROM1, CHROM2, PAIR_TYPE, CELL, POS1, POS2, COUNT, END1, END2 = range(9)
MAPQ1, MAPQ2, FRAG1, FRAG2, READ, LINE, FIELDS = range(9, 16)
ROLES = (
    *("chrom1", "chrom2", "pair_type", "cell", "pos1", "pos2", "count", "end1", "end2"),
    *("mapq1", "mapq2", "frag1", "frag2", "read"),
)
"""What a column may be read as, in the order of the fields."""
BLOCK_ROWS = 2**18
ID_MARK = "\x1f"
"""Stands between a cell's name and its id, in a file that has both."""


class Reason(IntEnum):
    """Why a row is dropped. Where several apply, the first counts."""

    UNMAPPED = 0
    DUPLICATE = 1
    UNUSABLE_PAIR_TYPE = 2
    OTHER_SPECIES = 3
    UNKNOWN_CHROMOSOME = 4
    UNPLACED_CONTIG = 5
    CHROMOSOME_LEFT_OUT = 6
    AMBIGUOUS_MAPPING = 7
    LOW_MAPQ = 8
    SAME_FRAGMENT = 9
    OUT_OF_RANGE = 10
    ZERO_COUNT = 11
    MIRRORED = 12
    BLACKLISTED = 13
    BLACKLISTED_PAIR = 14
    TOO_CLOSE = 15
    EXACT_DUPLICATE = 16

    @property
    def words(self) -> str:
        return self.name.lower().replace("_", " ")


# A tally has a line for each reason and then these two, and a column for each cell.
KEPT, CONTACTS = len(Reason), len(Reason) + 1


def new_tally(cells: int) -> np.ndarray:
    return np.zeros((CONTACTS + 1, cells), np.int64)


def dropped_in(tally: np.ndarray) -> dict[str, int]:
    """One cell's tally, in words."""
    return {Reason(i).words: rows for i, rows in enumerate(tally[:KEPT].tolist()) if rows}


def is_pair_type(code: str) -> bool:
    """Whether some version of pairtools could have written this."""
    return code == "." or (len(code) == 2 and set(code.upper()) <= set("URNMWDXCL"))


def reason_of_pair_type(code: str) -> int:
    """pairtools keeps a duplicate's coordinates, and writes some letters in lower case."""
    code = code.upper()
    if code == "DD":
        return Reason.DUPLICATE
    if code in (".", "LL", "CX") or set(code) <= set("UR"):  # LL and CX were once UU and UR.
        return KEPT
    return Reason.UNMAPPED if "N" in code else Reason.UNUSABLE_PAIR_TYPE


@dataclass(frozen=True, eq=False)
class Rows:
    """A block of contacts as the file states them. A field that the file lacks is never read."""

    values: np.ndarray
    """int64, a line for each field."""
    chromosomes: Sequence[str]
    counted: bool
    """Whether rows have a count. If not, each is one contact."""
    pair_types: Sequence[str] = ()
    cells: Sequence[str] = ()

    @classmethod
    def numbered(cls, after: int, size: int, chromosomes: Sequence[str], *, counted: bool) -> Self:
        """A container's next block, for its reader to fill."""
        values = np.empty((FIELDS, size), np.int64)
        values[LINE] = np.arange(after + 1, after + size + 1)
        return cls(values, chromosomes, counted)

    @property
    def size(self) -> int:
        return self.values.shape[1]

    def __getitem__(self, field: int) -> np.ndarray:
        return self.values[field]

    def split_bins(self, bin1: np.ndarray, bin2: np.ndarray, offsets: np.ndarray) -> None:
        """Fill both ends from genome-wide bins. One past the genome stays past its chromosome."""
        for bins, chrom, position in ((bin1, CHROM1, POS1), (bin2, CHROM2, POS2)):
            self[position][:] = bins
            self[chrom][:] = np.searchsorted(offsets[:-1], self[position], "right") - 1
            self[position][:] -= offsets[self[chrom]]

    def at_midpoints(self, source: "Source") -> Self:
        """Move each end from the start of its interval to the middle."""
        for chrom, position, end in ((CHROM1, POS1, END1), (CHROM2, POS2, END2)):
            wrong = (self[end] < self[position]) | (self[position] < 0)
            if wrong.any():  # BEDPE writes an unmapped end as `. -1 -1`.
                wrong &= ~np.isin(self.chromosomes, (".", "*", "!"))[self[chrom]]
            if wrong.any():
                columns = [source.columns.index(ROLES[role]) + 1 for role in (position, end)]
                raise InputError(
                    f"{source.where(self[LINE][wrong.argmax()])}: columns {columns[0]} and "
                    f"{columns[1]} are not a start and an end after it. Mend the row or, if they "
                    "hold something else, map the file with --columns."
                )
            self[position][:] = (self[position] + self[end]) >> 1
        return self


@dataclass(frozen=True)
class Coordinates:
    """How a file's positions become base pairs from 0: `(position - base) * scale`."""

    base: int = 0
    scale: int = 1
    genome_wide: bool = False
    """Positions are bins that are numbered on from one chromosome to the next."""
    assumed: bool = False
    """Nothing states the above, so the positions must bear it out."""
    bin_size: int = 0
    """Where positions are bins' starts or middles, the size of those bins, if it is known."""

    def __str__(self) -> str:
        unit = "positions" if self.scale == 1 else f"{format_size(self.scale)} bins"
        return f"{'genome-wide ' * self.genome_wide}{unit} from {self.base}"


Part = tuple[int, int]
"""The first and last piece of a name that is cut at its punctuation; from 1, or from -1 back."""


@dataclass(frozen=True)
class Watch:
    """A column that is not read, which is safe only while it has one value for each cell."""

    column: int
    part: Part | None
    question: str
    """What to tell the user if it has more."""


@dataclass(frozen=True, kw_only=True)
class Source(ABC):
    """A file, or one cell of a container, and how to read it."""

    path: Path
    shown: str
    """What messages call it."""
    format: str
    coordinates: Coordinates = Coordinates()
    declared: tuple[Chromosome, ...] = ()
    """The chromosomes that its header lists."""
    columns: tuple[str, ...] = ()
    """Each column's role: one of `ROLES`, `cell_id`, or `.` for none."""
    part: Part | None = None
    """The part of its `cell` column that is the barcode, if not all of it is."""
    watched: tuple[Watch, ...] = ()
    count_question: str = ""
    """Where only its place says that a column holds counts, what to ask if they look unlikely."""
    fractional: bool = False
    """Counts may be any number, and the COUNT field holds them as float64."""
    named: bool = False
    """Its `cell` column holds whole names, which need no library."""
    member: str | None = None
    """The cell's name inside a container of many."""
    checksum: Checksum | None = None
    """What the bytes that are read must add up to."""

    @property
    def barcoded(self) -> bool:
        return "cell" in self.columns

    @property
    def reading(self) -> str:
        """In words, all that decides where its rows land."""
        return _in_words(self.format, self.columns, self.part, self.coordinates)

    def where(self, line: int) -> str:
        return f"{self.shown}, row {line:,}"

    def verify(self) -> None:
        """After a library has read the file: it must still be the one that was checksummed."""
        if self.checksum:
            self.checksum.verify(self.path, self.shown)

    @abstractmethod
    def rows(self) -> Iterator[Rows]: ...


@lru_cache(maxsize=64)
def _in_words(
    format: str, columns: tuple[str, ...], part: Part | None, coordinates: Coordinates
) -> str:
    used = " ".join(f"{role}={i}" for i, role in enumerate(columns, 1) if role in ROLES[:MAPQ1])
    used += f" part={spell_part(part)}" if part else ""
    return f"{format} ({f'{used}; ' if used else ''}{coordinates})"


def spell_part(part: Part) -> str:
    """As `--barcode-part` takes it."""
    return ",".join(map(str, range(part[0], part[1] + 1)))


Words = tuple[np.ndarray, list[str]]
"""A column of text: each row's code, and the word that each code stands for."""


class Columns(ABC):
    """A block of a table, whose columns can be read as words."""

    @abstractmethod
    def words(self, first: int, last: int, part: Part | None = None) -> Words:
        """Neighbouring columns joined by hyphens, or a part of one."""


@dataclass
class CellReader:
    """Reads the cells of a table's rows, block by block, and checks its watched columns."""

    source: Source
    _seen: dict[tuple[Watch, str], str] = field(default_factory=dict)

    def read(self, rows: Rows, block: Columns) -> Rows:
        source = self.source
        if not rows.size or not (source.barcoded or source.watched):
            return rows
        cells: Words = np.zeros(rows.size, np.int64), [""]
        if source.barcoded:
            spans = [block.words(*span, source.part) for span in _spans(source.columns)]
            cells = spans[0]
            for span in spans[1:]:
                cells = _joined(cells, span, "-")
            if "cell_id" in source.columns:
                column = source.columns.index("cell_id")
                cells = _joined(cells, block.words(column, column), ID_MARK)
            rows[CELL][:] = cells[0]
            rows = replace(rows, cells=cells[1])
        for watch in source.watched:
            codes, words = block.words(watch.column, watch.column, watch.part)
            of_cell = _one_each(cells, codes)
            if of_cell is None or any(
                self._seen.setdefault((watch, cell), words[code]) != words[code]
                for cell, code in zip(cells[1], of_cell.tolist(), strict=True)
            ):
                raise InputError(f"{source.shown}: {watch.question}")
        return rows


def _spans(columns: tuple[str, ...]) -> list[tuple[int, int]]:
    """The first and last column of each run of neighbouring `cell` columns."""
    edges = np.flatnonzero(np.diff([False, *(role == "cell" for role in columns), False]))
    return [(first, stop - 1) for first, stop in edges.reshape(-1, 2).tolist()]


def _one_each(keys: Words, codes: np.ndarray) -> np.ndarray | None:
    """The code that goes with each key, if each key has just one."""
    found = np.zeros(len(keys[1]), np.int64)
    found[keys[0]] = codes
    return found if (found[keys[0]] == codes).all() else None


def _joined(left: Words, right: Words, mark: str) -> Words:
    if (partners := _one_each(left, right[0])) is not None:
        codes, pairs = left[0], list(enumerate(partners.tolist()))
    else:
        distinct, codes = np.unique(left[0] * len(right[1]) + right[0], return_inverse=True)
        pairs = [divmod(pair, len(right[1])) for pair in distinct.tolist()]
    return codes, [left[1][a] + mark + right[1][b] for a, b in pairs]


def fill_counts(rows: Rows, column: np.ndarray, source: Source) -> None:
    """Set a container's counts, or the balanced values that stand for them."""
    if source.fractional and column.dtype.kind in "iuf":
        rows[COUNT].view(np.float64)[:] = column
    elif rows.size:
        rows[COUNT][:] = whole_numbers(column, "count", source, rows[LINE][0])


def whole_numbers(column: np.ndarray, what: str, source: Source, first: int) -> np.ndarray:
    """A container's column, whose first row is number `first`, if it holds counts or positions."""
    if column.dtype.kind not in "iuf":
        raise InputError(f"{source.shown}: its {what} column does not hold numbers.")
    good = (column >= 0) & (column < 10**16)
    if column.dtype.kind == "f":
        good &= np.floor(column) == column
    if not good.all():
        row = int(good.argmin())
        raise InputError(
            f"{source.where(first + row)}: {what} is {column[row]}, not a whole number from 0. "
            "Ingest raw counts, not balanced or imputed ones."
        )
    return column
