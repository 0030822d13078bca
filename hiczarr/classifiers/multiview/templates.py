"""Each view's weights: learning them, and the evidence that they give about a cell."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from hiczarr.classifiers.multiview.design import Block, Design
from hiczarr.classifiers.multiview.discriminant import Evidence, reliability
from hiczarr.classifiers.multiview.ridge import FoldedRidge, Groups, centre, spread
from hiczarr.classifiers.multiview.views import VIEWS, Views, decay, depth, diagonal_share
from hiczarr.numerics.pools import Contacts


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
