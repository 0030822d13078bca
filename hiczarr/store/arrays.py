"""Zarr arrays over a run's checked files. The one owner of the zarr library."""

import asyncio
import json
import math
from collections.abc import AsyncIterator, Callable
from typing import Any, NoReturn

import numpy as np
import zarr
from numpy.typing import DTypeLike
from zarr.abc.store import ByteRequest, Store
from zarr.codecs import BloscCodec, Crc32cCodec
from zarr.core.buffer import Buffer, BufferPrototype

from hiczarr.store.groups import METADATA
from hiczarr.store.location import MAX_FILE_BYTES
from hiczarr.store.reader import RunData

Write = Callable[[str, bytes | memoryview], None]

_CHUNK_BYTES = 2**23
_CODECS = (["bytes", "crc32c"], ["bytes", "blosc", "crc32c"])
_MAX_INFLATION = 2000
"""An array past `MAX_FILE_BYTES` may declare this many times the bytes that it stores."""


def array_metadata(
    shape: tuple[int, ...], chunks: tuple[int, ...] | None, dtype: DTypeLike, compress: bool
) -> bytes:
    """The `zarr.json` of a new array. By default a chunk is a block of whole rows."""
    kind = np.dtype(dtype)
    if kind.kind not in "biuf":
        raise TypeError(f"arrays hold numbers, not {kind}: text belongs in a Document")
    if chunks is None:
        rows = _CHUNK_BYTES // max(1, math.prod(shape[1:]) * kind.itemsize)
        chunks = (rows, *shape[1:])[: len(shape)]
    files: dict[str, Buffer] = {}
    zarr.create_array(
        zarr.storage.MemoryStore(files),
        shape=tuple(map(int, shape)),
        chunks=tuple(max(1, int(min(c, n))) for c, n in zip(chunks, shape, strict=True)),
        dtype=kind,
        compressors=[BloscCodec(cname="zstd", clevel=1, shuffle="shuffle")] * compress
        + [Crc32cCodec()],
        chunk_key_encoding={"name": "default", "separator": "."},
    )
    return files[METADATA].to_bytes()


def writable_array(name: str, metadata: bytes, write: Write) -> "zarr.Array[Any]":
    def refuse(key: str) -> NoReturn:
        raise RuntimeError(f"{name}/{key}: a draft's array takes whole chunks, and is not read")

    return _array(metadata, _Chunks(refuse, lambda key, data: write(f"{name}/{key}", data)))


def open_array(data: RunData, name: str) -> "zarr.Array[Any]":
    """Open an array of someone else's making, once its declared shape and codecs are believable."""
    location, metadata = data.location, data.file(f"{name}/{METADATA}")
    try:
        declared = json.loads(metadata)
        codecs = [codec["name"] for codec in declared["codecs"]]
        if codecs not in _CODECS or np.dtype(declared["data_type"]).kind not in "biuf":
            raise ValueError("its codecs or type are none that hiczarr writes")
        array = _array(metadata, _Chunks(lambda key: read(key), None))
        chunk_bytes = math.prod(array.chunks) * array.dtype.itemsize
        _check_declared_size(data, name, array, chunk_bytes)
    except (ValueError, TypeError, KeyError, ArithmeticError) as error:
        key = f"{data.path}/{name}/{METADATA}"
        raise location.damaged(key, f"is no usable array: {error}") from None

    def read(key: str) -> bytes:
        chunk = data.file(f"{name}/{key}")
        # Blosc allocates what its header says, which bytes 4 to 8 hold.
        size = int.from_bytes(chunk[4:8], "little") if "blosc" in codecs else len(chunk) - 4
        if size != chunk_bytes:
            raise location.damaged(f"{data.path}/{name}/{key}", "is not the size of a chunk")
        return chunk

    return array


def _check_declared_size(data: RunData, name: str, array: "zarr.Array[Any]", chunk: int) -> None:
    if chunk > MAX_FILE_BYTES or array.nchunks > len(data.files):
        raise ValueError(f"its shape {array.shape} is more than the run's files can hold")
    if array.nchunks * chunk > MAX_FILE_BYTES:
        stored = sum(file.size for key, file in data.files.items() if key.startswith(f"{name}/"))
        if array.nchunks * chunk > stored * _MAX_INFLATION:
            raise ValueError(f"its shape {array.shape} is more than its chunks can hold")


def _array(metadata: bytes, chunks: "_Chunks") -> "zarr.Array[Any]":
    config: Any = {"write_empty_chunks": True}
    path = zarr.storage.StorePath(chunks)
    return zarr.Array(zarr.AsyncArray(json.loads(metadata), path, config=config))


class _Chunks(Store):
    """The chunks of one array, as zarr's interface to two functions."""

    supports_writes = True
    supports_deletes = False
    supports_listing = False

    def __init__(self, read: Callable[[str], bytes], write: Write | None) -> None:
        super().__init__(read_only=write is None)
        self._read, self._write = read, write

    def __eq__(self, other: object) -> bool:
        return self is other

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer:
        return prototype.buffer.from_bytes(await asyncio.to_thread(self._read, key))

    async def set(self, key: str, value: Buffer) -> None:
        self._check_writable()
        assert self._write
        await asyncio.to_thread(self._write, key, value.as_numpy_array().data)

    def _unsupported(self, *arguments: Any) -> AsyncIterator[str]:
        raise NotImplementedError("a run's arrays are only sliced")

    get_partial_values = exists = delete = list = list_prefix = list_dir = _unsupported  # type: ignore[assignment]
