"""Which cells are fitted and scored, their classes, and the folds that hold them out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hiczarr.classifiers.folds import stratified_folds
from hiczarr.dataset.cells import Cells
from hiczarr.errors import InputError
from hiczarr.schema.classify import MAX_CLASSES, MAX_FOLDS, UNKNOWN, ClassifyParameters
from hiczarr.steps.classify.protocol import Split
from hiczarr.text import counted, listed

_LEAST_TRAINING_CELLS = 4


@dataclass(frozen=True)
class Plan:
    classes: list[str]
    labels: np.ndarray
    """Every cell's class number; -1 for one that is neither fitted nor scored."""
    folds: dict[str, Split]
    final: Split
    notes: list[str]


def plan_splits(cells: Cells, parameters: ClassifyParameters, missing: Sequence[int] = ()) -> Plan:
    """Refuse labels or folds that cannot be used. `missing` rows have no features."""
    classes, labels, notes = _labels(cells.required(), parameters.label, missing)
    scored = np.flatnonzero(labels >= 0)
    if (limit := parameters.training_cells) and limit < len(classes):
        raise InputError(
            f"--training-cells {limit} is fewer than the {len(classes)} types, and each needs one."
        )
    if parameters.folds_from is not None:
        held_out = _folds_of_column(cells, parameters.folds_from, labels >= 0)
    else:
        held_out = _dealt_folds(labels, scored, parameters)
        sizes = dict(zip(classes, np.bincount(labels[scored]), strict=True))
        if small := [name for name in classes if sizes[name] < len(held_out)]:
            notes.append(
                f"{listed(small)}: fewer cells than the {len(held_out)} folds, too few to learn "
                "or to score reliably."
            )

    def split(test: np.ndarray) -> Split:
        train = np.setdiff1d(scored, test)
        return Split(_at_most(train, labels, parameters.training_cells, parameters.seed), test)

    folds = {name: split(test) for name, test in held_out.items()}
    for name, fold in folds.items():
        if len(fold.train) < _LEAST_TRAINING_CELLS:
            raise InputError(
                f"Holding out fold {name} leaves {counted(len(fold.train), 'cell')} to train on, "
                f"and a model needs {_LEAST_TRAINING_CELLS}. Label more cells, or use more folds."
            )
    return Plan(classes, labels, folds, split(np.flatnonzero(labels < 0)), notes)


def _labels(
    cells: Cells, column: str, missing: Sequence[int]
) -> tuple[list[str], np.ndarray, list[str]]:
    groups = {name: rows for name, rows in cells.groups(column).items() if name is not None}
    usable, notes = np.zeros(len(cells), bool), []
    for name, rows in groups.items():
        if name.casefold() == UNKNOWN:
            notes.append(f"The label {name!r}, of {counted(len(rows), 'cell')}, counts as none.")
        else:
            usable[rows] = True
    for problem, excluded in {
        "failing quality control": ~cells.passed,
        "without cis contacts": cells.cis == 0,
        "absent from the embedding": np.isin(np.arange(len(cells)), missing),
    }.items():
        if count := int((usable & excluded).sum()):
            notes.append(f"Labelled cells {problem} are neither fitted nor scored: {count:,}.")
            usable &= ~excluded

    classes = [name for name, rows in groups.items() if usable[rows].any()]
    if len(classes) < 2:
        found = f"only {classes[0]!r}" if classes else "none"
        remedy = "Label cells of another type" + (
            "" if cells.passed.all() else ", or relax quality control with `hiczarr qc`"
        )
        problem = f"A model needs two types or more, and column {column!r} has {found}."
        raise InputError(" ".join([problem, *notes, f"{remedy}."]))
    if len(classes) > min(MAX_CLASSES, usable.sum() * 2 / 3):
        raise InputError(
            f"Column {column!r} has {len(classes):,} different values in {usable.sum():,} cells. "
            f"Name a column of at most {MAX_CLASSES} types, with several cells of each."
        )
    if lost := [name for name in groups if name not in classes and name.casefold() != UNKNOWN]:
        notes.append(f"That leaves no cell of {listed(lost)}, which the model cannot give.")
    labels = np.full(len(cells), -1)
    for number, name in enumerate(classes):
        labels[groups[name]] = number
    return classes, np.where(usable, labels, -1), notes


def _dealt_folds(
    labels: np.ndarray, scored: np.ndarray, parameters: ClassifyParameters
) -> dict[str, np.ndarray]:
    count = parameters.folds or 0
    if count > len(scored):
        raise InputError(f"--folds {count} is more than the {len(scored)} labelled cells.")
    fold = stratified_folds(labels[scored], count, parameters.seed)
    return {str(number + 1): scored[fold == number] for number in range(count)}


def _folds_of_column(cells: Cells, column: str, scored: np.ndarray) -> dict[str, np.ndarray]:
    groups = {name: rows[scored[rows]] for name, rows in cells.groups(column).items()}
    if blank := [cells.names[row] for row in groups.get(None, ())]:
        raise InputError(
            f"--folds-from {column}: it is blank for {counted(len(blank), 'labelled cell')} "
            f"({listed(blank, 3)}). Fill it in with `hiczarr cells --cells`, or use --folds."
        )
    folds = {name: rows for name, rows in groups.items() if name is not None and len(rows)}
    if not 2 <= len(folds) <= MAX_FOLDS:
        raise InputError(
            f"--folds-from {column}: holding out each value in turn takes 2 to {MAX_FOLDS} values, "
            f"and the labelled cells have {len(folds):,}. Name another column, or use --folds."
        )
    return folds


def _at_most(rows: np.ndarray, labels: np.ndarray, limit: int | None, seed: int) -> np.ndarray:
    """A draw in proportion to the classes, with one of each first. Smaller draws nest in larger."""
    if limit is None or limit >= len(rows):
        return rows
    rng, turn = np.random.default_rng(seed), np.empty(len(rows))
    for label in np.unique(labels[rows]):
        own = labels[rows] == label
        turn[own] = rng.permutation(own.sum()) / own.sum()
    return np.sort(rows[np.argsort(turn, kind="stable")[:limit]])
