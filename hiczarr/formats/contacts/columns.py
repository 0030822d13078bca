"""Columns whose meaning is not proven. Where one might change the result, stop and ask.

A column that no format explains is harmless if it differs in nearly every row, as a read's name
does, or if it has one value for each cell. With a few values, it may tell cells apart.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby, pairwise
from typing import TypeVar

from hiczarr.errors import InputError
from hiczarr.formats.contacts.layouts import (
    CELL_NAME,
    DNA,
    MIN_BIN,
    NUMBER,
    WELL,
    Layout,
    Table,
    grid_of,
    kinds_of,
    may_count,
    numbers_in,
)
from hiczarr.formats.contacts.options import PIECE, ReadOptions, part_of
from hiczarr.formats.contacts.rows import READ, ROLES, Part, Source, Watch, spell_part
from hiczarr.text import listed, shorten

S = TypeVar("S", bound=Source)

_LONG_SAMPLE = 20_000
"""Enough rows for the cells of a large library to come twice."""
_FEW_ROWS = 40
_BLANK = {"", ".", "*", "+", "-", "None"}
_NUMBER = re.compile(NUMBER)
_WHOLE = re.compile(r"-?\d+(\.0*)?")
_BARCODE = re.compile(f"{DNA}|{WELL}|{CELL_NAME}")
_OF_A_READ = re.compile(r"(?i:cis|trans|int(ra|er)|valid|true|false|yes|no)|[URNMDFP]{2}|[mp]at\w*")
_SEQUENCED = re.compile(r":\d+:|^[SED]RR\d+\.")
_CELL_WORD = re.compile("cell|nucleus|well|barcode|bc|cb", re.IGNORECASE)


@dataclass(frozen=True)
class Sample:
    """A table's first rows."""

    names: tuple[str, ...]
    kinds: tuple[str, ...]
    first: Table
    complete: bool
    """Whether the table has no more."""
    longer: Callable[[int], Table]
    """Reads up to this many rows."""

    @cached_property
    def rows(self) -> Table:
        """Those of the right width. The others are for the parser to report."""
        return [row for row in self.first if len(row) == len(self.kinds)]

    def column(self, index: int) -> list[str]:
        return [row[index] for row in self.rows]

    def name(self, index: int) -> str | None:
        unheaded = len(self.names) == len(self.kinds) - 1 and self.kinds[0] == "."  # R's row names.
        names = ("",) * unheaded + self.names
        return names[index] if index < len(names) else None

    def title(self, index: int) -> str:
        name = self.name(index)
        return f"the column {shorten(name, 40)!r}" if name else f"column {index + 1}"


def check_columns(
    source: S, layout: Layout, sample: Sample, options: ReadOptions, proven: dict[object, bool]
) -> S:
    """The source, with what must be checked as it is read.

    `proven` remembers, for the next file of this layout, the columns that differ in every row.
    """
    source = replace(source, columns=_usable_roles(source, layout, sample, options))
    if not sample.rows:
        return source
    if options.barcode_column is not None:
        _require_barcode_part(source, sample, options)
    if options.columns:
        return source
    source = _check_counts(source, layout, sample, options)
    if options.barcode_column is not None:
        return source
    if "cell:word" in sample.kinds and not options.format:
        _require_cell_names(source, sample)
    watches = tuple(_watches(source, layout, sample, proven))
    return replace(source, watched=watches) if watches and not sample.complete else source


def _usable_roles(
    source: Source, layout: Layout, sample: Sample, options: ReadOptions
) -> tuple[str, ...]:
    """Leave out MAPQs and fragment numbers that are absent, or only fill their columns."""
    roles, unused = source.columns, set()
    for kind in ("mapq", "frag"):
        ends = [f"{kind}1", f"{kind}2"]
        if not set(ends) <= set(roles):
            unused.update(ends)
        elif not options.columns:
            found = numbers_in(sample.rows, *map(roles.index, [*ends, "pos1", "pos2"]))
            if kind == "mapq":
                useless = layout.filtered and options.min_mapq <= 1
            else:
                useless = all(row[0] == row[1] == 0 for row in found) or (
                    len({row[:2] for row in found}) == 1
                    and any(abs(one - two) > 10**5 for _, _, one, two in found)
                )
            unused.update(ends * (useless or not found))
    return tuple("." if role in unused else role for role in roles)


