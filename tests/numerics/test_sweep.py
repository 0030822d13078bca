import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from hiczarr.numerics.simd.lanes import whole_lanes
from hiczarr.numerics.simd.sweep import sweep


@given(size=st.integers(1, 100), sign=st.sampled_from([-1, 1]))
def test_sweeping_leaves_minus_the_inverse(size, sign):
    roots = np.random.default_rng(size).normal(size=(3, size, 3 * size))
    matrices = sign * (roots @ roots.mT / size + np.eye(size))
    stack = np.zeros((3, whole_lanes(size), whole_lanes(size)), np.float32)
    stack[:, :size, :size] = np.triu(matrices)
    sweep(stack, size)
    expected = np.triu(-np.linalg.inv(matrices))
    np.testing.assert_allclose(np.triu(stack[:, :size, :size]), expected, atol=2e-6)
