"""Each view's coefficients, by ridge regression for all inner folds at once."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from hiczarr.numerics.pools import Contacts
from hiczarr.steps.classify.multiview.discriminant import Evidence, reliability
from hiczarr.steps.classify.multiview.views import VIEWS, Views, decay, depth, diagonal_share

_MAX_ROWS = 1200
"""Of the regressions, whose time is cubic in this, unless each class and fold needs one more."""
_SAMPLE_CELLS = 1000
_SAMPLE_A_CLASS = 40
BLOCK_CELLS = 64

_PRIOR_ROWS = 100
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
    def of(cls, labels: np.ndarray, folds: int, max_cells: int) -> Self:
        """For cells in random order. Every limit takes from the largest classes first."""
        _, first, codes, sizes = np.unique(
            labels, return_index=True, return_inverse=True, return_counts=True
        )
        # Classes go by their first cells, not their numbers, so renaming one changes nothing.
        order = np.argsort(first[codes], kind="stable")
        place = np.argsort(order)
        rank = place - place[first][codes]
        used = rank < _quota(sizes, max_cells)
        fold = (np.cumsum(used[order])[place] - 1) % folds
        sampled = used & (rank < max(_SAMPLE_A_CLASS, _quota(sizes, _SAMPLE_CELLS)))
        blocks = [
            Block(part, k, is_sample)
            for k in range(folds)
            for is_sample in (True, False)
            if len(own := np.flatnonzero(used & (fold == k) & (sampled == is_sample)))
            for part in np.array_split(own, -(-len(own) // BLOCK_CELLS))
        ]
        # A multiple of the folds, so that the cells of a row share their fold.
        rows = -(-_quota(sizes, _MAX_ROWS) // folds) * folds
        leader = order[place - rank + rank % rows]
        leaders = np.unique(leader[used])
        return cls(blocks, np.searchsorted(leaders, leader), labels[leaders], fold[leaders])


def _quota(sizes: np.ndarray, total: int) -> int:
    """The most cells a class may give, at least one, for all to give no more than `total`."""
    ordered = np.sort(sizes)
    level = (total - np.cumsum(ordered) + ordered) // np.arange(len(sizes), 0, -1)
    return max(1, int(level[level < ordered][0] if (level < ordered).any() else ordered[-1]))


@dataclass(frozen=True)
class Groups:
    """Rows of a regression. Each pools cells of one class and one inner fold, often just one."""

    label: np.ndarray
    fold: np.ndarray
    weight: np.ndarray
    """The sum of its cells' weights."""


