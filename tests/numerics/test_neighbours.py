import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.manifold import trustworthiness
from sklearn.metrics import silhouette_samples
from sklearn.neighbors import NearestNeighbors

from hiczarr.numerics import layout, neighbours
from hiczarr.numerics.layout import umap_layout
from hiczarr.numerics.neighbours import nearest


def test_the_exact_search_equals_scikit_learns():
    scores = make_blobs(300, 12, random_state=0)[0] + 1e4
    distances, expected = NearestNeighbors(n_neighbors=7).fit(scores).kneighbors()
    rows, squares = nearest(scores, 7)
    assert np.array_equal(rows, expected)
    np.testing.assert_allclose(squares, distances**2, rtol=1e-6)


@pytest.mark.parametrize("exact_cells", [10**6, 100])
def test_no_cell_is_its_own_neighbour_among_equal_cells(monkeypatch, exact_cells):
    monkeypatch.setattr(neighbours, "EXACT_CELLS", exact_cells)
    rows, squares = nearest(np.repeat(np.eye(2), 300, axis=0), 5)
    assert (rows != np.arange(600)[:, None]).all()
    assert (rows // 300 == np.arange(600)[:, None] // 300).all()
    assert squares.max() < 1e-6


def test_the_approximate_search_finds_most_neighbours_and_keeps_a_rare_type_together(monkeypatch):
    scores, labels = make_blobs([1500, 1000, 15], 20, random_state=0)
    exact, _ = nearest(scores, 10)
    monkeypatch.setattr(neighbours, "EXACT_CELLS", 100)
    monkeypatch.setattr(neighbours, "_LIST_CELLS", 32)
    found, _ = nearest(scores, 10)
    assert (found[:, :, None] == exact[:, None, :]).any(axis=2).mean() > 0.8
    assert (labels[found[labels == 2]] == 2).all()


@pytest.mark.parametrize("landmarks", [4000, 200])
def test_the_layout_shows_every_type_apart(monkeypatch, landmarks):
    monkeypatch.setattr(layout, "_LANDMARKS", landmarks)
    monkeypatch.setattr(layout, "_EDGE_STEPS", 10**5)
    scores, labels = make_blobs([50] * 11 + [12], 30, random_state=0)
    found = umap_layout(scores)
    silhouettes = silhouette_samples(found, labels)
    assert min(silhouettes[labels == label].mean() for label in range(12)) > 0.4
    assert trustworthiness(scores, found, n_neighbors=8) > 0.95
    assert np.array_equal(found, umap_layout(scores))


@pytest.mark.parametrize("cells", [0, 1, 2, 3, 20])
def test_the_layout_takes_few_equal_and_absent_cells(cells):
    found = umap_layout(np.vstack([np.ones((cells, 1)), [[np.nan]]]))
    assert np.isfinite(found[:-1]).all()
    assert np.isnan(found[-1]).all()
