"""`--where`: from conditions, names or a mask to a store that seems to hold only those cells."""

import logging
import os
import re
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from hiczarr.dataset.batches import View, subset_of
from hiczarr.dataset.cells import Cells
from hiczarr.dataset.conditions import Condition
from hiczarr.errors import InputError
from hiczarr.store.store import Store, Where
from hiczarr.text import listed

Selection: TypeAlias = str | os.PathLike[str] | Iterable[str] | Iterable[bool] | None
"""Conditions that must all hold, cells' names, a file that lists names, or a mask."""

logger = logging.getLogger(__name__)


def chosen(store: Where, where: Selection) -> Store:
    """Open a store, as a view of the chosen cells unless those are all of them."""
    opened = store if isinstance(store, Store) else Store.open(store)
    if where is None:
        return opened
    cells = Cells.of(opened).required()
    mask, conditions = select(cells, where)
    return opened if mask.all() else View.of(opened, subset_of(cells.batches, mask, conditions))


def select(cells: Cells, where: Selection) -> tuple[np.ndarray, tuple[str, ...]]:
    """Which cells are chosen, and the conditions that chose them, unless names had a part."""
    items: list[Any] = [where] if isinstance(where, str | os.PathLike | None) else list(where)
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        if not (mask := _mask(cells, items, getattr(where, "index", None))).any():
            raise InputError("The mask is False for every cell.")
        return mask, ()
    if not all(isinstance(item, str | os.PathLike) for item in items):
        raise InputError(
            "Choose cells by conditions such as 'donor=21yr', by their names, or by a mask with "
            "True or False for every cell. Row numbers and missing values choose nothing."
        )
    known, texts = set(cells.names), [os.fspath(item) for item in items]
    conditions = {text: Condition.parse(text) for text in texts if text not in known}
    files = [text for text in conditions if len(texts) < 100 and os.path.isfile(text)]  # noqa: PTH113
    rules = sorted({str(rule) for text, rule in conditions.items() if rule and text not in files})
    names = [text for text in texts if not conditions.get(text) and text not in files]
    if len(names) == 1 and names[0] not in known and names[0] in cells.vocabulary:
        raise InputError(
            f"{names[0]!r} is a column, not a condition. Write one as {names[0]}=VALUE, and put it "
            f"in quotes if it has < or >, which the shell takes for itself: '{names[0]}>=5000'."
        )
    mask = cells.meeting(rules)
    if files or names:  # Several lists are one.
        names += [name for file in files for name in _listed_in(Path(file), known)]
        mask &= np.isin(np.arange(len(cells)), cells.rows_of(names))
    by_name = files or names or any(re.match(r"cell!?=", rule) for rule in rules)
    if not (mask.any() and items):
        asked = f"meets {listed(map(repr, rules))}" if rules else "is chosen"
        raise InputError(f"No cell {asked}. `hiczarr cells` lists the cells and their values.")
    return mask, () if by_name else tuple(rules)


def _mask(cells: Cells, values: list[bool], index: Any) -> np.ndarray:
    """A pandas mask joins by name. Its frame may be in any order, so row numbers say nothing."""
    mask = np.array(values, bool)
    if hasattr(index, "inferred_type"):
        if index.inferred_type != "string":
            raise InputError(
                "This mask is not indexed by the cells' names. Make it from `study.cells()`, or "
                'from your own frame after `.set_index("cell")`.'
            )
        return np.isin(np.arange(len(cells)), cells.rows_of(index[mask]))
    if len(mask) != len(cells):
        raise InputError(f"The mask has {len(mask):,} values, and there are {len(cells):,} cells.")
    return mask


def _listed_in(path: Path, known: set[str]) -> list[str]:
    """The names in a file's first column, below any heading or title."""
    from hiczarr.formats.tables import read_rows

    lines = [list(filter(None, row.fields)) for row in read_rows(path)]
    rows = [" ".join(fields) if " ".join(fields) in known else fields[0] for fields in lines]
    first = next((line for line, name in enumerate(rows[:10]) if name in known), 0)
    # A line above the first cell is a heading, unless it looks like a cell's name mistyped.
    mistyped = (row for row in rows[:first] if get_close_matches(row, rows[first:][:100], 1, 0.8))
    if skipped := [row for row in rows[:first] if row.casefold() != "cell"]:
        logger.warning("%s: taking %s as a heading, not a cell.", path, listed(map(repr, skipped)))
    return [*mistyped, *rows[first:]]
