"""A UMAP layout (McInnes et al. 2018) of the neighbour graph, by igraph."""

import igraph
import numpy as np

from hiczarr.numerics.neighbours import Map, nearest, search, seeded_igraph

_NEIGHBOURS = 10
_LANDMARKS = 4000
_ANCHORS = 5
_EDGE_STEPS = 10**6
"""Edges times epochs: about a second of igraph's time."""
_EPOCHS = (40, 200)


def umap_layout(scores: np.ndarray, seed: int = 0, run: Map = map) -> np.ndarray:
    """Cells x 2. A row of `scores` that has NaN gets NaN.

    Above 4,000 cells, that many landmarks are laid out, and each other cell goes among its
    nearest landmarks.
    """
    layout = np.full((len(scores), 2), np.nan, np.float32)
    rows = np.flatnonzero(np.isfinite(scores).all(axis=1))
    if len(rows) <= _LANDMARKS:
        layout[rows] = _umap(scores[rows], seed)
        return layout
    landmarks = rows[_landmarks(scores[rows], seed, run)]
    layout[landmarks], others = _umap(scores[landmarks], seed), np.setdiff1d(rows, landmarks)
    anchors, squares = search(scores[landmarks], scores[others], _ANCHORS, run)
    layout[others] = _among(layout[landmarks][anchors], squares)
    return layout


def _umap(scores: np.ndarray, seed: int) -> np.ndarray:
    if len(scores) < 3:
        return np.eye(2)[: len(scores)]
    # In a small graph igraph lets no neighbours repel, so a group of mutual ones becomes a point.
    count = int(np.clip(len(scores) // 15, 2, _NEIGHBOURS))
    neighbours, squares = nearest(scores, count)
    edges = np.column_stack([np.repeat(np.arange(len(scores)), count), neighbours.ravel()])
    graph = igraph.Graph(len(scores), edges, directed=True)
    distances = np.sqrt(squares / (squares.mean() or 1)).ravel()
    with seeded_igraph(seed):
        layout = graph.layout_umap(
            weights=igraph.umap_compute_weights(graph, distances.tolist()),
            seed=_start(scores, seed).tolist(),
            min_dist=0.3,
            epochs=int(np.clip(_EDGE_STEPS // len(edges), *_EPOCHS)),
        )
    return np.array(layout.coords)


def _start(scores: np.ndarray, seed: int) -> np.ndarray:
    """The first two principal components, which keep the clusters' overall arrangement."""
    centred = np.pad(scores - scores.mean(axis=0, dtype=np.float64), [(0, 0), (0, 1)])
    plane = centred @ np.linalg.eigh(centred.T @ centred)[1][:, :-3:-1]
    plane *= np.where((plane**3).sum(axis=0) < 0, -5, 5) / (plane[:, 0].std() or 1)
    return plane + np.random.default_rng(seed).normal(0, 0.05, plane.shape)


def _landmarks(scores: np.ndarray, seed: int, run: Map) -> np.ndarray:
    """Most are drawn at random. The rest are the cells farthest from those, as rare types are."""
    drawn = np.random.default_rng(seed).choice(len(scores), _LANDMARKS * 3 // 4, replace=False)
    remoteness = search(scores[drawn], scores, _NEIGHBOURS, run)[1][:, -1]
    remoteness[drawn] = np.inf
    return np.sort(np.argsort(-remoteness, kind="stable")[:_LANDMARKS])


def _among(anchors: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """A weighted mean of each cell's anchors. One far from the others' median counts for little,
    so that no cell is drawn into the empty space between clusters."""
    excess = squares - squares[:, :1]
    weights = np.exp(-2 * excess / (excess.mean(axis=1, keepdims=True) + 1e-30))
    weights /= 1 + ((anchors - np.median(anchors, axis=1, keepdims=True)) ** 2).sum(axis=2) ** 2
    return (anchors * weights[:, :, None]).sum(axis=1) / weights.sum(axis=1, keepdims=True)
