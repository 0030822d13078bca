"""What `ingest` returns."""

from dataclasses import dataclass, field

from hiczarr.schema.store import Run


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
    replaced: list[str] = field(default_factory=list)
    """Those of `cells` that take the place of stored ones."""
    restored: list[str] = field(default_factory=list)
    """Stored cells that were damaged, and are whole again."""
    skipped: dict[str, str] = field(default_factory=dict)
    """The bad files that were left out, and what is wrong with each."""
    qc_failures: dict[str, int] = field(default_factory=dict)
    """How many of `cells` fail quality control, by reason."""
