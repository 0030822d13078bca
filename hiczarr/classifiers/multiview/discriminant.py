"""Linear discriminant analysis in which a cell's covariance depends on its depth.

Every view's score is linear in a cell's shares of contacts, so depth moves its noise and never its
mean. Within a type the covariance is then `biology + sampling / depth`, and one set of axes makes
both terms diagonal.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hiczarr.classifiers.scores import Scores

_SHRINKAGE = 0.6
_LEAST_BIOLOGY = 0.2
_DEGREES_OF_FREEDOM = 20


@dataclass(frozen=True)
class Evidence:
    """What the views say about some cells."""

    values: np.ndarray
    depths: np.ndarray
    off_diagonal: np.ndarray
    """The columns of `values` that no contact on the diagonal bears on."""

    def __getitem__(self, rows: np.ndarray) -> "Evidence":
        return Evidence(self.values[rows], self.depths[rows], self.off_diagonal)


@dataclass(frozen=True)
class Discriminant:
    axes: np.ndarray
    """Evidence by axes. Along each, one contact's sampling variance is 1."""
    biology: np.ndarray
    """The variance within a type along each axis, at endless depth."""
    centres: np.ndarray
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
        return cls(axes, biology, means @ axes, np.where(seen, log_priors, -np.inf))

    def scores(self, evidence: Evidence) -> Scores:
        """A cell's novelty is the log of its distance to the nearest type, at its own depth."""
        places = evidence.values @ self.axes
        precision = 1 / (self.biology + 1 / evidence.depths[:, None])
        distances = np.column_stack(
            [(np.square(places - centre) * precision).sum(axis=1) for centre in self.centres]
        )
        # Student's t, whose heavy tails keep a cell far from all types from being sure of one.
        spread = np.log1p(distances / _DEGREES_OF_FREEDOM)
        logits = self.log_priors - (_DEGREES_OF_FREEDOM + len(self.biology)) / 2 * spread
        return Scores(logits, spread[:, np.isfinite(self.log_priors)].min(axis=1))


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
