"""The cells, their columns and their coordinates, packed for the page's scripts."""

import gzip
import json
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hiczarr.reporting.palette import Groups, Look
from hiczarr.text import visible

MAX_COMPONENTS = 10
_MOST_COORDINATES = 600_000
_MOST_COLOURED = 600
"""A column of more groups than this is text, which the table shows and no map is coloured by."""
_LEVELS = 2**16 - 1
_RAMP = 64


class Measure(NamedTuple):
    """A number for each cell, or NaN."""

    title: str
    values: np.ndarray
    logarithmic: bool = False


Column = Groups | Measure


class View(NamedTuple):
    """Coordinates, cells by axes, with NaN for a cell that has none."""

    name: str
    coordinates: np.ndarray


class Ring(NamedTuple):
    """A named circle on the first view."""

    name: str
    x: float
    y: float
    radius: float
    look: Look


@dataclass(frozen=True, eq=False)
class CellData:
    """Every cell of a page. Its table and all its maps read this one copy."""

    names: Sequence[str]
    columns: Sequence[Column]

    def packed(self) -> str:
        from matplotlib import colormaps
        from matplotlib.colors import to_hex

        return _packed(
            names=[visible(name) for name in self.names],
            columns=[_column(column) for column in self.columns],
            ramp=[to_hex(colour) for colour in colormaps["viridis"](np.linspace(0, 1, _RAMP))],
            blank=vars(Look.of(-1)),
        )


@dataclass(frozen=True, eq=False)
class Explorer:
    """An interactive map of the page's cells."""

    views: Sequence[View]
    colour: str = ""
    """The title of the column that colours the cells when the page opens."""
    rings: Sequence[Ring] = ()

    def packed(self) -> str:
        axes, rings = [], np.array([ring[1:4] for ring in self.rings]).reshape(-1, 3)
        for name, coordinates in self.views:
            most = int(np.clip(_MOST_COORDINATES // len(coordinates), 2, MAX_COMPONENTS))
            for number, values in enumerate(coordinates.T[:most]):
                centres, radii = rings[:, min(number, 1)], rings[:, 2]
                reach = np.concatenate([values, centres - 1.4 * radii, centres + 1.4 * radii])
                low, span = np.nanmin(reach), np.nanmax(reach) - np.nanmin(reach) or 1.0
                # 16 bits are finer than any screen at a fiftyfold zoom. Level 0 is no coordinate.
                levels = np.nan_to_num(1 + np.rint((values - low) / span * (_LEVELS - 1)))
                axes.append(
                    {
                        "view": name,
                        "title": f"{name} {number + 1}",
                        "levels": _encode(levels, "<u2"),
                        "rings": (np.column_stack([centres - low, radii]) / span).tolist(),
                    }
                )
        named = [{"name": visible(ring.name), **vars(ring.look)} for ring in self.rings]
        return _packed(axes=axes, colour=visible(self.colour), rings=named)


def _column(column: Column) -> dict[str, object]:
    title = visible(column.title)
    if isinstance(column, Measure):
        values = _encode(column.values, "<f8")
        return {"title": title, "values": values, "logarithmic": column.logarithmic}
    if len(column.names) > _MOST_COLOURED:
        texts = np.array([*map(visible, column.names), ""], object)[column.codes]
        return {"title": title, "texts": texts.tolist()}
    codes = range(-1, len(column.names))
    groups = [{"name": visible(column.name(code)), **vars(Look.of(code))} for code in codes]
    return {"title": title, "groups": groups, "levels": _encode(column.codes + 1, "<u2")}


def _encode(values: np.ndarray, dtype: str) -> str:
    return b64encode(values.astype(dtype).tobytes()).decode()


def _packed(**data: object) -> str:
    """Gzipped JSON in base64, an alphabet in which no text can close the element around it."""
    return b64encode(gzip.compress(json.dumps(data).encode(), 5, mtime=0)).decode()
