"""Groups of cells, and a look for each that colour-blind readers can tell apart."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import cos, sin, tau
from typing import Self

import numpy as np

COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#222222", "#f0e442")
"""Okabe and Ito's. No longer list stays distinct, so further groups differ in shape too."""
_PALETTES = (
    COLOURS,
    ("#332288", "#cc6677", "#117733", "#ddcc77", "#882255", "#88ccee", "#999933", "#aa4499"),
    ("#77aadd", "#ee8866", "#7f4f24", "#bbcc33", "#6a00f4", "#99ddff", "#ff0080", "#00464d"),
)
"""Each shape takes the next of these, since the dots of a large study are too small for shapes."""
INK, MUTED, FAINT = "#1f2933", "#66727f", "#cfd4da"
BLUE, ORANGE, GREEN, _, _, RED, _, _ = COLOURS

Shape = tuple[tuple[float, float], ...]


def _polygon(corners: int, turn: float = 0, radii: Sequence[float] = (1,)) -> Shape:
    angles = [tau * (corner / corners + turn) for corner in range(corners)]
    lengths = [radii[corner % len(radii)] for corner in range(corners)]
    return tuple(
        (round(length * sin(angle), 3), round(length * cos(angle), 3))
        for angle, length in zip(angles, lengths, strict=True)
    )


SHAPES = (
    _polygon(16),
    _polygon(3, radii=[1.45]),
    _polygon(4, 1 / 8, [1.25]),
    _polygon(8, 1 / 8, [1.6, 0.55]),
    _polygon(4, radii=[1.3]),
    _polygon(3, 1 / 2, [1.45]),
    _polygon(10, radii=[1.55, 0.65]),
)
"""Outlines of about equal area: circle, triangle, square, cross, diamond, wedge and star."""
MAX_GROUPS = len(COLOURS) * len(SHAPES)


@dataclass(frozen=True)
class Look:
    colour: str
    shape: Shape

    @classmethod
    def of(cls, code: int) -> Self:
        """The look of a group. Cells of no group (-1), and groups past the last look, are grey."""
        if not 0 <= code < MAX_GROUPS:
            return cls(FAINT if code < 0 else MUTED, SHAPES[0])
        turn, position = divmod(code, len(COLOURS))
        return cls(_PALETTES[turn % len(_PALETTES)][position], SHAPES[turn])


@dataclass(frozen=True, eq=False)
class Groups:
    """Cells divided by a column. `codes` has each cell's position in `names`, or -1 for none."""

    title: str
    names: tuple[str, ...]
    codes: np.ndarray
    rest: str = "no value"
    """What to call the cells of no group."""

    @classmethod
    def of(
        cls,
        title: str,
        rows: Mapping[str | None, np.ndarray],
        cells: int,
        like: Iterable[str] = (),
        rest: str = "no value",
    ) -> Self:
        """From each value's rows. Values that are all among `like` keep their looks there.

        Of more groups than there are looks, the smallest come last.
        """
        values = [value for value in rows if value is not None]
        names = tuple(like)
        if not set(values) <= set(names):
            largest = set(sorted(values, key=lambda value: -len(rows[value]))[:MAX_GROUPS])
            names = tuple(sorted(values, key=lambda value: value not in largest))
        codes = np.full(cells, -1, np.int32)
        for code, name in enumerate(names):
            codes[rows.get(name, [])] = code
        return cls(title, names, codes, rest)

    def folded(self) -> Self:
        """For a figure: the groups that have no look of their own become one."""
        if len(self.names) <= MAX_GROUPS:
            return self
        codes = np.where(self.codes < MAX_GROUPS, self.codes, -1)
        return type(self)(self.title, self.names[:MAX_GROUPS], codes, "others")

    def members(self) -> dict[int, np.ndarray]:
        """The rows of each group that has any, by its code."""
        return {int(c): np.flatnonzero(self.codes == c) for c in np.unique(self.codes) if c >= 0}

    def name(self, code: int) -> str:
        return self.names[code] if code >= 0 else self.rest

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self.title, self.names, self.codes[rows], self.rest)


def crossed(rows: Groups, columns: Groups) -> tuple[np.ndarray, list[str], list[str]]:
    """Cells counted by two groupings, and the names of the rows and columns that have any."""
    present = rows.members()
    codes = [*columns.members(), *[-1] * bool((columns.codes < 0).any())]
    tallies = (
        np.bincount(columns.codes[cells] + 1, minlength=len(columns.names) + 1)
        for cells in present.values()
    )
    counts = np.array([tally[np.array(codes) + 1] for tally in tallies])
    return counts, [*map(rows.name, present)], [*map(columns.name, codes)]
