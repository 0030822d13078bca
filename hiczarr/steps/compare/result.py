"""A stored comparison, as users and other steps read it."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from hiczarr.formats.tsv import write_tsv
from hiczarr.schema.compare import CompareParameters, Findings, Point, Row
from hiczarr.schema.evaluation import METRIC_TITLES
from hiczarr.schema.methods import MODELS
from hiczarr.schema.store import Run
from hiczarr.store.store import Store

if TYPE_CHECKING:
    from pandas import DataFrame


_TIMED = ("impute", "embed", "classify", "cluster")


@dataclass(frozen=True)
class Comparison:
    store: Store
    run: Run
    parameters: CompareParameters

    @classmethod
    def of(cls, store: Store, run: Run) -> Self:
        return cls(store, run, run.parameters(CompareParameters))

    @cached_property
    def findings(self) -> Findings:
        return self.store.read(self.run).document(Findings)

    @cached_property
    def seconds(self) -> dict[str, float | None]:
        """What each method took from the ingested cells, when its runs were first made.

        A step that several methods share counts in each. None if a run is no longer here.
        """
        return {row.method: self._seconds(row.run) for row in self.findings.rows}

    @cached_property
    def table(self) -> DataFrame:
        """A row for each method, then one for each point of each study."""
        import pandas as pd

        return pd.DataFrame(self._columns())

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write `table` to a file."""
        write_tsv(path, self._columns())

    def __repr__(self) -> str:
        return f"Comparison(run={self.run.id!r}, label={self.parameters.label!r})"

    def _repr_html_(self) -> str:
        shown = self.table[["study", "method", "learning", "setting", *METRIC_TITLES]]
        return str(shown.to_html(index=False, float_format="{:.3f}".format, na_rep=""))

    def _seconds(self, run_id: str) -> float | None:
        entries = [record.entry for record in self.store.lineage([run_id])]
        runs = [entry for entry in entries if isinstance(entry, Run) and entry.step in _TIMED]
        if not self.store.find(run_id):
            return None
        return round(sum(run.seconds or 0 for run in runs), 3)

    def _columns(self) -> dict[str, list[Any]]:
        lines = list(self._lines())
        return {name: [line[name] for line in lines] for name in lines[0]}

    def _lines(self) -> Iterator[dict[str, Any]]:
        for row in self.findings.rows:
            timed = {"seconds": self.seconds[row.method], "run": row.run}
            yield self._line("methods", row, row.pipeline) | timed
        for study in self.findings.studies:
            for point in study.points:
                yield self._line(study.name, point, point.setting) | {"seconds": None, "run": None}

    def _line(self, study: str, scored: Row | Point, setting: str) -> dict[str, Any]:
        held_out = scored.supervised and not (
            self.parameters.embed_together and MODELS[scored.method].embeds
        )
        line: dict[str, Any] = {
            "study": study,
            "method": scored.method,
            "learning": "supervised" if scored.supervised else "unsupervised",
            "protocol": "refitted in each fold" if held_out else "all cells embedded together",
            "setting": setting,
        }
        for name in METRIC_TITLES:
            estimate = getattr(scored.metrics, name)
            for part, suffix in (("value", ""), ("low", "_low"), ("high", "_high")):
                line[name + suffix] = getattr(estimate, part, None)
        return line
