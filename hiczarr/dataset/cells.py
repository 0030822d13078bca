"""A store's cells: their names, measures and columns, and which pass quality control."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from hiczarr.errors import InputError
from hiczarr.schema.cells import PRESETS, Rules, TableChange
from hiczarr.schema.ingest import BatchCells
from hiczarr.schema.store import Run, Uses, digest_of
from hiczarr.store.store import Store

if TYPE_CHECKING:
    from pandas import DataFrame


MEASURES = ("contacts", "cis_share", "short_range_share", "empty_chromosomes")
COMPUTED = ("cell", *MEASURES, "passed_qc", "qc_failure")
"""The columns that hiczarr works out itself. The cell table cannot have them."""


@dataclass(frozen=True)
class Batch:
    """One ingest, and where its cells stand among all the store's."""

    run: Run
    rows: slice
    cells: BatchCells


@dataclass(frozen=True, eq=False, repr=False)
class Cells:
    """Every cell in log order, which is the order of the rows of every stored array."""

    batches: tuple[Batch, ...]
    rules: Rules
    _store: Store
    _changes: tuple[Run, ...]

    @classmethod
    def of(cls, store: Store) -> Self:
        batches, start = [], 0
        for run in store.runs("ingest"):
            own = store.read(run).document(BatchCells)
            batches.append(Batch(run, slice(start, start + len(own.names)), own))
            start += len(own.names)
        return cls(tuple(batches), rules_in_force(store), store, tuple(store.runs("table")))

    def __len__(self) -> int:
        return len(self.names)

    def required(self) -> Self:
        """These cells, for a step that can do nothing without any."""
        if not self.names:
            raise InputError(f"{self._store.location} holds no cells. `hiczarr ingest` adds them.")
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

    def column(self, name: str) -> list[str | None]:
        """A column of the cell table. A cell with no value has None."""
        if name not in self._table:
            raise InputError(self._no_column(name))
        return list(map(self._table[name].get, self.names))

    def groups(self, name: str) -> dict[str | None, np.ndarray]:
        """The rows that have each value of a column, by value, with None last."""
        return group_rows(self.column(name))

    def uses(self, columns: Iterable[str] = (), qc: bool = True) -> Uses:
        """What a run depends on if it reads these columns and, with `qc`, the verdicts."""
        return Uses(
            batches=tuple(batch.run.id for batch in self.batches),
            qc=digest_of(self.passed.tolist()) if qc else None,
            columns={name: digest_of(self.column(name)) for name in columns},
        )

    def outdated(self, uses: Uses) -> list[str]:
        """What has changed since a run used the cells; nothing if it is up to date."""
        then = self.batches[: len(uses.batches)]
        if tuple(batch.run.id for batch in then) != uses.batches:
            return ["the cells have changed"]
        count = then[-1].rows.stop if then else 0
        changes = [f"{len(self) - count:,} cells were added"] if len(self) > count else []
        if uses.qc is not None and uses.qc != digest_of(self.passed[:count].tolist()):
            changes.append("other cells pass quality control")
        for name, digest in uses.columns.items():
            if name not in self._table:
                changes.append(f"column {name!r} was removed")
            elif digest != digest_of(self.column(name)[:count]):
                changes.append(f"column {name!r} has changed")
        return changes

    def frame(self) -> DataFrame:
        """A row for each cell: `cell`, the table's columns, the measures and the verdict."""
        import pandas as pd

        columns: dict[str, Any] = {"cell": self.names}
        columns |= {name: self.column(name) for name in self.columns}
        columns |= {measure: getattr(self, measure) for measure in MEASURES}
        return pd.DataFrame(columns | {"passed_qc": self.passed, "qc_failure": self.failures})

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
        if not self.columns:
            return (
                f"There is no column {name!r}: {self._store.location} has no cell table. "
                "Add one with `hiczarr cells STORE --cells TABLE`."
            )
        folded = {column.casefold(): column for column in self.columns}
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


class Changes:
    """What has changed since each run. Runs that used the same cells are judged once."""

    def __init__(self, cells: Cells) -> None:
        self._cells = cells
        self._judged: dict[str, tuple[str, ...]] = {}

    def since(self, run: Run) -> tuple[str, ...]:
        uses = run.recipe.uses
        if uses is None or not self._cells.batches:  # A model copied alone has no cells to follow.
            return ()
        key = uses.model_dump_json()
        if key not in self._judged:
            self._judged[key] = tuple(self._cells.outdated(uses))
        return self._judged[key]
