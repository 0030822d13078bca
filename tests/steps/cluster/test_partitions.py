import numpy as np
import pytest
from scipy.linalg import subspace_angles
from sklearn.datasets import make_circles
from sklearn.linear_model import LinearRegression
from sklearn.metrics import adjusted_rand_score, r2_score
from sklearn.metrics.cluster import contingency_matrix

from hiczarr.errors import InputError
from hiczarr.numerics.neighbours import nearest, shared_neighbour_graph, vote
from hiczarr.schema.cluster import ClusterParameters
from hiczarr.schema.methods import CLUSTERINGS
from hiczarr.steps.cluster.build import harmonize
from hiczarr.steps.cluster.communities import Communities
from hiczarr.steps.cluster.influences import (
    explained_by_groups,
    explained_by_line,
    matching,
    unmixed_clusters,
)
from hiczarr.steps.cluster.partitions import divide

METHODS = list(CLUSTERINGS)


def blobs(sizes, apart=12.0, dimensions=12, seed=0):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    noise = np.random.default_rng(seed).normal(size=(len(labels), dimensions))
    return (apart * np.eye(dimensions)[labels] + noise).astype(np.float32), labels


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("count", [None, 3])
def test_every_method_finds_distinct_groups(method, count):
    scores, labels = blobs([70, 50, 30])
    division = divide(scores, ClusterParameters(method=method, clusters=count))
    assert adjusted_rand_score(labels, division.labels) == 1


@pytest.mark.parametrize("sizes", [[900, 500, 25], [40] * 12, [15, 15]])
def test_the_count_is_found_whatever_the_sizes(sizes):
    scores, labels = blobs(sizes)
    division = divide(scores, ClusterParameters())
    assert adjusted_rand_score(labels, division.labels) == 1
    counts = [choice.clusters for choice in division.choices]
    assert min(counts) < len(sizes) < max(counts)


@pytest.mark.parametrize("cells", [30, 500])
def test_noise_is_one_cluster(cells):
    assert divide(blobs([cells])[0], ClusterParameters()).labels.max() == 0


def test_distinct_clusters_keep_any_shape():
    scores, labels = make_circles(400, noise=0.02, factor=0.3, random_state=0)
    assert adjusted_rand_score(labels, divide(scores, ClusterParameters(clusters=2)).labels) == 1


def test_each_choice_shown_is_what_asking_for_it_gives():
    scores, _ = blobs([60, 60, 60], apart=4)
    for choice in divide(scores, ClusterParameters()).choices:
        labels = divide(scores, ClusterParameters(clusters=choice.clusters)).labels
        assert sorted(np.bincount(labels), reverse=True) == choice.sizes


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("count", [1, 2, 7, 8])
def test_any_count_that_the_cells_allow_is_met(method, count):
    parameters = ClusterParameters(method=method, clusters=count, neighbours=50)
    assert len(np.unique(divide(blobs([8])[0], parameters).labels)) == count


def test_more_clusters_than_different_cells_are_refused():
    with pytest.raises(InputError, match="2 different cells"):
        divide(np.repeat(np.eye(2), 10, axis=0), ClusterParameters(clusters=3))


def test_the_graph_and_its_overlap_follow_their_definitions():
    scores, _ = blobs([20, 12], apart=1.5)
    neighbours = nearest(scores, 5)[0]
    hoods = [{cell, *near} for cell, near in enumerate(neighbours)]
    expected = np.zeros((32, 32))
    for a, b in np.ndindex(32, 32):
        if b in neighbours[a] or a in neighbours[b]:
            expected[a, b] = len(hoods[a] & hoods[b]) / len(hoods[a] | hoods[b])
    graph = shared_neighbour_graph(neighbours)
    np.testing.assert_allclose(graph.toarray(), expected)

    halves = Communities(scores, neighbours, 0).best(2)
    inside = halves.labels == 0
    between, volumes = (
        expected[inside][:, ~inside].sum(),
        [expected[x].sum() for x in (inside, ~inside)],
    )
    assert halves.overlap == pytest.approx(between / min(volumes))
    assert halves.cut == pytest.approx(sum(between / volume for volume in volumes))


def test_refining_corrects_border_cells():
    scores, labels = blobs([200, 200], apart=3.5)
    noisy = np.where(np.random.default_rng(1).random(400) < 0.2, 1 - labels, labels)
    assert np.mean(Communities(scores, nearest(scores, 20)[0], 0).refined(noisy) == labels) > 0.97


def test_other_cells_join_their_nearest():
    (known, labels), (new, truth) = blobs([40, 40, 8]), blobs([9, 9, 9], seed=1)
    assert (vote(known, labels, new) == truth).all()


def test_harmony_joins_batches_and_keeps_types():
    scores, types = blobs([100, 100])
    batches = np.arange(200) % 2
    scores[:, -1] += 7 * batches
    assert divide(scores, ClusterParameters()).labels.max() == 3
    corrected = harmonize(scores, {"batch": batches}, np.arange(200), 0)
    assert adjusted_rand_score(types, divide(corrected, ClusterParameters()).labels) == 1


def test_shares_of_variance_equal_those_of_a_regression():
    scores, labels = blobs([20, 30, 25], apart=2, dimensions=3)

    def r2(design):
        fitted = LinearRegression().fit(design, scores).predict(design)
        return r2_score(scores, fitted, multioutput="raw_values")

    assert explained_by_line(scores, labels) == pytest.approx(r2(labels[:, None]), abs=1e-5)
    adjusted = 1 - (1 - r2(np.eye(3)[labels])) * 74 / 72
    assert explained_by_groups(scores, labels) == pytest.approx(adjusted, abs=1e-5)
    assert not explained_by_line(scores, np.ones(75)).any()


def test_the_match_of_two_groupings_is_their_first_canonical_correlation():
    rng = np.random.default_rng(0)
    clusters = rng.integers(4, size=20_000)
    batches = np.where(rng.random(20_000) < 0.7, clusters % 2, rng.integers(3, size=20_000))
    first, second = (np.eye(4)[x][:, 1 : x.max() + 1] for x in (clusters, batches))
    angle = subspace_angles(first - first.mean(axis=0), second - second.mean(axis=0)).min()
    table = contingency_matrix(clusters, batches)
    assert matching(table) == pytest.approx(np.cos(angle) ** 2, abs=0.001)


def test_one_type_of_many_that_a_donor_splits_is_reported():
    donors, clusters = np.arange(400) % 2, np.arange(400) // 100
    table = contingency_matrix(np.where(clusters == 3, 3 + donors, clusters), donors)
    assert matching(table) < 0.5
    assert unmixed_clusters(table) == 2
    assert unmixed_clusters(contingency_matrix(clusters, donors)) == 0
