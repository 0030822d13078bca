"""Kernel PCA over the store. Plain PCA is that of the linear kernel."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from hiczarr.execution.job import Job
from hiczarr.schema.embed import EmbedParameters
from hiczarr.steps.embed.kernel_pca import Components, Kernel, kernel_components
from hiczarr.steps.embed.pca import gram as grams
from hiczarr.steps.embed.pca.basis import Basis, Solution, checked, width
from hiczarr.steps.embed.pca.features import Features
from hiczarr.steps.embed.pca.gram import Known
from hiczarr.steps.embed.planning import require_cells
from hiczarr.store.draft import Draft
from hiczarr.store.reader import RunData

_LABEL = "Placing cells"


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


def kernel_of(parameters: EmbedParameters, features: Features) -> Kernel:
    gamma = parameters.gamma or 1 / max(1, sum(map(features.count, features.bands)))
    constants = parameters.model_dump(include={"coef0", "degree"}, exclude_none=True)
    return Kernel(parameters.kernel or "linear", gamma, **constants)


def solve(
    job: Job,
    parameters: EmbedParameters,
    basis: Basis,
    training: np.ndarray,
    draft: Draft,
    keep_cells: bool,
) -> Solution:
    """Fit, and keep the inner products for folds and for when cells are added."""
    features = basis.features
    cell_bytes = sum(map(features.cell_bytes, features.bands))
    job.require(
        memory=52 * len(basis) ** 2,
        disk=len(basis) * (4 * len(features) + cell_bytes),
        remedy="Fit fewer cells at once, with --solver landmark and --landmarks.",
    )
    known = Known.find(job.store, features)
    gram = grams.basis_gram(job, basis, known, draft if keep_cells else None)
    grams.declare(draft, basis, gram)
    basis = replace(basis, kept=draft.reader()) if keep_cells and len(basis.others) else basis

    norms, kernel = np.empty(len(features)), kernel_of(parameters, features)
    norms[basis.rows] = gram.diagonal()
    count = width(parameters.components, len(basis), len(training))
    found = _components(kernel, gram, count, job.device)
    del gram
    projection = _Projection(kernel, norms[basis.rows], found.coefficients, found.offset)
    task, blocks = (
        partial(_keep_and_transform, basis, known, projection),
        _blocks(basis, basis.others),
    )
    scores = np.empty((len(features), len(found.offset)), np.float32)
    placed = job.fill(draft, task, blocks, label=_LABEL, memory=_task_bytes(basis))
    for (_, rows), (own_scores, own_norms) in zip(blocks, placed, strict=True):
        scores[rows], norms[rows] = own_scores, own_norms
    draft.write_array(grams.NORMS, norms)
    draft.write_array("norms", projection.norms)
    return Solution.of(found, basis.rows, scores, training, parameters.components)


def solve_again(
    job: Job,
    parameters: EmbedParameters,
    basis: Basis,
    known: Known,
    trainings: Sequence[np.ndarray],
) -> list[np.ndarray]:
    """Each set of rows is fitted on the basis cells that are in it, from the same products."""
    gram, kernel = grams.basis_gram(job, basis, known), kernel_of(parameters, basis.features)
    insides = [np.isin(basis.rows, training) for training in trainings]
    require_cells(min(inside.sum() for inside in insides), "of the landmarks is outside a fold")
    items = [
        (inside, width(parameters.components, inside.sum(), len(training)))
        for inside, training in zip(insides, trainings, strict=True)
    ]
    task = partial(_fit_within, kernel, job.device, gram)
    fits = job.map(task, items, label="Refitting the embedding", memory=6 * gram.nbytes)

    # All fits place a cell at once. A held-out basis cell's coefficients are zero.
    ends = np.cumsum([0, *(len(found.offset) for found in fits)])
    coefficients = np.zeros((len(basis), ends[-1]))
    for i, found in enumerate(fits):
        coefficients[insides[i], ends[i] : ends[i + 1]] = found.coefficients
    offset, norms = np.concatenate([found.offset for found in fits]), gram.diagonal().astype(float)
    projection = _Projection(kernel, norms, coefficients, offset)
    scores = np.empty((len(basis.features), ends[-1]), np.float32)
    scores[basis.rows] = projection(gram, norms)
    _transform_rows(job, basis, known, projection, basis.others, scores)
    return [
        Solution.of(found, basis.rows[inside], own, training, parameters.components).fit.as_if_new
        for found, inside, own, training in zip(
            fits, insides, np.split(scores, ends[1:-1], axis=1), trainings, strict=True
        )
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


def _components(kernel: Kernel, gram: np.ndarray, count: int, device: str) -> Components:
    norms = gram.diagonal().astype(np.float64)
    with np.errstate(over="ignore"):
        return kernel_components(kernel(gram, norms, norms), count, device)


def _fit_within(
    kernel: Kernel, device: str, gram: np.ndarray, item: tuple[np.ndarray, int]
) -> Components:
    inside, count = item
    return _components(kernel, gram[inside].compress(inside, axis=1), count, device)


def _blocks(basis: Basis, rows: np.ndarray) -> list[tuple[slice, np.ndarray]]:
    return [(block, rows[block]) for block in basis.features.blocks(len(rows), len(basis))]


def _task_bytes(basis: Basis) -> int:
    block = min(len(basis.features), basis.features.block_cells(len(basis)))
    return basis.features.read_bytes(len(basis) + block) + 24 * block * len(basis)


def _transform_rows(
    job: Job, basis: Basis, known: Known, projection: _Projection, rows: np.ndarray, out: np.ndarray
) -> None:
    task, blocks = (
        partial(_transform, basis, known, projection),
        [b for _, b in _blocks(basis, rows)],
    )
    placed = job.stream(task, blocks, label=_LABEL, memory=_task_bytes(basis))
    for block, scores in zip(blocks, placed, strict=True):
        out[block] = scores


def _transform(basis: Basis, known: Known, projection: _Projection, rows: np.ndarray) -> np.ndarray:
    return projection(*grams.cross_gram(basis, known, rows))


def _keep_and_transform(
    basis: Basis, known: Known, projection: _Projection, part: Draft, item: tuple[slice, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    block, rows = item
    gram, norms = grams.cross_gram(basis, known, rows)
    part.write_rows(grams.OTHERS, block.start, gram)
    return projection(gram, norms), norms
