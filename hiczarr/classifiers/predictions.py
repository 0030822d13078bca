"""From a model's scores to predictions: calibrated probabilities, and why a cell has no type."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from hiczarr.classifiers.weights import softmax
from hiczarr.schema.classify import Calibration
from hiczarr.schema.evaluation import Tally

MAX_LACKING = 0.25
"""The share of the model's chromosomes, by length, that a cell may have no contact on."""

_CONTACTS_TO_COVER = 200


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


class Reason(IntEnum):
    """Why a cell is `unknown`. Stores hold these numbers."""

    NONE = 0
    EMPTY = 1
    TOO_SHALLOW = 2
    LACKS_CHROMOSOMES = 3
    UNLIKE_EVERY_KNOWN_TYPE = 4
    UNCERTAIN = 5
    NOT_EMBEDDED = 6

    @property
    def text(self) -> str:
        return self.name.lower().replace("_", " ") if self else ""


@dataclass(frozen=True)
class Predictions:
    probabilities: np.ndarray
    """Cells by classes. NaN for a cell of which nothing can be said."""
    reasons: np.ndarray

    @property
    def best(self) -> np.ndarray:
        """The likeliest class, or -1 where there is none."""
        return np.where(np.isnan(self.probability), -1, self.probabilities.argmax(axis=1))

    @property
    def probability(self) -> np.ndarray:
        return self.probabilities.max(axis=1)

    @property
    def unknown(self) -> dict[str, int]:
        """How many cells got no type, by reason."""
        counts = np.bincount(self.reasons, minlength=len(Reason))
        return {reason.text: int(counts[reason]) for reason in Reason if reason and counts[reason]}

    def tally(self, classes: Sequence[str]) -> Tally:
        counts = np.bincount(self.best[self.reasons == Reason.NONE], minlength=len(classes))
        types = dict(zip(classes, counts.tolist(), strict=True))
        return Tally(cells=len(self.reasons), types=types, unknown=self.unknown)

    def __getitem__(self, rows: np.ndarray) -> "Predictions":
        return Predictions(self.probabilities[rows], self.reasons[rows])


def predict_types(
    calibration: Calibration, scores: Scores, depths: np.ndarray, lacking: np.ndarray
) -> Predictions:
    """Judge each cell alone, from its scores, its cis contacts and the share of genome it lacks."""
    strata = calibration.strata
    at, knots = np.log(np.maximum(depths, 1)), np.log([stratum.depth for stratum in strata])
    temperature = np.exp(np.interp(at, knots, np.log([s.temperature for s in strata])))
    limit = np.interp(at, knots, [stratum.novelty_limit for stratum in strata])
    probabilities = softmax(scores.logits / temperature[:, None]).astype(np.float32)
    empty, incomplete = (depths == 0) | (lacking >= 1), lacking > MAX_LACKING
    rules = [
        (depths == 0, Reason.EMPTY),
        # A cell with a handful of contacts misses chromosomes merely because it is shallow.
        (empty | (incomplete & (depths >= _CONTACTS_TO_COVER)), Reason.LACKS_CHROMOSOMES),
        (np.isnan(probabilities[:, 0]), Reason.NOT_EMBEDDED),
        (incomplete | (depths < calibration.min_depth), Reason.TOO_SHALLOW),
        (scores.novelty > limit, Reason.UNLIKE_EVERY_KNOWN_TYPE),
        (probabilities.max(axis=1) < calibration.min_probability, Reason.UNCERTAIN),
    ]
    reasons = np.select([holds for holds, _ in rules], [reason for _, reason in rules])
    probabilities[empty] = np.nan
    return Predictions(probabilities, reasons.astype(np.uint8))
