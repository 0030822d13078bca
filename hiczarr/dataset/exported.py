"""What an exported file says of its cells, and of how it was made."""

import json
import logging
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import pandas as pd

from hiczarr.dataset.cells import Cells, group_rows
from hiczarr.dataset.conditions import Condition
from hiczarr.dataset.labelling import Labelling, chosen_labelling
from hiczarr.dataset.naming import warn_if_outdated
from hiczarr.errors import InputError
from hiczarr.schema.store import Run
from hiczarr.store.store import Store
from hiczarr.version import __version__

_MOST_CLASSES = 100
_CYCLE_NUMBERS = ("cycle_order", "near_share", "mitotic_share", "replication_score")
_DROPPED = "(a dropped column)"

logger = logging.getLogger(__name__)


def exported_labelling(store: Store, cells: Cells, name: str | None) -> Labelling | None:
    """The predictions named, or the newest, unless those would give a dropped column away."""
    labels = chosen_labelling(store, name)
    if labels and not name and labels.run.step == "classify":
        learnt = map(labels.run.recipe.parameters.get, ("label", "sublabel"))
        if any(column in cells.dropped for column in map(str, learnt)):
            logger.info(
                "Leaving out the predictions of run %s, whose label column was dropped. "
                "--predictions %s includes them.",
                *(labels.run.id, labels.run.id),
            )
            return None
    return labels


def observations(cells: Cells, labels: Labelling | None) -> pd.DataFrame:
    """AnnData's `obs`: the cell table and the predictions, which are blank for later cells."""
    table = cells.frame()
    if labels:
        predictions = _predictions(cells, labels).drop(columns="cell")
        table = table.rename(columns={name: f"{name}_table" for name in predictions})
        table = table.join(predictions)
    return table.set_index("cell").apply(_typed)


def groups_by(
    store: Store, cells: Cells, column: str, predictions: str | None
) -> dict[str | None, np.ndarray]:
    """The rows with each value of a column of the cell table, or of the predictions."""
    predicted = column.startswith(("predicted", "best"))
    if not predicted or (column in cells.columns and not predictions):
        return cells.groups(column)
    labels = chosen_labelling(store, predictions)
    if labels is None:
        raise InputError(f"--by {column} needs predictions: run `hiczarr classify` or `predict`.")
    table = _predictions(cells, labels).reindex(cells.names, fill_value="")
    return group_rows(v or None for v in table[column]) if column in table else cells.groups(column)


def provenance(store: Store, cells: Cells, runs: Iterable[Run]) -> dict[str, object]:
    """AnnData's `uns["hiczarr"]`, with the records of all the runs behind the file as JSON.

    Commands stay out, since they hold local paths. So does all trace of a dropped column.
    """
    behind = [*(b.run for b in cells.batches), *store.runs("table"), *store.runs("qc")[-1:], *runs]
    kept = {"origin": {"time", "versions"}, "entry": {"id", "recipe", "summary"}}
    lineage = store.lineage(run.id for run in behind)
    records = [record.model_dump(mode="json", include=kept) for record in lineage]
    dropped = cells.dropped
    for record in records:
        _redact(record["entry"], dropped)
    return {
        "version": __version__,
        "genome": store.genome.name,
        "resolution": store.resolution,
        "log": json.dumps(records),
    }


def _redact(entry: dict[str, Any], dropped: Collection[str]) -> None:
    """Take these columns' names, values and checksums out of a run's record."""

    def hidden(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: hidden(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return list(map(hidden, value))
        return _DROPPED if value in dropped else value

    recipe = entry["recipe"]
    parameters, uses = hidden(recipe["parameters"]), recipe.get("uses") or {}
    if parameters != recipe["parameters"] or any(c in dropped for c in uses.get("columns", ())):
        entry["summary"] = {}
        if recipe["step"] == "table":
            recipe["digests"], parameters["source"] = {}, ""
    recipe["parameters"] = parameters
    for name in dropped:
        uses.get("columns", {}).pop(name, None)
    if subset := uses.get("subset"):
        conditions = filter(None, map(Condition.parse, subset["where"]))
        if any(condition.column in dropped for condition in conditions):
            uses["subset"] = _DROPPED


def _predictions(cells: Cells, labels: Labelling) -> pd.DataFrame:
    logger.info("Taking predictions from %s, run %s.", labels.run.recipe.title, labels.run.id)
    warn_if_outdated(labels.run, cells)
    return labels.predictions


def _typed(column: pd.Series) -> pd.Series:
    """Text as categories, unless it is a measure, or more distinct numbers than labels are."""
    if pd.api.types.is_numeric_dtype(column):
        return column
    values = column.astype(object).mask(column == "")
    numbers = pd.to_numeric(values, errors="coerce")
    measured = str(column.name).removesuffix("_scored") in _CYCLE_NUMBERS
    if values.nunique() == numbers.nunique() and (measured or values.nunique() > _MOST_CLASSES):
        return numbers
    categories = pd.Index(list(group_rows(values.dropna().unique())), dtype=object)
    return values.astype(pd.CategoricalDtype(categories))
