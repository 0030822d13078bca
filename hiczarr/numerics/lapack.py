"""LAPACK's float32 eigensolver, called so that other threads run meanwhile.

NumPy's widens float32 to float64, which takes twice as long, and SciPy's holds the GIL.
"""

import ctypes

import numpy as np
from numba.extending import get_cython_function_address
from scipy.linalg import cython_lapack

_ssyevd = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 11)(
    get_cython_function_address(cython_lapack.__name__, "ssyevd")
)
_MAX_ORDER = 32_000
"""Past this, the size of the workspace overflows LAPACK's integers."""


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
