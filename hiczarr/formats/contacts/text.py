"""Delimited text files, and those whose ends are numbers in a table of fragment ends or bins."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from threading import Lock

import numpy as np

from hiczarr.errors import InputError
from hiczarr.formats.contacts.head import read_head
from hiczarr.formats.contacts.rows import CHROM1, CHROM2, LINE, POS1, POS2, READ, Rows, Source
from hiczarr.formats.contacts.streams import Checksum, ahead, blocks, opened

BLOCK = 2**20
BARCODED_BLOCK = 2**22
"""Each block spells out its barcodes again, so it pays to have fewer."""
MAX_NUMBER = 200_000_000
_FEND_COLUMNS = {"fend": "pos1", "chr": "chrom1", "chrom": "chrom1", "coord": "pos2"}
_LOADING = Lock()


@dataclass(frozen=True, kw_only=True)
class TextSource(Source):
    separators: str = "\t"
    skip: int = 0
    """The bytes above the first row."""
    first_line: int = 1
    chromosome: str | None = None
    """The chromosome of every row, where the file's name gives it."""

    def where(self, line: int) -> str:
        return f"{self.shown}, line {line:,}"

    def rows(self) -> Iterator[Rows]:
        return _mark_ambiguous(self._blocks()) if "read" in self.columns else self._blocks()

    def _blocks(self) -> Iterator[Rows]:
        from hiczarr.formats.contacts.parsing import Parser  # Recognising a file needs no numba.

        if not self.columns:
            self.verify()
            return
        parser = Parser(self, self.separators, self.first_line)
        size = BARCODED_BLOCK if self.barcoded else BLOCK
        texts = blocks(self.path, self.shown, self.skip, size, self.checksum)
        for text in ahead(texts) if self.barcoded else texts:
            rows = parser.parse(text)
            if self.chromosome is not None:
                rows = replace(rows, chromosomes=[self.chromosome])
                rows[CHROM1][:] = rows[CHROM2][:] = 0
            yield rows.at_midpoints(self) if "end1" in self.columns else rows


def _mark_ambiguous(blocks: Iterator[Rows]) -> Iterator[Rows]:
    """NCC lists every place that a read pair may map to, in a row. Those get the number -1."""
    held, last = None, -1
    for rows in filter(lambda rows: rows.size, blocks):
        again = rows[READ] == np.append(last, rows[READ][:-1])
        last = rows[READ][-1]
        rows[READ][again | np.append(again[1:], False)] = -1
        if held is not None:
            held[READ][-1] = -1 if again[0] else held[READ][-1]
            yield held
        held = rows
    if held is not None:
        yield held


@dataclass(frozen=True, kw_only=True)
class LookupSource(TextSource):
    """Nagano's `adj`, or HiC-Pro's `.matrix`."""

    table: TextSource
    """Read with each number as `pos1`, and its place as `chrom1` and `pos2`."""
    numbered: str
    """What the numbers stand for."""

    def rows(self) -> Iterator[Rows]:
        with _LOADING:
            names, places = _load(self.table)
        for rows in super().rows():
            for chrom, position in ((CHROM1, POS1), (CHROM2, POS2)):
                found = places.take(rows[position], mode="clip")
                if (found < 0).any():
                    row = found.argmin()
                    raise InputError(
                        f"{self.where(rows[LINE][row])}: {self.numbered} {rows[position][row]} is "
                        f"not in {self.table.shown}. Give the table that this file was made with."
                    )
                rows[chrom][:], rows[position][:] = found >> 40, found & (2**40 - 1)
            yield replace(rows, chromosomes=names)


def open_table(path: Path, *, fends: bool) -> tuple[TextSource, int]:
    """A table of fragment ends, or a BED file of numbered bins; and the size of those bins."""
    shown, size = str(path), 0
    checksum = Checksum.of(path, shown)
    with opened(path, shown) as file:
        head = read_head(file, b"", shown)
    if fends:
        names = head.names or ("fend", "chr", "coord")
        columns = tuple(_FEND_COLUMNS.get(name.lower(), ".") for name in names)
        if sorted(role for role in columns if role != ".") != ["chrom1", "pos1", "pos2"]:
            raise InputError(f"{path} needs the columns fend, chr and coord.")
    else:
        rows = head.rows
        if not rows or not all(len(row) > 3 and "".join(row[1:4]).isdecimal() for row in rows):
            raise InputError(
                f"{path} needs a chromosome, a start, an end and a number in each row."
            )
        columns = ("chrom1", "pos2", ".", "pos1", *["."] * (len(rows[0]) - 4))
        size = max(int(row[2] or 0) - int(row[1] or 0) for row in rows)
        if size < 1 or any(int(row[1] or 0) % size for row in rows):
            size = 0  # Restriction fragments, each of which stands at its start.
    table = TextSource(
        path=path,
        shown=shown,
        format=f"a table of {'fragment ends' if fends else 'bins'}",
        columns=columns,
        separators=head.separators,
        skip=head.skip,
        first_line=head.first_line,
        checksum=checksum,
    )
    return table, size


@lru_cache(maxsize=1)
def _load(table: TextSource) -> tuple[list[str], np.ndarray]:
    """Chromosome names, and for each number `chromosome << 40 | position`, or -1 as the last is."""
    names: dict[str, int] = {}
    places = np.full(1, -1)
    for rows in table.rows():
        top = int(rows[POS1].max(initial=0))
        if top > MAX_NUMBER or rows[POS2].max(initial=0) >= 2**40:
            raise InputError(
                f"{table.shown} has a number above {MAX_NUMBER:,}, or a position past any "
                "chromosome."
            )
        if top + 1 >= len(places):
            places = np.append(places, np.full(top + 2 - len(places) + top // 4, -1))
        codes = np.array([names.setdefault(name, len(names)) for name in rows.chromosomes], int)
        places[rows[POS1]] = codes[rows[CHROM1]] << 40 | rows[POS2]
    return list(names), places
