"""A model: how well it did on cells that it had not seen, and the types that it gave."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from hiczarr.classifiers.predictions import Reason
from hiczarr.dataset.cells import group_rows
from hiczarr.dataset.counts import ContactSource
from hiczarr.dataset.labelling import Labelling
from hiczarr.dataset.naming import PREDICTED
from hiczarr.dataset.subject import Subject, draw_rows
from hiczarr.genome import genome_name, spaced_size
from hiczarr.reporting.content import Entry, Headline, Plot, Section, Table, Value, estimated
from hiczarr.reporting.explorer import Column, Measure
from hiczarr.reporting.figures import composition, confusion, decay_curve, distance_decay
from hiczarr.reporting.palette import INK, SHAPES, Groups, Look
from hiczarr.schema.classify import UNKNOWN, ModelCard
from hiczarr.schema.evaluation import METRIC_TITLES, Evaluation
from hiczarr.steps.classify import figures
from hiczarr.steps.classify.chromosomes import mean_decay
from hiczarr.steps.classify.result import Classification
from hiczarr.text import about, counted, listed, percent

POSITION = 30
_POOR_RECALL = 0.7
_POOR_CALIBRATION = 0.1
_FEW_CELLS = 10
_DECAY_CELLS = 100
_MANY_UNKNOWN = 0.2
_ADVICE = {
    Reason.TOO_SHALLOW: "They need deeper sequencing, or a model trained on cells as shallow.",
    Reason.UNLIKE_EVERY_KNOWN_TYPE: "Their type may be one that this model has not seen.",
    Reason.LACKS_CHROMOSOMES: "Check that their files hold the whole genome.",
}


def sections(subject: Subject) -> Iterator[Section]:
    run, cells = subject.model("classify"), subject.cells
    if run is None:
        # A subset with no model of its own shows what the whole store's model gave its cells.
        if (given := subject.labelling) and given.run.step == "classify":
            section = subject.section("classification", "Classification", given.run)
            section.introduction = "The model was trained on the whole store, not on this subset."
            section.columns += prediction_columns(subject, given)
            show_types(section, subject, given, predicted_rows(subject, given), "cell")
            yield section
        return
    model = Classification(subject.store, run)
    section = _evaluation(subject, model)
    yield section
    if not len(cells):
        section.find(without_cells(subject.model_name(run), model.card))
        return
    section.columns += prediction_columns(subject, model)
    # Once labels or rules have changed, nothing says which cells were not scored.
    if model.parameters.label in cells.vocabulary and not section.outdated:
        classes, rows = set(model.card.classes), predicted_rows(subject, model)
        scored = cells.passed & [value in classes for value in cells.column(model.parameters.label)]
        if len(rows := rows[~scored[rows]]):
            others = Section("unlabelled", "Other cells")
            others.introduction = (
                "Predictions for cells with no label, or that failed quality control."
            )
            show_types(others, subject, model, rows, "unlabelled or failed cell")
            yield others


def without_cells(name: str, card: ModelCard) -> str:
    return (
        f"This store holds a model without its cells, the {name}. `hiczarr predict` can use it to "
        f"tell {listed(card.classes)} apart in cells with at least "
        f"{counted(card.calibration.min_depth, 'cis contact')}, in bins of "
        f"{genome_name(card.genome)} that add up to {spaced_size(card.resolution)}."
    )


def predicted_rows(subject: Subject, result: Labelling) -> np.ndarray:
    """The page's cells that the run has a prediction for."""
    every = np.ones(len(result.arrays.reasons), bool)
    return np.flatnonzero(subject.cells.aligned(every, result.run, False))


def prediction_columns(subject: Subject, result: Labelling) -> Iterator[Column]:
    """The columns of `--out`, each titled with its model, less the probability of every type."""
    cells, model = subject.cells, subject.model_name(result.run)
    predicted = subject.predicted(result, subject.grouping.names)
    yield predicted
    for name, values in result.columns().items():
        if name in ("cell", PREDICTED) or name.startswith("p_"):
            continue
        title, numeric = f"{name} ({model})", np.asarray(values).dtype.kind == "f"
        if numeric:
            yield Measure(title, cells.aligned(values.astype(float).round(3), result.run))
            continue
        texts = cells.aligned(np.asarray(values, object), result.run, "")
        rows = group_rows(None if text in ("", UNKNOWN) else text for text in texts)
        rest = predicted.rest if name.startswith(PREDICTED) else "no value"
        yield Groups.of(title, rows, len(cells), predicted.names, rest)


