"""A delimited text file, read block by block."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from hiczarr.formats.contacts.rows import CHROM1, CHROM2, Rows, Source
from hiczarr.formats.contacts.streams import ahead, blocks

BLOCK = 2**20
BARCODED_BLOCK = 2**22
"""Each block spells out its barcodes again, so it pays to have fewer."""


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
        from hiczarr.formats.contacts.parsing import Parser  # Recognising a file needs no numba.

        if not self.columns:
            return
        parser = Parser(self, self.separators, self.first_line)
        texts = blocks(self.path, self.shown, self.skip, BARCODED_BLOCK if self.barcoded else BLOCK)
        for text in ahead(texts) if self.barcoded else texts:
            rows = parser.parse(text)
            if self.chromosome is not None:
                rows = replace(rows, chromosomes=[self.chromosome])
                rows[CHROM1][:] = rows[CHROM2][:] = 0
            yield rows.at_midpoints() if "end1" in self.columns else rows
