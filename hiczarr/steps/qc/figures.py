"""Depth, barcode ranks, and what became of the input rows."""

from collections.abc import Mapping, Sequence

import numpy as np

from hiczarr.reporting.chart import (
    Chart,
    chart,
    count_ticks,
    legend,
    literal,
    log_ticks,
    rows_chart,
    share_ticks,
    styled,
)
from hiczarr.reporting.palette import BLUE, MUTED, ORANGE, Groups, Look
from hiczarr.text import compact, percent


@styled
def depth(contacts: np.ndarray, passed: np.ndarray, threshold: int | None = None) -> Chart:
    figure = chart()
    axes = figure.add_subplot(xscale="log", xlabel="contacts in a cell", ylabel="cells")
    shown = np.maximum(contacts, 1)
    edges = np.geomspace(shown.min() / 1.2, shown.max() * 1.2, min(12 + len(shown) // 8, 48))
    every, kept = (np.histogram(values, edges)[0] for values in (shown, shown[passed]))
    failed = axes.stairs(every, edges, fill=True, color=ORANGE, visible=not passed.all())
    good = axes.stairs(kept, edges, fill=True, color=BLUE)
    names, keys = [f"passed ({passed.sum():,})"], [good]
    if not passed.all():
        names, keys = [*names, f"failed ({(~passed).sum():,})"], [*keys, failed]
    if threshold and threshold > edges[0] / 10:
        line = axes.axvline(threshold, color=MUTED, lw=1, ls="--")
        names, keys = [*names, f"minimum ({threshold:,})"], [*keys, line]  # type: ignore[list-item]
    count_ticks(axes.yaxis)
    log_ticks(axes.xaxis)
    legend(figure, names, keys)
    return figure


@styled
def depth_by_group(contacts: np.ndarray, groups: Groups) -> Chart:
    """Each group's median, quartiles, and 5th and 95th percentiles."""
    members = groups.members()
    names = [*map(groups.name, members)]
    figure, panels = rows_chart(names, xscale="log", xlabel="contacts in a cell")
    shown = np.maximum(contacts, 1)
    spans = np.array([np.percentile(shown[r], [5, 25, 50, 75, 95]) for r in members.values()])
    colours = [Look.of(code).colour for code in members]
    for axes, part in panels:
        positions, (least, low, median, high, most) = range(len(names))[part], spans[part].T
        axes.hlines(positions, least, most, colors=colours[part], lw=1.3)
        axes.hlines(positions, low, high, colors=colours[part], lw=min(16, 7 + 40 / len(names)))
        axes.plot(median, positions, "o", ms=5, mfc="white", mec=MUTED, mew=0.8)
        axes.set_xlim(spans.min() / 1.2, spans.max() * 1.2)
        axes.grid(axis="x")
        log_ticks(axes.xaxis, few=len(panels) > 1)
    return figure


@styled
def barcode_ranks(libraries: Sequence[tuple[Sequence[int], Sequence[int], int]]) -> Chart:
    """A library is its totals of contacts, descending, the barcodes with each, and its cells."""
    figure = chart()
    axes = figure.add_subplot(xscale="log", yscale="log", xlabel="rank", ylabel="contacts")
    for contacts, barcodes, cells in libraries:
        last_ranks = np.cumsum(barcodes)
        spread = np.geomspace(1, last_ranks[-1], 400).round()
        ranks = np.union1d(spread, np.clip([cells, cells + 1], 1, last_ranks[-1]))
        shown = np.maximum(contacts, 1)[np.searchsorted(last_ranks, ranks)]
        (rest,) = axes.plot(ranks[ranks >= cells], shown[ranks >= cells], color=ORANGE, ls="--")
        dots = "o" if cells < 20 else ""
        (kept,) = axes.plot(
            ranks[ranks <= cells], shown[ranks <= cells], f"-{dots}", color=BLUE, ms=4
        )
    log_ticks(axes.xaxis)
    log_ticks(axes.yaxis)
    if any(sum(barcodes) > cells for _, barcodes, cells in libraries):
        legend(figure, ["as many as became cells", "the other barcodes"], [kept, rest])
    return figure


@styled
def dropped_rows(kept: int, dropped: Mapping[str, int]) -> Chart:
    """The share of all rows read that was kept, and that was dropped for each reason."""
    fates = {"kept": kept} | dict(sorted(dropped.items(), key=lambda item: -item[1]))
    shares = np.array(list(fates.values())) / max(sum(fates.values()), 1)
    figure = chart()
    axes = figure.add_subplot(xlabel="share of the rows read")
    positions = np.arange(len(fates))
    thickness = min(0.7, 0.14 * len(fates))
    bars = axes.barh(positions, shares, thickness, color=[BLUE] + [ORANGE] * len(dropped))
    labels = [f"{percent(s)} ({compact(n)})" for s, n in zip(shares, fates.values(), strict=True)]
    axes.bar_label(bars, labels, padding=4)
    axes.set_yticks(positions, [literal(reason) for reason in fates])
    axes.set(ylim=(len(fates) - 0.4, -0.6), xlim=(0, 1.35), xticks=np.linspace(0, 1, 5))
    axes.spines["bottom"].set_bounds(0, 1)
    share_ticks(axes.xaxis)
    return figure
