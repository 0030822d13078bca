"""From the views' evidence to logits and novelty, with and without the diagonal.

The diagonal holds half or more of the contacts and shows copy number well. But it is also where
protocols, filters and poor libraries differ most, so it never makes a cell novel, and it is set
aside for a cell whose share of it is unlike the training cells'.
"""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from hiczarr.classifiers.multiview.discriminant import Discriminant, Evidence
from hiczarr.classifiers.scores import Scores
from hiczarr.classifiers.weights import Arrays

_DEVIATIONS = 4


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
