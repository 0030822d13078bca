"""Which of the two solvers a walk to convergence gets. It depends on the matrix alone."""

import math

STEPS = 30
"""scHiCluster's limit. Small values decide bits, so a walk to convergence takes no fewer."""
SMALL_BINS = 600
"""Up to here the inverse is cheaper for all but the emptiest matrices, so edges are not counted."""
_NEGLIGIBLE = 1e-9
_BREAK_EVEN = 0.6
"""Measured: the inverse takes as long as this many times bins**3 multiply-adds of sparse steps."""


def series_steps(restart: float) -> int:
    return max(STEPS, math.ceil(math.log(_NEGLIGIBLE, 1 - restart)))


def inverse_is_cheaper(bins: int, edges: float, restart: float) -> bool:
    """`edges` counts the non-zero weights of both triangles."""
    return bins <= SMALL_BINS or series_steps(restart) * edges > _BREAK_EVEN * bins**2
