"""A table of cells: where its header is, and which column holds the names."""

import logging
import re
import unicodedata
from dataclasses import dataclass, replace

from hiczarr.errors import InputError
from hiczarr.formats.tables import Row

logger = logging.getLogger(__name__)

MAX_COLUMNS = 1000
_HEADER_WITHIN = 50
_WIDE_TITLE_ROWS = 3
"""Below more rows of its own width, one that starts with `Cells` is likelier a total."""
_NAME_HEADING = re.compile(
    r"#?\s*((cell|nucleus|sample|file)[ _.-]?(id|name|barcode)?s?|barcodes?|names?|id)", re.I
)
_BARCODE = re.compile("[ACGTN]+")


@dataclass(frozen=True)
class CellTable:
    """Named rows of text. A blank value is an empty string."""

    source: str
    name_heading: str
    headings: list[str]
    rows: list[tuple[str, Row]]
    """Each row's name, then its line and its values, one for each heading."""
    file: str | None = None
    """Tells one user's file from every other, without giving its path away."""

    @classmethod
    def parse(cls, rows: list[Row], source: str) -> "CellTable":
        if rows and _is_percentages(rows[0]):
            return _percentages(rows, source)
        header, body = _split(rows, source)
        key = _name_column(header, body)
        kept = [i for i in _used_columns(header, body, source) if i != key]
        if not kept:
            raise InputError(f"{source} has cell names but no other column; add the labels.")
        named = []
        for line, fields in body:
            fields = fields + [""] * (len(header.fields) - len(fields))
            if fields[key]:
                named.append((composed(fields[key]), Row(line, [fields[i] for i in kept])))
            else:
                logger.warning("%s, line %d has no cell name and is left out.", source, line)
        headings = [header.fields[i] for i in kept]
        return cls(source, header.fields[key], headings, named)

    def is_name_column(self, column: int) -> bool:
        return bool(_NAME_HEADING.fullmatch(self.headings[column]))

    def by(self, column: int) -> "CellTable":
        """With its rows named by another column. The first one stays, if it has a heading."""
        kept = slice(0 if self.name_heading else 1, None)

        def moved(name: str, fields: list[str]) -> list[str]:
            return [name, *fields[:column], *fields[column + 1 :]][kept]

        rows = [
            (composed(row.fields[column]), Row(row.line, moved(name, row.fields)))
            for name, row in self.rows
            if row.fields[column]
        ]
        headings = moved(self.name_heading, self.headings)
        return replace(self, name_heading=self.headings[column], headings=headings, rows=rows)


def composed(name: str) -> str:
    """macOS spells the accents in file names as separate characters."""
    return unicodedata.normalize("NFC", name)


def _split(rows: list[Row], source: str) -> tuple[Row, list[Row]]:
    """The header and the rows below it. What stands above it is a title."""
    top = rows[:_HEADER_WITHIN]
    filled = [1 + sum(map(bool, row.fields[1:])) for row in top]
    if len(rows) < 2 or max(filled) < 2:
        raise InputError(
            f"{source} is not a cell table. It needs a header and a row for each cell, with the "
            "cell's name first and then columns such as a label."
        )
    wide = [i for i, count in enumerate(filled) if count >= max(2, max(filled) - 1)]
    headed = [
        i for i in range(len(top)) if filled[i] > 1 and _NAME_HEADING.fullmatch(_first(top[i]))
    ]
    early = [i for i in headed if sum(n >= filled[i] for n in filled[:i]) <= _WIDE_TITLE_ROWS]
    start = max(early or headed, key=lambda i: (filled[i], i)) if headed else wide[0]
    header = rows[start]
    body = [row for row in rows[start + 1 :] if row.fields != header.fields]
    if not body:
        raise InputError(f"{source} has no rows below its header on line {header.line}.")
    if _has_row_names(header, body, bool(headed)):
        header = Row(header.line, ["", *header.fields])  # R gives row names no heading.
    elif not headed and _holds_values(header, body):
        if max(filled) > 2:
            raise InputError(
                f"{source}, line {header.line} holds values, not column names. Add a header row."
            )
        logger.info("%s has no header; its second column is taken as 'label'.", source)
        return Row(0, ["cell", "label"]), [header, *body]
    return header, body


