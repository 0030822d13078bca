"""The one parser of delimited text: find where every field ends, then read column by column."""

from typing import Any

import numpy as np

from hiczarr.formats.contacts.fields import read_numbers, read_words
from hiczarr.formats.contacts.rows import CELL, CHROM2, COUNT, LINE
from hiczarr.formats.contacts.streams import MARGIN, MAX_LINE
from hiczarr.numerics.jit import kernel
from hiczarr.numerics.simd.lanes import SPAN, equal_bytes, lowest_bit

# How a block ended.
DONE, MORE_WORDS, BAD_LINE, BAD_FIELD = range(4)
# What a column may be, besides a field of `rows`.
SKIP, CELL_PART = -1, -2

TIDY = 0x1F
"""The separator of tidied text, in which a field may hold any other."""
_TAB, _NEWLINE, _RETURN, _SPACE, _QUOTE, _HASH = b'\t\n\r "#'
_u = np.uint64


@kernel
def find_stops(
    text: np.ndarray, separator: int, other: int, stops: np.ndarray
) -> tuple[int, int, bool]:
    """Fill `stops` with the end of each field: a `separator`, an `other` or a newline.

    Returns the number of fields and of lines, and whether the text needs tidying first.
    """
    end, fields, lines, one, top = len(text) - MARGIN, 0, 0, _u(1), _u(SPAN - 1)
    stops[0] = MARGIN - 1
    untidy, after_line, after_gap = _u(0), one, _u(0)
    for at in range(MARGIN, end, SPAN):
        inside = ~_u(0) >> _u(max(0, at + SPAN - end))
        gaps = (equal_bytes(text, at, separator) | equal_bytes(text, at, other)) & inside
        ends = equal_bytes(text, at, _NEWLINE) & inside
        marks = gaps | ends
        odd = equal_bytes(text, at, _QUOTE) | equal_bytes(text, at, _RETURN)
        odd |= (equal_bytes(text, at, _SPACE) | equal_bytes(text, at, _TAB)) & ~gaps
        odd |= (marks | equal_bytes(text, at, _HASH)) & (ends << one | after_line)
        if separator == _SPACE:
            odd |= marks & (gaps << one | after_gap)
        untidy |= odd & inside
        after_line, after_gap = ends >> top, gaps >> top
        while marks:
            fields += 1
            stops[_u(fields)] = at + lowest_bit(marks)
            marks &= marks - one
        while ends:
            lines += 1
            ends &= ends - one
    return fields, lines, untidy != 0


@kernel
def read_columns(
    text: np.ndarray,
    words: np.ndarray,
    stops: np.ndarray,
    roles: np.ndarray,
    line: int,
    values: np.ndarray,
    slots: np.ndarray,
    vocabularies: np.ndarray,
    known: np.ndarray,
) -> tuple[int, int, int]:
    """Fill `values` from a block that has as many fields as its lines should.

    Its first line is number `line`. Returns how it ended, and the row and column of a bad field.
    """
    width, rows = len(roles), values.shape[1]
    for row in range(rows):
        before, end = stops[_u(row * width)], stops[_u((row + 1) * width)]
        if text[_u(end)] != _NEWLINE or end - before > MAX_LINE:
            return BAD_LINE, 0, 0
        values[LINE, row] = line + row
    first: Any = np.int64(0)  # A literal would have numba compile `read_words` twice.
    bad_row, bad_column = rows, 0
    for column in range(width):
        role = roles[column]
        if role > CELL:
            row = read_numbers(text, words, stops, column, width, role == COUNT, values[role])
            if 0 <= row < bad_row:
                bad_row, bad_column = row, column
        elif role >= 0:
            kind = max(role - CHROM2, 0)  # Both ends share their chromosomes.
            table, seen, codes = slots[kind], vocabularies[kind], values[role]
            size = read_words(words, stops, first, column, width, table, seen, known[kind], codes)
            if size < 0:
                return MORE_WORDS, 0, 0
            known[kind] = size
        if role != CELL_PART:
            first = column + 1
    return (DONE if bad_row == rows else BAD_FIELD), bad_row, bad_column


@kernel
def tidy(
    text: np.ndarray, separator: int, other: int, line: int, numbers: np.ndarray
) -> tuple[int, int]:
    """Rewrite a block in place without comments, empty lines, padding or quotes.

    Where `separator` is a space, a run of blanks is one. Fills `numbers` with the line that each
    row was. Returns the block's new length, and the number of the next block's first line.
    """
    at, to, end, rows = MARGIN, MARGIN, len(text) - MARGIN, 0
    while at < end:
        row_start, field_start, filled, quoted = to, to, False, False
        while True:
            byte = text[_u(at)]
            at += 1
            if byte > _HASH and byte != separator and byte != other:
                text[_u(to)], filled = byte, True
                to += 1
                continue
            if byte == _HASH and not filled and not quoted:
                comment = at
                while text[at] != _NEWLINE:
                    at += 1
                if at - comment < MAX_LINE:
                    continue
                at = comment  # No comment is that long, so let it be refused as a row.
            if byte == _QUOTE and (quoted or to == field_start):
                quoted = not quoted
            elif byte == _NEWLINE or (not quoted and byte in (separator, other)):
                while to > field_start and text[to - 1] in (_SPACE, _RETURN):
                    to -= 1
                if byte == _NEWLINE:
                    break
                if separator != _SPACE or to > field_start:
                    text[to], to = TIDY, to + 1
                    field_start = to
            elif to > field_start or byte not in (_SPACE, _RETURN, _TAB):
                text[to], to, filled = byte, to + 1, True
        if filled:
            to -= separator == _SPACE and to == field_start
            text[to], numbers[rows] = _NEWLINE, line
            to, rows = to + 1, rows + 1
        else:
            to = row_start
        line += 1
    return to + MARGIN, line
