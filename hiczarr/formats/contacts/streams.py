"""Files as bytes, compressed or not, in blocks of whole lines; and their checksums."""

import bz2
import hashlib
import io
import lzma
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from io import BufferedIOBase, BufferedReader
from pathlib import Path
from typing import Any, Self, TypeVar, cast

import deflate
import numpy as np
from isal import igzip, isal_zlib
from xxhash import xxh3_64

from hiczarr.errors import InputError

MAX_LINE = 2**20
MAX_LIST = 2**28
MARGIN = 64
"""Spare bytes on either side of a block, which let the parser read many at a time."""
_WHOLE_PACKED, _WHOLE_UNPACKED = 2**21, 2**23
_GZIP = b"\x1f\x8b"
_BGZIP_START = b"\x06\x00BC\x02\x00"

T = TypeVar("T")

_OPENERS = {_GZIP: igzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_BROKEN = (EOFError, OSError, cast(type[Exception], isal_zlib.error), lzma.LZMAError)
_BGZIP_END = _BGZIP_START + b"\x1b\x00\x03" + bytes(9)


class ChangedError(InputError):
    """A file is no longer what it was when its checksum was taken."""

    @classmethod
    def of(cls, shown: str) -> Self:
        return cls(
            f"{shown} changed while it was being read, so nothing was stored. Wait until it is "
            "complete, and run the command again."
        )


@dataclass(frozen=True)
class Checksum:
    """What a file held when it was first seen."""

    size: int
    sha256: str
    """For the record."""
    quick: int
    """An XXH3 hash, which every later reading of the file must reproduce."""
    stamp: tuple[int, ...]

    @classmethod
    def of(cls, path: Path, shown: str, stamp: tuple[int, ...] | None = None) -> Self:
        """`stamp` is the file's from before it was first opened."""
        before, digest, quick, size = stamp or stamp_of(path, shown), hashlib.sha256(), xxh3_64(), 0
        with _open(path, shown) as file:
            while piece := file.read(2**18):
                digest.update(piece)
                quick.update(piece)
                size += len(piece)
        if stamp_of(path, shown) != before:
            raise ChangedError.of(shown)
        return cls(size, digest.hexdigest(), quick.intdigest(), before)

    def verify(self, path: Path, shown: str) -> None:
        """For a file that a library has read in any order. An untouched one is not hashed again."""
        if stamp_of(path, shown) != self.stamp and self.of(path, shown).quick != self.quick:
            raise ChangedError.of(shown)


def stamp_of(path: Path, shown: str) -> tuple[int, ...]:
    """What any write to a file changes."""
    with _reachable(shown):
        status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


class _Hashed(io.RawIOBase):
    """A file that hashes all that is read from it."""

    def __init__(self, file: BufferedReader) -> None:
        self._file, self.digest = file, xxh3_64()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        size = self._file.readinto(buffer)
        self.digest.update(memoryview(buffer)[:size])
        return size


class _InMemory(BufferedIOBase):
    """As `BytesIO`, which would copy a bytearray."""

    def __init__(self, content: bytearray) -> None:
        self._rest = memoryview(content)

    def read(self, size: int | None = -1) -> bytes:
        piece = self._rest[: size if size is not None and size >= 0 else None]
        self._rest = self._rest[len(piece) :]
        return bytes(piece)

    def readinto(self, buffer: Any) -> int:
        piece, self._rest = self._rest[: len(buffer)], self._rest[len(buffer) :]
        buffer[: len(piece)] = piece
        return len(piece)


@contextmanager
def _reachable(shown: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{shown} cannot be read: {error.strerror}.") from None


def _open(path: Path, shown: str) -> BufferedReader:
    with _reachable(shown):
        return path.open("rb")


@contextmanager
def opened(path: Path, shown: str, expected: Checksum | None = None) -> Iterator[BufferedIOBase]:
    """A file's content. Compression is told from its first bytes, never from its name.

    With `expected`, the very bytes that are read must have that checksum.
    """
    with _open(path, shown) as file:
        start = file.peek(16)[:16]
        try:
            if path.suffix in (".gz", ".bgz") and len(start) < 2:
                raise EOFError
            if expected is None:
                yield _decompressed(file)
            else:
                yield from _checked(file, shown, expected)
            # bgzip writes many small gzip files in a row, so a cut between two looks whole.
            if start.startswith(_GZIP) and start.endswith(_BGZIP_START):
                file.seek(-len(_BGZIP_END), 2)
                if file.read() != _BGZIP_END:
                    raise EOFError
        except _BROKEN as error:
            if expected:
                expected.verify(path, shown)
            problem = "is cut short" if isinstance(error, EOFError) else f"is damaged ({error})"
            raise InputError(
                f"{shown}, line {_lines_before_damage(path) + 1:,}: the file {problem}. "
                "Copy or download it again."
            ) from None


def _checked(file: BufferedReader, shown: str, expected: Checksum) -> Iterator[BufferedIOBase]:
    if expected.size <= _WHOLE_PACKED:
        data = file.read(expected.size + 1)
        if xxh3_64(data).intdigest() != expected.quick:
            raise ChangedError.of(shown)
        yield _gunzipped_at_once(data) or _decompressed(BufferedReader(io.BytesIO(data)))
        return
    hashed = _Hashed(file)
    buffered = BufferedReader(hashed, 2**16)
    yield _decompressed(buffered)
    while hashed.read(2**16):
        pass
    if hashed.digest.intdigest() != expected.quick:
        raise ChangedError.of(shown)


def _gunzipped_at_once(data: bytes) -> BufferedIOBase | None:
    """A small gzip file of one member, which libdeflate unpacks a third faster than a stream."""
    trailer, size = data[-8:], int.from_bytes(data[-4:], "little")
    if data.startswith(_GZIP) and 0 < size <= _WHOLE_UNPACKED:
        with suppress(deflate.DeflateError, ValueError):
            content = deflate.gzip_decompress(data, size)
            # It stops after the first member, which is the last only if that trailer is its own.
            checksum = isal_zlib.crc32(content).to_bytes(4, "little")
            if len(content) == size and data.find(checksum + trailer[4:]) == len(data) - 8:
                return _InMemory(content)
    return None


@cache
def _recycle_blocks() -> None:
    """Once it has freed a block this large, glibc reuses smaller ones instead of returning them.

    Fresh pages for every block of text would cost as much as the parsing does.
    """
    np.empty(30 * 2**20, np.uint8)


def blocks(
    path: Path, shown: str, skip: int, size: int, expected: Checksum | None = None
) -> Iterator[np.ndarray]:
    """Lines from byte `skip` on, about `size` bytes at a time, between two margins.

    A line too long for any block ends the last one, for the parser to report.
    """
    _recycle_blocks()
    with opened(path, shown, expected) as file:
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


def _decompressed(file: "BufferedReader[Any]") -> BufferedIOBase:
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
