"""Leiden communities, and the choice of how many there are without labels.

Modularity at one resolution cuts large groups apart before it sets small ones free. So Leiden
runs at many, each result is joined step by step down to one cluster, and of all partitions with
the same count the one with the least normalised cut is kept. The choice is then the finest
partition whose clusters hardly touch.
"""

import random
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import igraph
import numpy as np
from scipy.sparse import csr_array, triu
from scipy.special import softmax

from hiczarr.numerics.neighbours import directed_graph
from hiczarr.schema.cluster import LOOSE_OVERLAP, MAX_CLUSTERS

_RESOLUTIONS = (2.0, 1.6, 1.25, 1.0, 0.8, 0.6, 0.4, 0.2, 0.1)
_SETTLING_ROUNDS = 20

_generator_lock = threading.Lock()


@dataclass(frozen=True, eq=False)
class Partition:
    labels: np.ndarray
    overlap: float
    """Over all pairs of clusters, the largest share of the smaller one's edge weight that leads
    to the other."""
    cut: float
    """The sum over clusters of the share of their edge weight that leaves them."""

    @cached_property
    def count(self) -> int:
        return int(self.labels.max()) + 1


class Communities:
    """The partitions of one weighted graph."""

    def __init__(self, weights: csr_array, seed: int) -> None:
        self.weights, self.seed = weights, seed
        edges = triu(weights, 1, format="coo")
        self._graph = igraph.Graph(weights.shape[0], np.column_stack(edges.coords))
        self._graph.es["weight"] = edges.data.tolist()
        self._resolution = max(_RESOLUTIONS)
        self._most = min(MAX_CLUSTERS, weights.shape[0])

    def leiden(self, resolution: float) -> np.ndarray:
        with _generator_lock:  # igraph has one generator for the whole process.
            igraph.set_random_number_generator(random.Random(self.seed))
            try:
                found = self._graph.community_leiden("modularity", "weight", resolution)
            finally:
                igraph.set_random_number_generator(random)
        return np.array(found.membership)

    def ladder(self, at_least: int = 1) -> dict[int, Partition]:
        """The best partition of each count, from one cluster up to `at_least` or more.

        Higher resolutions only add counts, so a partition is the same however it is reached.
        """
        rungs = self._rungs
        while max(rungs) < min(at_least, self.weights.shape[0]):
            self._resolution *= 1.5
            for partition in self._joins(self.leiden(self._resolution)):
                if rungs.setdefault(partition.count, partition) is not partition:
                    break
        return dict(sorted(rungs.items()))

    def choose_count(self, max_overlap: float) -> int:
        """The finest count whose clusters are distinct; failing that, the clearest loose split."""
        ladder = self.ladder(2)
        while ladder[top := max(ladder)].overlap <= max_overlap and top < self._most:
            ladder = self.ladder(top + 1)
        splits = {count: rung.overlap for count, rung in ladder.items() if 1 < count <= self._most}
        if distinct := [count for count, overlap in splits.items() if overlap <= max_overlap]:
            return max(distinct)
        clearest = min(splits, key=splits.__getitem__, default=1)
        return clearest if ladder[clearest].overlap <= LOOSE_OVERLAP else 1

    @cached_property
    def _rungs(self) -> dict[int, Partition]:
        best: dict[int, Partition] = {}
        for resolution in _RESOLUTIONS:
            for partition in self._joins(self.leiden(resolution)):
                if partition.cut < best.setdefault(partition.count, partition).cut - 1e-12:
                    best[partition.count] = partition
        return best

    def _joins(self, labels: np.ndarray) -> Iterator[Partition]:
        """A partition, then what is left each time its two most overlapping clusters are joined."""
        members = csr_array((np.ones(len(labels)), (np.arange(len(labels)), labels)))
        between = (members.T @ self.weights @ members).toarray()
        while True:
            volumes = between.sum(axis=1)
            overlaps = between / np.minimum.outer(volumes, volumes)
            cut = len(between) - np.trace(overlaps)
            np.fill_diagonal(overlaps, -1)
            yield Partition(labels, max(0.0, float(overlaps.max())), float(cut))
            if len(between) == 1:
                return
            kept, gone = sorted(divmod(int(overlaps.argmax()), len(between)))
            between[kept] += between[gone]
            between[:, kept] += between[:, gone]
            between = np.delete(np.delete(between, gone, 0), gone, 1)
            labels = np.where(labels == gone, kept, labels - (labels > gone))


def settle_borders(scores: np.ndarray, neighbours: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Move each border cell to the likeliest of the clusters that its neighbours are in.

    A shallow cell's neighbours are mostly noise, while a cluster's centre is well measured. This
    is EM for Gaussians of one covariance, shrunk halfway to a sphere. A cell whose neighbours
    all share its cluster cannot move, so distinct clusters keep any shape.
    """
    membership = np.eye(labels.max() + 1)[labels]
    barred = directed_graph(neighbours) @ membership + membership == 0
    centred = scores - scores.mean(axis=0, dtype=np.float64)
    scatter, identity = centred.T @ centred, np.eye(scores.shape[1])
    for _ in range(_SETTLING_ROUNDS):
        sizes = membership.sum(axis=0) + 1e-9
        centres = centred.T @ membership / sizes
        within = (scatter - (centres * sizes) @ centres.T) / len(scores)
        sphere = (np.trace(within) + 1e-9 * np.trace(scatter) + 1e-300) / len(within)
        pulls = np.linalg.solve((within + sphere * identity) / 2, centres)
        logits = centred @ pulls - (centres * pulls).sum(axis=0) / 2 + np.log(sizes)
        membership = softmax(np.where(barred, -np.inf, logits), axis=1)
    resolved = membership.argmax(axis=1)
    return resolved if len(np.unique(resolved)) == membership.shape[1] else labels
