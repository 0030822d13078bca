import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as oracle

from hiczarr.classifiers import metrics
from hiczarr.classifiers.weights import softmax


def noisy_predictions(cells, classes, seed):
    rng = np.random.default_rng(seed)
    labels = np.append(np.arange(classes), rng.integers(classes, size=cells - classes))
    logits = rng.normal(size=(cells, classes)) + 1.5 * np.eye(classes)[labels]
    probabilities = softmax(logits.round())  # Rounding makes ties.
    return labels, probabilities.argmax(axis=1), probabilities


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(12, 200), st.integers(2, 7), st.integers(0, 99))
def test_every_metric_equals_scikit_learns(cells, classes, seed):
    y, predicted, probabilities = noisy_predictions(cells, classes, seed)
    found = metrics.classification_metrics(y, predicted, probabilities)
    expected = {
        "accuracy": oracle.accuracy_score(y, predicted),
        "balanced_accuracy": oracle.balanced_accuracy_score(y, predicted),
        "mcc": oracle.matthews_corrcoef(y, predicted),
        "f1": oracle.f1_score(y, predicted, average="weighted"),
        "precision": oracle.precision_score(y, predicted, average="weighted", zero_division=0),
        "auc": oracle.roc_auc_score(np.eye(classes)[y], probabilities),
        "ari": oracle.adjusted_rand_score(y, predicted),
        "nmi": oracle.normalized_mutual_info_score(y, predicted),
        "ami": oracle.adjusted_mutual_info_score(y, predicted),
    }
    for name, estimate in found:
        assert estimate.value == pytest.approx(expected[name], abs=1e-9), name
        assert estimate.low <= estimate.value <= estimate.high


@pytest.mark.slow
def test_intervals_match_a_plain_bootstrap_of_cells():
    y, predicted, probabilities = noisy_predictions(400, 3, 0)
    found = metrics.classification_metrics(y, predicted, probabilities, confidence=0.8)
    draws = np.random.default_rng(0).integers(400, size=(200, 400))
    plain = {
        "accuracy": [np.mean(y[r] == predicted[r]) for r in draws],
        "ami": [oracle.adjusted_mutual_info_score(y[r], predicted[r]) for r in draws],
        "auc": [oracle.roc_auc_score(np.eye(3)[y[r]], probabilities[r]) for r in draws],
    }
    for name, values in plain.items():
        estimate = getattr(found, name)
        low, high = np.quantile(values, [0.1, 0.9])
        assert [estimate.low, estimate.high] == pytest.approx([low, high], abs=0.2 * (high - low))


@pytest.mark.parametrize(
    ("clusters", "accuracy"),
    [([7, 7, 7, 2, 2, 5], 1), ([0, 0, 3, 1, 1, 2], 5 / 6), ([1] * 6, 3 / 6)],
)
def test_clusters_are_matched_one_to_one(clusters, accuracy):
    labels = list("aaabbc")
    found = metrics.clustering_metrics(labels, clusters)
    assert found.accuracy.value == pytest.approx(accuracy)
    assert found.ari.value == pytest.approx(oracle.adjusted_rand_score(labels, clusters))
    assert found.ami.value == pytest.approx(oracle.adjusted_mutual_info_score(labels, clusters))
    assert found.auc is None


def test_a_thinned_roc_keeps_its_ends_and_its_area():
    y, _, _ = noisy_predictions(5000, 2, 1)
    scores = y + np.random.default_rng(0).normal(size=len(y))
    curve = metrics.roc(y == 1, scores)
    x, height = curve.false_positive_rate, curve.true_positive_rate
    assert len(x) <= 200
    assert (x[0], height[0], x[-1], height[-1]) == (0, 0, 1, 1)
    assert curve.auc == pytest.approx(oracle.roc_auc_score(y, scores))
    assert oracle.auc(x, height) == pytest.approx(curve.auc, abs=1e-3)


def test_calibration_error_is_the_mean_gap_over_bins():
    found = metrics.reliability(np.array([1, 0.9, 0.55, 0.55]), np.array([1, 0, 1, 1], bool))
    assert found.cells == [2, 2]
    assert found.error == pytest.approx(0.45)


def test_a_perfect_recall_of_few_cells_keeps_a_wide_interval():
    found = metrics.proportion(10, 10, 0.95)
    assert (found.low, found.high) == pytest.approx((0.7225, 1), abs=1e-4)


@pytest.mark.parametrize(("cells", "classes"), [(58, 2), (400, 4), (250, 50)])
def test_no_mistake_is_no_certainty(cells, classes):
    labels = np.arange(cells) % classes
    found = metrics.classification_metrics(labels, labels)
    exact = 0.005 ** (1 / cells)  # Clopper and Pearson's lower limit at 99%.
    assert found.accuracy.value == found.accuracy.high == 1
    assert 0.7 < (1 - found.accuracy.low) / (1 - exact) < 1.7
    assert found.ari.low < found.accuracy.low
