"""The types that a model gave to cells it had no label for."""

from functools import partial

import numpy as np

from hiczarr.classifiers.predictions import Reason
from hiczarr.dataset.labelling import Labelling
from hiczarr.dataset.subject import Subject
from hiczarr.reporting import figures
from hiczarr.reporting.content import Headline, Plot, Section
from hiczarr.reporting.figures import confusion
from hiczarr.reporting.palette import Groups, crossed
from hiczarr.steps.classify.result import Classification
from hiczarr.steps.predict.result import Prediction
from hiczarr.text import counted, listed, percent

_MANY_UNKNOWN = 0.2
_ADVICE = {
    Reason.TOO_SHALLOW: "They need deeper sequencing, or a model trained on cells as shallow.",
    Reason.UNLIKE_EVERY_KNOWN_TYPE: "Their type, or their protocol, may be new to the model.",
    Reason.LACKS_CHROMOSOMES: "Check that their files hold the whole genome.",
}


def predictions(subject: Subject, result: Prediction) -> Section:
    section = subject.section("predictions", "Predictions", result.run)
    source = result.reference
    section.introduction = (
        f"Types from the {source.parameters.model.name} model {source.tag or source.run} in "
        f"{source.location}, which learnt {source.parameters.label!r} from "
        f"{counted(source.card.training_cells, 'cell')}. Its own scores are in that store's report."
    )
    rows = np.arange(len(result.arrays.reasons))
    predicted = _fill(section, subject, result, rows, counted(len(rows), "cell"))
    labels = subject.groups.take(rows)
    if labels.title in subject.cells.columns and (labels.codes >= 0).any():
        caption = f"The cell table's {labels.title!r} had no part in these predictions."
        draw = partial(confusion, *crossed(labels, predicted), (labels.title, predicted.title))
        section.blocks.append(Plot("agreement", "Predictions by label", caption, draw))
    return section


def unlabelled(subject: Subject, model: Classification) -> Section:
    """The cells that `classify` could not score, and so labelled with its stored model."""
    section, cells = Section("unlabelled", "Other cells"), subject.cells
    label, count = model.parameters.label, len(model.arrays.reasons)
    # Once labels or rules have changed, nothing says which cells those were.
    if label in cells.columns and not subject.changes.since(model.run):
        classes = set(model.card.classes)
        scored = cells.passed & [value in classes for value in cells.column(label)]
        if len(rows := np.flatnonzero(~scored[:count])):
            section.introduction = "The model's answers for cells with no label, or that failed."
            _fill(section, subject, model, rows, counted(len(rows), "unlabelled or failed cell"))
    return section


def _fill(
    section: Section, subject: Subject, result: Labelling, rows: np.ndarray, cells: str
) -> Groups:
    answers, key = result.arrays[rows], section.key
    tally, typed = answers.tally(result.card.classes), answers.reasons == Reason.NONE
    section.headlines.append(Headline(f"{typed.sum():,}", f"of {len(rows):,} cells given a type"))
    ranked = sorted(tally.types.items(), key=lambda item: -item[1])
    types = listed(f"{name} ({count:,})" for name, count in ranked if count)
    section.find(f"Of {cells}, {typed.sum():,} got a type{f': {types}' if types else ''}.")
    if not typed.all():
        share = np.mean(~typed)
        commonest = Reason(int(np.bincount(answers.reasons[~typed]).argmax()))
        reasons = listed(f"{count:,} {reason}" for reason, count in tally.unknown.items())
        text = f"The answer is unknown for {percent(share)} of the {cells}: {reasons}."
        if share > _MANY_UNKNOWN:
            section.warn(f"{text} {_ADVICE.get(commonest, '')}".strip())
        else:
            section.find(text)

    predicted = subject.predicted(result, subject.groups.names).take(rows)
    least = result.min_probability
    depths = subject.cells.cis[rows]
    section.blocks += [
        Plot(f"{key}-types", "Types given", "", partial(figures.composition, predicted)),
        Plot(
            f"{key}-confidence",
            "Confidence and depth",
            "The probability of each cell's most likely type. A cell above the line is still "
            "unknown if it is too shallow, or unlike every known type.",
            partial(figures.confidence, depths, answers.probability, typed, least),
        ),
    ]
    return predicted
