"""A cell's pixels to and from the bytes of a `.cool` file.

After the HDF5 image, where HDF5 does not look, stands an index of the pixel columns' chunks: the
offset and size of each, column by column, then the number of pixels, the length of a chunk and
`hiczarr1`. All are little-endian int64. Reading through it takes no lock and follows no link.
"""

import struct

import deflate
import numpy as np
from isal import isal_zlib

from hiczarr.errors import DamageError
from hiczarr.formats.pixels import Pixels
from hiczarr.genome import Genome

__all__ = ["Pixels", "check", "decode", "encode"]

MAX_PIXELS = 500_000_000
_END, _MARK = struct.Struct("<2q8s"), b"hiczarr1"
_PLACE = struct.Struct("<2q")
_DEFLATE_LIMIT = 1032
"""How many times smaller deflate can make anything."""


def encode(pixels: Pixels, genome: Genome, resolution: int) -> bytes:
    """A whole `.cool` file. The same pixels give the same bytes. Counts may be floats."""
    from hiczarr.formats.cool_image import write_image

    step, bins = _chunk_length(len(pixels)), genome.offsets(resolution)[-1]
    offsets = np.zeros(bins + 1, np.int64)
    np.cumsum(np.bincount(pixels.bin1, minlength=bins), out=offsets[1:])
    chunks = [
        [_deflate(column[start : start + step], step) for start in range(0, len(pixels), step)]
        for column in (pixels.bin1, pixels.bin2, pixels.count)
    ]
    index = _deflate(offsets, len(offsets))
    image, places = write_image(genome, resolution, pixels, step, chunks, index)
    ending = [*(_PLACE.pack(*place) for place in places), _END.pack(len(pixels), step, _MARK)]
    return b"".join([image, *ending])


def decode(data: bytes, bins: int) -> Pixels:
    """The pixels that `encode` wrote, for a genome of `bins` bins. Trusts nothing in the file."""
    try:
        length, step, mark = _END.unpack(data[-_END.size :])
        if mark != _MARK or step != _chunk_length(length):
            raise ValueError("it lacks the index that hiczarr writes")
        if not 0 <= length <= min(MAX_PIXELS, bins**2, _DEFLATE_LIMIT * len(data) // 12):
            raise ValueError(f"it claims {length:,} pixels")
        values = np.empty((3, -(-length // step) * step), "<i4")
        chunks = values.view(np.uint8).reshape(-1, step, 4)
        places = _PLACE.iter_unpack(data[-_END.size - _PLACE.size * len(chunks) : -_END.size])
        for chunk, (at, size) in zip(chunks, places, strict=True):
            _inflate(data[at : at + size], chunk, min(length, step))
    except (ValueError, struct.error, isal_zlib.error) as error:  # type: ignore[misc]
        raise DamageError(f"A cell's .cool file cannot be read: {error}.") from None
    pixels = Pixels(*values[:, :length])
    if length and not _is_sound(pixels, bins):
        raise DamageError("A cell's .cool file has pixels out of order or outside the genome.")
    return pixels


def check(data: bytes, bins: int) -> Pixels:
    """As `decode`, and make sure that cooler would see the same pixels and no other file."""
    from hiczarr.formats.cool_image import read_image

    pixels = decode(data, bins)
    try:
        seen = read_image(data, len(pixels), _chunk_length(len(pixels)))
    except (OSError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise DamageError(f"A cell's .cool file is not sound HDF5: {error}.") from None
    if not np.array_equal(seen, (pixels.bin1, pixels.bin2, pixels.count)):
        raise DamageError("A cell's .cool file shows other pixels to cooler than its index gives.")
    return pixels


def _is_sound(pixels: Pixels, bins: int) -> bool:
    keys = pixels.keys
    inside = pixels.bin1[0] >= 0 and pixels.bin2.max() < bins and pixels.count.min() >= 0
    return bool(inside and (pixels.bin1 <= pixels.bin2).all() and (keys[1:] > keys[:-1]).all())


def _chunk_length(pixels: int) -> int:
    """Rounded up to two significant bits, so that a few templates serve all cells."""
    unit = 1 << max(pixels.bit_length() - 2, 6)
    return min(max(1, -(-pixels // unit)) * unit, 2**18)


def _deflate(values: np.ndarray, step: int) -> bytes:
    """A chunk of `step` values, as HDF5's shuffle and deflate filters store it."""
    planes = np.zeros((values.itemsize, step), np.uint8)
    planes[:, : len(values)] = np.ascontiguousarray(values)[:, None].view(np.uint8).T
    # ISA-L is faster, but its output changes with the address of the caller's stack.
    return bytes(deflate.zlib_compress(planes.data, 1))


def _inflate(stored: bytes, chunk: np.ndarray, used: int) -> None:
    inflated = isal_zlib.decompressobj().decompress(stored, chunk.size)
    for byte, plane in enumerate(np.frombuffer(inflated, np.uint8).reshape(4, len(chunk))):
        chunk[:used, byte] = plane[:used]
