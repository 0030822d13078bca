"""scHiCStackL's stacked classifier."""

import numpy as np
from sklearn.naive_bayes import GaussianNB

from hiczarr.classifiers.folds import inner_folds
from hiczarr.classifiers.linear import (
    ArrayClassifier,
    HeldOut,
    LabelledCells,
    logistic_models,
    ridge_models,
)
from hiczarr.classifiers.weights import Layer, StackWeights, Weights, base_outputs


class StackClassifier(ArrayClassifier):
    """A ridge classifier and a logistic regression under a Gaussian naive Bayes.

    The base models' out-of-fold outputs train the naive Bayes. For a new cell, the folds' models
    are combined.

    Args:
        inner_folds: How many folds give the out-of-fold outputs.
        vote: Pass class numbers upward and combine folds by their mode, as the paper does. The
            result then depends on how classes are numbered. By default scores go upward.
        smoothing: The naive Bayes' variance smoothing.
        balance: From 0, which weighs cells equally, to 1, which weighs classes equally.
        random_state: Seeds the inner folds.
    """

    def __init__(
        self,
        inner_folds: int = 10,
        vote: bool = False,
        smoothing: float = 0.1,
        balance: float = 0.5,
        random_state: int | None = 0,
    ) -> None:
        self.inner_folds = inner_folds
        self.vote = vote
        self.smoothing = smoothing
        self.balance = balance
        self.random_state = random_state

    def _learn(
        self, features: np.ndarray, labels: np.ndarray, scale: Layer, seed: int
    ) -> tuple[Weights, HeldOut]:
        cells = LabelledCells(features, labels, self.balance)
        folds = inner_folds(labels, self.inner_folds, seed)
        ridges, logistics = ridge_models(cells, folds), logistic_models(cells, folds, seed)
        rows = np.concatenate([test for _, test in folds])
        outputs = np.vstack(
            [
                base_outputs(_stacked([ridge]), _stacked([logistic]), features[test], self.vote)
                for ridge, logistic, (_, test) in zip(ridges, logistics, folds, strict=True)
            ]
        )
        bayes = GaussianNB(var_smoothing=self.smoothing).fit(outputs, labels[rows])
        weights = StackWeights(
            _stacked(ridges).after(scale),
            _stacked(logistics).after(scale),
            bayes.theta_,
            np.maximum(bayes.var_, 1e-9),  # Smoothing adds nothing when no output varies.
            bayes.class_prior_,
            self.vote,
        )
        return weights, HeldOut(rows, weights.combine(outputs))


def _stacked(models: list[Layer]) -> Layer:
    return Layer(np.stack([m.kernel for m in models]), np.stack([m.bias for m in models]))
