"""Reading files that each hold one cell, and storing any cell."""

from dataclasses import dataclass, field

import numpy as np

from hiczarr.errors import InputError
from hiczarr.formats import cool
from hiczarr.formats.contacts.grouping import Sum
from hiczarr.formats.contacts.ledger import KEPT, Reason, dropped_in, new_tally
from hiczarr.formats.contacts.options import Target
from hiczarr.formats.contacts.placer import Notice, Placer
from hiczarr.formats.contacts.rows import Source
from hiczarr.formats.pixels import Pixels
from hiczarr.schema.ingest import Library
from hiczarr.store.draft import Draft

SHORT_RANGE = 2_000_000


@dataclass(frozen=True)
class StoredCell:
    name: str
    file: str
    unit: int
    contacts: int
    cis: int
    short_range: int
    empty: list[int]
    rows_kept: int
    rows_dropped: dict[str, int]


@dataclass
class Outcome:
    """What one task stored."""

    cells: list[StoredCell] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)
    """Some of the chromosome names that the genome lacks."""
    both_triangles: int = 0
    """The cells whose two triangles differed and were added."""
    library: Library | None = None

    def note(self, notice: Notice) -> None:
        names = (n for n, reason in notice.strays.items() if reason == Reason.UNKNOWN_CHROMOSOME)
        self.unknown = sorted({*self.unknown, *(ascii(name[:40]) for name in names)})[:8]


@dataclass(frozen=True)
class CellFiles:
    unit: int
    name: str
    file: str
    sources: tuple[Source, ...]


class Writer:
    """Measures a cell and writes its `.cool` file."""

    def __init__(self, part: Draft, target: Target) -> None:
        self._part, self._target = part, target
        self._offsets = np.array(target.genome.offsets(target.resolution), np.int32)
        self._ends = np.repeat(self._offsets[1:], np.diff(self._offsets))
        """For each bin, the first bin of the next chromosome."""

    def write(
        self, unit: int, name: str, file: str, pixels: Pixels, tally: np.ndarray
    ) -> StoredCell:
        genome, resolution = self._target.genome, self._target.resolution
        self._part.write_file(file, cool.encode(pixels, genome, resolution))
        cis = pixels.bin2 < self._ends.take(pixels.bin1)
        short = cis & (pixels.bin2 - pixels.bin1 < -(-SHORT_RANGE // resolution))
        touched = np.zeros(len(self._ends), bool)
        touched[pixels.bin1] = touched[pixels.bin2] = True
        return StoredCell(
            name=name,
            file=file,
            unit=unit,
            contacts=int(pixels.count.sum()),
            cis=int((pixels.count * cis).sum()),
            short_range=int((pixels.count * short).sum()),
            empty=np.flatnonzero(~np.logical_or.reduceat(touched, self._offsets[:-1])).tolist(),
            rows_kept=int(tally[KEPT]),
            rows_dropped=dropped_in(tally),
        )


def store_cells(target: Target, part: Draft, block: list[CellFiles]) -> Outcome:
    placer, writer, outcome = Placer(target), Writer(part, target), Outcome()
    read = []
    for cell in block:
        notice = placer.notice()
        pixels, tally = _read(placer, cell.sources, notice)
        if target.triangles == "auto" and notice.mirrored:
            pixels, tally = _read(placer, cell.sources, placer.notice(drop_lower=True))
        else:
            outcome.both_triangles += notice.has_both_triangles
        placer.check_losses(cell.sources[0].shown, tally, notice)
        outcome.note(notice)
        read.append((cell.unit, cell.name, cell.file, pixels, tally))
    placer.check_assumptions()
    # Written one after another, with libhdf5 still in the processor's cache.
    outcome.cells = [writer.write(*cell) for cell in read]
    return outcome


def _read(placer: Placer, sources: tuple[Source, ...], notice: Notice) -> tuple[Pixels, np.ndarray]:
    total, tally = Sum(), new_tally(1)
    for source in sources:
        for rows in source.rows():
            total.add(*placer.place(source, rows, tally, notice)[:2])
    try:
        return total.pixels(), tally[0]
    except InputError as error:
        raise InputError(f"{sources[0].shown}: {error}") from None
