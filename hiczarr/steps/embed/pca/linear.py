"""Projecting cells whose scores are a sum over chromosomes."""

import operator
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np

from hiczarr.dataset.rows import in_blocks
from hiczarr.execution.job import Job
from hiczarr.steps.embed.pca.basis import Basis, checked, group, write_evenly
from hiczarr.steps.embed.pca.features import Block
from hiczarr.store.draft import Draft
from hiczarr.store.reader import RunData

_SMALL_WEIGHTS = 2**28
_TASK_CELLS = 4096
_LABEL = "Scoring cells"


@dataclass(frozen=True, eq=False)
class _Term:
    """One chromosome's part of the scores: weights on its features, or on some cells' products."""

    weights: np.ndarray
    cells: Block | None = None

    def __call__(self, block: Block) -> np.ndarray:
        if self.cells is None:
            return block.times(self.weights)
        gram = np.zeros((len(block), len(self.cells)), np.float32)
        block.add_gram(self.cells, gram)
        return gram @ self.weights


def has_weights(basis: Basis, components: int) -> bool:
    """At fine resolution, weights on the features would be far larger than the cells are."""
    features = basis.features
    weights = 4 * components * sum(band.features for band in features.bands.values())
    return weights <= max(
        _SMALL_WEIGHTS, len(basis) * sum(map(features.cell_bytes, features.bands))
    )


def write_terms(job: Job, draft: Draft, basis: Basis, coefficients: np.ndarray) -> None:
    """`coefficients` is chromosomes x basis cells x components."""
    components = coefficients.shape[2]
    if not has_weights(basis, components):
        basis = basis.keep(job, draft)
    task, items = partial(_write, basis), _by_chromosome(basis, coefficients)
    job.fill(
        draft, task, items, label="Weighing features", memory=_task_bytes(basis, components, 0)
    )


def transform_fitted(
    job: Job, basis: Basis, coefficients: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """These rows' scores, before the offset."""
    if not len(rows):
        return np.zeros((0, coefficients.shape[2]))
    task, items = partial(_transform_fitted, basis, rows), _by_chromosome(basis, coefficients)
    memory = _task_bytes(basis, coefficients.shape[2], len(rows))
    return job.reduce(task, operator.add, items, label=_LABEL, memory=memory)


def transform_stored(job: Job, basis: Basis, run: RunData, components: int) -> np.ndarray:
    """Every cell's scores, before the offset, by the terms that a run keeps."""
    scores = np.zeros((len(basis.features), components))
    blocks = in_blocks(np.arange(len(scores)), _TASK_CELLS)
    items = list(product(blocks, basis.features.by_size))
    task, memory = (
        partial(_transform_stored, basis, run, components),
        _task_bytes(basis, components, len(blocks[0])),
    )
    for (rows, _), term in zip(
        items, job.stream(task, items, label=_LABEL, memory=memory), strict=True
    ):
        scores[rows] += term
    return scores


def _by_chromosome(basis: Basis, coefficients: np.ndarray) -> list[tuple[str, np.ndarray]]:
    each = dict(zip(basis.features.bands, coefficients, strict=True))
    return [(name, each[name]) for name in basis.features.by_size]


def _task_bytes(basis: Basis, components: int, projected: int) -> int:
    features = basis.features
    weights = features.bands[features.largest].features * has_weights(basis, components)
    block = min(projected, features.block_cells(len(basis)))
    reading = features.read_bytes(len(basis) + block) + 12 * block * len(basis)
    return reading + components * (8 * weights + 40 * projected)


def _write(basis: Basis, part: Draft, item: tuple[str, np.ndarray]) -> None:
    name, coefficients = item
    key = group(basis.features, name)
    if has_weights(basis, coefficients.shape[1]):
        write_evenly(part, f"{key}/weights", basis.read(name).combined(coefficients))
    else:
        part.write_array(f"{key}/coefficients", coefficients)


def _transform_fitted(basis: Basis, rows: np.ndarray, item: tuple[str, np.ndarray]) -> np.ndarray:
    (name, coefficients), cells = item, basis.read(item[0])
    if has_weights(basis, coefficients.shape[1]):
        return _apply(basis, name, _Term(cells.combined(coefficients)), rows)
    return _apply(basis, name, _Term(coefficients, cells), rows)


def _transform_stored(
    basis: Basis, run: RunData, components: int, item: tuple[np.ndarray, str]
) -> np.ndarray:
    (rows, name), features = item, basis.features
    key = group(features, name)
    if basis.kept is None:
        term = _Term(checked(run, f"{key}/weights", features.bands[name].features, components))
    else:
        term = _Term(checked(run, f"{key}/coefficients", len(basis), components), basis.read(name))
    return _apply(basis, name, term, rows)


def _apply(basis: Basis, name: str, term: _Term, rows: np.ndarray) -> np.ndarray:
    blocks = basis.features.blocks(len(rows), len(basis))
    return np.concatenate([term(basis.read_like(name, rows[block])) for block in blocks])
