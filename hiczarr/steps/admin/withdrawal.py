"""A copy of some cells, with no trace of the others."""

import logging
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

from hiczarr.dataset.batches import whole
from hiczarr.dataset.cells import Cells, fitted_columns
from hiczarr.dataset.names import cell_name
from hiczarr.errors import InputError
from hiczarr.schema.cells import TableChange
from hiczarr.schema.store import Origin, Run, Tag
from hiczarr.steps.admin import redaction
from hiczarr.steps.ingest.carrying import (
    carried_batch,
    carried_exclusions,
    carried_results,
    without_command,
)
from hiczarr.store.revision import Contents, Revision
from hiczarr.store.store import Store
from hiczarr.text import counted, listed

logger = logging.getLogger(__name__)

Renaming: TypeAlias = str | os.PathLike[str] | Mapping[str, str] | None
"""A table of old and new names, a column of new ones, or a pattern with `{n}`."""


def withdrawn(store: Store, renaming: Renaming, drop: Sequence[str]) -> Contents:
    """The cells of a view, their per-cell results, and the table and rules as they are now.

    All that was fitted saw other cells, and so did the history of the table. Both stay behind.
    """
    cells, contents = Cells.of(store).required(), Contents.empty(store)
    renamed = _new_names(cells, Cells.of(whole(store)), renaming)
    names = [renamed.get(name, name) for name in cells.names]
    ids: dict[str, str] = {}

    def add(revision: Revision, like: Run) -> None:
        if revision.recipe.id not in ids.values():
            contents.add(_origin(store, like), revision, like)
        ids[like.id] = revision.recipe.id

    batches = [batch for batch in cells.batches if len(batch.kept)]
    for batch in batches:
        anonymous = not renamed.keys().isdisjoint(batch.cells.names)
        revision = carried_batch(store, batch, renamed, anonymous=anonymous)
        revision.remove(
            "skipped"
        )  # Whose cells the files that could not be read were is not known.
        digests = {name: d for name, d in revision.recipe.digests.items() if name != "(skipped)"}
        revision.recipe = revision.recipe.but(digests=digests)
        add(revision, batch.run)

    derived = fitted_columns(store)
    columns = {
        name: {cell: value for cell, value in zip(names, cells.column(name), strict=True) if value}
        for name in cells.columns
        if name not in drop and name not in derived
    }
    if columns := {name: values for name, values in columns.items() if values}:
        add(redaction.table_revision(TableChange(values=columns)), store.runs("table")[-1])
    if rules := store.runs("qc"):
        reasons = carried_exclusions(store, cells, dict(zip(cells.names, names, strict=True)), drop)
        add(redaction.rules_revision(cells.rules, reasons), rules[-1])

    for run, revision in carried_results(store, {ids[batch.run.id]: batch for batch in batches}):
        add(revision, run)
    for run in store.runs("reference"):  # Made from bulk data.
        contents.record(_origin(store, run), run)
        contents.hold(store, run)
        ids[run.id] = run.id
    for record in {r.entry.name: r for r in store.records if isinstance(r.entry, Tag)}.values():
        if isinstance(tag := record.entry, Tag) and tag.run in ids:
            origin = without_command(record.origin)
            contents.record(origin, Tag(name=tag.name, run=ids[tag.run]))

    fitted = [run for run in store.runs() if run.recipe.uses and run.id not in ids]
    if fitted:
        also = f", and their columns {listed(map(repr, sorted(derived)))}" * bool(derived)
        logger.info(
            "Left out %s that saw other cells or names%s.", counted(len(fitted), "result"), also
        )
    logger.info("Copying %s.", counted(len(cells), "cell"))
    return contents


def _origin(store: Store, run: Run) -> Origin:
    record = store.made(run.id)
    assert record
    return without_command(record.origin)


def _new_names(cells: Cells, everyone: Cells, renaming: Renaming) -> dict[str, str]:
    """By old name, the new one of each cell whose name changes."""
    if renaming is None:
        return {}
    given: Mapping[str, str | None]
    if not isinstance(renaming, str | os.PathLike):
        given = dict(renaming)
    elif (text := os.fspath(renaming)) in cells.columns:
        given = dict(zip(cells.names, cells.column(text), strict=True))
    elif "{n}" in text:
        digits = len(str(len(cells)))
        numbered = enumerate(cells.names, 1)
        given = {name: text.replace("{n}", f"{number:0{digits}}") for number, name in numbered}
    else:
        given = _read_names(Path(text).expanduser(), everyone)
    olds = [everyone.names[row] for row in everyone.rows_of(given)]
    news = dict(zip(olds, given.values(), strict=True))
    names = {
        old: cell_name(None, str(news[old]), "--rename-cells") if news.get(old) else old
        for old in cells.names
    }
    if twice := [name for name, count in Counter(names.values()).items() if count > 1]:
        raise InputError(f"--rename-cells would give several cells the name {twice[0]!r}.")
    unchanged = [repr(old) for old in cells.names if not news.get(old)]
    if len(unchanged) == len(cells):
        raise InputError("--rename-cells has no new name for any of the chosen cells.")
    if unchanged:
        logger.warning("--rename-cells has no new name for %s.", listed(unchanged))
    return {old: new for old, new in names.items() if old != new}


def _read_names(path: Path, everyone: Cells) -> dict[str, str]:
    """A column of old names and one of new ones, with or without headings."""
    from hiczarr.formats.tables import Row, read_rows

    if not path.exists():
        raise InputError(
            f"--rename-cells {str(path)!r} is no file and no column of the cell table. Give a "
            "table of old and new names, a column of new names, or a pattern such as 'cell_{n}'."
        )
    rows, known = read_rows(path), set(everyone.names)
    olds = [sum(bool(known.intersection(row.fields[n : n + 1])) for row in rows) for n in (0, 1)]
    if olds[1] > olds[0]:
        rows = [Row(line, [*fields[1::-1], *fields[2:]]) for line, fields in rows]
    first = next((n for n, row in enumerate(rows[:10]) if known.intersection(row.fields[:1])), None)
    if first is None:
        raise InputError(f"{path} names no cell in its first column, where the old names belong.")
    names: dict[str, str] = {}
    for line, fields in rows[first:]:
        if len(fields) < 2 or any(fields[2:]):
            raise InputError(f"{path}, line {line}: give two columns, the old name and the new.")
        if names.setdefault(fields[0], fields[1]) != fields[1]:
            raise InputError(f"{path}, line {line}: {fields[0]!r} has two new names.")
    return names
