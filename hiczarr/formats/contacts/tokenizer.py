"""The compiled parser of delimited text: find where every field ends, then read column by column.

For a million read pairs it takes 0.035 s and `pyarrow.csv` 0.15 s, in an ingest of about 0.25 s.

`stops` holds the place of the byte that ends each field, after that of the byte before the first.
`words[i]` is the eight bytes from `text[i]`.
"""

import numpy as np

from hiczarr.formats.contacts.rows import CELL, COUNT, LINE, PAIR_TYPE
from hiczarr.formats.contacts.streams import MARGIN, MAX_LINE
from hiczarr.numerics.jit import kernel
from hiczarr.numerics.simd.lanes import SPAN, equal_bytes, lowest_bit

# How a block ended.
DONE, MORE_WORDS, BAD_LINE, BAD_FIELD = range(4)
# What a vocabulary holds of each word.
START, LENGTH, HEAD, TAIL = range(4)
SKIP = -1
"""The role of a column that `read_columns` passes over."""
TIDY = 0x1F
"""The separator of tidied text, in which a field may hold any other."""

_TAB, _NEWLINE, _RETURN, _SPACE, _QUOTE, _HASH = b'\t\n\r "#'
_PLUS, _MINUS, _DOT, _ZERO, _E = b"+-.0e"
_u = np.uint64
_ONES, _HIGHS, _ALL = _u(0x0101010101010101), _u(0x8080808080808080), _u(2**64 - 1)
_MIX = _u(0x9E3779B97F4A7C15)


@kernel
def _last_bytes(length: int) -> np.uint64:
    """A mask of a word's last `length` bytes, at most eight."""
    half = _u(32 - 4 * min(length, 8))  # Two shifts, since one of 64 bits is undefined.
    return _ALL << half << half


@kernel
def _digits(word: int, length: int) -> np.int64:
    """The number that a word's last `length` bytes spell, or -1."""
    digits = (word ^ (_ONES * _u(_ZERO))) & _last_bytes(length)
    if (digits | (digits + _ONES * _u(0x76))) & _HIGHS:
        return np.int64(-1)
    digits = (digits * _u(10) + (digits >> _u(8))) & _u(0x00FF00FF00FF00FF)
    digits = (digits * _u(100) + (digits >> _u(16))) & _u(0x0000FFFF0000FFFF)
    return np.int64((digits * _u(10_000) + (digits >> _u(32))) & _u(0xFFFFFFFF))


@kernel
def _decimal(text: np.ndarray, is_count: bool) -> int:
    """A whole number as R or NumPy may write it (`2.0`, `1e+06`), or -1."""
    at, stop = 0, len(text)
    if stop == 0 or (stop == 1 and text[0] == _DOT):
        return 1 if stop and is_count else -1
    value, zeros, digits, point = 0, 0, 0, -1
    at += text[at] == _PLUS
    while at < stop and text[at] | 32 != _E:
        digit = text[at] - _ZERO
        if text[at] == _DOT and point < 0:
            point = digits
        elif digit == 0:  # Zeros are held back, so that a long tail of them cannot overflow.
            zeros, digits = zeros + 1, digits + 1
        elif 0 < digit <= 9:
            for _ in range(zeros + 1):
                value = min(value * 10, 10**17)
            value, zeros, digits = value + digit, 0, digits + 1
        else:
            return -1
        at += 1
    decimals, exponent, sign = 0 if point < 0 else digits - point, 0, 1
    if at < stop:
        at += 1
        if at < stop and (text[at] == _PLUS or text[at] == _MINUS):
            sign, at = -1 if text[at] == _MINUS else 1, at + 1
        if not 0 < stop - at <= 3:
            return -1
        for place in range(at, stop):
            if not _ZERO <= text[place] <= _ZERO + 9:
                return -1
            exponent = exponent * 10 + text[place] - _ZERO
    elif decimals == 3 and point <= 3 and not is_count:
        return -1  # In much of Europe, 5.000 is five thousand.
    power = zeros - decimals + sign * exponent
    for _ in range(power):
        value = min(value * 10, 10**17)
    return -1 if digits == 0 or value >= 10**16 or (value > 0 and power < 0) else value


@kernel
def read_numbers(
    text: np.ndarray,
    words: np.ndarray,
    stops: np.ndarray,
    column: int,
    width: int,
    is_count: bool,
    numbers: np.ndarray,
) -> int:
    """Fill `numbers`, with -1 for all but whole numbers. Returns the first such row, or -1."""
    signs = 0
    for row in range(len(numbers)):
        field = row * width + column
        stop = stops[_u(field + 1)]
        length = stop - stops[_u(field)] - 1
        low = _digits(words[_u(stop - 8)], length)
        high = _digits(words[_u(stop - 16)], max(length - 8, 0))
        unusual = (low | high | (length - 1) | (16 - length)) >> 63
        numbers[row] = (high * 10**8 + low) | unusual
        signs |= unusual
    first_bad = -1
    for row in range(len(numbers) if signs else 0):
        if numbers[row] < 0:
            field = row * width + column
            numbers[row] = _decimal(text[stops[field] + 1 : stops[field + 1]], is_count)
            if numbers[row] < 0 and first_bad < 0:
                first_bad = row
    return first_bad


