"""One view's ridge regression, for all inner folds from one inverse."""

from dataclasses import dataclass

import numpy as np

_PRIOR_ROWS = 100
_FREE_INTERCEPT = 1e4
"""Rows are centred on a mean that includes the fold left out. Only a free intercept cancels it."""


@dataclass(frozen=True)
class Groups:
    """Rows of a regression. Each pools cells of one class and one inner fold, often just one."""

    label: np.ndarray
    fold: np.ndarray
    weight: np.ndarray
    """The sum of its cells' weights."""


def centre(sums: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Turn weighted sums, in place, into deviations that vary as one cell's. Returns the mean."""
    mean = sums.sum(axis=0) / np.float32(weights.sum())
    for row, weight in zip(sums, weights.astype(np.float32), strict=True):
        row -= weight * mean
        row /= np.sqrt(weight)
    return mean


def spread(rows: np.ndarray, kinds: np.ndarray, support: np.ndarray) -> np.ndarray:
    """What to divide each pool by, given how many rows have a contact in it.

    A pool that few rows touch takes the variance of its kind. Its own would shrink exactly the
    contacts of training cells, which would then score more alike than new cells do.
    """
    own = np.einsum("ij,ij->j", rows, rows)
    usual = (np.bincount(kinds, own) / np.bincount(kinds))[kinds]
    variance = usual + (own - usual) * support / (support + _PRIOR_ROWS)
    floor = np.median(variance[variance > 0]) if variance.any() else 1
    return np.sqrt(variance + floor).astype(np.float32)


class FoldedRidge:
    """Regresses class on centred rows, with an intercept, once without each fold."""

    def __init__(self, rows: np.ndarray, groups: Groups, penalty: float) -> None:
        root, gram = np.sqrt(groups.weight), (rows @ rows.T).astype(np.float64)
        unit = float(np.median(np.diag(gram))) or 1.0
        self._inverse = np.linalg.inv(
            gram + unit * (_FREE_INTERCEPT * np.outer(root, root) + penalty * np.eye(len(root)))
        )
        self._targets = np.eye(groups.label.max() + 1)[groups.label] * root[:, None]
        self._dual = self._inverse @ self._targets
        self._fold = groups.fold

    def without(self, fold: int) -> np.ndarray:
        """Classes by rows: how much of each row is in the weights. Those of this fold have none.

        Each class's are divided by its size, so that they follow its mean and not its sum.
        """
        out = np.flatnonzero(self._fold == fold)
        coupling = self._inverse[:, out]
        dual = self._dual - coupling @ np.linalg.solve(coupling[out], self._dual[out])
        dual[out] = 0
        sizes = np.square(np.delete(self._targets, out, axis=0)).sum(axis=0)
        dual *= np.divide(sizes.mean(), sizes, np.zeros_like(sizes), where=sizes > 0)
        return dual.T.astype(np.float32)
