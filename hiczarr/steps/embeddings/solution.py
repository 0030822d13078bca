"""A fit to the basis cells, extended to all cells."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hiczarr.numerics.kernel_pca import Components, principal_rotation
from hiczarr.steps.embeddings.protocol import Fit

_SPARE = 3


def width(components: int, basis: int, training: int) -> int:
    """How many components to take from the basis. Landmarks give more, to choose from."""
    return components * (_SPARE if basis < training else 1)


@dataclass(frozen=True, eq=False)
class Solution:
    fit: Fit
    coefficients: np.ndarray
    offset: np.ndarray

    @classmethod
    def of(
        cls,
        found: Components,
        rows: np.ndarray,
        scores: np.ndarray,
        training: np.ndarray,
        count: int,
    ) -> Self:
        """`found` was fitted to `rows`. `scores` has the other cells placed, and is filled in."""
        scores[rows] = found.scores - found.own
        if len(rows) == len(training):
            ordinary = scores.copy()
            ordinary[rows] = found.scores
            return cls(Fit(ordinary, scores), found.coefficients, found.offset)
        # A type too rare to stand out among the landmarks does so among all the fitted cells, so
        # those choose the components. Landmarks stay corrected, or they would form a cluster.
        mean, axes = principal_rotation(scores[training], count)
        narrowed = ((scores - mean) @ axes).astype(np.float32)
        return cls(Fit(narrowed), found.coefficients @ axes, (found.offset + mean) @ axes)

    @property
    def corrected(self) -> np.ndarray:
        return self.fit.scores if self.fit.corrected is None else self.fit.corrected

    def without_first(self, skipped: int) -> Self:
        """Less its first components, unless no other would be left."""
        kept = slice(min(skipped, len(self.offset) - 1), None)
        scores, corrected = self.fit.scores, self.fit.corrected
        fit = Fit(scores[:, kept], None if corrected is None else corrected[:, kept])
        return type(self)(fit, self.coefficients[..., kept], self.offset[kept])
