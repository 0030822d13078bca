"""A model, and how well it did on cells that it had not seen."""

from functools import partial

import numpy as np

from hiczarr.dataset.subject import Subject
from hiczarr.reporting import figures
from hiczarr.reporting.content import Entry, Headline, Plot, Section, Table, Value, estimated
from hiczarr.schema.evaluation import METRIC_TITLES, Evaluation
from hiczarr.steps.classify.result import Classification
from hiczarr.text import counted, listed, percent

_POOR_RECALL = 0.7
_POOR_CALIBRATION = 0.1
_FEW_CELLS = 10


def classification(subject: Subject, model: Classification) -> Section:
    section = subject.section("classification", "Classification", model.run)
    given, result = model.parameters, model.evaluation
    folds = f"each value of {given.folds_from!r}" if given.folds_from else "each fold"
    section.introduction = (
        f"The {given.model.name} model learnt {given.label!r}. Every score is out of fold: "
        f"{folds} ({len(result.folds)} in all) was judged by a model trained on the others. "
        f"The stored model then learnt from {counted(model.card.training_cells, 'cell')}."
    )
    _judge(section, model)

    names = [own.name for own in result.classes]
    known = subject.groups.names if len(subject.cells) else ()
    codes = [*map(known.index, names)] if {*names} <= {*known} else range(len(names))
    section.blocks += [
        Plot(
            "confusion",
            "Confusion matrix",
            "Each row holds the cells of one label. Those on the diagonal were recognised.",
            partial(figures.confusion, np.array(result.confusion), names, names),
        ),
        Plot(
            "roc",
            "ROC curves",
            "Each type against the rest, with the area under its curve: 1 is perfect, 0.5 chance."
            + " The hardest types are named." * (len(names) > figures.MOST_CURVES),
            partial(figures.roc, names, [own.roc for own in result.classes], codes),
        ),
        Plot(
            "calibration",
            "Calibration",
            "On the dashed line, a probability means what it says. Numbers count cells. The "
            f"expected calibration error is {result.reliability.error:.3f}.",
            partial(figures.calibration, result.reliability),
        ),
        _scores(result),
        _by_type(result),
    ]
    if result.curves:
        caption = "The network after each epoch. The validation loss chose when to stop."
        draw = partial(figures.learning, result.curves)
        section.blocks.append(Plot("learning", "Loss and accuracy in training", caption, draw))
    folded: list[list[Entry]] = [
        [f.name, f.cells, Value(f"{f.accuracy:.3f}")] for f in result.folds
    ]
    section.blocks.append(Table("Each fold", ["fold", "cells", "accuracy"], folded, folded=True))
    return section


def _judge(section: Section, model: Classification) -> None:
    result, name = model.evaluation, model.parameters.model.name
    accuracy, balanced = result.metrics.accuracy, result.metrics.balanced_accuracy
    section.headlines += [
        Headline(f"{len(result.classes):,}", "types learnt"),
        Headline(percent(accuracy.value), "accuracy, out of fold"),
        Headline(percent(balanced.value), "balanced accuracy"),
    ]
    for warning in model.warnings:
        section.warn(warning)
    interval = (
        f" ({100 * result.confidence:g}% interval {percent(accuracy.low)} to "
        f"{percent(accuracy.high)})"
    )
    section.find(
        f"The {name} model names the right one of {len(result.classes)} types for "
        f"{percent(accuracy.value)} of {counted(result.cells, 'held-out cell')}{interval}. "
        "Depth alone would get "
        f"{percent(result.depth_baseline.accuracy.value)} right, and always naming the commonest "
        f"type {percent(result.majority_baseline.accuracy.value)}."
    )
    _judge_types(section, result)
    if unknown := sum(result.unknown.values()):
        typed = result.accuracy_when_typed
        section.find(
            f"The model answers unknown for {percent(unknown / result.cells)} of held-out cells "
            f"({listed(f'{count:,} {reason}' for reason, count in result.unknown.items())})"
            + ("." if typed is None else f", and is right for {percent(typed)} of the rest.")
        )
    if result.reliability.error > _POOR_CALIBRATION:
        section.warn(
            f"The model's probabilities are off by {100 * result.reliability.error:.0f} points on "
            "average, so do not take them at their word."
        )


def _judge_types(section: Section, result: Evaluation) -> None:
    ranked = sorted(enumerate(result.classes), key=lambda pair: pair[1].recall.value)
    poor = [own for _, own in ranked if own.recall.value < _POOR_RECALL]
    row, hardest = ranked[0]
    if poor:
        recalls = listed(f"{own.name} ({percent(own.recall.value)})" for own in poor)
        section.warn(f"The model recognises under {_POOR_RECALL:.0%} of the cells of {recalls}.")
    if hardest.recall.value < 1:
        section.find(
            f"The hardest type is {hardest.name}, with {result.confusion[row][row]:,} of "
            f"{counted(hardest.cells, 'cell')} recognised. It is most often taken for "
            f"{_taken_for(result, row)}."
        )
    if few := [f"{own.name} ({own.cells})" for own in result.classes if own.cells < _FEW_CELLS]:
        section.warn(f"Scores are rough for types with under {_FEW_CELLS} cells: {listed(few)}.")


def _taken_for(result: Evaluation, row: int) -> str:
    mistakes = np.array(result.confusion[row])
    mistakes[row] = 0
    return f"{result.classes[mistakes.argmax()].name} ({mistakes.max():,})" * bool(mistakes.any())


def _scores(result: Evaluation) -> Table:
    rows: list[list[Entry]] = []
    for name, title in METRIC_TITLES.items():
        own = estimated(getattr(result.metrics, name))
        others = (result.depth_baseline, result.majority_baseline)
        baselines = (Value(estimated(getattr(other, name)).text) for other in others)
        rows.append([title, Value(own.text), Value(own.remark), *baselines])
    header = ["", "model", f"{100 * result.confidence:g}% interval", "depth only", "majority"]
    caption = "A model is only worth what it adds to the two baselines."
    return Table("Scores", header, rows, caption, width="half")


def _by_type(result: Evaluation) -> Table:
    rows: list[list[Entry]] = [
        [
            *(own.name, own.cells, estimated(own.recall), Value(f"{own.precision:.3f}")),
            *(Value(f"{own.roc.auc:.3f}"), own.unknown, _taken_for(result, row)),
        ]
        for row, own in enumerate(result.classes)
    ]
    header = ["type", "cells", "recall", "precision", "AUC", "unknown", "most often taken for"]
    return Table("Each type", header, rows)
