"""Each cell's nearest cells in an embedding, and the graph that they make."""

import random
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array, eye_array

EXACT_CELLS = 20_000
"""Among more cells than this, the search is approximate, so that its time stays linear."""

_LIST_CELLS = 256
_PROBES = 16
_CENTRE_ROUNDS = 4
_TASK_CELLS = 8192
_DISTANCES_AT_ONCE = 2**21
_EDGES_AT_ONCE = 2**17
_VOTERS = 10

Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]
"""The built-in `map`, or one that runs on workers."""
Found = tuple[np.ndarray, np.ndarray]
"""For each cell, the rows of its neighbours and their squared distances, nearest first."""

_generator_lock = threading.Lock()


def search(known: np.ndarray, queries: np.ndarray, count: int, run: Map = map) -> Found:
    """The `count` nearest rows of `known` to each row of `queries`."""
    centre = known.mean(axis=0, dtype=np.float64)
    known, queries = known - centre, queries - centre
    if len(known) <= EXACT_CELLS:
        task = partial(_exact, known, count=count)
    else:
        task = partial(_InvertedFile.of(known.astype(np.float32)).search, count=count)
    parts = run(task, np.split(queries, range(_TASK_CELLS, len(queries), _TASK_CELLS)))
    rows, squares = zip(*parts, strict=True)
    return np.concatenate(rows), np.concatenate(squares)


def nearest(scores: np.ndarray, count: int, run: Map = map) -> Found:
    """Each cell's `count` nearest other cells."""
    rows, squares = search(scores, scores, count + 1, run)
    # A cell is usually its own nearest, but among equal cells it may come later or not at all.
    others = np.argsort(rows == np.arange(len(rows))[:, None], axis=1, kind="stable")[:, :count]
    return np.take_along_axis(rows, others, 1), np.take_along_axis(squares, others, 1)


def vote(known: np.ndarray, labels: np.ndarray, scores: np.ndarray, run: Map = map) -> np.ndarray:
    """For each row of `scores`, the commonest label among its nearest `known` cells."""
    voters = min(_VOTERS, max(1, len(known) // (labels.max() + 1) // 2))
    ballots = labels[search(known, scores, voters, run)[0]]
    support = (ballots[:, :, None] == ballots[:, None, :]).sum(axis=2)
    return ballots[np.arange(len(scores)), support.argmax(axis=1)]  # The nearer wins a tie.


def directed_graph(neighbours: np.ndarray) -> csr_array:
    cells, count = neighbours.shape
    starts = np.arange(cells + 1, dtype=np.int32) * count
    ends = neighbours.ravel().astype(np.int32)
    return csr_array((np.ones(neighbours.size), ends, starts), shape=(cells, cells))


def shared_neighbour_graph(neighbours: np.ndarray) -> csr_array:
    """Neighbours joined by the Jaccard index of their neighbourhoods, which hold themselves."""
    cells, count = neighbours.shape
    links = directed_graph(neighbours)
    hoods = (links + eye_array(cells, format="csr")).astype(np.int16)
    rows, columns = (links + links.T).nonzero()
    blocks = (slice(at, at + _EDGES_AT_ONCE) for at in range(0, len(rows), _EDGES_AT_ONCE))
    shared = np.hstack([hoods[rows[b]].multiply(hoods[columns[b]]).sum(axis=1) for b in blocks])
    weights = shared / (2 * (count + 1) - shared)
    return csr_array((weights, (rows, columns)), shape=(cells, cells))


def indicators(labels: np.ndarray, count: int | None = None) -> csr_array:
    """Labels x cells, with a one where the cell has the label."""
    shape = (count or labels.max() + 1, len(labels))
    return csr_array((np.ones(len(labels), np.float32), (labels, np.arange(len(labels)))), shape)


@contextmanager
def seeded_igraph(seed: int) -> Iterator[None]:
    """igraph has one random generator for the whole process."""
    import igraph

    with _generator_lock:
        igraph.set_random_number_generator(random.Random(seed))
        try:
            yield
        finally:
            igraph.set_random_number_generator(random)


def _exact(known: np.ndarray, queries: np.ndarray, count: int) -> Found:
    rows = np.empty((len(queries), count), np.int32)
    squares = np.empty((len(queries), count), known.dtype)
    lengths, step = (known**2).sum(axis=1), max(1, _DISTANCES_AT_ONCE // len(known))
    for block in (slice(at, at + step) for at in range(0, len(queries), step)):
        partial_squares = -2 * queries[block] @ known.T
        partial_squares += lengths
        rows[block], squares[block] = _least(partial_squares, count)
    return rows, np.maximum(squares + (queries**2).sum(axis=1, keepdims=True), 0)


def _least(values: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The columns and values of each row's `count` least, in order."""
    if count == 1:
        columns = values.argmin(axis=1, keepdims=True)
    else:
        columns = np.sort(np.argpartition(values, count - 1, axis=1)[:, :count], axis=1)
    least = np.take_along_axis(values, columns, 1)
    order = np.argsort(least, axis=1, kind="stable")
    return np.take_along_axis(columns, order, 1), np.take_along_axis(least, order, 1)


@dataclass(frozen=True, eq=False)
class _InvertedFile:
    """Cells listed under their nearest k-means centre. A query reads its few nearest lists.

    The cells of a rare type have the same nearest centres, so they find each other.
    """

    known: np.ndarray
    centres: np.ndarray
    lists: csr_array

    @classmethod
    def of(cls, known: np.ndarray) -> Self:
        count, rng = len(known) // _LIST_CELLS, np.random.default_rng(0)
        centres = known[rng.choice(len(known), count, replace=False)]
        for _ in range(_CENTRE_ROUNDS):
            lists = indicators(_exact(centres, known, 1)[0][:, 0])
            lists = lists[lists.sum(axis=1) > 0]
            centres = lists @ known / lists.sum(axis=1)[:, None]
        return cls(known, centres, lists)

    def search(self, queries: np.ndarray, count: int) -> Found:
        queries, probes = queries.astype(np.float32), min(_PROBES, len(self.centres))
        probed = _exact(self.centres, queries, probes)[0]
        rows = np.zeros((len(queries), probes, count), np.int32)
        squares = np.full(rows.shape, np.inf, np.float32)
        readers = indicators(probed.ravel(), len(self.centres))
        for members, reading in zip(_rows_of(self.lists), _rows_of(readers), strict=True):
            (query, probe), kept = divmod(reading, probes), min(count, len(members))
            found, apart = _exact(self.known[members], queries[query], kept)
            rows[query, probe, :kept], squares[query, probe, :kept] = members[found], apart
        columns, squares = _least(squares.reshape(len(queries), -1), count)
        rows = np.take_along_axis(rows.reshape(len(queries), -1), columns, 1)
        short = np.isinf(squares[:, -1])  # Their lists had too few cells.
        rows[short], squares[short] = _exact(self.known, queries[short], count)
        return rows, squares


def _rows_of(matrix: csr_array) -> list[np.ndarray]:
    return np.split(matrix.indices, matrix.indptr[1:-1])
