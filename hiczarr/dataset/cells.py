"""A store's cells: their names, measures and columns, and which pass quality control."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from hiczarr.dataset.batches import (
    Batch,
    aligned,
    batches_of,
    no_cells,
    rows_among,
    scope_of,
    subset_of,
    viewed,
    whole,
)
from hiczarr.dataset.conditions import Condition
from hiczarr.dataset.labelling import PREDICTION_COLUMN, chosen_labelling
from hiczarr.errors import InputError
from hiczarr.schema.cells import PRESETS, Exclusions, Rules, TableChange, TableParameters
from hiczarr.schema.cluster import ClusterParameters
from hiczarr.schema.store import Run, Uses, digest_of
from hiczarr.store.store import Store
from hiczarr.text import counted

if TYPE_CHECKING:
    from pandas import DataFrame


MEASURES = ("contacts", "cis_share", "short_range_share", "empty_chromosomes")
COMPUTED = ("cell", *MEASURES, "passed_qc", "qc_failure")
"""The columns that hiczarr works out itself. The cell table cannot have them."""
INGEST = "ingest"
"""The column that numbers each cell's batch."""

REMOVED = "(removed)"
"""What a copy's records have in place of a column that it leaves out."""

_ATTRIBUTES = {"cell": "names", "passed_qc": "passed", "qc_failure": "failures"}
_NO_CIS = "no cis contact"


