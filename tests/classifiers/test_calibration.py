import numpy as np
import pytest

from hiczarr.classifiers.calibration import calibrate
from hiczarr.classifiers.predictions import Reason, Scores, Validation, predict_types
from hiczarr.classifiers.weights import softmax


def validation(signals, seed=0, cells=4000):
    """Gaussian scores of some strength at each depth; the true logits are signal x scores."""
    rng = np.random.default_rng(seed)
    depths = np.repeat(list(signals), cells)
    signal = np.repeat(list(signals.values()), cells)[:, None]
    labels = rng.integers(3, size=len(depths))
    scores = rng.normal(size=(len(depths), 3)) + signal * np.eye(3)[labels]
    novelty = rng.exponential(size=len(depths)) * 1000 / depths
    return Validation(Scores(scores, novelty), labels, depths), softmax(signal * scores)


def calibrated(signals, **options):
    return calibrate(validation(signals, **options)[0], outlier_rate=0.04, min_probability=0.6)


def test_each_depth_gets_its_true_probabilities_and_its_own_novelty_limit():
    signals = {1000: 1.5, 10_000: 3.0}
    new, truth = validation(signals, seed=1)
    found = predict_types(calibrated(signals), new.scores, new.depths, np.zeros(len(truth)))
    assert np.abs(found.probabilities - truth).max() < 0.05
    for depth in signals:
        unlike = found.reasons[new.depths == depth] == Reason.UNLIKE_EVERY_KNOWN_TYPE
        assert unlike.mean() == pytest.approx(0.04, abs=0.012)


def test_the_least_depth_is_where_validation_fails():
    assert 300 < calibrated({100: 0.1, 300: 0.5, 1000: 2, 10_000: 4}).min_depth < 1000


def test_depths_far_below_the_validated_ones_are_too_shallow():
    assert calibrated({10_000: 4, 100_000: 4}).min_depth == 5000


def test_a_few_nearly_empty_cells_do_not_validate_their_depth():
    few = validation({10_000: 4}, cells=60)[0]
    few.depths[:2] = 1
    assert calibrate(few, outlier_rate=0.04, min_probability=0.6).min_depth == 5000


def test_a_model_without_skill_is_uncertain_and_does_not_blame_depth():
    signals = {1000: 0, 10_000: 0}
    new, _ = validation(signals, seed=1)
    found = predict_types(calibrated(signals), new.scores, new.depths, np.zeros(len(new.depths)))
    assert found.probability.max() < 0.45
    assert set(found.unknown) == {"uncertain", "unlike every known type"}


def test_a_flawless_small_validation_does_not_claim_certainty():
    new, _ = validation({1000: 30}, seed=1)
    calibration = calibrated({1000: 30}, cells=20)
    found = predict_types(calibration, new.scores, new.depths, np.zeros(len(new.depths)))
    assert 0.9 < found.probability.mean() < 0.99


@pytest.mark.parametrize(
    ("logits", "novelty", "depth", "lacking", "reason", "best"),
    [
        ([0, 5, -np.inf], 0, 1000, 0.1, "", 1),
        ([0, 5, 0], 0, 0, 1, "empty", -1),
        ([0, 5, 0], 0, 20, 0.5, "too shallow", 1),
        ([0, 5, 0], 0, 400, 0, "too shallow", 1),
        ([0, 5, 0], 0, 400, 0.5, "lacks chromosomes", 1),
        ([0, 5, 0], 0, 5000, 1, "lacks chromosomes", -1),
        ([0, 5, 0], 50, 1000, 0, "unlike every known type", 1),
        ([0.1, 0, 0], 0, 1000, 0, "uncertain", 0),
        ([np.nan] * 3, np.nan, 1000, 0, "not embedded", -1),
    ],
)
def test_reasons(logits, novelty, depth, lacking, reason, best):
    scores = Scores(np.array([logits], float), np.array([novelty]))
    found = predict_types(calibrated({1000: 2}), scores, np.array([depth]), np.array([lacking]))
    assert (Reason(found.reasons[0]).text, found.best[0]) == (reason, best)
