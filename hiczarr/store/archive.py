"""A store in a zip file."""

import io
import os
import time
import zipfile
import zlib
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from hiczarr.errors import DamageError, StoreError
from hiczarr.store.location import MAX_FILE_BYTES, Listed, Location

_BROKEN = (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, RuntimeError)


class Archive(Location):
    """The store is the whole archive, or its one top folder. A remote archive is read whole."""

    def __init__(self, name: str, holder: Location, key: str) -> None:
        self.name = name
        self._source = (holder, key)

    def __getstate__(self) -> dict[str, Any]:
        return {"name": self.name, "_source": self._source}

    def get(self, key: str, limit: int = MAX_FILE_BYTES) -> bytes | None:
        member = self._members.get(self.check_key(key))
        if member is None:
            return None
        self.check_size(key, member.file_size, limit)
        try:
            with self._zip.open(member) as file:
                return file.read(member.file_size + 1)
        except _BROKEN as error:
            raise self.damaged(key, f"cannot be unpacked: {error}") from None

    def size(self, key: str) -> int | None:
        member = self._members.get(key)
        return member.file_size if member else None

    def list(self, prefix: str = "") -> Iterator[Listed]:
        for key, member in self._members.items():
            if not prefix or key.startswith(f"{prefix}/"):
                yield Listed(key, member.file_size, 0.0)

    @cached_property
    def _zip(self) -> zipfile.ZipFile:
        holder, key = self._source
        if holder.size(key) is None:
            raise StoreError(f"There is no store at {self}.")
        root: Path | None = getattr(holder, "root", None)
        try:
            return zipfile.ZipFile(root / key if root else io.BytesIO(holder.get(key) or b""))
        except _BROKEN as error:
            raise DamageError(f"{self} is not a whole zip file: {error}.") from None

    @cached_property
    def _members(self) -> dict[str, zipfile.ZipInfo]:
        files = [member for member in self._zip.infolist() if not member.is_dir()]
        roots = [m.filename for m in files if m.filename.rpartition("/")[2] == "zarr.json"]
        top = min(roots, key=len, default="").removesuffix("zarr.json")
        return {m.filename.removeprefix(top): m for m in files if m.filename.startswith(top)}


def pack(source: Location, path: Path) -> None:
    """Write every file of a store into a new zip file. Chunks are compressed already."""
    with path.open("wb") as output:
        with zipfile.ZipFile(output, "w") as archive:
            for key in sorted(f.key for f in source.list() if not f.key.endswith(".partial")):
                method = zipfile.ZIP_DEFLATED if key.endswith((".json", ".cool")) else None
                member = zipfile.ZipInfo(key, time.localtime()[:6])
                member.external_attr = 0o100644 << 16  # The default is private once unpacked.
                archive.writestr(member, source.get(key) or b"", method, compresslevel=1)
        output.flush()
        os.fsync(output.fileno())
