"""Binned containers: other people's `.cool`, `.mcool` and `.scool` files, and Juicer's `.hic`."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import combinations_with_replacement
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from hiczarr.errors import InputError
from hiczarr.formats.contacts.options import ReadOptions
from hiczarr.formats.contacts.rows import (
    BLOCK_ROWS,
    Coordinates,
    Rows,
    Source,
    fill_counts,
    whole_numbers,
)
from hiczarr.formats.contacts.streams import opened
from hiczarr.formats.cool import MAX_PIXELS
from hiczarr.formats.cool_image import own_object
from hiczarr.genome import Chromosome

MAX_UNPACKED = 2**30
MAX_CONTIGS = 10**6
_MAX_CHUNK = 2**28
_SMALL_HIC = 2**23


@dataclass(frozen=True, kw_only=True)
class CoolSource(Source):
    group: str

    def rows(self) -> Iterator[Rows]:
        offsets = np.cumsum([0, *(c.bins(self.coordinates.scale) for c in self.declared)])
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
                block = slice(start, start + BLOCK_ROWS)
                yield _rows(self, start, offsets, bin1[block], bin2[block], count[block])
        self.verify()


@dataclass(frozen=True, kw_only=True)
class HicSource(Source):
    def rows(self) -> Iterator[Rows]:
        size, names, done = self.coordinates.scale, [c.name for c in self.declared], 0
        offsets = np.cumsum([0, *(c.bins(size) for c in self.declared)])
        # hictkpy holds all that a query finds, so a large file is read by pairs of chromosomes.
        small = self.path.stat().st_size < _SMALL_HIC
        with _hictk(self.shown) as hictkpy:
            file = hictkpy.File(str(self.path), size)
            for query in [()] if small else combinations_with_replacement(names, 2):
                pixels = file.fetch(*query, count_type="float").to_arrow()
                for batch in pixels.to_batches(BLOCK_ROWS):
                    columns = (batch[name].to_numpy() for name in ("bin1_id", "bin2_id", "count"))
                    yield _rows(self, done, offsets, *columns)
                    done += len(batch)
        self.verify()


def _rows(source: Source, done: int, offsets: np.ndarray, *columns: np.ndarray) -> Rows:
    bin1, bin2 = (whole_numbers(column, "bin", source, done + 1) for column in columns[:2])
    rows = Rows.numbered(done, len(bin1), [c.name for c in source.declared], counted=True)
    fill_counts(rows, columns[2], source)
    rows.split_bins(bin1, bin2, offsets)
    return rows


def hic_sources(path: Path, shown: str, options: ReadOptions) -> Iterator[Source]:
    with _hictk(shown) as hictkpy:
        file = hictkpy.MultiResFile(str(path))
        size = options.best_of(list(map(int, file.resolutions())), shown)
        declared = tuple(Chromosome(*item) for item in file.chromosomes().items())
    yield HicSource(
        path=path, shown=shown, format="hic", coordinates=Coordinates(scale=size), declared=declared
    )


def cool_sources(path: Path, shown: str, options: ReadOptions) -> Iterator[Source]:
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
        raise ValueError(f"its {path} has an impossible shape")
    if column.chunks and column.chunks[0] * column.dtype.itemsize > _MAX_CHUNK:
        raise ValueError(f"its {path} has chunks of an impossible size")
    if column.size and column.id.get_storage_size() * 2000 < column.nbytes:
        raise ValueError(f"its {path} was never filled")  # Deflate cannot shrink that far.
    return column


@contextmanager
def _hictk(shown: str) -> Iterator[Any]:
    try:
        import hictkpy
    except ImportError:
        raise InputError(
            f"{shown} is a .hic file, which needs `pip install hiczarr[hic]`."
        ) from None
    try:
        yield hictkpy
    except InputError:
        raise
    except (RuntimeError, ValueError, IndexError, OverflowError) as error:
        raise InputError(f"{shown} cannot be read as a .hic file: {error}") from None
