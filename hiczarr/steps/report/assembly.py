"""The sections that a store has material for, gathered and drawn in parallel."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import PurePosixPath

from hiczarr.dataset.batches import scope_of, viewed
from hiczarr.dataset.cells import Cells
from hiczarr.dataset.subject import Choices, Subject
from hiczarr.execution.job import Job
from hiczarr.genome import genome_name, spaced_size
from hiczarr.reporting.content import Page, Picture, Section
from hiczarr.schema.store import Uses
from hiczarr.steps.classify.result import Classification
from hiczarr.steps.predict.result import Prediction
from hiczarr.steps.report.provenance import provenance
from hiczarr.store.location import Location
from hiczarr.store.store import Store
from hiczarr.text import counted, listed

_ORDER = (
    *("quality", "embedding", "classification", "unlabelled", "predictions", "clusters"),
    *("comparison", "maps", "markers"),
)
_TASK_BYTES = 400 * 10**6

Part = Callable[[Subject], Iterator[Section]]


@dataclass(frozen=True)
class _Request:
    location: Location
    scope: Uses | None
    choices: Choices
    memory: int
    draw: bool


def assemble(subject: Subject, title: str | None, *, draw: bool) -> tuple[Page, dict[str, Picture]]:
    """The page and, with `draw`, the picture of each of its plots."""
    job, store, cells = subject.job, subject.store, subject.cells
    subject.check()
    parts: list[Part] = [_results]
    if len(cells):
        parts[:0] = [_contacts, _embedding, *[_markers] * subject.choices.markers]
    # Drawing holds the interpreter's lock, so only processes help.
    made = job.map(
        partial(
            _gather,
            _Request(store.location, scope_of(store), subject.choices, job.executor.memory, draw),
        ),
        parts,
        label="Making the report",
        memory=_TASK_BYTES,
        prefer="processes",
    )
    sections = sorted((s for own, _ in made for s in own), key=lambda s: _ORDER.index(s.key))
    name = PurePosixPath(str(store.location).partition("?")[0]).name
    marked = any(section.key == "markers" and section.blocks for section in sections)
    sections += [_stage(subject), provenance(subject, name, markers=marked)]
    facts = [
        counted(len(cells), "cell") if len(cells) else "no cells",
        f"{spaced_size(store.resolution)} bins of {genome_name(store.genome)}",
        *(f"as of {record.origin.time:%Y-%m-%d %H:%M %Z}" for record in store.records[-1:]),
    ]
    pictures = {name: picture for _, own in made for name, picture in own.items()}
    return Page(title or name, " · ".join(facts), sections), pictures


def _gather(request: _Request, part: Part) -> tuple[list[Section], dict[str, Picture]]:
    with Job.start(viewed(Store.open(request), request.scope), "sync", request.memory) as job:
        sections = list(part(Subject(job, Cells.of(job.store), request.choices)))
    plots = [plot for section in sections for plot in section.plots if request.draw]
    return sections, {plot.name: plot.picture() for plot in plots}


# Each part imports its own sections, so that a process loads only the libraries that it needs.


def _contacts(subject: Subject) -> Iterator[Section]:
    from hiczarr.dataset.pooling import pool
    from hiczarr.steps.qc.section import quality
    from hiczarr.steps.report.maps import maps

    pooled = pool(subject) if subject.usable.any() else None
    yield quality(subject, pooled)
    if pooled:
        yield maps(subject, pooled)


def _embedding(subject: Subject) -> Iterator[Section]:
    from hiczarr.steps.embed.section import embedding

    yield embedding(subject)


def _markers(subject: Subject) -> Iterator[Section]:
    from hiczarr.steps.markers.section import markers

    yield markers(subject)


def _results(subject: Subject) -> Iterator[Section]:
    from hiczarr.steps.classify.section import classification
    from hiczarr.steps.cluster.section import clusters
    from hiczarr.steps.compare.section import comparison
    from hiczarr.steps.predict.section import predictions, unlabelled

    if subject.classification:
        model = Classification(subject.store, subject.classification)
        yield classification(subject, model)
        yield unlabelled(subject, model)
    if subject.prediction:
        yield predictions(subject, Prediction(subject.store, subject.prediction))
    if subject.clustering:
        yield clusters(subject, subject.clustering)
    if subject.comparison:
        yield comparison(subject, subject.comparison)


def _stage(subject: Subject) -> Section:
    """What a reader should know if there is less here than they expect."""
    section, model = Section("stage", "", background=True), subject.classification
    if model and not len(subject.cells):
        card = Classification(subject.store, model).card
        section.find(
            "This store holds a model without its cells. `hiczarr predict` can use it to tell "
            f"{listed(card.classes)} apart in cells with at least "
            f"{counted(card.calibration.min_depth, 'cis contact')}, in bins of "
            f"{genome_name(card.genome)} that add up to {spaced_size(card.resolution)}."
        )
    elif not len(subject.cells):
        section.warn("This store holds no cells. `hiczarr ingest` adds them.")
    elif not (subject.labelling or subject.clustering):
        section.find(
            "No model or clustering has been made yet. `hiczarr classify` learns types from "
            "labelled cells, `hiczarr predict` takes them from a reference, and `hiczarr cluster` "
            "needs neither."
        )
    return section
