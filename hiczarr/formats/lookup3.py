"""Bob Jenkins's lookup3 hash, the checksum of HDF5's blocks of metadata."""

from typing import Any

import numpy as np

from hiczarr.numerics.jit import kernel

_WORD = 0xFFFFFFFF


@kernel
def _rotated(word: int, bits: int) -> int:
    return (word << bits | word >> (32 - bits)) & _WORD


@kernel
def lookup3(data: np.ndarray) -> int:
    """Of at least one byte."""
    a = b = c = (0xDEADBEEF + len(data)) & _WORD
    for start in range(0, len(data), 12):
        if start:
            for bits in (4, 6, 8, 16, 19, 4):
                a, b, c = b, (c + b) & _WORD, ((a - c) & _WORD) ^ _rotated(c, bits)
        for at in range(min(12, len(data) - start)):
            byte: Any = np.int64(data[start + at]) << (8 * (at % 4))
            a, b, c = a + byte * (at < 4), b + byte * (4 <= at < 8), c + byte * (at >= 8)
        a, b, c = a & _WORD, b & _WORD, c & _WORD
    for bits in (14, 11, 25, 16, 4, 14, 24):
        a, b, c = b, ((c ^ b) - _rotated(b, bits)) & _WORD, a
    return b


@kernel
def seal(image: np.ndarray, blocks: np.ndarray) -> None:
    """Write the checksum of each block, given by its start and end, behind it."""
    for start, end in blocks:
        checksum = lookup3(image[start:end])
        for byte in range(4):
            image[end + byte] = checksum >> (8 * byte) & 0xFF


def block_end(image: np.ndarray, start: int, inside: int) -> int:
    """Where the block that begins at `start` and reaches past `inside` has its checksum."""
    return next(
        end
        for end in range(inside, len(image) - 3)
        if lookup3(image[start:end]) == int.from_bytes(image[end : end + 4].data, "little")
    )
