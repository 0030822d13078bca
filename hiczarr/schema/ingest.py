"""What an ingest records."""

import math
from typing import ClassVar, Literal

from pydantic import Field

from hiczarr.schema.base import Document, Model, Parameters
from hiczarr.schema.store import digest_of

Triangles = Literal["auto", "add", "mirrored"]
NameFrom = Literal["file", "folder", "both"]

DISTANCE_EDGES = (0, *(math.ceil(2 ** (10 + step / 8)) for step in range(145)))
"""Where each column of a batch's array `distances/counts` starts: eighths of an octave from 1,024
bp, as in Nagano et al. 2017. It has a row for each cell, and counts cis contacts before binning.
`distances/precision` holds the size of the bins that a cell's input was in, or 1 for reads."""


class IngestParameters(Parameters):
    """What the user said. How each file was then read is in `Sources`."""

    step: ClassVar[str] = "ingest"
    first_fields: ClassVar[str] = (
        "genome resolution format columns base input_resolution triangles species "
        "drop_out_of_range barcode_column min_barcode_contacts min_purity library name_from"
    )

    genome: str
    resolution: int = Field(gt=0, lt=2**31)
    format: str | None = None
    columns: str | None = None
    base: Literal[0, 1] | None = None
    input_resolution: int | None = Field(None, gt=0, lt=2**31)
    triangles: Triangles = "auto"
    species: str | None = None
    drop_out_of_range: bool = False
    barcode_column: str | None = None
    min_barcode_contacts: int | None = Field(None, ge=1, lt=2**62)
    min_purity: float | None = Field(None, ge=0, le=1)
    library: str | None = None
    name_from: NameFrom | None = None
    barcode_part: str | None = None
    min_mapq: int | None = Field(None, ge=0, le=255)
    keep_same_fragment: bool = False
    min_distance: int | None = Field(None, ge=0, lt=2**31)
    drop_duplicates: bool = False
    allow_copies: bool = False
    skip_bad_files: bool = False
    replace: bool = False


class RowFilters(Document):
    """Which rows are dropped although they could be binned. All batches of a store share them."""

    step: ClassVar[str] = "ingest"
    key: ClassVar[str] = "filters"

    min_mapq: int = 1
    keep_same_fragment: bool = False
    min_distance: int = 0
    drop_duplicates: bool = False
    blacklist: str = ""
    """A digest of the blacklisted regions and pairs; empty if there are none."""
    regions: list[int] = Field(default_factory=list)
    """Each blacklisted region's start and end, along the chromosomes laid end to end."""
    pairs: list[int] = Field(default_factory=list)
    """The same for both regions of each blacklisted pair."""

    def with_blacklist(self, regions: list[int], pairs: list[int]) -> "RowFilters":
        digest = digest_of([regions, pairs] if pairs else regions)
        return self.model_copy(update={"blacklist": digest, "regions": regions, "pairs": pairs})

    def options(self) -> dict[str, str]:
        """Each filter in words."""
        return {
            "--blacklist": f"the blacklist {self.blacklist}" if self.blacklist else "no blacklist",
            "--min-mapq": f"--min-mapq {self.min_mapq}",
            "--keep-same-fragment": "no " * (not self.keep_same_fragment) + "--keep-same-fragment",
            "--min-distance": f"--min-distance {self.min_distance}",
            "--drop-duplicates": "no " * (not self.drop_duplicates) + "--drop-duplicates",
        }

    def difference(self, other: "RowFilters") -> str | None:
        """In words, the first filter in which two differ."""
        pairs = zip(self.options().values(), other.options().values(), strict=True)
        return next((f"{one} against {two}" for one, two in pairs if one != two), None)


class SkippedFiles(Document):
    """The files that `--skip-bad-files` left out. Present only if there were any."""

    step: ClassVar[str] = "ingest"
    key: ClassVar[str] = "skipped"

    names: list[str]
    reasons: list[str]


class BatchCells(Document):
    """The cells of one ingest. Every list has one entry for each cell, in stored order."""

    step: ClassVar[str] = "ingest"
    key: ClassVar[str] = "cells"

    names: list[str]
    files: list[str]
    """Each cell's `.cool` file, relative to the run."""
    contacts: list[int]
    cis: list[int]
    short_range: list[int]
    """Cis contacts whose ends are under 2 Mb apart."""
    empty: list[list[int]]
    """The chromosomes, by position in the genome, on which the cell has no contact."""
    rows_read: list[int]
    rows_kept: list[int]
    rows_dropped: dict[str, list[int]]
    """Rows dropped, by reason. Read is kept plus dropped."""


class Sources(Document):
    """The files of one ingest. The first five lists have one entry for each."""

    step: ClassVar[str] = "ingest"
    key: ClassVar[str] = "sources"

    names: list[str]
    """Base names: a store records no paths."""
    sizes: list[int]
    sha256: list[str]
    formats: list[str]
    readings: list[str]
    """In words, the columns, coordinates and filters that it was read with."""
    of_cell: list[list[int]]
    """Each cell's files, by position in the lists above."""


class Library(Model):
    """One file of many cells, with the rows that reached no cell."""

    name: str
    file: int
    """Its position in `Sources`."""
    selection: str
    """Names the allow-list and thresholds that chose its cells."""
    cells: int
    rows_read: int
    rows_kept: int
    rows_dropped: dict[str, int]
    contacts: list[int]
    """For a rank plot: each total of contacts that some barcode has, descending."""
    barcodes: list[int]
    """How many barcodes, chosen or not, have each of those totals."""


class Barcodes(Document):
    """The barcoded files of one ingest. Present only if there were any."""

    step: ClassVar[str] = "ingest"
    key: ClassVar[str] = "barcodes"

    libraries: list[Library]
