"""The methods that walk: how each smooths, and which solver a chromosome gets."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from hiczarr.numerics import smoothing, solvers
from hiczarr.numerics.band import Band
from hiczarr.numerics.counts import CisCounts
from hiczarr.numerics.sparse_walk import balanced_walk, sparse_walk
from hiczarr.numerics.walk import dense_walk
from hiczarr.schema.impute import ImputeParameters

_STACK = 2**18
"""Entries that go through the stages together: enough to outweigh a call, few enough for cache."""
_DEVICE_STACK = 2**24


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
