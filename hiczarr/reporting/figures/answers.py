"""What a model answered for cells without a label."""

import numpy as np
from matplotlib.ticker import MaxNLocator

from hiczarr.reporting.chart import (
    HEIGHT,
    Chart,
    chart,
    legend,
    literal,
    log_ticks,
    share_ticks,
    styled,
)
from hiczarr.reporting.palette import BLUE, MUTED, ORANGE, Groups, Look
from hiczarr.reporting.text import percent


@styled
def composition(groups: Groups) -> Chart:
    """The cells in each group, those of none last."""
    codes = [*range(len(groups.names)), *[-1] * bool((groups.codes < 0).any())]
    sizes = [int((groups.codes == code).sum()) for code in codes]
    figure = chart(height=max(HEIGHT, 0.7 + 0.17 * len(codes)))
    axes = figure.add_subplot(xlabel="cells")
    colours = [Look.of(code).colour for code in codes]
    bars = axes.barh(range(len(codes)), sizes, min(0.75, 0.16 * len(codes)), color=colours)
    axes.bar_label(bars, [f"{n:,} ({percent(n / sum(sizes))})" for n in sizes], padding=4)
    axes.set_yticks(range(len(codes)), [literal(groups.name(code), 22) for code in codes])
    axes.set(ylim=(len(codes) - 0.4, -0.6), xlim=(0, max(sizes) * 1.35))
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    return figure


@styled
def confidence(
    depths: np.ndarray, probability: np.ndarray, typed: np.ndarray, least: float
) -> Chart:
    """The probability of each cell's most likely type, against its depth."""
    figure = chart()
    axes = figure.add_subplot(xscale="log", xlabel="cis contacts", ylabel="probability")
    dots = {"ms": 4 if len(depths) < 1000 else 2.2, "mew": 0, "rasterized": len(depths) > 2000}
    shown = np.maximum(depths, 1)
    keys = axes.plot(shown[typed], probability[typed], "o", color=BLUE, alpha=0.7, **dots)
    keys += axes.plot(shown[~typed], probability[~typed], "D", color=ORANGE, **dots)
    keys.append(axes.axhline(least, color=MUTED, lw=1, ls="--"))
    axes.set(ylim=(0, 1.04), xlim=(shown.min() / 1.3, shown.max() * 1.3))
    log_ticks(axes.xaxis)
    share_ticks(axes.yaxis)
    legend(figure, ["given a type", "unknown", "least for a type"], keys)
    return figure
