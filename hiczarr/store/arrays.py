"""Zarr arrays over a run's checked files. The one owner of the zarr library."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable
from typing import Any

import zarr
from zarr.abc.store import ByteRequest, Store
from zarr.core.buffer import Buffer, BufferPrototype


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
