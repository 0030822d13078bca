"""A store in a zip file."""

import io
import os
import time
import uuid
import zipfile
import zlib
from collections.abc import Iterator
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from hiczarr.errors import DamageError, StoreError
from hiczarr.store.folder import Folder
from hiczarr.store.location import MAX_FILE_BYTES, METADATA, Listed, Location

_BROKEN = (zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, RuntimeError)


class Archive(Location):
    """The store is the whole archive, or its one top folder. A remote archive is read whole."""

    def __init__(self, name: str, holder: Location, key: str) -> None:
        self.name = name
        self._source = (holder, key)
        self._opening = uuid.uuid4().hex

    def __getstate__(self) -> dict[str, Any]:
        return {"name": self.name, "_source": self._source, "_opening": self._opening}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__ = _shared_state(state["_opening"])
        self.__dict__.update(state)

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
        source: Path | io.BytesIO
        if isinstance(holder, Folder) and holder.size(key) is not None:
            source = holder.root / key
        elif (data := holder.get(key)) is not None:  # A signed URL allows GET, and no HEAD.
            source = io.BytesIO(data)
        else:
            raise StoreError(f"There is no store at {self}.")
        try:
            return zipfile.ZipFile(source)
        except _BROKEN as error:
            raise DamageError(f"{self} is not a whole zip file: {error}.") from None

    @cached_property
    def _members(self) -> dict[str, zipfile.ZipInfo]:
        files = [member for member in self._zip.infolist() if not member.is_dir()]
        groups = [m.filename for m in files if m.filename.rpartition("/")[2] == METADATA]
        top = min(groups, key=len, default="").removesuffix(METADATA)
        if other := next((name for name in groups if not name.startswith(top)), None):
            raise StoreError(
                f"{self} holds {top}{METADATA} and {other}, with no {METADATA} above both. "
                "A zip file must hold one whole store."
            )
        return {m.filename.removeprefix(top): m for m in files if m.filename.startswith(top)}


@lru_cache(maxsize=2)
def _shared_state(opening: str) -> dict[str, Any]:
    """Each task gets its own copy of an archive. A worker's copies fetch and index it once."""
    return {}


def pack(source: Location, path: Path) -> None:
    """Write every file of a store into a new zip file. Chunks are compressed already."""
    with path.open("wb") as output:
        with zipfile.ZipFile(output, "w") as archive:
            for key in sorted(f.key for f in source.list() if not f.key.endswith(".partial")):
                method = zipfile.ZIP_DEFLATED if key.endswith((".json", ".cool")) else None
                member = zipfile.ZipInfo(key, time.localtime()[:6])
                # The default mode is private once unpacked.
                member.external_attr = (0o100444 if key.endswith(".cool") else 0o100644) << 16
                archive.writestr(member, source.get(key) or b"", method, compresslevel=1)
        output.flush()
        os.fsync(output.fileno())
