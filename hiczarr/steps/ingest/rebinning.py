"""Merged cells on another store's bins: coarser, or with chromosomes in another order."""

from functools import partial

import numpy as np

from hiczarr.dataset.rows import pixel_blocks
from hiczarr.execution.job import Job
from hiczarr.formats import cool
from hiczarr.formats.pixels import Pixels
from hiczarr.genome import Genome
from hiczarr.schema.ingest import BatchCells
from hiczarr.steps.ingest.cell_files import Measures, Meter
from hiczarr.steps.ingest.merge_plan import chromosome_positions
from hiczarr.store.draft import Draft
from hiczarr.store.revision import Piece, Revision
from hiczarr.store.store import Store

_PIXEL_BYTES = 80
_WRITING_BYTES = 2**26


def rebin(job: Job, draft: Draft, source: Store, revision: Revision) -> None:
    """Write a batch's `.cool` files in the job's bins, and take the old ones out of `revision`."""
    genome, resolution = job.store.genome, job.store.resolution
    cells = revision.document(BatchCells)
    offsets, factor = genome.offsets(resolution), resolution // source.resolution
    positions = chromosome_positions(source.genome, genome)
    targets = np.concatenate(
        [
            offsets[position]
            + np.arange(chromosome.bins(source.resolution), dtype=np.int32) // factor
            for chromosome, position in zip(source.genome.chromosomes, positions, strict=True)
        ]
    )
    pixels = np.minimum(cells.contacts, len(targets) ** 2 // 2)
    blocks = [
        {cells.files[row]: revision.pieces.pop(cells.files[row]) for row in rows}
        for rows in pixel_blocks(np.arange(len(pixels)), pixels)
    ]
    found = job.fill(
        draft,
        partial(_rebin_block, genome, resolution, targets),
        blocks,
        label="Coarsening",
        memory=_WRITING_BYTES + _PIXEL_BYTES * int(pixels.max()),
        returns=list[Measures],
    )
    measures = [cell for block in found for cell in block]
    update = {name: [getattr(cell, name) for cell in measures] for name in ("short_range", "empty")}
    revision.put(cells.model_copy(update=update))


def _rebin_block(
    genome: Genome, resolution: int, targets: np.ndarray, part: Draft, block: dict[str, Piece]
) -> list[Measures]:
    """`targets` has the new bin of each old one."""
    meter, measures = Meter(genome, resolution), []
    for name, piece in block.items():
        old = cool.decode(piece.read(), len(targets))
        pixels = Pixels.summed(targets[old.bin1], targets[old.bin2], old.count)
        part.write_file(name, cool.encode(pixels, genome, resolution))
        measures.append(meter.measure(pixels))
    return measures
