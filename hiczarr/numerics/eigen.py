"""The largest eigenvalues of a symmetric matrix, and their eigenvectors.

Large matrices get a Krylov method, block Lanczos. For a chromosome's first stage of `pca`, SciPy's
`eigh` takes 2.5 times as long and `eigsh` 9 times, which would double the command's time.
In a full solve NumPy widens float32 to float64 and SciPy holds the GIL, so LAPACK is called here.
"""

import ctypes
import math

import numpy as np
from numba.extending import get_cython_function_address
from scipy.linalg import cython_lapack

from hiczarr.numerics import device as devices

EXACT = 1e-6
"""A tolerance at which only rounding is left."""
DENSE_ORDER = 512
"""Up to here a matrix is solved in full, in float64."""
_MAX_ORDER = 32_000
"""Past this, the size of the workspace overflows LAPACK's integers."""


def leading(
    matrix: np.ndarray, count: int, tolerance: float = EXACT, device: str = "cpu"
) -> tuple[np.ndarray, np.ndarray]:
    """The `count` largest eigenvalues, largest first, and their eigenvectors as columns.

    The root mean square of the pairs' residuals is at most `tolerance` times the last value.
    """
    found = None
    if len(matrix) <= DENSE_ORDER:
        matrix = matrix.astype(np.float64)
    elif device == "cpu":  # A GPU solves in full sooner than it could be sent each step.
        found = _lanczos(matrix, count, tolerance)
    values, vectors = found or _eigh(matrix, device)
    return values[: -count - 1 : -1], np.ascontiguousarray(vectors[:, : -count - 1 : -1])


def _eigh(matrix: np.ndarray, device: str = "cpu") -> tuple[np.ndarray, np.ndarray]:
    if device == "cpu" and matrix.dtype == np.float32 and len(matrix) > DENSE_ORDER:
        return eigh32(matrix)
    return devices.eigh(matrix, device)


def _lanczos(
    matrix: np.ndarray, count: int, tolerance: float
) -> tuple[np.ndarray, np.ndarray] | None:
    """Block Lanczos, whose work is all matrix products. None where a full solve is no slower."""
    n, block = len(matrix), 32 if count > 256 else 16
    # A test for convergence costs as much as many steps, so the first comes when it should pass.
    depth = 1.2 - 0.2 * math.log(min(tolerance, 1))
    test_at, limit = max(depth * count, 20 * block), int(0.7 * n)
    if test_at > limit:
        return None
    basis = np.empty((limit + 2 * block, n), matrix.dtype)
    projected = np.zeros((limit + 2 * block,) * 2, matrix.dtype)
    start = np.random.default_rng(0).standard_normal((block, n)).astype(matrix.dtype)
    basis[:block], _ = _orthonormal(_orthonormal(start @ matrix)[0])
    for size in range(block, limit + block, block):
        newest, recent = slice(size - block, size), slice(max(0, size - 2 * block), size)
        step = basis[newest] @ matrix
        projected[newest, recent] = step @ basis[recent].T
        step -= projected[newest, recent] @ basis[recent]
        if size >= test_at:
            values, vectors = _eigh(projected[:size, :size])
            values, vectors = values[-count:], vectors[:, -count:]
            residual = np.linalg.norm(vectors[newest].T @ step) / math.sqrt(count)
            if residual <= tolerance * max(values[0], EXACT * values[-1]):
                return values, basis[:size].T @ vectors
            test_at = 1.2 * size
        step, _ = _orthonormal(step)
        step -= (step @ basis[:size].T) @ basis[:size]
        basis[size : size + block], least = _orthonormal(step)
        if least < 1e-3:  # The matrix has little rank, and no new direction was left.
            break
    return None


def _orthonormal(rows: np.ndarray) -> tuple[np.ndarray, float]:
    """Orthonormal rows with the same span, and the least squared length in that span before."""
    wide = rows.astype(np.float64)
    lengths, axes = np.linalg.eigh(wide @ wide.T)
    floor = max(1e-14 * lengths[-1], np.finfo(np.float64).tiny)
    unit = (axes / np.sqrt(np.maximum(lengths, floor))).T @ wide
    return unit.astype(rows.dtype), lengths[0]


_ssyevd = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 11)(
    get_cython_function_address(cython_lapack.__name__, "ssyevd")
)


def eigh32(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `numpy.linalg.eigh`: only the lower triangle is read."""
    n = len(matrix)
    if n > _MAX_ORDER:
        return np.linalg.eigh(matrix)
    vectors, values = np.array(matrix, np.float32, order="C"), np.empty(n, np.float32)
    work, integers = np.empty(1 + 70 * n + 2 * n * n, np.float32), np.empty(3 + 5 * n, np.intc)
    order, room, integer_room, status = np.array([[n], [work.size], [integers.size], [0]], np.intc)
    with_vectors, triangle = np.frombuffer(b"VU", "S1").reshape(2, 1)  # Fortran sees the transpose.
    problem = (with_vectors, triangle, order, vectors, order, values)
    workspace = (work, room, integers, integer_room)
    _ssyevd(*(argument.ctypes.data for argument in (*problem, *workspace, status)))
    if status[0]:
        raise np.linalg.LinAlgError(f"ssyevd gave up, with status {status[0]}")
    return values, vectors.T