def column_map(source: Source, without: str = "") -> str:
    """The options that read a file as it would be read now, less one role."""
    roles = [(r, i) for i, r in enumerate(source.columns, 1) if r in ROLES[:READ] and r != without]
    cells = ",".join(str(i) for role, i in roles if role == "cell")
    base = f"--base {source.coordinates.base} " * bool(source.coordinates.base)
    barcodes = f"--barcode-column {cells} " * bool(cells)
    return f"{base}{barcodes}--columns {','.join(f'{r}={i}' for r, i in roles if r != 'cell')}"


def _check_counts(source: S, layout: Layout, sample: Sample, options: ReadOptions) -> S:
    """Refuse to take each row for one contact, or for many, where there is doubt."""
    roles = source.columns
    if layout.uncounted or layout.unit != "bp":
        return source
    if "count" in roles:
        doubted = [i for i in [roles.index("count")] if not may_count(sample.name(i) or "count")]
        if not doubted:
            if options.format or sample.names:
                return source
            column = roles.index("count") + 1
            cells = f" If it numbers cells, give --barcode-column {column}." * (not source.barcoded)
            question = (
                f"column {column} may not hold counts: the positions lie on no grid of bins, and "
                f"reads rarely come as often as it says. If each row is one contact, give "
                f"{column_map(source, 'count')}. If it does hold counts, give --format "
                f"{layout.name}.{cells}"
            )
            return replace(source, count_question=question)
    else:
        doubted = [i for i in range(len(roles)) if _may_hold_counts(source, sample, i)]
    if doubted:
        raise InputError(
            f"{source.shown}: {sample.title(doubted[0])} may or may not hold counts. If each row "
            f"is one contact, give {column_map(source, 'count')}; otherwise add "
            f",count={doubted[0] + 1}."
        )
    return source


def _may_hold_counts(source: Source, sample: Sample, index: int) -> bool:
    """Numbers under an unknown heading, or beside bins."""
    if sample.kinds[index] not in ("unknown", "score", "name"):
        return False
    values, name = sample.column(index), sample.name(index)
    if not _mostly(_NUMBER, values) or all(value in ("1", "1.0") for value in values):
        return False
    if name is not None:
        return may_count(name)
    ends = numbers_in(sample.rows, *map(source.columns.index, ("pos1", "pos2")))
    return index > 0 and grid_of([position for row in ends for position in row]) >= MIN_BIN


def _require_cell_names(source: Source, sample: Sample) -> None:
    index = sample.kinds.index("cell:word")
    values = sample.column(index)
    repeated = 2 * len(set(values)) <= len(values) and not _mostly(_OF_A_READ, values)
    if not (repeated or _mostly(_BARCODE, values)):
        raise InputError(f"{source.shown}: {_question(source, sample, index, values, False)}")


def _require_barcode_part(source: Source, sample: Sample, options: ReadOptions) -> None:
    """Refuse to make a cell of every read, where only a part of its name is the barcode."""
    if source.columns.count("cell") != 1 or options.part:
        return
    index = source.columns.index("cell")
    values = sample.column(index)
    part = _barcode_part(values) if len(set(values)) == len(values) > 1 else None
    is_name = "name" in kinds_of((sample.name(index) or "",))
    if part and (is_name or len({part_of(value, part) for value in values}) < len(values)):
        raise InputError(
            f"{source.shown}: every row has another value in {sample.title(index)}, as in "
            f"{shorten(values[0], 60)!r}, so each read would be a cell. Add --barcode-part "
            f"{spell_part(part)} to take {shorten(part_of(values[0], part), 40)!r} from it."
        )


def _watches(
    source: Source, layout: Layout, sample: Sample, proven: dict[object, bool]
) -> Iterator[Watch]:
    """Refuse columns that may split cells, and give those that could still turn out to."""
    cell = [i for i, role in enumerate(source.columns) if role.startswith("cell")]
    for index, kind in enumerate(sample.kinds):
        if kind != "unknown" and (kind != "name" or cell):
            continue
        values = sample.column(index)
        unfilled = kind == "unknown" and set(values) in ({""}, {"."}, {"*"})  # So far.
        if (set(values) <= _BLANK and not unfilled) or (cell and values == sample.column(cell[-1])):
            continue
        part = _barcode_part(values)
        values = [part_of(value, part) for value in values] if part else values
        countable = "count" not in source.columns and layout.unit == "bp" and not layout.uncounted
        question = _question(source, sample, index, values, countable, part)
        pairs = {(*(row[i] for i in cell), v) for row, v in zip(sample.rows, values, strict=True)}
        if len(pairs) == len({pair[:-1] for pair in pairs}):
            if part or not cell or not _differs_by_row(sample, index, proven):
                yield Watch(index, part, question)
        elif part or not _differs_by_row(sample, index, proven):
            raise InputError(f"{source.shown}: {question}")


