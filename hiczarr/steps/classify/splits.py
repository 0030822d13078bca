"""Which cells are fitted and scored, their classes, and the folds that hold them out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hiczarr.classifiers.folds import stratified_folds
from hiczarr.dataset.cells import Cells, group_rows
from hiczarr.errors import InputError
from hiczarr.execution.job import Job
from hiczarr.schema.classify import MAX_CLASSES, MAX_FOLDS, UNKNOWN, ClassifyParameters, Subtype
from hiczarr.steps.classify.protocol import Source, Split, Upstream, method
from hiczarr.text import counted, listed

_LEAST_TRAINING_CELLS = 4


@dataclass(frozen=True)
class Plan:
    classes: list[str]
    """The types."""
    labels: np.ndarray
    """Every cell's type number; -1 for one that is neither fitted nor scored."""
    folds: dict[str, Split]
    final: Split
    notes: list[str]
    subtypes: list[Subtype]
    """Empty with one level of label."""
    targets: np.ndarray
    """What the model learns: every cell's subtype number, or with one level its type number."""


def plan_model(
    job: Job,
    cells: Cells,
    parameters: ClassifyParameters,
    upstream: Upstream,
    missing: Sequence[int] = (),
) -> tuple[ClassifyParameters, Source, Plan]:
    """Make what a model stands on. Its parameters come back with those choices filled in."""
    plan = plan_splits(cells, parameters, missing)  # Refuse bad labels before anything is made.
    source = method(parameters.model.name).prepare(job, parameters, upstream)
    if len(source.missing):
        plan = plan_splits(cells, parameters, [*missing, *source.missing])
    names = "resolution", "max_distance", "chromosomes", "components"
    resolved = parameters.model_copy(update={name: getattr(source, name) for name in names})
    return resolved, source, replace(plan, notes=[*plan.notes, *source.notes])


def plan_splits(cells: Cells, parameters: ClassifyParameters, missing: Sequence[int] = ()) -> Plan:
    """Refuse labels or folds that cannot be used. `missing` rows have no features."""
    classes, labels, notes = _labels(cells.required(), parameters.label, missing)
    subtypes, targets = _subtypes(cells, parameters.sublabel, classes, labels)
    names = [subtype.name for subtype in subtypes] or classes
    scored = np.flatnonzero(labels >= 0)
    if (limit := parameters.training_cells) and limit < len(names):
        raise InputError(
            f"--training-cells {limit} is fewer than the {len(names)} types, and each needs one."
        )
    if parameters.folds_from is not None:
        held_out = _folds_of_column(cells, parameters.folds_from, labels >= 0)
    else:
        held_out = _dealt_folds(targets, scored, parameters)
        sizes = zip(names, np.bincount(targets[scored]), strict=True)
        if small := [name for name, size in sizes if name and size < len(held_out)]:
            notes.append(
                f"{listed(small)}: fewer cells than the {len(held_out)} folds, too few to learn "
                "or to score reliably."
            )

    def split(test: np.ndarray) -> Split:
        train = np.setdiff1d(scored, test)
        return Split(_at_most(train, targets, parameters.training_cells, parameters.seed), test)

    folds = {name: split(test) for name, test in held_out.items()}
    for name, fold in folds.items():
        if len(fold.train) < _LEAST_TRAINING_CELLS:
            raise InputError(
                f"Holding out fold {name} leaves {counted(len(fold.train), 'cell')} to train on, "
                f"and a model needs {_LEAST_TRAINING_CELLS}. Label more cells, or use more folds."
            )
    final = split(np.flatnonzero(labels < 0))
    return Plan(classes, labels, folds, final, notes, subtypes, targets)


