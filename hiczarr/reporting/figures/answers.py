"""What a model answered for cells without a label."""

from functools import partial

import numpy as np

from hiczarr.reporting.chart import (
    Chart,
    chart,
    count_ticks,
    legend,
    log_ticks,
    rows_chart,
    share_ticks,
    styled,
)
from hiczarr.reporting.palette import BLUE, MUTED, ORANGE, Groups, Look
from hiczarr.text import percent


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
