"""One column of a block of text, read as numbers or as words, eight bytes at a time.

`stops` holds the place of the byte that ends each field, after that of the byte before the first.
`words[i]` is the eight bytes from `text[i]`.
"""

import numpy as np

from hiczarr.numerics.jit import kernel

_PLUS, _MINUS, _DOT, _ZERO, _E = b"+-.0e"
_u = np.uint64
_ONES, _HIGHS, _ALL = _u(0x0101010101010101), _u(0x8080808080808080), _u(2**64 - 1)
_MIX = _u(0x9E3779B97F4A7C15)

# What a vocabulary holds of each word.
START, LENGTH, HEAD, TAIL = range(4)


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
    """Fill `numbers`. Returns the first row that holds no whole number from 0, or -1."""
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
    for row in range(len(numbers) if signs else 0):
        if numbers[row] < 0:
            field = row * width + column
            numbers[row] = _decimal(text[stops[field] + 1 : stops[field + 1]], is_count)
            if numbers[row] < 0:
                return row
    return -1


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
