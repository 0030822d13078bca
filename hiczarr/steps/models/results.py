"""What `classify` and `predict` return: their runs, read on demand."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from hiczarr.classifiers.answers import Answers, Reason
from hiczarr.classifiers.confounding import confounded_classes
from hiczarr.errors import InputError
from hiczarr.formats.tsv import write_tsv
from hiczarr.schema.classify import (
    UNKNOWN,
    ClassifyParameters,
    ModelCard,
    PredictParameters,
    Reference,
)
from hiczarr.schema.evaluation import Evaluation, Tally
from hiczarr.schema.store import Run
from hiczarr.steps.cells import Cells
from hiczarr.steps.clustering.checks import cluster_columns
from hiczarr.store.draft import Draft
from hiczarr.store.store import Store
from hiczarr.text import listed

if TYPE_CHECKING:
    from pandas import DataFrame


def write_answers(draft: Draft, answers: Answers) -> None:
    draft.write_arrays("predictions", vars(answers))


@dataclass(frozen=True)
class Labelling(ABC):
    """A run with an answer for every cell that its store had at the time."""

    store: Store = field(repr=False)
    run: Run

    @classmethod
    def of(cls, store: Store, run: Run) -> Self:
        return cls(store, run)

    @property
    @abstractmethod
    def card(self) -> ModelCard:
        """The model's classes, genome, resolution and calibration."""

    @property
    @abstractmethod
    def min_probability(self) -> float:
        """A cell whose best type is less likely is `unknown`."""

    @cached_property
    def answers(self) -> Answers:
        return Answers(**self.store.read(self.run).arrays("predictions"))

    @cached_property
    def predictions(self) -> DataFrame:
        """`cell`, `predicted`, `best`, `probability`, `reason`, then `p_<type>` for each type."""
        import pandas as pd

        return pd.DataFrame(self._columns())

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write `predictions` as a table."""
        write_tsv(path, self._columns())

    @cached_property
    def _cells(self) -> Cells:
        return Cells.of(self.store)

    @property
    def _has_its_cells(self) -> bool:
        used = self.run.recipe.uses.batches if self.run.recipe.uses else ()
        return tuple(batch.run.id for batch in self._cells.batches[: len(used)]) == used

    def _columns(self) -> dict[str, Any]:
        if not self._has_its_cells:
            raise InputError(
                f"{self.store.location} holds a copy of run {self.run.id} without its cells, so "
                "its predictions have no names. The store that it was copied from has them."
            )
        answers, classes = self.answers, self.card.classes
        best = np.array([*classes, ""], object)[answers.best]
        return {
            "cell": self._cells.names[: len(best)],
            "predicted": np.where(answers.reasons, UNKNOWN, best),
            "best": best,
            "probability": answers.probability,
            "reason": np.array([reason.text for reason in Reason], object)[answers.reasons],
            **{f"p_{name}": answers.probabilities[:, k] for k, name in enumerate(classes)},
        }

    def __repr__(self) -> str:
        facts = "".join(f", {name}={value!r}" for name, value in self.run.summary.items())
        return f"{type(self).__name__}(run={self.run.id!r}{facts})"


class Classification(Labelling):
    """A stored model. Its predictions for labelled cells are out of fold."""

    @cached_property
    def parameters(self) -> ClassifyParameters:
        return self.run.parameters(ClassifyParameters)

    @cached_property
    def card(self) -> ModelCard:
        return self.store.read(self.run).document(ModelCard)

    @property
    def min_probability(self) -> float:
        return self.parameters.min_probability

    @cached_property
    def evaluation(self) -> Evaluation:
        return self.store.read(self.run).document(Evaluation)

    @cached_property
    def warnings(self) -> list[str]:
        """Why the scores may mislead. Batches are sought in today's cell table."""
        if not (found := list(self._coincidences())):
            return list(self.evaluation.notes)
        batches = (
            f"Labels coincide with {'; with '.join(found)}. If that is a technical batch, the "
            "model may have learnt it and not the type, and cross-validation within batches "
            "cannot tell."
        )
        return [batches, *self.evaluation.notes]

    def _coincidences(self) -> Iterator[str]:
        cells, label, classes = self._cells, self.parameters.label, self.card.classes
        if not self._has_its_cells or label not in cells.columns:
            return
        numbers = {name: number for number, name in enumerate(classes)}
        labels = np.array([numbers.get(name or "", -1) for name in cells.column(label)])
        labels[~cells.passed] = -1
        said: list[list[int]] = []
        for name, groups in self._possible_batches():
            batches = np.full(len(cells), -1)
            for number, rows in enumerate(groups):
                batches[rows] = number
            both = (labels >= 0) & (batches >= 0)
            apart = confounded_classes(labels[both], batches[both]) if both.any() else []
            if apart and not (name is None and apart in said):
                said.append(apart)
                which = (
                    "every type"
                    if len(apart) == len(classes)
                    else listed([classes[k] for k in apart])
                )
                yield f"{f'column {name!r}' if name else 'the ingest batches'} for {which}"

    def _possible_batches(self) -> Iterator[tuple[str | None, Sequence[np.ndarray | slice]]]:
        """The rows of each value of every other column, and last those of each ingest."""
        skipped = {self.parameters.label, *cluster_columns(self.store)}
        for column in self._cells.columns:
            if column not in skipped:
                groups = self._cells.groups(column)
                yield column, [rows for value, rows in groups.items() if value is not None]
        yield None, [batch.rows for batch in self._cells.batches]


class Prediction(Labelling):
    """Types given to a store's cells by another store's model."""

    @cached_property
    def reference(self) -> Reference:
        return self.store.read(self.run).document(Reference)

    @property
    def card(self) -> ModelCard:
        return self.reference.card

    @property
    def min_probability(self) -> float:
        return self.run.parameters(PredictParameters).min_probability

    @cached_property
    def tally(self) -> Tally:
        return self.store.read(self.run).document(Tally)
