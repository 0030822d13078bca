"""What `cluster` refuses before it computes anything."""

import logging

import numpy as np

from hiczarr.errors import InputError
from hiczarr.schema.cells import TableParameters
from hiczarr.schema.cluster import ClusterParameters
from hiczarr.steps.cells import COMPUTED, Cells
from hiczarr.store.store import Store
from hiczarr.text import listed

_LEAST_CELLS = 4
_COLUMNS = ("cluster", "cluster_hiczarr")

logger = logging.getLogger(__name__)


def require_cells(count: int, parameters: ClusterParameters) -> None:
    if count < _LEAST_CELLS:
        raise InputError(
            f"Clustering needs {_LEAST_CELLS} cells or more, and has {count}. `hiczarr qc` shows "
            "which cells pass quality control, and changes the rules."
        )
    count = min(count, parameters.most_cells)
    if (parameters.clusters or 0) > count:
        raise InputError(
            f"--clusters {parameters.clusters} is more than the {count:,} cells to cluster."
        )


def require_batches(cells: Cells, parameters: ClusterParameters) -> None:
    for name in parameters.batch:
        if name == parameters.label:
            raise InputError(f"--batch {name} would remove the very groups that --label scores.")
        groups = {value: rows[cells.passed[rows]] for value, rows in cells.groups(name).items()}
        if blank := [cells.names[row] for row in groups.get(None, ())]:
            raise InputError(
                f"--batch {name}: {len(blank):,} cells have no value in that column "
                f"({listed(blank, 3)}). Fill it in with `hiczarr cells --cells`."
            )
        values = np.count_nonzero([len(rows) for rows in groups.values()])
        if not 2 <= values <= cells.passed.sum() / 2:
            raise InputError(
                f"--batch {name}: a correction needs two batches or more, of several cells each, "
                f"and the column has {values:,} in {cells.passed.sum():,} cells."
            )


def cluster_columns(store: Store) -> set[str]:
    """The columns that hold clusters, and no value of a user's."""
    ours: dict[str, bool] = {}
    for run in store.runs("table"):
        change = run.parameters(TableParameters)
        for name in change.removed:
            ours.pop(name, None)
        made = change.source == ClusterParameters.step and "values" in run.recipe.inputs
        ours |= dict.fromkeys(change.columns, made)
    return {name for name, made in ours.items() if made}


def free_column(store: Store, cells: Cells, asked: str | None) -> str:
    """The column to put clusters in. A user's own column is never replaced."""
    taken = {*cells.columns, *COMPUTED} - cluster_columns(store)
    names = _COLUMNS if asked is None else (asked.strip(),)
    free = [name for name in names if name and name not in taken]
    if not free:
        raise InputError(
            f"The clusters cannot go in the column {names[0]!r}, which "
            f"{'holds other values' if names[0] else 'has no name'}. Name a new one with --column."
        )
    if free[0] != names[0]:
        logger.info("The column %r is your own, so the clusters go in %r.", names[0], free[0])
    return free[0]