def _differs_by_row(sample: Sample, index: int, proven: dict[object, bool]) -> bool:
    """Whether a column holds the names or measures of reads, rather than a few values."""
    values, is_name = sample.column(index), sample.kinds[index] == "name"
    if _mostly(_NUMBER, values) and not _mostly(_WHOLE, values):
        return True
    whole = all(map(_WHOLE.fullmatch, values))
    if len(values) > 1 and whole and all(float(a) < float(b) for a, b in pairwise(values)):
        return True
    if _mostly(_BARCODE, values) and not (is_name and _mostly(re.compile(WELL), values)):
        return False
    if sample.complete and len(values) < _FEW_ROWS:  # So few numbers show nothing.
        distinct = _distinct_share(sample, sample.rows, index)
        return distinct > 2 / 3 if is_name else distinct == 1 and not whole
    # A long read gives several rows of one name.
    least, key = 0.25 if is_name else 0.8, (sample.names, sample.kinds, index)
    if _distinct_share(sample, sample.rows, index) < least:
        return False
    if sample.complete or (is_name and (sample.name(index) or _SEQUENCED.search(values[0]))):
        return True
    if not proven.get(key):
        longer = sample.longer(_LONG_SAMPLE // 5 if is_name else _LONG_SAMPLE)
        rows = [row for row in longer if len(row) == len(sample.kinds)]
        proven[key] = _distinct_share(sample, rows, index) >= least
    return proven[key]


def _distinct_share(sample: Sample, rows: Table, index: int) -> float:
    """A read that is listed in both directions counts once."""
    one, two = map(sample.kinds.index, ("pos1", "pos2"))
    reads = {(row[index], *sorted((row[one], row[two]))) for row in rows}
    return len({read[0] for read in reads}) / len(reads)


def has_barcode(name: str) -> bool:
    """Whether a read's name, or a part of it, looks like that of a cell."""
    return any(_BARCODE.fullmatch(p) or _CELL_WORD.fullmatch(p) for p in PIECE.findall(name))


def _barcode_part(names: list[str]) -> Part | None:
    """The pieces of longer names that look like a barcode or a well, if there are any."""
    cut = [PIECE.findall(name) for name in names]
    widths = {len(pieces) for pieces in cut}
    if max(widths) == 1 or _mostly(_BARCODE, names):
        return None
    ahead = range(1, min(widths) + 1)
    for numbers in (ahead, range(-min(widths), 0)) if len(widths) > 1 else (ahead,):
        pieces = {n: [pieces[n - (n > 0)] for pieces in cut] for n in numbers}
        found = [
            n
            for n in numbers
            if _mostly(_BARCODE, pieces[n], 0.9) or _mostly(_CELL_WORD, pieces.get(n - 1, []), 0.9)
        ]
        # Molecular identifiers differ in every read, and a machine's name in none.
        distinct = {n: len(set(pieces[n])) for n in found}
        varying = [n for n in found if distinct[n] > 1]
        found = [n for n in varying if distinct[n] < len(names)] or varying or found
        for _, run in groupby(enumerate(found), lambda pair: pair[1] - pair[0]):
            neighbours = [number for _, number in run]
            return neighbours[0], neighbours[-1]
    return None


def _question(
    source: Source,
    sample: Sample,
    index: int,
    values: list[str],
    countable: bool,
    part: Part | None = None,
) -> str:
    cell = [i + 1 for i, role in enumerate(source.columns) if role == "cell" and i != index]
    examples = listed([repr(shorten(value, 30)) for value in dict.fromkeys(values)][:3])
    split = f"--barcode-column {','.join(map(str, sorted([*cell, index + 1])))}"
    what = sample.title(index)
    if part and not cell:
        what, split = f"a part of {what}", f"{split} --barcode-part {spell_part(part)}"
    if cell:
        other = f"--barcode-column {','.join(map(str, cell))} if it does not"
    else:
        other = "--barcode-column none if the file is one cell"
    counts = ""
    if countable and _mostly(_WHOLE, values):
        counts = f" If it holds counts, give {column_map(source)},count={index + 1}."
    return (
        f"{what} may name cells, with values such as {examples}. Give {split} if it tells cells "
        f"apart, or {other}.{counts}"
    )


def _mostly(look: re.Pattern[str], values: list[str], share: float = 0.5) -> bool:
    return sum(bool(look.fullmatch(value)) for value in values[:20]) > share * len(values[:20])
