"""The one parser of delimited text. It looks at eight bytes at a time and allocates nothing."""

import numpy as np

from hiczarr.formats.contacts.rows import CELL, CHROM2, COUNT, LINE
from hiczarr.formats.contacts.streams import MARGIN, MAX_LINE
from hiczarr.numerics.jit import kernel

# How a block ended.
DONE, MORE_WORDS, WRONG_WIDTH, NOT_A_NUMBER, EMPTY_FIELD, LONG_LINE = range(6)
# What a column may be, besides a field of `rows`.
SKIP, CELL_PART = -1, -2

_TAB, _NEWLINE, _RETURN, _SPACE, _QUOTE, _HASH, _PLUS, _MINUS, _DOT, _ZERO, _E = b'\t\n\r "#+-.0e'
_u = np.uint64
_ONES, _HIGHS, _ALL = _u(0x0101010101010101), _u(0x8080808080808080), _u(2**64 - 1)
_MIX = _u(0x9E3779B97F4A7C15)


@kernel
def _marks(word: int, byte: int) -> np.uint64:
    """The high bit of the first byte of `word` that equals `byte`, and perhaps of later ones."""
    differs = word ^ (_ONES * _u(byte))
    return (differs - _ONES) & ~differs & _HIGHS


@kernel
def _first(marks: np.uint64) -> np.int64:
    """The index of the first marked byte."""
    lowest = (marks & (~marks + _u(1))) >> _u(7)
    return np.int64((lowest * _u(0x0001020304050607)) >> _u(56))


@kernel
def _leading(word: int, length: int) -> np.uint64:
    """A word's first `length` bytes."""
    return word & (_ALL >> _u(64 - 8 * min(length, 8)))


@kernel
def _digits(word: int, length: int) -> np.int64:
    """The number that a word's last `length` bytes spell, or -1."""
    half = _u(32 - 4 * length)  # Two shifts, since one of 64 bits is undefined.
    digits = (word ^ (_ONES * _u(_ZERO))) & (_ALL << half << half)
    if (digits | (digits + _ONES * _u(0x76))) & _HIGHS:
        return np.int64(-1)
    digits = (digits * _u(10) + (digits >> _u(8))) & _u(0x00FF00FF00FF00FF)
    digits = (digits * _u(100) + (digits >> _u(16))) & _u(0x0000FFFF0000FFFF)
    return np.int64((digits * _u(10_000) + (digits >> _u(32))) & _u(0xFFFFFFFF))


@kernel
def _decimal(text: np.ndarray, at: int, stop: int, is_count: bool) -> int:
    """A whole number as R or NumPy may write it (`2.0`, `1e+06`), or -1."""
    if is_count and stop - at == 1 and text[at] == _DOT:
        return 1
    value, zeros, digits, point = 0, 0, 0, -1
    at += text[at] == _PLUS
    while at < stop and text[at] | 32 != _E:
        digit = np.int64(text[at]) - _ZERO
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
            exponent = exponent * 10 + np.int64(text[place]) - _ZERO
    elif decimals == 3 and point <= 3 and not is_count:
        return -1  # In much of Europe, 5.000 is five thousand.
    power = zeros - decimals + sign * exponent
    for _ in range(power):
        value = min(value * 10, 10**17)
    return -1 if digits == 0 or value >= 10**16 or (value > 0 and power < 0) else value


