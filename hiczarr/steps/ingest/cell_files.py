"""Reading files that each hold one cell, and storing any cell."""

from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import deflate
import numpy as np
from xxhash import xxh3_64_hexdigest

from hiczarr.errors import InputError
from hiczarr.formats import cool
from hiczarr.formats.contacts import checks
from hiczarr.formats.contacts.binning import TRANS, Binner
from hiczarr.formats.contacts.checks import NO_HASH, Findings
from hiczarr.formats.contacts.grouping import Sum
from hiczarr.formats.contacts.options import Target
from hiczarr.formats.contacts.rows import KEPT, Reason, Source, dropped_in, new_tally
from hiczarr.formats.contacts.streams import ChangedError
from hiczarr.formats.pixels import Pixels
from hiczarr.genome import Genome
from hiczarr.numerics.jit import kernel
from hiczarr.schema.ingest import Library

SHORT_RANGE = 2_000_000

Put = Callable[[str, bytes], None]
"""Takes a cell's file name and content."""


class Measures(NamedTuple):
    contacts: int
    cis: int
    short_range: int
    empty: list[int]
    """The chromosomes with no contact."""


@dataclass(frozen=True)
class StoredCell:
    name: str
    file: str
    unit: int
    measures: Measures
    rows_kept: int
    rows_dropped: dict[str, int]
    distances: str
    """Its row of `distances/counts`, packed: as a list it would be most of a task's result."""
    precision: int
    pixels: int
    digest: str
    """Of its file, and so of its pixels."""

    def distance_counts(self) -> np.ndarray:
        row = deflate.deflate_decompress(b64decode(self.distances), 8 * TRANS)
        return np.frombuffer(row, np.int64)


@dataclass
class Outcome:
    """What one task stored."""

    cells: list[StoredCell] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)
    """Some of the chromosome names that the genome lacks."""
    both_triangles: int = 0
    """The cells whose two triangles differed and were added."""
    library: Library | None = None
    sketches: dict[int, list[int]] = field(default_factory=dict)
    """For each unit of reads, the lowest hashes of its contacts."""
    bad: dict[int, tuple[int, str]] = field(default_factory=dict)
    """For each unit that could not be read, which of its sources failed, and why."""

    def note(self, unit: int, findings: Findings) -> None:
        names = (n for n, reason in findings.strays.items() if reason == Reason.UNKNOWN_CHROMOSOME)
        self.unknown = sorted({*self.unknown, *(ascii(name[:40]) for name in names)})[:8]
        if findings.precision == 1:
            self.sketches[unit] = findings.sketch[findings.sketch < NO_HASH].tolist()

    @contextmanager
    def catching(self, unit: int, sources: tuple[Source, ...]) -> Iterator[None]:
        """Note what is wrong with a file, so that all bad files can be named at once."""
        try:
            yield
        except ChangedError:
            raise
        except InputError as error:
            for source in sources:  # A file that is being written fails in any number of ways.
                source.verify()
            named = (i for i, s in enumerate(sources) if str(error).startswith(s.shown))
            self.bad[unit] = next(named, 0), str(error)


@dataclass(frozen=True)
class CellFiles:
    unit: int
    name: str
    file: str
    sources: tuple[Source, ...]


class Meter:
    """Measures cells for quality control."""

    def __init__(self, genome: Genome, resolution: int) -> None:
        bins = np.diff(genome.offsets(resolution))
        self._chromosomes = np.repeat(np.arange(len(bins), dtype=np.int16), bins)
        self._short = -(-SHORT_RANGE // resolution)

    def measure(self, pixels: Pixels) -> Measures:
        touched = np.zeros(self._chromosomes[-1] + 1, bool)
        sums = _measure(
            pixels.bin1, pixels.bin2, pixels.count, self._chromosomes, self._short, touched
        )
        return Measures(*sums, np.flatnonzero(~touched).tolist())


@kernel
def _measure(
    bin1: np.ndarray,
    bin2: np.ndarray,
    count: np.ndarray,
    chromosomes: np.ndarray,
    short: int,
    touched: np.ndarray,
) -> tuple[int, int, int]:
    contacts, cis, short_range = 0, 0, 0
    for pixel in range(len(count)):
        one, two = chromosomes[bin1[pixel]], chromosomes[bin2[pixel]]
        touched[one] = touched[two] = True
        contacts += count[pixel]
        cis += count[pixel] * (one == two)
        short_range += count[pixel] * ((one == two) & (bin2[pixel] - bin1[pixel] < short))
    return contacts, cis, short_range


class Writer(Meter):
    """Measures a cell and writes its `.cool` file."""

    def __init__(self, put: Put, target: Target) -> None:
        super().__init__(target.genome, target.resolution)
        self._put, self._target = put, target

    def write(
        self, cell: CellFiles, pixels: Pixels, total: Sum, tally: np.ndarray, precision: int
    ) -> StoredCell:
        data = cool.encode(pixels, self._target.genome, self._target.resolution)
        self._put(cell.file, data)
        return StoredCell(
            name=cell.name,
            file=cell.file,
            unit=cell.unit,
            measures=self.measure(pixels),
            rows_kept=int(tally[KEPT]),
            rows_dropped=dropped_in(tally),
            distances=b64encode(deflate.deflate_compress(total.distances[:-1], 1)).decode(),
            precision=precision,
            pixels=len(pixels),
            digest=xxh3_64_hexdigest(data),
        )


def folded(total: Sum, tally: np.ndarray, shown: str) -> Pixels:
    """A cell's pixels. Its exact duplicates are known only now, and move in its tally."""
    try:
        pixels = total.pixels()
    except InputError as error:
        raise InputError(f"{shown}: {error}") from None
    if total.duplicates:
        tally[KEPT] -= total.duplicates
        tally[Reason.EXACT_DUPLICATE] += total.duplicates
    return pixels


def store_cells(target: Target, put: Put, block: list[CellFiles]) -> Outcome:
    binner, writer, outcome = Binner(target), Writer(put, target), Outcome()
    read = []
    for cell in block:
        with outcome.catching(cell.unit, cell.sources):
            findings, shown = Findings.start(target), cell.sources[0].shown
            total, tally = _read(binner, cell.sources, findings)
            if target.triangles == "auto" and findings.mirrored.any():
                findings = Findings(findings.mirrored)
                total, tally = _read(binner, cell.sources, findings)
            pixels = folded(total, tally, shown)
            checks.check_file(target, shown, tally, findings)
            outcome.note(cell.unit, findings)
            outcome.both_triangles += findings.has_both_triangles
            read.append((findings, (cell, pixels, total, tally, findings.precision)))
    checks.check_assumptions(target, (findings for findings, _ in read))
    # Written one after another, with libhdf5 still in the processor's cache.
    outcome.cells = [writer.write(*cell) for _, cell in read]
    return outcome


def _read(
    binner: Binner, sources: tuple[Source, ...], findings: Findings
) -> tuple[Sum, np.ndarray]:
    total, tally = Sum(), new_tally(1)
    for source in sources:
        for rows in source.rows():
            total.add(binner.bin(source, rows, tally, findings))
    return total, tally[:, 0]
