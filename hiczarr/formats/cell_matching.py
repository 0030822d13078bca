"""Which cell each row of a table means. Always by name, never by position."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from os.path import commonprefix

from hiczarr.errors import InputError
from hiczarr.formats.cell_barcodes import match_barcodes
from hiczarr.formats.cell_table import CellTable, composed
from hiczarr.formats.contacts.paths import stem
from hiczarr.formats.tables import Row
from hiczarr.text import listed

logger = logging.getLogger(__name__)

_ACCESSION = re.compile(r"^(GS[ME]\d+|[SED]R[RSX]\d+|4DN[A-Z0-9]{9}|ENC[A-Z]{2}\d{3}[A-Z]{3})[_.-]")
"""What an archive puts before the names of the files that it serves."""
_SCOOL_PATH = re.compile(r"^(.*::)?/?cells/")
_ROW_NUMBER_HEADING = re.compile(r"|Unnamed: 0|index|row|rowname|no\.?|X|V1|#|\.\.\.1", re.I)
_SAMPLED_ROWS = 2000


def keyed(table: CellTable, names: Sequence[str], aliases: Mapping[str, str]) -> CellTable:
    """The table by its first column, unless another one names more of the cells."""
    finder = _Finder(names, aliases)

    def found(candidate: CellTable) -> int:
        return len({cell for cell in finder.cells(candidate) if cell})

    best, most = table, 0 if _counts_rows(table) else found(table)
    if 2 * most > min(len(table.rows), len(names)):
        return table
    for column in range(len(table.headings)):
        values = [row.fields[column] for _, row in table.rows]
        # A column of measurements or folds may hold the numbers that name cells, by chance.
        numbers = all(re.fullmatch(r"0?|[1-9]\d*", value) for value in values[:_SAMPLED_ROWS])
        if numbers and not table.is_name_column(column):
            continue
        if 2 * len(set(values)) >= len(values) and (count := found(table.by(column))) > most:
            best, most = table.by(column), count
    if best is not table:
        logger.info("%s: the cells' names are in the column %r.", table.source, best.name_heading)
    return best


def match_names(
    table: CellTable, names: Sequence[str], aliases: Mapping[str, str], *, whole: bool = True
) -> dict[str, Row]:
    """Each matched cell's row. Reports rows with no cell and, if `whole`, cells with no row."""
    finder = _Finder(names, aliases)
    cells = finder.cells(table, strict=True)
    _refuse_row_numbers(table, names, cells)
    rows: dict[str, Row] = {}
    named: dict[str, tuple[str, Row]] = {}
    repeats, unmatched = [], []
    for (name, row), cell in zip(table.rows, cells, strict=True):
        if cell is None:
            unmatched.append(name)
            continue
        first_name, first = named.setdefault(cell, (name, row))
        if first.fields != row.fields:
            lines = f"{table.source}, lines {first.line} and {row.line}"
            problem = (
                f": the duplicate name {name!r} has"
                if name == first_name
                else f" both mean the cell {cell!r}, with"
            )
            raise InputError(f"{lines}{problem} different values. Keep one row.")
        if rows.setdefault(cell, row) is not row:
            repeats.append(f"{name!r} on line {row.line}")
    if not rows:
        raise InputError(
            f"No name in {table.source} matches a cell. The table has "
            f"{examples((name for name, _ in table.rows), 3)}; the cells are {examples(names, 3)}. "
            "One of its columns must hold the cells' names, as `hiczarr cells` lists them. If its "
            "rows name groups of cells, give it to `hiczarr cells` with --by COLUMN."
        )
    if finder.written(table.name_heading):
        raise InputError(
            f"{table.source} starts with the cell {table.name_heading!r}. Add a header row above "
            "it that names the columns."
        )
    _refuse_near_misses(table.source, unmatched, [name for name in names if name not in rows])
    if repeats:
        logger.warning("%s: duplicate rows count once: %s.", table.source, listed(repeats))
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


