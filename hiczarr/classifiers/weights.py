"""Fitted classifiers as plain arrays, with forward passes that need only NumPy."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

_PRIOR_CELLS = 10

Arrays = Mapping[str, np.ndarray]


class Weights(Protocol):
    def logits(self, features: np.ndarray) -> np.ndarray:
        """One score for each cell and class; their softmax is a probability."""

    def arrays(self) -> dict[str, np.ndarray]: ...

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self: ...


def softmax(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)


@dataclass(frozen=True)
class Layer:
    """An affine map. Leading axes of the kernel and bias hold several maps at once."""

    kernel: np.ndarray
    bias: np.ndarray

    @classmethod
    def common_scale(cls, features: np.ndarray) -> Self:
        """Centre the features and divide all by one number, which keeps their relative sizes."""
        mean = features.mean(axis=0)
        scale = np.sqrt(np.mean((features - mean) ** 2)) or 1.0
        return cls(np.eye(len(mean)) / scale, -mean / scale)

    def after(self, first: "Layer") -> "Layer":
        """The one map that applies `first` and then this."""
        return Layer(first.kernel @ self.kernel, first.bias @ self.kernel + self.bias)

    def logits(self, features: np.ndarray) -> np.ndarray:
        return features @ self.kernel + self.bias[..., None, :]

    def arrays(self, name: str = "linear") -> dict[str, np.ndarray]:
        return {f"{name}_kernel": self.kernel, f"{name}_bias": self.bias}

    @classmethod
    def from_arrays(cls, arrays: Arrays, name: str = "linear") -> Self:
        return cls(arrays[f"{name}_kernel"], arrays[f"{name}_bias"])


@dataclass(frozen=True)
class NetworkWeights:
    """Dense layers with ReLU between them."""

    layers: tuple[Layer, ...]

    def logits(self, features: np.ndarray) -> np.ndarray:
        for layer in self.layers[:-1]:
            features = np.maximum(layer.logits(features), 0)
        return self.layers[-1].logits(features)

    def arrays(self) -> dict[str, np.ndarray]:
        named = (layer.arrays(f"dense{depth}") for depth, layer in enumerate(self.layers))
        return {name: array for arrays in named for name, array in arrays.items()}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        count = sum(name.startswith("dense") for name in arrays) // 2
        return cls(tuple(Layer.from_arrays(arrays, f"dense{depth}") for depth in range(count)))


@dataclass(frozen=True)
class StackWeights:
    """Each inner fold's ridge and logistic model, and the Gaussian naive Bayes above them."""

    ridge: Layer
    logistic: Layer
    means: np.ndarray
    variances: np.ndarray
    priors: np.ndarray
    vote: bool

    def logits(self, features: np.ndarray) -> np.ndarray:
        return self.combine(base_outputs(self.ridge, self.logistic, features, self.vote))

    def combine(self, outputs: np.ndarray) -> np.ndarray:
        """The naive Bayes' joint log likelihood of the base models' outputs."""
        distances = [
            ((outputs - mean) ** 2 / variance).sum(axis=1)
            for mean, variance in zip(self.means, self.variances, strict=True)
        ]
        volumes = np.log(2 * np.pi * self.variances).sum(axis=1)
        return np.log(self.priors) - (np.column_stack(distances) + volumes) / 2

    def arrays(self) -> dict[str, np.ndarray]:
        return {
            **self.ridge.arrays("ridge"),
            **self.logistic.arrays("logistic"),
            "bayes_means": self.means,
            "bayes_variances": self.variances,
            "bayes_priors": self.priors,
            "vote": np.array([self.vote]),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        return cls(
            Layer.from_arrays(arrays, "ridge"),
            Layer.from_arrays(arrays, "logistic"),
            arrays["bayes_means"],
            arrays["bayes_variances"],
            arrays["bayes_priors"],
            bool(arrays["vote"][0]),
        )


def base_outputs(ridge: Layer, logistic: Layer, features: np.ndarray, vote: bool) -> np.ndarray:
    """What the folds' base models pass upward: their mean scores, or their commonest votes."""
    scores = ridge.logits(features), softmax(logistic.logits(features))
    if not vote:
        return np.hstack([folds.mean(axis=0) for folds in scores])
    ballots = np.eye(ridge.bias.shape[-1], dtype=bool)
    winners = [ballots[folds.argmax(axis=2)].sum(axis=0).argmax(axis=1) for folds in scores]
    return np.column_stack(winners).astype(np.float64)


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
