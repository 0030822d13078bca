"""A store in a folder, which other analysts may be writing to as well."""

import errno
import os
import shutil
import stat
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from hiczarr.errors import ResourceError, StoreError
from hiczarr.store.location import CLUTTER, MAX_FILE_BYTES, Listed, Location

_ABSENT = (FileNotFoundError, NotADirectoryError)
_RETRIES = 20
_NO_LINKS = (errno.EPERM, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOSYS)
_WRITE = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


class Folder(Location):
    """obstore's local store neither syncs nor stops at links, so this one calls the system."""

    def __init__(self, path: Path) -> None:
        self.name = str(path)
        self.root = path.resolve()
        self.sole_writer = False
        """Nobody races for a name, so a file system without hard links will do."""
        self._made_root = False

    @property
    def writable(self) -> bool:
        return os.access(self._nearest(), os.W_OK, effective_ids=True)

    def get(self, key: str, limit: int = MAX_FILE_BYTES) -> bytes | None:
        path = self._path(key)
        with self._explaining("read", key), suppress(*_ABSENT):
            self.check_size(key, self._size(key, path), limit)
            return path.read_bytes()
        return None

    def size(self, key: str) -> int | None:
        with self._explaining("read", key), suppress(*_ABSENT):
            return self._size(key, self._path(key))
        return None

    def list(self, prefix: str = "") -> Iterator[Listed]:
        folder = self._path(prefix) if prefix else self.root
        with self._explaining("list", prefix), suppress(*_ABSENT), os.scandir(folder) as entries:
            for entry in entries:
                if CLUTTER.fullmatch(entry.name):
                    continue
                key = f"{prefix}/{entry.name}" if prefix else entry.name
                if entry.is_dir(follow_symlinks=False):
                    yield from self.list(key)
                    continue
                with suppress(FileNotFoundError):  # Another writer's temporary file.
                    status = entry.stat(follow_symlinks=False)
                    yield Listed(key, status.st_size, status.st_mtime)

    def create(self, key: str, data: bytes | memoryview) -> bool:
        path = self._path(key)
        with self._explaining("write", key):
            for _ in range(_RETRIES):
                # Another writer has just cleared the folder, or made it and not yet shared it.
                with suppress(FileNotFoundError, PermissionError):
                    return self._publish(path, data)
                time.sleep(0.01)
            return self._publish(path, data)

    def replace(self, key: str, data: bytes) -> None:
        with self._explaining("write", key):
            self._publish(self._path(key), data, replace=True)

    def protect(self, keys: Iterable[str]) -> None:
        for key in keys:
            with suppress(OSError, StoreError):  # Another user's file, or a link.
                path = self._path(key)
                path.chmod(stat.S_IMODE(path.stat().st_mode) & ~_WRITE)

    def sync(self, keys: Iterable[str]) -> None:
        for folder in {parent for key in keys for parent in Path(key).parents}:
            with self._explaining("sync", str(folder)):
                descriptor = os.open(self.root / folder, os.O_RDONLY)
                try:
                    os.fsync(descriptor)
                finally:
                    os.close(descriptor)

    def delete(self, keys: Iterable[str]) -> None:
        folders: set[Path] = set()
        for key in keys:
            parent, _, name = self.check_key(key).rpartition("/")
            with self._explaining("delete", key):
                ((self._path(parent) if parent else self.root) / name).unlink(missing_ok=True)
            # A folder that the user made for the store carries its group and rights.
            folders.update(Path(key).parents[: None if self._made_root else -1])
        for folder in sorted(folders, reverse=True):
            with suppress(OSError):  # Not empty.
                (self.root / folder).rmdir()

    def free_bytes(self) -> int:
        return shutil.disk_usage(self._nearest()).free

    def _nearest(self) -> Path:
        """The store's folder or, before that is made, the one that it will be made in."""
        return next(path for path in (self.root, *self.root.parents) if path.exists())

    def _publish(self, path: Path, data: bytes | memoryview, replace: bool = False) -> bool:
        self._make_folder(path.parent)
        temporary = path.with_name(f".{uuid.uuid4().hex}.partial")
        # HDF5 cuts the index off a `.cool` file that it merely opens for writing.
        mode = 0o444 if path.suffix == ".cool" else 0o666
        try:
            with open(temporary, "xb", opener=partial(os.open, mode=mode)) as file:
                self._share(temporary, mode & stat.S_IRWXG)
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            if replace:
                temporary.replace(path)
            else:
                self._link(temporary, path)
        except FileExistsError:
            return False
        finally:
            temporary.unlink(missing_ok=True)
        return True

    def _link(self, temporary: Path, path: Path) -> None:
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
            if path.exists():
                raise FileExistsError from None
            temporary.rename(path)

    def _path(self, key: str) -> Path:
        # Only the store's own part of the path is checked: this runs for every chunk.
        path = str(self.root)
        for part in self.check_key(key).split("/"):
            path = f"{path}/{part}"
            if os.path.islink(path):  # noqa: PTH114
                raise self.damaged(key, "is behind a symbolic link, which could leave the store")
        return Path(path)

    def _size(self, key: str, path: Path) -> int:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise self.damaged(key, "is not a plain file")
        return status.st_size

    def _make_folder(self, folder: Path) -> None:
        if folder.is_dir():
            return
        if folder == self.root:
            folder.mkdir(parents=True, exist_ok=True)
            self._made_root = True
        else:
            self._make_folder(folder.parent)
            with suppress(FileExistsError):
                folder.mkdir()
                self._share(folder, stat.S_IRWXG | stat.S_ISGID)

    def _share(self, path: Path, bits: int) -> None:
        """Give a new entry the store's group and, if that group may write, its rights."""
        root, new = self.root.stat(), path.stat()
        # The writer may be no member, or in a container that lacks the group. Then the entry
        # keeps the writer's group, which gets no more rights.
        with suppress(OSError):
            if new.st_gid != root.st_gid:
                os.chown(path, -1, root.st_gid)
            if root.st_mode & stat.S_IWGRP and root.st_mode & bits & ~new.st_mode:
                path.chmod(stat.S_IMODE(new.st_mode) | root.st_mode & bits)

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
