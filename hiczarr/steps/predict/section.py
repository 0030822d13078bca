"""The types that a reference gave to the store's cells."""

from collections.abc import Iterator
from functools import partial

from hiczarr.dataset.subject import Subject
from hiczarr.reporting.content import Plot, Section
from hiczarr.reporting.figures import confusion
from hiczarr.reporting.palette import crossed
from hiczarr.steps.classify.section import predicted_rows, prediction_columns, show_types
from hiczarr.steps.predict.methods import describe_prediction
from hiczarr.steps.predict.result import Prediction

POSITION = 40


def sections(subject: Subject) -> Iterator[Section]:
    run, newest = subject.model("predict"), subject.labelling
    if run is None and newest and newest.run.step == "predict":
        run = newest.run  # A subset has the predictions that were made for the whole store.
    if run is None or not len(subject.cells):
        return
    result, section = (
        Prediction(subject.store, run),
        subject.section("predictions", "Predictions", run),
    )
    source, name = result.reference, subject.model_name(run)
    section.introduction = (
        f"Types from the {name}: a {source.kind} model that learnt {source.learnt}."
    )
    section.introduction += " Its accuracy is in the report of that store." * (not source.sources)
    section.methods.append(describe_prediction(run.recipe, source))
    rows = predicted_rows(subject, result)
    section.columns += prediction_columns(subject, result)
    show_types(section, subject, result, rows, "cell")
    labels = subject.groups.take(rows)
    if labels.title in subject.cells.columns and (labels.codes >= 0).any():
        predicted = subject.predicted(result, subject.grouping.names).folded().take(rows)
        caption = f"The column {labels.title!r} had no part in these predictions."
        draw = partial(confusion, *crossed(labels, predicted), (labels.title, predicted.title))
        section.blocks.append(Plot("agreement", f"Predictions by {labels.title}", caption, draw))
    yield section
