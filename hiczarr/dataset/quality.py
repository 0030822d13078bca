"""The quality rules in force, and the ledger of the input's rows."""

from __future__ import annotations

from collections import Counter
from itertools import compress

from hiczarr.dataset.cells import Cells, rules_in_force
from hiczarr.execution.job import Job
from hiczarr.schema.cells import RuleChange, Rules
from hiczarr.schema.ingest import Barcodes, BatchCells, Sources
from hiczarr.schema.store import Recipe, Run, Summary
from hiczarr.store.draft import Draft
from hiczarr.store.reader import RunData

_LABEL_COLUMNS = ("label", "cell_type", "celltype", "cell type", "type")


def record_rules(job: Job, change: RuleChange) -> Run | None:
    """Put changed rules in force. A change that leaves them as they are records nothing."""
    job.store.refresh()
    current = rules_in_force(job.store)
    rules = change.applied_to(current)
    if rules == current:
        return None
    # Naming the rules before makes a return to older ones a new run, not an old one reused.
    previous = job.store.runs("qc")[-1:]

    def build(_: Draft) -> Summary:
        return {"rules": describe_rules(rules)}

    return job.make(Recipe.of(rules, inputs={"previous": previous} if previous else {}), build)


def describe_rules(rules: Rules) -> str:
    breaches = [Rules.breach(*rule) for rule in rules.model_dump(exclude_none=True).items()]
    return f"a cell fails with {' or '.join(breaches)}" if breaches else "every cell passes"


def label_column(cells: Cells) -> str | None:
    """The column that, by its name, holds cell types."""
    folded = {column.casefold(): column for column in cells.columns}
    return next((folded[name] for name in _LABEL_COLUMNS if name in folded), None)


def dropped_rows(data: RunData) -> Counter[str]:
    """All the rows that one ingest set aside, by reason: its cells' and other barcodes' too."""
    cells, dropped = data.document(BatchCells), Counter[str]()
    singles = [True] * len(cells.names)
    if data.has(Barcodes.key):
        libraries = {library.file: library for library in data.document(Barcodes).libraries}
        singles = [own[0] not in libraries for own in data.document(Sources).of_cell]
        for library in libraries.values():  # Its own line covers its cells.
            dropped.update(library.rows_dropped)
    dropped.update({why: sum(compress(rows, singles)) for why, rows in cells.rows_dropped.items()})
    return +dropped
