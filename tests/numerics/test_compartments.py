import numpy as np

from hiczarr.numerics.compartments import compartment_loadings


def test_the_first_pattern_is_the_checkerboard_not_decay_or_coverage():
    rng = np.random.default_rng(0)
    sign, coverage = np.repeat(rng.choice([-1, 1], 20), 4), rng.uniform(0.5, 2, 80)
    distance = abs(np.subtract.outer(np.arange(80), np.arange(80)))
    rates = 400 / (1 + distance) * np.outer(coverage, coverage) * (1 + 0.4 * np.outer(sign, sign))
    loadings = compartment_loadings(np.triu(rng.poisson(rates)), 3)
    assert abs(np.corrcoef(loadings[:, 0], sign)[0, 1]) > 0.9
    np.testing.assert_allclose((loadings**2).mean(axis=0), 1, rtol=1e-5)


def test_tiny_and_empty_chromosomes_load_nothing_extra():
    assert not compartment_loadings(np.zeros((5, 5)), 3).any()
    assert not compartment_loadings(np.ones((1, 1)), 3).any()
    assert not compartment_loadings(np.ones((2, 2)), 3)[:, 2].any()
