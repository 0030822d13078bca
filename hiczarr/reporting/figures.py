"""Charts that the sections of several verbs share."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import Normalize
from matplotlib.patches import Circle

from hiczarr.reporting.chart import (
    CHARACTER,
    FULL,
    HALF,
    Chart,
    chart,
    colour_bar,
    count_ticks,
    labels,
    legend,
    legend_width,
    literal,
    log_ticks,
    marker,
    rows_chart,
    share_ticks,
    styled,
)
from hiczarr.reporting.explorer import Ring, View
from hiczarr.reporting.palette import COLOURS, FAINT, INK, Groups, Look
from hiczarr.text import percent

_MOST_NAMED = 60
"""Past this many rows or columns, neither names nor counts could be read."""
_MOST_VECTOR_DOTS = 3000
_SHORT_NAME = 12
_BANDS_PER_DOUBLING = 4
_SQUARE = np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]])


@styled
def matrix(
    values: np.ndarray,
    rows: Sequence[str],
    columns: Sequence[str],
    titles: tuple[str, str, str],
    limits: tuple[float, float],
    texts: Mapping[tuple[int, int], str] | None = None,
) -> Chart:
    """A table of coloured squares, drawn as shapes so that no program blurs them.

    `titles` are of the rows, the columns and the colours. `texts` are by row and column.
    """
    named = max(values.shape) <= _MOST_NAMED
    down, across = (labels(names) if named else [] for names in (rows, columns))
    left, below = (CHARACTER * max(map(len, names), default=0) for names in (down, across))
    width = HALF if left + 0.3 * len(columns) <= HALF - 1.5 else FULL
    slanted = (below + 0.1) * len(columns) > width - left - 1.5
    height = (
        np.clip(1.0 + 0.22 * len(rows), 2.4 + 1.2 * (width == HALF), FULL) + 0.7 * below * slanted
    )
    figure = chart(width, float(height))
    axes = figure.add_subplot(ylabel=literal(titles[0]), xlabel=literal(titles[1]))
    filled = np.argwhere(np.nan_to_num(values))
    squares = PolyCollection(
        list(filled[:, None, ::-1] + _SQUARE),
        array=values[tuple(filled.T)],
        cmap="RdBu_r" if limits[0] < 0 else "Blues",
        norm=Normalize(*limits),
        edgecolor="face",
        linewidth=0.2,
    )
    axes.add_collection(squares)
    colour_bar(squares, figure, titles[2], ax=axes, shrink=min(1, 12 / len(rows)), aspect=25)
    axes.set(xlim=(-0.5, len(columns) - 0.5), ylim=(len(rows) - 0.5, -0.5))
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    rules = partial(LineCollection, color=FAINT, lw=0.4, zorder=0, clip_on=False)
    ys, xs = (np.arange(0, count + 1, 1 if named else count) - 0.5 for count in values.shape)
    axes.add_collection(rules([[(xs[0], y), (xs[-1], y)] for y in ys]))
    axes.add_collection(rules([[(x, ys[0]), (x, ys[-1])] for x in xs]))
    size = 9 if len(columns) <= 12 else 8 if len(columns) <= 32 else 7
    slant: Any = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
    axes.set_xticks(range(len(across)), across, size=size, **slant)
    axes.set_yticks(range(len(down)), down, size=max(size, 8))
    for (row, column), text in (texts or {}).items() if named else ():
        colour = "white" if abs(values[row, column]) > 0.55 * limits[1] else INK
        drawn = axes.text(column, row, text, ha="center", va="center", color=colour, size=size - 1)
        drawn.set_in_layout(False)
    return figure


@styled
def confusion(
    counts: np.ndarray,
    rows: Sequence[str],
    columns: Sequence[str],
    titles: tuple[str, str] = ("label", "most likely type"),
) -> Chart:
    """Cells counted by two groupings, shaded by their share of the row."""
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    # In a large matrix, single strays would bury the confusions that matter.
    shown = np.argwhere(shares > (0 if counts.size <= 600 else 0.02)).tolist()
    form = "," if len(columns) <= 8 else "d"
    texts = {(row, column): format(counts[row, column], form) for row, column in shown}
    figure = matrix(shares, rows, columns, (*titles, "share of the row"), (0, 1), texts)
    share_ticks(figure.axes[1].yaxis)
    return figure


@styled
def composition(groups: Groups, only: Collection[str] = ()) -> Chart:
    """The cells in each group, or in `only` these, and last those of none."""
    groups = groups.folded()
    codes = [code for code, name in enumerate(groups.names) if not only or name in only]
    codes += [-1] * bool((groups.codes < 0).any())
    sizes = [int((groups.codes == code).sum()) for code in codes]
    figure, panels = rows_chart([*map(groups.name, codes)], xlabel="cells")
    colours, thickness = [Look.of(code).colour for code in codes], min(0.75, 0.16 * len(codes))
    texts = [f"{size:,} ({percent(size / sum(sizes))})" for size in sizes]
    for axes, part in panels:
        bars = axes.barh(range(len(codes))[part], sizes[part], thickness, color=colours[part])
        axes.bar_label(bars, texts[part], padding=4)
        axes.set_xlim(0, max(sizes) * (1.2 + 0.15 * len(panels)))
        count_ticks(axes.xaxis)
    return figure


def draw_cells(axes: Axes, points: np.ndarray, members: Mapping[int, np.ndarray]) -> None:
    """A dot for each cell. `members` has the rows of each group, by its code."""
    size = float(np.clip(26 / max(len(points), 1) ** 0.25, 1.3, 6))
    # Rare groups go on top, where they can be seen.
    for code in sorted(members, key=lambda code: (code >= 0, -len(members[code]))):
        dots = marker(Look.of(code), size, rasterized=len(points) > _MOST_VECTOR_DOTS)
        axes.plot(*points[members[code]].T, ls="", alpha=0.8, **dots)


def is_numbered(names: Sequence[str]) -> bool:
    """Whether these names are too long to write on a map, which then has their numbers."""
    return max(map(len, names)) > _SHORT_NAME


@styled
def scatter(view: View, groups: Groups, rings: Sequence[Ring] = ()) -> Chart:
    """The cells on a view's first two axes. Of many groups, each is also named where it lies."""
    points = np.pad(view.coordinates[:, :2], [(0, 0), (0, max(0, 2 - view.coordinates.shape[1]))])
    present = np.flatnonzero(np.isfinite(points).all(axis=1))
    points, groups = points[present], groups.folded().take(present)
    members = groups.members()
    names = {code: groups.name(code) for code in members}
    tags = dict(names) if len(members) > len(COLOURS) or rings else {}
    if tags and is_numbered(groups.names):
        tags = {code: str(code + 1) for code in names}
        names = {code: f"{code + 1}. {name}" for code, name in names.items()}
    if (groups.codes < 0).any():
        members[-1], names[-1] = np.flatnonzero(groups.codes < 0), groups.rest
    figure = chart(FULL, 6)
    axes = figure.add_subplot(xlabel=f"{view.name} 1", ylabel=f"{view.name} 2", box_aspect=0.75)
    axes.set(xticks=[], yticks=[])
    if rings:
        axes.set_aspect("equal", adjustable="datalim")
    draw_cells(axes, points, members)
    spots: list[tuple[Any, ...]] = [
        (tag, *np.median(points[members[code]], axis=0)) for code, tag in tags.items() if not rings
    ]
    for name, x, y, radius, look in rings:
        axes.add_patch(Circle((x, y), radius, fill=False, color=look.colour, lw=1.2))
        spots.append((name, x, y + 1.15 * radius))
    plate = {"boxstyle": "round,pad=0.1", "color": "white", "alpha": 0.7, "lw": 0}
    for text, x, y in spots:
        axes.text(x, y, literal(text), ha="center", va="center", weight="bold", bbox=plate)
    texts = [names[code] for code in members]
    counts = [f" ({len(rows):,})" for rows in members.values()]
    legend(figure, texts, [*map(Look.of, members)], counts, groups.title)
    return figure


