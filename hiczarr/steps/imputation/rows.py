"""Cells by their row in the store, whichever ingest batch holds them."""

from collections.abc import Iterator, Sequence

import numpy as np

Rows = slice | Sequence[int] | np.ndarray
ALL = slice(None)


def row_numbers(rows: Rows, cells: int) -> np.ndarray:
    """Row numbers, from a slice, a list of them or a mask."""
    if isinstance(rows, slice):
        return np.arange(*rows.indices(cells))
    return np.arange(cells)[np.asarray(rows) if len(rows) else []]


def in_blocks(rows: np.ndarray, size: int) -> list[np.ndarray]:
    """At least one, though it be empty."""
    return np.split(rows, range(size, len(rows), size))


def split_rows(
    rows: np.ndarray, starts: np.ndarray
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Group rows by the parts that begin at `starts`.

    Gives each part's number, the positions in `rows` that fall in it, and their rows within it.
    """
    parts = np.searchsorted(starts, rows, side="right") - 1
    order = np.argsort(parts, kind="stable")
    found, firsts = np.unique(parts[order], return_index=True)
    for part, positions in zip(found, np.split(order, firsts[1:]), strict=False):
        yield int(part), positions, rows[positions] - starts[part]
