"""The sections that a store has material for, in order."""

from pathlib import PurePosixPath

from hiczarr.reporting.content import Page, Section
from hiczarr.reporting.methods import spaced_size
from hiczarr.reporting.text import counted, listed
from hiczarr.steps.sections.answers import predictions, unlabelled
from hiczarr.steps.sections.classification import classification
from hiczarr.steps.sections.clusters import clusters
from hiczarr.steps.sections.comparison import comparison
from hiczarr.steps.sections.embedding import embedding
from hiczarr.steps.sections.maps import maps
from hiczarr.steps.sections.markers import markers
from hiczarr.steps.sections.pooling import pool
from hiczarr.steps.sections.provenance import provenance
from hiczarr.steps.sections.quality import quality
from hiczarr.steps.sections.subject import Subject


def assemble(subject: Subject, title: str | None) -> Page:
    store, cells = subject.store, subject.cells
    model, prediction, compared = (
        subject.classification,
        subject.prediction,
        store.latest("compare"),
    )
    if len(cells) and subject.choices.cell is not None:
        cells.rows_of([subject.choices.cell])  # A wrong name is refused before the long work.
    sections = [_stage(subject)]
    pooled = pool(subject) if len(cells) and subject.sample else None
    if len(cells):
        sections += [quality(subject, pooled), embedding(subject)]
    if model:
        sections.append(classification(subject, model))
    if model and len(cells):
        sections.append(unlabelled(subject, model))
    if prediction:
        sections.append(predictions(subject, prediction))
    if subject.clustering:
        sections.append(clusters(subject, subject.clustering))
    if compared:
        sections.append(comparison(subject, compared))
    if pooled:
        sections.append(maps(subject, pooled))
    marked = pooled and subject.choices.markers and markers(subject)
    if marked:
        sections.append(marked)

    name = PurePosixPath(str(store.location).partition("?")[0]).name
    labellings = [own.run for own in (model, prediction) if own]
    shown = [run for run in (subject.embedding, *labellings, subject.clustering, compared) if run]
    sections.append(provenance(subject, shown, name, markers=bool(marked and marked.blocks)))
    facts = [
        counted(len(cells), "cell") if len(cells) else "no cells",
        f"{store.genome.name} in {spaced_size(store.resolution)} bins",
        *(f"as of {record.origin.time:%Y-%m-%d %H:%M %Z}" for record in store.records[-1:]),
    ]
    return Page(title or name, " · ".join(facts), sections)


def _stage(subject: Subject) -> Section:
    """What a reader should know if there is less here than they expect."""
    section, model = Section("stage", ""), subject.classification
    if model and not len(subject.cells):
        card = model.card
        section.find(
            f"This store holds a model without its cells. `hiczarr predict` can use it to tell "
            f"{listed(card.classes)} in cells ingested on {card.genome.name}, in bins that add up "
            f"to {spaced_size(card.resolution)}, from {card.calibration.min_depth:,} cis contacts."
        )
    elif not len(subject.cells):
        section.warn("This store holds no cells. `hiczarr ingest` adds them.")
    elif not (subject.labelling or subject.clustering):
        section.find(
            "No types have been assigned yet. `hiczarr classify` learns them from labelled cells, "
            "`hiczarr predict` takes them from a reference, and `hiczarr cluster` needs neither."
        )
    return section
