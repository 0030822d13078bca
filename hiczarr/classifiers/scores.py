"""What any model says about cells, before calibration."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Scores:
    logits: np.ndarray
    """Cells by classes, such as log probabilities; -inf for a class that was never seen."""
    novelty: np.ndarray
    """One number a cell, on any scale: larger for a cell less like the training cells."""

    def __getitem__(self, rows: np.ndarray | slice) -> "Scores":
        return Scores(self.logits[rows], self.novelty[rows])

    @staticmethod
    def joined(parts: Sequence["Scores"]) -> "Scores":
        return Scores(
            np.concatenate([part.logits for part in parts]),
            np.concatenate([part.novelty for part in parts]),
        )


@dataclass(frozen=True)
class Validation:
    """Scores of training cells, or of thinned copies of them, from fits that left them out."""

    scores: Scores
    labels: np.ndarray
    depths: np.ndarray
    """Cis contacts."""
