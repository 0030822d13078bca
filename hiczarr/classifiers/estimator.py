"""What hiczarr's scikit-learn estimators share: they end as arrays, and predict from those."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from hiczarr.classifiers.weights import Layer, Weights, softmax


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