def _has_row_names(header: Row, body: list[Row], headed: bool) -> bool:
    """Whether the one heading that is missing is the first, rather than the last."""
    if any(len(row.fields) != len(header.fields) + 1 for row in body):
        return False
    return any(row.fields[-1] for row in body) and not (headed and _repeats(body, 1))


def _repeats(body: list[Row], column: int) -> int:
    """How often a value of this column comes again in a row that differs."""
    rows = {tuple(row.fields) for row in body}
    values = [row[column] for row in rows if len(row) > column and row[column]]
    return len(values) - len(set(values))


def _first(row: Row) -> str:
    return next(filter(None, row.fields))


def _holds_values(header: Row, body: list[Row]) -> bool:
    """Whether a supposed heading turns up again in its own column."""
    return any(
        heading and heading == value
        for row in body
        for heading, value in zip(header.fields[1:], row.fields[1:], strict=False)
    )


def _name_column(header: Row, body: list[Row]) -> int:
    """The first column, unless another is headed as names and the first is less like them."""
    headed = [i for i, heading in enumerate(header.fields) if _NAME_HEADING.fullmatch(heading)]
    if not headed or headed[0] == 0:
        return 0
    # Row numbers must never serve as names where there are others: that would join by position.
    numbered = all(re.fullmatch(r"\d*", row.fields[0]) for row in body)
    cell = [i for i in headed if header.fields[i].casefold() == "cell"]
    after_row_names = headed[:1] * (not any(header.fields[: headed[0]]))
    if numbered and (after_row_names or cell or not header.fields[0]):
        return (after_row_names or cell or headed)[0]
    return min([*after_row_names, *cell, 0, *headed], key=lambda i: _repeats(body, i))


def _used_columns(header: Row, body: list[Row], source: str) -> list[int]:
    """The columns that have a heading. A value under none means a row has slipped."""
    used = [i for i, heading in enumerate(header.fields) if heading]
    if len(used) > MAX_COLUMNS:
        raise InputError(f"{source} has {len(used):,} columns; the limit is {MAX_COLUMNS:,}.")
    for i in used:
        if header.fields[i] in header.fields[:i]:
            raise InputError(
                f"{source}, line {header.line}: two columns are called {header.fields[i]!r}. "
                "Rename one."
            )
    allowed = {*range(used[0]), *used}
    for line, fields in body:
        for i, value in enumerate(fields):
            if value and i not in allowed:
                raise InputError(
                    f"{source}, line {line}: {value!r} is in column {i + 1}, which has no heading "
                    f"on line {header.line}. Name the column, or quote a value that holds the "
                    "separator."
                )
    return used


def _is_percentages(row: Row) -> bool:
    fields = row.fields
    return (
        len(fields) >= 17
        and all(map(_BARCODE.fullmatch, fields[6:8]))
        and fields[8] in ("True", "Randomized")
        and fields[9] in ("All", "Long")
    )


def _percentages(rows: list[Row], source: str) -> CellTable:
    """Ramani's file. Its shuffled controls carry labels too, and wrong ones."""
    named = []
    for row in rows:
        if not _is_percentages(row):
            raise InputError(
                f"{source}, line {row.line} is not a row of a sci-Hi-C percentages file, as the "
                "first one is. Is the file cut short?"
            )
        fields = row.fields
        if fields[8:10] == ["True", "All"]:
            label = "" if fields[16] == "Undetermined" else fields[16]
            named.append(("-".join(fields[6:8]), Row(row.line, [label, *fields[:2], fields[14]])))
    headings = ["label", "human_share", "mouse_share", "cis_trans_ratio"]
    return CellTable(source, "cell", headings, named)
