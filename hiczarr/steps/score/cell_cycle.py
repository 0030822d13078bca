"""The result of `score --kind cycle`, and its columns in the cell table."""

from __future__ import annotations

import logging
import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from hiczarr.dataset.batches import batches_of, scope_of
from hiczarr.dataset.cells import Cells, step_columns
from hiczarr.errors import InputError
from hiczarr.execution.job import Job
from hiczarr.genome import spaced_size
from hiczarr.schema.score import ScoreParameters
from hiczarr.schema.store import Run
from hiczarr.steps.score import cycle
from hiczarr.steps.score.result import Scores
from hiczarr.store.store import Store
from hiczarr.text import counted

if TYPE_CHECKING:
    from pandas import DataFrame

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class CellCycle:
    """Each cell's stage in the cell cycle."""

    scores: Scores = field(repr=False)
    passed: np.ndarray = field(repr=False)
    """Only cells that pass quality control are ordered."""

    @property
    def run(self) -> Run:
        return self.scores.run

    def frame(self) -> DataFrame:
        """`cell`, `phase`, `cycle_order`, the two shares and any `replication_score`, by name."""
        return self._frame.copy()

    def write(self, path: str | os.PathLike[str]) -> None:
        from hiczarr.formats.tsv import write_tsv

        write_tsv(path, self._frame.astype(object).where(self._frame.notna(), None))

    @property
    def counts(self) -> dict[str, int]:
        """The number of cells in each phase."""
        return {phase: int((self._frame["phase"] == phase).sum()) for phase in cycle.PHASES}

    @cached_property
    def _frame(self) -> DataFrame:
        import pandas as pd

        measures, names = self.scores.observed(), self.scores.names
        near, mitotic, _, replication = measures.T
        order = cycle.order(np.where(self.passed[:, None], measures, np.nan))
        columns = {
            "cell": names,
            "phase": cycle.phases(near, mitotic),
            "cycle_order": pd.array(order, "Int64"),
            "near_share": near,
            "mitotic_share": mitotic,
        }
        timed = self.scores.annotation.track is not None
        return pd.DataFrame(columns | ({"replication_score": replication} if timed else {}), names)


def check_precision(store: Store, timed: bool) -> None:
    """Say which cells have no exact distances, and refuse if nothing at all can be measured."""
    precision = cycle.Distances.of(store, batches_of(store)).precision
    coarse = precision > cycle.COARSEST
    if (binned := (precision > 1) & ~coarse).any():
        logger.warning(
            "The distances of %s come from bins of up to %s, so a cell near the edge of a phase "
            "may get its neighbour.",
            *(counted(int(binned.sum()), "cell"), spaced_size(int(precision[binned].max()))),
        )
    if not coarse.any():
        return
    problem = (
        f"No phase can be given to {counted(int(coarse.sum()), 'cell')}: their contacts are known "
        f"only to bins of {spaced_size(int(precision[coarse].min()))}, and the phases need read "
        f"positions or bins of at most {spaced_size(cycle.COARSEST)}. Ingest their read pairs into "
        "a new store, at any resolution."
    )
    if coarse.all() and not timed:
        raise InputError(f"{problem} With --track, these bins still give a replication score.")
    logger.warning("%s", problem)


def record_cycle(job: Job, cells: Cells, scores: Scores, out: Path | None) -> CellCycle:
    """Put the result in the cell table, without replacing any column of the user's."""
    from hiczarr.dataset.edits import record_values

    result = CellCycle(scores, cells.passed)
    taken = set(cells.columns) - step_columns(job.store, ScoreParameters.step)
    values = {}
    # A subset's ranks would not fit in with those of the other cells.
    frame = result.frame().drop(columns=["cell", *["cycle_order"] * bool(scope_of(job.store))])
    for name, column in frame.dropna(axis=1, how="all").items():
        heading = str(name)
        while heading in taken:
            heading += "_scored"
        if heading != name:
            logger.info("The cell table has its own %r, so this one is %r.", name, heading)
        text = column.dropna().map("{:.4f}".format if column.dtype.kind == "f" else str)
        values[heading] = dict.fromkeys(cells.names) | text.to_dict()
    if job.store.location.writable:
        record_values(job, values, source=scores.run)
    if out:
        result.write(out)
    return result
