"""What `--dry-run` shows: the first rows of each kind of file, as they would be stored."""

from dataclasses import replace

import numpy as np

from hiczarr.dataset.names import cell_name
from hiczarr.formats.contacts import rows as field
from hiczarr.formats.contacts.ledger import KEPT, Reason, new_tally
from hiczarr.formats.contacts.options import Target
from hiczarr.formats.contacts.placer import Placer
from hiczarr.formats.contacts.rows import Rows, Source
from hiczarr.schema.ingest import IngestParameters
from hiczarr.steps.ingest.plan import Unit
from hiczarr.steps.ingest.result import Preview, PreviewRow

_ROWS = 5


def preview(units: list[Unit], target: Target, parameters: IngestParameters) -> list[Preview]:
    """One file for each way of reading. Its whole first block must pass the real checks."""
    examples = {s.reading: (u, s) for u in reversed(units) for s in reversed(u.sources)}
    previews = []
    for reading, (unit, source) in sorted(examples.items()):
        shown: list[PreviewRow] = []
        if rows := next(source.rows(), None):
            placer, tally = Placer(target), new_tally(1)
            notice = placer.notice()
            placer.place(source, rows, tally, notice)
            placer.check_losses(source.shown, tally[0], notice)
            if source.coordinates.scale == 1:  # One chromosome's file says too little of bins.
                placer.check_assumptions()
            for index in range(min(_ROWS, rows.size)):
                one = replace(rows, values=rows.values[:, index : index + 1].copy())
                name = unit.name
                if source.barcoded:
                    barcode = rows.cells[one[field.CELL][0]]
                    name = cell_name(unit.prefix(parameters.library), barcode or ".", source.shown)
                shown.append(_row(placer, source, one, name))
        previews.append(Preview(source.shown, reading, shown))
    return previews


def _row(placer: Placer, source: Source, row: Rows, cell: str) -> PreviewRow:
    tally, values = new_tally(1), row.values[:, 0].tolist()
    keys = placer.place(source, row, tally, placer.notice()).keys.tolist()
    verdict = int(tally[0, : KEPT + 1].argmax())
    genome, resolution = placer.target.genome, placer.target.resolution
    offsets, ends = genome.offsets(resolution), []
    for bin_ in divmod(keys[0], 2**32) if keys else ():
        index = int(np.searchsorted(offsets, bin_, "right")) - 1
        ends.append(f"{genome.chromosomes[index].name}:{(bin_ - offsets[index]) * resolution}")
    return PreviewRow(
        line=values[field.LINE],
        cell=cell,
        chrom1=ascii(row.chromosomes[values[field.CHROM1]])[1:-1],
        pos1=values[field.POS1],
        chrom2=ascii(row.chromosomes[values[field.CHROM2]])[1:-1],
        pos2=values[field.POS2],
        count=values[field.COUNT] if row.counted else 1,
        becomes=" x ".join(ends) or f"dropped: {Reason(verdict).words}",
    )
