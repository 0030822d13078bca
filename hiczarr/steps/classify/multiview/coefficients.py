"""Each view's coefficients, by ridge regression for all inner folds at once."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from hiczarr.dataset.rows import pixel_blocks
from hiczarr.numerics.pools import Contacts
from hiczarr.steps.classify.multiview.discriminant import Columns, ViewScores, reliability
from hiczarr.steps.classify.multiview.views import (
    PooledMap,
    Views,
    decay,
    depth,
    diagonal_share,
    effective_depth,
)

MAX_ROWS = 400
"""Of the regressions, whose time is quadratic in this, unless each class and fold needs one."""
_SAMPLE_CELLS = 600
SAMPLE_A_CLASS = 40
BLOCK_CELLS = 64
BLOCK_PIXELS = 2**20

_PRIOR_ROWS = 100
_LEAST_COVERAGE = 0.002
"""Added to every step, as a share of the mean, so that an empty one has no infinite bias."""
_FREE_INTERCEPT = 1e4
"""Rows are centred on a mean that includes the fold left out. Only a free intercept cancels it."""


@dataclass(frozen=True, eq=False)
class Block:
    """Cells of one inner fold that are read together."""

    cells: np.ndarray
    fold: int
    sampled: bool
    """Its cells make the pooled map and the validation, besides the regressions."""


@dataclass(frozen=True)
class Design:
    blocks: list[Block]
    """Fold by fold."""
    group: np.ndarray
    """Each cell's row in the regressions."""
    group_label: np.ndarray
    group_fold: np.ndarray

    @classmethod
    def of(cls, labels: np.ndarray, folds: int, pixels: np.ndarray) -> Self:
        """For cells in random order, which have at most so many `pixels` each."""
        sizes = np.unique(labels, return_counts=True)[1]
        # With more folds than a class has cells, most folds would hold out none of them.
        folds, (order, rank) = max(2, min(folds, sizes.max())), ranks(labels)
        position = np.argsort(order)
        fold = position % folds
        sampled = rank < max(SAMPLE_A_CLASS, quota(sizes, _SAMPLE_CELLS))
        blocks = [
            Block(part, k, is_sample)
            for k in range(folds)
            for is_sample in (True, False)
            if len(cells := np.flatnonzero((fold == k) & (sampled == is_sample)))
            for part in pixel_blocks(cells, pixels, BLOCK_CELLS, BLOCK_PIXELS)
        ]
        # A multiple of the folds, so that the cells of a row share their fold.
        rows = -(-quota(sizes, MAX_ROWS) // folds) * folds
        leader = order[position - rank + rank % rows]
        leaders = np.unique(leader)
        return cls(blocks, np.searchsorted(leaders, leader), labels[leaders], fold[leaders])


def ranks(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The cells class by class, and each cell's number within its class.

    Classes go by their first cells, not their numbers, so renaming one changes nothing.
    """
    _, first, codes = np.unique(labels, return_index=True, return_inverse=True)
    order = np.argsort(first[codes], kind="stable")
    position = np.argsort(order)
    return order, position - position[first][codes]


def quota(sizes: np.ndarray, total: int) -> int:
    """The most cells a class may give, at least one, for all to give no more than `total`."""
    ordered = np.sort(sizes)
    level = (total - np.cumsum(ordered) + ordered) // np.arange(len(sizes), 0, -1)
    return max(1, int(level[level < ordered][0] if (level < ordered).any() else ordered[-1]))


@dataclass(frozen=True)
class Groups:
    """Rows of a regression. Each pools cells of one class and one inner fold, often just one."""

    label: np.ndarray
    fold: np.ndarray
    """-1 for a pseudobulk, which is never held out."""
    weight: np.ndarray
    """The sum of its cells' weights."""


@dataclass(frozen=True)
class Pseudobulk:
    """Many training cells of one class, added up once for all the splits that train on them."""

    label: int
    cells: int
    weight: float
    """The sum of its cells' weights."""
    counts: np.ndarray
    """The upper triangle of their weighted mean, at their typical depth."""


def centre(sums: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Turn weighted sums, in place, into deviations that vary as one cell's. Returns the mean."""
    mean = sums.sum(axis=0) / np.float32(weights.sum())
    for row, weight in zip(sums, weights.astype(np.float32), strict=True):
        row -= weight * mean
        row /= np.sqrt(weight)
    return mean


def spread(rows: np.ndarray, kinds: np.ndarray, support: np.ndarray) -> np.ndarray:
    """What to divide each pool by, given how many rows have a contact in it.

    A pool that few rows touch takes the variance of its kind. Its observed variance would
    shrink exactly the contacts of training cells, which would then score more alike than new cells.
    """
    squares = np.einsum("ij,ij->j", rows, rows)
    usual = (np.bincount(kinds, squares) / np.bincount(kinds))[kinds]
    variance = usual + (squares - usual) * support / (support + _PRIOR_ROWS)
    floor = np.median(variance[variance > 0]) if variance.any() else 1
    return np.sqrt(variance + floor).astype(np.float32)


class FoldedRidge:
    """Regresses class on centred rows, with an intercept, once without each fold."""

    def __init__(self, rows: np.ndarray, groups: Groups, classes: int, penalty: float) -> None:
        root, gram = np.sqrt(groups.weight), (rows @ rows.T).astype(np.float64)
        unit = float(np.median(np.diag(gram)[groups.fold >= 0])) or 1.0
        self._inverse = np.linalg.inv(
            gram + unit * (_FREE_INTERCEPT * np.outer(root, root) + penalty * np.eye(len(root)))
        )
        self._targets = np.eye(classes)[groups.label] * root[:, None]
        self._dual = self._inverse @ self._targets
        self._fold = groups.fold

    def without(self, fold: int) -> np.ndarray:
        """Classes by rows: how much of each row is in the weights. Those of this fold have none.

        Each class's are divided by its size, so that they follow its mean and not its sum.
        """
        out = np.flatnonzero(self._fold == fold)
        coupling = self._inverse[:, out]
        dual = self._dual - coupling @ np.linalg.solve(coupling[out], self._dual[out])
        dual[out] = 0
        sizes = np.square(np.delete(self._targets, out, axis=0)).sum(axis=0)
        dual *= np.divide(
            sizes.sum() / max(1, np.count_nonzero(sizes)),
            sizes,
            np.zeros_like(sizes),
            where=sizes > 0,
        )
        return dual.T.astype(np.float32)


@dataclass(frozen=True)
class Coefficients:
    """One view's. A cell's score is that of its pools, less those of its strata and coverage."""

    pools: np.ndarray
    """Classes by pools."""
    strata: np.ndarray
    """Classes by strata: what the average contact at that distance scores."""
    coverage: np.ndarray | None = None
    """Classes by steps: what a contact scores merely by having an end there."""

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: array for name, array in vars(self).items() if array is not None}

    def towards(self, other: "Coefficients", share: float) -> "Coefficients":
        theirs = other.arrays()
        return Coefficients(**{n: a + share * (theirs[n] - a) for n, a in self.arrays().items()})


def view_scores(
    views: Views, coefficients: Mapping[str, Coefficients], contacts: Contacts
) -> ViewScores:
    """The diagonal's share, the decay curve, then each view's score for each class."""
    counts = contacts.by_distance(views.strata)
    weights = views.decay_weights(counts)
    contacts, totals = contacts.reweighted(views.strata, weights), counts * weights
    by_bin = contacts.by_bin(views.bins.sum())
    coverage = None if views.steps is None else views.coverage(by_bin)
    columns, shared = [diagonal_share(counts), decay(counts)], []
    for name, view in views.table.items():
        given = coefficients[name]
        pools = (
            views.pooled(name, contacts) if view.shows_pattern else views.pooled_bins(name, by_bin)
        )
        scores = pools @ given.pools.T - totals @ given.strata.T
        if coverage is not None and given.coverage is not None:
            scores -= coverage @ given.coverage.T
        columns.append(scores / np.maximum(totals @ view.counted(totals.shape[1]), 1)[:, None])
        if views.scores_shared_pattern(name):
            shared.append(columns[-1][:, -1])
    # Random ligations weaken the shared pattern at every scale, so only its shape is kept.
    level = sum(shared) / max(1, len(shared))
    for column in shared:
        column -= level
    return ViewScores(np.hstack(columns), effective_depth(counts, weights))


def score_columns(views: Views, classes: int) -> Columns:
    """What each column of `view_scores` is."""
    learnt, pattern = ([False] * (1 + views.strata[-1]) for _ in range(2))
    for name, view in views.table.items():
        learnt += [True] * classes + [False] * views.scores_shared_pattern(name)
        pattern += [view.shows_pattern] * (len(learnt) - len(pattern))
    return Columns(np.array(learnt), np.array(pattern))


class Sums:
    """The training cells' weighted shares of contacts, added up by row of the regressions."""

    def __init__(
        self,
        views: Views,
        design: Design,
        blocks: Iterable[tuple[Block, Contacts]],
        typical_depth: float,
        pooled: PooledMap,
        pseudobulks: Sequence[Pseudobulk],
    ) -> None:
        self._views, first = views, len(design.group_label)
        rows = first + len(pseudobulks)
        self.pools = {
            name: np.zeros((rows, views.pools[name].size), np.float32)
            for name, view in views.table.items()
            if view.shows_pattern
        }
        self.strata = np.zeros((rows, views.strata[-1] + 1), np.float32)
        self._by_bin = np.zeros((2, rows, views.bins.sum()), np.float32)
        self.groups = Groups(
            np.array([*design.group_label, *(bulk.label for bulk in pseudobulks)]),
            np.array([*design.group_fold, *[-1] * len(pseudobulks)]),
            np.zeros(rows),
        )
        for block, contacts in blocks:
            totals = contacts.by_distance(views.strata)
            weights = reliability(depth(totals), typical_depth)
            self._add(contacts, totals, design.group[block.cells], weights)
        for row, bulk in enumerate(pseudobulks, first):
            contacts = pooled.as_cell(bulk.counts)
            totals = contacts.by_distance(views.strata)
            self._add(contacts, totals, np.array([row]), np.array([bulk.weight]))
        self.coverage = views.coverage(self._by_bin)
        for name in views.table.keys() - self.pools.keys():
            self.pools[name] = views.pooled_bins(name, self._by_bin)

    def _add(
        self, contacts: Contacts, totals: np.ndarray, rows: np.ndarray, weights: np.ndarray
    ) -> None:
        views = self._views
        factors = share_factors(totals, views.decay_weights(totals)) * weights[:, None]
        shares = contacts.reweighted(views.strata, factors)
        np.add.at(self.groups.weight, rows, weights)
        np.add.at(self.strata, rows, totals * factors)
        shares = replace(shares, cells=len(self.strata), cell=rows.astype(np.int32)[shares.cell])
        shares.by_bin(views.bins.sum(), self._by_bin)
        for name, pools in self.pools.items():
            views.pools[name].add(shares, pools)


def share_factors(totals: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Cells by strata: what makes weighted contacts into shares of the diagonal, or of the rest."""
    factors = weights / depth(totals * weights)[:, None]
    factors[:, 0] = 1 / np.maximum(totals[:, 0], 1)
    return factors


class Bias:
    """The linear model of coverage bias, in which pixel (i, j) grows by the factor 1 + u_i + u_j.

    A cell's u is the least-squares fit to its coverage. With that taken out of a view, no bias of
    the bins moves its scores, to first order.
    """

    def __init__(self, views: Views, pooled: PooledMap) -> None:
        assert views.steps is not None
        self._views, self._inverses = views, list[np.ndarray]()
        maps = list(pooled.chromosomes(pooled.expected))
        total, sizes = sum(map(np.sum, maps)) or 1, np.array([len(matrix) for matrix in maps])
        for matrix in maps:
            both = (matrix + matrix.T) / total
            normal = both + np.diag(both.sum(axis=0) + _LEAST_COVERAGE / sizes.sum())
            self._inverses.append(np.linalg.inv(normal).astype(np.float32))
        self._steps = _slices(np.cumsum(sizes))
        self.usual = views.coverage(pooled.by_stratum.by_bin(views.bins.sum()))
        """Strata by steps: where the ends of one contact fall."""
        _, bin1, bin2, count = pooled.expected.columns
        within = (views.steps - np.repeat(np.cumsum(sizes) - sizes, views.bins)).astype(np.int32)
        shares = (count / total).astype(np.float32)
        self._ends = [Contacts(sizes.max(), within[b], bin1, bin2, shares) for b in (bin1, bin2)]

    def effects(self, name: str) -> list[tuple[slice, slice, np.ndarray]]:
        """For each chromosome: its steps, its pools, and what one more end adds to each pool."""
        pools = self._views.pooled(name, self._ends[0])
        self._views.pools[name].add(self._ends[1], pools)
        parts = zip(self._steps, _slices(self._views.pools[name].ends), self._inverses, strict=True)
        return [(s, p, inverse @ pools[: len(inverse), p]) for s, p, inverse in parts]


def _slices(ends: np.ndarray) -> list[slice]:
    return [slice(start, end) for start, end in pairwise([0, *ends])]


class Regression:
    """One view's, on the shares of contacts that a cell's decay curve leaves unexplained."""

    def __init__(
        self,
        name: str,
        views: Views,
        sums: Sums,
        pooled: PooledMap,
        bias: Bias,
        classes: int,
        penalty: float,
    ) -> None:
        """The view's sums are overwritten."""
        rows, view, self._groups = sums.pools[name], views.table[name], sums.groups
        single = np.count_nonzero(sums.groups.fold >= 0)
        support = np.count_nonzero(rows[:single], axis=0)
        self._rows, self._bias = rows, bias
        self._expected = views.pooled(name, pooled.by_stratum)
        self._counted = view.counted(len(self._expected))
        rows -= sums.strata @ self._expected
        self._effects = bias.effects(name) if view.shows_pattern else []
        excess = sums.coverage - sums.strata @ bias.usual
        for steps, pools, effect in self._effects:
            rows[:, pools] -= excess[:, steps] @ effect
        self._mean = centre(rows, sums.groups.weight)
        self._spread = spread(rows[:single], views.pools[name].kinds, support)
        rows /= self._spread
        self._ridge, self._shared = FoldedRidge(rows, sums.groups, classes, penalty), None
        if views.scores_shared_pattern(name):
            pattern = replace(pooled.plain, count=pooled.expected.count - pooled.plain.count)
            contacts = depth(pooled.observed.by_distance(views.strata)).astype(np.float32)
            self._shared = (views.pooled(name, pattern)[0] / contacts + self._mean) / self._spread

    def without(self, fold: int) -> Coefficients:
        pools = self._ridge.without(fold) @ self._rows
        if self._shared is not None:
            # The other folds' mean less the plain map, scaled so that a cell without it scores -1.
            kept = self._groups.weight * (self._groups.fold != fold)
            shared = self._shared + (np.sqrt(kept) / kept.sum()).astype(np.float32) @ self._rows
            pools = np.vstack([pools, shared / (self._shared @ self._shared or 1)])
        pools /= self._spread
        strata = pools @ self._expected.T + np.outer(pools @ self._mean, self._counted)
        if not self._effects:
            return Coefficients(pools, strata)
        coverage = np.hstack([pools[:, part] @ effect.T for _, part, effect in self._effects])
        return Coefficients(pools, strata - coverage @ self._bias.usual.T, coverage)
