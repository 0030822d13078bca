"""Charts of predictions and of their quality, which several sections share."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from hiczarr.reporting.chart import (
    FULL,
    HALF,
    Chart,
    chart,
    count_ticks,
    legend,
    literal,
    log_ticks,
    marker,
    rows_chart,
    share_ticks,
    styled,
)
from hiczarr.reporting.palette import BLUE, COLOURS, FAINT, INK, MUTED, ORANGE, Groups, Look
from hiczarr.schema.evaluation import LearningCurves, Reliability, Roc
from hiczarr.text import percent

_MOST_NAMED = 60
"""Past this many rows or columns, neither names nor counts could be read."""

MOST_CURVES = len(COLOURS)


@styled
def confusion(
    counts: np.ndarray,
    rows: Sequence[str],
    columns: Sequence[str],
    titles: tuple[str, str] = ("label", "most likely type"),
) -> Chart:
    """Cells by label and by answer, shaded by their share of the row."""
    width = HALF if len(columns) <= 12 else FULL
    figure = chart(width, float(np.clip(1.6 + 0.2 * len(rows), 4.0, FULL)))
    axes = figure.add_subplot(ylabel=literal(titles[0]), xlabel=literal(titles[1]))
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    bar = figure.colorbar(image, label="share of the row", shrink=min(1, 12 / len(rows)), aspect=25)
    bar.ax.spines[:].set_visible(False)
    share_ticks(bar.ax.yaxis)
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    if max(counts.shape) > _MOST_NAMED:
        axes.set(xticks=[], yticks=[])
        return figure
    size = 9 if len(columns) <= 8 else 7
    names = [literal(name, 20) for name in columns]
    crowded = max(map(len, names)) * len(names) > 8 * width
    axes.set_xticks(range(len(columns)), names, size=size)
    for name in axes.get_xticklabels() if crowded else ():
        name.set(rotation=45, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(rows)), [literal(name, 20) for name in rows], size=size)
    # In a large matrix, single strays would bury the confusions that matter.
    for row, column in np.argwhere(shares > (0 if counts.size <= 400 else 0.02)):
        colour = "white" if shares[row, column] > 0.55 else INK
        count = f"{counts[row, column]:,}" if len(columns) <= 8 else str(counts[row, column])
        own = size if len(columns) <= 30 else 5.5
        text = axes.text(column, row, count, ha="center", va="center", color=colour, size=own)
        text.set_in_layout(False)
    return figure


@styled
def roc(names: Sequence[str], curves: Sequence[Roc], codes: Sequence[int]) -> Chart:
    """One type against the rest. Of many types, the hardest are named and the others grey."""
    figure = chart(height=3.8)
    axes = figure.add_subplot(xlabel="false positive rate", ylabel="true positive rate")
    axes.plot([0, 1], [0, 1], color=FAINT, lw=1, ls="--")
    hardest = sorted(range(len(curves)), key=lambda index: curves[index].auc)
    named = hardest if len(curves) <= MOST_CURVES else hardest[:6]
    labels: list[str] = []
    lines = []
    for index, curve in enumerate(curves):
        rates = curve.false_positive_rate, curve.true_positive_rate
        if index in named:
            dots = marker(Look.of(codes[index]), 5, markevery=(0.03 * len(labels), 0.25))
            lines += axes.plot(*rates, zorder=3, **dots)
            labels.append(f"{names[index]} ({curve.auc:.3f})")
        else:
            axes.plot(*rates, color=FAINT, lw=0.7)
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    legend(figure, labels, lines)
    return figure


@styled
def calibration(reliability: Reliability) -> Chart:
    figure = chart()
    axes = figure.add_subplot(xlabel="stated probability", ylabel="share correct")
    axes.plot([0, 1], [0, 1], color=FAINT, lw=1, ls="--")
    cells = np.array(reliability.cells)
    points = reliability.probability, reliability.accuracy
    areas = 14 + 260 * np.sqrt(cells / cells.max())
    axes.scatter(*points, areas, color=BLUE, alpha=0.85, lw=0, zorder=3, clip_on=False)
    for x, y, count, area in zip(*points, cells, areas, strict=True):
        above = (0, np.sqrt(area) / 2 + 2)
        axes.annotate(
            f"{count:,}", (x, y), above, textcoords="offset points", ha="center", color=MUTED
        )
    axes.set(xlim=(-0.02, 1.06), ylim=(-0.04, 1.14))
    axes.set(xticks=np.linspace(0, 1, 6), yticks=np.linspace(0, 1, 6))
    share_ticks(axes.xaxis)
    share_ticks(axes.yaxis)
    return figure


@styled
def learning(curves: LearningCurves) -> Chart:
    figure = chart(FULL, 3.2)
    panels = {
        "loss": (curves.loss, curves.validation_loss),
        "accuracy": (curves.accuracy, curves.validation_accuracy),
    }
    for axes, (name, (training, validation)) in zip(
        figure.subplots(1, 2), panels.items(), strict=True
    ):
        lines = axes.plot(np.arange(len(training)) + 1, training, color=BLUE)
        lines += axes.plot(np.arange(len(validation)) + 1, validation, color=ORANGE, ls="--")
        lines.append(axes.axvline(curves.epochs, color=MUTED, lw=1, ls=":"))
        axes.set(xlabel="epoch", ylabel=name)
        count_ticks(axes.xaxis)
    legend(figure, ["training", "validation", f"epoch chosen ({curves.epochs})"], lines)
    return figure


@styled
def composition(groups: Groups) -> Chart:
    """The cells in each group, those of none last."""
    codes = [*range(len(groups.names)), *[-1] * bool((groups.codes < 0).any())]
    sizes = [int((groups.codes == code).sum()) for code in codes]
    figure, panels = rows_chart([*map(groups.name, codes)], xlabel="cells")
    colours, thickness = [Look.of(code).colour for code in codes], min(0.75, 0.16 * len(codes))
    labels = [f"{size:,} ({percent(size / sum(sizes))})" for size in sizes]
    for axes, part in panels:
        bars = axes.barh(range(len(codes))[part], sizes[part], thickness, color=colours[part])
        axes.bar_label(bars, labels[part], padding=4)
        axes.set_xlim(0, max(sizes) * (1.2 + 0.15 * len(panels)))
        count_ticks(axes.xaxis)
    return figure


@styled
def confidence(
    depths: np.ndarray, probability: np.ndarray, typed: np.ndarray, least: float
) -> Chart:
    """The probability of each cell's most likely type, against its depth."""
    figure = chart()
    axes = figure.add_subplot(xscale="log", xlabel="cis contacts", ylabel="probability")
    dots = partial(
        axes.plot, ms=4 if len(depths) < 1000 else 2.2, mew=0, rasterized=len(depths) > 2000
    )
    shown = np.maximum(depths, 1)
    keys = dots(shown[typed], probability[typed], "o", color=BLUE, alpha=0.7)
    keys += dots(shown[~typed], probability[~typed], "D", color=ORANGE)
    keys.append(axes.axhline(least, color=MUTED, lw=1, ls="--"))
    axes.set(ylim=(0, 1.04), xlim=(shown.min() / 1.3, shown.max() * 1.3))
    log_ticks(axes.xaxis)
    share_ticks(axes.yaxis)
    legend(figure, ["given a type", "unknown", "least for a type"], keys)
    return figure
