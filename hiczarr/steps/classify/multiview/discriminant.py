"""From the views' scores to logits and novelty, by a depth-aware linear discriminant.

Every view's score is linear in a cell's shares of contacts, so depth moves its noise and not its
mean. Within a type the covariance is then `biology + sampling / depth`, and one set of axes makes
both terms diagonal.

There are three discriminants, and a cell is typed by the first whose scores are familiar. The joint
one has every score. The next leaves out the decay curve and the diagonal's share. The portable one
has only the scores of the pattern of contacts, which no decay curve, diagonal share or coverage
bias moves. It alone decides whether a cell is novel.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from hiczarr.classifiers.predictions import Scores

_SHRINKAGE = 0.6
_LEAST_BIOLOGY = 0.2
_DEGREES_OF_FREEDOM = 20
_MOST_CORRELATED = 200
"""More scores than this are taken as independent, unless there are more cells than scores."""
_SMALL_CLASS = 40
_FAMILIAR_SHARE = 0.98
_COVERAGE_LATITUDE = 3
"""Odd coverage seldom mimics a type, as an odd decay curve does, so it is borne for longer."""
_TYPICAL_SHARE = 0.7
"""Of the training cells. The others widen a robust covariance no more than these do."""


@dataclass(frozen=True)
class ViewScores:
    values: np.ndarray
    """Cells by columns: the diagonal's share, the decay curve, then views by classes."""
    depths: np.ndarray
    """Each cell's effective number of contacts off the diagonal."""

    def __getitem__(self, rows: np.ndarray | slice) -> "ViewScores":
        return ViewScores(self.values[rows], self.depths[rows])

    @staticmethod
    def joined(parts: Sequence["ViewScores"]) -> "ViewScores":
        values = np.concatenate([part.values for part in parts])
        return ViewScores(values, np.concatenate([part.depths for part in parts]))


@dataclass(frozen=True)
class Columns:
    """Masks over the columns of `ViewScores`."""

    learnt: np.ndarray
    """A regression's scores."""
    pattern: np.ndarray
    """The scores of the views that show which bins meet."""


@dataclass(frozen=True, eq=False)
class Discriminant:
    axes: np.ndarray
    """Columns by axes, or one factor a column. Along each, one contact's sampling variance is 1."""
    biology: np.ndarray
    """The variance within a type along each axis, at endless depth."""
    means: np.ndarray
    """Classes by columns."""
    log_priors: np.ndarray
    """-inf for a class without cells."""
    freedom: np.ndarray
    """One number: the degrees of freedom of Student's t."""

    @classmethod
    def fit(
        cls,
        whole: ViewScores,
        labels: np.ndarray,
        noise: np.ndarray,
        log_priors: np.ndarray,
        robust: bool = False,
    ) -> Self:
        """From held-out scores, and samples of one contact's noise as `sampling_noise` gives them.

        Columns without noise are constant, or unwanted, and are left out.
        """
        weights = reliability(whole.depths, np.median(whole.depths))
        members = np.eye(len(log_priors))[labels].T * weights
        seen = members.any(axis=1)
        means = members @ whole.values / np.where(seen, members.sum(axis=1), 1)[:, None]
        freedom, moving = max(1, len(labels) - seen.sum()), np.asarray(noise.any(axis=0))
        residuals = (whole.values - means[labels])[:, moving]
        residuals *= np.sqrt(weights / weights.mean() / freedom)[:, None]
        noise = noise[:, moving] / np.sqrt(max(1, len(noise)))

        axes: np.ndarray
        if moving.sum() > max(_MOST_CORRELATED, freedom):
            axes, variances = np.zeros(len(moving)), np.zeros(len(moving))
            axes[moving] = 1 / np.linalg.norm(noise, axis=0)
            variances[moving] = np.square(residuals * axes[moving]).sum(axis=0)
        else:
            shrinkage = _SHRINKAGE + moving.sum() / freedom / 2
            if robust:
                residuals = _without_outliers(_without_outliers(residuals))
            sampling, within = (_shrunk(x.T @ x, shrinkage) for x in (noise, residuals))
            whiten = np.linalg.inv(np.linalg.cholesky(sampling)).T
            variances, rotation = np.linalg.eigh(whiten.T @ within @ whiten)
            axes = np.zeros((len(moving), len(variances)))
            axes[moving] = whiten @ rotation
        # Shallow training cells cannot show that types are much tighter than their own noise.
        shallowness = np.average(1 / whole.depths, weights=weights)
        biology = np.maximum(variances - shallowness, _LEAST_BIOLOGY * shallowness)
        log_priors = np.where(seen, log_priors, -np.inf)
        return cls(axes, biology, means, log_priors, np.array([_DEGREES_OF_FREEDOM]))

    @cached_property
    def seen(self) -> np.ndarray:
        return np.isfinite(self.log_priors)

    @cached_property
    def centre(self) -> np.ndarray:
        """Where a cell with no sign of any type lies."""
        return self.means[self.seen].mean(axis=0)

    def transform(self, values: np.ndarray) -> np.ndarray:
        return values @ self.axes if self.axes.ndim == 2 else values * self.axes

    def precision(self, depths: np.ndarray) -> np.ndarray:
        return 1 / (self.biology + 1 / depths[:, None])

    def products(self, cells: ViewScores) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Inner products about the centre, at each cell's depth: cell², cell × type and type²."""
        points, types = self.transform(cells.values - self.centre), self._types
        precision = self.precision(cells.depths)
        squares = (np.square(points) * precision).sum(axis=1, keepdims=True)
        return squares, (points * precision) @ types.T, precision @ np.square(types).T

    def distances(self, cells: ViewScores) -> np.ndarray:
        """Cells by classes, squared. That to a class without cells is infinite."""
        squares, along, lengths = self.products(cells)
        return np.where(self.seen, np.maximum(squares - 2 * along + lengths, 0), np.inf)

    def logits(self, distances: np.ndarray) -> np.ndarray:
        """Student's t, whose heavy tails keep a cell far from all types from being sure of one."""
        power = (self.freedom + self._dimensions) / 2
        return self.log_priors - power * np.log1p(distances / self.freedom)

    def shortfall(self, cells: ViewScores, nearest: np.ndarray, learnt: np.ndarray) -> np.ndarray:
        """The squared distance to one type each, less what favours that type.

        A score that favours it even more than its cells' do is no sign of a new type. The training
        cells themselves score so, and other sequencing of the same libraries.
        """
        residuals = cells.values - self.means[nearest]
        residuals[learnt & (residuals * (self.means[nearest] - self.centre) > 0)] = 0
        return (np.square(self.transform(residuals)) * self.precision(cells.depths)).sum(axis=1)

    @cached_property
    def _types(self) -> np.ndarray:
        return self.transform(self.means - self.centre)

    @cached_property
    def _dimensions(self) -> int:
        return len(self.biology) if self.axes.ndim == 2 else int(np.count_nonzero(self.axes))


