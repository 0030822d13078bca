"""The house style, on figures that need no pyplot and leave matplotlib's settings alone."""

import re
import threading
import warnings
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from io import BytesIO
from itertools import zip_longest
from typing import Any, ParamSpec

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.colorbar import Colorbar
from matplotlib.figure import Figure, FigureBase
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator
from PIL import Image

from hiczarr.reporting.palette import FAINT, INK, MUTED, Look
from hiczarr.text import compact, shortened, visible

P = ParamSpec("P")

HALF, FULL = 5.1, 10.6
"""Widths in inches. The page shows an inch as 100 pixels."""
HEIGHT = 3.4
NAME = 60
"""The most characters of a type's name that a figure shows."""
CHARACTER = 0.07
"""The width of a character, in inches."""
_MOST_ROWS = 20
_SHORT_NAME = 22

_STYLE: Any = {
    "font.family": "sans-serif",
    "font.sans-serif": ["Arial", "Liberation Sans", "DejaVu Sans"],
    "font.size": 9,
    "text.color": INK,
    "axes.edgecolor": MUTED,
    "axes.labelcolor": INK,
    "axes.linewidth": 0.7,
    "axes.titlesize": 9.5,
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": FAINT,
    "grid.linewidth": 0.4,
    "lines.linewidth": 1.6,
    "legend.frameon": False,
    "legend.handletextpad": 0.4,
    "legend.columnspacing": 1.1,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "image.interpolation": "nearest",  # Saved as large pixels, which no viewer blurs.
    "savefig.dpi": 200,
    "svg.fonttype": "none",  # Text stays editable, and the reader's fonts fill in other scripts.
    "svg.hashsalt": "hiczarr",
}
_OURS = ("axes", "figure", "font", "image", "legend", "lines", "savefig", "svg", "text")
"""Families of settings in which a user's matplotlibrc has no say."""
_DEFAULTS: Any = {k: v for k, v in mpl.rcParamsDefault.items() if k.partition(".")[0] in _OURS}

_settings_lock = threading.RLock()
"""matplotlib has one set of settings for all threads."""


