"""Each cell's nearest cells in an embedding, and the graph that they make."""

import numpy as np
from scipy.sparse import csr_array, eye_array
from sklearn.neighbors import NearestNeighbors

_VOTERS = 10


def nearest(scores: np.ndarray, count: int) -> np.ndarray:
    """The rows of each cell's `count` nearest other cells."""
    search = NearestNeighbors(n_neighbors=count, algorithm="brute").fit(scores)
    return search.kneighbors(return_distance=False)


def directed_graph(neighbours: np.ndarray) -> csr_array:
    cells, count = neighbours.shape
    starts = np.arange(cells + 1, dtype=np.int32) * count
    ends = neighbours.ravel().astype(np.int32)
    return csr_array((np.ones(neighbours.size), ends, starts), shape=(cells, cells))


def shared_neighbour_graph(neighbours: np.ndarray) -> csr_array:
    """Neighbours joined by the Jaccard index of their neighbourhoods, which hold themselves."""
    cells, count = neighbours.shape
    links = directed_graph(neighbours)
    hoods = links + eye_array(cells, format="csr")
    rows, columns = (links + links.T).nonzero()
    shared = hoods[rows].multiply(hoods[columns]).sum(axis=1)
    weights = shared / (2 * (count + 1) - shared)
    return csr_array((weights, (rows, columns)), shape=(cells, cells))


def vote(known: np.ndarray, labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """For each row of `scores`, the commonest label among its nearest `known` cells."""
    voters = min(_VOTERS, max(1, len(known) // (labels.max() + 1) // 2))
    search = NearestNeighbors(n_neighbors=voters, algorithm="brute").fit(known)
    ballots = labels[search.kneighbors(scores, return_distance=False)]
    support = (ballots[:, :, None] == ballots[:, None, :]).sum(axis=2)
    return ballots[np.arange(len(scores)), support.argmax(axis=1)]  # The nearer wins a tie.