def _labels(
    cells: Cells, column: str, missing: Sequence[int]
) -> tuple[list[str], np.ndarray, list[str]]:
    groups = {name: rows for name, rows in cells.groups(column).items() if name is not None}
    usable, notes = np.zeros(len(cells), bool), []
    for name, rows in groups.items():
        if name.casefold() == UNKNOWN:
            notes.append(f"{counted(len(rows), 'cell')} labelled {name!r} counted as unlabelled.")
        else:
            usable[rows] = True
    labelled = usable.copy()
    for problem, excluded in {
        "failed quality control": ~cells.passed,
        "had no cis contact": cells.cis == 0,
        "had no row in the embedding": np.isin(np.arange(len(cells)), missing),
    }.items():
        if count := int((usable & excluded).sum()):
            left_out = "was left out" if count == 1 else "were left out"
            notes.append(f"{counted(count, 'labelled cell')} {problem} and {left_out}.")
            usable &= ~excluded

    classes = [name for name, rows in groups.items() if usable[rows].any()]
    if len(classes) < 2:
        raise InputError(_too_few_types(cells, column, classes, labelled, notes))
    _check_count(column, len(classes), int(usable.sum()))
    if lost := [name for name in groups if name not in classes and name.casefold() != UNKNOWN]:
        notes.append(f"That leaves no cell of {listed(lost)}, so the model cannot predict it.")
    labels = np.full(len(cells), -1)
    for number, name in enumerate(classes):
        labels[groups[name]] = number
    return classes, np.where(usable, labels, -1), notes


def _too_few_types(
    cells: Cells, column: str, classes: list[str], labelled: np.ndarray, notes: list[str]
) -> str:
    """The message, which leads with quality control if that is the cause."""
    found, values = f"only {classes[0]!r}" if classes else "none", cells.column(column)
    lost = {values[row] for row in np.flatnonzero(labelled & ~cells.passed)}
    if len(lost | {*classes}) < 2:
        problem = f"A model needs two types or more, and column {column!r} has {found}."
        return " ".join([problem, *notes, "Label cells of another type."])
    reasons = listed(dict.fromkeys(filter(None, cells.failures)), 2)
    return (
        f"{int((~cells.passed).sum()):,} of {counted(len(cells), 'cell')} fail quality control "
        f"({reasons}). A model needs two types or more, and that leaves {found}. Relax the rules "
        "with `hiczarr qc`, or turn them off with `hiczarr qc STORE --preset none`."
    )


def _check_count(column: str, classes: int, cells: int) -> None:
    if classes > min(MAX_CLASSES, cells * 2 / 3):
        raise InputError(
            f"Column {column!r} has {classes:,} different values in {cells:,} cells. "
            f"Name a column of at most {MAX_CLASSES} types, with several cells of each."
        )


def _subtypes(
    cells: Cells, column: str | None, classes: list[str], labels: np.ndarray
) -> tuple[list[Subtype], np.ndarray]:
    """The classes of a model of two levels, and every cell's number among them.

    A type with no subtypes is its own subtype. If only some of its cells have one, the others
    form a class without a name.
    """
    if column is None:
        return [], labels
    values = [None if (v or "").casefold() == UNKNOWN else v for v in cells.column(column)]
    subtypes, targets, types = list[Subtype](), np.full(len(cells), -1), dict[str, str]()
    for number, parent in enumerate(classes):
        members = np.flatnonzero(labels == number)
        groups = group_rows(values[row] for row in members)
        for value, positions in groups.items():
            name = parent if list(groups) == [None] else value
            if name is not None and types.setdefault(name, parent) != parent:
                raise InputError(
                    f"--sublabel {column}: {name!r} is a subtype of both {types[name]!r} and "
                    f"{parent!r} (cell {cells.names[members[positions[0]]]}). Each subtype "
                    "belongs to one type: correct the table, or swap --label and --sublabel."
                )
            targets[members[positions]] = len(subtypes)
            subtypes.append(Subtype(name=name, type=parent))
    _check_count(column, len(subtypes), int((labels >= 0).sum()))
    return subtypes, targets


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
        members = labels[rows] == label
        turn[members] = rng.permutation(members.sum()) / members.sum()
    return np.sort(rows[np.argsort(turn, kind="stable")[:limit]])
