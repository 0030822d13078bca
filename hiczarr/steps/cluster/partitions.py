"""The ways to divide cells into clusters. `schema.methods.CLUSTERINGS` names their functions."""

import logging
import warnings
from dataclasses import dataclass, field, replace
from math import isqrt

import numpy as np
from threadpoolctl import threadpool_limits

from hiczarr.errors import InputError
from hiczarr.numerics.neighbours import Map, directed_graph, nearest
from hiczarr.schema.cluster import MAX_CLUSTERS, Choice, ClusterParameters
from hiczarr.schema.methods import CLUSTERINGS
from hiczarr.steps.cluster.communities import Communities
from hiczarr.steps.cluster.distinct import SIGNIFICANCE, GapTests, count_by_overlap

_MOST_NEIGHBOURS = 20
_CHOICES_EACH_SIDE = 3

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Division:
    labels: np.ndarray
    """From 0, with no gaps."""
    choices: list[Choice] = field(default_factory=list)
    distinct: bool = True
    """False if some of Leiden's clusters run into each other."""
    follows_decay: bool = False
    """Whether two of them differ mostly in their decay curves."""


def divide(
    scores: np.ndarray,
    parameters: ClusterParameters,
    decay: np.ndarray | None = None,
    depth: float = np.inf,
    run: Map = map,
) -> Division:
    """Cluster the rows of `scores`. Without a count, every method takes the one of `leiden`.

    The choice of the count allows for each cell's `decay` curve, and the median `depth`.
    """
    count = parameters.clusters
    if count and count > (different := len(np.unique(scores, axis=0))):
        raise InputError(
            f"--clusters {count} is more than the {different:,} different cells to cluster."
        )
    choices: list[Choice] = []
    if parameters.method == "leiden" or count is None:
        division = leiden(scores, parameters, decay, depth, run)
        count, choices = int(division.labels.max()) + 1, division.choices
        if parameters.method == "leiden" or count == 1:
            return division
    import sklearn.cluster  # noqa: F401  (Its threads must be loaded before they can be limited.)

    # Threads would add scikit-learn's sums in another order on another machine.
    with threadpool_limits(1, user_api="openmp"):
        method = globals()[CLUSTERINGS[parameters.method].function]
        labels = method(scores, count, parameters) if count > 1 else np.zeros(len(scores))
    return Division(np.unique(labels, return_inverse=True)[1], choices)


def leiden(
    scores: np.ndarray,
    parameters: ClusterParameters,
    decay: np.ndarray | None,
    depth: float,
    run: Map,
) -> Division:
    neighbours = _neighbours(scores, parameters.neighbours, run)
    communities = Communities(scores, neighbours, parameters.seed)
    if parameters.leiden_resolution is not None:
        labels = communities.leiden(parameters.leiden_resolution)
        if labels.max() >= MAX_CLUSTERS:
            raise InputError(
                f"--leiden-resolution {parameters.leiden_resolution:g} gives {labels.max() + 1:,} "
                f"clusters, and the limit is {MAX_CLUSTERS}. Give a lower one."
            )
        return Division(labels)

    tests, max_overlap = GapTests(communities, decay), parameters.max_overlap
    if max_overlap is not None:
        chosen = tests.candidate(count_by_overlap(communities, max_overlap))
    else:
        chosen = tests.choose(depth)

    def division(count: int) -> Division:
        tested = chosen if count == chosen.count else tests.candidate(count)
        start = communities.best(count)
        if count == chosen.count and max_overlap is None:
            start = chosen
        labels, p_value = communities.refined(start.labels), tests.p_value(tested)
        sizes = sorted(np.bincount(labels).tolist(), reverse=True)
        choice = Choice(clusters=count, overlap=start.overlap, p_value=p_value, sizes=sizes)
        distinct = p_value <= SIGNIFICANCE if max_overlap is None else start.overlap <= max_overlap
        follows_decay = any(gap.follows_decay for _, gap in tests.gaps(tested))
        return Division(labels, [choice], distinct, follows_decay)

    count = parameters.clusters or chosen.count
    near = range(count - _CHOICES_EACH_SIDE, count + _CHOICES_EACH_SIDE + 1)
    shown = {other: division(other) for other in near if 1 <= other <= communities.most}
    return replace(shown[count], choices=[other.choices[0] for other in shown.values()])


def kmeans(scores: np.ndarray, count: int, parameters: ClusterParameters) -> np.ndarray:
    from sklearn.cluster import KMeans

    return KMeans(count, n_init=30, random_state=parameters.seed).fit_predict(scores)


def spectral(scores: np.ndarray, count: int, parameters: ClusterParameters) -> np.ndarray:
    from sklearn.cluster import SpectralClustering

    if count == len(scores):
        return np.arange(count)
    links = directed_graph(_neighbours(scores, parameters.neighbours))
    method = SpectralClustering(
        count, affinity="precomputed", eigen_solver="lobpcg", random_state=parameters.seed
    )
    with warnings.catch_warnings():
        # A graph in pieces is no fault here: it means that the clusters are distinct.
        warnings.simplefilter("ignore", UserWarning)
        return method.fit_predict(links + links.T)


def gaussian_mixture(scores: np.ndarray, count: int, parameters: ClusterParameters) -> np.ndarray:
    from sklearn.mixture import GaussianMixture

    # The floor under the variances is absolute, so give it a known scale.
    scaled = scores.astype(np.float64) / scores.std()
    return GaussianMixture(count, n_init=3, random_state=parameters.seed).fit_predict(scaled)


def ward(scores: np.ndarray, count: int, parameters: ClusterParameters) -> np.ndarray:
    from sklearn.cluster import AgglomerativeClustering

    return AgglomerativeClustering(count, linkage="ward").fit_predict(scores)


def _neighbours(scores: np.ndarray, asked: int | None, run: Map = map) -> np.ndarray:
    count = min(asked or min(isqrt(len(scores)), _MOST_NEIGHBOURS), len(scores) - 1)
    if asked and count < asked:
        logger.info("With %d cells, each has %d neighbours, not %d.", len(scores), count, asked)
    return nearest(scores, count, run)[0]
