"""What every contact format is read into."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Self

import numpy as np

from hiczarr.errors import InputError
from hiczarr.genome import Chromosome, format_size

# The fields of a row. The first four are codes of words, the rest are numbers.
CHROM1, CHROM2, PAIR_TYPE, CELL, POS1, POS2, END1, END2, COUNT, LINE = range(10)
FIELDS = 10
BLOCK_ROWS = 2**18
ROLES = ("chrom1", "chrom2", "pair_type", "cell", "pos1", "pos2", "end1", "end2", "count")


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

    def at_midpoints(self) -> Self:
        """Move each end from the start of its interval to the middle."""
        for position, end in ((POS1, END1), (POS2, END2)):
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
    """Where positions are bins' starts, the size that the user gave for those bins."""

    def __str__(self) -> str:
        unit = "positions" if self.scale == 1 else f"{format_size(self.scale)} bins"
        return f"{'genome-wide ' * self.genome_wide}{unit} from {self.base}"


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
    """Each column's role, or `.`."""
    named: bool = False
    """Its `cell` column holds whole names, which need no library."""
    member: str | None = None
    """The cell's name inside a container of many."""

    @property
    def barcoded(self) -> bool:
        return "cell" in self.columns

    @property
    def reading(self) -> str:
        """In words, all that decides how it is read."""
        return _in_words(self.format, self.columns, self.coordinates)

    def where(self, line: int) -> str:
        return f"{self.shown}, row {line:,}"

    @abstractmethod
    def rows(self) -> Iterator[Rows]: ...


@lru_cache(maxsize=64)
def _in_words(format: str, columns: tuple[str, ...], coordinates: Coordinates) -> str:
    used = " ".join(f"{role}={i}" for i, role in enumerate(columns, 1) if role != ".")
    return f"{format} ({f'{used}; ' if used else ''}{coordinates})"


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
