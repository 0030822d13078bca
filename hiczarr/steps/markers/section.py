"""The contacts, regions, compartments and genes that set each group apart."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice

import numpy as np
from matplotlib.colors import LinearSegmentedColormap
from pandas import DataFrame, concat

from hiczarr.dataset.cells import cluster_columns
from hiczarr.dataset.subject import Subject
from hiczarr.errors import InputError, ResourceError
from hiczarr.genome import Genome, spaced_size
from hiczarr.reporting.chart import FULL, Chart, chart, colour_bar, labels, literal, styled
from hiczarr.reporting.content import Entry, Plot, Section, Table, Value
from hiczarr.reporting.figures import matrix
from hiczarr.reporting.palette import FAINT
from hiczarr.steps.markers import MIN_CELLS, MarkerParameters, Markers, find_markers
from hiczarr.steps.markers.naming import GeneTests
from hiczarr.steps.markers.scores import MIN_EFFECT, differences
from hiczarr.steps.score import compartment_resolution, stored_scores
from hiczarr.steps.score.result import Scores
from hiczarr.steps.score.section import score_section
from hiczarr.text import counted, listed, percent

POSITION = 80
_WINDOWS = 500
_LEAST_DRAWN = 10
_MOST_GENES, _LISTED_GENES = 32, 10
_LISTED, _MOST_OF_A_GROUP = 24, 5


def sections(subject: Subject) -> Iterator[Section]:
    if not len(subject.cells):
        return
    groups = subject.groups
    rows = {groups.name(c): cells for c, cells in subject.sample.items() if len(cells) >= MIN_CELLS}
    sought = subject.choices.markers and len(rows) > 1
    compartments, bodies = (
        stored_scores(subject.store, kind) for kind in ("compartments", "genes")
    )
    annotated = next((s for s in (bodies, compartments) if s and s.annotation.genes), None)
    if annotated and (sought or bodies):
        section = score_section(subject, annotated, "genes", "Genes")
        yield _differential(subject, section, annotated, rows) if sought else section
    elif compartments and sought:
        section = score_section(subject, compartments, "differential", "Differential bins")
        yield _differential(subject, section, compartments, rows)
    if sought:
        yield _markers(subject, rows)


def _differential(
    subject: Subject, section: Section, scores: Scores, rows: dict[str, np.ndarray]
) -> Section:
    """Each group's top genes, as `export` tests them; or its top bins, if there are no genes."""
    genes, by, rate = scores.annotation.genes, subject.groups.title, MarkerParameters().fdr
    noun = "gene" if genes else "bin"
    try:
        if genes:
            tests = GeneTests.of(subject.job, rows, genes).tests
        else:
            tests = {"compartment": differences(subject.job, scores, rows)}
    except (InputError, ResourceError) as error:
        section.find(f"Differential {noun}s were not computed. {error}")
        return section
    section.introduction = (
        f"Each {noun} is judged by its {listed(map(repr, tests))} score{'s' * (len(tests) > 1)}, "
        f"in each value of {by!r} against the others. Tested in {subject.sampled}."
        + _caveat(subject)
        + " `hiczarr score --kind compartments --genes FILE` would name the genes." * (not genes)
    )
    section.methods.append(
        f"Differential {noun}s had a Cohen's d of at least {MIN_EFFECT:g} between one group and "
        f"the others in their {' or '.join(tests)} score, at a Benjamini-Yekutieli false discovery "
        f"rate of {rate:g} by both Welch's and Student's test, in {subject.sampled}."
    )
    parts = [test.table(rate).assign(score=name) for name, test in tests.items()]
    table = concat(parts, ignore_index=True).query("effect > 0")
    if not len(table):
        section.find(f"No {noun} scores higher in one value of {by!r} than in the others.")
        return section
    table = table.iloc[np.lexsort((-table["effect"], table["group"].map([*rows].index)))]
    table = table.drop_duplicates(["group", "name"], ignore_index=True)
    size = compartment_resolution(subject.store.resolution) if genes else 1
    higher = _one_for_each_bin(table, size).groupby("group", sort=False)
    firsts = (f"{listed(part['name'][:3])} for {group}" for group, part in higher)
    named = "; ".join(islice(firsts, 6)) + "; and so on" * (higher.ngroups > 6)
    section.find(f"The top {noun}s of each value of {by!r} are {named}.")

    top = higher.head(int(np.clip(_MOST_GENES // len(rows), 1, 8))).drop_duplicates("name")
    effects = [
        tests[score].effect[:, tests[score].features.index.get_loc(name)]
        for name, score in zip(top["name"], top["score"], strict=True)
    ]
    limit, titles = float(top["effect"].max()), (by, noun, "effect size (Cohen's d)")
    draw = partial(matrix, np.transpose(effects), [*rows], [*top["name"]], titles, (-limit, limit))
    caption = "Red is a higher score in that group than in the other cells, and blue a lower."
    lines: list[list[Entry]] = [
        [group, int((table["group"] == group).sum()), ", ".join(part["name"][:_LISTED_GENES])]
        for group, part in higher
    ]
    details: list[list[Entry]] = [
        [
            row.group,
            row.name,
            _interval(row.chrom, row.start, row.end),
            row.score,
            *_statistics(row.effect, row.fdr),
        ]
        for row in higher.head(_LISTED_GENES).itertuples()
    ]
    every = (
        "By effect size."
        + " Genes in one bin score alike, so only the longest is named." * bool(genes)
        + f" `hiczarr export --to markers` writes every {noun}, from every cell."
    )
    header = [by, noun, "position", "score", "effect", "FDR"]
    section.blocks += [
        Plot(f"top-{noun}s", f"Top {noun}s by {by}", caption, draw),
        Table(f"The {noun}s that score higher", [by, "how many", f"top {noun}s"], lines, every),
        Table("Their effects", header, details, folded=True),
    ]
    return section


def _one_for_each_bin(table: DataFrame, resolution: int) -> DataFrame:
    """Of a group's genes whose middles share a bin, the longest. The order stays."""
    genes = table.assign(
        bin=(table["start"] + table["end"]) // (2 * resolution),
        length=table["end"] - table["start"],
    )
    longest = genes.sort_values("length", ascending=False, kind="stable")
    return longest.drop_duplicates(["group", "chrom", "bin"]).sort_index()


def _caveat(subject: Subject) -> str:
    title = subject.groups.title
    derived = title not in subject.cells.columns or title in cluster_columns(subject.store)
    return " These groups came from the same contacts, so the rates are optimistic." * derived


def _markers(subject: Subject, rows: dict[str, np.ndarray]) -> Section:
    section, groups = Section("markers", "Markers"), subject.groups
    try:
        found = find_markers(subject.job, groups.title, groups=rows)
    except (InputError, ResourceError) as error:
        section.find(f"Markers were not computed. {error}")
        return section
    limits = MarkerParameters()
    section.introduction = (
        f"Bin pairs and regions, at {spaced_size(found.resolution)}, that one value of "
        f"{groups.title!r} has more contacts in than the others: at least "
        f"{2**limits.min_log2_fold:.2f} times as many, at a false discovery rate of "
        f"{percent(limits.fdr)}. Tested in {subject.sampled}. `hiczarr export --to markers` "
        f"writes every marker, from every cell that passes.{_caveat(subject)}"
    )
    contacts, regions = (table["group"].value_counts() for table in (found.contacts, found.regions))
    counts: list[list[Entry]] = [
        [name, cells, int(contacts.get(name, 0)), int(regions.get(name, 0))]
        for name, cells in found.groups.items()
    ]
    _findings(section, found, groups.title)
    section.blocks += _tracks(found, subject.store.genome)
    header = [groups.title, "cells tested", "marker contacts", "marker regions"]
    section.blocks.append(Table("How many", header, counts))
    section.methods.append(
        "Markers were the bin pairs and bins with more contacts in one group than in the "
        f"others (log2 fold change of at least {limits.min_log2_fold:g}) by both a "
        "quasi-Poisson likelihood-ratio test and Welch's test across cells, at a "
        f"Benjamini-Hochberg false discovery rate of {limits.fdr:g}, in {subject.sampled}."
    )
    section.blocks += [table for table in _most_significant(found) if table.rows]
    return section


def _findings(section: Section, found: Markers, column: str) -> None:
    marked = {*found.contacts["group"], *found.regions["group"]}
    if not marked:
        section.find(f"No single contact or region sets one value of {column!r} apart.")
        return
    bare = listed(name for name in found.groups if name not in marked)
    kinds = {"marker contact": len(found.contacts), "marker region": len(found.regions)}
    how_many = listed(counted(number, kind) for kind, number in kinds.items() if number)
    none = f"; none marks {bare}" if bare else ""
    section.find(f"The values of {column!r} are set apart by {how_many}{none}.")


def _tracks(found: Markers, genome: Genome) -> Iterator[Plot]:
    """The genome in windows: each group's marker contacts, and its regions' fold changes."""
    shown, groups = genome.featured, list(found.groups)
    bins = sum(chromosome.bins(found.resolution) for chromosome in shown)
    window = found.resolution * -(-bins // _WINDOWS)
    edges = np.cumsum([0, *(chromosome.bins(window) for chromosome in shown)])
    first = {chromosome.name: edge for chromosome, edge in zip(shown, edges, strict=False)}
    names = groups, list(first), edges
    if len(contacts := found.contacts) >= _LEAST_DRAWN:
        ends = np.zeros((len(groups), edges[-1]))
        rows, offsets = contacts["group"].map(groups.index), contacts["chrom1"].map(first)
        for side in ("start1", "start2"):
            np.add.at(ends, (rows, offsets + contacts[side] // window), 1)
        caption = f"How many marker contacts end in each {spaced_size(window)}."
        draw = partial(marker_track, ends, "contact ends", *names)
        yield Plot("marker-contacts", "Marker contacts along the genome", caption, draw)
    if len(found.regions) >= _LEAST_DRAWN:
        folds = np.zeros((len(groups), edges[-1]))
        for region in found.regions.itertuples():
            track = folds[groups.index(region.group), first[region.chrom] :]
            span = track[region.start // window : -(-region.end // window)]
            np.maximum(span, region.log2_fold, out=span)
        caption = "Regions that a group has more contacts in, such as gains of copy number."
        draw = partial(marker_track, folds, "log2 fold change", *names)
        yield Plot("marker-regions", "Marker regions along the genome", caption, draw)


def _most_significant(found: Markers) -> tuple[Table, Table]:
    most = int(np.clip(_LISTED // len(found.groups), 2, _MOST_OF_A_GROUP))
    contacts: list[list[Entry]] = [
        [
            marker.group,
            _interval(marker.chrom1, marker.start1, marker.end1),
            _interval(marker.chrom2, marker.start2, marker.end2),
            *_statistics(marker.log2_fold, marker.fdr),
            *(Value(f"{marker.share_in:.0%}"), Value(f"{marker.share_out:.0%}")),
        ]
        for marker in found.contacts.groupby("group", sort=False).head(most).itertuples()
    ]
    regions: list[list[Entry]] = [
        [
            marker.group,
            _interval(marker.chrom, marker.start, marker.end),
            *_statistics(marker.log2_fold, marker.fdr),
        ]
        for marker in found.regions.groupby("group", sort=False).head(most).itertuples()
    ]
    statistics = ["log2 fold", "FDR"]
    return (
        Table(
            "The most significant contacts",
            [found.column, "from", "to", *statistics, "in its cells", "in others"],
            contacts,
            "The last two columns are the shares of cells that have the contact.",
        ),
        Table(
            "The most significant regions",
            [found.column, "region", *statistics],
            regions,
            folded=True,
        ),
    )


def _interval(chromosome: str, start: int, end: int) -> str:
    """As genome browsers take it."""
    return f"{chromosome}:{start:,}-{end:,}"


def _statistics(effect: float, fdr: float) -> tuple[Value, Value]:
    return Value(f"{effect:.2f}"), Value(f"{fdr:.1e}" if fdr > 1e-300 else "<1e-300")


_GAIN = LinearSegmentedColormap.from_list("gain", ["white", "#e8825f", "#b2182b", "#4d0018"])


@styled
def marker_track(
    effects: np.ndarray,
    unit: str,
    groups: Sequence[str],
    chromosomes: Sequence[str],
    edges: np.ndarray,
) -> Chart:
    """`effects` is groups by windows of the genome. `edges` bound the chromosomes."""
    figure = chart(FULL, max(1.9, 0.8 + min(0.36 * len(groups), 1 + 0.17 * len(groups))))
    axes = figure.add_subplot(xlabel="chromosome")
    limit = float(np.percentile(effects[effects > 0], 98))
    extent = (0, effects.shape[1], len(groups) - 0.5, -0.5)
    image = axes.imshow(effects, _GAIN, vmin=0, vmax=limit, aspect="auto", extent=extent)
    axes.vlines(edges, *extent[2:], color=FAINT, lw=0.5)
    axes.hlines(np.arange(len(groups) + 1) - 0.5, *extent[:2], color=FAINT, lw=0.5)
    named = np.flatnonzero(np.diff(edges) > edges[-1] / 70)
    names = [literal(chromosomes[index].removeprefix("chr"), 8) for index in named.tolist()]
    axes.set_xticks((edges[named] + edges[named + 1]) / 2, names, size=8)
    axes.set_yticks(range(len(groups)), labels(groups))
    axes.set(xlim=extent[:2], ylim=extent[2:])
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    colour_bar(image, figure, unit, ax=axes, pad=0.015, shrink=min(1, 8 / len(groups)))
    return figure
