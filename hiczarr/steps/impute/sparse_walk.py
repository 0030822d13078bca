"""Random walks with restart, step by step along sparse weights.

With P the weights, each row divided by its sum, and a the probability of a step, every walk here
is a sum of terms X[t] = a P X[t - 1]. The columns of X do not mix, so the sum is taken for one
cache-sized panel of columns at a time, and only the band of it is ever held.
"""

from dataclasses import dataclass
from functools import lru_cache
from hashlib import shake_128

import numpy as np

from hiczarr.numerics.jit import kernel
from hiczarr.numerics.simd.lanes import (
    LANES,
    add_product,
    aligned_empty,
    lane_sum,
    load,
    plus,
    spread,
    store,
)
from hiczarr.steps.impute.band import Band
from hiczarr.steps.impute.smoothing import SparseRows
from hiczarr.steps.impute.solvers import STEPS, series_steps

PANEL = 4 * LANES
_FLOOR = 2.0**-100
"""Sums start from this and then lose it, which rounds denormals to zero. Intel's are very slow."""


@dataclass(frozen=True)
class _Walk:
    moves: SparseRows
    """a P"""
    degrees: np.ndarray
    step: float

    @classmethod
    def along(cls, weights: SparseRows, restart: float, loops: bool) -> "_Walk":
        starts, columns, values = weights
        if loops:
            lone = np.diff(starts) == 0
            columns = np.insert(columns, starts[:-1][lone], np.flatnonzero(lone))
            values = np.insert(values, starts[:-1][lone], 1)
            starts = starts + np.concatenate(([0], np.cumsum(lone)))
        row = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
        degrees = np.bincount(row, values, len(starts) - 1).astype(np.float64)
        degrees[degrees == 0] = 1
        moves = (values * ((1 - restart) / degrees)[row]).astype(np.float32)
        return cls(SparseRows(starts, columns, moves), degrees, 1 - restart)

    def total(
        self, band: Band, first: tuple[float, float], steps: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Sum X[0] = first[0] I + first[1] P and `steps` more terms.

        Returns the sum's pixels, its column sums, and the Frobenius norm of each later term.
        """
        pixels, squares = np.empty(band.pixels, np.float32), np.zeros(steps)
        sums = np.zeros(band.bins + PANEL, np.float32)
        panels = aligned_empty(2, band.bins, PANEL)
        kept = aligned_empty(min(band.reach + PANEL, band.bins), PANEL)
        stayed, moved = first[0], first[1] / self.step
        _sum_terms(
            *self.moves,
            stayed,
            moved,
            panels,
            kept,
            band.reach,
            band.diagonal,
            pixels,
            sums,
            squares,
        )
        return pixels, sums[: band.bins], np.sqrt(squares)

    def likely_steps(self, tolerance: float) -> int:
        """How many terms after P - I reach the tolerance, by Hutchinson's estimate of a norm."""
        signs = _random_signs(len(self.degrees))
        term, spare = aligned_empty(2, *signs.shape)
        nothing, sums = np.empty((0, PANEL), np.float32), np.zeros(PANEL, np.float32)
        _advance(*self.moves, signs, term, nothing, 0, sums)
        term[:] = term / self.step - signs
        for steps in range(1, STEPS):
            if _advance(*self.moves, term, spare, nothing, 0, sums) < PANEL * tolerance**2:
                return steps
            term, spare = spare, term
        return STEPS


def sparse_walk(
    weights: SparseRows, band: Band, restart: float, loops: bool
) -> tuple[np.ndarray, np.ndarray]:
    """What `walk.dense_walk` gives for one cell, as the series (1 - a) sum((a P)^t)."""
    walk = _Walk.along(weights, restart, loops)
    pixels, _, _ = walk.total(band, (restart, 0.0), series_steps(restart))
    roots = np.sqrt(walk.degrees).astype(np.float32)
    _rescale(pixels, band.reach, roots, 1 / roots, 0 * roots, 0 * roots)
    return pixels[None], roots[None]


def balanced_walk(weights: SparseRows, band: Band, restart: float, tolerance: float) -> np.ndarray:
    """The `gaussian` method's pixels: Q + Q.T, divided on both sides by its row sums' roots.

    Q starts as P, and Q <- a P Q + (1 - a) P is repeated until it changes Q by less than the
    tolerance. The changes are the terms that follow X[0] = P - I. Where the walk stops depends on
    all panels, so that is estimated first, and the sum is taken again if the estimate was wrong.
    """
    walk = _Walk.along(weights, restart, loops=True)
    steps = walk.likely_steps(tolerance)
    while True:
        pixels, sums, changes = walk.total(band, (-1.0, 1.0), steps)
        small = np.flatnonzero(changes < tolerance)
        needed = int(small[0]) + 1 if len(small) else min(steps + 1, STEPS)
        if needed == steps:
            break
        steps = needed
    pixels[band.diagonal] += 1
    np.maximum(pixels, 0, out=pixels)  # The terms have both signs, so rounding can pass zero.
    # Q's rows sum to 1 and its columns to `sums + 1`; and Q[j, i] = Q[i, j] D[i] / D[j].
    scale = 1 / np.sqrt(2 + sums)
    degrees = walk.degrees.astype(np.float32)
    _rescale(pixels, band.reach, scale, scale, scale * degrees, scale / degrees)
    return pixels[None]


@lru_cache(maxsize=1)
def _random_signs(bins: int) -> np.ndarray:
    bits = np.unpackbits(np.frombuffer(shake_128().digest(bins * PANEL // 8), np.uint8))
    return bits.reshape(bins, PANEL) * np.float32(2) - 1


@kernel
def _sum_terms(
    starts: np.ndarray,
    columns: np.ndarray,
    moves: np.ndarray,
    stayed: float,
    moved: float,
    panels: np.ndarray,
    kept: np.ndarray,
    reach: int,
    diagonal: np.ndarray,
    pixels: np.ndarray,
    sums: np.ndarray,
    squares: np.ndarray,
) -> None:
    bins = len(starts) - 1
    for left in range(0, bins, PANEL):
        right, top = min(left + PANEL, bins), max(left - reach, 0)
        term = panels[0]
        for at in range(0, term.size, LANES):
            store(term, at, spread(0))
        for j in range(left, right):
            term[j, j - left] = sums[j] = stayed
            # Column j of P has entries in the rows that row j has them in.
            for p in range(starts[j], starts[j + 1]):
                row = np.int64(columns[p])
                low, high = starts[row], starts[row + 1] - 1
                while low < high:
                    middle = (low + high) // 2
                    low, high = (middle + 1, high) if columns[middle] < j else (low, middle)
                term[row, j - left] += moved * moves[low]
                sums[j] += moved * moves[low]
        for at in range(0, (right - top) * PANEL, LANES):
            store(kept, at, load(term, top * PANEL + at))
        for t in range(len(squares)):
            before, after = panels[t % 2], panels[1 - t % 2]
            squares[t] += _advance(
                starts, columns, moves, before, after, kept[: right - top], top, sums[left:]
            )
        for i in range(top, right):
            for j in range(max(i, left), min(i + reach + 1, right)):
                pixels[np.uint64(diagonal[i] + j - i)] = kept[i - top, np.uint64(j - left)]


@kernel
def _advance(
    starts: np.ndarray,
    columns: np.ndarray,
    moves: np.ndarray,
    before: np.ndarray,
    after: np.ndarray,
    kept: np.ndarray,
    top: int,
    sums: np.ndarray,
) -> float:
    """One step of a panel. Adds the rows from `top` on to `kept` and all rows to `sums`.

    Returns the new term's sum of squares.
    """
    squares = 0.0
    for i in range(len(starts) - 1):
        a = b = c = d = spread(_FLOOR)
        for p in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            move, row = spread(moves[p]), np.int64(columns[p]) * PANEL
            a = add_product(a, move, load(before, row))
            b = add_product(b, move, load(before, row + LANES))
            c = add_product(c, move, load(before, row + 2 * LANES))
            d = add_product(d, move, load(before, row + 3 * LANES))
        square, at = spread(_FLOOR), 0
        for raised in (a, b, c, d):
            lanes = plus(raised, spread(-_FLOOR))
            store(after, i * PANEL + at, lanes)
            store(sums, at, plus(load(sums, at), lanes))
            if top <= i < top + len(kept):
                where = (i - top) * PANEL + at
                store(kept, where, plus(load(kept, where), lanes))
            square, at = add_product(square, lanes, lanes), at + LANES
        squares += lane_sum(square)
    return squares


@kernel
def _rescale(
    pixels: np.ndarray, reach: int, u: np.ndarray, v: np.ndarray, x: np.ndarray, y: np.ndarray
) -> None:
    """Multiply pixel (i, j) by u[i] v[j] + x[i] y[j]."""
    at = 0
    for i in range(len(u)):
        length, ui, xi = min(reach + 1, len(u) - i), u[i], x[i]
        for k in range(length):
            j = np.uint64(i + k)
            pixels[np.uint64(at + k)] *= ui * v[j] + xi * y[j]
        at += length
