"""Products with packed bits and with sparse rows, against dense arithmetic."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from hiczarr.numerics.simd.bits import Bits
from hiczarr.numerics.simd.sparse_rows import SparseRows
from hiczarr.steps.embed.kernel_pca import mirror


def as_bits(dense):
    packed = np.packbits(dense.astype(bool), axis=1)
    return Bits(np.pad(packed, [(0, 0), (0, -packed.shape[1] % 8)]), dense.shape[1])


def as_sparse(dense):
    return SparseRows(csr_array(dense.astype(np.float32)))


def gram(left, right):
    result = np.zeros((len(left), len(right)), np.float32)
    left.add_gram(right, result)
    return mirror(result) if left is right else result


@pytest.mark.parametrize(("block", "largest"), [(as_bits, 1), (as_sparse, 9)])
@given(
    left=st.sampled_from([0, 1, 63, 64, 130]),
    right=st.sampled_from([1, 64, 129, 300]),
    features=st.sampled_from([1, 63, 64, 247, 248, 249, 1984, 2500]),
    density=st.sampled_from([0, 0.02, 0.5, 1]),
)
def test_products_equal_dense_ones(block, largest, left, right, features, density):
    rng = np.random.default_rng(0)
    a, b = (
        (rng.random((n, features)) < density) * rng.integers(1, largest + 1, (n, features)) * 1.0
        for n in (left, right)
    )
    own, weights = block(b), rng.normal(size=(features, 19)).astype(np.float32)
    assert np.array_equal(gram(block(a), own), a @ b.T)
    assert np.array_equal(gram(own, own), b @ b.T)
    assert np.array_equal(own.norms(), (b * b).sum(axis=1))
    np.testing.assert_allclose(own.times(weights), b @ weights, atol=5e-3)
    coefficients = rng.normal(size=(right, 19))
    np.testing.assert_allclose(own.combined(coefficients), b.T @ coefficients, atol=1e-3)


def test_counts_past_sixteen_bits_are_exact():
    rng = np.random.default_rng(1)
    dense = rng.random((70, 150_001)) < np.linspace(0, 1, 70)[:, None]
    dense[-2] = np.arange(150_001) % 2  # As many runs as there can be.
    bits, values = as_bits(dense), dense.astype(np.float32)
    assert np.array_equal(gram(bits, bits), values @ values.T)
    weights = rng.integers(-3, 4, (150_001, 2)).astype(np.float32)
    assert np.array_equal(bits.times(weights), values @ weights)
    assert np.array_equal(bits.combined(weights[:70]), values.T @ weights[:70])


@pytest.mark.parametrize("block", [as_bits, as_sparse])
def test_a_row_does_not_depend_on_its_companions(block):
    rng = np.random.default_rng(2)
    cells = block(rng.random((100, 900)) < 0.2)
    weights = rng.normal(size=(900, 7)).astype(np.float32)
    assert np.array_equal(cells.take(np.array([41])).times(weights)[0], cells.times(weights)[41])


def test_stored_rows_of_another_shape_are_refused():
    arrays = as_sparse(np.eye(100)).arrays()
    with pytest.raises(ValueError, match="< 50"):
        SparseRows.of_arrays(arrays, 50)
    with pytest.raises(ValueError, match="500 features"):
        Bits.of_arrays(as_bits(np.eye(100)).arrays(), 500)
