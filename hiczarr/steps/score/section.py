"""The report's sections on compartment and insulation scores, and on the cell cycle.

The genes and compartments that set each group apart are in the section of `markers`.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from matplotlib.colors import Normalize

from hiczarr.dataset.cells import group_rows
from hiczarr.dataset.rows import in_blocks
from hiczarr.dataset.subject import Subject
from hiczarr.genome import spaced_size
from hiczarr.reporting.chart import (
    FULL,
    Chart,
    chart,
    colour_bar,
    labels,
    legend,
    literal,
    share_ticks,
    styled,
)
from hiczarr.reporting.content import Plot, Section
from hiczarr.reporting.figures import composition, confusion, draw_cells
from hiczarr.reporting.palette import FAINT, Groups, Look, crossed
from hiczarr.steps.score import stored_scores
from hiczarr.steps.score.cycle import PHASES, phases
from hiczarr.steps.score.methods import describe
from hiczarr.steps.score.result import Scores, scored_cells
from hiczarr.text import counted, listed, percent

POSITION = 75
_MOST_BINS = 500
_PROFILES = {
    "compartments": (
        "Compartments",
        "Red is higher than the chromosome's median, as the A compartment is, and blue is lower.",
    ),
    "insulation": ("Insulation", "Blue stripes, with few contacts across them, are boundaries."),
}


def sections(subject: Subject) -> Iterator[Section]:
    if not len(subject.cells):
        return
    for kind in _PROFILES:
        if scores := stored_scores(subject.store, kind):
            yield _profiles(subject, scores)
    if scores := stored_scores(subject.store, "cycle"):
        yield _cycle(subject, scores)


def score_section(subject: Subject, scores: Scores, key: str, title: str) -> Section:
    """An empty section about the runs of a score, one for each batch."""
    section, store = subject.section(key, title, scores.run), subject.store
    section.runs, section.introduction = list(scores.runs), describe(scores.run.recipe)
    batches = (batch for run in scores.runs for batch in scored_cells(store, run.recipe))
    scored = {name for batch in batches for name in batch.cells.names}
    if not section.outdated and (added := len(set(subject.cells.names) - scored)):
        section.introduction += (
            f" The store has no scores yet for {counted(added, 'cell')}, so those that are shown "
            "were scored for this page alone."
        )
    return section


def _profiles(subject: Subject, scores: Scores) -> Section:
    """Each group's mean score along the chromosome of the maps."""
    kind, chromosome, size = (
        scores.parameters.kind,
        subject.chromosome,
        scores.parameters.resolution,
    )
    title, colours = _PROFILES[kind]
    section = score_section(subject, scores, kind, title)
    columns = np.flatnonzero(scores.features["chrom"] == chromosome.name)
    means = np.array([_mean(scores, rows, columns) for rows in subject.sample.values()])
    if means.size:  # Insulation is 0 where no read maps.
        means[:, ~means.any(axis=0)] = np.nan
    if not np.isfinite(means).any():
        return section
    side = min(len(columns), _MOST_BINS)
    first = int(np.convolve(np.isfinite(means).sum(axis=0), np.ones(side), "valid").argmax())
    span = first * size / 1e6, (first + side) * size / 1e6
    names, by = [*map(subject.groups.name, subject.sample)], subject.groups.title
    draw = partial(profiles, means[:, first : first + side], names, chromosome.name, span)
    caption = (
        f"The mean score of each {spaced_size(size)} bin, in {subject.sampled}. {colours} Grey "
        "bins have no score."
    )
    section.blocks.append(Plot(kind, f"{title} by {by}" if by else title, caption, draw))
    return section


def _mean(scores: Scores, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    sums, counts = np.zeros((2, len(columns)))
    for block in in_blocks(rows, scores.scorer.block):
        values = scores.observed(block)[:, columns]
        sums, counts = sums + np.nansum(values, axis=0), counts + np.isfinite(values).sum(axis=0)
    return np.divide(sums, counts, out=np.full_like(sums, np.nan), where=counts > 0)


def _cycle(subject: Subject, scores: Scores) -> Section:
    section, cells = score_section(subject, scores, "cycle", "Cell cycle"), subject.cells
    shares = scores.observed()[:, :2]
    written = (name for name in subject.columns_of(scores.run) if name.startswith("phase"))
    title = next(written, "phase_scored" if "phase" in cells.columns else "phase")
    called = Groups.of(title, group_rows(phases(*shares.T)), len(cells), PHASES, "no phase")
    rows = np.flatnonzero(subject.usable & (called.codes >= 0))
    if not len(rows):
        section.find("No cell has a phase of the cell cycle, since their bins are too coarse.")
        return section
    section.columns.append(called)
    called, groups = called.take(rows), subject.groups.take(rows)
    sizes = (f"{percent(len(r) / len(rows))} {called.name(c)}" for c, r in called.members().items())
    section.find(f"The cell-cycle phases of {counted(len(rows), 'cell')} are {listed(sizes)}.")
    caption = "Cells move round this plot in the course of a cycle. Failed cells are left out."
    section.blocks += [
        Plot("cycle", "Near and mitotic contacts", caption, partial(cycle, shares[rows], called)),
        Plot("phases", "Phases", "", partial(composition, called)),
    ]
    if groups.title != title and len(groups.members()) > 1:
        caption = "A group that is all in one phase may be a stage of the cycle and not a type."
        draw = partial(confusion, *crossed(groups, called), (groups.title, title))
        section.blocks.append(Plot("phases-by-type", f"Phases by {groups.title}", caption, draw))
    return section


@styled
def profiles(
    means: np.ndarray, names: Sequence[str], chromosome: str, span: tuple[float, float]
) -> Chart:
    """`means` is groups by bins. `span` is where they start and end, in megabases."""
    figure = chart(FULL, max(1.9, 0.8 + min(0.36 * len(names), 1 + 0.17 * len(names))))
    axes = figure.add_subplot(xlabel=f"{literal(chromosome)} (Mb)", facecolor=FAINT)
    middle = np.nanmedian(means)
    reach = np.nanpercentile(np.abs(means - middle), 98) or 1
    scale, extent = Normalize(middle - reach, middle + reach), (*span, len(names) - 0.5, -0.5)
    image = axes.imshow(means, "RdBu_r", scale, aspect="auto", extent=extent)
    axes.hlines(np.arange(1, len(names)) - 0.5, *span, color="white", lw=1.5)
    axes.set_yticks(range(len(names)), labels(names))
    axes.spines[:].set_visible(False)
    shape = {"pad": 0.015, "shrink": min(1, 8 / len(names)), "extend": "both"}
    colour_bar(image, figure, "mean score", ax=axes, **shape)
    return figure


@styled
def cycle(shares: np.ndarray, called: Groups) -> Chart:
    """`shares` has each cell's near and mitotic share."""
    figure = chart()
    axes = figure.add_subplot(xlabel="mitotic share (2 to 12 Mb)", ylabel="near share (under 2 Mb)")
    members = called.members()
    draw_cells(axes, shares[:, ::-1], members)
    share_ticks(axes.xaxis)
    share_ticks(axes.yaxis)
    legend(figure, [*map(called.name, members)], [*map(Look.of, members)])
    return figure
