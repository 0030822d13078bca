"""The sum of many cells in bounded memory, and its balanced `.cool` or `.mcool` file."""

import io
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import h5py
import numpy as np
from scipy.sparse import coo_array, csr_array, load_npz, save_npz, vstack

from hiczarr.errors import InputError
from hiczarr.formats.cool import encode
from hiczarr.formats.hdf5 import new_hdf5
from hiczarr.formats.pixels import MAX_COUNT, Pixels
from hiczarr.genome import Genome
from hiczarr.numerics import balancing

HELD_PIXELS = 4_000_000
_PIECES = 64
"""A sum that outgrows memory is set down in this many runs of rows, to be added one at a time."""
_TILE = 256
"""HiGlass zooms out until the genome fits this many bins."""


def as_matrix(bins: int, bin1: np.ndarray, bin2: np.ndarray, count: np.ndarray) -> csr_array:
    """An upper triangle in genome-wide bins, with repeated pixels added up."""
    wide = count.astype(np.float64 if count.dtype.kind == "f" else np.int64)
    return coo_array((wide, (bin1, bin2)), (bins, bins)).tocsr()


@dataclass(frozen=True, eq=False)
class Pseudobulk:
    """An upper triangle as slabs of whole rows. One that is too large to hold lies in files."""

    genome: Genome
    resolution: int
    _slabs: dict[int, csr_array | Path]
    _folder: Path
    _held: int

    @classmethod
    @contextmanager
    def summed(
        cls,
        parts: Iterable[csr_array],
        genome: Genome,
        resolution: int,
        beside: Path,
        held: int = HELD_PIXELS,
    ) -> Iterator[Self]:
        """Add up matrices from `as_matrix`. Any temporary files go in the folder `beside`."""
        with _writing_in(beside):
            beside.mkdir(exist_ok=True)
            temporary = TemporaryDirectory(prefix=".sums-", dir=beside)
        with temporary as folder:
            slabs = _add(parts, genome.offsets(resolution)[-1], Path(folder), held)
            yield cls(genome, resolution, slabs, Path(folder), held)

    def slabs(self) -> Iterator[tuple[int, csr_array]]:
        return _loaded(self._slabs)

    @contextmanager
    def coarsened(self, resolution: int) -> Iterator["Pseudobulk"]:
        if resolution == self.resolution:
            yield self
            return
        fine, coarse = (np.array(self.genome.offsets(r)) for r in (self.resolution, resolution))
        number = np.arange(fine[-1]) - np.repeat(fine[:-1], np.diff(fine))
        target = np.repeat(coarse[:-1], np.diff(fine)) + number // (resolution // self.resolution)
        pixels = ((first, slab.tocoo()) for first, slab in self.slabs())
        parts = (
            as_matrix(coarse[-1], target[first + p.row], target[p.col], p.data)
            for first, p in pixels
        )
        with self.summed(parts, self.genome, resolution, self._folder, self._held) as bulk:
            yield bulk

    @cached_property
    def balance(self) -> balancing.Balance:
        kept: dict[int, csr_array | Path] = {}
        for first, slab in self.slabs():
            far = balancing.off_diagonal(first, slab)
            kept[first] = (
                far if len(self._slabs) == 1 else _saved(far, self._folder / f"far{first}")
            )
        return balancing.balance(lambda: _loaded(kept), self.genome.offsets(self.resolution))

    def cis(self, bins: slice, reach: int | None = None) -> coo_array:
        """One chromosome's pixels, as far as diagonal `reach`, in bins that count from 0."""
        size, found = bins.stop - bins.start, []
        ends = [*list(self._slabs)[1:], np.inf]
        wanted = zip(self._slabs.items(), ends, strict=True)
        slabs = {at: slab for (at, slab), end in wanted if at < bins.stop and end > bins.start}
        for first, slab in _loaded(slabs):
            top = max(bins.start - first, 0)
            part = slab[top : bins.stop - first, bins].tocoo()
            row = part.row + (first + top - bins.start)
            near = part.col - row <= (size if reach is None else reach)
            found.append((part.data[near], row[near], part.col[near]))
        count, row, column = map(np.concatenate, zip(*found, strict=True))
        return coo_array((count, (row, column)), (size, size))

    def write(self, path: Path) -> None:
        """A name ending in `.mcool` gets coarser resolutions too."""
        with new_hdf5(path) as (file, check):
            if path.suffix != ".mcool":
                self._write(file, check)
                return
            file.attrs.update({"format": "HDF5::MCOOL", "format-version": 2})
            for level in _zoom_levels(self.genome, self.resolution):
                with self.coarsened(level) as bulk:
                    bulk._write(file.create_group(f"resolutions/{level}"), check)

    def _write(self, group: h5py.Group, check: Callable[[], None]) -> None:
        empty = encode(Pixels(*np.empty((3, 0), np.int32)), self.genome, self.resolution)
        with h5py.File(io.BytesIO(empty)) as blank:
            for key in ("bins", "chroms", "indexes/chrom_offset"):
                blank.copy(key, group, key)
            group.attrs.update(blank.attrs)
        facts = [(s.nnz, s.sum(), s.data.max(initial=0)) for _, s in self.slabs()]
        sizes, sums, largest = map(np.array, zip(*facts, strict=True))
        count = np.float32 if sums.dtype.kind == "f" else np.int32
        kinds = np.int32, np.int32, count if largest.max() <= MAX_COUNT else sums.dtype
        packed = {"shuffle": True, "compression": 1}
        columns = [
            group.create_dataset(f"pixels/{name}", (sizes.sum(),), kind, chunks=True, **packed)
            for name, kind in zip(("bin1_id", "bin2_id", "count"), kinds, strict=True)
        ]
        offsets = [np.zeros(1, np.int64)]
        for first, slab in self.slabs():
            done, pixels = offsets[-1][-1], slab.tocoo()
            for column, values in zip(
                columns, (first + pixels.row, pixels.col, pixels.data), strict=True
            ):
                column[done : done + slab.nnz] = values
            offsets.append(done + slab.indptr[1:])
            check()
        group.create_dataset("indexes/bin1_offset", data=np.concatenate(offsets), **packed)
        group.attrs.update(nnz=sizes.sum(), sum=sums.sum())
        found = self.balance
        group.create_dataset("bins/weight", data=found.weights, **packed).attrs.update(
            tol=balancing.TOLERANCE,
            min_nnz=balancing.LEAST_PIXELS,
            min_count=0,
            mad_max=balancing.MOST_DEVIATIONS,
            cis_only=found.cis_only,
            ignore_diags=balancing.IGNORED_DIAGONALS,
            scale=found.scale,
            converged=found.variance < balancing.TOLERANCE,
            var=found.variance,
            divisive_weights=False,
        )


