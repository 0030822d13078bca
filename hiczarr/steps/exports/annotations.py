"""What is known about each cell: the cell table, and the newest predictions beside it."""

import logging

import numpy as np
import pandas as pd

from hiczarr.errors import InputError
from hiczarr.schema.store import Run
from hiczarr.steps.cells import Cells, group_rows
from hiczarr.steps.models.results import Classification, Labelling, Prediction
from hiczarr.store.store import Store

logger = logging.getLogger(__name__)

_LABELLINGS: dict[str, type[Labelling]] = {"classify": Classification, "predict": Prediction}
_PREDICTED = ("predicted", "best")


def labelling(store: Store, cells: Cells, name: str | None) -> Labelling | None:
    """The `classify` or `predict` run that is named, or else the newest."""
    if name:
        run = store.resolve(name)
        if run.step not in _LABELLINGS:
            raise InputError(f"{name!r} is a run of {run.step}; name one of classify or predict.")
    else:
        latest = [run for run in map(store.latest, _LABELLINGS) if run]
        if not latest:
            return None
        run = max(latest, key=lambda run: (not run.aside, store.runs().index(run)))
    logger.info("Taking predictions from %s, run %s.", run.recipe.title, run.id)
    warn_if_outdated(run, cells)
    return _LABELLINGS[run.step].of(store, run)


def warn_if_outdated(run: Run, cells: Cells) -> None:
    if run.recipe.uses and (changes := cells.outdated(run.recipe.uses)):
        logger.warning(
            "Run %s is outdated: %s. Repeat `hiczarr %s` and export again.",
            *(run.id, " and ".join(changes), run.step),
        )


def annotated(cells: Cells, labels: Labelling | None) -> pd.DataFrame:
    """`Cells.frame` and the predictions, which are blank for cells that came after them."""
    frame = cells.frame()
    if labels is None:
        return frame
    return frame.join(labels.predictions.drop(columns="cell"), lsuffix="_table")


def groups_by(
    store: Store, cells: Cells, column: str, predictions: str | None
) -> dict[str | None, np.ndarray]:
    """The rows with each value of a column of the cell table, or of `predicted` or `best`."""
    if column not in _PREDICTED or (column in cells.columns and not predictions):
        return cells.groups(column)
    labels = labelling(store, cells, predictions)
    if labels is None:
        raise InputError(f"--by {column} needs predictions: run `hiczarr classify` or `predict`.")
    return group_rows(value or None for value in labels.predictions[column])
