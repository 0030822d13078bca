"""The five ways to divide cells into clusters."""

import logging
import warnings
from dataclasses import dataclass
from math import isqrt

import numpy as np
from sklearn.cluster import AgglomerativeClustering, KMeans, SpectralClustering
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

from hiczarr.errors import InputError
from hiczarr.numerics.neighbours import directed_graph, nearest, shared_neighbour_graph
from hiczarr.schema.cluster import MAX_CLUSTERS, Choice, ClusterParameters
from hiczarr.steps.cluster.communities import Communities, settle_borders

_MOST_NEIGHBOURS = 20
_CHOICES_EACH_SIDE = 3

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Division:
    labels: np.ndarray
    """From 0, with no gaps."""
    choices: list[Choice]


def divide(scores: np.ndarray, parameters: ClusterParameters) -> Division:
    """Cluster the rows of `scores`. Without a count, every method takes that of Leiden's ladder."""
    count, distinct = parameters.clusters, len(np.unique(scores, axis=0))
    if count and count > distinct:
        raise InputError(
            f"--clusters {count} is more than the {distinct:,} different cells to cluster."
        )
    # Threads would add scikit-learn's sums in another order on another machine.
    with threadpool_limits(1, user_api="openmp"):
        choices: list[Choice] = []
        if parameters.method == "leiden" or count is None:
            division = _leiden(scores, parameters)
            if parameters.method == "leiden":
                return division
            count, choices = int(division.labels.max()) + 1, division.choices
        labels = _counted(scores, count, parameters) if count > 1 else np.zeros(len(scores), int)
    return Division(np.unique(labels, return_inverse=True)[1], choices)


def _leiden(scores: np.ndarray, parameters: ClusterParameters) -> Division:
    neighbours = _neighbours(scores, parameters.neighbours)
    communities = Communities(shared_neighbour_graph(neighbours), parameters.seed)
    if parameters.leiden_resolution is not None:
        labels = communities.leiden(parameters.leiden_resolution)
        if labels.max() >= MAX_CLUSTERS:
            raise InputError(
                f"--leiden-resolution {parameters.leiden_resolution:g} gives {labels.max() + 1:,} "
                f"clusters, and the limit is {MAX_CLUSTERS}. Give a lower one."
            )
        return Division(labels, [])
    count = parameters.clusters or communities.choose_count(parameters.max_overlap)
    ladder = communities.ladder(count + _CHOICES_EACH_SIDE)
    shown = {
        rung: settle_borders(scores, neighbours, partition.labels)
        for rung, partition in ladder.items()
        if abs(rung - count) <= _CHOICES_EACH_SIDE
    }
    choices = [
        Choice(
            clusters=rung,
            overlap=ladder[rung].overlap,
            sizes=sorted(np.bincount(labels).tolist(), reverse=True),
        )
        for rung, labels in shown.items()
    ]
    return Division(shown[count], choices)


def _counted(scores: np.ndarray, count: int, parameters: ClusterParameters) -> np.ndarray:
    seed = parameters.seed
    match parameters.method:
        case "kmeans":
            return KMeans(count, n_init=30, random_state=seed).fit_predict(scores)
        case "hierarchical":
            return AgglomerativeClustering(count, linkage="ward").fit_predict(scores)
        case "gmm":
            # The floor under the variances is absolute, so give it a known scale.
            scaled = scores.astype(np.float64) / scores.std()
            return GaussianMixture(count, n_init=3, random_state=seed).fit_predict(scaled)
    if count == len(scores):
        return np.arange(count)
    links = directed_graph(_neighbours(scores, parameters.neighbours))
    spectral = SpectralClustering(
        count, affinity="precomputed", eigen_solver="lobpcg", random_state=seed
    )
    with warnings.catch_warnings():
        # A graph in pieces is no fault here: it means that the clusters are distinct.
        warnings.simplefilter("ignore", UserWarning)
        return spectral.fit_predict(links + links.T)


def _neighbours(scores: np.ndarray, asked: int | None) -> np.ndarray:
    count = min(asked or min(isqrt(len(scores)), _MOST_NEIGHBOURS), len(scores) - 1)
    if asked and count < asked:
        logger.info("With %d cells, each has %d neighbours, not %d.", len(scores), count, asked)
    return nearest(scores, count)[0]
