"""Agreement between labels and predictions, with bootstrap intervals.

Every metric but AUC is a function of the contingency table, so the bootstrap redraws the table
instead of the cells and costs the same for a hundred cells as for a million.
"""

from collections import Counter
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment
from scipy.sparse import eye_array
from scipy.special import entr, gammaln

from hiczarr.schema.evaluation import Estimate, Metrics, Reliability, Roc

CONFIDENCE = 0.99
_RESAMPLES = 2000
_TABLE_ENTRIES_AT_ONCE = 2**22
_ROC_POINTS = 200


def classification_metrics(
    labels: np.ndarray,
    predicted: np.ndarray,
    probabilities: np.ndarray | None = None,
    *,
    confidence: float = CONFIDENCE,
    seed: int = 0,
) -> Metrics:
    """Score predictions against labels. Both are class numbers, the columns of `probabilities`."""
    size = int(max(labels.max(), predicted.max())) + 1
    metrics = _bootstrap(contingency(labels, predicted, size, size), confidence, seed)
    if probabilities is None:
        return metrics
    return metrics.model_copy(update={"auc": _mean_auc(labels, probabilities, confidence, seed)})


def clustering_metrics(
    labels: ArrayLike, clusters: ArrayLike, *, confidence: float = CONFIDENCE, seed: int = 0
) -> Metrics:
    """Score clusters against labels, of any type, through their best one-to-one matching."""
    rows = np.unique(labels, return_inverse=True)[1]
    columns = np.unique(clusters, return_inverse=True)[1]
    height = int(rows.max()) + 1
    table = contingency(rows, columns, height, max(height, int(columns.max()) + 1))
    matched = linear_sum_assignment(table, maximize=True)[1]
    order = np.concatenate([matched, np.setdiff1d(np.arange(table.shape[1]), matched)])
    return _bootstrap(table[:, order], confidence, seed)


def contingency(rows: np.ndarray, columns: np.ndarray, height: int, width: int) -> np.ndarray:
    flat = rows.astype(np.int64) * width + columns
    return np.bincount(flat, minlength=height * width).reshape(height, width)


def proportion(hits: int, total: int, confidence: float) -> Estimate:
    """A share with Wilson's interval."""
    z, share = NormalDist().inv_cdf((1 + confidence) / 2), hits / total
    centre = (hits + z**2 / 2) / (total + z**2)
    half = z * (hits * (1 - share) + z**2 / 4) ** 0.5 / (total + z**2)
    return Estimate(
        value=share, low=min(share, max(0, centre - half)), high=max(share, min(1, centre + half))
    )


def roc(positive: np.ndarray, scores: np.ndarray) -> Roc:
    """One class against the rest, thinned to points evenly spaced along the curve."""
    order = np.argsort(-scores, kind="stable")
    ends = np.append(np.diff(scores[order]) != 0, True)
    true, false = (
        np.append(0, np.cumsum(side[order])[ends]) / max(1, side.sum())
        for side in (positive, ~positive)
    )
    kept = np.unique(np.searchsorted(true + false, np.linspace(0, 1, _ROC_POINTS) * 2))
    kept = kept.clip(max=len(true) - 1)
    return Roc(
        false_positive_rate=false[kept].round(5).tolist(),
        true_positive_rate=true[kept].round(5).tolist(),
        auc=float(np.trapezoid(true, false)),
    )


def reliability(probability: np.ndarray, correct: np.ndarray) -> Reliability:
    """How often the best type was right, against how sure the model said it was."""
    bins = np.minimum((probability * 10).astype(int), 9)
    cells = np.bincount(bins)
    held = cells > 0
    stated, observed = (np.bincount(bins, x)[held] / cells[held] for x in (probability, correct))
    return Reliability(
        probability=stated.tolist(),
        accuracy=observed.tolist(),
        cells=cells[held].tolist(),
        error=float(np.average(np.abs(stated - observed), weights=cells[held])),
    )


