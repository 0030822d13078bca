"""Charts of a model's accuracy, and of how sure it is."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from hiczarr.reporting.chart import (
    FULL,
    Chart,
    chart,
    count_ticks,
    legend,
    log_ticks,
    marker,
    share_ticks,
    styled,
)
from hiczarr.reporting.palette import BLUE, COLOURS, FAINT, MUTED, ORANGE, Look
from hiczarr.schema.evaluation import LearningCurves, Reliability, Roc

MOST_CURVES = len(COLOURS)


@styled
def roc(names: Sequence[str], curves: Sequence[Roc], codes: Sequence[int]) -> Chart:
    """One type against the rest. Of many types, the hardest are named and the others grey."""
    figure = chart(height=3.8)
    axes = figure.add_subplot(xlabel="false positive rate", ylabel="true positive rate")
    axes.plot([0, 1], [0, 1], color=FAINT, lw=1, ls="--")
    hardest = sorted(range(len(curves)), key=lambda index: curves[index].auc)
    named = hardest if len(curves) <= MOST_CURVES else hardest[:6]
    texts: list[str] = []
    lines = []
    for index, curve in enumerate(curves):
        rates = curve.false_positive_rate, curve.true_positive_rate
        if index in named:
            dots = marker(Look.of(codes[index]), 5, markevery=(0.03 * len(texts), 0.25))
            lines += axes.plot(*rates, zorder=3, **dots)
            texts.append(names[index])
        else:
            axes.plot(*rates, color=FAINT, lw=0.7)
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    legend(figure, texts, lines, [f" ({curves[index].auc:.3f})" for index in sorted(named)])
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
    legend(figure, ["given a type", "unknown", "least probability for a type"], keys)
    return figure
