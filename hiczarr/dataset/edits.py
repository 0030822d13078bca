"""Changing the store's cell table by only what a table's author has edited."""

import logging
from collections import Counter
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, Self

from hiczarr.dataset.batches import whole
from hiczarr.dataset.cells import COMPUTED, Cells
from hiczarr.dataset.table import VERSION, JoinedTable, Values, in_stored_spelling, stored_values
from hiczarr.errors import InputError
from hiczarr.execution.job import Job
from hiczarr.formats.cell_matching import (
    examples,
    report_absent,
)
from hiczarr.schema.cells import TableChange, TableParameters
from hiczarr.schema.store import Recipe, Run, Summary, digest_of
from hiczarr.store.draft import Draft
from hiczarr.store.store import Store
from hiczarr.text import counted, listed

_EDITS_LISTED = 20

logger = logging.getLogger(__name__)


class Edit(NamedTuple):
    column: str
    cell: str
    stored: str | None
    given: str | None


class _Entry(NamedTuple):
    version: int
    value: str | None
    file: str | None


@dataclass
class Merge:
    """The values of a table that differ from the store's."""

    applied: list[Edit] = field(default_factory=list)
    stale: list[Edit] = field(default_factory=list)
    """The store has changed these, and the table's author has not."""
    conflicts: list[Edit] = field(default_factory=list)
    """Both have changed these."""


def table_version(store: Store) -> str:
    return "".join(["v", *(run.id for run in store.runs("table")[-1:])])


def make_after(
    job: Job, previous: list[Run], recipe: Recipe, build: Callable[[Draft], Summary]
) -> Run | None:
    """Commit a change to the table or the rules; None if someone else's has come between."""

    class OvertakenError(InputError):
        pass

    def check(store: Store) -> None:
        if store.runs(recipe.step)[-1:] != previous:
            raise OvertakenError

    with suppress(OvertakenError):
        return job.make(recipe, build, check=check)
    return None


@dataclass(frozen=True)
class History:
    """Every value that some columns have had."""

    versions: Mapping[str, int]
    entries: Mapping[str, Mapping[str, list[_Entry]]]

    @classmethod
    def of(cls, store: Store, columns: Sequence[str]) -> Self:
        entries: dict[str, dict[str, list[_Entry]]] = {}
        versions, born = {"v": 0}, dict[str, int]()
        for version, run in enumerate(store.runs("table"), 1):
            versions[f"v{run.id}"], change = version, store.read(run).document(TableChange)
            for name in change.removed:
                for past in entries.get(name, {}).values():
                    past.append(_Entry(version, None, None))
            for name in change.values.keys() & set(columns):
                cells, start = entries.setdefault(name, {}), born.setdefault(name, version)
                for cell, value in change.values[name].items():
                    blank = [_Entry(start, None, None)] * (start < version)
                    cells.setdefault(cell, blank).append(_Entry(version, value, change.file))
        return cls(versions, entries)

    def merge(
        self, values: Values, versions: Mapping[str, str], file: str | None, *, corrects: bool
    ) -> Merge:
        """Compare a table with the store's, each value from where their authors last agreed.

        An exported row says where that is. Of any other, a value that the cell has had before is
        taken as left over, unless the table `corrects` and every row of it is a change.
        """
        differing = [
            (Edit(name, cell, past[-1].value if past else None, given), past)
            for name, column in values.items()
            for cell, given in column.items()
            for past in [self.entries.get(name, {}).get(cell, [])]
            if given != (past[-1].value if past else None)
        ]
        rows = {cell for column in values.values() for cell in column}
        targeted = corrects and {edit.cell for edit, _ in differing} == rows
        merge = Merge()
        for edit, past in differing:
            base = self.versions.get(versions.get(edit.cell, ""))
            mine = [entry for entry in past if file and entry.file == file]
            if mine and (base is None or mine[-1].version > base):
                base = mine[-1].version
            if base is None:
                old = edit.given in (entry.value for entry in past) and not targeted
                (merge.stale if old else merge.applied).append(edit)
                continue
            then = next((e.value for e in reversed(past) if e.version <= base), None)
            if then == edit.stored:
                merge.applied.append(edit)
            else:
                (merge.stale if then == edit.given else merge.conflicts).append(edit)
        return merge


def record_table(
    job: Job,
    table: JoinedTable | None,
    *,
    drop: Sequence[str] = (),
    corrects: bool = False,
    force: bool = False,
    forced: Container[str] = (),
) -> Run | None:
    """Remove the columns in `drop`, then apply what the author of a table has changed.

    See `History.merge` for `corrects`. With `force`, every value of the table stands, as it
    does in any case for the `forced` cells.
    """
    table = table or JoinedTable("cells", {})
    cells, values = Cells.of(job.store), table.values
    if not table.keep_spellings:
        values = in_stored_spelling(cells, values, drop)
    if values:  # A correction need not list the cells that have their values already.
        kept = (stored_values(cells, name) for name in values if name not in drop)
        known = {cell for column in kept for cell, old in column.items() if old}
        report_absent(table.source, cells.names, known.union(*values.values()))
    if not corrects and (left := cells.dropped & values.keys()):
        values = {name: column for name, column in values.items() if name not in left}
        logger.info(
            "%s: left out %s, which was removed. `hiczarr cells --cells` brings a column back.",
            *(table.source, examples(sorted(left))),
        )
    overriding = set(cells.names) if force else forced
    applied: list[Edit] = []
    stale: list[Edit] = []

    def decide() -> TableChange:
        history = History.of(job.store, [name for name in values if name not in drop])
        merge = history.merge(values, table.versions, table.file, corrects=corrects)
        if conflicts := [edit for edit in merge.conflicts if edit.cell not in overriding]:
            raise InputError(_conflict(table.source, conflicts))
        overridden = [edit for edit in merge.stale + merge.conflicts if edit.cell in overriding]
        applied[:] = [*merge.applied, *overridden]
        stale[:] = [edit for edit in merge.stale if edit.cell not in overriding]
        changed: dict[str, dict[str, str | None]] = {
            name: {} for name in values if name not in history.entries
        }
        for edit in sorted(applied, key=lambda edit: edit.cell):
            changed.setdefault(edit.column, {})[edit.cell] = edit.given
        in_order = {name: changed[name] for name in values if name in changed}
        return TableChange(removed=list(drop), values=in_order, file=table.file)

    for name in drop:
        if name not in cells.columns:
            cells.column(name)
            raise InputError(f"hiczarr works out {name!r} itself, so it cannot be dropped.")
    run = _record(job, decide, table.source, None)
    _tell(table.source, applied, stale)
    return run


