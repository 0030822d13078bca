"""A stored clustering, as users and other steps read it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from hiczarr.dataset.cells import Cells, cluster_columns
from hiczarr.formats.tsv import write_tsv
from hiczarr.schema.cluster import ClusterParameters, Clusters, Influence
from hiczarr.schema.store import Run
from hiczarr.store.store import Store

if TYPE_CHECKING:
    from pandas import DataFrame


_TECHNICAL = re.compile(r"batch|donor|experiment|ingest|lane|library|plate|replicate|sample", re.I)
_WORRYING_SHARE = 0.5


@dataclass(frozen=True)
class Clustering:
    """Its rows are the cells that the store held when it was made, in the store's order."""

    store: Store
    run: Run
    parameters: ClusterParameters
    column: str | None = None
    """The column of the cell table that `cluster` has just put these clusters in."""

    @classmethod
    def of(cls, store: Store, run: Run) -> Self:
        return cls(store, run, run.parameters(ClusterParameters))

    @cached_property
    def description(self) -> Clusters:
        return self.store.read(self.run).document(Clusters)

    @cached_property
    def labels(self) -> list[int | None]:
        """Each cell's cluster. The largest is 1."""
        return [number or None for number in self._numbers.tolist()]

    @cached_property
    def clusters(self) -> DataFrame:
        """`cell` and `cluster`."""
        import pandas as pd

        return pd.DataFrame(
            {"cell": self._names, "cluster": pd.array(self.labels, "Int64")}, self._names
        )

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write `clusters` as a table."""
        write_tsv(path, {"cell": self._names, "cluster": self.labels})

    @cached_property
    def influences(self) -> list[Influence]:
        """Of depth, then of each column of today's cell table that could be a batch.

        They are measured on what was clustered, so after any correction.
        """
        data = self.store.read(self.run)
        rows, scores = data.load("rows"), data.load("scores").astype(np.float64)
        numbers, depth = self._numbers[rows], np.log(self._cells.cis[rows])
        shares = explained_by_line(scores, depth)
        follows = float(explained_by_groups(depth[:, None], numbers)[0])
        found = [_influence("depth", shares, scores, follows)]
        membership = np.eye(numbers.max() + 1, dtype=np.float32)[numbers]
        for name, groups in self._groupings():
            if 2 <= len(np.unique(groups[rows])) <= len(rows) / 2:
                follows = overall(explained_by_groups(membership, groups[rows]), membership)
                shares = explained_by_groups(scores, groups[rows])
                found.append(_influence(name, shares, scores, follows))
        return found

    @cached_property
    def warnings(self) -> list[str]:
        """Why the clusters may mislead."""
        depth, *columns = self.influences
        warnings = [
            f"{column.source!r} explains {column.clusters:.0%} of the clustering. If it is "
            "technical, and each batch holds the same types, correct for it with --batch."
            for column in columns
            if column.clusters > _WORRYING_SHARE and _TECHNICAL.search(column.source)
        ]
        if depth.clusters > _WORRYING_SHARE:
            warnings.append(
                f"The clusters explain {depth.clusters:.0%} of the variance of depth, so they may "
                "differ in sequencing and not in type."
            )
        return [*warnings, *self.description.notes]

    def __repr__(self) -> str:
        method, sizes = self.parameters.method, self.description.sizes
        return f"Clustering(run={self.run.id!r}, method={method!r}, sizes={sizes})"

    @cached_property
    def _numbers(self) -> np.ndarray:
        return self.store.read(self.run).load("clusters")

    @cached_property
    def _cells(self) -> Cells:
        return Cells.of(self.store, self.run).required()

    @property
    def _names(self) -> list[str]:
        return self._cells.names

    def _groupings(self) -> Iterator[tuple[str, np.ndarray]]:
        cells, skipped = self._cells, {self.parameters.label, *cluster_columns(self.store)}
        for name in cells.columns:
            if name not in skipped:
                yield name, np.unique([v or "" for v in cells.column(name)], return_inverse=True)[1]
        sizes = [len(batch.cells.names) for batch in cells.batches]
        yield "ingest", np.repeat(np.arange(len(sizes)), sizes)


def _influence(source: str, shares: np.ndarray, scores: np.ndarray, clusters: float) -> Influence:
    return Influence(
        source=source,
        components=shares.tolist(),
        overall=overall(shares, scores),
        clusters=clusters,
    )


def explained_by_line(values: np.ndarray, covariate: np.ndarray) -> np.ndarray:
    """The squared correlation of each column with the covariate."""
    values, covariate = values - values.mean(axis=0), covariate - covariate.mean()
    return _share((covariate @ values) ** 2, (covariate @ covariate) * (values**2).sum(axis=0))


def explained_by_groups(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Between-group over total variance, less what so many groups would explain by chance."""
    values = values - values.mean(axis=0)
    _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    sums = np.zeros((len(sizes), values.shape[1]))
    np.add.at(sums, codes, values)
    share = _share((sums**2 / sizes[:, None]).sum(axis=0), (values**2).sum(axis=0))
    chance = (len(sizes) - 1) / max(len(values) - 1, len(sizes))
    return np.maximum(share - chance, 0) / (1 - chance)


def overall(shares: np.ndarray, values: np.ndarray) -> float:
    """The share of all columns' variance together."""
    variances = values.var(axis=0)
    return float(_share(shares @ variances, variances.sum()))


def _share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return np.minimum(part / np.where(whole > 1e-20, whole, np.inf), 1)
