"""What an ingest records."""

from typing import ClassVar

from hiczarr.schema.base import Document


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
