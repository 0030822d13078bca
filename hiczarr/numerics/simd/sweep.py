"""The inverse of symmetric definite matrices, by Goodnight's sweep operator in blocks.

Sweeping every pivot of B leaves -inverse(B) in its place. It costs the n**3 operations of a
Cholesky inverse, but nearly all of them in one product of fixed shape, which suits matrices of a
few hundred rows, where LAPACK spends most of its time between products.
"""

import numpy as np

from hiczarr.numerics.jit import kernel
from hiczarr.numerics.simd.lanes import (
    LANES,
    add_product,
    add_scaled,
    aligned_empty,
    load,
    load_pair,
    spread,
    store,
    store_pair,
    times,
)

_TILE = 4
"""Rows updated at once: enough sums in flight to hide the latency of a multiply-add."""
_UNIT = np.eye(LANES, dtype=np.float32)


def sweep(matrices: np.ndarray, size: int) -> None:
    """Replace the upper triangle of each matrix in a stack by that of minus its inverse.

    Both sides of the stack are whole lanes long. Past `size`, it holds zeros. Its
    blocks on the diagonal are finite, and those below are not read.
    """
    width = matrices.shape[2]
    strip, solved = aligned_empty(2, LANES, width)
    _sweep(matrices, size, strip, solved, aligned_empty(LANES, LANES), _UNIT)


@kernel
def _sweep(
    matrices: np.ndarray,
    size: int,
    strip: np.ndarray,
    solved: np.ndarray,
    pivots: np.ndarray,
    unit: np.ndarray,
) -> None:
    """With K a block of rows, C = B[K] and P = inverse(B[K, K]), a sweep of K is:

    B -= C.T @ P @ C outside K; then B[K] = P @ C, its mirror likewise, and B[K, K] = -P.
    """
    width = matrices.shape[2]
    for m in range(len(matrices)):
        matrix = matrices[m]
        for k in range(0, size, LANES):
            depth = min(LANES, size - k)
            for i in range(k):
                for t in range(LANES):
                    strip[t, np.uint64(i)] = matrix[np.uint64(i), np.uint64(k + t)]
                store(matrix, i * width + k, spread(0))
            for t in range(LANES):
                for j in range(k + LANES, size, LANES):
                    store(strip, t * width + j, load(matrix, (k + t) * width + j))
                for u in range(t, LANES):
                    pivots[t, u] = pivots[u, t] = -matrix[k + t, k + u]
                # With this block of C set to -I, the general update also yields the mirror.
                store(strip, t * width + k, times(spread(-1), load(unit, t * LANES)))
                for j in range(0, size, LANES):
                    store(solved, t * width + j, spread(0))
            _invert(pivots, depth, unit)
            for i in range(0, LANES, _TILE):
                _add_products(solved, pivots, strip, i, 0, size, depth)
            for i in range(0, size, _TILE):
                if not k <= i < k + LANES:
                    _add_products(matrix, strip, solved, i, i - i % LANES, size, depth)
            for t in range(depth):
                for j in range(k, size, LANES):
                    row = times(spread(-1), load(solved, t * width + j))
                    store(matrix, (k + t) * width + j, row)


@kernel
def _invert(block: np.ndarray, depth: int, unit: np.ndarray) -> None:
    """Gauss-Jordan elimination in place, a row at a time."""
    for k in range(depth):
        one = load(unit, k * LANES)
        others = add_product(spread(1), spread(-1), one)
        row = times(add_product(one, load(block, k * LANES), others), spread(1 / block[k, k]))
        for i in range(depth):
            rest = times(load(block, i * LANES), others)
            store(block, i * LANES, add_product(rest, spread(-block[i, k]), row))
        store(block, k * LANES, row)


@kernel
def _add_products(
    out: np.ndarray, left: np.ndarray, right: np.ndarray, i: int, start: int, stop: int, depth: int
) -> None:
    """out[i : i + 4, start:stop] += left[:depth, i : i + 4].T @ right[:depth, start:stop]"""
    width = out.shape[1]
    i0, i1, i2, i3 = np.uint64(i), np.uint64(i + 1), np.uint64(i + 2), np.uint64(i + 3)
    odd = (stop - start + LANES - 1) // LANES % 2
    if odd:
        at = i * width + start
        a, b = load(out, at), load(out, at + width)
        c, d = load(out, at + 2 * width), load(out, at + 3 * width)
        for t in range(depth):
            row = load(right, t * width + start)
            a = add_product(a, spread(left[t, i0]), row)
            b = add_product(b, spread(left[t, i1]), row)
            c = add_product(c, spread(left[t, i2]), row)
            d = add_product(d, spread(left[t, i3]), row)
        store(out, at, a)
        store(out, at + width, b)
        store(out, at + 2 * width, c)
        store(out, at + 3 * width, d)
    for j in range(start + odd * LANES, stop, 2 * LANES):
        at = i * width + j
        e, f = load_pair(out, at), load_pair(out, at + width)
        g, h = load_pair(out, at + 2 * width), load_pair(out, at + 3 * width)
        for t in range(depth):
            pair = load_pair(right, t * width + j)
            e, f = add_scaled(e, left[t, i0], pair), add_scaled(f, left[t, i1], pair)
            g, h = add_scaled(g, left[t, i2], pair), add_scaled(h, left[t, i3], pair)
        for number, sums in enumerate((e, f, g, h)):
            store_pair(out, at + number * width, sums)