@dataclass(frozen=True, eq=False, repr=False)
class Cells:
    """Every cell in log order, which is the order of the rows of every stored array."""

    batches: tuple[Batch, ...]
    rules: Rules
    excluded: Mapping[str, str]
    """By name, why a cell was made to fail quality control."""
    _store: Store
    _changes: tuple[Run, ...]

    @classmethod
    def of(cls, store: Store, run: Run | None = None) -> Self:
        """The present cells of a store or a view; or those that a run of it has rows for."""
        uses = run.recipe.uses if run else None
        store = viewed(store, uses) if uses else store
        tables = tuple(store.runs("table"))
        return cls(batches_of(store, uses), rules_in_force(store), exclusions(store), store, tables)

    def __len__(self) -> int:
        return len(self.names)

    def required(self) -> Self:
        """These cells, for a step that can do nothing without any."""
        if not self.names:
            raise no_cells(self._store)
        return self

    @cached_property
    def names(self) -> list[str]:
        return [name for batch in self.batches for name in batch.cells.names]

    def rows_of(self, names: Iterable[str]) -> np.ndarray:
        rows = {unicodedata.normalize("NFC", name): row for row, name in enumerate(self.names)}
        try:
            return np.array([rows[unicodedata.normalize("NFC", name)] for name in names], np.intp)
        except KeyError as error:
            raise InputError(
                f"There is no cell {error.args[0]!r}; `hiczarr cells` lists them."
            ) from None

    @cached_property
    def contacts(self) -> np.ndarray:
        return self._counts("contacts")

    @cached_property
    def cis(self) -> np.ndarray:
        return self._counts("cis")

    @cached_property
    def short_range(self) -> np.ndarray:
        return self._counts("short_range")

    @property
    def cis_share(self) -> np.ndarray:
        return self.cis / np.maximum(self.contacts, 1)

    @property
    def short_range_share(self) -> np.ndarray:
        """Of the cis contacts."""
        return self.short_range / np.maximum(self.cis, 1)

    @cached_property
    def empty_chromosomes(self) -> np.ndarray:
        """How many a cell has no contact on. Y, M and those that no cell has do not count."""
        genome = self._store.genome
        empty = [own for batch in self.batches for own in batch.cells.empty]
        featured = set(genome.featured)
        counted = {i for i, chromosome in enumerate(genome.chromosomes) if chromosome in featured}
        unseen = counted.intersection(*empty)
        counted -= unseen
        return np.array([len(counted.intersection(own)) for own in empty], np.int64)

    @cached_property
    def broken_rules(self) -> dict[str, np.ndarray]:
        """For each rule in force, in words, which cells break it."""
        broken = {}
        for rule, limit in self.rules.model_dump(exclude_none=True).items():
            bound, _, measure = rule.partition("_")
            values = getattr(self, measure)
            broken[Rules.breach(rule, limit)] = values < limit if bound == "min" else values > limit
        # No method can use such a cell. Only with no rules at all does it pass.
        if broken and (useless := (self.cis == 0) & ~np.any([*broken.values()], axis=0)).any():
            broken[_NO_CIS] = useless
        for reason in dict.fromkeys(self.excluded.values()):
            cells = np.array([self.excluded.get(name) == reason for name in self.names], bool)
            broken |= {f"excluded: {reason}": cells} if cells.any() else {}
        return broken

    @cached_property
    def failures(self) -> list[str]:
        """Why each cell failed quality control; empty for one that passed."""
        reasons = [""] * len(self)
        for rule, broken in self.broken_rules.items():
            for row in np.flatnonzero(broken):
                reasons[row] += f"; {rule}" if reasons[row] else rule
        return reasons

    @cached_property
    def passed(self) -> np.ndarray:
        return np.array([not reason for reason in self.failures], bool)

    @property
    def columns(self) -> list[str]:
        return list(self._table)

    @property
    def dropped(self) -> set[str]:
        """The columns that were removed, and not brought back."""
        changes = (run.parameters(TableParameters) for run in self._changes)
        return {name for change in changes for name in change.removed} - set(self.columns)

    @property
    def vocabulary(self) -> list[str]:
        """Every name that `column` takes."""
        return list(dict.fromkeys([*self.columns, *COMPUTED, INGEST, *self._predictions]))

    def column(self, name: str) -> list[str | None]:
        """A column of the cell table, or else one that hiczarr works out, as text or None."""
        if name in self._table:
            return list(map(self._table[name].get, self.names))
        if name == INGEST:
            return [str(batch.number) for batch in self.batches for _ in batch.cells.names]
        if name not in COMPUTED and name not in self._predictions:
            raise InputError(self._no_column(name))
        values = self._computed(name) if name in COMPUTED else self._predictions[name]
        return [str(value) if value == value and value != "" else None for value in values]

    def meeting(self, conditions: Iterable[str]) -> np.ndarray:
        """Which cells meet every condition."""
        mask = np.ones(len(self), bool)
        for condition in filter(None, map(Condition.parse, conditions)):
            name = condition.column
            numeric = (
                name in (*MEASURES, "probability", "subtype_probability")
                and name not in self._table
            )
            nested = name in clustered_columns(self._store)
            mask &= condition.holds(self.column(name), numeric=numeric, nested=nested)
        return mask

    def aligned(self, values: np.ndarray, run: Run, fill: Any = np.nan) -> np.ndarray:
        """A run's array with a row for each of these cells, and `fill` for those that it lacks."""
        rows = rows_among(self.batches, batches_of(self._store, run.recipe.uses))
        return aligned(values, rows, fill)

    def groups(self, name: str) -> dict[str | None, np.ndarray]:
        """The rows that have each value of a column, by value, with None last."""
        return group_rows(self.column(name))

    def uses(self, columns: Iterable[str] = (), qc: bool = True) -> Uses:
        """What a run depends on if it reads these columns and, with `qc`, which cells pass."""
        scope = scope_of(self._store)
        return Uses(
            batches=tuple(batch.run.id for batch in self.batches),
            qc=digest_of(self.passed.tolist()) if qc else None,
            columns={name: digest_of(self.column(name)) for name in columns},
            subset=scope.subset if scope else None,
        )

    def outdated(self, uses: Uses) -> list[str]:
        """How these cells differ from those that a run used; nothing if it is up to date."""
        then = batches_of(self._store, uses)
        if len(then) < len(uses.batches):
            return ["the cells have changed"]
        rows = rows_among(then, self.batches)
        gone, added = int((rows < 0).sum()), len(self) - len(rows)
        if (gone or added) and (uses.subset or scope_of(self._store)):
            return ["other cells are chosen"]
        changes = [f"{_cells_were(added)} added"] * bool(added)
        if gone:
            return [*changes, f"{_cells_were(gone)} replaced"]
        if uses.qc is not None and uses.qc != digest_of(self.passed[rows].tolist()):
            changes.append("other cells pass quality control")
        for name, digest in uses.columns.items():
            if name == REMOVED:
                continue
            if name not in self._table and name not in self.vocabulary:
                changes.append(f"column {name!r} was removed")
            elif digest != digest_of(np.array(self.column(name), object)[rows].tolist()):
                changes.append(f"column {name!r} has changed")
        return changes

    def frame(self) -> DataFrame:
        """A row for each cell, by name: `cell`, the table's columns, and quality control."""
        import pandas as pd

        columns: dict[str, Any] = {"cell": self.names}
        columns |= {name: self.column(name) for name in self.columns}
        return pd.DataFrame(columns | {name: self._computed(name) for name in COMPUTED}, self.names)

    def _computed(self, name: str) -> Any:
        return getattr(self, _ATTRIBUTES.get(name, name))

    @cached_property
    def _predictions(self) -> dict[str, np.ndarray]:
        labelling = chosen_labelling(self._store, None) if self.batches else None
        columns = labelling.columns() if labelling else {}
        return {
            name: self.aligned(np.asarray(values, object), labelling.run, "")
            for name, values in columns.items()
            if labelling
        }

    @cached_property
    def _table(self) -> dict[str, dict[str, str | None]]:
        table: dict[str, dict[str, str | None]] = {}
        for run in self._changes:
            change = self._store.read(run).document(TableChange)
            for name in change.removed:
                table.pop(name, None)
            for name, values in change.values.items():
                table.setdefault(name, {}).update(values)
        return table

    def _counts(self, field: str) -> np.ndarray:
        return np.array([n for b in self.batches for n in getattr(b.cells, field)], np.int64)

    def _no_column(self, name: str) -> str:
        if PREDICTION_COLUMN.fullmatch(name) and not self._predictions:
            return f"The column {name!r} needs predictions: run `hiczarr classify` or `predict`."
        if not self.columns:
            return (
                f"There is no column {name!r}: {self._store.location} has no cell table. "
                "Add one with `hiczarr cells STORE --cells TABLE`."
            )
        folded = {column.casefold(): column for column in self.vocabulary}
        close = get_close_matches(name.casefold(), folded, n=1)
        hint = f" Did you mean {folded[close[0]]!r}?" if close else ""
        listed = ", ".join(map(repr, self.columns))
        return f"The cell table has no column {name!r}; it has {listed}.{hint}"


