import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_blobs
from sklearn.linear_model import RidgeClassifierCV
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.utils.estimator_checks import check_estimator

from hiczarr.classifiers.linear import LogisticBaseClassifier, RidgeBaseClassifier
from hiczarr.classifiers.scann import ScannClassifier
from hiczarr.classifiers.stack import StackClassifier
from hiczarr.classifiers.weights import StackWeights

QUICK_NETWORK = {"width": 16, "epochs": 30, "learning_rate": 0.02}


def blobs(sizes, spread=1.0):
    return make_blobs(sizes, n_features=5, cluster_std=spread, random_state=0)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "estimator",
    [
        StackClassifier(inner_folds=2),
        ScannClassifier(layers=1, **QUICK_NETWORK),
        RidgeBaseClassifier(),
        LogisticBaseClassifier(),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
@pytest.mark.slow
def test_scikit_learns_checks(estimator):
    check_estimator(estimator)


@pytest.mark.parametrize(
    "estimator",
    [StackClassifier(), StackClassifier(vote=True), ScannClassifier(**QUICK_NETWORK)],
    ids=["stack", "vote", "scann"],
)
def test_arrays_restore_a_model_with_a_class_of_one_cell(estimator):
    X, y = blobs([40, 30, 3, 1])
    weights = estimator.fit(X, y).weights_
    restored = type(weights).from_arrays(weights.arrays())
    assert np.array_equal(restored.logits(X), weights.logits(X))
    assert estimator.score(X, y) > 0.94


def test_the_ridge_is_scikit_learns_classifier():
    X, y = blobs([50, 40, 20], spread=6)
    scaled = (X - X.mean(axis=0)) / np.sqrt(X.var(axis=0).mean())
    plain = RidgeClassifierCV(np.logspace(-2, 4, 13)).fit(scaled, y)
    found = RidgeBaseClassifier(balance=0).fit(X, y).weights_.logits(X)
    assert found == pytest.approx(plain.decision_function(scaled))


def test_the_stacks_top_is_scikit_learns_naive_bayes():
    X, y = blobs([50, 40, 20], spread=6)
    plain = GaussianNB().fit(X, y)
    weights = StackWeights(None, None, plain.theta_, plain.var_, plain.class_prior_, False)
    assert weights.combine(X) == pytest.approx(plain.predict_joint_log_proba(X))


def test_the_stack_ignores_class_numbers_and_the_scale_of_scores():
    X, y = blobs([50, 40, 20], spread=6)
    first = StackClassifier().fit(X, y).predict_proba(X)
    second = StackClassifier().fit(X / 1e4, 2 - y).predict_proba(X / 1e4)
    assert first == pytest.approx(second[:, ::-1], abs=1e-3)


def test_the_stack_learns_fifty_classes():
    X, y = make_blobs(300, n_features=40, centers=50, random_state=0)
    assert StackClassifier(inner_folds=3).fit(X[:240], y[:240]).score(X[240:], y[240:]) > 0.9


def test_the_numpy_forward_pass_matches_keras():
    from hiczarr.classifiers.network import Design, build

    X, y = blobs([40, 30, 3, 1])
    weights = ScannClassifier(**QUICK_NETWORK).fit(X, y).weights_
    model = build(Design((5, 16, 16, 4), dropout=0.5, learning_rate=0.02))
    model.set_weights(list(weights.arrays().values()))
    assert np.asarray(model(X)) == pytest.approx(weights.logits(X), abs=1e-4)


def test_the_validation_loss_chooses_the_epochs():
    X, y = blobs([30] * 4, spread=12)
    curves = ScannClassifier(**QUICK_NETWORK, patience=3).fit(X, y).curves_
    assert len(curves.loss) == curves.epochs + 3
    assert curves.validation_loss[curves.epochs - 1] <= min(curves.validation_loss) + 1e-4


@pytest.mark.parametrize(
    ("name", "target"), [("ramani_626", 0.995), ("ramani_2655", 0.995), ("flyamer_178", 0.88)]
)
@pytest.mark.slow
def test_the_stack_on_the_published_embeddings(shared_data, name, target):
    table = pd.read_csv(shared_data / "schicstackl_published" / f"{name}.tsv.gz", sep="\t")
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    scores = cross_val_score(StackClassifier(), table.iloc[:, 1:41], table["label"], cv=folds)
    assert scores.mean() >= target
