"""New cells among a reference's types, from probabilities alone."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist
from scipy.special import softmax

from hiczarr.classifiers.predictions import Predictions, Reason
from hiczarr.steps.predict.layout import reference_layout


def drawn(types, each, seed):
    """Cells of every type. The first two types are much alike."""
    labels, means = np.repeat(np.arange(types), each), 12 * np.eye(types)
    means[0, 1] = means[1, 0] = 6 * (types > 2)
    logits = means[labels] + np.random.default_rng(seed).normal(size=(len(labels), types))
    return Predictions(softmax(logits, axis=1), np.zeros(len(labels), np.uint8)), labels


@pytest.mark.parametrize("types", [2, 3, 20, 100])
def test_rings_stay_apart_and_hold_nineteen_in_twenty_of_their_cells(types):
    reference, labels = drawn(types, 200, seed=0)
    query, truth = drawn(types, 2000 // types, seed=1)
    layout = reference_layout(query, *reference.centres(labels))
    assert pdist(layout.types).min() > 3.99
    distances = cdist(layout.cells, layout.types)
    assert (distances.argmin(axis=1) == truth).mean() > 0.99
    assert (distances.min(axis=1) < 1).mean() == pytest.approx(0.95, abs=0.04)


def test_uncertain_cells_lie_between_rings_and_novel_ones_outside():
    reference, labels = drawn(4, 200, seed=0)
    sure = reference.probabilities[-1]
    probabilities = np.array([sure, sure, [1e-6, 1e-6, 0.5, 0.5], [np.nan] * 4])
    reasons = [Reason.NONE, Reason.UNLIKE_EVERY_KNOWN_TYPE, Reason.UNCERTAIN, Reason.EMPTY]
    layout = reference_layout(
        Predictions(probabilities, np.array(reasons)), *reference.centres(labels)
    )
    typed, novel, uncertain, empty = cdist(layout.cells, layout.types)
    assert typed[3] < 1 < novel[3] == novel.min()
    assert uncertain.min() > 1
    assert np.isnan(empty).all()
