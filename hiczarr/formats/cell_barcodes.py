"""Rows that name cells by barcode. A barcode recurs across libraries, so each needs its own."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from hiczarr.errors import InputError
from hiczarr.formats.cell_table import CellTable
from hiczarr.text import listed

_BARCODED = re.compile(
    r"(?:(?P<before>.*?)[_/:.#])??(?P<barcode>[ACGTN]{2,}[-.][ACGTN]{2,}|[ACGTN]{8,})(?P<after>[-_.].+)?"
)
"""With the marks of a library that Cell Ranger, Seurat, ArchR or scanpy put around it."""
_DECISIVE = 5
"""A library is a group's if it has this many times the matches of any other pairing."""
_CHANCE_ROWS, _CHANCE_SHARE = 20, 0.1

Libraries = dict[str, dict[str, str]]
"""Cells by library, and then by barcode."""


def match_barcodes(
    table: CellTable, rows: Sequence[int], names: Sequence[str], *, strict: bool
) -> dict[int, str | None]:
    """The cell, or None, of each of these rows that holds a barcode."""
    parsed = {row: match for row in rows if (match := _BARCODED.fullmatch(table.rows[row][0]))}
    libraries: Libraries = defaultdict(dict)
    for name in names if parsed else ():
        if match := _BARCODED.fullmatch(name):
            library = (match["before"] or "") + re.sub(r"^-1$", "", match["after"] or "")
            libraries[library][_barcode(match)] = name
    if not libraries:
        return {}
    column = _library_column(table, list(parsed), libraries)
    groups: dict[tuple[str, str], dict[int, str]] = defaultdict(dict)
    for row, match in parsed.items():
        named = match["before"] or ""
        if column is not None and named not in libraries.keys() - {""}:
            named = table.rows[row][1].fields[column]
        groups[named, match["after"] or ""][row] = _barcode(match)
    try:
        homes = _homes(table.source, groups, libraries, by_column=column is not None)
    except InputError:
        if strict:
            raise
        homes = {}
    return {
        row: homes.get(mark, {}).get(barcode)
        for mark, group in groups.items()
        for row, barcode in group.items()
    }


def _barcode(match: re.Match[str]) -> str:
    return match["barcode"].replace(".", "-")


def _library_column(table: CellTable, rows: list[int], libraries: Libraries) -> int | None:
    """The column that most often holds the name of one of the store's libraries."""
    names = {name.casefold() for name in libraries if name}
    counts = Counter(
        column
        for row in rows
        for column, value in enumerate(table.rows[row][1].fields)
        if value.casefold() in names
    )
    return counts.most_common(1)[0][0] if counts else None


def _homes(
    source: str,
    groups: dict[tuple[str, str], dict[int, str]],
    libraries: Libraries,
    by_column: bool,
) -> dict[tuple[str, str], dict[str, str]]:
    """Each group's cells by barcode: its library by name, or else by the barcodes they share."""
    folded = {name.casefold(): name for name in libraries if name}
    named = {mark: folded[mark[0].casefold()] for mark in groups if mark[0].casefold() in folded}
    if named or by_column:
        return {mark: libraries[library] for mark, library in named.items()}
    shared = Counter(
        {
            (mark, name): len(cells.keys() & set(group.values()))
            for mark, group in groups.items()
            for name, cells in libraries.items()
        }
    )
    if len(groups) == 1 and not (mark := next(iter(groups)))[0]:
        words = _words(Path(source).name)
        if fitting := [name for name in libraries if name and _words(name) <= words]:
            return {mark: libraries[max(fitting, key=len)]}
        if len(libraries) == 1 and not _by_chance(
            shared.total(), groups[mark], *libraries.values()
        ):
            return {mark: next(iter(libraries.values()))}
    homes: dict[tuple[str, str], dict[str, str]] = {}
    doubtful = []
    for (mark, name), count in (+shared).most_common():
        if mark in homes or any(libraries[name] is home for home in homes.values()):
            continue
        if _by_chance(count, groups[mark], libraries[name]):
            continue
        rivals = (n for (m, other), n in shared.items() if (m == mark) != (other == name))
        # Plates reuse their barcodes, so under another library's name they prove nothing.
        ours, theirs = _words(name), _words(mark[0])
        if count >= _DECISIVE * max(rivals, default=0) and (ours <= theirs or theirs <= ours):
            homes[mark] = libraries[name]
        else:
            doubtful.append(mark)
    if doubtful and len(groups) == 1 and not doubtful[0][0]:
        everywhere = Counter(barcode for cells in libraries.values() for barcode in cells)
        if all(everywhere[barcode] < 2 for barcode in groups[doubtful[0]].values()):
            return {doubtful[0]: {b: c for cells in libraries.values() for b, c in cells.items()}}
    if doubtful:
        marks = listed(f"'{before}{'_' * bool(before)}BARCODE{after}'" for before, after in groups)
        has = f"there are several libraries: {listed(map(repr, libraries))}"
        if len(libraries) == 1:
            has = f"it is not clear which are of the library {next(iter(libraries))!r}"
        raise InputError(
            f"{source} names cells as {marks}, and {has}. The same barcode is another cell in each "
            "library. Add a column that holds each row's library, by the name that its cells' "
            "names start with, or keep only one library's rows and put its name in the file's name."
        )
    return homes


def _by_chance(shared: int, group: dict[int, str], cells: dict[str, str]) -> bool:
    """Any two libraries have a few barcodes in common."""
    fewest = min(len(group), len(cells))
    return fewest >= _CHANCE_ROWS and shared < _CHANCE_SHARE * fewest


def _words(name: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", name.casefold()))