def show_types(
    section: Section, subject: Subject, result: Labelling, rows: np.ndarray, noun: str
) -> None:
    """Add the findings and charts of the types that a model gave to these rows."""
    if not len(rows):
        return
    model, cells, key = subject.model_name(result.run), counted(len(rows), noun), section.key
    numbers = np.arange(len(result.arrays.reasons))
    found = result.arrays[subject.cells.aligned(numbers, result.run, -1)[rows]]
    tally, typed = found.tally(result.card.classes), found.reasons == Reason.NONE
    section.headlines.append(
        Headline(f"{typed.sum():,}", f"of {cells} given a type by the {model}")
    )
    ranked = sorted(tally.types.items(), key=lambda item: -item[1])
    types = listed(f"{name} ({count:,})" for name, count in ranked if count)
    section.find(
        f"Of {cells}, {typed.sum():,} got a type from the {model}{f': {types}' if types else ''}."
    )
    if not typed.all():
        share = np.mean(~typed)
        commonest = Reason(int(np.bincount(found.reasons[~typed]).argmax()))
        reasons = listed(f"{count:,} {reason}" for reason, count in tally.unknown.items())
        text = f"The {model} gives unknown for {percent(share)} of the {cells}: {reasons}."
        if share > _MANY_UNKNOWN:
            section.warn(f"{text} {_ADVICE.get(commonest, '')}".strip())
        else:
            section.find(text)

    predicted = subject.predicted(result, subject.grouping.names).take(rows)
    depths, least = subject.cells.cis[rows], result.min_probability
    section.blocks += [
        Plot(
            f"{key}-types",
            f"Types given by the {model}",
            "",
            partial(composition, predicted, result.card.classes),
        ),
        Plot(
            f"{key}-confidence",
            "Confidence and depth",
            "The probability of each cell's most likely type. A cell above the line is still "
            "unknown if it is too shallow, or unlike every known type.",
            partial(figures.confidence, depths, found.probability, typed, least),
        ),
    ]
    section.blocks += _decay(subject, result, rows, typed, key)
    if result.card.subtypes:
        title = f"{PREDICTED}_subtype ({model})"
        column = next(c for c in prediction_columns(subject, result) if c.title == title)
        assert isinstance(column, Groups)
        subtypes = column.take(rows)
        section.find(
            f"Of the {typed.sum():,} cells with a type from the {model}, "
            f"{(subtypes.codes >= 0).sum():,} also got a subtype."
        )
        draw = partial(composition, subtypes)
        section.blocks.append(Plot(f"{key}-subtypes", f"Subtypes given by the {model}", "", draw))


def _decay(
    subject: Subject, result: Labelling, rows: np.ndarray, typed: np.ndarray, key: str
) -> Iterator[Plot]:
    """The decay of the unknown cells and of the others, beside that of the model's cells."""
    card, store, model = result.card, subject.store, subject.model_name(result.run)
    if result.run.step == "classify" and typed.all():
        return
    size = store.resolution if card.resolution % store.resolution else card.resolution
    shared = [c.name for c in store.genome.featured if c.name in card.chromosomes]
    source = ContactSource.of(store, size, None, store.genome.choose(shared or "autosomes"))
    curves, looks = {}, []
    for name, chosen, look in [("given a type", typed, 0), (UNKNOWN, ~typed, 1)]:
        if len(part := rows[chosen & (subject.cells.cis[rows] > 0)]):
            shares = np.array(mean_decay(source, draw_rows(part, _DECAY_CELLS)))
            curves[f"{name} ({len(part):,})"] = decay_curve(shares, size)
            looks.append(Look.of(look))
    caption = "This model has no curve of its own to compare them with."
    if card.decay:
        curves[model] = decay_curve(np.array(card.decay), card.resolution)
        looks.append(Look(INK, SHAPES[2]))
        caption = (
            "A curve that is unlike the model's points to another protocol, another stage of the "
            "cell cycle, or damaged nuclei."
        )
    if any(np.count_nonzero(shares) > 1 for _, shares in curves.values()):
        draw = partial(distance_decay, [*curves.values()], [*curves], looks)
        title = "Distance decay" + " beside the model's" * bool(card.decay)
        yield Plot(f"{key}-decay", title, caption, draw)


