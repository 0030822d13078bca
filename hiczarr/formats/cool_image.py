"""A `.cool` file in memory, in cooler's schema version 3, written and inspected by h5py.

h5py serves one thread at a time, so it is given as little as possible to do for each cell: it
opens a template that lacks only the pixels, and takes their chunks already compressed.
"""

import io
from collections.abc import Sequence
from functools import lru_cache
from uuid import uuid4

import h5py
import numpy as np
from h5py import h5a, h5d, h5f, h5fd, h5g, h5l, h5o, h5p

from hiczarr.formats.pixels import Pixels
from hiczarr.genome import Genome

COLUMNS = ("pixels/bin1_id", "pixels/bin2_id", "pixels/count")
_INDEX = "indexes/bin1_offset"


def write_image(
    genome: Genome,
    resolution: int,
    pixels: Pixels,
    step: int,
    chunks: Sequence[Sequence[bytes]],
    index: bytes,
) -> tuple[bytes, list[tuple[int, int]]]:
    """The file, and the offset and size there of each of the three columns' `chunks`.

    A chunk has `step` values; `index` is `bin1_offset` as one chunk.
    """
    kinds = (pixels.bin1.dtype, pixels.bin2.dtype, pixels.count.dtype)
    template = _template(genome, resolution, kinds, step, max(1, len(chunks[0])))
    totals = {b"nnz": len(pixels), b"sum": pixels.count.sum(dtype=_total_type(kinds[2]))}
    image, places = io.BytesIO(template), []
    file = h5f.open(_unique_name(), h5f.ACC_RDWR, _access(image))
    try:
        for name, column in zip(COLUMNS, chunks, strict=True):
            dataset = h5d.open(file, name.encode())
            dataset.set_extent((len(pixels),))
            for number, chunk in enumerate(column):
                dataset.write_direct_chunk((number * step,), chunk)
            dataset.chunk_iter(lambda chunk: places.append((chunk.byte_offset, chunk.size)))
            dataset.close()
        h5d.open(file, _INDEX.encode()).write_direct_chunk((0,), index)
        for key, total in totals.items():
            h5a.open(file, key).write(np.array(total))
    finally:
        file.close()
    return image.getvalue(), places


def read_image(data: bytes, length: int, step: int) -> list[np.ndarray]:
    """The three columns as cooler would see them, if they have this shape and nothing leads out."""
    with h5py.File(io.BytesIO(data)) as file:
        links: list[bytes] = []
        file.id.links.visit(links.append)
        for path in links:
            own_object(file.id, path)
        columns = [h5py.Dataset(own_object(file.id, name.encode())) for name in COLUMNS]
        if any((c.shape, c.chunks, c.dtype) != ((length,), (step,), np.int32) for c in columns):
            raise ValueError("its pixel columns have another shape than its index says")
        return [column[:] for column in columns]


def own_object(parent: h5g.GroupID, path: bytes) -> h5g.GroupID | h5d.DatasetID:
    """Open a group or dataset, unless a link or its storage leads out of the file."""
    found = parent
    for name in filter(None, path.split(b"/")):
        if not isinstance(found, h5g.GroupID) or not found.links.exists(name):
            raise ValueError(f"it has no {path.decode()}")
        if found.links.get_info(name).type != h5l.TYPE_HARD:
            raise ValueError(f"its {path.decode()} is a link")
        found = h5o.open(found, name)
    if isinstance(found, h5d.DatasetID):
        layout = found.get_create_plist()
        if layout.get_layout() == h5d.VIRTUAL or layout.get_external_count():
            raise ValueError(f"its {path.decode()} is stored in another file")
    return found


def _total_type(count: np.dtype) -> type[np.number]:
    return np.float64 if count.kind == "f" else np.int64


def _unique_name() -> bytes:
    """HDF5 tells open files apart by name, even those in memory."""
    return uuid4().hex.encode()


def _access(image: io.BytesIO) -> h5p.PropFAID:
    """The bytes are taken once the file is closed: HDF5 1.14 spoils the image of an open one."""
    access = h5p.create(h5p.FILE_ACCESS)
    access.set_fileobj_driver(h5fd.fileobj_driver, image)
    # The 1.10 format indexes a lone chunk in a few bytes, where older ones spend 2 kB.
    access.set_libver_bounds(h5f.LIBVER_V110, h5f.LIBVER_V110)
    access.set_meta_block_size(0)
    return access


@lru_cache(maxsize=32)
def _template(
    genome: Genome, resolution: int, kinds: tuple[np.dtype, ...], step: int, chunks: int
) -> bytes:
    """A file whose columns have room for this many chunks, and are empty."""
    image = io.BytesIO(_tables(genome, resolution))
    with h5py.File(h5f.open(_unique_name(), h5f.ACC_RDWR, _access(image))) as file:
        filters = {"shuffle": True, "compression": 1}
        for name, kind in zip(COLUMNS, kinds, strict=True):
            file.create_dataset(name, 0, kind, maxshape=(chunks * step,), chunks=(step,), **filters)
        edges = (file.attrs["nbins"] + 1,)
        file.create_dataset(_INDEX, edges, np.int64, chunks=edges, **filters)
        file.attrs.update(nnz=np.int64(0), sum=_total_type(kinds[2])(0))
    return image.getvalue()


@lru_cache(maxsize=4)
def _tables(genome: Genome, resolution: int) -> bytes:
    """A file with the chromosomes and the bins."""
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
    image = io.BytesIO()
    with h5py.File(h5f.create(_unique_name(), fcpl=creation, fapl=_access(image))) as file:
        for group in ("chroms", "bins", "pixels", "indexes"):
            untimed = h5p.create(h5p.GROUP_CREATE)
            untimed.set_obj_track_times(False)
            h5g.create(file.id, group.encode(), gcpl=untimed)
        for name, column in tables.items():
            chunks = (min(len(column), 2**18),)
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
    return image.getvalue()
