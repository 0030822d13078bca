"""Self-training: the query's surest cells teach each type's coverage, such as its copy number.

That types cells with little sign of compartments, such as shallow and mitotic ones. Only
differences within the query are used, so a bias that all its cells share has no effect.
"""

from dataclasses import replace

import numpy as np

from hiczarr.classifiers.calibration import calibrate
from hiczarr.classifiers.predictions import Scores, Validation
from hiczarr.classifiers.weights import softmax

WINDOWS = 300
_SURE = 0.9
_LEAST_CELLS = 10
_FOLDS = 5
_LEAST_TEMPERATURE = 4
"""The surest cells are the easiest, so their own validation is too hopeful."""
_MOST_LOG_ODDS = 4
"""Coverage may follow a batch. It must not overturn what a cell's contacts show clearly."""


def refined(scores: Scores, coverage: np.ndarray, sample: np.ndarray) -> Scores:
    """Add the odds from `coverage`, cells by windows, as learnt from the rows `sample`."""
    probabilities = softmax(scores.logits[sample])
    sure = (probabilities.max(axis=1) > _SURE) & (scores.novelty[sample] < 0)
    best = probabilities.argmax(axis=1)
    types = np.flatnonzero(np.bincount(best[sure]) >= _LEAST_CELLS)
    if len(types) < 2:
        return scores
    sure &= np.isin(best, types)
    rows, labels = sample[sure], np.searchsorted(types, best[sure])
    features = np.sqrt(coverage / np.maximum(coverage.sum(axis=1, keepdims=True), 1))

    # Each training cell is scored without its fold. The folds ignore the order of the cells.
    folds = np.empty(len(rows), int)
    folds[np.lexsort((scores.novelty[rows], labels))] = np.arange(len(rows)) % _FOLDS
    logits = _discriminant(features[rows], labels, features)
    for held_out in folds == np.arange(_FOLDS)[:, None]:
        training = features[rows[~held_out]], labels[~held_out]
        logits[rows[held_out]] = _discriminant(*training, features[rows[held_out]])

    validation = Validation(Scores(logits[rows], 0 * labels), labels, 0 * labels)
    temperature = calibrate(validation, outlier_rate=0, min_probability=0).strata[0].temperature
    logits = (logits - logits.max(axis=1, keepdims=True)) / max(temperature, _LEAST_TEMPERATURE)
    added = scores.logits.copy()
    added[:, types] += np.maximum(logits, -_MOST_LOG_ODDS)
    return replace(scores, logits=added)


def _discriminant(training: np.ndarray, labels: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Log likelihoods of linear discriminant analysis, with each cell's noise left free."""
    sizes, windows = np.bincount(labels), training.shape[1]
    means = np.array([training[labels == k].mean(axis=0) for k in range(len(sizes))])
    covariance = np.cov(training - means[labels], rowvar=False)
    shrinkage = max(0.3, windows / (windows + len(training)))
    covariance = (1 - shrinkage) * covariance + shrinkage * np.diag(np.diag(covariance) + 1e-8)
    whitening = np.linalg.inv(np.linalg.cholesky(covariance)).T.astype(np.float32)
    centre = means.mean(axis=0)
    cells, means = (cells - centre) @ whitening, (means - centre) @ whitening
    distances = np.square(cells).sum(axis=1)[:, None] - 2 * cells @ means.T
    distances += np.square(means).sum(axis=1)
    # The mean of a few cells is noisy, and so is further from every cell.
    return -windows / 2 * np.log(np.maximum(distances, 1e-6) / (1 + 1 / sizes))
