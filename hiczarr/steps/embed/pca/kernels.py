"""Kernel PCA over the store. Plain PCA is that of the linear kernel.

With landmarks, a cell's features are its Nyström features: its kernel with the landmarks, whitened
by their kernel with each other. The streamed solver finds the principal axes of all the fitted
cells' features, from a scatter matrix that it sums block by block.
"""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from hiczarr.execution.job import Job
from hiczarr.schema.embed import EmbedParameters
from hiczarr.steps.embed.kernel_pca import Components, Kernel, kernel_components, nystrom_components
from hiczarr.steps.embed.pca.basis import Basis, Solution, checked, width
from hiczarr.steps.embed.pca.features import Features
from hiczarr.steps.embed.pca.gram import Known, block_bytes, cross_gram, row_blocks
from hiczarr.steps.embed.planning import require_cells
from hiczarr.store.reader import RunData


@dataclass(frozen=True, eq=False)
class _Projection:
    """From a cell's products with the basis cells to its scores, under one fit or several."""

    kernel: Kernel
    norms: np.ndarray
    coefficients: np.ndarray
    offset: np.ndarray

    def __call__(self, gram: np.ndarray, norms: np.ndarray) -> np.ndarray:
        scores = self.kernel(gram, norms, self.norms) @ self.coefficients - self.offset
        return scores.astype(np.float32)


@dataclass(frozen=True, eq=False)
class _Request:
    """One fit to the basis cells that are `inside`."""

    inside: np.ndarray
    count: int
    scatter: np.ndarray | None = None
    """Of the other fitted cells' centred kernels with those, and a last feature that is 1."""


def kernel_of(parameters: EmbedParameters, features: Features) -> Kernel:
    gamma = parameters.gamma or 1 / max(1, sum(map(features.count, features.bands)))
    constants = parameters.model_dump(include={"coef0", "degree"}, exclude_none=True)
    return Kernel(parameters.kernel or "linear", gamma, **constants)


def solve(
    job: Job,
    parameters: EmbedParameters,
    basis: Basis,
    known: Known,
    gram: np.ndarray,
    trainings: Sequence[np.ndarray],
) -> list[Solution]:
    """Fit each set of rows on the basis cells that are in it, whose products are `gram`."""
    kernel, count = kernel_of(parameters, basis.features), parameters.wanted
    insides = [np.isin(basis.rows, training) for training in trainings]
    require_cells(min(inside.sum() for inside in insides), "of the landmarks is outside a fold")
    requests = []
    for inside, training in zip(insides, trainings, strict=True):
        others = np.setdiff1d(training, basis.rows)
        if parameters.solver == "streamed" and len(others):
            scatter = _scatter(job, basis, known, kernel, gram, inside, others)
            requests.append(_Request(inside, count, scatter))
        else:
            requests.append(_Request(inside, width(count, inside.sum(), len(training))))
    task = partial(_fit, kernel, job.device, gram)
    memory = (12 if parameters.solver == "streamed" else 6) * gram.nbytes
    fits = job.map(task, requests, label="Finding components", memory=memory)

    # All fits project a cell at once. A held-out basis cell's coefficients are zero.
    ends = np.cumsum([0, *(len(found.offset) for found in fits)])
    coefficients = np.zeros((len(basis), ends[-1]))
    for i, found in enumerate(fits):
        coefficients[insides[i], ends[i] : ends[i + 1]] = found.coefficients
    offset, norms = np.concatenate([found.offset for found in fits]), gram.diagonal().astype(float)
    projection, held = _Projection(kernel, norms, coefficients, offset), ~np.all(insides, axis=0)
    scores = np.empty((len(basis.features), ends[-1]), np.float32)
    scores[basis.rows[held]] = projection(gram[held], norms[held])
    _transform_rows(job, basis, known, projection, basis.others, scores)
    parts = zip(fits, insides, np.split(scores, ends[1:-1], axis=1), trainings, strict=True)
    return [
        Solution.of(found, basis.rows[inside], columns, training, count).last(parameters)
        for found, inside, columns, training in parts
    ]


def transform_stored(
    job: Job, parameters: EmbedParameters, basis: Basis, run: RunData, offset: np.ndarray
) -> np.ndarray:
    coefficients = checked(run, "coefficients", len(basis), len(offset))
    kernel, cells = kernel_of(parameters, basis.features), len(basis.features)
    projection = _Projection(kernel, checked(run, "norms", len(basis)), coefficients, offset)
    scores = np.empty((cells, len(offset)), np.float32)
    _transform_rows(job, basis, Known(), projection, np.arange(cells), scores)
    return scores


def _within(kernel: Kernel, gram: np.ndarray, inside: np.ndarray) -> np.ndarray:
    gram = gram if inside.all() else gram[inside].compress(inside, axis=1)
    norms = gram.diagonal().astype(np.float64)
    with np.errstate(over="ignore"):
        return kernel(gram, norms, norms)


def _fit(kernel: Kernel, device: str, gram: np.ndarray, request: _Request) -> Components:
    values = _within(kernel, gram, request.inside)
    if request.scatter is None:
        return kernel_components(values, request.count, device)
    return nystrom_components(values, request.scatter, request.count, device)


def _scatter(
    job: Job,
    basis: Basis,
    known: Known,
    kernel: Kernel,
    gram: np.ndarray,
    inside: np.ndarray,
    rows: np.ndarray,
) -> np.ndarray:
    means, norms = _within(kernel, gram, inside).mean(axis=0), gram.diagonal()[inside].astype(float)
    task = partial(_scatter_block, basis, known, kernel, inside, norms, means)
    memory = block_bytes(basis) + 6 * gram.nbytes
    return job.reduce(task, operator.add, row_blocks(basis, rows), label="Fitting", memory=memory)


def _scatter_block(
    basis: Basis,
    known: Known,
    kernel: Kernel,
    inside: np.ndarray,
    basis_norms: np.ndarray,
    means: np.ndarray,
    rows: np.ndarray,
) -> np.ndarray:
    gram, norms = cross_gram(basis, known, rows)
    centred = np.ones((len(rows), len(means) + 1), np.float32)
    with np.errstate(over="ignore", invalid="ignore"):  # `_fit` refuses such a kernel.
        values = kernel(gram.compress(inside, axis=1), norms, basis_norms) - means
        centred[:, :-1] = values - values.mean(axis=1, keepdims=True)
        return centred.T @ centred


def _transform_rows(
    job: Job, basis: Basis, known: Known, projection: _Projection, rows: np.ndarray, out: np.ndarray
) -> None:
    task, blocks = partial(_transform, basis, known, projection), row_blocks(basis, rows)
    found = job.map(task, blocks, label="Scoring cells", memory=block_bytes(basis))
    for block, scores in zip(blocks, found, strict=True):
        out[block] = scores


def _transform(basis: Basis, known: Known, projection: _Projection, rows: np.ndarray) -> np.ndarray:
    return projection(*cross_gram(basis, known, rows))
