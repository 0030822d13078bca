"""The types that a model gave to a store's cells, whichever step applied it."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from hiczarr.classifiers.predictions import Predictions, Reason, parent_numbers
from hiczarr.dataset.batches import batches_of, scope_of, whole
from hiczarr.errors import InputError
from hiczarr.formats.tsv import write_tsv
from hiczarr.schema.classify import UNKNOWN, ClassifyParameters, ModelCard
from hiczarr.schema.predict import Reference
from hiczarr.schema.store import Run
from hiczarr.store.draft import Draft
from hiczarr.store.store import Store

if TYPE_CHECKING:
    from pandas import DataFrame


PREDICTION_COLUMN = re.compile(r"(predicted|best)(_subtype)?|(subtype_)?probability|reason|p_.+")
"""The names of the columns that `Labelling.columns` gives beside `cell`."""
_LABELLINGS = ("classify", "predict")


def write_predictions(draft: Draft, predictions: Predictions) -> None:
    draft.write_arrays("predictions", {k: v for k, v in vars(predictions).items() if v is not None})


@dataclass(frozen=True)
class Labelling:
    """A run with a prediction for every cell that its store had at the time."""

    store: Store = field(repr=False)
    run: Run

    @classmethod
    def of(cls, store: Store, run: Run) -> Self:
        return cls(store, run)

    @cached_property
    def card(self) -> ModelCard:
        """The model's classes, genome, resolution and calibration."""
        data = self.store.read(self.run)
        if data.has(Reference.key):
            return data.document(Reference).card
        card, settings = data.document(ModelCard), self.run.parameters(ClassifyParameters).model
        # Version 2 of multiview recorded the cells that it was given, not those that it read.
        read = min(card.training_cells, getattr(settings, "max_cells", None) or card.training_cells)
        return card.model_copy(update={"training_cells": read})

    @property
    def min_probability(self) -> float:
        """A cell whose best type is less likely is `unknown`."""
        return float(str(self.run.recipe.parameters["min_probability"]))

    @cached_property
    def arrays(self) -> Predictions:
        data = self.store.read(self.run)
        if not data.has("predictions/reasons"):
            raise self._without_cells()
        return Predictions(**data.arrays("predictions"))

    @cached_property
    def predictions(self) -> DataFrame:
        """`cell`, `predicted`, `best`, `probability`, `reason`, then `p_<type>` for each type.

        With two levels of label, `predicted_subtype`, `best_subtype` and `subtype_probability`
        follow `reason`.
        """
        import pandas as pd

        return pd.DataFrame(self.columns(), self.names)

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write `predictions` as a table."""
        write_tsv(path, self.columns())

    @cached_property
    def names(self) -> list[str]:
        """The cells that it labelled. Empty in a copy that left them behind."""
        batches = batches_of(self.store, self.run.recipe.uses)
        return [name for batch in batches for name in batch.cells.names]

    def columns(self) -> dict[str, Any]:
        if not self.names:
            raise self._without_cells()
        found, classes = self.arrays, self.card.classes
        best = np.array([*classes, ""], object)[found.best]
        return {
            "cell": self.names,
            "predicted": np.where(found.reasons, UNKNOWN, best),
            "best": best,
            "probability": found.probability,
            "reason": np.array([reason.text for reason in Reason], object)[found.reasons],
            **(self._subtype_columns() if self.card.subtypes else {}),
            **{f"p_{name}": found.probabilities[:, k] for k, name in enumerate(classes)},
        }

    def _subtype_columns(self) -> dict[str, np.ndarray]:
        """A cell's subtype is always one of its `best` type, and is `unknown` if that is."""
        found, subtypes = self.arrays, self.card.subtypes
        numbers, probability = found.best_subtypes(parent_numbers(self.card.classes, subtypes))
        best = np.array([*(subtype.name for subtype in subtypes), ""], object)[numbers]
        sure = (found.reasons == Reason.NONE) & (probability >= self.min_probability)
        return {
            "predicted_subtype": np.where(sure, best, UNKNOWN),
            "best_subtype": best,
            "subtype_probability": probability,
        }

    def _without_cells(self) -> InputError:
        return InputError(
            f"{self.store.location} holds a copy of run {self.run.id} without its cells, so it "
            "has no predictions to show. The store that it was copied from has them."
        )

    def __repr__(self) -> str:
        facts = "".join(f", {name}={value!r}" for name, value in self.run.summary.items())
        return f"{type(self).__name__}(run={self.run.id!r}{facts})"


def chosen_labelling(store: Store, name: str | None) -> Labelling | None:
    """The `classify` or `predict` run that is named, or else the newest."""
    if name:
        run = store.resolve(name)
        if run.step not in _LABELLINGS:
            raise InputError(f"{name!r} is a run of {run.step}; name one of classify or predict.")
    elif latest := [run for run in map(store.latest, _LABELLINGS) if run]:
        run = max(latest, key=lambda run: (not run.auxiliary, store.runs().index(run)))
    else:  # A subset with no predictions of its own has those of the whole store.
        return chosen_labelling(whole(store), None) if scope_of(store) else None
    return Labelling(store, run)
