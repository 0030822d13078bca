"""Reading a file of many cells, interleaved by barcode."""

import errno
import tempfile
from dataclasses import dataclass

import numpy as np

from hiczarr.dataset.names import cell_name, file_names, require_few
from hiczarr.errors import InputError, ResourceError
from hiczarr.formats.contacts.grouping import Spill
from hiczarr.formats.contacts.ledger import CONTACTS, KEPT, Reason, dropped_in, new_tally
from hiczarr.formats.contacts.options import Target
from hiczarr.formats.contacts.placer import Notice, Placer
from hiczarr.formats.contacts.rows import Source
from hiczarr.formats.contacts.streams import ahead
from hiczarr.schema.ingest import Library
from hiczarr.steps.ingest.cell_files import Outcome, Writer
from hiczarr.steps.ingest.selection import Selection
from hiczarr.store.draft import Draft

MAX_BARCODES = 4_000_000
_NO_BARCODE = ("", ".", "*", "-")


@dataclass(frozen=True)
class LibraryFile:
    unit: int
    name: str
    prefix: str | None
    """What stands before each barcode in its cell's name."""
    source: Source
    selection: Selection
    known: frozenset[str]


def store_library(target: Target, part: Draft, library: LibraryFile) -> Outcome:
    try:
        with tempfile.TemporaryFile(prefix="hiczarr-") as scratch:
            return _store(target, part, library, Spill(scratch))
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise ResourceError(
            f"{tempfile.gettempdir()} is full. Sorting {library.source.shown} by barcode takes "
            "12 bytes a row there; set TMPDIR to a larger disk."
        ) from None


def _store(target: Target, part: Draft, library: LibraryFile, spill: Spill) -> Outcome:
    placer, shown, outcome = Placer(target), library.source.shown, Outcome()
    notice = placer.notice()
    barcodes, tally = _spill_rows(placer, library, notice, spill)
    total = tally.sum(axis=0)
    placer.check_losses(shown, total, notice)
    placer.check_assumptions()
    if notice.mirrored and target.triangles == "auto":
        raise InputError(
            f"{shown} holds every contact twice, once in each triangle. Give --triangles mirrored "
            "to count each once, or --triangles add."
        )
    outcome.note(notice)

    real = np.array([barcode not in _NO_BARCODE for barcode in barcodes], bool)
    chosen = library.selection.choose(library.name, barcodes, real, tally, shown)
    require_few(int(chosen.sum()), "Raise --min-barcode-contacts.")
    names = {
        code: cell_name(library.prefix, barcodes[code], shown)
        for code in np.flatnonzero(chosen).tolist()
    }
    earlier = [code for code, name in names.items() if name in library.known]
    names = {code: name for code, name in names.items() if name not in library.known}
    if len(set(names.values())) < len(names):
        raise InputError(
            f"{shown} has barcodes that differ only in spaces or in how accents are coded."
        )
    files = dict(zip(names, file_names(list(names.values()), mark=library.name), strict=True))
    writer = Writer(part, target)
    for code, pixels in ahead(spill.pixels(np.array(list(names), np.int64), tally[:, KEPT])):
        outcome.cells.append(
            writer.write(library.unit, names[code], files[code], pixels, tally[code])
        )
    outcome.cells.sort(key=lambda cell: cell.name)

    unused = {
        "no barcode": tally[~real, KEPT].sum(),
        "barcode not selected": tally[real & ~chosen, KEPT].sum(),
        "cell already stored": tally[earlier, KEPT].sum(),
    }
    contacts, having = np.unique(tally[real, CONTACTS], return_counts=True)
    outcome.library = Library(
        name=library.name,
        file=library.unit,
        selection=library.selection.digest,
        cells=len(names),
        rows_read=int(total[: KEPT + 1].sum()),
        rows_kept=sum(cell.rows_kept for cell in outcome.cells),
        rows_dropped=dropped_in(total) | {why: int(rows) for why, rows in unused.items() if rows},
        contacts=contacts[::-1].tolist(),
        barcodes=having[::-1].tolist(),
    )
    return outcome


def _spill_rows(
    placer: Placer, library: LibraryFile, notice: Notice, spill: Spill
) -> tuple[list[str], np.ndarray]:
    """Read the whole file once. Gives every barcode, and the tally of each."""
    source, codes, tally = library.source, dict[str, int](), new_tally(0)
    for number, rows in enumerate(ahead(source.rows())):
        cells = np.array([codes.setdefault(cell, len(codes)) for cell in rows.cells], np.int64)
        if len(codes) > MAX_BARCODES:
            raise InputError(
                f"{source.shown} has over {MAX_BARCODES:,} barcodes, which is the limit. Check "
                "--barcode-column with --dry-run, or correct the barcodes first."
            )
        library.selection.require_choice(len(codes), 0, source.shown)
        if len(codes) > len(tally):
            tally = np.concatenate((tally, new_tally(len(codes) - len(tally) + len(codes) // 4)))
        spill.add(placer.place(source, rows, tally, notice, cells))
        if number == 8 and tally[:, Reason.UNKNOWN_CHROMOSOME].sum() and not tally[:, KEPT].any():
            placer.check_losses(source.shown, tally.sum(axis=0), notice)  # Spare the long read.
    return list(codes), tally[: len(codes)]
