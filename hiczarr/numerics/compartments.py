"""The leading patterns of a pooled contact map: compartments first, then arms and finer ones."""

import numpy as np

_BLUR = 0.6
_PRIOR_CONTACTS = 3
_LEAST_COVERAGE = 0.02


def compartment_loadings(counts: np.ndarray, patterns: int) -> np.ndarray:
    """Bins by patterns: eigenvectors of one chromosome's observed over expected, of mean square 1.

    `counts` is the upper triangle, summed over cells. Expected counts follow from distance and
    coverage. A chromosome with fewer bins than patterns gets zeros for the rest.
    """
    bins = len(counts)
    observed = np.triu(counts, 1) + np.triu(counts, 1).T
    loadings = np.zeros((bins, patterns), np.float32)
    if not observed.any():
        return loadings
    distance = np.abs(np.subtract.outer(np.arange(bins), np.arange(bins)))
    coverage = observed.sum(axis=0) + _LEAST_COVERAGE * observed.sum() / bins
    expected = np.outer(coverage, coverage)
    totals = [np.bincount(distance.ravel(), matrix.ravel()) for matrix in (observed, expected)]
    expected *= (totals[0] / totals[1])[distance]

    # The blur and the prior count keep single contacts in sparse corners from making a pattern.
    blur = np.exp(-0.5 * (distance / _BLUR) ** 2) * (distance <= 3)
    excess = blur @ (observed - expected) @ blur / (blur @ expected @ blur + _PRIOR_CONTACTS)
    vectors = np.linalg.eigh(excess - excess.mean())[1][:, ::-1][:, :patterns]
    loadings[:, : vectors.shape[1]] = vectors * np.sqrt(bins)
    return loadings
