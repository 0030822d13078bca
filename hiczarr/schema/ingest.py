"""What an ingest records."""

from typing import ClassVar, Literal

from pydantic import Field

from hiczarr.schema.base import Document, Model, Parameters

Triangles = Literal["auto", "add", "mirrored"]
NameFrom = Literal["file", "folder", "both"]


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
    """Rows set aside, by reason. Read is kept plus dropped."""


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
