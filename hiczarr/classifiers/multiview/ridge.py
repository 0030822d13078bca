"""One view's ridge regression, for all inner folds from one inverse."""

from dataclasses import dataclass

import numpy as np

_VARIANCE_FLOOR = 0.3


@dataclass(frozen=True)
class Groups:
    """Rows of a regression. Each pools cells of one class and one inner fold, often just one."""

    label: np.ndarray
    fold: np.ndarray
    weight: np.ndarray
    """The sum of its cells' weights."""


class FoldedRidge:
    """Regresses class on features, once without each fold."""

    def __init__(self, sums: np.ndarray, groups: Groups, penalty: float) -> None:
        """`sums` are the groups' weighted sums of features. They are standardised in place."""
        root = np.sqrt(groups.weight)
        self.mean = sums.sum(axis=0) / np.float32(groups.weight.sum())
        for row, weight in zip(sums, groups.weight.astype(np.float32), strict=True):
            row -= weight * self.mean
            row /= np.sqrt(weight)
        variance = np.einsum("ij,ij->j", sums, sums)
        floor = _VARIANCE_FLOOR * np.median(variance[variance > 0]) if variance.any() else 1
        self.scale = np.sqrt(variance + np.float32(floor))
        sums /= self.scale
        gram = (sums @ sums.T).astype(np.float64)
        self.unit = float(np.median(np.diag(gram))) or 1.0
        # The outer product is the intercept's share of the kernel.
        system = gram / self.unit + np.outer(root, root) + penalty * np.eye(len(root))
        self.inverse = np.linalg.inv(system)
        self.targets = np.eye(groups.label.max() + 1)[groups.label] * root[:, None]
        self.rows, self.groups = sums, groups

    def without(self, fold: int) -> np.ndarray:
        """Classes by features: weights that have seen no label of this fold.

        Each class's are divided by its size, so that they follow its mean and not its sum.
        """
        out = np.flatnonzero(self.groups.fold == fold)
        dual = self.inverse @ self.targets
        dual -= self.inverse[:, out] @ np.linalg.solve(self.inverse[np.ix_(out, out)], dual[out])
        dual[out] = 0
        sizes = np.square(np.delete(self.targets, out, axis=0)).sum(axis=0)
        dual *= np.divide(sizes.mean(), sizes * self.unit, np.zeros_like(sizes), where=sizes > 0)
        return dual.T.astype(np.float32) @ self.rows / self.scale