def _evaluation(subject: Subject, model: Classification) -> Section:
    section = subject.section("classification", "Classification", model.run)
    given, result, name = model.parameters, model.evaluation, subject.model_name(model.run)
    folds = f"each value of {given.folds_from!r}" if given.folds_from else "each fold"
    finer = f" and its subtypes in {given.sublabel!r}" * bool(given.sublabel)
    section.introduction = (
        f"The {name} was trained here, on the column {given.label!r}{finer}. Every score is "
        f"of held-out cells: {folds} was predicted by a model trained on the others. The stored "
        f"model was then trained on {counted(model.card.training_cells, 'cell')}."
    )
    # The folds are named by the values of a column, which may have been dropped since.
    private = [fold.name for fold in result.folds if given.folds_from in subject.dropped]
    for warning in model.warnings:
        if not any(value in warning for value in private):
            section.warn(about(name, warning))
    _accuracy_findings(section, name, result)
    _type_findings(section, name, result)

    names = [kind.name for kind in result.classes]
    known = subject.groups.names if len(subject.cells) else ()
    codes = [*map(known.index, names)] if {*names} <= {*known} else range(len(names))
    section.blocks += [
        Plot(
            "confusion",
            "Confusion matrix",
            "Each row holds the cells of one label, by their most likely type. Cells that the "
            "model calls unknown are counted too.",
            partial(confusion, np.array(result.confusion), names, names),
        ),
        Plot(
            "roc",
            "ROC curves",
            "Each type against the rest, with the area under its curve: 1 is perfect, 0.5 chance."
            + " The hardest types are named." * (len(names) > figures.MOST_CURVES),
            partial(figures.roc, names, [kind.roc for kind in result.classes], codes),
        ),
        Plot(
            "calibration",
            "Calibration",
            "On the dashed line, a probability means what it says. Numbers count cells. The "
            f"expected calibration error is {result.reliability.error:.3f}.",
            partial(figures.calibration, result.reliability),
        ),
        _scores(result),
        _by_type(result, "type"),
    ]
    if result.subtypes:
        _subtypes(section, name, result.subtypes)
    if result.curves:
        caption = "The network after each epoch. The validation loss chose when to stop."
        draw = partial(figures.learning, result.curves)
        section.blocks.append(Plot("learning", "Loss and accuracy in training", caption, draw))
    rows: list[list[Entry]] = [
        [str(number) if private else fold.name, fold.cells, Value(f"{fold.accuracy:.3f}")]
        for number, fold in enumerate(result.folds, 1)
    ]
    if rows:
        section.blocks.append(Table("Each fold", ["fold", "cells", "accuracy"], rows, folded=True))
    return section


def _subtypes(section: Section, name: str, result: Evaluation) -> None:
    """With two levels of label, the scores above are of the types and these of the subtypes."""
    (right, others), names = _outcomes(result), [kind.name for kind in result.classes]
    section.headlines.append(Headline(percent(right), f"given the right subtype by the {name}"))
    section.find(
        f"The {name} names the right one of {len(names)} subtypes for {percent(right)} of "
        f"{counted(result.cells, 'held-out cell')}{others}. A cell whose subtype is uncertain "
        "still gets its type."
    )
    titles = "labelled subtype", "most likely subtype"
    draw = partial(confusion, np.array(result.confusion), names, names, titles)
    caption = "A cell's most likely subtype is always one of its most likely type."
    section.blocks += [
        Plot("subtype-confusion", "Confusion matrix of the subtypes", caption, draw),
        _by_type(result, "subtype"),
    ]