def reliability(depths: np.ndarray, typical: float) -> np.ndarray:
    """A training cell's weight: in proportion to its depth if shallow, and at most 1."""
    return depths / (depths + typical)


def sampling_noise(whole: ViewScores, thinned: ViewScores) -> np.ndarray:
    """How far thinning moved the same cells' scores, scaled to the noise of a single contact."""
    added = 1 / thinned.depths - 1 / whole.depths
    return (thinned.values - whole.values)[added > 0] / np.sqrt(added[added > 0, None])


def _shrunk(covariance: np.ndarray, shrinkage: float) -> np.ndarray:
    """The same variances with weaker correlations."""
    return (covariance + shrinkage * np.diag(np.diag(covariance))) / (1 + shrinkage)


def _without_outliers(residuals: np.ndarray) -> np.ndarray:
    """One round of Huber's reweighting, so that doublets and wrong labels widen no type."""
    covariance = _shrunk(residuals.T @ residuals, _SHRINKAGE)
    covariance[np.diag_indices_from(covariance)] += 1e-30
    distances = (residuals @ np.linalg.inv(covariance) * residuals).sum(axis=1) + 1e-30
    return (
        residuals
        * np.sqrt(np.minimum(1, np.quantile(distances, _TYPICAL_SHARE) / distances))[:, None]
    )


class Limits(NamedTuple):
    """The numbers in a model's rules, which it stores as one array."""

    deviations: float = 4
    """How far a familiar cell's diagonal share may be from the training cells'."""
    added: float = np.inf
    """The most that the joint discriminant's other scores add to a familiar cell's distance."""
    added_without_decay: float = np.inf
    """The same for the discriminant without the decay curve."""
    strength: float = 1
    """A cell that shows its type's pattern more strongly is judged as if at this strength."""
    weakness: float = 0.5
    """The extra weight in novelty of showing that pattern too weakly."""
    overshoot: float = 3
    """A cell this many deviations beyond a small type may be one of its training cells."""


