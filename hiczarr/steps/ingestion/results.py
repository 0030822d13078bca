"""What `ingest` returns."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import compress

from hiczarr.schema.ingest import Barcodes, BatchCells, Sources
from hiczarr.schema.store import Run
from hiczarr.store.reader import RunData


@dataclass(frozen=True)
class PreviewRow:
    line: int
    cell: str
    chrom1: str
    pos1: int
    chrom2: str
    pos2: int
    count: int
    becomes: str
    """The starts of its pixel's two bins, or why it is dropped."""


@dataclass(frozen=True)
class Preview:
    file: str
    reading: str
    rows: list[PreviewRow]


@dataclass(frozen=True)
class Ingestion:
    """The cells added and the ledger of their files. Rows read are those kept plus dropped."""

    run: Run | None
    """The new batch; None after a dry run, or if the store had every cell."""
    genome: str
    resolution: int
    formats: dict[str, int]
    """How many files are read in each way."""
    already_stored: int
    """The cells or libraries among the inputs that the store had."""
    cells: list[str] = field(default_factory=list)
    contacts: int = 0
    rows_read: int = 0
    rows_kept: int = 0
    rows_dropped: dict[str, int] = field(default_factory=dict)
    previews: list[Preview] = field(default_factory=list)
    """Only after a dry run."""


def dropped_rows(data: RunData) -> Counter[str]:
    """All the rows that one ingest set aside, by reason: its cells' and other barcodes' too."""
    cells, dropped = data.document(BatchCells), Counter[str]()
    singles = [True] * len(cells.names)
    if data.has(Barcodes.key):
        libraries = {library.file: library for library in data.document(Barcodes).libraries}
        singles = [own[0] not in libraries for own in data.document(Sources).of_cell]
        for library in libraries.values():  # Its own line covers its cells.
            dropped.update(library.rows_dropped)
    dropped.update({why: sum(compress(rows, singles)) for why, rows in cells.rows_dropped.items()})
    return +dropped
