"""One contact file of any format as a stream of pixels, whose values may be balanced."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from hiczarr.errors import InputError
from hiczarr.formats.contacts.layouts import format_named
from hiczarr.formats.contacts.options import ReadOptions, Target
from hiczarr.formats.contacts.recognition import CONTAINER_MARKS, Recogniser, UnknownFormatError
from hiczarr.formats.contacts.rows import COUNT, LINE, Rows, Source, new_tally
from hiczarr.formats.contacts.streams import ChangedError, Checksum, opened, stamp_of
from hiczarr.formats.pixels import unpack
from hiczarr.genome import Chromosome, Genome


@dataclass(frozen=True)
class BulkMap:
    """Small and picklable. All the cells or barcodes of a file are pooled."""

    sources: tuple[Source, ...]
    resolution: int
    stamp: tuple[int, ...]

    @classmethod
    def open(
        cls,
        path: Path,
        resolution: int,
        format: str | None = None,
        input_resolution: int | None = None,
    ) -> Self:
        """Read the top of the file. If its bins do not divide `resolution`, take a multiple."""
        options = ReadOptions(
            resolution,
            format and format_named(format),
            barcode_column="none",
            input_resolution=input_resolution,
            fractional=True,
        )
        path = Path(path)
        stamp, sources = stamp_of(path, str(path)), Recogniser(options)(path, str(path))
        size = max(sources[0].coordinates.scale, sources[0].coordinates.bin_size)
        resolution = max(1, round(resolution / size)) * size
        return cls(tuple(replace(s, count_question="") for s in sources), resolution, stamp)

    @property
    def declared(self) -> tuple[Chromosome, ...]:
        """The chromosomes that its header lists."""
        return self.sources[0].declared

    @property
    def reading(self) -> str:
        return self.sources[0].reading

    def checksum(self) -> tuple[int, str]:
        """The file's size and SHA-256. It must be as it was when it was opened."""
        found = Checksum.of(self.sources[0].path, self.sources[0].shown, self.stamp)
        return found.size, found.sha256

    def blocks(self, genome: Genome) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Genome-wide bins with `bin1 <= bin2`, and values above 0. A pixel may come many times."""
        from hiczarr.formats.contacts import checks
        from hiczarr.formats.contacts.binning import Binner

        target, first = Target(genome, self.resolution), self.sources[0]
        binner, findings, tally = Binner(target), checks.Findings.start(target), new_tally(1)
        for source in self.sources:
            for rows in source.rows():
                values = _numbered(rows, source)
                binned = binner.bin(source, rows, tally, findings)
                yield *unpack(binned.keys), values[binned.counts - 1]
        checks.check_file(target, first.shown, tally[:, 0], findings)
        checks.check_assumptions(target, [findings])
        if stamp_of(first.path, first.shown) != self.stamp:
            raise ChangedError.of(first.shown)


def _numbered(rows: Rows, source: Source) -> np.ndarray:
    """The rows' values. Each count becomes the row's number from 1, or 0 if it has no value."""
    if not rows.counted:
        return np.ones(1)
    values = rows[COUNT].view(np.float64).copy()
    if (wrong := (values < 0) | np.isinf(values)).any():
        row = wrong.argmax()
        raise InputError(
            f"{source.where(rows[LINE][row])}: the value is {values[row]:g}. A map must hold raw "
            "or balanced contacts, not their logarithms or correlations."
        )
    rows[COUNT][:] = np.where(values > 0, np.arange(1, rows.size + 1), 0)
    return values


def is_contact_file(path: Path) -> bool:
    """Whether a file holds contacts, though perhaps in a way that needs an option."""
    with opened(Path(path), str(path)) as file:
        start = file.read(2**12)
    if start.startswith(tuple(CONTAINER_MARKS)):
        return True
    try:
        sources = BulkMap.open(path, 10**9).sources
    except UnknownFormatError:
        return False
    except InputError:
        return b"\0" not in start
    return sources[0].format != "empty"
