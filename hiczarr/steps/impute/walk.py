"""The random walk with restart, in closed form, for matrices that are small enough to be dense.

With symmetric weights S, their row sums D and the probability a of a step, the limit of the walk
is a symmetric matrix between two diagonal ones:

    N = (1 - a) inverse(I - a D^-1/2 S D^-1/2)        Q = D^1/2 N D^-1/2

That is Q where the columns of S were normalised. Where its rows were, Q is the transpose.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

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
from hiczarr.steps.impute.sparse_walk import balanced_walk, sparse_walk

_STACK = 2**18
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


@dataclass(frozen=True)
class _Method:
    smooth: Callable[[CisCounts, Any], smoothing.Weights]
    loops: bool = True
    """Whether a bin without an edge gets one to itself."""
    by_columns: bool = False
    """Whether the weights' columns are normalised, and not their rows."""


_METHODS = {
    "schicluster": _Method(lambda counts, p: smoothing.box(counts, p.pad), by_columns=True),
    "schicstackl": _Method(lambda counts, _: smoothing.neighbours(counts), loops=False),
    "gaussian": _Method(lambda counts, p: smoothing.gaussian(counts, p.pad, p.sigma)),
}


def walk(
    counts: CisCounts, band: Band, parameters: ImputeParameters, device: str = "cpu"
) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
    """A few cells at a time, their symmetric pixels and the scales that `unfold` takes, if any."""
    method, restart = _METHODS[parameters.method], parameters.restart
    assert restart is not None
    weights = method.smooth(counts, parameters)
    if parameters.tolerance is not None:  # A walk that stops early has no closed form.
        for cell in range(len(counts)):
            yield balanced_walk(weights.sparse(cell), band, restart, parameters.tolerance), None
        return
    small = band.bins <= solvers.SMALL_BINS
    together = -(-(_STACK if device == "cpu" else _DEVICE_STACK) // band.bins**2) if small else 1
    for first in range(0, len(counts), together):
        if small or solvers.inverse_is_cheaper(band.bins, weights.edges(first), restart):
            cells = range(len(counts))[first : first + together]
            pixels, roots = dense_walk(weights.dense(cells), band, restart, method.loops, device)
        else:
            pixels, roots = sparse_walk(weights.sparse(first), band, restart, method.loops)
        yield pixels, roots if method.by_columns else 1 / roots
