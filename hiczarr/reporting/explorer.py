"""The cells of the interactive embedding, packed for the page's script."""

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
_LEVELS = 2**16 - 1
_RAMP = 64


class Measure(NamedTuple):
    """A number for each cell, or NaN."""

    title: str
    values: np.ndarray
    logarithmic: bool = False


@dataclass(frozen=True, eq=False)
class Explorer:
    names: Sequence[str]
    scores: np.ndarray
    """Cells by components, all finite."""
    columns: Sequence[Groups | Measure]
    """The first one colours the cells when the page opens."""

    def packed(self) -> str:
        """Gzipped JSON in base64, an alphabet in which no text can close the element around it."""
        from matplotlib import colormaps
        from matplotlib.colors import to_hex

        components = int(np.clip(_MOST_COORDINATES // len(self.names), 2, MAX_COMPONENTS))
        data = {
            "names": [visible(name) for name in self.names],
            "components": [_levels(own) for own in self.scores.T[:components]],
            "columns": [_column(column) for column in self.columns],
            "ramp": [to_hex(c) for c in colormaps["viridis"](np.linspace(0, 1, _RAMP))],
            "blank": vars(Look.of(-1)),
        }
        return b64encode(gzip.compress(json.dumps(data).encode(), 5, mtime=0)).decode()


def _column(column: Groups | Measure) -> dict[str, object]:
    title = visible(column.title)
    if isinstance(column, Groups):
        codes = range(-1, len(column.names))
        groups = [{"name": visible(column.name(code)), **vars(Look.of(code))} for code in codes]
        return {"title": title, "groups": groups, "levels": _encode(column.codes + 1)}
    # The tooltip shows these numbers, so they travel whole.
    values = b64encode(column.values.astype("<f8").tobytes()).decode()
    return {"title": title, "values": values, "logarithmic": column.logarithmic}


def _levels(values: np.ndarray) -> str:
    """Coordinates in 16 bits, which is finer than any screen at a fiftyfold zoom."""
    span = float(np.ptp(values)) or 1.0
    return _encode(np.rint((values - values.min()) / span * _LEVELS))


def _encode(levels: np.ndarray) -> str:
    return b64encode(levels.astype("<u2").tobytes()).decode()
