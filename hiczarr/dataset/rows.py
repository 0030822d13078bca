"""Cells by their row in the store: blocks of rows, and even samples of them."""

from collections.abc import Iterator, Sequence

import numpy as np
from xxhash import xxh3_64_intdigest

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


def landmarks(names: Sequence[str], rows: np.ndarray, count: int | None, seed: int) -> np.ndarray:
    """Up to `count` of these rows, in order: those whose names have the lowest hashes.

    So the sample is even, and most of it stays as it was when cells are added.
    """
    if count is None or len(rows) <= count:
        return rows
    return np.sort(shuffled(names, rows, seed)[:count])


def shuffled(names: Sequence[str], rows: np.ndarray, seed: int) -> np.ndarray:
    """These rows by the hashes of their names, whatever their order in the store."""
    hashes = np.array([xxh3_64_intdigest(names[row].encode(), seed) for row in rows], np.uint64)
    return rows[np.argsort(hashes, kind="stable")]


def pixel_blocks(
    rows: np.ndarray, pixels: np.ndarray, most_cells: int = 64, most_pixels: int = 2**21
) -> list[np.ndarray]:
    """These rows in blocks of bounded size, however deep the cells. A larger cell stands alone.

    `pixels` has an upper bound for each of the store's cells, such as its contacts.
    """
    totals, cuts = np.concatenate(([0], np.cumsum(pixels[rows]))), [0]
    while cuts[-1] < len(rows):
        fitting = int(np.searchsorted(totals, totals[cuts[-1]] + most_pixels, "right")) - 1
        cuts.append(min(max(fitting, cuts[-1] + 1), cuts[-1] + most_cells))
    return np.split(rows, cuts[1:-1])
