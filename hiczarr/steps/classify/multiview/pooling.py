"""What a query's cells show together, and no single one could.

A shift that they all share, in the scores that depend on the protocol, is taken out. A group of
cells that shows a type's pattern too weakly is of another type, although each of them alone might
be a noisy cell of that one.

A cell's strength is how far it lies towards a type: 1 at the type's mean, 0 at the centre of all.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from hiczarr.classifiers.predictions import Scores
from hiczarr.classifiers.weights import softmax
from hiczarr.steps.classify.multiview.discriminant import Classifier, Discriminant, ViewScores

_EM_ROUNDS = 200
_SHIFT_ROUNDS = 4
_LEAST_DEPTH = 100
"""Of the validation cells that measure the dispersion."""


class Rules(NamedTuple):
    """The numbers in the rules for pooled cells, which a model stores as one array."""

    dispersion: float
    """The variance of a type's cells towards that type, for each unit of their other scatter."""
    most_dispersion: float = 3
    least_cells: float = 10
    weak: float = 0.35
    """The strength of a weak group, unless it is 0."""
    lowest_known: float = 0.75
    highest_known: float = 1.3
    sparsity: float = 0.5
    """Taken from each group's number of cells, so that a group with none gets no weight."""
    least_gain: float = 10
    """The log likelihood that weak groups must add."""
    weak_share: float = 0.2
    """Of the cells nearest to a type. Fewer are that type's own outliers."""
    certainty: float = 0.85
    """The least probability of being in a weak group that makes a cell unknown."""
    least_shift: float = 0.25
    """In units of a single cell's variance, as a mean over the scores."""

    @classmethod
    def fit(cls, portable: Discriminant, cells: ViewScores, labels: np.ndarray) -> Self:
        """From held-out cells. The discriminant weakens correlations, and so misjudges variance."""
        kept = cells.depths >= min(_LEAST_DEPTH, np.median(cells.depths))
        squares, along, lengths = _products(portable, cells[kept])
        deviations = ((along - lengths) / np.sqrt(lengths))[range(len(along)), labels[kept]]
        return cls(deviations.var() / _scatter(squares, along, lengths))

    @property
    def strengths(self) -> np.ndarray:
        """Those that a group may have. The first two are weak."""
        return np.array([0, self.weak, self.lowest_known, 1, self.highest_known])


@dataclass(frozen=True)
class WeakGroups:
    """A mixture of groups, one for each type and strength, fitted to the query: empirical Bayes."""

    rules: Rules
    dispersion: float
    weights: np.ndarray
    """Strengths by classes."""
    suspect: np.ndarray
    """The classes that have a weak group."""

    @classmethod
    def fit(cls, portable: Discriminant, rules: Rules, cells: ViewScores) -> Self | None:
        """None if the known types alone explain the cells."""
        squares, along, lengths = _products(portable, cells)
        # Duplicate reads make one protocol's cells noisier than another's at the same depth.
        scatter = _scatter(squares, along, lengths)
        dispersion = np.clip(rules.dispersion * scatter, 0.1, rules.most_dispersion)
        likelihoods = _likelihoods(rules, dispersion, along, lengths)
        weights, fit = _mixture(likelihoods, rules.sparsity)
        if fit - _mixture(likelihoods[:, 2:], rules.sparsity)[1] < rules.least_gain:
            return None
        nearest, classes = _nearest(portable, along, lengths), along.shape[1]
        weak = np.bincount(nearest, _weak_probability(likelihoods, weights), classes)
        suspect = weak > rules.weak_share * np.bincount(nearest, minlength=classes)
        return cls(rules, dispersion, weights, suspect)

    def members(self, portable: Discriminant, cells: ViewScores) -> np.ndarray:
        _, along, lengths = _products(portable, cells)
        likelihoods = _likelihoods(self.rules, self.dispersion, along, lengths)
        sure = _weak_probability(likelihoods, self.weights) > self.rules.certainty
        return sure & self.suspect[_nearest(portable, along, lengths)]