def _bootstrap(table: np.ndarray, confidence: float, seed: int) -> Metrics:
    """Redraw each label's cells apart, so that no resample loses a rare class."""
    rng = np.random.default_rng(seed)
    # A label without mistakes would never draw one, so it gets room for some.
    support, sizes = table > 0, table.sum(1)
    flawless = np.flatnonzero((table.diagonal() == sizes) & (sizes > 0))
    support[flawless, (flawless + 1) % table.shape[1]] = True
    filled = [row[held] for row, held in zip(table, support, strict=True) if held.any()]
    # Chance information depends on the margins alone, which resamples barely move.
    chance = _chance_information(table)
    step = int(np.clip(_TABLE_ENTRIES_AT_ONCE // support.sum(), 1, _RESAMPLES))
    draws = []
    for _ in range(-(-_RESAMPLES // step)):
        entries = np.hstack([_redrawn(row, 1 / len(filled), step, rng) for row in filled])
        draws.append(_from_entries(support, entries, chance))
    return Metrics(
        **{
            name: _estimate(value[0], np.concatenate([draw[name] for draw in draws]), confidence)
            for name, value in _from_entries(support, table[support][None], chance).items()
        }
    )


def _redrawn(row: np.ndarray, unseen: float, draws: int, rng: np.random.Generator) -> np.ndarray:
    """One label's cells. An empty entry weighs as much as `unseen` cells, on average."""
    weights = row + (row == 0) * rng.gamma(unseen, size=(draws, 1))
    return rng.multinomial(row.sum(), weights / weights.sum(1, keepdims=True))


def _estimate(value: float, draws: np.ndarray, confidence: float) -> Estimate:
    low, high = np.quantile(draws, [(1 - confidence) / 2, (1 + confidence) / 2])
    return Estimate(value=value, low=min(low, value), high=min(1.0, max(high, value)))


def _from_entries(support: np.ndarray, entries: np.ndarray, chance: float) -> dict[str, np.ndarray]:
    """The metrics of tables that each have a row of `entries` at the positions of `support`.

    The diagonal holds the right predictions.
    """
    rows, columns = np.nonzero(support)
    entries, total = entries.astype(np.float64), float(entries[0].sum())
    by_row, by_column = (eye_array(n, format="csr") for n in support.shape)
    labelled, called = entries @ by_row[rows], entries @ by_column[columns]
    hits = (entries * (rows == columns)) @ by_row[rows]
    matched = called[:, : hits.shape[1]]
    spread = (total**2 - (labelled**2).sum(1)) * (total**2 - (called**2).sum(1))

    both, first, second = (_pairs(x) for x in (entries, labelled, called))
    expected_pairs = first * second / max(1, total * (total - 1) / 2)

    mean_entropy = (entr(labelled / total).sum(1) + entr(called / total).sum(1)) / 2
    information = np.maximum(2 * mean_entropy - entr(entries / total).sum(1), 0)
    return {
        "accuracy": hits.sum(1) / total,
        "balanced_accuracy": _ratio(hits, labelled).sum(1) / (labelled > 0).sum(1),
        "mcc": _ratio(hits.sum(1) * total - (labelled * matched).sum(1), np.sqrt(spread)),
        "f1": (labelled * _ratio(2 * hits, labelled + matched)).sum(1) / total,
        "precision": (labelled * _ratio(hits, matched)).sum(1) / total,
        "ari": _ratio(both - expected_pairs, (first + second) / 2 - expected_pairs, 1),
        "nmi": _ratio(information, mean_entropy, 1),
        "ami": _ratio(information - chance, mean_entropy - chance, 1),
    }


def _pairs(counts: np.ndarray) -> np.ndarray:
    return (counts * (counts - 1) / 2).sum(1)


def _ratio(top: np.ndarray, bottom: np.ndarray, undefined: float = 0) -> np.ndarray:
    return np.divide(top, bottom, out=np.full(top.shape, float(undefined)), where=bottom > 1e-12)


def _chance_information(table: np.ndarray) -> float:
    """The mean mutual information of tables with these margins: a hypergeometric sum."""
    total = int(table.sum())
    factorial = gammaln(np.arange(total + 1) + 1)
    expected = 0.0
    for a, rows in Counter(table.sum(1).tolist()).items():
        for b, columns in Counter(table.sum(0).tolist()).items():
            n = np.arange(max(1, a + b - total), min(a, b) + 1)
            odds = factorial[[a, b, total - a, total - b]].sum() - factorial[total]
            odds -= (
                factorial[n] + factorial[a - n] + factorial[b - n] + factorial[total - a - b + n]
            )
            terms = np.exp(odds) * n / total * np.log(total * n / (a * b))
            expected += rows * columns * terms.sum()
    return float(expected)


def _mean_auc(
    labels: np.ndarray, probabilities: np.ndarray, confidence: float, seed: int
) -> Estimate | None:
    """To first order AUC is a sum of each cell's own influence (DeLong), so those are redrawn."""
    classes = np.unique(labels)
    if len(classes) < 2:
        return None
    influence, areas = np.zeros(len(labels)), []
    for label in classes:
        positive, scores = labels == label, probabilities[:, label]
        above = _share_below(scores[positive], scores[~positive])
        below = 1 - _share_below(scores[~positive], scores[positive])
        areas.append(above.mean())
        influence[positive] += (above - areas[-1]) / len(above)
        influence[~positive] += (below - areas[-1]) / len(below)
    # Pooling cells of nearly equal influence makes the draws independent of their number.
    pools = np.unique(np.digitize(influence, np.histogram_bin_edges(influence, 256)), False, True)[
        1
    ]
    sizes = np.bincount(pools)
    counts = np.random.default_rng(seed).multinomial(len(labels), sizes / len(labels), _RESAMPLES)
    shifts = counts @ (np.bincount(pools, influence) / sizes) / len(classes)
    area = float(np.mean(areas))
    return _estimate(area, np.maximum(area + shifts, 0), confidence)


def _share_below(scores: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The share of `others` under each score, ties counting half."""
    others = np.sort(others)
    under, through = np.searchsorted(others, scores), np.searchsorted(others, scores, "right")
    return (under + through) / (2 * len(others))
