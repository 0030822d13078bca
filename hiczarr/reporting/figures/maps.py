"""Contact maps: one cell through imputation, and the mean of each type."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, ListedColormap, LogNorm, Normalize
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator

from hiczarr.reporting.chart import FULL, Chart, chart, literal, log_ticks, styled
from hiczarr.reporting.palette import FAINT, INK

# Lightness falls steadily from white, so the order survives any colour blindness.
_HEAT = LinearSegmentedColormap.from_list(
    "contacts", ["#fffbe8", "#fdd870", "#f48f2e", "#cf3b23", "#7a1126", "#14060c"]
).with_extremes(bad="white")
_ACROSS = 6


@styled
def cell_maps(
    raw: np.ndarray,
    imputed: np.ndarray,
    binarized: np.ndarray,
    chromosome: str,
    span: tuple[float, float],
) -> Chart:
    """One cell at each stage. `span` is where the maps start and end, in megabases."""
    figure = chart(FULL, 3.9)
    panels = figure.subplots(1, 3)
    extent = (*span, span[1], span[0])
    scales = LogNorm(0.35, max(raw.max(), 2)), _log_scale([imputed])
    for axes, values, scale, unit in zip(
        panels[:2], (raw, imputed), scales, ("contacts", "imputed value"), strict=True
    ):
        _colour_bar(figure, axes.imshow(values, _HEAT, scale, extent=extent), axes, unit)
    panels[2].imshow(binarized, ListedColormap(["white", INK]), Normalize(0, 1), extent=extent)
    for axes, title in zip(panels, ("raw", "imputed", "binarized"), strict=True):
        axes.set(title=title, xlabel=f"{literal(chromosome)} (Mb)", anchor="N")
        axes.spines[:].set(visible=True, color=FAINT)
        axes.xaxis.set_major_locator(MaxNLocator(5))
        axes.yaxis.set_major_locator(MaxNLocator(5))
    return figure


@styled
def mean_maps(maps: Mapping[str, np.ndarray], chromosome: str, span: float) -> Chart:
    """Each group's mean share of contacts, on one scale."""
    return _grid(
        maps, _HEAT, _log_scale(list(maps.values())), "share of contacts", chromosome, span
    )


@styled
def differences(ratios: Mapping[str, np.ndarray], chromosome: str, span: float) -> Chart:
    """Each group's log2 ratio to the mean of all groups."""
    sizes = np.abs(np.array(list(ratios.values())))
    limit = max(float(np.percentile(sizes[sizes > 0], 99)), 0.25) if sizes.any() else 1.0
    unit = "log2 of the ratio to all types"
    return _grid(ratios, "RdBu_r", Normalize(-limit, limit), unit, chromosome, span)


def _grid(
    maps: Mapping[str, np.ndarray],
    colours: LinearSegmentedColormap | str,
    scale: Normalize,
    unit: str,
    chromosome: str,
    span: float,
) -> Chart:
    """Panels placed by hand: a layout engine would take longer than all the drawing."""
    down = -(-len(maps) // (_ACROSS if len(maps) <= 24 else 8))
    across = -(-len(maps) // down)
    side = min(3.2, (FULL - 1.0) / across - 0.12)
    height = down * (side + 0.3) + 0.35
    figure = Chart(figsize=(FULL, height))
    left = (FULL - 0.9 - across * (side + 0.12)) / 2

    def panel(x: float, top: float, wide: float, tall: float) -> Axes:
        return figure.add_axes((x / FULL, 1 - (top + tall) / height, wide / FULL, tall / height))

    for place, (name, values) in enumerate(maps.items()):
        row, column = divmod(place, across)
        axes = panel(left + column * (side + 0.12), 0.28 + row * (side + 0.3), side, side)
        image = axes.imshow(values, colours, scale, extent=(0, span, span, 0))
        axes.set_axis_off()
        axes.set_title(literal(name, int(side * 13)), pad=4, size=9.5 if side > 1.3 else 8)
    where = f"{literal(chromosome)}, 0 to {span:.4g} Mb"
    figure.text((FULL - 0.9) / 2 / FULL, 0.1 / height, where, ha="center")
    bar = panel(left + across * (side + 0.12) + 0.05, 0.28, 0.11, min(height - 0.65, 2.6))
    _colour_bar(figure, image, None, unit, bar)
    return figure


def _log_scale(maps: list[np.ndarray]) -> LogNorm:
    """From the 2nd percentile of what is not zero, to where the diagonal would take over."""
    values = np.concatenate([values[values > 0] for values in maps])
    low, high = np.percentile(values, [2, 99.5]) if len(values) else (0.1, 1)
    return LogNorm(max(min(low, high / 10), high / 1e4), high)


def _colour_bar(
    figure: Chart, image: AxesImage, below: Axes | None, unit: str, into: Axes | None = None
) -> None:
    if below is not None:
        into = below.inset_axes((0.15, -0.22, 0.7, 0.03))
    bar = figure.colorbar(
        image, into, orientation="horizontal" if below else "vertical", label=unit
    )
    bar.outline.set_visible(False)  # type: ignore[operator]
    if isinstance(image.norm, LogNorm):
        log_ticks(bar.ax.xaxis if below else bar.ax.yaxis)