def centre(sums: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Turn weighted sums, in place, into deviations that vary as one cell's. Returns the mean."""
    mean = sums.sum(axis=0) / np.float32(weights.sum())
    for row, weight in zip(sums, weights.astype(np.float32), strict=True):
        row -= weight * mean
        row /= np.sqrt(weight)
    return mean


def spread(rows: np.ndarray, kinds: np.ndarray, support: np.ndarray) -> np.ndarray:
    """What to divide each pool by, given how many rows have a contact in it.

    A pool that few rows touch takes the variance of its kind. Its own would shrink exactly the
    contacts of training cells, which would then score more alike than new cells do.
    """
    own = np.einsum("ij,ij->j", rows, rows)
    usual = (np.bincount(kinds, own) / np.bincount(kinds))[kinds]
    variance = usual + (own - usual) * support / (support + _PRIOR_ROWS)
    floor = np.median(variance[variance > 0]) if variance.any() else 1
    return np.sqrt(variance + floor).astype(np.float32)


class FoldedRidge:
    """Regresses class on centred rows, with an intercept, once without each fold."""

    def __init__(self, rows: np.ndarray, groups: Groups, penalty: float) -> None:
        root, gram = np.sqrt(groups.weight), (rows @ rows.T).astype(np.float64)
        unit = float(np.median(np.diag(gram))) or 1.0
        self._inverse = np.linalg.inv(
            gram + unit * (_FREE_INTERCEPT * np.outer(root, root) + penalty * np.eye(len(root)))
        )
        self._targets = np.eye(groups.label.max() + 1)[groups.label] * root[:, None]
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
        dual *= np.divide(sizes.mean(), sizes, np.zeros_like(sizes), where=sizes > 0)
        return dual.T.astype(np.float32)


@dataclass(frozen=True)
class Template:
    pools: np.ndarray
    """Classes by pools."""
    strata: np.ndarray
    """Classes by strata: what the average contact at that distance scores."""

    def towards(self, other: "Template", share: float) -> "Template":
        return Template(
            self.pools + share * (other.pools - self.pools),
            self.strata + share * (other.strata - self.strata),
        )


Templates = Mapping[str, Template]


def weigh(views: Views, templates: Templates, contacts: Contacts) -> Evidence:
    """The diagonal's share, the decay curve, then each view's score for each class."""
    totals = contacts.by_distance(views.strata)
    columns, off_diagonal = [diagonal_share(totals), decay(totals)], [False, True]
    for name, template in templates.items():
        view = VIEWS[name]
        # One product a cell, so that its rounding cannot depend on the cells beside it.
        observed = (views.pooled(name, contacts)[:, None] @ template.pools.T)[:, 0]
        whole = np.maximum(totals @ view.counted(totals.shape[1]), 1)
        columns.append((observed - totals @ template.strata.T) / whole[:, None])
        off_diagonal.append(view.kind != "diagonal")
    widths = [column.shape[1] for column in columns]
    kinds = off_diagonal, [False, False, *[True] * len(templates)]
    return Evidence(np.hstack(columns), depth(totals), *(np.repeat(own, widths) for own in kinds))


@dataclass(frozen=True)
class Sums:
    """The training cells' weighted shares of contacts, added up by row of the regressions."""

    pools: Mapping[str, np.ndarray]
    strata: np.ndarray
    groups: Groups


def add_up(
    views: Views, design: Design, blocks: Iterable[tuple[Block, Contacts]], typical_depth: float
) -> Sums:
    rows = len(design.group_label)
    pools = {name: np.zeros((rows, own.size), np.float32) for name, own in views.pools.items()}
    strata, weights = np.zeros((rows, views.strata[-1] + 1), np.float32), np.zeros(rows)
    for block, contacts in blocks:
        totals, group = contacts.by_distance(views.strata), design.group[block.cells]
        weight = reliability(depth(totals), typical_depth)
        np.add.at(weights, group, weight)
        on, off = (weight / whole for whole in (np.maximum(totals[:, 0], 1), depth(totals)))
        cell, bin1, bin2 = contacts.cell, contacts.bin1, contacts.bin2
        count = contacts.count * np.where(bin1 == bin2, on[cell], off[cell])
        shares = Contacts(rows, group[cell].astype(np.int32), bin1, bin2, count.astype(np.float32))
        strata += shares.by_distance(views.strata)
        for name, own in views.pools.items():
            own.add(shares, pools[name])
    return Sums(pools, strata, Groups(design.group_label, design.group_fold, weights))


class Regression:
    """One view's, on the shares of contacts that a cell's decay curve leaves unexplained."""

    def __init__(
        self, name: str, views: Views, sums: Sums, usual: Contacts, penalty: float
    ) -> None:
        """`usual` has where a contact of each stratum falls. The view's sums are overwritten."""
        rows = self._rows = sums.pools[name]
        support = np.count_nonzero(rows, axis=0)
        self._pool = partial(views.pooled, name)
        self._expected = self._pool(usual)
        self._strata = sums.strata / np.sqrt(sums.groups.weight[:, None], dtype=np.float32)
        self._counted = VIEWS[name].counted(usual.cells)
        rows -= sums.strata @ self._expected
        self._mean = centre(rows, sums.groups.weight)
        self._spread = spread(rows, views.pools[name].kinds, support)
        rows /= self._spread
        self._ridge = FoldedRidge(rows, sums.groups, penalty)

    def without(self, fold: int, usual: Contacts) -> Template:
        """`usual` is now of the other folds alone.

        The fold's own contacts are in what was taken from each row. Left in the weights, they
        would move its cells' scores, and new cells would look unlike them.
        """
        dual = self._ridge.without(fold)
        own = dual @ self._strata @ (self._expected - self._pool(usual))
        pools = (dual @ self._rows + own / self._spread) / self._spread
        offsets = np.outer(pools @ self._mean, self._counted)
        return Template(pools, pools @ self._expected.T + offsets)