def _outcomes(result: Evaluation) -> tuple[float, str]:
    """The share of cells that were given their true type, and what the others were given."""
    unknown = sum(result.unknown.values())
    right = round((result.accuracy_when_typed or 0) * (result.cells - unknown))
    wrong = result.cells - unknown - right
    reasons = listed(f"{count:,} {reason}" for reason, count in result.unknown.items())
    others = f", a wrong one for {percent(wrong / result.cells)}" * bool(wrong)
    if unknown:
        others += f", and gives unknown for {percent(unknown / result.cells)} ({reasons})"
    return right / result.cells, others


def _accuracy_findings(section: Section, name: str, result: Evaluation) -> None:
    accuracy, (right, others) = result.metrics.accuracy, _outcomes(result)
    section.headlines += [
        Headline(f"{len(result.classes):,}", f"types learnt by the {name}"),
        Headline(percent(right), f"of held-out cells named right by the {name}"),
    ]
    section.find(
        f"The {name} names the right one of {len(result.classes)} types for {percent(right)} of "
        f"{counted(result.cells, 'held-out cell')}{others}."
    )
    counting = ", even where it gives unknown" * bool(result.unknown)
    section.find(
        f"Going by each cell's most likely type{counting}, the {name} is right for "
        f"{percent(accuracy.value)} ({100 * result.confidence:g}% interval "
        f"{percent(accuracy.low)} to {percent(accuracy.high)}). Depth alone would get "
        f"{percent(result.depth_baseline.accuracy.value)} right, and always naming the commonest "
        f"type {percent(result.majority_baseline.accuracy.value)}."
    )
    if result.reliability.error > _POOR_CALIBRATION:
        section.warn(
            f"The probabilities of the {name} are off by {100 * result.reliability.error:.0f} "
            "percentage points on average, so take them as a rough guide."
        )


def _type_findings(section: Section, name: str, result: Evaluation) -> None:
    ranked = sorted(enumerate(result.classes), key=lambda pair: pair[1].recall.value)
    poor = [kind for _, kind in ranked if kind.recall.value < _POOR_RECALL]
    row, hardest = ranked[0]
    if poor:
        recalls = listed(f"{kind.name} ({percent(kind.recall.value)})" for kind in poor)
        section.warn(f"The {name} recognises under {_POOR_RECALL:.0%} of the cells of {recalls}.")
    if hardest.recall.value < 1:
        section.find(
            f"The hardest type for the {name} is {hardest.name}: it is the most likely type for "
            f"{result.confusion[row][row]:,} of its {counted(hardest.cells, 'cell')}. It is most "
            f"often taken for {_taken_for(result, row)}."
        )
    if few := [f"{kind.name} ({kind.cells})" for kind in result.classes if kind.cells < _FEW_CELLS]:
        section.warn(
            f"The scores of the {name} are rough for types with under {_FEW_CELLS} cells: "
            f"{listed(few)}."
        )


def _taken_for(result: Evaluation, row: int) -> str:
    mistakes = np.array(result.confusion[row])
    mistakes[row] = 0
    return f"{result.classes[mistakes.argmax()].name} ({mistakes.max():,})" * bool(mistakes.any())


def _scores(result: Evaluation) -> Table:
    rows: list[list[Entry]] = []
    for name, title in METRIC_TITLES.items():
        score = estimated(getattr(result.metrics, name))
        others = (result.depth_baseline, result.majority_baseline)
        baselines = (Value(estimated(getattr(other, name)).text) for other in others)
        rows.append([title, Value(score.text), Value(score.remark), *baselines])
    header = ["", "model", f"{100 * result.confidence:g}% interval", "depth only", "majority"]
    caption = "Scores are of the most likely type. A useful model is well above both baselines."
    return Table("Scores", header, rows, caption, width="half")


def _by_type(result: Evaluation, level: str) -> Table:
    rows: list[list[Entry]] = [
        [
            *(kind.name, kind.cells, estimated(kind.recall), Value(f"{kind.precision:.3f}")),
            *(Value(f"{kind.roc.auc:.3f}"), kind.unknown, _taken_for(result, row)),
        ]
        for row, kind in enumerate(result.classes)
    ]
    header = [level, "cells", "recall", "precision", "AUC", "unknown", "most often taken for"]
    return Table(f"Each {level}", header, rows)
