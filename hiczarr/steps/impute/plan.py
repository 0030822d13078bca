"""How a batch is cut into blocks and arrays, and what it will cost.

The cut follows from the genome, the parameters and the cells' depths, never from the machine.
"""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hiczarr.genome import Genome
from hiczarr.schema.impute import ImputedChromosome, ImputedLayout, ImputeParameters
from hiczarr.steps.impute.band import Band
from hiczarr.steps.impute.matrices import band_of
from hiczarr.steps.impute.solvers import inverse_is_cheaper, series_steps

_MOST_CELLS = 128
_BLOCK_BYTES = 2**28
"""What a block may hold, of raw pixels and of imputed ones."""
_BLOCK_WORK = 2**34
"""Operations past which a task is worth splitting: about a second."""
_SOME_BLOCKS = 16
_OPERATIONS_A_SECOND, _ENTRIES_A_SECOND = 4e10, 1e8
_LIKELY_STEPS = 8
"""Of a walk that stops at a tolerance."""
_SAFE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")


class Column(NamedTuple):
    """An array with a row for each cell."""

    width: int
    dtype: type


def bands_of(genome: Genome, parameters: ImputeParameters) -> dict[str, Band]:
    assert parameters.resolution, "the parameters are not resolved"
    return {c.name: band_of(c.bins(parameters.resolution), parameters) for c in genome.featured}


def columns_of(band: Band, parameters: ImputeParameters) -> dict[str, Column]:
    """A chromosome's arrays, by the names that they have in the store and in `Imputed`."""
    columns = {"bits": Column(band.width, np.uint8)}
    if parameters.walks and not parameters.bits_only:
        columns["triangle"] = Column(band.pixels, np.uint16)
        if not band.symmetric:
            columns["scale"] = Column(band.bins, np.float32)
    if parameters.method == "bandnorm":
        columns["totals"] = Column(band.reach + 1, np.float32)
    return columns


def group_names(names: list[str]) -> list[str]:
    """A chromosome's name where any file system takes it and tells it apart, else its number."""
    spellings = Counter(name.lower() for name in [*names, ImputedLayout.key])
    return [
        name if _SAFE_NAME.fullmatch(name) and spellings[name.lower()] == 1 else f"_{number}"
        for number, name in enumerate(names)
    ]


@dataclass(frozen=True, eq=False)
class Plan:
    genome: Genome
    stored_resolution: int
    parameters: ImputeParameters
    contacts: np.ndarray
    cis: np.ndarray

    @cached_property
    def bands(self) -> dict[str, Band]:
        return bands_of(self.genome, self.parameters)

    @cached_property
    def layout(self) -> ImputedLayout:
        chromosomes = [
            ImputedChromosome(name=name, group=group, bins=band.bins, reach=band.reach)
            for (name, band), group in zip(
                self.bands.items(), group_names([*self.bands]), strict=True
            )
        ]
        return ImputedLayout(
            cells=len(self.cis),
            block=self._block(),
            symmetric=self.parameters.symmetric,
            chromosomes=chromosomes,
        )

    @property
    def largest_chunk(self) -> int:
        return self.layout.block * max(map(self._row_bytes, self.bands.values()))

    @property
    def disk(self) -> int:
        if self.parameters.walks:
            return len(self.cis) * sum(map(self._row_bytes, self.bands.values()))
        # Sparse bits compress to a byte or two for each one that is set.
        return int(self._raw_pixels.sum()) * (2 if self.parameters.bits_only else 6)

    @property
    def memory(self) -> int:
        """One task's peak: a block's raw pixels, and then its largest chromosome at work."""
        block, band = self.layout.block, max(self.bands.values(), key=lambda band: band.bins)
        share = band.bins / sum(other.bins for other in self.bands.values())
        raw = int(np.add.reduceat(self._raw_pixels, np.arange(0, len(self.cis), block)).max())
        stored_bins = self.genome.offsets(self.stored_resolution)[-1]
        reading = 12 * raw + 64 * min(int(self.contacts.max()), stored_bins**2 // 2)
        # A chunk is held as an array and as bytes, and others wait to be written.
        writing = 3 * self.largest_chunk + min(2**26, block * self.disk // len(self.cis))
        solving = self._solving_bytes(band, share * int(self._raw_pixels.max()))
        return int(12 * raw + max(reading, 64 * share * raw + writing + solving))

    @property
    def seconds(self) -> float:
        """The time on one core, to within a factor of two or three."""
        restart, bands = self.parameters.restart, self.bands.values()
        if restart is None:
            return float(self._raw_pixels.sum()) / _ENTRIES_A_SECOND
        density, each = self._raw_pixels.mean() / sum(band.bins for band in bands), 0.0
        for band in bands:
            edges = self._edges(band, density * band.bins)
            steps = _LIKELY_STEPS if self.parameters.tolerance else series_steps(restart)
            work = band.bins**3 if self._inverts(band, edges) else steps * edges * band.bins
            each += work / _OPERATIONS_A_SECOND + band.features / _ENTRIES_A_SECOND
        return len(self.cis) * each

    @cached_property
    def _raw_pixels(self) -> np.ndarray:
        """The most pixels that each cell can have."""
        return np.minimum(self.cis, sum(b.bins * (b.bins + 1) // 2 for b in self.bands.values()))

    def _row_bytes(self, band: Band) -> int:
        columns = columns_of(band, self.parameters).values()
        return sum(width * np.dtype(dtype).itemsize for width, dtype in columns)

    def _block(self) -> int:
        cells, bands = len(self.cis), self.bands.values()
        held = 24 * int(self._raw_pixels.mean()) + 8 * max(map(self._row_bytes, bands))
        most = min(_MOST_CELLS, _BLOCK_BYTES // held)
        if self.parameters.walks:
            # Few cells that are each slow still make enough tasks to keep every core busy.
            work = sum(band.bins**3 for band in bands)
            most = min(most, max(_BLOCK_WORK // work, cells // _SOME_BLOCKS))
        pairs = -(-cells // (2 * max(most, 1)))  # Equal blocks in pairs, so that two cores tie.
        return -(-cells // (2 * pairs))

    def _solving_bytes(self, band: Band, pixels: float) -> float:
        if not self.parameters.walks:
            return 0
        edges, results = self._edges(band, pixels), 8 * band.pixels + 6 * band.features + 2**23
        if self._inverts(band, edges):
            return results + 8 * band.bins**2
        return results + 1024 * band.bins + 48 * edges

    def _edges(self, band: Band, pixels: float) -> float:
        """A pixel spreads over the window or, without one, into the rows of all bins it meets."""
        pad = self.parameters.pad
        spread = 3 + 4 * pixels / band.bins if pad is None else (2 * pad + 1) ** 2
        return min(2 * pixels * spread, band.bins**2)

    def _inverts(self, band: Band, edges: float) -> bool:
        restart, tolerance = self.parameters.restart, self.parameters.tolerance
        return bool(restart and not tolerance and inverse_is_cheaper(band.bins, edges, restart))
