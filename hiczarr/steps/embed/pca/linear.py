"""Placing cells where their scores are a sum over chromosomes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from hiczarr.execution.job import Job
from hiczarr.steps.embed.pca.basis import Basis, checked, group, write_evenly
from hiczarr.steps.embed.pca.features import Block
from hiczarr.store.draft import Draft
from hiczarr.store.reader import RunData

_SMALL_WEIGHTS = 2**28
_LABEL = "Placing cells"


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
    job.fill(
        draft,
        partial(_write, basis),
        _dealt(basis, coefficients),
        label="Weighing features",
        memory=_task_bytes(basis, coefficients.shape[2], 0),
    )


def transform_fitted(
    job: Job, basis: Basis, coefficients: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """These rows' scores, before the offset."""
    components = coefficients.shape[2]
    task, memory = (
        partial(_transform_fitted, basis, rows),
        _task_bytes(basis, components, len(rows)),
    )
    items = _dealt(basis, coefficients) if len(rows) else []
    parts = job.stream(task, items, label=_LABEL, memory=memory)
    return sum(parts, np.zeros((len(rows), components)))


def transform_stored(job: Job, basis: Basis, run: RunData, components: int) -> np.ndarray:
    """Every cell's scores, before the offset, by the terms that a run keeps."""
    cells = len(basis.features)
    task = partial(_transform_stored, basis, run, components)
    memory = _task_bytes(basis, components, cells)
    parts = job.stream(task, basis.features.groups, label=_LABEL, memory=memory)
    return sum(parts, np.zeros((cells, components)))


def _dealt(basis: Basis, coefficients: np.ndarray) -> list[dict[str, np.ndarray]]:
    each = dict(zip(basis.features.bands, coefficients, strict=True))
    return [{name: each[name] for name in names} for names in basis.features.groups]


def _task_bytes(basis: Basis, components: int, placed: int) -> int:
    features = basis.features
    weights = features.bands[features.largest].features * has_weights(basis, components)
    block = min(placed, features.block_cells(len(basis)))
    reading = features.read_bytes(len(basis) + block) + 12 * block * len(basis)
    return reading + components * (8 * weights + 20 * placed)


def _write(basis: Basis, part: Draft, coefficients: dict[str, np.ndarray]) -> None:
    for name, own in coefficients.items():
        key = group(basis.features, name)
        if has_weights(basis, own.shape[1]):
            write_evenly(part, f"{key}/weights", basis.read(name).combined(own))
        else:
            basis.read(name, keep_in=part)
            part.write_array(f"{key}/coefficients", own)


def _transform_fitted(
    basis: Basis, rows: np.ndarray, coefficients: dict[str, np.ndarray]
) -> np.ndarray:
    components = next(iter(coefficients.values())).shape[1]
    scores = np.zeros((len(rows), components), np.float32)
    for name, own in coefficients.items():
        cells = basis.read(name)
        term = _Term(cells.combined(own)) if has_weights(basis, components) else _Term(own, cells)
        _add(basis, name, term, rows, scores)
    return scores


def _transform_stored(
    basis: Basis, run: RunData, components: int, names: Sequence[str]
) -> np.ndarray:
    features = basis.features
    scores = np.zeros((len(features), components), np.float32)
    for name in names:
        key, count = group(features, name), features.bands[name].features
        if basis.kept is None:
            term = _Term(checked(run, f"{key}/weights", count, components))
        else:
            own = checked(run, f"{key}/coefficients", len(basis), components)
            term = _Term(own, basis.read(name))
        _add(basis, name, term, np.arange(len(features)), scores)
    return scores


def _add(basis: Basis, name: str, term: _Term, rows: np.ndarray, scores: np.ndarray) -> None:
    for block in basis.features.blocks(len(rows), len(basis)):
        scores[block] += term(basis.read_like(name, rows[block]))
