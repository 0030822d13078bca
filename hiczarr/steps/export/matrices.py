"""Contact matrices for cooler, cooltools and HiGlass: single cells and their sums."""

from collections.abc import Mapping
from functools import partial
from itertools import chain, groupby
from operator import itemgetter
from pathlib import Path

import numpy as np

from hiczarr.dataset.cells import Cells
from hiczarr.dataset.counts import Counts
from hiczarr.execution.job import Job
from hiczarr.formats.atomic import replacing
from hiczarr.formats.cool import encode
from hiczarr.formats.pixels import Pixels
from hiczarr.formats.pseudobulk import HELD_PIXELS, add_pixels, write_sum
from hiczarr.formats.scool import write_scool
from hiczarr.store.reader import RunData

_BLOCK_CELLS = 128
_BLOCK_CONTACTS = 4_000_000
_PIXEL_BYTES = 60
"""At the peak of adding pixels up."""


def export_pseudobulks(
    job: Job, cells: Cells, groups: Mapping[Path, np.ndarray], resolution: int | str | None
) -> None:
    """Write the sum of each group's rows to its file."""
    counts = Counts.of(job.store, resolution)
    job.require(memory=2 * HELD_PIXELS * _PIXEL_BYTES, remedy="Raise --memory.")
    blocks = [(path, block) for path, rows in groups.items() for block in _blocks(cells, rows)]
    sums = job.stream(
        partial(_sum, counts),
        [block for _, block in blocks],
        label="Adding cells",
        memory=_BLOCK_CONTACTS * _PIXEL_BYTES,
    )
    for path, parts in groupby(zip((p for p, _ in blocks), sums, strict=True), itemgetter(0)):
        with replacing(path) as temporary:
            write_sum(temporary, map(itemgetter(1), parts), counts.genome, counts.resolution)


def export_scool(
    job: Job, cells: Cells, rows: np.ndarray, path: Path, resolution: int | str | None
) -> None:
    counts = Counts.of(job.store, resolution)
    blocks = _blocks(cells, rows)
    stream = partial(job.stream, label="Joining cells", memory=_BLOCK_CONTACTS * _PIXEL_BYTES)
    if counts.resolution == counts.stored_resolution:
        batches = zip(counts.batches, cells.batches, strict=True)
        files = [(data, name) for data, batch in batches for name in batch.cells.files]
        images = stream(_stored, [[files[row] for row in block] for block in blocks])
    else:
        images = stream(partial(_coarsened, counts), blocks)
    names = [cells.names[row] for row in rows]
    joined = zip(names, cells.contacts[rows], chain.from_iterable(images), strict=True)
    with replacing(path) as temporary:
        write_scool(temporary, counts.genome, counts.resolution, joined)


def _blocks(cells: Cells, rows: np.ndarray) -> list[np.ndarray]:
    """Runs of rows with few enough cells and contacts for one task."""
    load = np.clip(cells.contacts[rows] / _BLOCK_CONTACTS, 1 / _BLOCK_CELLS, 1)
    block = (np.cumsum(load) - load).astype(int)
    return np.split(rows, np.flatnonzero(np.diff(block)) + 1)


def _sum(counts: Counts, rows: np.ndarray) -> Pixels:
    return add_pixels(list(counts.pixels(rows)))


def _stored(files: list[tuple[RunData, str]]) -> list[bytes]:
    return [data.file(name) for data, name in files]


def _coarsened(counts: Counts, rows: np.ndarray) -> list[bytes]:
    return [encode(pixels, counts.genome, counts.resolution) for pixels in counts.pixels(rows)]
