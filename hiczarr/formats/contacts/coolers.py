"""Other people's `.cool`, `.mcool` and `.scool` files."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from hiczarr.errors import InputError
from hiczarr.formats.contacts import rows as field
from hiczarr.formats.contacts.options import ReadOptions
from hiczarr.formats.contacts.rows import BLOCK_ROWS, Coordinates, Rows, Source, whole_numbers
from hiczarr.formats.contacts.streams import opened
from hiczarr.formats.cool import MAX_PIXELS
from hiczarr.formats.cool_image import own_object
from hiczarr.genome import Chromosome

MAX_UNPACKED = 2**30
MAX_CONTIGS = 10**6
_MAX_CHUNK = 2**28


@dataclass(frozen=True, kw_only=True)
class CoolSource(Source):
    group: str

    def rows(self) -> Iterator[Rows]:
        size, names = self.coordinates.scale, [c.name for c in self.declared]
        offsets = np.cumsum([0, *(c.bins(size) for c in self.declared)])
        with _hdf5(self.path, self.shown) as file:
            bin1, bin2, count = (
                _column(file, f"{self.group}/pixels/{name}", 20 * MAX_PIXELS)
                for name in ("bin1_id", "bin2_id", "count")
            )
            if not len(bin1) == len(bin2) == len(count):
                raise ValueError("its pixel columns differ in length")
            if len(_column(file, f"{self.group}/bins/start", 2**31)) != offsets[-1]:
                raise ValueError("its bins do not tile its chromosomes")
            for start in range(0, len(count), BLOCK_ROWS):
                block = slice(start, min(start + BLOCK_ROWS, len(count)))
                rows = Rows.numbered(start, block.stop - start, names, counted=True)
                rows[field.COUNT][:] = whole_numbers(count[block], "count", self, start + 1)
                ends = (whole_numbers(c[block], "bin", self, start + 1) for c in (bin1, bin2))
                rows.split_bins(next(ends), next(ends), offsets)
                yield rows


def sources(path: Path, shown: str, options: ReadOptions) -> Iterator[Source]:
    with _hdf5(path, shown) as file:
        groups: dict[str | None, str]
        if "pixels" in list(file):
            kind, groups = "cool", {None: ""}
        elif "resolutions" in list(file):
            sizes = [int(name) for name in _members(file, "resolutions") if name.isdecimal()]
            kind, groups = "mcool", {None: f"resolutions/{options.best_of(sizes, shown)}"}
        else:  # Old scHiCExplorer files hold their cells at the top.
            top = "cells" * ("cells" in list(file))
            kind, groups = "scool", {name: f"{top}/{name}" for name in _members(file, top)}
        if not groups:
            raise ValueError("it holds no cell")
        shared: dict[h5py.h5d.DatasetID, tuple[Chromosome, ...]] = {}
        for member, group in groups.items():
            attributes = (
                h5py.Group(own_object(file.id, group.encode())).attrs if group else file.attrs
            )
            size = attributes.get("bin-size")
            if not isinstance(size, np.integer) or not 0 < size < 2**31:
                raise ValueError(f"{group or 'it'} is no matrix with bins of one size")
            options.best_of([int(size)], shown)
            lengths = _column(file, f"{group}/chroms/length", MAX_CONTIGS)
            if lengths.id not in shared:
                names = _column(file, f"{group}/chroms/name", MAX_CONTIGS).asstr("utf-8")[:]
                shared[lengths.id] = tuple(map(Chromosome, names, map(int, lengths[:])))
            if min((c.length for c in shared[lengths.id]), default=0) < 1:
                raise ValueError("it has no chromosomes, or one of no length")
            yield CoolSource(
                path=path,
                shown=f"{shown}::{group}" if member else shown,
                format=kind,
                coordinates=Coordinates(scale=int(size)),
                declared=shared[lengths.id],
                member=member,
                group=group,
            )


@contextmanager
def _hdf5(path: Path, shown: str) -> Iterator[h5py.File]:
    with opened(path, shown) as file:
        packed = not isinstance(file, io.BufferedReader)
        image = file.read(MAX_UNPACKED + 1) if packed else b""
    if len(image) > MAX_UNPACKED:
        raise InputError(f"{shown} is over 1 GiB when unpacked. Unpack it first.")
    try:
        with h5py.File(io.BytesIO(image) if packed else path, locking=False) as content:
            yield content
    except InputError:
        raise
    except (OSError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{shown} cannot be read as a cooler: {error}.") from None


def _members(file: h5py.File, path: str) -> list[str]:
    return list(h5py.Group(own_object(file.id, path.encode()))) if path else list(file)


def _column(file: h5py.File, path: str, limit: int) -> h5py.Dataset:
    column = h5py.Dataset(own_object(file.id, path.encode()), readonly=True)
    if column.ndim != 1 or len(column) > limit or column.dtype.itemsize > 1024:
        raise ValueError(f"its {path} has an absurd shape")
    if column.chunks and column.chunks[0] * column.dtype.itemsize > _MAX_CHUNK:
        raise ValueError(f"its {path} has absurd chunks")
    if column.size and column.id.get_storage_size() * 2000 < column.nbytes:
        raise ValueError(f"its {path} was never filled")  # Deflate cannot shrink that far.
    return column
