"""Which cell each row of a table means. Always by name, never by position."""

import logging
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from pathlib import Path

from hiczarr.errors import InputError
from hiczarr.formats.cell_table import CellTable
from hiczarr.formats.contacts.paths import stem
from hiczarr.formats.tables import Row
from hiczarr.text import listed

logger = logging.getLogger(__name__)

_BARCODED = re.compile(r"(?:(.*)[_/:.])?([ACGTN]+-[ACGTN]+)")
_GEM_WELL = re.compile(r"(?<=[ACGTN]{8})-1$")
"""What Cell Ranger adds to a barcode in its tables, but not in the reads."""


def match_names(
    table: CellTable, names: Sequence[str], aliases: Mapping[str, str], *, whole: bool = True
) -> dict[str, Row]:
    """Each matched cell's row. Reports rows with no cell and, if `whole`, cells with no row."""
    known = {_composed(alias): cell for alias, cell in aliases.items()}
    if table.by_barcode:
        known |= _by_barcode(names, table.source)
    known |= {_composed(name): name for name in names}
    # A cell may have kept a suffix that the table leaves off.
    stems = Counter(map(stem, names))
    known = {_composed(stem(n)): n for n in names if stems[stem(n)] == 1} | known
    rows: dict[str, Row] = {}
    unmatched = []
    for name, row in table.rows.items():
        cell = known.get(name) or _as_file(name, known) or known.get(_GEM_WELL.sub("", name))
        if cell is None:
            unmatched.append(name)
        elif (first := rows.setdefault(cell, row)).fields != row.fields:
            raise InputError(
                f"{table.source}, lines {first.line} and {row.line} both mean the cell {cell!r}, "
                "with different values. Keep one row."
            )
    if not rows:
        raise InputError(_nothing_matches(table, names, known))
    if table.name_heading in known:
        raise InputError(
            f"{table.source} starts with the cell {table.name_heading!r}. Add a header row above "
            "it that names the columns."
        )
    if unmatched:
        logger.warning(
            "%s: %s of its %s names match no cell and are left out: %s.",
            *(table.source, f"{len(unmatched):,}", f"{len(table.rows):,}", examples(unmatched)),
        )
    if whole:
        report_absent(table.source, names, rows)
    return rows


def without_library(names: Iterable[str], library: str) -> list[tuple[str, str]]:
    """Each of a library's cells, after its name less the library's."""
    start = f"{library}_"
    return [(name.removeprefix(start), name) for name in names if name.startswith(start)]


def report_absent(source: str, names: Sequence[str], covered: Container[str]) -> None:
    if absent := [name for name in names if name not in covered]:
        logger.warning(
            "%s has no row for %s of the %s cells: %s.",
            *(source, f"{len(absent):,}", f"{len(names):,}", examples(absent)),
        )


def examples(names: Iterable[str], most: int = 5) -> str:
    """The first few names, quoted."""
    return listed(map(repr, names), most)


def _composed(name: str) -> str:
    """macOS spells the accents in file names as separate characters."""
    return unicodedata.normalize("NFC", name)


def _as_file(name: str, known: Mapping[str, str]) -> str | None:
    """The cell that a file's name or path means."""
    base = re.split(r"[/\\]", name)[-1]
    if stem(base) == base:  # `lib1/AAC` is another cell than `AAC`.
        return None
    return known.get(stem(name)) or known.get(base) or known.get(stem(base))


def _by_barcode(names: Sequence[str], source: str) -> dict[str, str]:
    """The cells of the library that a file of bare barcodes is about, by barcode."""
    libraries: dict[str, dict[str, str]] = defaultdict(dict)
    for name in names:
        if match := _BARCODED.fullmatch(name):
            libraries[match[1] or ""][match[2]] = name
    words = _words(Path(source).name)
    fitting = [library for library in libraries if _words(library) <= words]
    if fitting:
        return libraries[max(fitting, key=len)]
    if len(libraries) > 1:
        raise InputError(
            f"{source} names cells by barcode alone, and there are several libraries: "
            f"{examples(libraries)}. Put the name of its library in the file's name."
        )
    for library, cells in libraries.items():
        logger.warning("Taking %s to describe the only library, %r.", source, library)
        return cells
    return {}


def _words(name: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", name.casefold()))


def _nothing_matches(table: CellTable, names: Sequence[str], known: Mapping[str, str]) -> str:
    remedy = "The first column must hold the cells' names."
    for i, heading in enumerate(table.headings):
        if any(row.fields[i] in known for row in table.rows.values()):
            remedy = f"Its column {heading!r} holds cells' names: move that column to the front."
            break
    return (
        f"No name in {table.source} matches a cell. The table has {examples(table.rows, 3)}; "
        f"the cells are {examples(names, 3)}. {remedy}"
    )
