import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import block_diag
from scipy.stats import binom

from hiczarr.numerics.pools import Contacts, Profile, Tiles

sizes = st.lists(st.integers(1, 14), min_size=1, max_size=3).map(np.array)
bands = st.tuples(st.integers(0, 5), st.integers(1, 20)).map(lambda b: (b[0], b[0] + b[1]))


def random_cell(bins, seed=0):
    rng = np.random.default_rng(seed)
    matrix = block_diag(*(np.triu(rng.poisson(1.5, (n, n))) for n in bins))
    bin1, bin2 = np.array(np.nonzero(matrix), np.int32)
    return matrix, Contacts(1, 0 * bin1, bin1, bin2, matrix[bin1, bin2].astype(np.float32))


def tents(bins, width):
    """Nodes by bins."""
    return block_diag(
        *(
            np.maximum(0, 1 - abs(np.arange((n - 1) // width + 2)[:, None] - np.arange(n) / width))
            for n in bins
        )
    )


def banded(matrix, near, far):
    return np.triu(matrix, near) - np.triu(matrix, far)


def pooled(pools, contacts):
    # A spare row shows a write past the end, which the kernel would not notice.
    out = np.zeros((2, pools.size), np.float32)
    pools.add(contacts, out)
    assert not out[1].any()
    return out[0]


@given(sizes, st.integers(1, 6), bands)
def test_tiles_are_the_folded_product_with_tents(bins, width, band):
    matrix, contacts = random_cell(bins)
    square = tents(bins, width) @ banded(matrix, *band) @ tents(bins, width).T
    expected = np.triu(square) + np.tril(square, -1).T
    tiles = Tiles(bins, width, *band)
    row = np.cumsum(tiles.kinds == 0) - 1
    found = np.zeros_like(expected)
    found[row, row + tiles.kinds] = pooled(tiles, contacts)
    np.testing.assert_allclose(found, expected, atol=1e-4)


@given(sizes, st.integers(1, 6), bands, st.integers(1, 3))
def test_a_profile_weighs_each_end_by_the_other(bins, width, band, columns):
    matrix, contacts = random_cell(bins)
    loadings = np.random.default_rng(1).normal(size=(bins.sum(), columns))
    kept = banded(matrix, *band)
    expected = tents(bins, width) @ (kept + kept.T) @ loadings
    found = pooled(Profile(bins, width, *band, loadings), contacts)
    np.testing.assert_allclose(found, expected.ravel(), atol=1e-4)


def test_loadings_of_other_bins_are_refused():
    with pytest.raises(ValueError, match="other bins"):
        Profile(np.array([5, 5]), 1, 0, 9, np.ones((9, 1)))


def test_strata_add_up_diagonals():
    matrix, contacts = random_cell([6])
    expected = [banded(matrix, *band).sum() for band in ((0, 1), (1, 3), (3, 6))]
    assert contacts.by_distance(np.array([0, 1, 1, 2, 2, 2])).tolist() == [expected]


def test_thinning_keeps_a_share_of_each_pixel():
    matrix, contacts = random_cell([120])
    thin = contacts.thinned(np.array([0.25]), np.array([0]))
    assert ((thin.count > 0) & (thin.count <= matrix[thin.bin1, thin.bin2])).all()
    assert thin.count.sum() / matrix.sum() == pytest.approx(0.25, abs=0.02)


@pytest.mark.parametrize("trials", [1, 2, 16, 17, 300, 100_000])
@pytest.mark.parametrize("share", [0, 0.003, 1 / 3, 0.97, 1])
def test_thinning_draws_from_the_binomial_distribution(trials, share):
    pixels = np.arange(20_000, dtype=np.int32)
    whole = Contacts(2, pixels % 2, pixels, pixels, np.full(len(pixels), trials, np.float32))
    thin = whole.thinned(np.full(2, share), np.array([7, 8]))
    counts = np.bincount(thin.bin1, thin.count, len(pixels)).astype(int)
    observed = np.cumsum(np.bincount(counts, minlength=trials + 1)) / len(pixels)
    assert np.abs(observed - binom.cdf(np.arange(trials + 1), trials, share)).max() < 0.012
    if counts.std() > 0.2:  # Cells with neighbouring seeds draw independently.
        assert abs(np.corrcoef(counts[2::2], counts[1:-1:2])[0, 1]) < 0.04


def test_totals_by_bin_give_the_same_profiles_as_the_contacts():
    matrix, contacts = random_cell([9, 5])
    by_bin, upper = contacts.by_bin(14), np.triu(matrix, 1)
    assert by_bin[:, 0].tolist() == [np.diag(matrix).tolist(), (upper + upper.T).sum(0).tolist()]
    profile = Profile(np.array([9, 5]), 3, 1, 100, np.ones((14, 1)))
    pools = np.zeros((1, profile.size), np.float32)
    profile.add(contacts, pools)
    assert profile.nodes.pooled(by_bin[1]) == pytest.approx(pools, rel=1e-5)
