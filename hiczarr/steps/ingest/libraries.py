"""Reading a file of many cells, interleaved by barcode."""

import errno
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from hiczarr.dataset.names import announce_files, cell_name, file_names, require_few
from hiczarr.errors import InputError, ResourceError
from hiczarr.formats.contacts import checks
from hiczarr.formats.contacts.binning import Binner
from hiczarr.formats.contacts.checks import Findings
from hiczarr.formats.contacts.grouping import MAX_BARCODES, Numbering, Spill, Sum, Tallies
from hiczarr.formats.contacts.options import Target
from hiczarr.formats.contacts.rows import (
    CONTACTS,
    ID_MARK,
    KEPT,
    Reason,
    Source,
    dropped_in,
    new_tally,
)
from hiczarr.formats.contacts.streams import ahead
from hiczarr.formats.pixels import Pixels
from hiczarr.schema.ingest import Library
from hiczarr.steps.ingest.cell_files import CellFiles, Outcome, Put, Writer, folded
from hiczarr.steps.ingest.selection import Selection

_NO_BARCODE = ("", ".", "*", "-")


@dataclass(frozen=True)
class LibraryFiles:
    unit: int
    name: str
    prefix: str | None
    """What stands before each barcode in its cell's name."""
    sources: tuple[Source, ...]
    selection: Selection
    known: frozenset[str] = frozenset()
    only: dict[str, str] | None = None
    """To restore cells: the file of each. No others are written."""


@dataclass(frozen=True)
class _Read:
    """A whole library, read once. The first numbers are those of `_NO_BARCODE`."""

    barcodes: Numbering
    tallies: Tallies
    findings: Findings
    spill: Spill


def store_library(target: Target, put: Put, library: LibraryFiles) -> Outcome:
    outcome = Outcome()
    try:
        with tempfile.TemporaryFile(prefix="hiczarr-") as scratch:
            with outcome.catching(library.unit, library.sources):
                read = _read(target, library, scratch, Findings.start(target))
                if target.triangles == "auto" and (mirrored := read.findings.mirrored).any():
                    del read
                    read = _read(target, library, scratch, Findings(mirrored))
                chosen = _choose(target, library, read)
            if not outcome.bad:
                _store(Writer(put, target), library, read, chosen, outcome)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise ResourceError(
            f"{tempfile.gettempdir()} is full. Sorting {library.sources[0].shown} by barcode takes "
            "13 bytes a row there; set TMPDIR to a larger disk."
        ) from None
    return outcome


def _read(target: Target, library: LibraryFiles, scratch: BinaryIO, findings: Findings) -> _Read:
    scratch.truncate(scratch.seek(0))
    binner, spill, barcodes = Binner(target), Spill(scratch), Numbering()
    tallies = Tallies(len(barcodes.numbers(_NO_BARCODE)))
    for source in library.sources:
        for number, rows in enumerate(ahead(source.rows())):
            cells = barcodes.numbers(rows.cells)
            if (known := len(barcodes) - len(_NO_BARCODE)) > MAX_BARCODES:
                raise InputError(
                    f"{source.shown} has over {MAX_BARCODES:,} barcodes, which is the limit. Check "
                    "--barcode-column with --dry-run, or correct the barcodes first."
                )
            library.selection.require_choice(known, 0, source.shown)
            if rows.size:
                tally = new_tally(len(cells))
                spill.add(binner.bin(source, rows, tally, findings, cells))
                tallies.add(cells, tally)
            total = tallies.total
            if number == 8 and total[Reason.UNKNOWN_CHROMOSOME] and not total[KEPT]:
                checks.check_file(target, source.shown, total, findings)  # Spare the long read.
    return _Read(barcodes, tallies, findings, spill)


def _choose(target: Target, library: LibraryFiles, read: _Read) -> dict[int, str]:
    """The barcodes that are cells, by number, with their names."""
    shown, barcodes = library.sources[0].shown, read.barcodes
    checks.check_file(target, shown, read.tallies.total, read.findings)
    checks.check_assumptions(target, [read.findings])
    spelled = _speller(barcodes) if "cell_id" in library.sources[0].columns else barcodes
    numbers = library.selection.choose(library.name, spelled, len(_NO_BARCODE), read.tallies, shown)
    if library.only is not None:
        prefix = f"{library.prefix}_" if library.prefix else ""
        wanted = {name.removeprefix(prefix) for name in library.only}
        numbers = [n for n in numbers if spelled[n].strip() in wanted or not spelled[n].isascii()]
    require_few(len(numbers), "Raise --min-barcode-contacts.")
    names = {number: cell_name(library.prefix, spelled[number], shown) for number in numbers}
    if len(set(names.values())) < len(names):
        raise InputError(
            f"{shown} has barcodes that differ only in spaces or in how accents are coded."
        )
    return names


def _speller(barcodes: Numbering) -> list[str]:
    """Where cells have names and ids: the name, and the id too if another cell has that name."""
    pairs = [barcodes[number].partition(ID_MARK) for number in range(len(barcodes))]
    uses = Counter(name for name, mark, _ in pairs if mark)
    return [
        name if uses[name] < 2 and name not in _NO_BARCODE else f"{name}_{id_}".strip("_.*-")
        for name, _, id_ in pairs
    ]


def _store(
    writer: Writer, library: LibraryFiles, read: _Read, chosen: dict[int, str], outcome: Outcome
) -> None:
    tallies, shown, only = read.tallies, library.sources[0].shown, library.only
    names = {
        number: name
        for number, name in chosen.items()
        if (name not in library.known if only is None else name in only)
    }
    announce_files(len(names), shown)
    wanted = list(names.values())
    files = only or dict(zip(wanted, file_names(wanted, mark=library.name), strict=True))
    contacts, having = np.unique(tallies.line(CONTACTS)[len(_NO_BARCODE) :], return_counts=True)
    rows, totals = tallies.line(KEPT), tallies.total

    def cells() -> Iterator[tuple[int, Pixels, Sum, np.ndarray]]:
        for number, total in read.spill.sums(np.array(list(names), np.int64), rows):
            tally = tallies.of(number)
            yield number, folded(total, tally, shown), total, tally

    precision = read.findings.precision
    for number, pixels, total, tally in ahead(cells()):
        totals[[KEPT, Reason.EXACT_DUPLICATE]] += -total.duplicates, total.duplicates
        if pixels.count.sum() >= (library.selection.min_contacts or 1):  # Without duplicates too.
            cell = CellFiles(library.unit, names[number], files[names[number]], library.sources)
            outcome.cells.append(writer.write(cell, pixels, total, tally, precision))
    outcome.cells.sort(key=lambda cell: cell.name)
    outcome.note(library.unit, read.findings)

    kept, blank = sum(cell.rows_kept for cell in outcome.cells), int(rows[: len(_NO_BARCODE)].sum())
    earlier = int(rows[list(chosen.keys() - names.keys())].sum())
    unused = {
        "no barcode": blank,
        "barcode not selected": int(totals[KEPT]) - blank - earlier - kept,
        "cell already stored": earlier,
    }
    outcome.library = Library(
        name=library.name,
        file=library.unit,
        selection=library.selection.digest,
        cells=len(outcome.cells),
        rows_read=int(totals[: KEPT + 1].sum()),
        rows_kept=kept,
        rows_dropped=dropped_in(totals) | {why: count for why, count in unused.items() if count},
        contacts=contacts[::-1].tolist(),
        barcodes=having[::-1].tolist(),
    )
