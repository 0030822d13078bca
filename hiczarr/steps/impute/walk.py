"""The random walk with restart, in closed form, for matrices that are small enough to be dense.

With symmetric weights S, their row sums D and the probability a of a step, the limit of the walk
is a symmetric matrix between two diagonal ones:

    N = (1 - a) inverse(I - a D^-1/2 S D^-1/2)        Q = D^1/2 N D^-1/2

That is Q where the columns of S were normalised. Where its rows were, Q is the transpose.
"""

from collections.abc import Iterator

import numpy as np

from hiczarr.dataset.counts import CisCounts
from hiczarr.numerics import device as devices
from hiczarr.numerics.jit import kernel
from hiczarr.numerics.simd.lanes import (
    LANES,
    aligned_empty,
    lane_sum,
    load,
    plus,
    spread,
    store,
    times,
)
from hiczarr.numerics.simd.sweep import sweep
from hiczarr.schema.impute import ImputeParameters
from hiczarr.steps.impute import smoothing, solvers
from hiczarr.steps.impute.band import Band
from hiczarr.steps.impute.matrices import Stacks
from hiczarr.steps.impute.sparse_walk import balanced_walk, sparse_walk

_STACK = 2**17
"""Entries that go through the stages together: enough to outweigh a call, few enough for cache."""
_DEVICE_STACK = 2**24


def dense_walk(
    weights: np.ndarray, band: Band, restart: float, loops: bool, device: str = "cpu"
) -> tuple[np.ndarray, np.ndarray]:
    """The pixels of N and the roots of D, for a stack of upper triangles, which is overwritten.

    With `loops`, a bin without an edge keeps its walker. Otherwise it loses it.
    """
    cells, bins, width = weights.shape
    systems, roots = aligned_empty(cells, width, width), np.zeros((cells, width), np.float32)
    _systems(weights, 1 - restart, loops, roots, systems)
    if device == "cpu":
        sweep(systems, bins)
    else:
        upper = np.triu(systems[:, :bins, :bins])
        systems[:, :bins, :bins] = devices.inverse(-upper - np.triu(upper, 1).mT, device)
    pixels = np.empty((cells, band.pixels), np.float32)
    _keep_band(systems, bins, band.reach, np.float32(restart), pixels)
    return pixels, 1 / roots[:, :bins]


@kernel
def _systems(
    weights: np.ndarray, step: float, loops: bool, scales: np.ndarray, systems: np.ndarray
) -> None:
    """Fill `scales` with D^-1/2, and `systems` with the upper triangle of a D^-1/2 S D^-1/2 - I."""
    cells, bins, width = weights.shape
    for cell in range(cells):
        upper, scale, system = weights[cell], scales[cell], systems[cell]
        for i in range(bins):
            for j in range(i - i % LANES, i):
                upper[i, j] = 0
            above, total = scale[i], spread(0)
            for j in range(i - i % LANES, width, LANES):
                row = load(upper, i * width + j)
                total = plus(total, row)
                store(scale, j, plus(load(scale, j), row))
            degree = above + lane_sum(total)
            if degree == 0:
                degree, upper[i, i] = np.float32(1), loops
            scale[i] = 1 / np.sqrt(degree)
        for i in range(bins):
            factor = spread(step * scale[i])
            for j in range(i - i % LANES, width, LANES):
                row = times(times(load(upper, i * width + j), load(scale, j)), factor)
                store(system, i * width + j, row)
            system[i, i] -= 1
        for at in range(bins * width, width * width, LANES):
            store(system, at, spread(0))


@kernel
def _keep_band(
    matrices: np.ndarray, bins: int, reach: int, factor: np.float32, pixels: np.ndarray
) -> None:
    for cell in range(len(matrices)):
        at = 0
        for i in range(bins):
            length = min(reach + 1, bins - i)
            for j in range(length):
                pixels[cell, np.uint64(at + j)] = factor * matrices[cell, i, np.uint64(i + j)]
            at += length


def schicluster(counts: CisCounts, band: Band, parameters: ImputeParameters, device: str) -> Stacks:
    """The weights' columns are normalised."""
    weights = smoothing.box(counts, parameters.pad or 0)
    return _limits(weights, len(counts), band, parameters, device, loops=True)


def schicstackl(counts: CisCounts, band: Band, parameters: ImputeParameters, device: str) -> Stacks:
    """The weights' rows are normalised, and a bin without an edge gets no self-loop."""
    weights = smoothing.neighbours(counts)
    for pixels, roots in _limits(weights, len(counts), band, parameters, device, loops=False):
        yield pixels, 1 / roots


def gaussian(counts: CisCounts, band: Band, parameters: ImputeParameters, device: str) -> Stacks:
    """This walk stops early, so it has no closed form."""
    assert parameters.sigma and parameters.restart and parameters.tolerance
    weights = smoothing.gaussian(counts, parameters.pad or 0, parameters.sigma)
    for cell in range(len(counts)):
        rows = weights.sparse(cell)
        yield balanced_walk(rows, band, parameters.restart, parameters.tolerance), None


def _limits(
    weights: smoothing.Weights,
    cells: int,
    band: Band,
    parameters: ImputeParameters,
    device: str,
    *,
    loops: bool,
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The pixels of N and the roots of D, a few cells at a time, by the cheaper solver."""
    restart, small = parameters.restart, band.bins <= solvers.SMALL_BINS
    assert restart is not None
    together = -(-(_STACK if device == "cpu" else _DEVICE_STACK) // band.bins**2) if small else 1
    for first in range(0, cells, together):
        if small or solvers.inverse_is_cheaper(band.bins, weights.edges(first), restart):
            stack = weights.dense(range(cells)[first : first + together])
            yield dense_walk(stack, band, restart, loops, device)
        else:
            yield sparse_walk(weights.sparse(first), band, restart, loops)
