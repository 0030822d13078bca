"""A cell's pixels to and from the bytes of a `.cool` file, in cooler's schema version 3.

h5py serves one thread at a time, so it is given as little as possible to do: the tables that all
cells share are written once, and chunks are compressed and inflated outside it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from uuid import uuid4

import h5py
import numpy as np
from h5py import h5a, h5d, h5f, h5g, h5l, h5p, h5s, h5t, h5z
from isal import isal_zlib

from hiczarr.errors import DamageError
from hiczarr.formats.pixels import Pixels
from hiczarr.genome import Genome

__all__ = ["Pixels", "decode", "encode"]

MAX_PIXELS = 500_000_000
_CHUNK = 2**18
_FILTERS = [h5z.FILTER_SHUFFLE, h5z.FILTER_DEFLATE]
_COLUMNS = (b"pixels/bin1_id", b"pixels/bin2_id", b"pixels/count")


def encode(pixels: Pixels, genome: Genome, resolution: int) -> bytes:
    """A whole `.cool` file. The same pixels give the same bytes. Counts may be floats."""
    template, bins = _template(genome, resolution)
    offsets = np.zeros(bins + 1, np.int64)
    np.cumsum(np.bincount(pixels.bin1, minlength=bins), out=offsets[1:])
    names = (*_COLUMNS, b"indexes/bin1_offset")
    columns = (pixels.bin1, pixels.bin2, pixels.count, offsets)
    chunks = [_deflate(column) for column in columns]
    total = pixels.count.sum(dtype=np.float64 if pixels.count.dtype.kind == "f" else np.int64)
    with _opened(template, h5f.ACC_RDWR) as file:
        for name, column, compressed in zip(names, columns, chunks, strict=True):
            _write_column(file, name, column, compressed)
        for name, value in ((b"nnz", np.array(len(pixels))), (b"sum", np.array(total))):
            h5a.create(file, name, h5t.py_create(value.dtype), h5s.create(h5s.SCALAR)).write(value)
        h5f.flush(file)
        return bytes(file.get_file_image())


def decode(data: bytes, bins: int) -> Pixels:
    """The pixels that `encode` wrote, for a genome of `bins` bins. Trusts nothing in the file."""
    try:
        with _opened(data, h5f.ACC_RDONLY) as file:
            limit = min(MAX_PIXELS, bins * (bins + 1) // 2)
            stored = [_read_column(file, name, limit) for name in _COLUMNS]
        bin1, bin2, count = (_inflate(*column) for column in stored)
        if not len(bin1) == len(bin2) == len(count):
            raise ValueError("its columns differ in length")
        if len(count) and not _in_order(bin1, bin2, count, bins):
            raise ValueError("its pixels are out of order or outside the genome")
    except (OSError, KeyError, ValueError, TypeError, RuntimeError, isal_zlib.error) as error:
        raise DamageError(f"A cell's .cool file cannot be read: {error}.") from None
    return Pixels(bin1, bin2, count)


def own_object(parent: h5g.GroupID, path: bytes) -> h5g.GroupID | h5d.DatasetID:
    """Open a group or dataset, unless a link or its storage leads out of the file."""
    found = parent
    for name in filter(None, path.split(b"/")):
        if not isinstance(found, h5g.GroupID) or not found.links.exists(name):
            raise ValueError(f"it has no {path.decode()}")
        if found.links.get_info(name).type != h5l.TYPE_HARD:
            raise ValueError(f"its {path.decode()} is a link")
        found = h5py.h5o.open(found, name)
    if isinstance(found, h5d.DatasetID):
        layout = found.get_create_plist()
        if layout.get_layout() == h5d.VIRTUAL or layout.get_external_count():
            raise ValueError(f"its {path.decode()} is stored in another file")
    return found


def _in_order(bin1: np.ndarray, bin2: np.ndarray, count: np.ndarray, bins: int) -> bool:
    keys = Pixels(bin1, bin2, count).keys
    inside = bin1[0] >= 0 and bin2.max() < bins and count.min() >= 0
    return bool(inside and (bin1 <= bin2).all() and (keys[1:] > keys[:-1]).all())


def _in_memory() -> h5p.PropFAID:
    access = h5p.create(h5p.FILE_ACCESS)
    access.set_fapl_core(block_size=2**16, backing_store=False)
    # The 1.10 format indexes a lone chunk in a few bytes, where older ones spend 2 kB.
    access.set_libver_bounds(h5f.LIBVER_V110, h5f.LIBVER_V110)
    access.set_meta_block_size(0)
    return access


@contextmanager
def _opened(image: bytes, mode: int) -> Iterator[h5f.FileID]:
    access = _in_memory()
    access.set_file_image(image)
    file = h5f.open(uuid4().hex.encode(), mode, access)  # HDF5 tells open files apart by name.
    try:
        yield file
    finally:
        file.close()


@lru_cache(maxsize=4)
def _template(genome: Genome, resolution: int) -> tuple[bytes, int]:
    """A file with everything but the pixels, and its number of bins."""
    offsets = np.array(genome.offsets(resolution))
    names = [c.name for c in genome.chromosomes]
    lengths = np.array([c.length for c in genome.chromosomes])
    chromosome = np.repeat(np.arange(len(names)), np.diff(offsets))
    starts = (np.arange(offsets[-1]) - offsets[chromosome]) * resolution
    named = h5py.enum_dtype({name: i for i, name in enumerate(names)}, basetype=np.int32)
    tables = {
        "chroms/name": np.array([name.encode() for name in names]),
        "chroms/length": lengths.astype(np.int32),
        "bins/chrom": chromosome.astype(named),
        "bins/start": starts.astype(np.int32),
        "bins/end": np.minimum(starts + resolution, lengths[chromosome]).astype(np.int32),
        "indexes/chrom_offset": offsets,
    }
    creation = h5p.create(h5p.FILE_CREATE)
    creation.set_obj_track_times(False)
    creation.set_attr_phase_change(16, 16)
    with h5py.File(h5f.create(uuid4().hex.encode(), fcpl=creation, fapl=_in_memory())) as file:
        for group in ("chroms", "bins", "pixels", "indexes"):
            untimed = h5p.create(h5p.GROUP_CREATE)
            untimed.set_obj_track_times(False)
            h5g.create(file.id, group.encode(), gcpl=untimed)
        for name, column in tables.items():
            chunks = (min(len(column), _CHUNK),)
            file.create_dataset(name, data=column, chunks=chunks, shuffle=True, compression=6)
        file.attrs.update(
            {
                "format": "HDF5::Cooler",
                "format-version": 3,
                "bin-type": "fixed",
                "bin-size": resolution,
                "storage-mode": "symmetric-upper",
                "nchroms": len(names),
                "nbins": offsets[-1],
                "genome-assembly": genome.name,
                "generated-by": "hiczarr",
                "metadata": "{}",
            }
        )
        file.flush()
        return bytes(file.id.get_file_image()), int(offsets[-1])


def _chunk_length(length: int) -> int:
    """Chunks of equal length, so that the last needs next to no padding."""
    return -(-length // -(-length // _CHUNK)) if length else 1


def _deflate(column: np.ndarray) -> list[bytes]:
    """What HDF5's shuffle and deflate filters would store."""
    step, chunks = _chunk_length(len(column)), []
    for start in range(0, len(column), step):
        values = np.ascontiguousarray(column[start : start + step])
        planes = np.zeros((column.itemsize, step), np.uint8)
        planes[:, : len(values)] = values.view(np.uint8).reshape(len(values), -1).T
        chunks.append(isal_zlib.compress(planes.data, 1))
    return chunks


