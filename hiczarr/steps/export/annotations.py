"""What is known about each cell: the cell table, and the newest predictions beside it."""

import logging

import numpy as np
import pandas as pd

from hiczarr.dataset.cells import Cells, group_rows
from hiczarr.dataset.labelling import Labelling, chosen_labelling
from hiczarr.dataset.naming import PREDICTED, warn_if_outdated
from hiczarr.errors import InputError
from hiczarr.store.store import Store

logger = logging.getLogger(__name__)


def _taken(cells: Cells, labels: Labelling) -> pd.DataFrame:
    """The predictions, with a note of whose they are."""
    logger.info("Taking predictions from %s, run %s.", labels.run.recipe.title, labels.run.id)
    warn_if_outdated(labels.run, cells)
    return labels.predictions


def annotated(cells: Cells, labels: Labelling | None) -> pd.DataFrame:
    """`Cells.frame` and the predictions, which are blank for cells that came after them."""
    frame = cells.frame()
    if labels is None:
        return frame
    answers = _taken(cells, labels).drop(columns="cell")
    return frame.rename(columns={name: f"{name}_table" for name in answers}).join(answers)


def groups_by(
    store: Store, cells: Cells, column: str, predictions: str | None
) -> dict[str | None, np.ndarray]:
    """The rows with each value of a column of the cell table, or of `predicted` or `best`."""
    if column not in (PREDICTED, "best") or (column in cells.columns and not predictions):
        return cells.groups(column)
    labels = chosen_labelling(store, predictions)
    if labels is None:
        raise InputError(f"--by {column} needs predictions: run `hiczarr classify` or `predict`.")
    return group_rows(
        value or None for value in _taken(cells, labels)[column].reindex(cells.names, fill_value="")
    )
