"""The share of each column's variance that a covariate or a grouping explains."""

import numpy as np


def explained_by_line(values: np.ndarray, covariate: np.ndarray) -> np.ndarray:
    """The squared correlation of each column with the covariate."""
    values, covariate = values - values.mean(axis=0), covariate - covariate.mean()
    return _share((covariate @ values) ** 2, (covariate @ covariate) * (values**2).sum(axis=0))


def explained_by_groups(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Between-group over total variance, less what so many groups would explain by chance."""
    values = values - values.mean(axis=0)
    _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    sums = np.zeros((len(sizes), values.shape[1]))
    np.add.at(sums, codes, values)
    share = _share((sums**2 / sizes[:, None]).sum(axis=0), (values**2).sum(axis=0))
    chance = (len(sizes) - 1) / max(len(values) - 1, len(sizes))
    return np.maximum(share - chance, 0) / (1 - chance)


def overall(shares: np.ndarray, values: np.ndarray) -> float:
    """The share of all columns' variance together."""
    variances = values.var(axis=0)
    return float(_share(shares @ variances, variances.sum()))


def _share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return np.minimum(part / np.where(whole > 1e-20, whole, np.inf), 1)
