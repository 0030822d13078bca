"""One chromosome of a block of cells, imputed in memory and in the form that a store keeps.

The compiled kernels are imported only by the methods that walk.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

import numpy as np

from hiczarr.dataset.counts import CisCounts
from hiczarr.schema.impute import ImputeParameters
from hiczarr.schema.methods import IMPUTATIONS
from hiczarr.steps.impute.band import Band

Stacks = Iterator[tuple[np.ndarray, np.ndarray | None]]
"""A few cells at a time: their symmetric pixels in [0, 1], and any scales for `packing.unfold`."""
Dense = Callable[[CisCounts, Band, ImputeParameters, str], Stacks]
"""A method that fills in the matrix. Its last argument is the device."""
Sparse = Callable[[CisCounts, int], tuple[np.ndarray, np.ndarray | None]]
"""A method that gives each pixel a value, and may keep totals for this many diagonals."""


@dataclass(frozen=True, eq=False)
class Imputed:
    """The arrays that the method has no use for are None, as are all but `bits` for bits only."""

    band: Band
    bits: np.ndarray
    triangle: np.ndarray | None = None
    """A walk's symmetric part: cells x pixels, as `packing.narrow` gives them."""
    scale: np.ndarray | None = None
    """Cells x bins, for the walks that are not symmetric."""
    nonzero: np.ndarray | None = None
    """Without a walk, the value at each set bit, cell after cell."""
    totals: np.ndarray | None = None
    """BandNorm's cells x diagonals contact totals."""

    def values(self) -> np.ndarray:
        """Cells x features, in float32."""
        if self.triangle is not None:
            return walk_values(self.triangle, self.scale, self.band)
        values = np.zeros((len(self.bits), self.band.features), np.float32)
        values[self.band.unpack(self.bits)] = self.nonzero
        return values


def band_of(bins: int, parameters: ImputeParameters) -> Band:
    """What resolved parameters keep of a chromosome."""
    reach = parameters.max_distance and parameters.max_distance // (parameters.resolution or 1)
    return Band.of(bins, reach, parameters.symmetric)


def impute_counts(counts: CisCounts, parameters: ImputeParameters, device: str = "cpu") -> Imputed:
    band = band_of(counts.bins, parameters)
    if parameters.walks:
        return _walked(counts, band, parameters, device)
    return _unsmoothed(counts, band, parameters)


def stream_values(
    counts: CisCounts, parameters: ImputeParameters, device: str = "cpu"
) -> Iterator[tuple[slice, np.ndarray]]:
    """Impute without storing, a few cells at a time: their rows, and cells x features."""
    band = band_of(counts.bins, parameters)
    if parameters.walks:
        yield from ((rows, values) for rows, values, _, _ in _stacks(counts, parameters, device))
        return
    for cell in range(len(counts)):
        rows = slice(cell, cell + 1)
        yield rows, _unsmoothed(counts[rows], band, parameters).values()


def walk_values(triangle: np.ndarray, scale: np.ndarray | None, band: Band) -> np.ndarray:
    from hiczarr.steps.impute.packing import unfold, widen

    return widen(triangle) if scale is None else unfold(widen(triangle), scale, band)


def set_bits(bits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Packed rows that are mostly zeros, as compressed rows: their starts and their columns."""
    flat, width = bits.reshape(-1), bits.shape[1]
    used = np.flatnonzero(flat != 0)
    within = np.flatnonzero(np.unpackbits(flat[used]).view(bool))
    starts = np.searchsorted(within, 8 * np.searchsorted(used, width * np.arange(len(bits) + 1)))
    return starts, (used % width * 8)[within >> 3] + (within & 7)


def _function(parameters: ImputeParameters) -> Any:
    return resolve_name(f"{__package__}.{IMPUTATIONS[parameters.method].function}")


def _stacks(
    counts: CisCounts, parameters: ImputeParameters, device: str
) -> Iterator[tuple[slice, np.ndarray, np.ndarray, np.ndarray | None]]:
    """The rows of a few cells, their features, and the pixels and scales that those come from."""
    from hiczarr.steps.impute.packing import unfold

    method: Dense = _function(parameters)
    band, rows = band_of(counts.bins, parameters), slice(0, 0)
    for pixels, scale in method(counts, band, parameters, device):
        rows = slice(rows.stop, rows.stop + len(pixels))
        yield rows, pixels if scale is None else unfold(pixels, scale, band), pixels, scale


def _walked(counts: CisCounts, band: Band, parameters: ImputeParameters, device: str) -> Imputed:
    from hiczarr.steps.impute.packing import above_percentile, narrow

    assert parameters.percentile is not None
    cells, keep = len(counts), not parameters.bits_only
    bits = np.empty((cells, band.width), np.uint8)
    triangle = np.empty((cells, band.pixels), np.uint16) if keep else None
    scales = np.empty((cells, band.bins), np.float32) if keep and not band.symmetric else None
    for rows, features, pixels, scale in _stacks(counts, parameters, device):
        bits[rows] = band.pack(above_percentile(features, parameters.percentile))
        if triangle is not None:
            narrow(pixels, triangle[rows])
        if scales is not None:
            scales[rows] = scale
    return Imputed(band, bits, triangle, scales)


def _unsmoothed(counts: CisCounts, band: Band, parameters: ImputeParameters) -> Imputed:
    counts = counts.where((counts.count != 0) & (counts.bin2 - counts.bin1 <= band.reach))
    pixel = (band.diagonal - np.arange(band.bins))[counts.bin1] + counts.bin2
    bits = np.zeros((len(counts), band.width), np.uint8)
    masks = np.uint8(128) >> (pixel.astype(np.uint8) & 7)
    np.add.at(bits.reshape(-1), counts.cell * band.width + (pixel >> 3), masks)
    if parameters.bits_only:
        return Imputed(band, bits)
    method: Sparse = _function(parameters)
    values, totals = method(counts, band.reach + 1)
    return Imputed(band, bits, nonzero=values, totals=totals)


def raw_counts(counts: CisCounts, diagonals: int) -> tuple[np.ndarray, None]:
    return counts.count.astype(np.float32), None


def band_shares(counts: CisCounts, diagonals: int) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's share of its diagonal, and the cells x diagonals totals. No count is zero."""
    slot = counts.cell * diagonals + (counts.bin2 - counts.bin1)
    totals = np.bincount(slot, counts.count, len(counts) * diagonals).astype(np.float32)
    return counts.count.astype(np.float32) / totals[slot], totals.reshape(len(counts), diagonals)


def band_means(totals: np.ndarray) -> np.ndarray:
    """Each diagonal's mean total over the cells that have a contact on it, as in BandNorm."""
    cells = np.maximum(np.count_nonzero(totals, axis=0), 1)
    return (totals.sum(axis=0, dtype=np.float64) / cells).astype(np.float32)
