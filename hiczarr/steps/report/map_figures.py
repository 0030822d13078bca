"""Contact maps: one cell through imputation, and the mean of each type.

Panels are placed by hand, in inches. A layout engine would take longer than all the drawing.
"""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, LinearSegmentedColormap, ListedColormap, LogNorm, Normalize
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator

from hiczarr.reporting.chart import FULL, Chart, literal, log_ticks, styled
from hiczarr.reporting.palette import INK, MUTED

# Lightness falls steadily from white, so the order survives any colour blindness.
_HEAT = LinearSegmentedColormap.from_list(
    "contacts", ["#fffbe8", "#fdd870", "#f48f2e", "#cf3b23", "#7a1126", "#14060c"]
).with_extremes(bad="white")
_GAP, _TITLE, _KEY = 0.18, 0.3, 0.9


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
    for place, (title, (values, colours, scale, unit)) in enumerate(stages.items()):
        left = 0.5 + place * (side + 0.55)
        axes = _panel(figure, left, _TITLE, side, side)
        image = axes.imshow(values, colours, scale, extent=(*span, span[1], span[0]))
        axes.set(title=title, xlabel=f"{literal(chromosome)} (Mb)")
        axes.xaxis.set_major_locator(MaxNLocator(5))
        axes.yaxis.set_major_locator(MaxNLocator(5))
        if unit:
            _colour_bar(image, _panel(figure, left + 0.35, side + 0.8, side - 0.7, 0.09), unit)
    return figure


@styled
def mean_maps(shares: Mapping[str, np.ndarray], chromosome: str, span: float) -> Chart:
    """Each group's mean share of contacts, on one scale."""
    maps = {name: 1e6 * own for name, own in shares.items()}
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
    down = -(-len(maps) // (5 if len(maps) <= 15 else 8))
    across = -(-len(maps) // down)
    side = min(3.2, (FULL - _KEY) / across - _GAP)
    height = down * (side + _TITLE) + 0.35
    figure = Chart(figsize=(FULL, height))
    left = (FULL - _KEY - across * (side + _GAP) + _GAP) / 2
    for place, (name, values) in enumerate(maps.items()):
        row, column = divmod(place, across)
        top = _TITLE + row * (side + _TITLE)
        axes = _panel(figure, left + column * (side + _GAP), top, side, side)
        image = axes.imshow(values, colours, scale, extent=(0, span, span, 0))
        axes.xaxis.set_visible(False)
        axes.yaxis.set_visible(False)
        axes.set_title(literal(name, int(side * 14)), pad=4, size=9.5 if side > 1.3 else 8)
    where = f"{literal(chromosome)}, 0 to {span:.3g} Mb"
    figure.text((FULL - _KEY) / 2 / FULL, 0.1 / height, where, ha="center")
    key = _panel(figure, left + across * (side + _GAP), _TITLE, 0.11, min(height - 0.65, 2.6))
    _colour_bar(image, key, unit)
    return figure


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
    bar = axes.figure.colorbar(image, axes, orientation=orientation, label=unit)
    bar.ax.spines[:].set_visible(False)
    if isinstance(image.norm, LogNorm):
        log_ticks(axes.xaxis if lying else axes.yaxis, few=True)
