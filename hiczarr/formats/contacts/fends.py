"""Nagano's `adj` files, whose ends are numbers in a table of restriction fragment ends."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import Self

import numpy as np

from hiczarr.errors import InputError
from hiczarr.formats.contacts.head import read_head
from hiczarr.formats.contacts.rows import CHROM1, CHROM2, LINE, POS1, POS2, Rows
from hiczarr.formats.contacts.streams import opened
from hiczarr.formats.contacts.text import TextSource

MAX_FEND = 200_000_000
_COLUMNS = {"fend": "pos1", "chr": "chrom1", "chrom": "chrom1", "coord": "pos2"}
_LOADING = Lock()


@dataclass(frozen=True, kw_only=True)
class FendSource(TextSource):
    table: Path

    @classmethod
    def of(cls, text: TextSource, table: Path | None) -> Self:
        if table is None:
            raise InputError(
                f"{text.shown} holds fragment ends by number. Give their table, GATC.fends, "
                "with --fends."
            )
        return cls(**vars(text), table=table)

    def rows(self) -> Iterator[Rows]:
        with _LOADING:
            names, places = _load(self.table, self.table.stat().st_mtime_ns)
        for rows in super().rows():
            for chrom, position in ((CHROM1, POS1), (CHROM2, POS2)):
                found = places.take(rows[position], mode="clip")
                if (found < 0).any():
                    row = found.argmin()
                    raise InputError(
                        f"{self.where(rows[LINE][row])}: fragment end {rows[position][row]} is "
                        f"not in {self.table}. Give the table that this file was made with."
                    )
                rows[chrom][:], rows[position][:] = found >> 40, found & (2**40 - 1)
            yield replace(rows, chromosomes=names)


@lru_cache(maxsize=1)
def _load(path: Path, _version: int) -> tuple[list[str], np.ndarray]:
    """Chromosome names, and for each end `chromosome << 40 | position`, or -1 as the last is."""
    with opened(path, str(path)) as file:
        head = read_head(file, b"", str(path))
    columns = tuple(
        _COLUMNS.get(name.lower(), ".") for name in head.names or ("fend", "chr", "coord")
    )
    if sorted(role for role in columns if role != ".") != ["chrom1", "pos1", "pos2"]:
        raise InputError(f"{path} needs the columns fend, chr and coord.")
    table = TextSource(
        path=path,
        shown=str(path),
        format="a table of fragment ends",
        columns=columns,
        separators=head.separators,
        skip=head.skip,
        first_line=head.first_line,
    )
    names: dict[str, int] = {}
    places = np.full(1, -1)
    for rows in table.rows():
        top = int(rows[POS1].max(initial=0))
        if top > MAX_FEND or rows[POS2].max(initial=0) >= 2**40:
            raise InputError(f"{path} numbers an end above {MAX_FEND:,}, or places one absurdly.")
        if top + 1 >= len(places):
            places = np.append(places, np.full(top + 2 - len(places) + top // 4, -1))
        codes = np.array([names.setdefault(name, len(names)) for name in rows.chromosomes], int)
        places[rows[POS1]] = codes[rows[CHROM1]] << 40 | rows[POS2]
    return list(names), places
