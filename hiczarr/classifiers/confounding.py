"""Types that a batch gives away."""

import numpy as np

_LEAST_CELLS = 5
_OVERLAP_OF_CHANCE = 0.25


def confounded_classes(labels: np.ndarray, batches: np.ndarray) -> list[int]:
    """The classes whose cells come from other batches than the remaining cells do.

    Both arguments are numbers from 0. Small batches set classes apart by chance, so a class's
    overlap with the rest is measured against its overlap once the labels are shuffled.
    """
    sizes = np.bincount(labels)
    if len(np.unique(batches)) > len(labels) / 3:  # A name or a measure, not a batch.
        return []
    rng = np.random.default_rng(0)
    chance = np.mean([_overlaps(rng.permutation(labels), batches) for _ in range(3)], axis=0)
    apart = _overlaps(labels, batches) < _OVERLAP_OF_CHANCE * chance
    return np.flatnonzero(apart & (np.minimum(sizes, len(labels) - sizes) >= _LEAST_CELLS)).tolist()


def _overlaps(labels: np.ndarray, batches: np.ndarray) -> np.ndarray:
    """For each class: 1 if it spreads over batches as other cells do, 0 if it shares none."""
    own = np.zeros((labels.max() + 1, batches.max() + 1))
    np.add.at(own, (labels, batches), 1)
    shares = [x / np.maximum(x.sum(axis=1, keepdims=True), 1) for x in (own, own.sum(axis=0) - own)]
    return np.minimum(*shares).sum(axis=1)