def _add(
    parts: Iterable[csr_array], bins: int, folder: Path, held: int
) -> dict[int, csr_array | Path]:
    """The sum whole or, once it passes `held` pixels, as files of slabs."""
    step, total, spills = -(-bins // _PIECES), csr_array((bins, bins), dtype=np.int64), 0
    for part in parts:
        if total.nnz > held:
            for first in range(0, bins, step):
                _saved(total[first : first + step], folder / f"{first}-{spills}")
            total, spills = part, spills + 1
        else:
            total = total + part
    if not spills:
        return {0: total}
    slabs: dict[int, csr_array | Path] = {}
    waiting: dict[int, csr_array] = {}
    for first in range(0, bins, step):
        files = [folder / f"{first}-{spill}.npz" for spill in range(spills)]
        waiting[first] = sum(map(load_npz, files), total[first : first + step])
        for file in files:
            file.unlink()
        if 2 * sum(piece.nnz for piece in waiting.values()) > held or first + step >= bins:
            top = min(waiting)
            slabs[top] = _saved(vstack(list(waiting.values()), "csr"), folder / str(top))
            waiting = {}
    return slabs


def _saved(slab: csr_array, stem: Path) -> Path:
    with _writing_in(stem.parent):
        save_npz(stem.with_suffix(".npz"), slab, compressed=False)
    return stem.with_suffix(".npz")


@contextmanager
def _writing_in(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write in {folder}: {error.strerror or error}.") from None


def _loaded(slabs: dict[int, csr_array | Path]) -> Iterator[tuple[int, csr_array]]:
    for first, slab in slabs.items():
        yield first, load_npz(slab) if isinstance(slab, Path) else slab


def _zoom_levels(genome: Genome, resolution: int) -> list[int]:
    """1, 2, 5, 10, 20 ... times the resolution, as `cooler zoomify` offers."""
    length = sum(chromosome.length for chromosome in genome.chromosomes)
    levels = [resolution * step * 10**power for power in range(10) for step in (1, 2, 5)]
    return levels[: 1 + sum(level * _TILE < length for level in levels)]
