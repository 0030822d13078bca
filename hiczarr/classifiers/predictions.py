"""From a model's scores to predictions: calibrated probabilities, and why a cell has no type."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from hiczarr.classifiers.weights import softmax
from hiczarr.schema.classify import Calibration, ModelCard, Subtype
from hiczarr.schema.evaluation import Tally

MAX_LACKING = 0.25
"""The share of the model's chromosomes, by length, that a cell may have no contact on."""

_CONTACTS_TO_COVER = 200
_LEAST_PROBABILITY = 1e-30


@dataclass(frozen=True)
class Scores:
    logits: np.ndarray
    """Cells by classes, such as log probabilities; -inf for a class that was never seen."""
    novelty: np.ndarray
    """One number a cell, on any scale: larger for a cell less like the training cells."""
    notes: tuple[str, ...] = ()
    """What the model concluded from the cells taken together, in sentences for the user."""

    def __getitem__(self, rows: np.ndarray | slice) -> "Scores":
        return Scores(self.logits[rows], self.novelty[rows], self.notes)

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
    """Cells by types. NaN for a cell of which nothing can be said."""
    reasons: np.ndarray
    subtypes: np.ndarray | None = None
    """With two levels of label, cells by subtypes. A type's subtypes add up to its probability."""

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

    @property
    def coordinates(self) -> np.ndarray:
        """Cells by types: centred log probabilities, in which cells of a type lie together."""
        logs = np.log(np.maximum(self.probabilities, _LEAST_PROBABILITY))
        return logs - logs.mean(axis=1, keepdims=True)

    def centres(self, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each type's mean `coordinates`, and its cells' deviation from them on one axis.

        Cells whose label is -1, or that have no probabilities, are left out.
        """
        known = (labels >= 0) & (self.best >= 0)
        points, labels, types = self.coordinates[known], labels[known], self.probabilities.shape[1]
        sizes, centres = np.maximum(np.bincount(labels, minlength=types), 1), np.zeros((types,) * 2)
        np.add.at(centres, labels, points / sizes[labels, None])
        squares = np.square(points - centres[labels]).sum(axis=1) / (types - 1)
        spread = np.sqrt(np.bincount(labels, squares, types) / sizes)
        return centres.astype(np.float32), spread.astype(np.float32)

    def best_subtypes(self, parents: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The likeliest subtype of each cell's `best` type, or -1, and its probability."""
        assert self.subtypes is not None
        within = np.where(parents == self.best[:, None], self.subtypes, -1)
        scored = self.best >= 0
        return np.where(scored, within.argmax(1), -1), np.where(scored, within.max(1), np.nan)

    def tally(self, classes: Sequence[str]) -> Tally:
        counts = np.bincount(self.best[self.reasons == Reason.NONE], minlength=len(classes))
        types = dict(zip(classes, counts.tolist(), strict=True))
        return Tally(cells=len(self.reasons), types=types, unknown=self.unknown)

    def __getitem__(self, rows: np.ndarray) -> "Predictions":
        subtypes = None if self.subtypes is None else self.subtypes[rows]
        return Predictions(self.probabilities[rows], self.reasons[rows], subtypes)


def parent_numbers(classes: Sequence[str], subtypes: Sequence[Subtype]) -> np.ndarray:
    """The number of each subtype's type."""
    numbers = {name: number for number, name in enumerate(classes)}
    return np.array([numbers[subtype.type] for subtype in subtypes], np.intp)


def sum_by_type(probabilities: np.ndarray, parents: np.ndarray) -> np.ndarray:
    """From cells by subtypes to cells by types."""
    types = range(parents.max() + 1)
    return np.column_stack([probabilities[:, parents == k].sum(axis=1) for k in types])


def predict_cells(
    card: ModelCard,
    scores: Scores,
    depths: np.ndarray,
    lacking: np.ndarray,
    min_probability: float | None = None,
) -> Predictions:
    """As `predict_types`, for a model of one level of label or two."""
    calibration = card.calibration
    if min_probability is not None:
        calibration = calibration.model_copy(update={"min_probability": min_probability})
    if not card.subtypes:
        return predict_types(calibration, scores, depths, lacking)
    parents = parent_numbers(card.classes, card.subtypes)
    found = predict_types(calibration, scores, depths, lacking, parents)
    # Cells labelled with their type alone teach the type. Its named subtypes share their part.
    named = np.array([subtype.name is not None for subtype in card.subtypes])
    shares = np.maximum(_calibrated(calibration, scores, depths), _LEAST_PROBABILITY) * named
    shares /= sum_by_type(shares, parents)[:, parents]
    return replace(found, subtypes=shares * found.probabilities[:, parents])


def predict_types(
    calibration: Calibration,
    scores: Scores,
    depths: np.ndarray,
    lacking: np.ndarray,
    parents: np.ndarray | None = None,
) -> Predictions:
    """Judge each cell alone, from its scores, its cis contacts and the share of genome it lacks.

    If the scores are those of subtypes, `parents` has the type of each.
    """
    limit = _at_depths(calibration, depths, [s.novelty_limit for s in calibration.strata])
    probabilities = _calibrated(calibration, scores, depths)
    if parents is not None:
        probabilities = np.minimum(sum_by_type(probabilities, parents), 1)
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


def _calibrated(calibration: Calibration, scores: Scores, depths: np.ndarray) -> np.ndarray:
    logs = np.log([stratum.temperature for stratum in calibration.strata]).tolist()
    temperature = np.exp(_at_depths(calibration, depths, logs))
    return softmax(scores.logits / temperature[:, None]).astype(np.float32)


def _at_depths(calibration: Calibration, depths: np.ndarray, values: list[float]) -> np.ndarray:
    """From one value for each stratum to one for each cell, by the log of depth."""
    knots = np.log([stratum.depth for stratum in calibration.strata])
    return np.interp(np.log(np.maximum(depths, 1)), knots, values)