@dataclass(frozen=True)
class Classifier:
    """The discriminants, and the rules that choose between them."""

    joint: Discriminant
    without_decay: Discriminant
    portable: Discriminant
    columns: Columns
    diagonal_share: np.ndarray
    """The training cells' mean and variance of the first score."""
    variances: np.ndarray
    """Two rows: each column's variance within a type, and that of one contact's noise."""
    small: np.ndarray
    """The classes of few training cells."""
    limits: Limits

    @classmethod
    def fit(
        cls,
        whole: ViewScores,
        labels: np.ndarray,
        noise: np.ndarray,
        log_priors: np.ndarray,
        columns: Columns,
    ) -> Self:
        joint = Discriminant.fit(whole, labels, noise, log_priors)
        portable = Discriminant.fit(whole, labels, noise * columns.pattern, log_priors, robust=True)
        kept = columns.pattern | columns.learnt
        without_decay = Discriminant.fit(whole, labels, noise * kept, log_priors)

        def most_added(wider: Discriminant, mask: np.ndarray) -> float:
            """A few training cells understate the tail, which is at least a chi-squared's."""
            added = wider.distances(whole).min(axis=1) - portable.distances(whole).min(axis=1)
            return max(np.quantile(added, _FAMILIAR_SHARE), 1.5 * np.sum(mask & ~columns.pattern))

        limits = Limits(
            added=most_added(joint, np.ones_like(kept)),
            added_without_decay=_COVERAGE_LATITUDE * most_added(without_decay, kept),
        )
        parts = whole.values - joint.means[labels], noise
        variances = np.array([np.square(part).sum(axis=0) / max(1, len(part)) for part in parts])
        small = joint.seen & (np.bincount(labels, minlength=len(log_priors)) < _SMALL_CLASS)
        share = np.array([whole.values[:, 0].mean(), whole.values[:, 0].var()])
        return cls(joint, without_decay, portable, columns, share, variances, small, limits)

    def scores(self, cells: ViewScores) -> Scores:
        """Each cell's by itself."""
        cells, (mean, variance) = self.without_overshoot(cells), self.diagonal_share
        portable, share = self.portable.distances(cells), cells.values[:, 0]
        allowed = self.limits.deviations * np.sqrt(variance + 1 / (4 * cells.depths))
        logits = self.portable.logits(portable)
        for wider, most, usable in (
            (self.without_decay, self.limits.added_without_decay, share > 0),
            (self.joint, self.limits.added, np.abs(share - mean) <= allowed),
        ):
            distances = wider.distances(cells)
            familiar = usable & (distances.min(axis=1) - portable.min(axis=1) <= most)
            logits[familiar] = wider.logits(distances[familiar])
        return Scores(logits.astype(np.float32), self._novelty(cells, portable).astype(np.float32))

    def without_overshoot(self, cells: ViewScores) -> ViewScores:
        """Give a small type's mean scores to each cell that looks like one of its training cells.

        The regressions have seen those, and score them many times as high as held-out ones, so by
        distance they would be unlike every type. They lie beyond their type in every view of the
        pattern, and have its decay curve.
        """
        means, (learnt, pattern) = self.joint.means, (self.columns.learnt, self.columns.pattern)
        if not (self.small.any() and pattern.any()):
            return cells
        deviation = np.sqrt(self.variances[0] + self.variances[1] / cells.depths[:, None])
        deviation[deviation == 0] = np.inf
        columns = np.flatnonzero(learnt & pattern).reshape(-1, len(means))
        excess = cells.values[:, columns] - means[np.arange(len(means)), columns]
        excess *= self.small / deviation[:, columns]
        best = excess.mean(axis=1).argmax(axis=1)
        excess, errors = (
            excess[np.arange(len(best)), :, best],
            (cells.values - means[best]) / deviation,
        )
        seen = (excess.mean(axis=1) > self.limits.overshoot) & (excess >= 0).all(axis=1)
        seen &= np.square(errors[:, ~(learnt | pattern)]).mean(axis=1) < self.limits.deviations**2
        replaced = seen[:, None] & (learnt | pattern)
        return replace(cells, values=np.where(replaced, means[best], cells.values))

    def _novelty(self, cells: ViewScores, distances: np.ndarray) -> np.ndarray:
        """The log of a cell's distance to the nearest type, by its pattern of contacts alone."""
        portable, nearest = self.portable, distances.argmin(axis=1)
        along, length = (x[np.arange(len(x)), nearest] for x in portable.products(cells)[1:])
        strength = along / np.maximum(length, 1e-9)
        excess = np.maximum(strength / self.limits.strength, 1)[:, None]
        capped = replace(cells, values=portable.centre + (cells.values - portable.centre) / excess)
        short = np.minimum(
            portable.shortfall(capped, nearest, self.columns.learnt), distances.min(1)
        )
        short += self.limits.weakness * np.maximum(1 - strength, 0) ** 2 * length
        return np.log1p(short / portable.freedom)
