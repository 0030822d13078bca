"""The types that a reference gave to the store's cells, and where they lie among its types."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from hiczarr.dataset.subject import Subject
from hiczarr.reporting.content import Entry, Plot, Section, Table
from hiczarr.reporting.explorer import Explorer, Ring, View
from hiczarr.reporting.figures import confusion, is_numbered, scatter
from hiczarr.reporting.palette import Groups, Look, crossed
from hiczarr.steps.classify.section import predicted_rows, prediction_columns, show_types
from hiczarr.steps.predict.layout import reference_layout
from hiczarr.steps.predict.methods import describe_prediction
from hiczarr.steps.predict.result import Prediction
from hiczarr.steps.reference.section import show_sources
from hiczarr.text import about

POSITION = 40


def sections(subject: Subject) -> Iterator[Section]:
    run, newest = subject.model("predict"), subject.labelling
    if run is None and newest and newest.run.step == "predict":
        run = newest.run  # A subset has the predictions that were made for the whole store.
    if run is None or not len(subject.cells):
        return
    result = Prediction(subject.store, run)
    section = subject.section("predictions", "Predictions", run)
    source, name = result.reference, subject.model_name(run)
    section.introduction = (
        f"Types from the {name}, a {source.kind} model that learnt {source.learnt}."
    )
    if not source.sources:
        section.introduction += " Its accuracy is in the report of that store."
    section.methods.append(describe_prediction(run.recipe, source))
    section.columns += prediction_columns(subject, result)
    predicted, rows = (
        subject.predicted(result, subject.grouping.names),
        predicted_rows(subject, result),
    )
    section.blocks += _beside_the_reference(subject, result, predicted)
    show_types(section, subject, result, rows, "cell")
    for text in filter(None, [result.difference, *result.notes]):
        named = text.replace("with the reference,", f"with the {name},", 1)
        section.find(named if named != text else about(name, text))
    labels = subject.groups.take(rows)
    if labels.title in subject.cells.columns and (labels.codes >= 0).any():
        caption = f"The column {labels.title!r} had no part in these predictions."
        counts = crossed(labels, predicted.folded().take(rows))
        draw = partial(confusion, *counts, (labels.title, predicted.title))
        section.blocks.append(Plot("agreement", f"Predictions by {labels.title}", caption, draw))
    yield section
    if source.sources:
        bulk = Section("bulk-types", "Reference")
        show_sources(bulk, name, source.card, source.sources)
        yield bulk


def _beside_the_reference(
    subject: Subject, result: Prediction, predicted: Groups
) -> Iterator[Plot | Table]:
    if result.centres is None:
        return
    layout, classes = reference_layout(result.arrays, *result.centres), result.card.classes
    view = View("reference map", subject.cells.aligned(layout.cells, result.run))
    if np.isnan(view.coordinates).all():
        return
    codes, numbered = [*map(predicted.names.index, classes)], is_numbered(predicted.names)
    rings = [
        Ring(str(code + 1) if numbered else name, x, y, 1, Look.of(code))
        for name, code, (x, y) in zip(classes, codes, layout.types.tolist(), strict=True)
    ]
    caption = (
        "Each ring stands for one type of the reference, and types that are alike are neighbours. "
        "The nearer a cell is to the middle, the more its scores are like those of that type. "
        "Uncertain cells lie between rings, and cells unlike every known type outside the nearest."
    )
    draw, explorer = (
        partial(scatter, view, predicted, rings),
        Explorer([view], predicted.title, rings),
    )
    yield Plot("reference-map", "Your cells beside the reference", caption, draw, explorer)
    if numbered:
        rows: list[list[Entry]] = [[code + 1, predicted.name(code)] for code in sorted(codes)]
        yield Table("The type of each ring", ["ring", "type"], rows, folded=True)
