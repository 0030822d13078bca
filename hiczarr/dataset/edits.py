"""Which of a table's values are its author's edits, and which are only older than the store's."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from hiczarr.errors import InputError
from hiczarr.execution.job import Job
from hiczarr.schema.cells import TableChange
from hiczarr.schema.store import Recipe, Run, Summary
from hiczarr.store.draft import Draft
from hiczarr.store.store import Store

Values = Mapping[str, Mapping[str, str | None]]
"""By column and then by cell name."""

VERSION = "table_version"
"""The column of an exported table that says what the store's table was at the time."""
READER = "table_reader"
"""In a frame's `attrs`, what a path is to a file: it tells this frame from anyone else's."""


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
