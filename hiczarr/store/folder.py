"""A store in a folder, which other analysts may be writing to as well."""

# ruff: noqa: PTH101, PTH102, PTH104, PTH106, PTH108, PTH116, PTH123

import errno
import os
import shutil
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from hiczarr.errors import ResourceError, StoreError
from hiczarr.store.location import CLUTTER, MAX_FILE_BYTES, Listed, Location, background

_ABSENT = (FileNotFoundError, NotADirectoryError)
_RETRIES = 20
_NO_LINKS = (errno.EPERM, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOSYS)
_WRITE = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH
_LINKED = "is behind a symbolic link, which could leave the store"


class Folder(Location):
    """obstore's local store neither syncs nor stops at links, so this one calls the system.

    Paths are plain strings here: for a small file, `pathlib` costs more than the write.
    """

    def __init__(self, path: Path) -> None:
        self.name = str(path)
        self.root = path.resolve()
        self.sole_writer = False
        """Nobody races for a name, so a file system without hard links will do."""
        self._made_root = False
        self._checked: set[str] = set()
        """The folders that have been seen to be no links."""

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_checked": set()}

    @property
    def writable(self) -> bool:
        return os.access(self._nearest(), os.W_OK, effective_ids=True)

    def get(self, key: str, limit: int = MAX_FILE_BYTES) -> bytes | None:
        with self._explaining("read", key), suppress(*_ABSENT):
            path = self._path(key)
            self.check_size(key, self._size(key, path), limit)
            with open(path, "rb", buffering=0) as file:
                return file.readall()
        return None

    def size(self, key: str) -> int | None:
        with self._explaining("read", key), suppress(*_ABSENT):
            return self._size(key, self._path(key))
        return None

    def list(self, prefix: str = "") -> Iterator[Listed]:
        with self._explaining("list", prefix), suppress(*_ABSENT):
            self._enter(prefix and self.check_key(prefix), prefix)
            yield from self._walk(prefix)

    def _walk(self, prefix: str) -> Iterator[Listed]:
        with suppress(*_ABSENT), os.scandir(f"{self.root}/{prefix}") as entries:
            for entry in entries:
                if CLUTTER.fullmatch(entry.name):
                    continue
                key = f"{prefix}/{entry.name}" if prefix else entry.name
                if entry.is_dir(follow_symlinks=False):
                    yield from self._walk(key)
                    continue
                with suppress(FileNotFoundError):  # Another writer's temporary file.
                    status = entry.stat(follow_symlinks=False)
                    yield Listed(key, status.st_size, status.st_mtime)

    def create(self, key: str, data: bytes | memoryview) -> bool:
        with self._explaining("write", key):
            for _ in range(_RETRIES):
                # Another writer has just cleared the folder, or made it and not yet shared it.
                with suppress(FileNotFoundError, PermissionError):
                    return self._publish(key, data)
                self._checked.clear()
                time.sleep(0.01)
            return self._publish(key, data)

    def replace(self, key: str, data: bytes) -> None:
        self._checked.clear()
        with self._explaining("write", key):
            self._publish(key, data, replace=True)

    def protect(self, keys: Iterable[str]) -> None:
        for key in keys:
            with suppress(OSError, StoreError):  # Another user's file, or a link.
                path = self._path(key)
                if stat.S_ISREG(mode := os.lstat(path).st_mode) and mode & _WRITE:
                    os.chmod(path, stat.S_IMODE(mode) & ~_WRITE)

    def sync(self, keys: Iterable[str]) -> None:
        def flush(folder: str) -> None:
            with self._explaining("sync", folder):
                descriptor = os.open(f"{self.root}/{folder}", os.O_RDONLY)
                try:
                    os.fsync(descriptor)
                finally:
                    os.close(descriptor)

        folders = _folders_of(keys)
        list((background("write").map if len(folders) > 4 else map)(flush, folders))

    def delete(self, keys: Iterable[str]) -> None:
        keys = list(keys)
        for key in keys:
            with self._explaining("delete", key), suppress(*_ABSENT):
                os.unlink(self._path(key))
        # A folder that the user made for the store carries its group and rights.
        for folder in sorted(_folders_of(keys), reverse=True):
            with suppress(OSError):  # Not empty.
                if folder or self._made_root:
                    os.rmdir(f"{self.root}/{folder}")
                    self._checked.discard(folder)

    def free_bytes(self) -> int:
        return shutil.disk_usage(self._nearest()).free

    def _nearest(self) -> Path:
        """The store's folder or, before that is made, the one that it will be made in."""
        return next(path for path in (self.root, *self.root.parents) if path.exists())

    def _publish(self, key: str, data: bytes | memoryview, replace: bool = False) -> bool:
        path = self._path(key, make=True)
        temporary = f"{path.rpartition('/')[0]}/.{os.urandom(16).hex()}.partial"
        # HDF5 cuts the index off a `.cool` file that it merely opens for writing.
        mode = 0o444 if key.endswith(".cool") else 0o666
        descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
        try:
            try:
                self._share(descriptor, mode & stat.S_IRWXG)
                rest = memoryview(data).cast("B")
                while rest:
                    rest = rest[os.write(descriptor, rest) :]
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
            (os.replace if replace else self._link)(temporary, path)
        except FileExistsError:
            return False
        finally:
            with suppress(FileNotFoundError):
                os.unlink(temporary)
        return True

    def _link(self, temporary: str, path: str) -> None:
        """A link, unlike a rename, fails if the name is taken. That holds on NFS too."""
        try:
            os.link(temporary, path)
        except OSError as error:
            if error.errno not in _NO_LINKS:
                raise
            if not self.sole_writer:
                raise StoreError(
                    f"{self} is on a file system without hard links, where two writers could "
                    "overwrite each other. Work on another disk, and `hiczarr copy` the store here."
                ) from None
            if os.path.lexists(path):
                raise FileExistsError from None
            os.rename(temporary, path)

    def _path(self, key: str, make: bool = False) -> str:
        self._enter(self.check_key(key).rpartition("/")[0], key, make)
        return f"{self.root}/{key}"

    def _enter(self, folder: str, key: str, make: bool = False) -> None:
        """Check the store's own part of a path for links, and with `make` make what is missing."""
        if folder in self._checked:
            return
        if folder:
            self._enter(folder.rpartition("/")[0], key, make)
            path = f"{self.root}/{folder}"
            if make and not os.path.lexists(path):
                with suppress(FileExistsError):
                    os.mkdir(path)
                    self._share(path, stat.S_IRWXG | stat.S_ISGID)
            if stat.S_ISLNK(os.lstat(path).st_mode):
                raise self.damaged(key, _LINKED)
        elif not self.root.is_dir():
            if not make:
                raise FileNotFoundError
            self.root.mkdir(parents=True, exist_ok=True)
            self._made_root = True
        self._checked.add(folder)

    def _size(self, key: str, path: str) -> int:
        status = os.lstat(path)
        if not stat.S_ISREG(status.st_mode):
            raise self.damaged(key, _LINKED if stat.S_ISLNK(status.st_mode) else "is no plain file")
        return status.st_size

    def _share(self, entry: str | int, bits: int) -> None:
        """Give a new entry the store's group and, if that group may write, its rights."""
        root, new = os.stat(self.root), os.stat(entry)
        # The writer may be no member, or in a container that lacks the group. Then the entry
        # keeps the writer's group, which gets no more rights.
        with suppress(OSError):
            if new.st_gid != root.st_gid:
                os.chown(entry, -1, root.st_gid)
            if root.st_mode & stat.S_IWGRP and root.st_mode & bits & ~new.st_mode:
                os.chmod(entry, stat.S_IMODE(new.st_mode) | root.st_mode & bits)

    @contextmanager
    def _explaining(self, verb: str, key: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            problem = f"Cannot {verb} {key or 'the folder'} in {self}: {error.strerror}."
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise ResourceError(
                    f"{problem} Free some space; the same command then resumes."
                ) from None
            if verb == "write" and error.errno in (errno.EACCES, errno.EROFS):
                problem += " Ask for write permission, or work on your own `hiczarr copy`."
            raise StoreError(problem) from None


def _folders_of(keys: Iterable[str]) -> set[str]:
    """Every folder above these files. The store's own is the empty string."""
    folders: set[str] = set()
    for key in keys:
        while key and (key := key.rpartition("/")[0]) not in folders:
            folders.add(key)
    return folders
