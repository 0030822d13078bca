"""Clusters, the other counts that were possible, and what else they might follow."""

from functools import partial

import numpy as np

from hiczarr.reporting.content import Entry, Headline, Plot, Section, Table, Value
from hiczarr.reporting.figures.answers import composition
from hiczarr.reporting.figures.embedding import influences
from hiczarr.reporting.figures.evaluation import confusion
from hiczarr.reporting.palette import Groups
from hiczarr.schema.cluster import Clusters
from hiczarr.schema.store import Run
from hiczarr.steps.cells import group_rows
from hiczarr.steps.clustering.checks import cluster_columns
from hiczarr.steps.clustering.results import Clustering
from hiczarr.steps.qc import label_column
from hiczarr.steps.sections.answers import crossed
from hiczarr.steps.sections.subject import Subject
from hiczarr.text import counted, listed, percent

_MOST_LISTED = 6


def clusters(subject: Subject, run: Run) -> Section:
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

    numbers = group_rows((number and str(number)) or None for number in result.labels)
    rows = np.arange(len(result.labels))
    groups = Groups.of("cluster", numbers, len(rows), rest="none")
    section.blocks.append(Plot("cluster-sizes", "Sizes", "", partial(composition, groups)))
    labels = subject.groups.take(rows)
    if labels.title not in ("", *cluster_columns(subject.store)) and (labels.codes >= 0).any():
        draw = partial(confusion, *crossed(labels, groups), (labels.title, groups.title))
        section.blocks.append(Plot("cluster-agreement", f"Clusters by {labels.title}", "", draw))
    depth, *columns = result.influences
    types = label_column(subject.cells)
    columns = sorted((own for own in columns if own.source != types), key=lambda own: -own.overall)
    shares = {own.source: own.components for own in [depth, *columns][:_MOST_LISTED]}
    caption = "A component that follows depth or a batch closely may part cells by technique."
    section.blocks.append(
        Plot("influences", "Depth and batch", caption, partial(influences, shares))
    )
    if found.choices:
        section.blocks.append(_choices(found))
    return section


def _choices(found: Clusters) -> Table:
    rows: list[list[Entry]] = [
        [
            choice.clusters,
            Value(f"{choice.overlap:.3f}"),
            listed((f"{size:,}" for size in choice.sizes), _MOST_LISTED),
            "taken" * (choice.clusters == len(found.sizes)),
        ]
        for choice in found.choices
    ]
    caption = "Overlap is 0 where no two clusters touch. `--clusters N` takes another row."
    header = ["clusters", "overlap", "sizes", ""]
    return Table("Coarser and finer choices", header, rows, caption, width="half")
