"""The quality rules in force, and the ledger of the input's rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from functools import partial
from itertools import compress

from hiczarr.dataset.cells import Cells, exclusions, rules_in_force
from hiczarr.dataset.edits import make_after
from hiczarr.execution.job import Job
from hiczarr.schema.cells import Exclusions, RuleChange, Rules
from hiczarr.schema.ingest import Barcodes, BatchCells, Sources
from hiczarr.schema.store import Recipe, Run, Summary, digest_of
from hiczarr.store.draft import Draft
from hiczarr.store.reader import RunData
from hiczarr.store.store import Store

_LABEL_COLUMNS = ("label", "cell_type", "celltype", "cell type", "type")


def record_rules(
    job: Job, change: RuleChange, excluded: Mapping[str, str | None] | None = None
) -> Run | None:
    """Put changed rules in force. A change that leaves them as they are records nothing.

    `excluded` makes more cells fail, each with its reason. A reason of None lets one pass again.
    """
    while True:
        job.store.refresh()
        before = rules_in_force(job.store), exclusions(job.store)
        rules, reasons = change.applied_to(before[0]), with_exclusions(before[1], excluded or {})
        if (rules, reasons) == before:
            return None
        # Naming the rules before makes a return to older ones a new run, not an old one reused.
        previous = job.store.runs("qc")[-1:]
        recipe = Recipe.of(
            rules,
            inputs={"previous": previous} if previous else {},
            digests={"exclusions": digest_of(reasons)} if reasons else {},
        )
        if run := make_after(job, previous, recipe, partial(_write, rules, reasons)):
            return run


def with_exclusions(reasons: Mapping[str, str], more: Mapping[str, str | None]) -> dict[str, str]:
    return {name: why for name, why in sorted({**reasons, **more}.items()) if why is not None}


def _write(rules: Rules, reasons: dict[str, str], draft: Draft) -> Summary:
    if not reasons:
        return {"rules": describe_rules(rules)}
    draft.write_document(Exclusions(reasons=reasons))
    return {"rules": describe_rules(rules), "excluded": len(reasons)}


def describe_rules(rules: Rules) -> str:
    breaches = [Rules.breach(*rule) for rule in rules.model_dump(exclude_none=True).items()]
    return f"a cell fails with {' or '.join(breaches)}" if breaches else "every cell passes"


def label_column(cells: Cells) -> str | None:
    """The column that, by its name, holds cell types."""
    folded = {column.casefold(): column for column in cells.columns}
    return next((folded[name] for name in _LABEL_COLUMNS if name in folded), None)


def row_counts(store: Store, cells: Cells) -> tuple[int, Counter[str]]:
    """The input's rows that these cells kept, and those dropped, by reason.

    Rows that reached no cell count only where a whole batch is present.
    """
    dropped = Counter[str]()
    for batch in cells.batches:
        if len(batch.kept) == batch.size:
            dropped += dropped_rows(store.read(batch.run))
        else:
            dropped += Counter({why: sum(rows) for why, rows in batch.cells.rows_dropped.items()})
    return sum(sum(batch.cells.rows_kept) for batch in cells.batches), dropped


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
