"""A `.cool` file in memory, in cooler's schema version 3, written and inspected by h5py.

h5py takes a millisecond for each file and serves one thread at a time, which would be a quarter of
an ingest. So it writes one blank file for each size of cell. A cell's file is a copy of that, with
the compressed chunks appended and a few numbers and their checksums filled in.
"""

import io
import re
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from uuid import uuid4

import h5py
import numpy as np
from h5py import h5d, h5f, h5fd, h5g, h5l, h5o, h5p
from h5py._objects import phil

from hiczarr.formats.pixels import Pixels
from hiczarr.genome import Genome

COLUMNS = ("pixels/bin1_id", "pixels/bin2_id", "pixels/count")
_INDEX = "indexes/bin1_offset"
_MAX_CHUNKS = 1024
"""Past this, HDF5 splits the list of a column's chunks into pages, and h5py writes the file."""
_NNZ, _SUM = 0x4A1B2C3D4E5F6071, 0x5A2B3C4D5E6F7081
"""Stand-ins for two attributes, by which their bytes are found."""
_END_OF_FILE = 28
"""Where the superblock holds the file's length."""
_SIGNATURES = (b"\x89HDF", b"OHDR", b"OCHK", b"FADB")
"""What the blocks of metadata that are changed start with. Each ends in its checksum."""

Places = list[tuple[int, int]]


@dataclass(frozen=True)
class _Blank:
    """A file with stand-ins for its pixels, and where in it each number stands."""

    image: bytes
    lengths: list[int]
    total: int
    chunks: list[tuple[int, int, int]]
    """For each chunk, and last for the index: its address, its size, and that size's bytes."""
    blocks: Places
    """The blocks that hold those numbers, up to their checksums."""


def write_image(
    genome: Genome,
    resolution: int,
    pixels: Pixels,
    step: int,
    chunks: Sequence[Sequence[bytes]],
    index: bytes,
) -> tuple[bytes, Places]:
    """The file, and the offset and size there of each of the three columns' `chunks`.

    A chunk has `step` values; `index` is `bin1_offset` as one chunk.
    """
    from hiczarr.formats.lookup3 import seal

    kinds = (pixels.bin1.dtype, pixels.bin2.dtype, pixels.count.dtype)
    total = pixels.count.sum(dtype=_total_type(kinds[2]))
    if not 0 < len(chunks[0]) <= _MAX_CHUNKS:
        numbers = len(pixels), len(pixels), total
        image, places = _through_h5py(genome, resolution, kinds, step, chunks, index, *numbers)
        return image, places[:-1]
    blank = _blank(genome, resolution, kinds, step, len(chunks[0]))
    head, places, end = bytearray(blank.image), [], len(blank.image)
    pieces = [*(chunk for column in chunks for chunk in column), index]
    for piece, (address, size, width) in zip(pieces, blank.chunks, strict=True):
        struct.pack_into("<q", head, address, end)
        head[size : size + width] = len(piece).to_bytes(width, "little")
        places.append((end, len(piece)))
        end += len(piece)
    for at in blank.lengths:
        struct.pack_into("<q", head, at, len(pixels))
    head[blank.total : blank.total + 8] = total.tobytes()
    struct.pack_into("<q", head, _END_OF_FILE, end)
    seal(np.frombuffer(head, np.uint8), np.array(blank.blocks))
    return b"".join([head, *pieces]), places[:-1]


@lru_cache(maxsize=32)
def _blank(
    genome: Genome, resolution: int, kinds: tuple[np.dtype, ...], step: int, chunks: int
) -> _Blank:
    from hiczarr.formats.lookup3 import block_end

    length, total = chunks * step - 1, np.int64(_SUM).view(_total_type(kinds[2]))
    stand_ins = [[b"\0"] * chunks] * len(COLUMNS), b"\0", length, _NNZ, total
    image, places = _through_h5py(genome, resolution, kinds, step, *stand_ins)

    writable = np.frombuffer(bytearray(image), np.uint8)  # As in `seal`, to compile but once.

    def found(count: int, layout: str, *numbers: int) -> list[int]:
        pattern = re.escape(struct.pack(layout, *numbers))
        offsets = [match.start() for match in re.finditer(pattern, image)]
        assert len(offsets) == count, "this HDF5 does not lay the file out as version 1.10 does"
        return offsets

    def block(at: int) -> tuple[int, int]:
        start = max(image.rfind(signature, 0, at) for signature in _SIGNATURES)
        return start, block_end(writable, start, at)

    fields = []
    for number, (address, _) in enumerate(places[:-1]):
        (at,) = found(1, "<qH", address, 1)
        # A chunk's size takes one byte more than its unpacked size needs.
        width = 1 + ((step * kinds[number // chunks].itemsize).bit_length() + 7) // 8
        fields.append((at, at + 8, width))
    (at,) = found(1, "<qiq", 1, 0, places[-1][0])
    fields.append((at + 12, at, 8))
    lengths = found(len(COLUMNS), "<qq", length, chunks * step) + found(1, "<q", _NNZ)
    (total_at,) = found(1, "<q", _SUM)
    firsts = [address for address, _, _ in fields[::chunks]]
    blocks = set(map(block, [_END_OF_FILE, total_at, *lengths, *firsts]))
    return _Blank(image, lengths, total_at, fields, sorted(blocks))


def _through_h5py(
    genome: Genome,
    resolution: int,
    kinds: tuple[np.dtype, ...],
    step: int,
    chunks: Sequence[Sequence[bytes]],
    index: bytes,
    length: int,
    nnz: int,
    total: np.number,
) -> tuple[bytes, Places]:
    """A whole file, and the offset and size of every chunk, the index's last."""
    image, places = io.BytesIO(_tables(genome, resolution)), []
    # HDF5 serves one thread at a time, and `write_direct_chunk` does not take h5py's lock itself.
    with phil, h5py.File(h5f.open(_unique_name(), h5f.ACC_RDWR, _access(image))) as file:
        edges, room = file.attrs["nbins"] + 1, max(1, len(chunks[0])) * step
        shapes = [(kind, length, room, step) for kind in kinds] + [(np.int64, edges, edges, edges)]
        for name, (kind, size, most, chunk), column in zip(
            (*COLUMNS, _INDEX), shapes, (*chunks, [index]), strict=True
        ):
            dataset = file.create_dataset(
                name, (size,), kind, maxshape=(most,), chunks=(chunk,), shuffle=True, compression=1
            ).id
            for number, data in enumerate(column):
                dataset.write_direct_chunk((number * step,), data)
            dataset.chunk_iter(lambda chunk: places.append((chunk.byte_offset, chunk.size)))
        file.attrs.update(nnz=np.int64(nnz), sum=total)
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
