"""The contacts and regions that set each group apart."""

from functools import partial

import numpy as np

from hiczarr.errors import InputError, ResourceError
from hiczarr.genome import Genome
from hiczarr.reporting.content import Entry, Plot, Section, Table, Value
from hiczarr.reporting.figures.markers import marker_track
from hiczarr.reporting.methods import spaced_size
from hiczarr.reporting.text import counted, listed, percent
from hiczarr.schema.export import MarkerParameters
from hiczarr.steps.clustering.checks import cluster_columns
from hiczarr.steps.markers import MIN_CELLS, Markers, find_markers
from hiczarr.steps.sections.subject import Subject

_WINDOWS = 1500
_LISTED, _MOST_OF_A_GROUP = 24, 5


def markers(subject: Subject) -> Section:
    section, groups = Section("markers", "Markers"), subject.groups
    rows = {groups.name(c): own for c, own in subject.sample.items() if len(own) >= MIN_CELLS}
    if len(rows) < 2:
        return section
    try:
        found = find_markers(subject.job, groups.title, groups=rows)
    except (InputError, ResourceError) as error:
        section.find(f"Markers were not sought. {error}")
        return section
    limits = MarkerParameters()
    section.introduction = (
        f"Bin pairs and regions, at {spaced_size(found.resolution)}, that one value of "
        f"{groups.title!r} has more contacts in than the others: at least "
        f"{2**limits.min_log2_fold:.2f} times as many, at a false discovery rate of "
        f"{percent(limits.fdr)}. Tested in {subject.sampled}; `hiczarr export --to markers` tests "
        "them all and writes every marker."
    )
    if groups.title not in subject.cells.columns or groups.title in cluster_columns(subject.store):
        section.introduction += " These groups came from the same contacts, so the rates flatter."
    contacts, regions = (table["group"].value_counts() for table in (found.contacts, found.regions))
    counts: list[list[Entry]] = [
        [name, cells, int(contacts.get(name, 0)), int(regions.get(name, 0))]
        for name, cells in found.groups.items()
    ]
    _judge(section, found, groups.title)
    if len(found.regions):
        caption = "Regions that a group has more contacts in, such as gains of copy number."
        draw = partial(marker_track, *_track(found, subject.store.genome))
        section.blocks.append(Plot("marker-regions", "Along the genome", caption, draw))
    header = [groups.title, "cells tested", "marker contacts", "marker regions"]
    section.blocks.append(Table("How many", header, counts))
    section.blocks += [table for table in _surest(found) if table.rows]
    return section


def _judge(section: Section, found: Markers, column: str) -> None:
    marked = {*found.contacts["group"], *found.regions["group"]}
    if not marked:
        section.find(f"No single contact or region sets one value of {column!r} apart.")
        return
    bare = listed(name for name in found.groups if name not in marked)
    section.find(
        f"{counted(len(found.contacts), 'marker contact')} and "
        f"{counted(len(found.regions), 'marker region')} set the values of {column!r} apart"
        + (f"; none marks {bare}." if bare else ".")
    )


def _track(found: Markers, genome: Genome) -> tuple[np.ndarray, list[str], list[str], np.ndarray]:
    """Each group's greatest fold change in each window of the genome."""
    shown = genome.featured
    bins = sum(chromosome.bins(found.resolution) for chromosome in shown)
    window = found.resolution * -(-bins // _WINDOWS)
    edges = np.cumsum([0, *(chromosome.bins(window) for chromosome in shown)])
    starts = {chromosome.name: edge for chromosome, edge in zip(shown, edges, strict=False)}
    effects = {name: np.zeros(edges[-1]) for name in found.groups}
    for region in found.regions.itertuples():
        first = starts[region.chrom]
        span = slice(first + region.start // window, first + -(-region.end // window))
        effects[region.group][span] = np.maximum(effects[region.group][span], region.log2_fold)
    return np.array(list(effects.values())), list(effects), list(starts), edges


def _surest(found: Markers) -> tuple[Table, Table]:
    most = int(np.clip(_LISTED // len(found.groups), 2, _MOST_OF_A_GROUP))
    contacts: list[list[Entry]] = [
        [
            own.group,
            _interval(own.chrom1, own.start1, own.end1),
            _interval(own.chrom2, own.start2, own.end2),
            *_evidence(own.log2_fold, own.fdr),
            *(Value(f"{own.share_in:.0%}"), Value(f"{own.share_out:.0%}")),
        ]
        for own in found.contacts.groupby("group", sort=False).head(most).itertuples()
    ]
    regions: list[list[Entry]] = [
        [own.group, _interval(own.chrom, own.start, own.end), *_evidence(own.log2_fold, own.fdr)]
        for own in found.regions.groupby("group", sort=False).head(most).itertuples()
    ]
    evidence = ["log2 fold", "FDR"]
    return (
        Table(
            "The surest contacts",
            [found.column, "from", "to", *evidence, "in its cells", "in others"],
            contacts,
            "The last two columns are the shares of cells that have the contact.",
        ),
        Table("The surest regions", [found.column, "region", *evidence], regions, folded=True),
    )


def _interval(chromosome: str, start: int, end: int) -> str:
    """As genome browsers take it."""
    return f"{chromosome}:{start:,}-{end:,}"


def _evidence(log2_fold: float, fdr: float) -> tuple[Value, Value]:
    return Value(f"{log2_fold:.2f}"), Value(f"{fdr:.1e}" if fdr > 1e-300 else "<1e-300")
