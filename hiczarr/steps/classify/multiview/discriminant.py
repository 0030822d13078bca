"""From the views' scores to logits and novelty, by a depth-aware linear discriminant.

Every view's score is linear in a cell's shares of contacts, so depth moves its noise and never its
mean. Within a type the covariance is then `biology + sampling / depth`, and one set of axes makes
both terms diagonal.

The diagonal holds half or more of the contacts and shows copy number well. But it is also where
protocols, filters and poor libraries differ most, so it never makes a cell novel, and it is set
aside for a cell whose share of it is unlike the training cells'.
"""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from hiczarr.classifiers.predictions import Scores
from hiczarr.classifiers.weights import Arrays

_SHRINKAGE = 0.6
_LEAST_BIOLOGY = 0.2
_DEGREES_OF_FREEDOM = 20

_DEVIATIONS = 4


@dataclass(frozen=True)
class Evidence:
    """What the views say about some cells."""

    values: np.ndarray
    depths: np.ndarray
    off_diagonal: np.ndarray
    """The columns of `values` that no contact on the diagonal bears on."""
    learnt: np.ndarray
    """The columns that are a regression's scores."""

    def __getitem__(self, rows: np.ndarray) -> "Evidence":
        return replace(self, values=self.values[rows], depths=self.depths[rows])


@dataclass(frozen=True)
class Discriminant:
    axes: np.ndarray
    """Evidence by axes. Along each, one contact's sampling variance is 1."""
    biology: np.ndarray
    """The variance within a type along each axis, at endless depth."""
    means: np.ndarray
    """Classes by evidence."""
    log_priors: np.ndarray
    """-inf for a class without cells."""

    @classmethod
    def fit(
        cls, evidence: Evidence, labels: np.ndarray, sampling: np.ndarray, log_priors: np.ndarray
    ) -> Self:
        """From held-out evidence, and the covariance that one contact's sampling noise gives it.

        Columns without sampling variance are constant, or unwanted, and are left out.
        """
        weights = reliability(evidence.depths, np.median(evidence.depths))
        members = np.eye(len(log_priors))[labels].T * weights
        seen = members.any(axis=1)
        means = members @ evidence.values / np.where(seen, members.sum(axis=1), 1)[:, None]
        residuals = evidence.values - means[labels]
        freedom = max(1, len(labels) - seen.sum())
        within = (residuals.T * weights) @ residuals / weights.mean() / freedom

        moving = np.diag(sampling) > 0
        shrinkage = _SHRINKAGE + moving.sum() / freedom / 2
        sampling, within = (
            _shrunk(m[np.ix_(moving, moving)], shrinkage) for m in (sampling, within)
        )
        whiten = np.linalg.inv(np.linalg.cholesky(sampling)).T
        variances, rotation = np.linalg.eigh(whiten.T @ within @ whiten)
        axes = np.zeros((len(moving), len(variances)))
        axes[moving] = whiten @ rotation
        # Shallow training cells cannot show that types are much tighter than their own noise.
        noise = np.average(1 / evidence.depths, weights=weights)
        biology = np.maximum(variances - noise, _LEAST_BIOLOGY * noise)
        return cls(axes, biology, means, np.where(seen, log_priors, -np.inf))

    def logits(self, evidence: Evidence) -> np.ndarray:
        """Student's t, whose heavy tails keep a cell far from all types from being sure of one."""
        spread = np.log1p(self._distances(evidence) / _DEGREES_OF_FREEDOM)
        return self.log_priors - (_DEGREES_OF_FREEDOM + len(self.biology)) / 2 * spread

    def novelty(self, evidence: Evidence) -> np.ndarray:
        """The log of a cell's distance to the nearest type, at its own depth.

        A score that favours that type even more than its cells' do is no sign of a new one.
        The training cells themselves score so, and other sequencing of the same libraries.
        """
        seen = np.isfinite(self.log_priors)
        distances, means = self._distances(evidence)[:, seen], self.means[seen]
        nearest = means[distances.argmin(axis=1)]
        residuals = evidence.values - nearest
        residuals[evidence.learnt & (residuals * (nearest - means.mean(axis=0)) > 0)] = 0
        short = (np.square(residuals @ self.axes) * self._precision(evidence)).sum(axis=1)
        return np.log1p(np.minimum(short, distances.min(axis=1)) / _DEGREES_OF_FREEDOM)

    def _distances(self, evidence: Evidence) -> np.ndarray:
        places, precision = evidence.values @ self.axes, self._precision(evidence)
        centres = self.means @ self.axes
        return np.column_stack([(np.square(places - own) * precision).sum(1) for own in centres])

    def _precision(self, evidence: Evidence) -> np.ndarray:
        return 1 / (self.biology + 1 / evidence.depths[:, None])


def reliability(depths: np.ndarray, typical: float) -> np.ndarray:
    """A training cell's weight: in proportion to its depth if shallow, and at most 1."""
    return depths / (depths + typical)


def sampling_covariance(whole: Evidence, thinned: Evidence) -> np.ndarray:
    """One contact's covariance, from how far thinning moves the evidence of the same cells."""
    added = 1 / thinned.depths - 1 / whole.depths
    steps = (thinned.values - whole.values)[added > 0] / np.sqrt(added[added > 0, None])
    return steps.T @ steps / max(1, len(steps))


def _shrunk(covariance: np.ndarray, shrinkage: float) -> np.ndarray:
    """The same variances with weaker correlations."""
    return (covariance + shrinkage * np.diag(np.diag(covariance))) / (1 + shrinkage)


@dataclass(frozen=True)
class Verdict:
    joint: Discriminant
    off_diagonal: Discriminant
    diagonal_share: np.ndarray
    """The training cells' mean and variance of the first piece of evidence."""

    @classmethod
    def fit(
        cls, evidence: Evidence, labels: np.ndarray, sampling: np.ndarray, log_priors: np.ndarray
    ) -> Self:
        share, without = evidence.values[:, 0], sampling * evidence.off_diagonal
        return cls(
            Discriminant.fit(evidence, labels, sampling, log_priors),
            Discriminant.fit(evidence, labels, without, log_priors),
            np.array([share.mean(), share.var()]),
        )

    def scores(self, evidence: Evidence) -> Scores:
        mean, variance = self.diagonal_share
        allowed = _DEVIATIONS * np.sqrt(variance + 1 / (4 * evidence.depths))
        familiar = np.abs(evidence.values[:, 0] - mean) <= allowed
        joint, plain = self.joint.logits(evidence), self.off_diagonal.logits(evidence)
        logits = np.where(familiar[:, None], joint, plain)
        return Scores(logits, self.off_diagonal.novelty(evidence))

    def arrays(self) -> dict[str, np.ndarray]:
        parts = {"joint": self.joint, "off_diagonal": self.off_diagonal}
        named = {f"{n}_{key}": a for n, part in parts.items() for key, a in vars(part).items()}
        return {**named, "diagonal_share": self.diagonal_share}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        joint, off_diagonal = (
            Discriminant(*(arrays[f"{name}_{field.name}"] for field in fields(Discriminant)))
            for name in ("joint", "off_diagonal")
        )
        return cls(joint, off_diagonal, arrays["diagonal_share"])
