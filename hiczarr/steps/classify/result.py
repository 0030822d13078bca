"""What `classify` returns: its run, read on demand."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from hiczarr.dataset.cells import Cells, cluster_columns
from hiczarr.dataset.labelling import Labelling
from hiczarr.schema.classify import ClassifyParameters
from hiczarr.schema.evaluation import Evaluation
from hiczarr.text import listed

_LEAST_CELLS = 5
_OVERLAP_OF_CHANCE = 0.25


class Classification(Labelling):
    """A stored model. Its predictions for labelled cells are out of fold."""

    @cached_property
    def parameters(self) -> ClassifyParameters:
        return self.run.parameters(ClassifyParameters)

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

    @cached_property
    def _cells(self) -> Cells:
        return Cells.of(self.store, self.run)

    def _coincidences(self) -> Iterator[str]:
        cells, label, classes = self._cells, self.parameters.label, self.card.classes
        if not self.names or label not in cells.columns:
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


def confounded_classes(labels: np.ndarray, batches: np.ndarray) -> list[int]:
    """The classes whose cells come from other batches than the remaining cells do.

    Both arguments are numbers from 0. Small batches set classes apart by chance, so a class's
    overlap with the rest is measured against its overlap once the labels are shuffled.
    """
    sizes = np.bincount(labels)
    if len(np.unique(batches)) > len(labels) / 3:  # A name or a measure, not a batch.
        return []
    rng = np.random.default_rng(0)
    chance = np.mean([_overlaps(rng.permutation(labels), batches) for _ in range(3)], axis=0)
    apart = _overlaps(labels, batches) < _OVERLAP_OF_CHANCE * chance
    return np.flatnonzero(apart & (np.minimum(sizes, len(labels) - sizes) >= _LEAST_CELLS)).tolist()


def _overlaps(labels: np.ndarray, batches: np.ndarray) -> np.ndarray:
    """For each class: 1 if it spreads over batches as other cells do, 0 if it shares none."""
    own = np.zeros((labels.max() + 1, batches.max() + 1))
    np.add.at(own, (labels, batches), 1)
    shares = [x / np.maximum(x.sum(axis=1, keepdims=True), 1) for x in (own, own.sum(axis=0) - own)]
    return np.minimum(*shares).sum(axis=1)
