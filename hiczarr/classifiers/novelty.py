"""How far a cell lies from every known type in an embedding."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hiczarr.classifiers.weights import Arrays

_PRIOR_CELLS = 10


@dataclass(frozen=True)
class Centroids:
    """Each class's mean direction and spread. Directions, since depth shrinks a cell's scores."""

    means: np.ndarray
    radii: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray, labels: np.ndarray) -> Self:
        """`labels` are numbers from 0, with none missing."""
        directions, sizes = _unit(features), np.bincount(labels)
        means = np.stack([directions[labels == k].mean(axis=0) for k in range(len(sizes))])
        squares = ((directions - means[labels]) ** 2).sum(axis=1)
        # A class of few cells borrows the spread of the others.
        pooled = np.bincount(labels, squares) + _PRIOR_CELLS * squares.mean()
        return cls(means, np.sqrt(pooled / (sizes + _PRIOR_CELLS)) + 1e-6)

    def novelty(self, features: np.ndarray) -> np.ndarray:
        """The distance to the nearest class, in units of its radius."""
        squares = 1 - 2 * _unit(features) @ self.means.T + (self.means**2).sum(axis=1)
        return (np.sqrt(np.maximum(squares, 0)) / self.radii).min(axis=1)

    def arrays(self) -> dict[str, np.ndarray]:
        return {"class_means": self.means, "class_radii": self.radii}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        return cls(arrays["class_means"], arrays["class_radii"])


def _unit(features: np.ndarray) -> np.ndarray:
    features = features.astype(np.float64)
    return features / np.maximum(np.linalg.norm(features, axis=1, keepdims=True), 1e-30)
