"""A bulk reference: its files, and how alike its types are."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from hiczarr.dataset.subject import Subject
from hiczarr.genome import genome_name, spaced_size
from hiczarr.reporting.content import Entry, Headline, Plot, Section, Table, Value
from hiczarr.reporting.figures import matrix
from hiczarr.schema.classify import ModelCard
from hiczarr.schema.reference import Sources
from hiczarr.steps.reference.result import BulkReference
from hiczarr.text import about, compact, listed

POSITION = 35
_MOST_WRITTEN = 20
"""With more types than this, the squares are too small for their numbers."""


def sections(subject: Subject) -> Iterator[Section]:
    run = subject.model("reference")
    if run is None:
        return
    result, name = BulkReference.open(subject.store, run), subject.model_name(run)
    section, card = subject.section("reference", "Bulk reference", run), result.card
    section.headlines.append(Headline(f"{len(card.classes):,}", f"types in the {name}"))
    section.find(
        f"The {name} has the types {listed(card.classes, 10)}, from {result.sources.kinds}. "
        f"`hiczarr predict` can use it on cells of {genome_name(card.genome)}."
    )
    show_sources(section, name, card, result.sources)
    yield section


def show_sources(section: Section, name: str, card: ModelCard, sources: Sources) -> None:
    """Add a bulk reference's warnings, the similarity of its types, and its files."""
    section.introduction = (
        f"The {name} was made from {sources.kinds}, in bins of {spaced_size(card.resolution)}. It "
        "has no labelled cells, so its accuracy could not be measured."
    )
    for note in sources.notes:
        section.warn(about(name, note))
    similarity, types = np.array(sources.similarity), card.classes
    written = np.ndenumerate(similarity) if len(types) <= _MOST_WRITTEN else ()
    texts = {(row, column): f"{value:z.2f}" for (row, column), value in written}
    limits = -1 if (similarity < 0).any() else 0, 1
    draw = partial(matrix, similarity, types, types, ("", "", "correlation"), limits, texts)
    caption = "The correlation of the types' expected contacts. Near 1, two are hard to tell apart."
    rows: list[list[Entry]] = [
        [
            *(file.type, file.name, file.kind, spaced_size(file.resolution)),
            Value(compact(file.contacts) if file.contacts else "–"),
            *(listed(file.missing), listed(file.rejected), file.digest[:16]),
        ]
        for file in sources.files
    ]
    header = ["type", "file", "kind", "bins", "contacts", "missing", "not used", "SHA-256, start"]
    unused = "A track's chromosome is not used if it shows arms, or is unlike every other track's."
    section.blocks += [
        Plot(f"{section.key}-similarity", "How alike the types are", caption, draw),
        Table("Its files", header, rows, unused),
    ]
