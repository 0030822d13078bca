"""Where along the genome each type stands apart."""

from collections.abc import Sequence

import numpy as np
from matplotlib.colors import LinearSegmentedColormap

from hiczarr.reporting.chart import FULL, Chart, chart, literal, styled
from hiczarr.reporting.palette import FAINT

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
    figure = chart(FULL, max(1.9, 0.8 + min(0.36 * len(groups), 2 + 0.13 * len(groups))))
    axes = figure.add_subplot(xlabel="chromosome")
    limit = float(np.percentile(effects[effects > 0], 98))
    extent = (0, effects.shape[1], len(groups) - 0.5, -0.5)
    image = axes.imshow(effects, _GAIN, vmin=0, vmax=limit, aspect="auto", extent=extent)
    axes.vlines(edges, *extent[2:], color=FAINT, lw=0.5)
    axes.hlines(np.arange(len(groups) + 1) - 0.5, *extent[:2], color=FAINT, lw=0.5)
    named = np.flatnonzero(np.diff(edges) > edges[-1] / 70)
    names = [literal(chromosomes[index].removeprefix("chr"), 8) for index in named.tolist()]
    axes.set_xticks((edges[named] + edges[named + 1]) / 2, names, size=8)
    axes.set_yticks(range(len(groups)), [literal(name, 22) for name in groups])
    axes.set(xlim=extent[:2], ylim=extent[2:])
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    bar = figure.colorbar(image, label=unit, pad=0.015, shrink=min(1, 8 / len(groups)))
    bar.ax.spines[:].set_visible(False)
    return figure