def group_rows(values: Iterable[str | None]) -> dict[str | None, np.ndarray]:
    rows: dict[str | None, list[int]] = {}
    for row, value in enumerate(values):
        rows.setdefault(value, []).append(row)

    def order(value: str | None) -> tuple[bool, str]:
        """Digits sort as numbers, so that cluster 10 follows cluster 9."""
        return value is None, re.sub(r"\d+", lambda digits: digits[0].zfill(20), value or "")

    return {value: np.array(rows[value]) for value in sorted(rows, key=order)}


def rules_in_force(store: Store) -> Rules:
    runs = store.runs("qc")
    return runs[-1].parameters(Rules) if runs else Rules(**PRESETS["default"])


def exclusions(store: Store) -> dict[str, str]:
    newest = [store.read(run) for run in store.runs("qc")[-1:]]
    return (
        newest[0].document(Exclusions).reasons if newest and newest[0].has(Exclusions.key) else {}
    )


def cluster_columns(store: Store) -> set[str]:
    return step_columns(store, ClusterParameters.step)


def clustered_columns(store: Store) -> dict[str, bool]:
    """Those that `cluster` filled, corrected since or not; and whether it did so for all cells."""
    found: dict[str, bool] = {}
    for run in store.runs("table"):
        change = run.parameters(TableParameters)
        found = {name: everyone for name, everyone in found.items() if name not in change.removed}
        if change.source == ClusterParameters.step and "values" in run.recipe.inputs:
            made = store.find(run.recipe.inputs["values"][0])
            everyone = not (made and made.recipe.uses and made.recipe.uses.subset)
            found |= {name: everyone or found.get(name, False) for name in change.columns}
    return found


def fitted_columns(store: Store) -> set[str]:
    """Those whose values depend on the other cells, and so hold in no other store."""
    return cluster_columns(store) | step_columns(store, "score")


def step_columns(store: Store, step: str) -> set[str]:
    """The columns that hold the results of a step, and no value of a user's."""
    ours: dict[str, bool] = {}
    for run in store.runs("table"):
        change = run.parameters(TableParameters)
        for name in change.removed:
            ours.pop(name, None)
        made = change.source == step and "values" in run.recipe.inputs
        ours |= dict.fromkeys(change.columns, made)
    return {name for name, made in ours.items() if made}


def _cells_were(count: int) -> str:
    return f"{counted(count, 'cell')} {'was' if count == 1 else 'were'}"


class Changes:
    """What has changed since each run. Runs that used the same cells are judged once."""

    def __init__(self, cells: Cells) -> None:
        self._store = whole(cells._store)
        self._cells = Cells.of(self._store) if scope_of(cells._store) else cells
        self._judged: dict[str, tuple[str, ...]] = {}

    def since(self, run: Run) -> tuple[str, ...]:
        uses = run.recipe.uses
        if uses is None or not self._cells.batches:  # A model copied alone has no cells to follow.
            return ()
        key = uses.model_dump_json()
        if key not in self._judged:
            self._judged[key] = tuple(self._judge(uses))
        return self._judged[key]

    def _judge(self, uses: Uses) -> list[str]:
        cells = self._cells
        if uses.subset is None:
            return cells.outdated(uses)
        try:
            chosen = cells.meeting(uses.subset.where)
        except InputError:
            return ["its conditions no longer choose cells"]
        if not uses.subset.where:
            chosen = rows_among(cells.batches, batches_of(self._store, uses)) >= 0
        return Cells.of(viewed(self._store, subset_of(cells.batches, chosen))).outdated(uses)
