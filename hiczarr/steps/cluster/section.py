"""Clusters, the other counts that were possible, and what else they might follow."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from hiczarr.dataset.cells import INGEST, cluster_columns, group_rows
from hiczarr.dataset.subject import Subject
from hiczarr.reporting.chart import Chart, chart, count_ticks, legend, marker, share_ticks, styled
from hiczarr.reporting.content import Entry, Headline, Plot, Section, Table, Value
from hiczarr.reporting.figures import composition, confusion
from hiczarr.reporting.palette import Groups, Look, crossed
from hiczarr.schema.cluster import Clusters
from hiczarr.schema.store import Run
from hiczarr.steps.cluster.influences import CYCLE
from hiczarr.steps.cluster.result import Clustering
from hiczarr.text import counted, listed, percent

POSITION = 50
_MOST_LISTED = 6


def sections(subject: Subject) -> Iterator[Section]:
    if run := subject.clustering:
        yield _clusters(subject, run)


def _clusters(subject: Subject, run: Run) -> Section:
    section = subject.section("clusters", "Clusters", run)
    result = Clustering.of(subject.store, run)
    found, given = result.description, result.parameters
    embedding = subject.store.find(run.recipe.inputs["embedding"][0])
    source = f" of the {embedding.recipe.parameters['method']} embedding" if embedding else ""
    corrected = f", corrected for {listed(map(repr, given.batch))}" * bool(given.batch)
    section.introduction = (
        f"Found without labels, by {given.method} in {counted(found.components, 'component')}"
        f"{source}{corrected}."
    )
    section.headlines.append(Headline(f"{len(found.sizes):,}", "clusters"))
    for warning in result.warnings:
        section.warn(warning)
    sizes = listed(f"{size:,}" for size in found.sizes)
    if len(found.sizes) > _MOST_LISTED:
        sizes = f"{min(found.sizes):,} to {max(found.sizes):,}"
    text = f"The cells fall into {counted(len(found.sizes), 'cluster')}, of {sizes} cells."
    if found.metrics:
        text += (
            f" Matched one to one with {given.label!r}, they agree for "
            f"{percent(found.metrics.accuracy.value)} of cells (ARI {found.metrics.ari.value:.2f})."
        )
    section.find(text)

    names = subject.cells.aligned(np.array(result.names, object), run, None)
    for part in _divisions(subject, run):
        parts = zip(part.cluster_names, part.description.sizes, strict=True)
        section.find(
            f"Cluster {part.cluster_names[0].rpartition('.')[0]} was divided again, into "
            f"{listed((f'{name} ({size:,} cells)' for name, size in parts), _MOST_LISTED)}."
        )
        section.runs.append(part.run)
        finer = subject.cells.aligned(np.array(part.names, object), part.run, "")
        names = np.where(finer == "", names, finer)
    groups = Groups.of("cluster", group_rows(names), len(names), rest="none").folded()
    section.blocks.append(Plot("cluster-sizes", "Sizes", "", partial(composition, groups)))
    labels = subject.groups
    if labels.title not in ("", *cluster_columns(subject.store)) and (labels.codes >= 0).any():
        draw = partial(confusion, *crossed(labels, groups), (labels.title, groups.title))
        section.blocks.append(Plot("cluster-agreement", f"Clusters by {labels.title}", "", draw))
    depth, *columns = result.influences
    # Other columns of the table are no part of this page.
    warned = (c.source for c in columns if repr(c.source) in " ".join(result.warnings))
    shown = {*given.batch, *subject.choices.include, *warned, INGEST, CYCLE}
    columns = sorted((c for c in columns if c.source in shown), key=lambda c: -c.overall)
    shares = {column.source: column.components for column in [depth, *columns][:_MOST_LISTED]}
    caption = (
        "A component that follows depth or a batch closely may separate cells for technical "
        "reasons. `--include COLUMN` adds a column of the cell table."
    )
    section.blocks.append(
        Plot("influences", "Depth and batch", caption, partial(influences, shares))
    )
    if found.choices:
        section.blocks.append(_choices(found))
    return section


def _divisions(subject: Subject, run: Run) -> list[Clustering]:
    """The sub-clusterings whose clusters now stand in this clustering's column, coarsest first."""
    found: dict[str, Clustering] = {}
    for column in set(subject.columns_of(run)) & set(subject.cells.columns):
        present = {value for value in subject.cells.column(column) if value}
        for other in subject.store.runs("cluster"):
            part = Clustering.of(subject.store, other)
            if other.id != run.id and part.parent and part.parent.column == column:
                first = part.cluster_names[0]
                stands = any(f"{value}.".startswith(f"{first}.") for value in present)
                if stands and len(part.cluster_names) > 1:
                    found[part.parent.value] = part
    return [found[parent] for parent in sorted(found)]


def _choices(found: Clusters) -> Table:
    rows: list[list[Entry]] = [
        [
            choice.clusters,
            Value(f"{choice.overlap:.3f}"),
            Value(
                "–"
                if choice.p_value is None
                else f"{choice.p_value:.2g}"
                if choice.p_value >= 0.001
                else "<0.001"
            ),
            listed((f"{size:,}" for size in choice.sizes), _MOST_LISTED),
            "chosen" * (choice.clusters == len(found.sizes)),
        ]
        for choice in found.choices
    ]
    caption = (
        "Overlap is 0 where no two clusters touch. A small p means that even the two closest "
        "clusters have a gap between them. `--clusters N` takes another row."
    )
    header = ["clusters", "overlap", "p", "sizes", ""]
    return Table("Coarser and finer choices", header, rows, caption, width="half")


@styled
def influences(shares: Mapping[str, Sequence[float]]) -> Chart:
    """For depth and each batch column, the share of each component's variance that it explains."""
    figure = chart()
    axes = figure.add_subplot(xlabel="component", ylabel="variance explained", ylim=(0, 1.02))
    lines = []
    for code, values in enumerate(shares.values()):
        lines += axes.plot(np.arange(len(values)) + 1, values, lw=1, **marker(Look.of(code), 4.5))
    count_ticks(axes.xaxis)
    axes.grid(axis="y")
    share_ticks(axes.yaxis)
    legend(figure, list(shares), lines)
    return figure
