"""What `classify` returns: its run, read on demand."""

from __future__ import annotations

import re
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
_WHOLE_TYPES = 0.95
_BATCH_WORDS = re.compile(
    r"batch|plate|librar|sample|replicate|experiment|donor|patient|individual|animal|protocol"
    r"|flowcell|\b(lib|lane|run|rep|exp|pool|chip|kit|lab|site|date|day|study|dataset|source)\b"
)
_LABEL_WORDS = re.compile(r"type|label|class|cluster|lineage|annot|phase|\bline\b")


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
            if not both.any() or (name and is_annotation(name, labels[both], batches[both])):
                continue
            apart = confounded_classes(labels[both], batches[both])
            if apart and not (name is None and apart in said):
                said.append(apart)
                every = len(apart) == len(classes)
                which = "every type" if every else listed([classes[k] for k in apart])
                yield f"{f'column {name!r}' if name else 'the ingest batches'} for {which}"

    def _possible_batches(self) -> Iterator[tuple[str | None, Sequence[np.ndarray | slice]]]:
        """The rows of each value of every other column, and last those of each ingest."""
        skipped = {self.parameters.label, self.parameters.sublabel, *cluster_columns(self.store)}
        for column in self._cells.columns:
            if column not in skipped:
                groups = self._cells.groups(column)
                yield column, [rows for value, rows in groups.items() if value is not None]
        yield None, [batch.rows for batch in self._cells.batches]


def is_annotation(column: str, labels: np.ndarray, values: np.ndarray) -> bool:
    """Whether a column is another level of label, such as a lineage, and so no batch.

    A plate for each lineage would hold the same values, so a column's name is heeded first. With
    a name that says nothing, it is an annotation if it puts whole types into fewer groups.
    """
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W\d_]+", " ", column).lower()
    if _BATCH_WORDS.search(words):
        return False
    if _LABEL_WORDS.search(words):
        return True
    table = _crossed(labels, values)
    fewer = table.any(axis=0).sum() < table.any(axis=1).sum()
    return bool(fewer and table.max(axis=1).sum() >= _WHOLE_TYPES * len(labels))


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
    table = _crossed(labels, batches)
    rest = table.sum(axis=0) - table
    shares = [x / np.maximum(x.sum(axis=1, keepdims=True), 1) for x in (table, rest)]
    return np.minimum(*shares).sum(axis=1)


def _crossed(labels: np.ndarray, values: np.ndarray) -> np.ndarray:
    table = np.zeros((labels.max() + 1, values.max() + 1))
    np.add.at(table, (labels, values), 1)
    return table