class _Finder:
    """Ways to read a name, the surest first. Each sees only what the earlier ones left."""

    def __init__(self, names: Sequence[str], aliases: Mapping[str, str]) -> None:
        self._names = names
        self._aliases = {composed(alias): cell for alias, cell in aliases.items()}
        # A cell may have kept a suffix that the table leaves off.
        self._known = _unique(names, stem) | {composed(name): name for name in names}

    def written(self, name: str) -> str | None:
        """The cell of this name, or of this file or path."""
        known, bare = self._known, _SCOOL_PATH.sub("", name)
        if cell := known.get(name) or known.get(bare):
            return cell
        base = re.split(r"[/\\]", bare)[-1]
        if stem(base) == base:  # `lib1/AAC` is another cell than `AAC`.
            return None
        files = (known.get(stem(bare)), known.get(base), known.get(stem(base)))
        return next(filter(None, files), self._aliases.get(base))

    def cells(self, table: CellTable, *, strict: bool = False) -> list[str | None]:
        """Each row's cell. Unless `strict`, barcodes of an unknown library merely find none."""
        names = [name for name, _ in table.rows]
        cells = [self.written(name) for name in names]
        waiting = [row for row, cell in enumerate(cells) if cell is None]
        by_barcode = match_barcodes(table, waiting, self._names, strict=strict) if waiting else {}
        for row in waiting:
            cells[row] = by_barcode.get(row, self._aliases.get(names[row]))
        for respelled in (_without_accession, _loosely):
            waiting = [row for row in waiting if not cells[row] and row not in by_barcode]
            if waiting:
                taken = set(cells)
                # Two accessions before one name are two cells.
                ours = _unique(self._names, respelled)
                theirs = _unique({names[row] for row in waiting}, respelled)
                for row in waiting:
                    key = respelled(names[row])
                    cell = ours.get(key) if key in theirs else None
                    both = cell and _ACCESSION.match(cell) and _ACCESSION.match(names[row])
                    cells[row] = None if cell in taken or both else cell
        return cells if any(cells) or by_barcode else self._without_shared_ends(names)

    def _without_shared_ends(self, names: list[str]) -> list[str | None]:
        """One side's names may all begin or end with words that the other's lack."""
        ours, theirs = [*map(_without_accession, self._names)], [*map(_without_accession, names)]
        for held, asked in [
            *((cut, theirs) for cut in _cuts(ours)),
            *((ours, cut) for cut in _cuts(theirs)),
        ]:
            counts = Counter(held)
            known = {k: cell for k, cell in zip(held, self._names, strict=True) if counts[k] == 1}
            # A bare number may count rows.
            cells = [None if name.isdecimal() else known.get(name) for name in asked]
            if 2 * len(set(cells) - {None}) > min(len(held), len(asked)):
                return cells
        return [None] * len(names)


def _cuts(names: list[str]) -> Iterable[list[str]]:
    """The names less each run of whole words that all of them begin or end with."""
    start, end = commonprefix(names), commonprefix([n[::-1] for n in names])  # noqa: RUF071
    heads = [0, *(match.end() for match in re.finditer(r"[_./#:-]", start))][:6]
    tails = [0, *(match.end() for match in re.finditer(r"[_./#:-]", end))][:6]
    for head, tail in ((h, t) for h in heads for t in tails if (h or t) and len(set(names)) > 1):
        yield [name[head : len(name) - tail] for name in names]


def _without_accession(name: str) -> str:
    return _ACCESSION.sub("", stem(composed(name)))


def _loosely(name: str) -> str:
    """What is left after R, a spreadsheet or a typist: no case, marks or leading zeros."""
    text = re.sub(r"^X(?=\d)", "", _without_accession(name)).casefold()
    return re.sub(r"(?<!\d)0+(?=\d)", "", re.sub(r"[\s_.+-]", "_", text))


def _unique(names: Iterable[str], key: Callable[[str], str]) -> dict[str, str]:
    pairs = [(composed(key(name)), name) for name in names]
    counts = Counter(spelling for spelling, _ in pairs)
    return {spelling: name for spelling, name in pairs if counts[spelling] == 1}


def _counts_rows(table: CellTable) -> bool:
    """Whether the names are numbers under no heading of their own, as R and pandas add them."""
    numbers = all(name.isdecimal() and name == str(int(name)) for name, _ in table.rows)
    ordered = numbers and sorted(int(name) for name, _ in table.rows)
    return bool(ordered and ordered[0] <= 1 and _ROW_NUMBER_HEADING.fullmatch(table.name_heading))


def _refuse_row_numbers(table: CellTable, names: Sequence[str], cells: list[str | None]) -> None:
    if not any(cells):
        return
    if _counts_rows(table):
        raise InputError(
            f"The first column of {table.source} seems to number its rows, and rows never join "
            "cells by position. If those numbers are the cells' names, give the column the "
            "heading `cell`; otherwise add a column of names."
        )
    if all(name.isdecimal() for name, _ in table.rows):
        ours, theirs = (
            {int(n) for n in side if n.isdecimal()}
            for side in (names, (name for name, _ in table.rows))
        )
        if len(ours) > 1 and any({n + shift for n in ours} == theirs for shift in (1, -1)):
            raise InputError(
                f"{table.source} numbers its cells from {min(theirs)}, and the cells' names start "
                f"at {min(ours)}, so every value would go to a neighbour. Renumber the table."
            )


def _refuse_near_misses(source: str, unmatched: list[str], absent: list[str]) -> None:
    """Rows with no cell and cells with no row that are the same but for some words at one end."""

    def shortened(names: list[str]) -> dict[str, str]:
        marks = ((name, mark.start()) for name in names for mark in re.finditer(r"[_./#:-]", name))
        return {part: name for name, at in marks for part in (name[:at], name[at + 1 :])}

    if not unmatched or not absent:
        return
    longer_cells, longer_rows = shortened(absent), shortened(unmatched)
    pairs = [(name, longer_cells[name]) for name in unmatched if name in longer_cells]
    pairs += [(longer_rows[name], name) for name in absent if name in longer_rows]
    if len(pairs) > 1 and 2 * len(pairs) >= min(len(unmatched), len(absent)):
        raise InputError(
            f"{len(pairs):,} rows of {source} would be lost, since their names are not quite the "
            f"cells': it has {pairs[0][0]!r}, and there is a cell {pairs[0][1]!r}. Write the names "
            "as `hiczarr cells` lists them, or remove those rows if they are other cells."
        )
