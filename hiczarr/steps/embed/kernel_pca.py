"""Principal components from the inner products between cells."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from hiczarr.errors import InputError
from hiczarr.execution.job import Job
from hiczarr.numerics.eigen import DENSE_ORDER, leading
from hiczarr.schema.embed import KernelName

SPARE = 3
"""Landmarks give this many times the components asked for, for all the cells to choose from."""
_NULL = 1e-7
"""An eigenvalue below this share of the first is rounding."""
_RIDGE = 2e-6
"""As a share of the trace. Whitening weaker axes would amplify rounding."""
_TILE = 128


@dataclass(frozen=True)
class Kernel:
    """scikit-learn's kernels, as functions of inner products."""

    name: KernelName = "linear"
    gamma: float = 1.0
    coef0: float = 1.0
    degree: int = 3

    def __call__(self, gram: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """In float64. `left` and `right` are the squared lengths of each side's cells."""
        values = gram.astype(np.float64)
        if self.name == "cosine":
            values /= np.sqrt(np.where(left > 0, left, 1))[:, None]
            values /= np.sqrt(np.where(right > 0, right, 1))
        elif self.name == "rbf":
            values *= 2
            values -= left[:, None]
            values -= right
            values *= self.gamma
            np.exp(np.minimum(values, 0, out=values), out=values)
        elif self.name != "linear":
            values *= self.gamma
            values += self.coef0
            if self.name == "sigmoid":
                np.tanh(values, out=values)
            else:
                values **= self.degree
        return values


@dataclass(frozen=True, eq=False)
class Components:
    """A fit to some cells. Another's scores are `its kernel with them @ coefficients - offset`."""

    scores: np.ndarray
    self_term: np.ndarray
    """The part of each fitted cell's scores that comes from its kernel with itself.

    With far more features than cells this part is large, and a new cell has none: its scores are
    nearer zero. Without it, a fitted cell looks as it would have if it had been new.
    """
    coefficients: np.ndarray
    offset: np.ndarray


def mirror(lower: np.ndarray) -> np.ndarray:
    """Copy the lower triangle over the upper, in place."""
    for start in range(0, len(lower), _TILE):
        rows, after = slice(start, start + _TILE), slice(start + _TILE, None)
        lower[rows, rows] = np.tril(lower[rows, rows]) + np.tril(lower[rows, rows], -1).T
        lower[rows, after] = lower[after, rows].T
    return lower


def centre(kernel: np.ndarray) -> np.ndarray:
    """Move the cells' mean to the origin, in place. Gives the columns' means from before."""
    means = kernel.mean(axis=1, dtype=np.float64)
    half = (means - means.mean() / 2).astype(kernel.dtype)
    kernel -= half
    kernel -= half[:, None]
    return means


def working_precision(matrix: np.ndarray) -> np.ndarray:
    """float64 where a matrix is solved in full, and float32 where speed counts."""
    return matrix.astype(np.float64 if len(matrix) <= DENSE_ORDER else np.float32, copy=False)


def principal_axes(
    centred: np.ndarray, count: int, device: str = "cpu", floor: float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """Up to `count` eigenvalues above `floor` and rounding, and their eigenvectors.

    As in scikit-learn, each eigenvector's largest entry is positive.
    """
    values, vectors = leading(working_precision(centred), count, device=device)
    kept = values > max(_NULL * values[0], floor)
    if not kept.any():
        raise InputError(
            "The cells to fit all look alike to this embedding, so it has no components. Check "
            "that they have contacts off the diagonal, or choose another --kernel or --gamma."
        )
    values, vectors = values[kept].astype(np.float64), vectors[:, kept].astype(np.float64)
    largest = vectors[np.abs(vectors).argmax(axis=0), np.arange(len(values))]
    return values, vectors * np.sign(largest)


def kernel_components(kernel: np.ndarray, count: int, device: str = "cpu") -> Components:
    """Kernel PCA. The float64 kernel is overwritten."""
    size = np.abs(kernel.diagonal()).sum()
    if not size < 1e30:
        raise InputError("This kernel's values are too large. Give a smaller --gamma or --degree.")
    means = centre(kernel)
    values, vectors = principal_axes(kernel, count, device, floor=1e-13 * size)
    coefficients = dual(vectors / np.sqrt(values))
    self_term = kernel.diagonal()[:, None] * coefficients
    return Components(vectors * np.sqrt(values), self_term, coefficients, means @ coefficients)


def nystrom_components(
    kernel: np.ndarray, scatter: np.ndarray, count: int, device: str = "cpu"
) -> Components:
    """PCA of the Nyström features of some landmarks, whose kernel this is, and of other cells.

    `scatter` is that of the others' centred kernels with the landmarks, and a last feature of 1.
    A kernel that is not positive definite has no such features. Then the landmarks' leading
    components stand in for them.
    """
    centred = kernel.copy()
    with np.errstate(invalid="ignore", over="ignore"):
        means = centre(centred)
        rows, size = centred.astype(np.float32), float(centred.trace())
    try:
        # The constant fills the one direction that centring empties, and the ridge any other.
        ridge = np.diag(np.full(len(rows), _RIDGE * size, np.float32))
        factor = cholesky(rows + np.float32(size / len(rows)) + ridge, lower=True)
        np.asarray_chkfinite(scatter)
    except ValueError:
        return kernel_components(kernel, SPARE * count, device)
    np.fill_diagonal(rows, 0)
    rows -= rows.mean(axis=1, keepdims=True)
    total = scatter[-1, :-1] + rows.sum(axis=0)
    covariance = scatter[:-1, :-1] + rows.T @ rows
    covariance -= np.outer(total, total / (scatter[-1, -1] + len(rows)))
    whiten = partial(solve_triangular, factor, lower=True)
    _, axes = principal_axes(whiten(whiten(covariance).T), count, device)
    coefficients = dual(whiten(axes, trans="T"))
    self_term = centred.diagonal()[:, None] * coefficients
    return Components(centred @ coefficients, self_term, coefficients, means @ coefficients)


def solve_kernel(job: Job, kernel: np.ndarray, count: int) -> Components:
    """`kernel_components` on a worker."""
    solve = partial(_widened_components, kernel, count, job.device)
    return job.call(solve, label="Finding components", memory=24 * len(kernel) ** 2)


def _widened_components(kernel: np.ndarray, count: int, device: str) -> Components:
    return kernel_components(kernel.astype(np.float64), count, device)


def dual(coefficients: np.ndarray) -> np.ndarray:
    """Coefficients that sum to zero, so that a new cell's kernel needs no centring of its own."""
    return coefficients - coefficients.mean(axis=0, dtype=np.float64)


def principal_rotation(scores: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Plain PCA of a tall table: its mean, and the axes that `scores - mean` is multiplied by."""
    mean = scores.mean(axis=0, dtype=np.float64)
    centred = scores - mean
    return mean, principal_axes(centred.T @ centred, count)[1]
