"""Contact maps: one cell through imputation, and the mean of each type.

Panels are positioned by hand, in inches. A layout engine would take longer than all the drawing.
"""

from collections.abc import Mapping
from textwrap import wrap

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, LinearSegmentedColormap, ListedColormap, LogNorm, Normalize
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator

from hiczarr.reporting.chart import FULL, NAME, Chart, colour_bar, literal, log_ticks, styled
from hiczarr.reporting.palette import INK, MUTED
from hiczarr.text import shortened, visible

# Lightness falls steadily from white, so the order survives any colour blindness.
_HEAT = LinearSegmentedColormap.from_list(
    "contacts", ["#fffbe8", "#fdd870", "#f48f2e", "#cf3b23", "#7a1126", "#14060c"]
).with_extremes(bad="white")
_GAP, _TITLE, _LINE, _KEY, _TICKS = 0.18, 0.3, 0.135, 0.95, 0.55
_FINE_MAP = 150
"""With more bins along a side, a map is saved bin for bin and not enlarged."""


@styled
def cell_maps(
    raw: np.ndarray,
    imputed: np.ndarray,
    binarized: np.ndarray,
    chromosome: str,
    span: tuple[float, float],
) -> Chart:
    """One cell at each stage. `span` is where the maps start and end, in megabases."""
    figure, side = Chart(figsize=(FULL, 4.3)), 2.95
    stages = {
        "raw": (raw, _HEAT, LogNorm(0.1, max(raw.max(), 2)), "contacts"),
        "imputed": (imputed, _HEAT, _log_scale(imputed), "imputed value"),
        "binarized": (binarized, ListedColormap(["white", INK]), Normalize(0, 1), None),
    }
    for number, (title, (values, colours, scale, unit)) in enumerate(stages.items()):
        left = 0.6 + number * (side + 0.5)
        axes = _panel(figure, left, _TITLE, side, side)
        image = _draw(axes, values, colours, scale, span)
        position = f"{literal(chromosome)} (Mb)"
        axes.set(title=title, xlabel=position, ylabel="" if number else position)
        axes.xaxis.set_major_locator(MaxNLocator(5))
        axes.yaxis.set_major_locator(MaxNLocator(5))
        if unit:
            _colour_bar(image, _panel(figure, left + 0.35, side + 0.8, side - 0.7, 0.09), unit)
    return figure


@styled
def mean_maps(shares: Mapping[str, np.ndarray], chromosome: str, span: float) -> Chart:
    """Each group's mean share of contacts, on one scale."""
    maps = {name: 1e6 * share for name, share in shares.items()}
    scale = _log_scale(np.array(list(maps.values())))
    return _grid(maps, _HEAT, scale, "contacts per million", chromosome, span)


@styled
def differences(ratios: Mapping[str, np.ndarray], chromosome: str, span: float) -> Chart:
    """Each group's log2 ratio to the mean of all groups."""
    limit = max(float(np.percentile(np.abs(list(ratios.values())), 99.5)), 0.25)
    scale = Normalize(-limit, limit)
    return _grid(ratios, "RdBu_r", scale, "log2 ratio to the mean", chromosome, span)


def _grid(
    maps: Mapping[str, np.ndarray],
    colours: Colormap | str,
    scale: Normalize,
    unit: str,
    chromosome: str,
    span: float,
) -> Chart:
    names = shortened([*map(visible, maps)], NAME)
    long = max(map(len, names)) > 20
    down = -(-len(maps) // (5 if len(maps) <= 15 or (long and len(maps) <= 25) else 8))
    across = -(-len(maps) // down)
    side = min(3.2, (FULL - _KEY - _TICKS) / across - _GAP)
    size = 9.5 if side > 1.3 and not long else 8
    titles = [wrap(name, int(side * 120 / size)) for name in names]
    above = _TITLE + _LINE * (max(map(len, titles)) - 1)
    height = down * (side + above) + _TICKS
    figure = Chart(figsize=(FULL, height))
    left = (FULL + _TICKS - _KEY - across * (side + _GAP) + _GAP) / 2
    for number, (lines, values) in enumerate(zip(titles, maps.values(), strict=True)):
        row, column = divmod(number, across)
        axes = _panel(
            figure, left + column * (side + _GAP), above + row * (side + above), side, side
        )
        image = _draw(axes, values, colours, scale, (0, span))
        axes.set_title("\n".join(map(literal, lines)), pad=4, size=size)
        outer = {axes.xaxis: number + across >= len(maps), axes.yaxis: column == 0}
        for axis, shown in outer.items():
            axis.set_visible(shown)
            axis.set_major_locator(MaxNLocator(4 if side > 1.3 else 3, steps=(1, 2, 5, 10)))
            axis.set_tick_params(labelsize=8)
            axis.set_label_text(f"{literal(chromosome, 16)} (Mb)", size=8)
    key = _panel(
        figure, left + across * (side + _GAP), above, 0.11, min(height - above - _TICKS, 2.6)
    )
    _colour_bar(image, key, unit)
    return figure


def _draw(
    axes: Axes,
    values: np.ndarray,
    colours: Colormap | str,
    scale: Normalize,
    span: tuple[float, float],
) -> AxesImage:
    sampling = "none" if len(values) > _FINE_MAP else "nearest"
    extent = (*span, span[1], span[0])
    return axes.imshow(values, colours, scale, extent=extent, interpolation=sampling)


def _panel(figure: Chart, left: float, top: float, wide: float, tall: float) -> Axes:
    width, height = figure.get_size_inches()
    axes = figure.add_axes((left / width, 1 - (top + tall) / height, wide / width, tall / height))
    axes.spines[:].set(visible=True, color=MUTED, linewidth=0.5)
    return axes


def _log_scale(maps: np.ndarray) -> LogNorm:
    """From below the faintest values, so that they show, to where the diagonal would take over."""
    values = maps[maps > 0]
    low, high = np.percentile(values, [2, 99]) if len(values) else (0.1, 1)
    return LogNorm(max(min(low / 2, high / 10), high / 1e4), high)


def _colour_bar(image: AxesImage, axes: Axes, unit: str) -> None:
    lying = axes.bbox.width > axes.bbox.height
    orientation = "horizontal" if lying else "vertical"
    logarithmic = isinstance(image.norm, LogNorm)
    label = unit + " (log scale)" * logarithmic
    colour_bar(image, axes.figure, label, cax=axes, orientation=orientation)
    if logarithmic:
        log_ticks(axes.xaxis if lying else axes.yaxis, few=True)
