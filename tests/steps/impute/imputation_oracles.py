"""The imputation methods as their definitions read: dense, slow and in float64."""

import numpy as np
from scipy import ndimage

ITERATIONS = 60


def iterate(moves, restart):
    walked = identity = np.eye(len(moves))
    for _ in range(ITERATIONS):
        walked = restart * identity + (1 - restart) * walked @ moves
    return walked


def schicluster(counts, pad=1, restart=0.5):
    upper = np.triu(counts)
    window = np.full((2 * pad + 1, 2 * pad + 1), 1 / (2 * pad + 1) ** 2)
    weights = ndimage.convolve(np.log2(upper + upper.T + 1.0), window, mode="constant")
    np.fill_diagonal(weights, 0)
    weights += np.diag(weights.sum(axis=0) == 0)
    return iterate(weights / weights.sum(axis=0), restart)


def schicstackl(counts, restart=0.9):
    bins = np.arange(len(counts))
    means = np.array([counts[(counts[i] > 0) | (abs(bins - i) <= 1)].mean(axis=0) for i in bins])
    weights = np.triu(means) + np.triu(means, 1).T
    sums = weights.sum(axis=1, keepdims=True)
    return iterate(weights / np.where(sums == 0, 1, sums), restart)


def gaussian(counts, pad=1, sigma=1.0, restart=0.5, tolerance=0.01):
    weights = counts - np.diag(np.diag(counts))
    weights = ndimage.gaussian_filter(weights.astype(float), sigma, mode="mirror", radius=pad)
    np.fill_diagonal(weights, 0)
    weights += np.diag(weights.sum(axis=1) == 0)
    walked = moves = weights / weights.sum(axis=1, keepdims=True)
    for _ in range(30):
        before, walked = walked, (1 - restart) * moves @ walked + restart * moves
        if np.linalg.norm(walked - before) < tolerance:
            break
    both = walked + walked.T
    scale = 1 / np.sqrt(both.sum(axis=1))
    return both * scale[:, None] * scale


def bandnorm(cells):
    """Of a stack of matrices. A diagonal's mean is over the cells that have a contact on it."""
    normalised = np.zeros(cells.shape)
    for distance in range(cells.shape[1]):
        row = np.arange(cells.shape[1] - distance)
        diagonal = cells[:, row, row + distance]
        totals = diagonal.sum(axis=1, keepdims=True)
        if totals.any():
            scaled = diagonal / np.maximum(totals, 1) * totals[totals > 0].mean()
            normalised[:, row, row + distance] = normalised[:, row + distance, row] = scaled
    return normalised


def random_counts(bins, contacts, seed=0):
    """A symmetric matrix whose contacts thin out with distance, and with a stretch of none."""
    rng = np.random.default_rng(seed)
    first = rng.integers(bins, size=contacts)
    second = first + (bins ** rng.random(contacts)).astype(int) - 1
    kept = (second < bins) & (first * 10 // bins != 4) & (second * 10 // bins != 4)
    upper = np.zeros((bins, bins), np.int64)
    np.add.at(upper, (first[kept], second[kept]), 1)
    return upper + np.triu(upper, 1).T


WALKS = {"schicluster": schicluster, "schicstackl": schicstackl, "gaussian": gaussian}
