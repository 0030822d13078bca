"""Files as bytes, compressed or not, in blocks of whole lines."""

import bz2
import lzma
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from io import BufferedIOBase, BufferedReader
from pathlib import Path
from typing import TypeVar, cast

import numpy as np
from isal import igzip, isal_zlib

from hiczarr.errors import InputError

MAX_LINE = 2**20
MAX_LIST = 2**28
MARGIN = 64
"""Spare bytes on either side of a block, which let the parser read many at a time."""
_BGZIP_START = b"\x06\x00BC\x02\x00"

T = TypeVar("T")

_OPENERS = {b"\x1f\x8b": igzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_BROKEN = (EOFError, OSError, cast(type[Exception], isal_zlib.error), lzma.LZMAError)
_BGZIP_END = _BGZIP_START + b"\x1b\x00\x03" + bytes(9)

# Once it has freed a block this large, glibc recycles smaller ones instead of handing them back
# to the system. Fresh pages for every block of text would cost as much as the parsing does.
np.empty(30 * 2**20, np.uint8)


@contextmanager
def opened(path: Path, shown: str) -> Iterator[BufferedIOBase]:
    """A file's content. Compression is told from its first bytes, never from its name."""
    try:
        file = path.open("rb")
    except OSError as error:
        raise InputError(f"{shown} cannot be read: {error.strerror}.") from None
    with file:
        start = file.peek(16)[:16]
        try:
            if path.suffix in (".gz", ".bgz") and len(start) < 2:
                raise EOFError
            yield _decompressed(file)
            # bgzip writes many small gzip files in a row, so a cut between two looks whole.
            if start.startswith(b"\x1f\x8b") and start.endswith(_BGZIP_START):
                file.seek(-len(_BGZIP_END), 2)
                if file.read() != _BGZIP_END:
                    raise EOFError
        except _BROKEN as error:
            problem = "is cut short" if isinstance(error, EOFError) else f"is damaged ({error})"
            raise InputError(
                f"{shown}, line {_lines_before_damage(path) + 1:,}: the file {problem}. "
                "Copy or download it again."
            ) from None


def blocks(path: Path, shown: str, skip: int, size: int) -> Iterator[np.ndarray]:
    """Lines from byte `skip` on, about `size` bytes at a time, between two margins.

    A line too long for any block ends the last one, for the parser to report.
    """
    with opened(path, shown) as file:
        file.read(skip)
        rest = b""
        while True:
            block = np.empty(len(rest) + size + 2 * MARGIN + 1, np.uint8)
            start = MARGIN + len(rest)
            block.data[MARGIN:start] = rest
            stop = start + file.readinto(block.data[start : start + size])
            last = stop < start + size
            tail = block[max(MARGIN, stop - 4096) : stop].tobytes()
            if not last and b"\n" not in tail:
                tail = block[MARGIN:stop].tobytes()
            rest = tail[tail.rfind(b"\n") + 1 :]
            if last or len(rest) > MAX_LINE:
                block[stop] = ord("\n")  # The last line may lack its own.
                yield block[: stop + bool(rest) + MARGIN]
                return
            yield block[: stop - len(rest) + MARGIN]


def read_lines(path: Path) -> list[str]:
    """The lines of a list that comes with the contacts: of files, barcodes or regions."""
    with opened(path, str(path)) as file:
        data = file.read(MAX_LIST + 1)
    if len(data) > MAX_LIST or b"\0" in data:
        raise InputError(f"{path} is not UTF-8 text of at most {MAX_LIST >> 20} MiB.")
    return data.decode("utf-8-sig", "surrogateescape").splitlines()


def _decompressed(file: BufferedReader) -> BufferedIOBase:
    for magic, opener in _OPENERS.items():
        if file.peek(8).startswith(magic):
            return cast(BufferedIOBase, opener(file))  # type: ignore[operator]
    return file


def _lines_before_damage(path: Path) -> int:
    lines = 0
    with suppress(*_BROKEN), path.open("rb") as file:
        content = _decompressed(file)
        while piece := content.read1(4096):
            lines += piece.count(b"\n")
    return lines


def ahead(items: Iterator[T]) -> Iterator[T]:
    """The same items, each made in another thread while the one before it is used."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, items, None)
            yield item