@kernel
def tokenize(
    text: np.ndarray,
    words: np.ndarray,
    roles: np.ndarray,
    separator: int,
    other: int,
    line: int,
    values: np.ndarray,
    slots: np.ndarray,
    spans: np.ndarray,
    sizes: np.ndarray,
) -> tuple[int, int, int, int, int, int]:
    """Read a block's lines, the first of which is number `line`, into `values`.

    `words[i]` is the eight bytes from `text[i]`. Fields end at `separator` or `other`; if that is
    a space, a run of them is one. A word's code is its place in `spans[vocabulary]`, which
    `slots[vocabulary]` hashes into. Returns how it ended, the rows read, the line reached and,
    for a fault, its column and the bytes to quote.
    """
    at, end, rows = MARGIN, len(text) - MARGIN, 0
    width, last_slot = len(roles), slots.shape[1] - 1
    while at < end:
        begin = at
        while text[at] in (_SPACE, _RETURN, _TAB) or text[at] == separator:
            at += 1
        if text[at] == _NEWLINE or text[at] == _HASH:
            while text[at] != _NEWLINE:
                at += 1
            if at - begin > MAX_LINE:
                return LONG_LINE, rows, line, 0, begin, at
            at, line = at + 1, line + 1
            continue

        at, column, cell_start, more = begin, 0, -1, True
        fault, fault_column, fault_start, fault_stop = DONE, 0, 0, 0
        while more:
            start = at
            if text[_u(at)] <= _QUOTE:
                while text[at] in (_SPACE, _RETURN) or (separator == _SPACE and text[at] == _TAB):
                    at += 1
                start = at
                if separator == _SPACE and text[at] == _NEWLINE:
                    at += 1
                    break
                if text[at] == _QUOTE:
                    at += 1
                    while text[at] != _QUOTE and text[at] != _NEWLINE:
                        at += 1
            while True:
                word = words[_u(at)]
                marks = _marks(word, separator) | _marks(word, other) | _marks(word, _NEWLINE)
                if marks:
                    break
                at += 8
            stop = at + _first(marks)
            at, more = stop + 1, text[_u(stop)] != _NEWLINE
            role = roles[_u(column)] if column < width else SKIP
            column += 1
            if role == SKIP:
                continue
            if text[_u(stop - 1)] <= _QUOTE:
                while stop > start and text[stop - 1] in (_SPACE, _RETURN):
                    stop -= 1
                if stop - start > 1 and text[start] == _QUOTE and text[stop - 1] == _QUOTE:
                    start, stop = start + 1, stop - 1
            length, value = stop - start, 0

            if length == 0 and role != CELL:  # A read may lack its barcode.
                value = -1
            elif role > CELL:
                low = _digits(words[_u(stop - 8)], min(length, 8))
                high = _digits(words[_u(stop - 16)], min(max(length - 8, 0), 8))
                value = high * 10**8 + low
                if (low | high) < 0 or length > 16:
                    value = _decimal(text, start, stop, role == COUNT)
            elif role == CELL_PART:
                cell_start = start if cell_start < 0 else cell_start
                continue
            else:
                if role == CELL and cell_start >= 0:
                    start, length = cell_start, stop - cell_start
                vocabulary = _u(max(role - CHROM2, 0))  # Both ends share their chromosomes.
                mixed = _u(length)
                for offset in range(0, length, 8):
                    mixed = (mixed ^ _leading(words[_u(start + offset)], length - offset)) * _MIX
                    mixed ^= mixed >> _u(32)
                slot = (mixed * _MIX >> _u(40)) & _u(last_slot)
                while True:
                    value = slots[vocabulary, slot] - 1
                    if value < 0:
                        value = sizes[vocabulary]
                        if value == spans.shape[1]:
                            return MORE_WORDS, rows, line, 0, 0, 0
                        slots[vocabulary, slot] = sizes[vocabulary] = value + 1
                        spans[vocabulary, value, 0], spans[vocabulary, value, 1] = start, stop
                        break
                    known = spans[vocabulary, _u(value), 0]
                    if spans[vocabulary, _u(value), 1] - known == length:
                        differs = _u(0)
                        for offset in range(0, length, 8):
                            both = words[_u(start + offset)] ^ words[_u(known + offset)]
                            differs |= _leading(both, length - offset)
                        if not differs:
                            break
                    slot = (slot + _u(1)) & _u(last_slot)
            if value >= 0:
                values[_u(role), _u(rows)] = value
            elif fault == DONE:
                fault = NOT_A_NUMBER if length else EMPTY_FIELD
                fault_column, fault_start, fault_stop = column - 1, start, stop

        if at - begin > MAX_LINE:
            return LONG_LINE, rows, line, 0, begin, at
        if column != width:
            return WRONG_WIDTH, rows, line, column, begin, at - 1
        if fault != DONE:
            return fault, rows, line, fault_column, fault_start, fault_stop
        values[LINE, _u(rows)] = line
        rows, line = rows + 1, line + 1
    return DONE, rows, line, 0, 0, 0
