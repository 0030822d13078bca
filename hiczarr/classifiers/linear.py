"""The base of hiczarr's scikit-learn estimators, and the stack's two linear classifiers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from hiczarr.classifiers.folds import inner_folds
from hiczarr.classifiers.weights import Layer, Weights, softmax

_TUNING_FOLDS = 3


@dataclass(frozen=True)
class HeldOut:
    """Logits of training cells, from models that were fitted without them."""

    rows: np.ndarray
    logits: np.ndarray


class ArrayClassifier(ClassifierMixin, BaseEstimator, ABC):
    """After `fit`, `weights_` is the whole model and `held_out_` its inner validation."""

    random_state: int | np.random.RandomState | None
    weights_: Weights
    held_out_: HeldOut

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        features, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("There is only one class to learn; a classifier needs two or more.")
        scale = Layer.common_scale(features)
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        self.weights_, self.held_out_ = self._learn(scale.logits(features), labels, scale, seed)
        return self

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return softmax(self.weights_.logits(validate_data(self, X, dtype=np.float64, reset=False)))

    def predict(self, X: ArrayLike) -> np.ndarray:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    @abstractmethod
    def _learn(
        self, features: np.ndarray, labels: np.ndarray, scale: Layer, seed: int
    ) -> tuple[Weights, HeldOut]:
        """Fit on features that `scale` made. The weights returned take unscaled ones."""


Folds = list[tuple[np.ndarray, np.ndarray]]

_RIDGE_PENALTIES = np.logspace(-2, 4, 13)
_LOGISTIC_STRENGTHS = np.logspace(-3, 2, 6)


@dataclass(frozen=True)
class LabelledCells:
    features: np.ndarray
    labels: np.ndarray
    balance: float
    """0 weighs cells equally and 1 weighs classes equally."""

    @property
    def weights(self) -> np.ndarray:
        weights = np.bincount(self.labels)[self.labels] ** -float(self.balance)
        return weights / weights.mean()

    @property
    def one_hot(self) -> np.ndarray:
        return np.eye(self.labels.max() + 1)[self.labels]

    def __getitem__(self, rows: np.ndarray) -> "LabelledCells":
        return LabelledCells(self.features[rows], self.labels[rows], self.balance)


def ridge_models(cells: LabelledCells, folds: Folds) -> list[Layer]:
    """A ridge classifier for each fold, its penalty chosen by closed-form leave-one-out."""
    search = RidgeCV(_RIDGE_PENALTIES).fit(cells.features, 2 * cells.one_hot - 1, cells.weights)
    fits = (
        Ridge(search.alpha_).fit(part.features, 2 * part.one_hot - 1, part.weights)
        for part in (cells[train] for train, _ in folds)
    )
    return [Layer(fit.coef_.T, fit.intercept_) for fit in fits]


def logistic_models(cells: LabelledCells, folds: Folds, seed: int) -> list[Layer]:
    """A logistic regression for each fold, its strength chosen by cross-validated log loss."""
    losses, weights = np.zeros(len(_LOGISTIC_STRENGTHS)), cells.weights
    for train, test in inner_folds(cells.labels, _TUNING_FOLDS, seed):
        solver = _logistic_solver()
        for step, strength in enumerate(_LOGISTIC_STRENGTHS):
            model = _fit_logistic(solver, cells[train], strength)
            chance = softmax(model.logits(cells.features[test]))[
                range(len(test)), cells.labels[test]
            ]
            losses[step] -= weights[test] @ np.log(chance + 1e-12)
    solver, strength = _logistic_solver(), _LOGISTIC_STRENGTHS[losses.argmin()]
    return [_fit_logistic(solver, cells[train], strength) for train, _ in folds]


def _logistic_solver() -> LogisticRegression:
    # Neighbouring strengths and folds have nearly the same solution.
    return LogisticRegression(warm_start=True, max_iter=5000)


def _fit_logistic(solver: LogisticRegression, cells: LabelledCells, strength: float) -> Layer:
    # The same as the parameter `C`, which scikit-learn 1.10 replaces with another.
    solver.fit(cells.features, cells.labels, strength * cells.weights)
    kernel, bias = solver.coef_.T.copy(), solver.intercept_.copy()
    if len(bias) == 1:  # scikit-learn keeps one log odds for two classes.
        kernel, bias = kernel * [-0.5, 0.5], bias * [-0.5, 0.5]
    return Layer(kernel, bias)


class _BaseClassifier(ArrayClassifier):
    def __init__(self, balance: float = 0.5, random_state: int | None = 0) -> None:
        self.balance = balance
        self.random_state = random_state

    @abstractmethod
    def _models(self, cells: LabelledCells, folds: Folds, seed: int) -> list[Layer]: ...

    def _learn(
        self, features: np.ndarray, labels: np.ndarray, scale: Layer, seed: int
    ) -> tuple[Weights, HeldOut]:
        folds, everything = inner_folds(labels, 5, seed), np.arange(len(labels))
        cells = LabelledCells(features, labels, self.balance)
        *inner, final = self._models(cells, [*folds, (everything, everything)], seed)
        tests = [test for _, test in folds]
        logits = [model.logits(features[test]) for model, test in zip(inner, tests, strict=True)]
        return final.after(scale), HeldOut(np.concatenate(tests), np.vstack(logits))


class RidgeBaseClassifier(_BaseClassifier):
    """The stack's ridge classifier, alone."""

    def _models(self, cells: LabelledCells, folds: Folds, seed: int) -> list[Layer]:
        return ridge_models(cells, folds)


class LogisticBaseClassifier(_BaseClassifier):
    """The stack's logistic regression, alone."""

    def _models(self, cells: LabelledCells, folds: Folds, seed: int) -> list[Layer]:
        return logistic_models(cells, folds, seed)