def require_no_conflict(store: Store, table: JoinedTable) -> None:
    """For a caller with other work to commit before the table."""
    history = History.of(store, list(table.values))
    if found := history.merge(table.values, table.versions, table.file, corrects=False).conflicts:
        raise InputError(_conflict(table.source, found))


def record_column(
    job: Job, name: str, values: Iterable[object | None], *, source: Run
) -> Run | None:
    """Make a run's result a column. There is one value, or None, for each of the job's cells."""
    return record_columns(job, {name: values}, source=source)


def record_columns(
    job: Job, columns: Mapping[str, Iterable[object | None]], *, source: Run
) -> Run | None:
    """As `record_column`, for several columns in one change."""
    if refused := [name for name in columns if not name.strip() or name in (*COMPUTED, VERSION)]:
        raise InputError(f"{refused[0]!r} cannot name a column of the cell table; choose another.")
    # Cells that someone has ingested meanwhile come last, and get no value.
    names = Cells.of(job.store).names
    values = {
        name: {cell: None if v is None else str(v) for cell, v in zip(names, column, strict=False)}
        for name, column in columns.items()
    }
    return record_values(job, values, source=source)


def record_values(job: Job, values: Values, *, source: str | Run) -> Run | None:
    """Set these values, whatever the table holds. Only those that differ are recorded."""

    def decide() -> TableChange:
        cells, changed = Cells.of(whole(job.store)), {}
        for name, new in values.items():
            old = stored_values(cells, name)
            differing = {cell: new[cell] for cell in sorted(new) if new[cell] != old.get(cell)}
            if differing or not old:
                changed[name] = differing
        return TableChange(values=changed)

    if isinstance(source, Run):
        return _record(job, decide, source.step, source)
    return _record(job, decide, source, None)


def _record(job: Job, decide: Callable[[], TableChange], name: str, run: Run | None) -> Run | None:
    """Commit what `decide` makes of the newest table, asking again if another writer is first."""
    while True:
        job.store.refresh()
        previous, change = job.store.runs("table")[-1:], decide()
        if not change.values and not change.removed:
            return None
        parameters = TableParameters(
            source=run.step if run else "cells",
            columns=tuple(change.values),
            removed=tuple(change.removed),
        )
        # Naming the change before makes a return to older values a new run, not an old one reused.
        inputs = {"previous": previous, "values": [run] if run else []}
        recipe = Recipe.of(
            parameters,
            inputs={role: runs for role, runs in inputs.items() if runs},
            digests={"change": digest_of(change.model_dump(exclude={"file"}))},
        )
        if made := make_after(job, previous, recipe, partial(_write, change, name)):
            return made


def _write(change: TableChange, source: str, draft: Draft) -> Summary:
    draft.write_document(change)
    touched = {cell for column in change.values.values() for cell in column}
    return {"from": source, "cells": len(touched), "values": sum(map(len, change.values.values()))}


def _tell(source: str, applied: list[Edit], stale: list[Edit]) -> None:
    changed = [edit for edit in applied if edit.stored is not None]
    if added := Counter(edit.column for edit in applied if edit.stored is None):
        filled = (f"{name!r} for {counted(count, 'cell')}" for name, count in added.items())
        logger.info("Filled in %s.", listed(filled))
    if changed:
        lines = _lines(changed, "{} to {}")
        logger.info("Changed %s:%s", counted(len(changed), "value"), lines)
    if stale:
        logger.warning(
            "%s is older than the store for %s, where the store's stands. To go back, run "
            "`hiczarr cells STORE --cells TABLE --force`.%s",
            *(source, counted(len(stale), "value"), _lines(stale, "stays {}, not {}")),
        )
    if not applied and not stale and source != "cells":
        logger.info("The cell table has these values already.")


def _conflict(source: str, conflicts: list[Edit]) -> str:
    lines = _lines(conflicts, "is {} in the store, and {} in the table")
    return (
        f"Both {source} and someone else have changed {counted(len(conflicts), 'value')}, so "
        "nothing was stored. Put the store's values in the table, or keep the table's with "
        f"`hiczarr cells STORE --cells TABLE --force`.{lines}"
    )


def _lines(edits: list[Edit], form: str) -> str:
    def shown(value: str | None) -> str:
        return "blank" if value is None else repr(value)

    lines = [
        f"{edit.cell}: {edit.column} {form.format(shown(edit.stored), shown(edit.given))}"
        for edit in edits[:_EDITS_LISTED]
    ]
    more = [f"and {len(edits) - len(lines):,} more"] * (len(edits) > len(lines))
    return "".join(f"\n  {line}" for line in [*lines, *more])
