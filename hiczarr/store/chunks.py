"""The chunks of the Zarr arrays that hiczarr writes, to and from bytes.

A call into the zarr library costs about as much as a megabyte of data, so whole chunks are coded
here. So is their metadata, since importing zarr takes 0.4 s. Zarr does all finer slicing.
"""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import Any, Self

import numpy as np
from google_crc32c import value as crc32c
from numpy.typing import DTypeLike

_CHUNK_BYTES = 2**23
_CODECS = (["bytes", "crc32c"], ["bytes", "blosc", "crc32c"])
KEY_ENCODING: Any = {"name": "default", "configuration": {"separator": "."}}
BLOSC: Any = {"cname": "zstd", "clevel": 1}


@dataclass(frozen=True)
class Grid:
    """An array's shape and type, and how it is cut into chunks."""

    shape: tuple[int, ...]
    chunk: tuple[int, ...]
    dtype: np.dtype
    compressed: bool

    @classmethod
    @lru_cache(maxsize=4096)
    def declared(cls, metadata: bytes) -> Self:
        """From anyone's `zarr.json`. Raises unless it is of the kind that hiczarr writes."""
        array = json.loads(metadata)
        shape, chunk = array["shape"], array["chunk_grid"]["configuration"]["chunk_shape"]
        dtype, codecs = np.dtype(array["data_type"]), [codec["name"] for codec in array["codecs"]]
        endian = array["codecs"][0].get("configuration", {}).get("endian", "little")
        if codecs not in _CODECS or dtype.kind not in "biuf" or endian != "little":
            raise ValueError("its codecs or type are none that hiczarr writes")
        sizes = all(type(size) is int and size >= 0 for size in [*shape, *chunk])
        if not (sizes and all(chunk) and len(shape) == len(chunk) <= 8):
            raise ValueError("its shape and chunks make no grid")
        if array["chunk_key_encoding"] != KEY_ENCODING:
            raise ValueError("its chunks are not named as hiczarr names them")
        return cls(tuple(shape), tuple(chunk), dtype.newbyteorder("<"), "blosc" in codecs)

    @property
    def count(self) -> int:
        return math.prod(
            -(-size // step) for size, step in zip(self.shape, self.chunk, strict=True)
        )

    @property
    def chunk_bytes(self) -> int:
        return math.prod(self.chunk) * self.dtype.itemsize

    def cover(self, start: int, stop: int) -> Iterator[tuple[str, tuple, tuple]]:
        """The chunks that hold rows `start` to `stop`.

        Gives each one's key, the part of it in those rows, and where among them that part goes.
        """
        spans = [(start, stop), *((0, size) for size in self.shape[1:])][: len(self.shape)]
        if any(low >= high for low, high in spans):
            return
        axes = [list(_cuts(*span, step)) for span, step in zip(spans, self.chunk, strict=True)]
        for cuts in product(*axes):
            key = "".join(f".{number}" for number, _, _ in cuts)
            yield f"c{key}", (*(cut[1] for cut in cuts), ...), (*(cut[2] for cut in cuts), ...)

    def encode(self, values: np.ndarray) -> memoryview:
        """A chunk's bytes. Zeros fill one at the array's edge."""
        data = np.zeros(self.chunk_bytes + 4, np.uint8)
        whole = data[:-4].view(self.dtype).reshape(self.chunk)
        whole[tuple(slice(size) for size in values.shape)] = values
        if self.compressed:
            data = np.frombuffer(bytearray(_blosc().encode(whole.reshape(-1)) + bytes(4)), np.uint8)
        data[-4:].view("<u4")[0] = crc32c(data[:-4])
        return data.data

    def is_chunk(self, data: bytes) -> bool:
        """Blosc trusts its header, whose bytes 4 to 8 and 12 to 16 hold the two sizes."""
        if not self.compressed:
            return len(data) - 4 == self.chunk_bytes
        plain, packed = (int.from_bytes(data[at : at + 4], "little") for at in (4, 12))
        return plain == self.chunk_bytes and packed == len(data) - 4

    def decode(self, data: bytes) -> np.ndarray:
        """The values of a chunk whose bytes have been checked. They cannot be written to."""
        body = memoryview(data)[:-4]
        plain = _blosc().decode(body) if self.compressed else body
        return np.frombuffer(plain, self.dtype).reshape(self.chunk)


@lru_cache(maxsize=4096)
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
    endian = {"configuration": {"endian": "little"}} if kind.itemsize > 1 else {}
    settings = {"typesize": kind.itemsize, **BLOSC, "shuffle": "shuffle", "blocksize": 0}
    blosc = [{"name": "blosc", "configuration": settings}] * compress
    array = {
        "shape": list(map(int, shape)),
        "data_type": kind.name,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": steps}},
        "chunk_key_encoding": KEY_ENCODING,
        "fill_value": kind.type(0).item(),
        "codecs": [{"name": "bytes", **endian}, *blosc, {"name": "crc32c"}],
        "attributes": {},
        "zarr_format": 3,
        "node_type": "array",
        "storage_transformers": [],
    }
    return json.dumps(array, indent=2).encode()


def is_sound(data: bytes) -> bool:
    """Whether a chunk passes its own checksum."""
    return len(data) > 4 and crc32c(data[:-4]) == int.from_bytes(data[-4:], "little")


def _cuts(start: int, stop: int, step: int) -> Iterator[tuple[int, slice, slice]]:
    for first in range(start - start % step, stop, step):
        low, high = max(start, first), min(stop, first + step)
        yield first // step, slice(low - first, high - first), slice(low - start, high - start)


def _blosc() -> Any:
    from numcodecs import Blosc, blosc

    blosc.use_threads = False  # Its threads would order a chunk's blocks as they finish.
    return Blosc(**BLOSC, shuffle=Blosc.SHUFFLE)
