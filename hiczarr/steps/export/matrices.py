"""Contact matrices for cooler, cooltools and HiGlass: single cells and their sums."""

from collections.abc import Generator, Sequence
from functools import partial
from itertools import chain, groupby
from operator import itemgetter
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

from hiczarr.dataset.cells import Cells
from hiczarr.dataset.counts import Counts
from hiczarr.dataset.rows import in_blocks, pixel_blocks
from hiczarr.execution.job import Job
from hiczarr.formats.atomic import replacing
from hiczarr.formats.cool import encode
from hiczarr.formats.pixels import Pixels
from hiczarr.formats.pseudobulk import HELD_PIXELS, Pseudobulk, as_matrix
from hiczarr.formats.scool import write_scool
from hiczarr.genome import Genome
from hiczarr.schema.impute import ImputeParameters
from hiczarr.steps.impute import ensure_imputation, named_imputation
from hiczarr.steps.impute.matrices import band_of
from hiczarr.steps.impute.result import Imputation
from hiczarr.steps.score.annotation import featured_bins
from hiczarr.steps.score.imputed import BLOCK, ImputedCells, symmetric_pixels
from hiczarr.store.reader import RunData
from hiczarr.store.store import Store

_BLOCK_CELLS = 128
_BLOCK_PIXELS = 4_000_000
_PIXEL_BYTES = 60
"""At the peak of adding pixels up."""
_ENCODING_BYTES = 100


def pseudobulks(
    job: Job,
    cells: Cells,
    groups: Sequence[np.ndarray],
    resolution: int | str | None,
    beside: Path,
    imputation: ImputeParameters | None = None,
) -> Generator[Pseudobulk, None, None]:
    """The sum of each group's rows in turn. Each lasts until the next is asked for."""
    counts = Counts.of(job.store, imputation.resolution if imputation else resolution)
    if imputation:
        if not imputation.walks:  # BandNorm's scale comes from all the cells.
            ensure_imputation(job, imputation)
        imputed = ImputedCells.of(job.store, imputation, cells.batches)
        bands = (
            band_of(c.bins(counts.resolution), imputed.parameters) for c in counts.genome.featured
        )
        largest = sum(band.pixels for band in bands)
        task, memory = partial(_imputed_sum, imputed), imputed.memory + largest * _PIXEL_BYTES
        cut = [in_blocks(rows, 4 * BLOCK) for rows in groups]
    else:
        task, memory, largest = partial(_raw_sum, counts), _BLOCK_PIXELS * _PIXEL_BYTES, 0
        cut = [pixel_blocks(rows, cells.contacts, _BLOCK_CELLS, _BLOCK_PIXELS) for rows in groups]
    less = "a shorter --max-distance" if imputation else "a coarser --resolution"
    job.require(
        memory=2 * max(HELD_PIXELS, largest) * _PIXEL_BYTES,
        remedy=f"Raise --memory, or give {less}.",
    )
    sums = job.stream(task, chain.from_iterable(cut), label="Adding cells", memory=memory)
    numbers = (number for number, blocks in enumerate(cut) for _ in blocks)
    for _, parts in groupby(zip(numbers, sums, strict=True), itemgetter(0)):
        matrices = map(itemgetter(1), parts)
        with Pseudobulk.summed(matrices, counts.genome, counts.resolution, beside) as bulk:
            yield bulk


def _raw_sum(counts: Counts, rows: np.ndarray) -> csr_array:
    cells = [(pixels.bin1, pixels.bin2, pixels.count) for pixels in counts.pixels(rows)]
    bins = counts.genome.offsets(counts.resolution)[-1]
    return as_matrix(bins, *map(np.concatenate, zip(*cells, strict=True)))


def _imputed_sum(imputed: ImputedCells, rows: np.ndarray) -> csr_array:
    genome, resolution = imputed.counts.genome, imputed.counts.resolution
    spans, found = featured_bins(genome, resolution), {}
    for block in in_blocks(rows, BLOCK):
        for name, cis in imputed.cis(block):
            first = cis[:1]
            if name not in found:
                bins = first.bin1 + spans[name].start, first.bin2 + spans[name].start
                found[name] = [*bins, np.zeros(len(first.count))]
            found[name][2] += cis.count.reshape(len(cis), -1).sum(axis=0)
    columns = map(np.concatenate, zip(*found.values(), strict=True))
    total = as_matrix(genome.offsets(resolution)[-1], *columns)
    total.eliminate_zeros()
    return total


