"""A stored clustering, as users and other steps read it."""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from hiczarr.dataset.batches import whole
from hiczarr.dataset.cells import Cells, cluster_columns
from hiczarr.dataset.conditions import Condition
from hiczarr.formats.tsv import write_tsv
from hiczarr.schema.cluster import ClusterParameters, Clusters, Influence
from hiczarr.schema.store import Run, Subset
from hiczarr.steps.cluster.influences import measure_influences, warnings_of
from hiczarr.store.store import Store

if TYPE_CHECKING:
    from pandas import DataFrame


def parent_cluster(store: Store, subset: Subset | None) -> Condition | None:
    """The condition that chose a subset, if that is exactly one cluster of a clustering."""
    parent = Condition.parse(subset.where[0]) if subset and len(subset.where) == 1 else None
    if parent and parent.relation == "=" and "," not in parent.value and parent.value:
        return parent if parent.column in cluster_columns(store) else None
    return None


@dataclass(frozen=True)
class Clustering:
    """Its rows are the cells that it was made from, in the store's order."""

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
    def cluster_names(self) -> list[str]:
        """By size: 1, 2, 3, or 2.1, 2.2, 2.3 for the parts of cluster 2."""
        numbers = range(1, len(self.description.sizes) + 1)
        if self.parent is None:
            return [str(number) for number in numbers]
        return [self.parent.value + f".{number}" * (len(numbers) > 1) for number in numbers]

    @cached_property
    def names(self) -> list[str | None]:
        """Each cell's cluster, as `cluster_names` has it."""
        return [self.cluster_names[number - 1] if number else None for number in self.labels]

    @cached_property
    def parent(self) -> Condition | None:
        """The cluster that this divides, if any."""
        uses = self.run.recipe.uses
        return parent_cluster(self.store, uses.subset if uses else None)

    @cached_property
    def by_cell(self) -> dict[str, str | None]:
        """Each cell's cluster. The parts of a cluster stand beside the other cells' clusters."""
        found = dict(zip(self._cells.names, self.names, strict=True))
        if self.parent is None:
            return found
        everyone = Cells.of(whole(self.store))
        return dict(zip(everyone.names, everyone.column(self.parent.column), strict=True)) | found

    @cached_property
    def clusters(self) -> DataFrame:
        """`cell` and `cluster`, which is a number, or text such as 2.1 if a cluster was divided."""
        import pandas as pd

        cells = list(self.by_cell)
        values = list(self.by_cell.values()) if self.parent else pd.array(self.labels, "Int64")
        return pd.DataFrame({"cell": cells, "cluster": values}, cells)

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write `clusters` as a table."""
        write_tsv(path, {"cell": list(self.by_cell), "cluster": list(self.by_cell.values())})

    @cached_property
    def corrected_scores(self) -> np.ndarray | None:
        """Cells x components, after Harmony; None without `batch`. A cell with none has NaN."""
        if not self.parameters.batch:
            return None
        data = self.store.read(self.run)
        return data.load("corrected") if data.has("corrected") else self._clustered_scores

    @cached_property
    def layout(self) -> np.ndarray:
        """Cells x 2: a UMAP of the scores that were clustered. A cell with none has NaN."""
        data = self.store.read(self.run)
        if data.has("layout"):
            return data.load("layout")
        from hiczarr.numerics.layout import umap_layout

        return umap_layout(self._clustered_scores, self.parameters.seed)

    @cached_property
    def influences(self) -> list[Influence]:
        """Of depth, the cell cycle, and each column of today's cell table that could be a batch.

        They are measured on what was clustered, so after any correction.
        """
        data = self.store.read(self.run)
        rows, scores = data.load("rows"), data.load("scores").astype(np.float64)
        skipped = {self.parameters.label, *cluster_columns(self.store)}
        return measure_influences(self.store, self._cells, rows, scores, self._numbers, skipped)

    @cached_property
    def warnings(self) -> list[str]:
        """Why the clusters may mislead."""
        return [*warnings_of(self.influences, self.parameters.batch), *self.description.notes]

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
    def _clustered_scores(self) -> np.ndarray:
        """With NaN for the cells that only joined their nearest."""
        data = self.store.read(self.run)
        scores = np.full((len(self._numbers), self.description.components), np.nan, np.float32)
        scores[data.load("rows")] = data.load("scores")
        return scores
