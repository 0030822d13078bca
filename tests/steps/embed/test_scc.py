import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hiczarr.numerics.pools import Contacts
from hiczarr.steps.embed.hicrep import all_pairs, scc, strata


def contacts_of(matrices):
    cell, bin1, bin2 = (index.astype(np.int32) for index in np.nonzero(np.triu(matrices)))
    return Contacts(len(matrices), cell, bin1, bin2, matrices[cell, bin1, bin2].astype(np.float32))


def plain_scc(first, second, reach, pad):
    """Pixel by pixel: Pearson's r in each stratum, weighted by N times the variance of ranks."""
    n, smoothed = len(first), []
    for matrix in (first, second):
        band = np.triu(matrix, 1) - np.triu(matrix, reach + 1)
        window = [slice(max(i - pad, 0), i + pad + 1) for i in range(n)]
        smoothed.append(np.array([[band[i, j].mean() for j in window] for i in window]))
    total = weights = 0.0
    for distance in range(1, min(reach, n - 1) + 1):
        x, y = (np.diagonal(matrix, distance) for matrix in smoothed)
        x, y = x[(x > 0) | (y > 0)], y[(x > 0) | (y > 0)]
        if len(x) > 1:
            weight = len(x) * np.var(np.arange(1, len(x) + 1) / len(x), ddof=1)
            weights += weight
            if min(np.ptp(x), np.ptp(y)) > 1e-9:
                total += weight * np.corrcoef(x, y)[0, 1]
    return total / weights if weights else 0.0


@given(
    seed=st.integers(0, 1000),
    bins=st.integers(6, 18),
    reach=st.integers(1, 20),
    pad=st.integers(0, 2),
)
def test_every_pair_equals_the_plain_definition(seed, bins, reach, pad):
    rates = np.array([0, 0.01, 0.1, 0.5, 3])[:, None, None]
    matrices = np.random.default_rng(seed).poisson(rates, (5, bins, bins))
    (cells,) = strata(contacts_of(matrices), np.array([bins]), reach, pad)
    expected = [[plain_scc(a, b, reach, pad) for b in matrices] for a in matrices]
    assert scc(cells, cells) == pytest.approx(np.array(expected), abs=1e-4)


def test_chromosomes_do_not_leak_into_each_other():
    matrices = np.random.default_rng(0).poisson(1, (3, 21, 21))
    matrices[:, :12, 12:] = matrices[:, :20, 20:] = 0
    first, second, single = strata(contacts_of(matrices), np.array([12, 8, 1]), 5, 1)
    for found, own in ((first, matrices[:, :12, :12]), (second, matrices[:, 12:20, 12:20])):
        assert scc(found, found)[0, 1] == pytest.approx(plain_scc(own[0], own[1], 5, 1), abs=1e-5)
    assert single.shape[1] == 0


def test_tiles_give_the_whole_matrix():
    matrices = np.random.default_rng(0).poisson(0.5, (600, 12, 12))
    (cells,) = strata(contacts_of(matrices), np.array([12]), 3, 1)
    np.testing.assert_allclose(all_pairs(cells), scc(cells, cells), atol=1e-5)
