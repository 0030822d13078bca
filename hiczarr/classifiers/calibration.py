"""From a model's own validation to its temperatures, novelty limits and least depth."""

import numpy as np

from hiczarr.classifiers.predictions import Validation
from hiczarr.classifiers.weights import softmax
from hiczarr.schema.classify import Calibration, DepthStratum

_STRATUM_CELLS = 100
_STRATA_A_DECADE = 3
_LEAST_SKILL = 0.2
_FULL_CLASS = 10
_STRAY_CELLS = 4


def calibrate(
    validation: Validation,
    *,
    outlier_rate: float,
    min_probability: float,
    parents: np.ndarray | None = None,
) -> Calibration:
    """With the `parents` of subtypes, a depth is enough if it tells their types apart."""
    depths, logits = np.maximum(validation.depths, 1), validation.scores.logits
    types = np.arange(logits.shape[1]) if parents is None else parents
    strata = []
    for rows in _depth_strata(depths):
        scores, labels = validation.scores[rows], validation.labels[rows]
        best = types[scores.logits.argmax(axis=1)]
        strata.append(
            DepthStratum(
                depth=np.median(depths[rows]),
                cells=len(rows),
                balanced_accuracy=_balanced_accuracy(best, types[labels]),
                temperature=_temperature(scores.logits, labels),
                novelty_limit=_limit(scores.novelty, outlier_rate),
            )
        )
    classes = len(np.unique(types[np.isfinite(logits).any(axis=0)]))
    # Far below the validated depths nothing is known, however well those went. A few nearly
    # empty cells validate nothing.
    strays = max((len(depths) - 1) // 100, min(len(depths) // 20, _STRAY_CELLS))
    least = max(1, np.sort(depths)[strays] / 2, _half_skill_depth(strata, classes))
    return Calibration(strata=strata, min_depth=round(least), min_probability=min_probability)


def _depth_strata(depths: np.ndarray) -> list[np.ndarray]:
    """Rows in narrow ranges of depth, shallowest first, joined until each has enough of them."""
    ranges = np.round(np.log10(depths) * _STRATA_A_DECADE)
    order = np.argsort(ranges, kind="stable")
    cuts = [0]
    for edge in np.flatnonzero(np.diff(ranges[order])) + 1:
        if min(edge - cuts[-1], len(order) - edge) >= _STRATUM_CELLS:
            cuts.append(int(edge))
    return np.split(order, cuts[1:])


def _temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    """The divisor of the logits with the least log loss, which is convex in its inverse.

    Targets are softened as Platt did, so that a flawless validation does not claim certainty.
    """
    seen = np.isfinite(logits[np.arange(len(labels)), labels])
    logits, labels = logits[seen], labels[seen]
    known = np.isfinite(logits)
    if known.sum(axis=1).max(initial=0) < 2:
        return 1.0
    values = np.where(known, logits - logits.max(axis=1, keepdims=True), 0)
    doubt = 1 / (len(labels) + 2)
    target = (1 - doubt) * values[np.arange(len(labels)), labels].mean()
    target += doubt * np.mean(values.sum(axis=1) / known.sum(axis=1))
    low, high = -12.0, 12.0
    for _ in range(24):
        middle = (low + high) / 2
        expected = (softmax(logits / np.exp(middle)) * values).sum(axis=1).mean()
        low, high = (middle, high) if expected > target else (low, middle)
    return float(np.exp(high))


def _limit(novelty: np.ndarray, rate: float) -> float:
    """The conformal quantile: a new known cell exceeds it with a chance of at most `rate`.

    With too few cells for that promise, the largest novelty seen has to serve.
    """
    if rate == 0:
        return float(np.finfo(np.float32).max)
    rank = int(np.ceil((len(novelty) + 1) * (1 - rate)))
    return float(np.sort(novelty)[min(rank, len(novelty)) - 1])


def _balanced_accuracy(predicted: np.ndarray, labels: np.ndarray) -> float:
    """A class with only a few cells here counts for less, or one of them would decide."""
    sizes = np.bincount(labels)[labels]
    return float(np.average(predicted == labels, weights=np.minimum(sizes, _FULL_CLASS) / sizes))


def _half_skill_depth(strata: list[DepthStratum], classes: int) -> float:
    """The depth under which the model has lost half of its best lead over chance."""
    lead = np.array([stratum.balanced_accuracy for stratum in strata]) - 1 / classes
    first = int(np.argmax(lead >= lead.max() / 2))
    if first == 0 or lead.max() < _LEAST_SKILL:
        return 0
    around = np.log([strata[first - 1].depth, strata[first].depth])
    return float(np.exp(np.interp(lead.max() / 2, lead[first - 1 : first + 1], around)))
