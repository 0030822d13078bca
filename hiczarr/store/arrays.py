"""Zarr arrays over a run's checked files. The one owner of the zarr library."""

import asyncio
import json
import math
from collections.abc import AsyncIterator, Callable
from functools import cache
from typing import Any

import numpy as np
import zarr
from numpy.typing import DTypeLike
from zarr.abc.store import ByteRequest, Store
from zarr.codecs import BloscCodec, Crc32cCodec
from zarr.core.buffer import Buffer, BufferPrototype

from hiczarr.store.chunks import BLOSC, KEY_ENCODING
from hiczarr.store.location import METADATA

_CHUNK_BYTES = 2**23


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
    steps = [max(1, int(min(c, n))) for c, n in zip(chunks, shape, strict=True)]
    array = json.loads(_template(kind, compress))
    array["shape"] = list(map(int, shape))
    array["chunk_grid"]["configuration"]["chunk_shape"] = steps
    return json.dumps(array, indent=2).encode()


@cache
def _template(dtype: np.dtype, compress: bool) -> bytes:
    files: dict[str, Buffer] = {}
    zarr.create_array(
        zarr.storage.MemoryStore(files),
        shape=(1,),
        dtype=dtype,
        compressors=[BloscCodec(**BLOSC, shuffle="shuffle")] * compress + [Crc32cCodec()],
        chunk_key_encoding=KEY_ENCODING,
    )
    return files[METADATA].to_bytes()


def readable_array(metadata: bytes, read: Callable[[str], bytes]) -> "zarr.Array[Any]":
    return zarr.Array(zarr.AsyncArray(json.loads(metadata), zarr.storage.StorePath(_Chunks(read))))


class _Chunks(Store):
    """The chunks of one array, as zarr's interface to a function that reads them."""

    supports_writes = False
    supports_deletes = False
    supports_listing = False

    def __init__(self, read: Callable[[str], bytes]) -> None:
        super().__init__(read_only=True)
        self._read = read

    def __eq__(self, other: object) -> bool:
        return self is other

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer:
        return prototype.buffer.from_bytes(await asyncio.to_thread(self._read, key))

    def _unsupported(self, *arguments: Any) -> AsyncIterator[str]:
        raise NotImplementedError("a run's arrays are only sliced")

    get_partial_values = set = exists = delete = list = list_prefix = list_dir = _unsupported  # type: ignore[assignment]