def decay_curve(contacts: np.ndarray, resolution: int) -> tuple[np.ndarray, np.ndarray]:
    """From contacts by distance in bins: distances in Mb, and the share in each Mb about them.

    The shares are of the contacts off the diagonal, in bands that widen with distance.
    """
    # Only the tips of the longest chromosome are farther apart than this.
    farthest = max(int(0.6 * len(contacts)), 1)
    steps = np.arange(_BANDS_PER_DOUBLING * np.log2(farthest)) / _BANDS_PER_DOUBLING
    edges, megabases = np.unique(np.rint(2**steps)).astype(np.intp), resolution / 1e6
    shares = np.diff(np.cumsum(contacts)[edges - 1]) / (contacts[1:].sum() or 1)
    return np.sqrt(edges[:-1] * (edges[1:] - 1.0)) * megabases, shares / np.diff(edges) / megabases


@styled
def distance_decay(
    curves: Sequence[tuple[np.ndarray, np.ndarray]], names: Sequence[str], looks: Sequence[Look]
) -> Chart:
    """`curves` come from `decay_curve`."""
    figure = chart(legend_width(names))
    axes = figure.add_subplot(xscale="log", yscale="log")
    axes.set(xlabel="genomic distance (Mb)", ylabel="contact frequency, per Mb")
    lines = []
    for number, ((distances, shares), look) in enumerate(zip(curves, looks, strict=True)):
        shown = np.where(shares > 0, shares, np.nan)
        dots = marker(look, 3.5, markevery=(number % 3, 3))
        lines += axes.plot(distances, shown, lw=1.4 if len(curves) < 9 else 0.8, **dots)
    log_ticks(axes.xaxis)
    log_ticks(
        axes.yaxis, lambda share: np.format_float_positional(share, 3, fractional=False, trim="-")
    )
    legend(figure, names, lines)
    return figure
