"""A delimited text file, read block by block."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from hiczarr.errors import InputError
from hiczarr.formats.contacts import rows as field
from hiczarr.formats.contacts.rows import ROLES, Rows, Source
from hiczarr.formats.contacts.streams import MAX_LINE, blocks
from hiczarr.formats.contacts.threads import ahead

_BLOCK = 2**20
_BARCODED_BLOCK = 2**23  # Each block spells out its barcodes again, so it pays to have fewer.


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
        if not self.columns:
            return
        from hiczarr.formats.contacts import tokenizer  # Recognising a file needs no numba.

        roles, separators = _roles(self.columns), self.separators.encode()
        line, room = self.first_line, 256
        texts = blocks(
            self.path, self.shown, self.skip, _BARCODED_BLOCK if self.barcoded else _BLOCK
        )
        for text in ahead(texts) if self.barcoded else texts:
            words = np.ndarray(len(text) - 7, "<u8", text.data, strides=(1,))
            # The shortest row has a byte after each field and one inside each field that is read.
            shortest = 2 * len(self.columns) - self.columns.count(".")
            values = np.empty((field.FIELDS, len(text) // shortest + 1), np.int64)
            while True:
                slots, spans = np.zeros((3, 4 * room), np.int32), np.empty((3, room, 2), np.int64)
                sizes = np.zeros(3, np.int64)
                ended, size, reached, column, start, stop = tokenizer.tokenize(
                    *(text, words, roles, separators[0], separators[-1], line),
                    *(values, slots, spans, sizes),
                )
                if ended != tokenizer.MORE_WORDS:
                    break
                room *= 4
            if ended != tokenizer.DONE:
                found = text[start:stop][:120].tobytes().decode(errors="replace")
                raise InputError(f"{self.where(reached)}: {self._fault(ended, column, found)}")
            line, view = reached, text.data
            chromosomes, pair_types, cells = (
                [str(view[a:b], "utf-8", "surrogateescape") for a, b in used[:count].tolist()]
                for used, count in zip(spans, sizes, strict=True)
            )
            if self.columns.count("cell") > 1:
                cells = [cell.replace('"', "").replace(self.separators[0], "-") for cell in cells]
            if self.chromosome is not None:
                chromosomes = [self.chromosome]
                values[field.CHROM1 : field.CHROM2 + 1, :size] = 0
            rows = Rows(values, size, chromosomes, "count" in self.columns, pair_types, cells)
            yield rows.at_midpoints() if "end1" in self.columns else rows

    def _fault(self, ended: int, column: int, found: str) -> str:
        from hiczarr.formats.contacts import tokenizer

        if ended == tokenizer.LONG_LINE:
            return f"the line is over {MAX_LINE:,} bytes long, which no contact is."
        remedy = f"Mend the line or, if the file is not {self.format}, give --format or --columns."
        if ended == tokenizer.WRONG_WIDTH:
            return f"expected {len(self.columns)} columns, found {column}: {found!r}. {remedy}"
        role = f"column {column + 1} ({self.columns[column]})"
        if ended == tokenizer.EMPTY_FIELD:
            return f"{role} is empty. {remedy}"
        if self.columns[column] == "count":
            remedy = "Ingest raw counts, not normalised or imputed ones."
        return f"{role} is {found!r}, not a whole number from 0 in plain digits. {remedy}"


@lru_cache(maxsize=64)
def _roles(columns: tuple[str, ...]) -> np.ndarray:
    from hiczarr.formats.contacts.tokenizer import CELL_PART, SKIP

    roles = np.array([SKIP if role == "." else ROLES.index(role) for role in columns])
    roles[np.flatnonzero(roles == field.CELL)[:-1]] = CELL_PART
    return roles
