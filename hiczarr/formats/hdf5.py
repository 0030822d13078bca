"""Writing HDF5 files to a disk that may fill.

HDF5 cannot close a file once a write has failed, and then crashes the process as it exits. So
it is never told: what the disk refuses is held in memory, and the error is raised from here.
"""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py

from hiczarr.errors import InputError
from hiczarr.formats.atomic import replacing


@contextmanager
def new_hdf5(path: Path, **options: Any) -> Iterator[tuple[h5py.File, Callable[[], None]]]:
    """A file that replaces `path` if all goes well, and a check to call between large writes."""
    with replacing(path) as temporary:
        if temporary == path:
            raise InputError(f"An HDF5 file cannot be written to {path}. Name an ordinary file.")
        with _Forgiving(temporary) as disk:
            with h5py.File(disk, "w", **options) as file:
                yield file, disk.check
            disk.check()


class _Forgiving(io.FileIO):
    """A file whose writes seem to succeed."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, "w+")
        self._error: OSError | None = None
        self._held: list[tuple[int, bytes]] = []

    def check(self) -> None:
        if self._error:
            raise self._error

    def write(self, data: Any) -> int:
        start, view, done = self.tell(), memoryview(data).cast("B"), 0
        try:
            while done < len(view) and not self._error:
                done += super().write(view[done:])
        except OSError as error:
            self._error = error.with_traceback(None)
        if self._error:
            self._held.append((start, bytes(view)))
        return len(view)

    def readinto(self, buffer: Any) -> int:
        start, view = self.tell(), memoryview(buffer).cast("B")
        done = super().readinto(view) or 0
        view[done:] = bytes(len(view) - done)
        for at, data in self._held:
            first, stop = max(at, start), min(at + len(data), start + len(view))
            if first < stop:
                view[first - start : stop - start] = data[first - at : stop - at]
        return len(view)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self._error = self._error or error.with_traceback(None)
            return size or 0