@kernel
def read_words(
    words: np.ndarray,
    stops: np.ndarray,
    first: int,
    last: int,
    width: int,
    slots: np.ndarray,
    vocabulary: np.ndarray,
    known: int,
    codes: np.ndarray,
) -> int:
    """Fill `codes` with places in `vocabulary`, for the word that spans columns `first` to `last`.

    `slots` is its hash table. Returns how many words are known now, or -1 if there is no room.
    """
    last_slot, code, tail_before, length_before = _u(len(slots) - 1), _u(0), _u(0), -1
    for row in range(len(codes)):
        start, stop = stops[_u(row * width + first)] + 1, stops[_u(row * width + last + 1)]
        length = stop - start
        tail = words[_u(stop - 8)] & _last_bytes(length)
        if tail == tail_before and length == length_before and length <= 8:  # As in sorted files.
            codes[row] = code
            continue
        tail_before, length_before = tail, length
        head = words[_u(stop - 16)] & _last_bytes(max(length - 8, 0))
        mixed = tail * _MIX + head
        for at in range(start, stop - 16, 8):
            mixed = (mixed ^ (mixed >> _u(32))) * _MIX + words[_u(at)]
        slot = ((mixed ^ (mixed >> _u(32))) * _MIX >> _u(32)) & last_slot
        while True:
            if slots[slot] == 0:
                if known == len(vocabulary):
                    return -1
                vocabulary[known, START], vocabulary[known, LENGTH] = start, length
                vocabulary[known, HEAD], vocabulary[known, TAIL] = head, tail
                known += 1
                slots[slot] = known
            code = _u(slots[slot] - 1)
            differs = (_u(vocabulary[code, HEAD]) ^ head) | (_u(vocabulary[code, TAIL]) ^ tail)
            if vocabulary[code, LENGTH] == length and not differs:
                for at in range(0, length - 16, 8):
                    differs |= words[_u(start + at)] ^ words[_u(vocabulary[code, START] + at)]
                if not differs:
                    break
            slot = (slot + _u(1)) & last_slot
        codes[row] = code
    return known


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
    required: np.ndarray,
    line: int,
    values: np.ndarray,
    slots: np.ndarray,
    vocabularies: np.ndarray,
    known: np.ndarray,
) -> tuple[int, int, int]:
    """Fill `values` from a block that has as many fields as its lines should.

    Its first line is number `line`, and its `required` columns must hold whole numbers. Returns
    how it ended, and the row and column of a bad field.
    """
    width, rows = len(roles), values.shape[1]
    for row in range(rows):
        before, end = stops[_u(row * width)], stops[_u((row + 1) * width)]
        if text[_u(end)] != _NEWLINE or end - before > MAX_LINE:
            return BAD_LINE, 0, 0
        values[LINE, row] = line + row
    bad_row, bad_column = rows, 0
    for column in range(width):
        role = roles[column]
        if role > CELL:
            row = read_numbers(text, words, stops, column, width, role == COUNT, values[role])
            if required[column] and 0 <= row < bad_row:
                bad_row, bad_column = row, column
        elif role >= 0:
            kind = int(role == PAIR_TYPE)  # Both ends share their chromosomes.
            table, seen, codes = slots[kind], vocabularies[kind], values[role]
            size = read_words(words, stops, column, column, width, table, seen, known[kind], codes)
            if size < 0:
                return MORE_WORDS, 0, 0
            known[kind] = size
    return (DONE if bad_row == rows else BAD_FIELD), bad_row, bad_column


@kernel
def find_part(
    text: np.ndarray, fields: np.ndarray, is_mark: np.ndarray, first: int, last: int
) -> None:
    """Narrow each field's two stops to its pieces `first` to `last`, as `Part` numbers them."""
    for row in range(len(fields)):
        before, end = fields[row]
        shift = 0
        if first < 0:
            shift = 2
            for at in range(before + 1, end):
                shift += is_mark[text[at]]
        piece, found = 1, first + shift == 1
        for at in range(before + 1, end):
            if is_mark[text[at]]:
                if piece == last + shift:
                    fields[row, 1] = at
                    break
                piece += 1
                if piece == first + shift:
                    fields[row, 0], found = at, True
        if not found:
            fields[row, 0] = fields[row, 1] - 1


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
