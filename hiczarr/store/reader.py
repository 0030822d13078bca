"""Reading a run. Every byte is checked against the manifest that its log record vouches for."""

from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from xxhash import xxh3_128_hexdigest

from hiczarr.errors import DamageError
from hiczarr.schema.base import Document
from hiczarr.schema.store import File, Manifest
from hiczarr.store.location import (
    MAX_FILE_BYTES,
    MAX_JSON_BYTES,
    METADATA,
    Location,
    background,
    decode_group,
    is_group,
)

if TYPE_CHECKING:
    import zarr
    from numpy.typing import NDArray

    from hiczarr.store.chunks import Grid

D = TypeVar("D", bound=Document)

_manifests: OrderedDict[object, dict[str, File]] = OrderedDict()
_MANIFESTS_KEPT = 512
_MAX_INFLATION = 2000
"""An array past `MAX_FILE_BYTES` may declare this many times the bytes that it stores."""


def describe(data: bytes | memoryview) -> File:
    return File(len(data), xxh3_128_hexdigest(data))


def read_checked(location: Location, key: str, expected: File) -> bytes:
    limit = MAX_JSON_BYTES if key.endswith(METADATA) else MAX_FILE_BYTES
    data = location.get(key, min(expected.size, limit))
    check_length(location, key, None if data is None else len(data), expected)
    if data is None or describe(data) != expected:
        raise location.damaged(key, "does not match its checksum")
    return data


def is_intact(location: Location, key: str, expected: File) -> bool:
    try:
        read_checked(location, key, expected)
    except DamageError:
        return False
    return True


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
    restored: tuple[tuple[str, File], ...] = ()
    """Files whose checksums in the manifest no longer hold."""

    @property
    def files(self) -> dict[str, File]:
        if isinstance(self.contents, dict):
            return self.contents
        # Each task gets its own copy of this object, so the process keeps the manifest.
        key = (self.location.name, self.path, self.contents, self.restored)
        files = _manifests.get(key)
        if files is None:
            files = _manifests[key] = self.manifest().files | dict(self.restored)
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
        from hiczarr.store.arrays import readable_array

        read = partial(self._chunk, name, self.grid(name))
        with self._describing(name):
            return readable_array(self.file(f"{name}/{METADATA}"), read)

    def grid(self, name: str) -> "Grid":
        """An array's shape and type, once they are believable: the run may be anyone's."""
        from hiczarr.store.chunks import Grid

        metadata = self.file(f"{name}/{METADATA}")
        with self._describing(name):
            grid = Grid.declared(metadata)
            count, size = grid.count, grid.chunk_bytes
            if size > MAX_FILE_BYTES or count > len(self.files):
                raise ValueError(f"its shape {grid.shape} is more than the run's files can hold")
            if count * size > MAX_FILE_BYTES:
                sizes = (f.size for key, f in self.files.items() if key.startswith(f"{name}/"))
                if count * size > sum(sizes) * _MAX_INFLATION:
                    raise ValueError(f"its shape {grid.shape} is more than its chunks can hold")
        return grid

    def load(self, name: str, rows: slice = slice(None)) -> "NDArray[Any]":
        """A whole array, or consecutive rows of it."""
        import numpy as np

        grid = self.grid(name)
        span = range(grid.shape[0] if grid.shape else 0)[rows]
        assert span.step == 1, "rows in steps are for `array`"
        with self._describing(name):
            values = np.empty((len(span), *grid.shape[1:])[: len(grid.shape)], grid.dtype)

        def fetch(part: tuple[str, tuple, tuple]) -> None:
            key, within, among = part
            chunk = self._chunk(name, grid, key)
            with self._describing(name):
                values[among] = grid.decode(chunk)[within]

        parts = list(grid.cover(span.start, span.stop))
        list((background("read").map if len(parts) > 1 else map)(fetch, parts))
        return values

    def array_names(self, group: str = "") -> list[str]:
        """The arrays at any depth below a group, by their names within it."""
        prefix, suffix = f"{group}/" if group else "", f"/{METADATA}"
        keys = [key for key in self.files if key.startswith(prefix) and key.endswith(suffix)]
        return [key[len(prefix) : -len(suffix)] for key in keys if not is_group(self.file(key))]

    def arrays(self, group: str) -> "dict[str, NDArray[Any]]":
        """All that `Draft.write_arrays` put in a group."""
        return {name: self.load(f"{group}/{name}") for name in self.array_names(group)}

    def _chunk(self, name: str, grid: "Grid", key: str) -> bytes:
        chunk = self.file(f"{name}/{key}")
        if not grid.is_chunk(chunk):
            raise self.location.damaged(f"{self.path}/{name}/{key}", "is not the size of a chunk")
        return chunk

    @contextmanager
    def _describing(self, name: str) -> Iterator[None]:
        """What goes wrong with an array that passed its checksums was written wrongly."""
        try:
            yield
        except (ValueError, TypeError, LookupError, AttributeError, RuntimeError) as error:
            key = f"{self.path}/{name}/{METADATA}"
            raise self.location.damaged(key, f"is no usable array: {error}") from None
