"""Leiden communities of the neighbour graph, for every count of clusters.

Modularity at one resolution cuts large groups apart before it separates small ones. So Leiden
runs at several, each result is joined step by step down to one cluster, and of all partitions
with the same count the one with the least normalised cut is kept.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import igraph
import numpy as np
from scipy.sparse import triu

from hiczarr.numerics.neighbours import (
    directed_graph,
    indicators,
    seeded_igraph,
    shared_neighbour_graph,
)
from hiczarr.schema.cluster import MAX_CLUSTERS

_RESOLUTIONS = (2.0, 1.6, 1.25, 1.0, 0.8, 0.6, 0.4, 0.2, 0.1)
_CELLS_TIMES_RUNS = 45_000
"""Above 5,000 cells Leiden runs at fewer resolutions, and in the end only at the highest."""
_REFINING_ROUNDS = 20


@dataclass(frozen=True, eq=False)
class Partition:
    labels: np.ndarray
    between: np.ndarray
    """The weight of the edges between each two clusters, and within each."""

    @property
    def count(self) -> int:
        return len(self.between)

    @cached_property
    def overlaps(self) -> np.ndarray:
        """For each two clusters, the share of the smaller one's edge weight that leads to the
        other. It is above the diagonal."""
        volumes = self.between.sum(axis=1)
        return np.triu(self.between / np.minimum.outer(volumes, volumes), 1)

    @property
    def overlap(self) -> float:
        return float(self.overlaps.max())

    @cached_property
    def cut(self) -> float:
        """The sum over clusters of the share of their edge weight that leaves them."""
        return float((1 - self.between.diagonal() / self.between.sum(axis=1)).sum())

    def touching(self) -> Iterator[tuple[int, int]]:
        """The pairs of clusters that edges join, by falling overlap."""
        first, second = self.overlaps.nonzero()
        order = np.argsort(-self.overlaps[first, second], kind="stable")
        return zip(first[order].tolist(), second[order].tolist(), strict=True)

    def joined(self, kept: int, gone: int) -> "Partition":
        numbers = np.arange(self.count)
        numbers = np.where(numbers == gone, kept, numbers - (numbers > gone)).astype(np.int32)
        members = indicators(numbers)
        return Partition(numbers[self.labels], members @ (members @ self.between).T)


class Communities:
    """The partitions of some cells, given their scores and each one's nearest neighbours."""

    def __init__(self, scores: np.ndarray, neighbours: np.ndarray, seed: int) -> None:
        self.scores, self.seed = scores - scores.mean(axis=0, dtype=np.float64), seed
        self.weights, self._links = shared_neighbour_graph(neighbours), directed_graph(neighbours)
        self.most = min(MAX_CLUSTERS, len(scores))
        self._resolution = max(_RESOLUTIONS)
        self._counts: set[int] = set()
        edges = triu(self.weights, 1, format="coo")
        self._graph = igraph.Graph(len(scores), np.column_stack(edges.coords))
        self._edge_weights = edges.data

    def leiden(self, resolution: float) -> np.ndarray:
        with seeded_igraph(self.seed):
            weights = self._edge_weights.tolist()
            found = self._graph.community_leiden("modularity", weights, resolution)
        self._counts.add(len(found))
        return np.array(found.membership)

    def partition(self, labels: np.ndarray) -> Partition:
        members = indicators(labels)
        return Partition(labels, (members @ self.weights @ members.T).toarray())

    def best(self, count: int) -> Partition:
        """The partition into `count` clusters that has the least cut.

        Higher resolutions only add counts, so a partition is the same however it is reached.
        """
        while count not in self._labels:
            self._resolution *= 1.5
            for partition in self._joins(self.leiden(self._resolution)):
                if partition.count in self._labels:
                    break
                self._labels[partition.count] = partition.labels
        return self.partition(self._labels[count])

    def count_after(self, count: int) -> int:
        """A quarter more, or fewer if Leiden itself gave such a count, with no joining."""
        self.best(following := min(count + max(1, count // 4), self.most))
        return min([following, *(found for found in self._counts if found > count)])

    @cached_property
    def found(self) -> int:
        """The most clusters that Leiden finds at its usual resolutions."""
        return max(self._usual)

    @cached_property
    def _labels(self) -> dict[int, np.ndarray]:
        return dict(self._usual)

    @cached_property
    def _usual(self) -> dict[int, np.ndarray]:
        runs = np.clip(_CELLS_TIMES_RUNS // len(self.scores), 1, len(_RESOLUTIONS))
        labels: dict[int, np.ndarray] = {}
        cuts: dict[int, float] = {}
        for resolution in _RESOLUTIONS[:: -(-len(_RESOLUTIONS) // runs)]:
            for partition in self._joins(self.leiden(resolution)):
                if partition.cut < cuts.get(partition.count, np.inf) - 1e-12:
                    labels[partition.count], cuts[partition.count] = partition.labels, partition.cut
        return labels

    def refined(self, labels: np.ndarray, *, whiten: bool = True) -> np.ndarray:
        """Move each border cell to the likeliest of the clusters that its neighbours are in.

        A shallow cell's neighbours are mostly noise, while a cluster's centre is well measured.
        This is EM for Gaussians of one covariance, shrunk halfway to a sphere; without `whiten`
        it is k-means. A cell whose neighbours all share its cluster cannot move, so distinct
        clusters keep any shape.
        """
        members = indicators(labels)
        allowed = (self._links @ members.T + members.T).tocsr()
        border = np.diff(allowed.indptr) > 1
        moving, barred = self.scores[border], allowed[border].toarray() == 0
        fixed = members[:, ~border]
        fixed_sums, fixed_sizes = fixed @ self.scores[~border], fixed.sum(axis=1)
        shares = members[:, border].T.toarray()
        for _ in range(_REFINING_ROUNDS):
            sizes = fixed_sizes + shares.sum(axis=0) + 1e-9
            centres = (fixed_sums + shares.T @ moving).T / sizes
            pulls = self._whitened(centres, sizes) if whiten else centres
            logits = moving @ pulls - ((centres * pulls).sum(axis=0) / 2 - whiten * np.log(sizes))
            logits[barred] = -np.inf
            logits -= logits.max(axis=1, keepdims=True)
            before, shares = shares, np.exp(logits) if whiten else (logits == 0) * 1.0
            shares /= shares.sum(axis=1, keepdims=True)
            if np.abs(shares - before).sum() <= 1e-3 * len(labels):
                break
        moved = labels.copy()
        moved[border] = shares.argmax(axis=1)
        return moved if len(np.unique(moved)) == members.shape[0] else labels

    @cached_property
    def _scatter(self) -> np.ndarray:
        return self.scores.T @ self.scores

    def _whitened(self, centres: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        within = (self._scatter - (centres * sizes) @ centres.T) / len(self.scores)
        sphere = (np.trace(within) + 1e-9 * np.trace(self._scatter) + 1e-300) / len(within)
        return np.linalg.solve((within + sphere * np.eye(len(within))) / 2, centres)

    def _joins(self, labels: np.ndarray) -> Iterator[Partition]:
        """A partition, then what is left each time its two most overlapping clusters are joined."""
        partition = self.partition(labels)
        while True:
            if partition.count <= self.most:
                yield partition
            if partition.count == 1:
                return
            pair = divmod(int(partition.overlaps.argmax()), partition.count)
            partition = partition.joined(*(pair if partition.overlap else (0, 1)))
