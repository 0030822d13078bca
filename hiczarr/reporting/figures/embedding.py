"""Cells in an embedding, and how far its components follow depth and batch."""

from collections.abc import Mapping, Sequence

import numpy as np

from hiczarr.reporting.chart import (
    FULL,
    Chart,
    chart,
    count_ticks,
    legend,
    marker,
    share_ticks,
    styled,
)
from hiczarr.reporting.palette import Groups, Look

_MOST_VECTOR_DOTS = 3000


@styled
def scatter(scores: np.ndarray, groups: Groups) -> Chart:
    """The first component against the second, and the third against the fourth."""
    if scores.shape[1] == 1:
        scores = np.column_stack([scores, np.zeros(len(scores))])
    pairs = [(0, 1), (min(2, scores.shape[1] - 2), min(3, scores.shape[1] - 1))]
    pairs = list(dict.fromkeys(pairs))
    figure = chart(FULL, 4.8)
    members = groups.members()
    if (groups.codes < 0).any():
        members[-1] = np.flatnonzero(groups.codes < 0)
    size = float(np.clip(26 / len(scores) ** 0.25, 1.3, 6))
    for axes, (x, y) in zip(figure.subplots(1, len(pairs), squeeze=False)[0], pairs, strict=True):
        axes.set(xlabel=f"component {x + 1}", ylabel=f"component {y + 1}")
        axes.set(xticks=[], yticks=[])
        # Rare groups go on top, where they can be seen.
        for code in sorted(members, key=lambda code: (code >= 0, -len(members[code]))):
            own = scores[members[code]]
            many = len(scores) > _MOST_VECTOR_DOTS
            dots = marker(Look.of(code), size)
            axes.plot(own[:, x], own[:, y], ls="", alpha=0.8, rasterized=many, **dots)
    names = [f"{groups.name(code)} ({len(rows):,})" for code, rows in members.items()]
    legend(figure, names, [Look.of(code) for code in members])
    return figure


@styled
def influences(shares: Mapping[str, Sequence[float]]) -> Chart:
    """For depth and each batch column, the share of each component's variance that it explains."""
    figure = chart()
    axes = figure.add_subplot(xlabel="component", ylabel="variance explained", ylim=(0, 1.02))
    lines = []
    for code, own in enumerate(shares.values()):
        lines += axes.plot(np.arange(len(own)) + 1, own, lw=1, **marker(Look.of(code), 4.5))
    count_ticks(axes.xaxis)
    axes.grid(axis="y")
    share_ticks(axes.yaxis)
    legend(figure, list(shares), lines)
    return figure