def export_scool(
    job: Job, cells: Cells, rows: np.ndarray, path: Path, resolution: int | str | None
) -> None:
    counts = Counts.of(job.store, resolution)
    blocks = pixel_blocks(rows, cells.contacts, _BLOCK_CELLS, _BLOCK_PIXELS)
    stream = partial(job.stream, label="Joining cells", memory=_BLOCK_PIXELS * _PIXEL_BYTES)
    if counts.resolution == counts.stored_resolution:
        batches = zip(counts.batches, cells.batches, strict=True)
        files = [(data, name) for data, batch in batches for name in batch.cells.files]
        images = stream(_stored, [[files[row] for row in block] for block in blocks])
    else:
        images = stream(partial(_coarsened, counts), blocks)
    names = [cells.names[row] for row in rows]
    joined = zip(names, cells.contacts[rows], chain.from_iterable(images), strict=True)
    write_scool(path, counts.genome, counts.resolution, joined)


def _stored(files: list[tuple[RunData, str]]) -> list[bytes]:
    return [data.file(name) for data, name in files]


def _coarsened(counts: Counts, rows: np.ndarray) -> list[bytes]:
    return [encode(pixels, counts.genome, counts.resolution) for pixels in counts.pixels(rows)]


def chosen_imputation(
    store: Store, name: str | None, resolution: int | str | None, max_distance: int | str | None
) -> ImputeParameters:
    """The imputation named, or the newest that kept its values, or the default."""
    runs = (run.parameters(ImputeParameters) for run in store.runs("impute") if not run.auxiliary)
    whole = [given for given in runs if not given.bits_only and given.method != "none"]
    base = named_imputation(store, name) if name else (whole or [ImputeParameters.given()])[-1]
    sizes = {"resolution": resolution, "max_distance": max_distance}
    asked = base.model_dump() | {key: size for key, size in sizes.items() if size is not None}
    return ImputeParameters.given(**asked | {"bits_only": False})


def export_imputed(
    job: Job, imputation: Imputation, rows: np.ndarray, paths: Sequence[Path]
) -> None:
    """Write a `.cool` file for each of the rows, which are in rising order."""
    pixels = sum(band.pixels for band in imputation.bands.values())
    step = max(1, 2 * _BLOCK_PIXELS // pixels)
    # No task crosses a stored chunk, which it would have to read for a cell or two.
    chunks = np.split(rows, np.searchsorted(rows, [block.stop for block in imputation.blocks]))
    images = job.stream(
        partial(_imputed_images, imputation, job.store.genome),
        [chunk[start : start + step] for chunk in chunks for start in range(0, len(chunk), step)],
        label="Writing cells",
        memory=(step * 12 + _ENCODING_BYTES) * pixels,
    )
    for path, image in zip(paths, chain.from_iterable(images), strict=True):
        with replacing(path) as temporary:
            temporary.write_bytes(image)


def _imputed_images(imputation: Imputation, genome: Genome, rows: np.ndarray) -> list[bytes]:
    resolution = imputation.parameters.resolution
    assert resolution is not None, "a stored imputation's parameters are resolved"
    spans, bins, values = featured_bins(genome, resolution), [], []
    for name, band in imputation.bands.items():
        features = imputation.values(name, rows)
        bins.append(np.array(band.pixel_bins(), np.int32) + spans[name].start)
        values.append(symmetric_pixels(features, band, band, imputation.parameters.walks))
    bin1, bin2 = np.hstack(bins)
    images = []
    for cell in range(len(rows)):
        count = np.concatenate([features[cell] for features in values])
        kept = count != 0
        images.append(encode(Pixels(bin1[kept], bin2[kept], count[kept]), genome, resolution))
    return images
