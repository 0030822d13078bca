"""What `--dry-run` shows: the first rows of each kind of file, as they would be stored."""

from dataclasses import replace

import numpy as np

from hiczarr.dataset.names import cell_name
from hiczarr.formats.contacts import checks
from hiczarr.formats.contacts import rows as field
from hiczarr.formats.contacts.binning import Binner
from hiczarr.formats.contacts.checks import Findings
from hiczarr.formats.contacts.options import Target
from hiczarr.formats.contacts.rows import ID_MARK, KEPT, Reason, Rows, Source, new_tally
from hiczarr.formats.pixels import unpack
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
            binner, tally, findings = Binner(target), new_tally(1), Findings.start(target)
            binner.bin(source, rows, tally, findings)
            checks.check_file(target, source.shown, tally[:, 0], findings)
            if source.coordinates.scale == 1:  # One chromosome's file says too little of bins.
                checks.check_assumptions(target, [findings])
            for index in range(min(_ROWS, rows.size)):
                one = replace(rows, values=rows.values[:, index : index + 1].copy())
                name = unit.name
                if source.barcoded:
                    barcode = rows.cells[one[field.CELL][0]].partition(ID_MARK)[0]
                    name = cell_name(unit.prefix(parameters.library), barcode or ".", source.shown)
                shown.append(_row(binner, source, one, name))
        previews.append(Preview(source.shown, reading, shown))
    return previews


def _row(binner: Binner, source: Source, row: Rows, cell: str) -> PreviewRow:
    tally, values = new_tally(1), row.values[:, 0].tolist()
    keys = binner.bin(source, row, tally, Findings.start(binner.target)).keys
    outcome = int(tally[: KEPT + 1, 0].argmax())
    genome, resolution = binner.target.genome, binner.target.resolution
    offsets, ends = genome.offsets(resolution), []
    for bin_ in np.concatenate(unpack(keys)).tolist():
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
        becomes=" x ".join(ends) or f"dropped: {Reason(outcome).words}",
    )