def _inflate(length: int, step: int, chunks: list[bytes]) -> np.ndarray:
    parts = [np.empty((0, 4), np.uint8)]
    for chunk in chunks:
        planes = isal_zlib.decompressobj().decompress(chunk, 4 * step)
        parts.append(np.stack(tuple(np.frombuffer(planes, np.uint8).reshape(4, step)), axis=1))
    return np.concatenate(parts).view("<i4")[:length, 0]


def _write_column(file: h5f.FileID, name: bytes, column: np.ndarray, chunks: list[bytes]) -> None:
    step = _chunk_length(len(column))
    layout = h5p.create(h5p.DATASET_CREATE)
    layout.set_obj_track_times(False)
    if chunks:
        layout.set_chunk((step,))
        layout.set_shuffle()
        layout.set_deflate(1)
    space = h5s.create_simple(column.shape)
    dataset = h5d.create(file, name, h5t.py_create(column.dtype), space, layout)
    for index, chunk in enumerate(chunks):
        dataset.write_direct_chunk((index * step,), chunk)


def _read_column(file: h5f.FileID, name: bytes, limit: int) -> tuple[int, int, list[bytes]]:
    """A column's length, its chunks' length, and the chunks as stored."""
    dataset = own_object(file, name)
    if not isinstance(dataset, h5d.DatasetID) or dataset.get_type() != h5t.STD_I32LE:
        raise ValueError(f"its {name.decode()} is not a column of 32-bit integers")
    (length,) = dataset.shape
    if length > limit:
        raise ValueError(f"it claims {length:,} pixels")
    step = _chunk_length(length)
    if length:
        layout = dataset.get_create_plist()
        filters = [layout.get_filter(i)[0] for i in range(layout.get_nfilters())]
        if filters != _FILTERS or layout.get_chunk() != (step,):
            raise ValueError(f"its {name.decode()} was not written by hiczarr")
        if dataset.get_storage_size() > 8 * length + 1024:
            raise ValueError(f"its {name.decode()} claims an absurd size")
    return length, step, [dataset.read_direct_chunk((at,))[1] for at in range(0, length, step)]