@contextmanager
def _house_style() -> Iterator[None]:
    with _settings_lock, mpl.rc_context(_DEFAULTS | _STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Glyph \d+ .* missing")
        yield


class Chart(Figure):
    """A matplotlib figure that keeps its style when it is saved or shown in a notebook."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with _house_style():
            super().savefig(*arguments, **options)

    def svg(self, dpi: int = _STYLE["savefig.dpi"]) -> bytes:
        """`dpi` is that of the parts that are bitmaps."""
        saved, metadata = BytesIO(), {"Date": None, "Creator": None, "Type": None}
        self.savefig(saved, format="svg", dpi=dpi, metadata=metadata)
        # Some XML readers fetch the address that the document type names.
        text = b"<svg" + saved.getvalue().partition(b"<svg")[2]
        return re.sub(rb'(?<=href="data:image/png;base64,)[^"]+', _with_palette, text)

    def _repr_svg_(self) -> str:
        return self.svg().decode()


def _with_palette(png: re.Match[bytes]) -> bytes:
    """The same bitmap in a third of the bytes, if it has few colours, as a heat map has."""
    image, saved = Image.open(BytesIO(b64decode(png[0]))).convert("RGBA"), BytesIO()
    if image.getcolors(256) is None:
        return png[0]
    colours, indexes = np.unique(np.asarray(image).view("<u4"), return_inverse=True)
    indexed = Image.fromarray(indexes.astype(np.uint8).reshape(image.height, image.width))
    indexed.putpalette(colours.tobytes(), "RGBA")
    indexed.save(saved, "png")
    return b64encode(saved.getvalue())


def chart(width: float = HALF, height: float = HEIGHT) -> Chart:
    return Chart(figsize=(width, height), layout="constrained")


def rows_chart(names: Sequence[str], **options: Any) -> tuple[Chart, list[tuple[Axes, slice]]]:
    """A row for each name, in as many panels as keep it short. Each comes with its rows."""
    texts = labels(names)
    long = max(map(len, texts)) > _SHORT_NAME
    count = 1 if long else -(-len(names) // _MOST_ROWS)
    rows = -(-len(names) // count)
    figure = chart(FULL if long or count > 1 else HALF, max(HEIGHT, 0.7 + 0.18 * rows))
    panels = figure.subplots(1, count, sharex=True, squeeze=False, subplot_kw=options)[0]
    parts = [slice(panel * rows, (panel + 1) * rows) for panel in range(count)]
    for axes, part in zip(panels, parts, strict=True):
        axes.set_yticks(range(len(names))[part], texts[part])
        axes.set_ylim(part.stop - 0.4, part.start - 0.6)
    return figure, list(zip(panels, parts, strict=True))


def styled(draw: Callable[P, Chart]) -> Callable[P, Chart]:
    """Mark a function that draws a chart."""

    @wraps(draw)
    def in_style(*arguments: P.args, **options: P.kwargs) -> Chart:
        with _house_style():
            return draw(*arguments, **options)

    return in_style


def labels(names: Sequence[str], most: int = NAME) -> list[str]:
    """Users' names, kept distinct, as matplotlib must be given them: it reads `$...$` as maths."""
    return [text.replace("$", r"\$") for text in shortened([*map(visible, names)], most)]


def literal(text: str, most: int = NAME) -> str:
    return labels([text], most)[0]


def colour_bar(shown: ScalarMappable, figure: FigureBase, label: str, **options: Any) -> Colorbar:
    """Drawn as shapes, and with an arrow at each end past which values are clipped."""
    values = np.ma.compressed(shown.get_array())  # type: ignore[arg-type]
    low, high = shown.get_clim()
    below, above = bool(low < 0 and (values < low).any()), bool((values > high).any())
    options.setdefault("extend", ("neither", "max", "min", "both")[above + 2 * below])
    bar = figure.colorbar(shown, label=label, **options)
    bar.ax.spines[:].set_visible(False)
    bar.solids.set(rasterized=False, edgecolor="face")  # type: ignore[union-attr]
    return bar


def legend_width(names: Sequence[str]) -> float:
    """The width for a figure whose legend has these names: full, if they would make it tall."""
    rows = len(names) * (0.55 + CHARACTER * min(NAME, max(map(len, names), default=0))) / HALF
    return FULL if rows > 6 else HALF


def marker(look: Look, size: float, **others: Any) -> dict[str, Any]:
    """Arguments of `plot` for dots about `size` points across."""
    # matplotlib scales an outline to its farthest corner, which would undo the equal areas.
    reach = max(abs(coordinate) for corner in look.shape for coordinate in corner)
    outline = [*look.shape, look.shape[0]]
    return {"color": look.colour, "marker": outline, "ms": size * reach, "mew": 0, **others}


def legend(
    figure: Chart,
    names: Sequence[str],
    keys: Sequence[Look | Artist],
    endings: Sequence[str] = (),
    title: str = "",
) -> None:
    """A legend below the plot, which makes the figure taller by what it needs."""
    texts = [name + ending for name, ending in zip_longest(labels(names), endings, fillvalue="")]
    if not texts:
        return
    width, height = figure.get_size_inches()
    columns = max(1, min(len(texts), int(width / (0.55 + CHARACTER * max(map(len, texts))))))
    handles = [
        Line2D([], [], ls="", **marker(key, 6.5)) if isinstance(key, Look) else key for key in keys
    ]
    made = figure.legend(
        handles,
        ["."] * len(texts),
        loc="outside lower center",
        ncols=columns,
        handlelength=1.5,
        title=literal(title) or None,
    )
    # Given at once, a label that starts with an underscore would be left out.
    for entry, text in zip(made.get_texts(), texts, strict=True):
        entry.set_text(text)
    figure.set_size_inches(width, height + 0.19 * (-(-len(texts) // columns) - 1))


def log_ticks(axis: Axis, write: Callable[[float], str] = compact, few: bool = False) -> None:
    """Plain numbers on a logarithmic axis whose limits are set."""
    low, high = sorted(axis.get_view_interval())
    steps = (1.0,) if high > (20 if few else 300) * low else (1.0, 3.0) if few else (1.0, 2.0, 5.0)
    axis.set_major_locator(LogLocator(subs=steps, numticks=8) if high > 5 * low else MaxNLocator(5))
    axis.set_minor_locator(NullLocator())
    if write is compact and low >= 1000 and high < 1.5 * low:  # Three digits would round them.
        write = "{:,.0f}".format
    axis.set_major_formatter(FuncFormatter(lambda value, _: write(value)))


def count_ticks(axis: Axis) -> None:
    axis.set_major_locator(MaxNLocator(6, steps=(1, 2, 5, 10), integer=True))


def share_ticks(axis: Axis) -> None:
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{100 * value:.3g}%"))
