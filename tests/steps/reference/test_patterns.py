import numpy as np
import pytest

from hiczarr.classifiers.predictions import Scores
from hiczarr.numerics.pools import Contacts
from hiczarr.steps.reference.mixture import Space, score_cells
from hiczarr.steps.reference.patterns import Triangle, log_enrichment, regridded
from hiczarr.steps.reference.scoring import Patterns
from hiczarr.steps.reference.self_training import refined


def test_residuals_are_those_of_weighted_least_squares():
    size, rng = 15, np.random.default_rng(0)
    usable = np.arange(size) != 6
    pixels = [(i, j) for i in range(size) for j in range(i + 1, size)]
    design = np.zeros((len(pixels), 2 * size))
    for row, (i, j) in enumerate(pixels):
        design[row, [i, j, size + j - i]] = 1
    roots = np.array([[(usable[i] and usable[j]) / (j - i)] for i, j in pixels]) ** 0.5
    values = rng.normal(size=(len(pixels), 2))
    expected = values - design @ np.linalg.lstsq(design * roots, values * roots)[0]
    np.testing.assert_allclose(
        Triangle(usable).residuals(values), expected * (roots > 0), atol=1e-4
    )


def test_a_map_of_decay_and_bias_alone_has_no_enrichment():
    bias = np.random.default_rng(0).uniform(0.5, 2, 40)
    distance = np.abs(np.subtract.outer(np.arange(40), np.arange(40)))
    upper = np.triu(1e5 * np.outer(bias, bias) / (1 + distance))
    assert np.nanmax(np.abs(log_enrichment(upper))) < 0.01


def test_regridding_takes_means_by_area():
    values = np.random.default_rng(0).normal(size=(5, 5))
    by_base = np.kron(values, np.ones((4, 4)))[:18, :18]
    expected = [[by_base[i : i + 10, j : j + 10].mean() for j in (0, 10)] for i in (0, 10)]
    np.testing.assert_allclose(regridded(values, 18, 4, 10), expected, atol=1e-6)


def test_a_rare_type_is_found_and_probabilities_are_calibrated():
    space = Space(0.6 + 0.4 * np.eye(6), np.full(6, 0.6), np.eye(6, dtype=bool))
    rng, labels = np.random.default_rng(0), np.repeat([0, 1, 2], [1000, 1000, 40])
    cells = rng.uniform(4, 9, (len(labels), 1)) * space.towards(np.full(6, 0.7))[labels]
    scores, groups = score_cells(space, cells + rng.normal(size=cells.shape), np.arange(2040))
    assert sorted(group.type for group in groups if group.known) == [0, 1, 2]
    odds = np.exp(scores.logits - scores.logits.max(axis=1, keepdims=True))
    right = odds.argmax(axis=1) == labels
    assert right[labels == 2].mean() > 0.8
    assert abs((1 / odds.sum(axis=1)).mean() - right.mean()) < 0.02


def test_scores_are_sums_over_reweighted_pixels():
    rng, bins = np.random.default_rng(0), np.array([40, 25])
    pixels = np.concatenate([np.add(np.triu_indices(n, 1), o).T for n, o in ((40, 0), (25, 40))])
    weights = rng.normal(size=(len(pixels), 3)).astype(np.float32)
    counts, distance = rng.poisson(0.7, len(pixels)), pixels[:, 1] - pixels[:, 0]
    values = np.zeros(len(pixels))
    octaves = [(distance >= 2**k) & (distance < 2 ** (k + 1)) for k in range(6)]
    for among in octaves:
        filled = np.mean(counts[among] > 0)
        values[among] = np.log1p(counts[among] / filled) / np.log1p(1 / filled)
    total = values.sum()
    for among in octaves:
        wanted = total * np.sum(1 / distance[among]) / np.sum(1 / distance)
        values[among] *= (wanted + 70) / (values[among].sum() + 70)
    expected = [values[on] @ weights[on] for on in (pixels[:, 0] < 40, pixels[:, 0] >= 40)]

    ends = np.vstack([pixels[counts > 0], [[3, 3]]]).T.astype(np.int32, order="C")
    found = np.append(counts[counts > 0], 500).astype(np.float32)
    scores, _ = Patterns(bins, weights, None).scores(Contacts(1, 0 * ends[0], *ends, found))
    np.testing.assert_allclose(scores[0], expected, rtol=1e-3, atol=1e-3)


def test_coverage_types_doubtful_cells_only_if_the_types_differ_in_it():
    rng, labels, rows = np.random.default_rng(0), np.arange(200) % 2, np.arange(200)
    scores = Scores(6.0 * np.eye(2)[labels] * (rows >= 40)[:, None], -rng.random(200))
    copies = np.where(np.outer(labels, np.arange(100) < 20), 1.5, 1)
    logits = refined(scores, rng.poisson(50 * copies), rows).logits
    assert (logits.argmax(axis=1) == labels).all()
    unchanged = refined(scores, rng.poisson(50, copies.shape), rows).logits
    assert np.abs(unchanged - scores.logits).max() < 0.5


@pytest.mark.parametrize("types", [2, 5])
@pytest.mark.parametrize(("cells", "noise"), [(3, 0), (3, 0.5), (50, 0), (50, 0.5)])
def test_cells_with_no_signal_form_no_named_group(types, cells, noise):
    space = Space(0.6 + 0.4 * np.eye(types), np.full(types, 0.6), np.eye(types, dtype=bool))
    points = np.random.default_rng(0).normal(0, noise, (cells, types))
    scores, groups = score_cells(space, points, np.arange(cells))
    assert np.isfinite(scores.logits).all()
    assert (scores.novelty > 0).all()
    assert not any(group.known for group in groups)