@dataclass(frozen=True)
class Pooled:
    """What a sample of a query's cells showed. With neither finding, each cell is judged alone."""

    groups: WeakGroups | None = None
    shift: np.ndarray | None = None

    @classmethod
    def fit(cls, classifier: Classifier, rules: Rules, cells: ViewScores) -> Self:
        if len(cells.depths) < rules.least_cells:
            return cls()
        cells = classifier.without_overshoot(cells)
        if groups := WeakGroups.fit(classifier.portable, rules, cells):
            cells = cells[~groups.members(classifier.portable, cells)]
        enough = len(cells.depths) >= rules.least_cells
        return cls(groups, _shared_shift(classifier, rules, cells) if enough else None)

    def scores(self, classifier: Classifier, cells: ViewScores) -> Scores:
        """A member of a weak group has infinite novelty."""
        if self.shift is not None:
            cells = replace(cells, values=cells.values - self.shift)
        scores = classifier.scores(cells)
        if self.groups is not None:
            scores.novelty[self.groups.members(classifier.portable, cells)] = np.inf
        return scores


def _shared_shift(classifier: Classifier, rules: Rules, cells: ViewScores) -> np.ndarray | None:
    """The cells' mean departure from their types in the scores that a protocol moves, if clear.

    The types come first from the pattern alone, so that a query of one type is no shift.
    """
    joint, portable, moved = classifier.joint, classifier.portable, ~classifier.columns.pattern
    logits = portable.logits(portable.distances(cells))
    weights = joint.precision(cells.depths).sum(axis=1) + 1e-30
    weights /= weights.sum()
    for _ in range(_SHIFT_ROUNDS):
        proportions = softmax(logits).mean(axis=0)
        expected = softmax(logits + np.log(proportions + 1e-3)) @ joint.means
        shift = weights @ (cells.values - expected) * moved
        logits = joint.logits(joint.distances(replace(cells, values=cells.values - shift)))
    precision = joint.precision(np.median(cells.depths, keepdims=True))
    size = (np.square(joint.transform(shift)) * precision).sum() / moved.sum()
    # The mean of a few cells departs by chance: the second term is three times that.
    return shift if size > rules.least_shift + 3 * weights @ weights else None


def _products(portable: Discriminant, cells: ViewScores) -> tuple[np.ndarray, ...]:
    """As the discriminant gives them, with any class that has no cells put at the centre."""
    squares, along, lengths = portable.products(cells)
    return squares, along * portable.seen, np.maximum(lengths * portable.seen, 1e-9)


def _nearest(portable: Discriminant, along: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    return np.where(portable.seen, along - lengths / 2, -np.inf).argmax(axis=1)


def _scatter(squares: np.ndarray, along: np.ndarray, lengths: np.ndarray) -> float:
    """The median squared distance to the nearest line from the centre through a type."""
    explained = (np.maximum(along, 0) ** 2 / lengths).max(axis=1)
    return max(1e-9, float(np.median(squares[:, 0] - explained)))


def _likelihoods(
    rules: Rules, dispersion: float, along: np.ndarray, lengths: np.ndarray
) -> np.ndarray:
    """Cells by strengths by classes, each cell's relative to its greatest."""
    strengths = rules.strengths[:, None]
    logs = (strengths * along[:, None] - strengths**2 / 2 * lengths[:, None]) / dispersion
    return np.exp(np.maximum(logs - logs.max(axis=(1, 2), keepdims=True), -30))


def _mixture(likelihoods: np.ndarray, sparsity: float) -> tuple[np.ndarray, float]:
    """The groups' weights by expectation-maximisation, and the log likelihood."""
    flat = likelihoods.reshape(len(likelihoods), -1)
    weights = np.full(flat.shape[1], 1 / flat.shape[1])
    for done in range(_EM_ROUNDS):
        sizes = weights * ((1 / (flat @ weights)) @ flat)
        # At first every group is small, and none may be taken for empty.
        weights = np.maximum(sizes - sparsity * (done >= _EM_ROUNDS // 10), 1e-6)
        weights /= weights.sum()
    return weights.reshape(likelihoods.shape[1:]), float(np.log(flat @ weights).sum())


def _weak_probability(likelihoods: np.ndarray, weights: np.ndarray) -> np.ndarray:
    by_strength = (likelihoods * weights).sum(axis=2)
    return by_strength[:, :2].sum(axis=1) / by_strength.sum(axis=1)
