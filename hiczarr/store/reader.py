"""Reading a run. Every byte is checked against the manifest that its log record vouches for."""

from collections import OrderedDict
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from xxhash import xxh3_128_hexdigest

from hiczarr.schema.base import Document
from hiczarr.schema.store import File, Manifest
from hiczarr.store.groups import METADATA, decode_group, is_group
from hiczarr.store.location import MAX_FILE_BYTES, MAX_JSON_BYTES, Location

if TYPE_CHECKING:
    import zarr
    from numpy.typing import NDArray

D = TypeVar("D", bound=Document)

_manifests: OrderedDict[tuple[str, str, File], dict[str, File]] = OrderedDict()
_MANIFESTS_KEPT = 512


def describe(data: bytes | memoryview) -> File:
    return File(len(data), xxh3_128_hexdigest(data))


def read_checked(location: Location, key: str, expected: File) -> bytes:
    limit = MAX_JSON_BYTES if key.endswith(METADATA) else MAX_FILE_BYTES
    data = location.get(key, min(expected.size, limit))
    check_length(location, key, None if data is None else len(data), expected)
    if data is None or describe(data) != expected:
        raise location.damaged(key, "does not match its checksum")
    return data


def check_length(location: Location, key: str, size: int | None, expected: File) -> None:
    if size is None:
        raise location.damaged(key, "is missing")
    if size != expected.size:
        raise location.damaged(key, f"has {size:,} bytes, not {expected.size:,}")


@dataclass(frozen=True)
class RunData:
    """The files, documents and arrays of one run. Small and picklable, for tasks to carry."""

    location: Location
    path: str
    contents: File | dict[str, File]
    """The run's manifest or, while it is being written, its files so far."""

    @property
    def files(self) -> dict[str, File]:
        if isinstance(self.contents, dict):
            return self.contents
        # Each task gets its own copy of this object, so the process keeps the manifest.
        key = (self.location.name, self.path, self.contents)
        files = _manifests.get(key)
        if files is None:
            files = _manifests[key] = self.manifest().files
            if len(_manifests) > _MANIFESTS_KEPT:
                _manifests.popitem(last=False)
        return files

    def manifest(self) -> Manifest:
        assert isinstance(self.contents, File), "an unfinished run has no manifest"
        key = f"{self.path}/{METADATA}"
        data = read_checked(self.location, key, self.contents)
        return decode_group(Manifest, data, self.location, key)

    def has(self, name: str) -> bool:
        """Whether the run holds a file, document, array or group of this name."""
        return name in self.files or f"{name}/{METADATA}" in self.files

    def file(self, name: str) -> bytes:
        key, expected = f"{self.path}/{name}", self.files.get(name)
        if expected is None:
            raise self.location.damaged(key, "is not in its run's manifest")
        return read_checked(self.location, key, expected)

    def document(self, kind: type[D]) -> D:
        name = f"{kind.key}/{METADATA}"
        return decode_group(kind, self.file(name), self.location, f"{self.path}/{name}")

    def array(self, name: str) -> "zarr.Array[Any]":
        """An array to slice. A missing or damaged chunk raises; it never reads as zeros."""
        from hiczarr.store.arrays import open_array

        return open_array(self, name)

    def load(self, name: str) -> "NDArray[Any]":
        """A whole array."""
        import numpy as np

        return np.asarray(self.array(name)[...])

    def array_names(self, group: str = "") -> list[str]:
        """The arrays at any depth below a group, by their names within it."""
        prefix, suffix = f"{group}/" if group else "", f"/{METADATA}"
        keys = [key for key in self.files if key.startswith(prefix) and key.endswith(suffix)]
        return [key[len(prefix) : -len(suffix)] for key in keys if not is_group(self.file(key))]

    def arrays(self, group: str) -> "dict[str, NDArray[Any]]":
        """All that `Draft.write_arrays` put in a group."""
        return {name: self.load(f"{group}/{name}") for name in self.array_names(group)}
