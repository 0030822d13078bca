import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from hiczarr.steps.impute.packing import above_percentile


@settings(max_examples=200)
@given(
    length=st.integers(1, 3000),
    distinct=st.sampled_from([1, 2, 10, 10_000]),
    zeros=st.sampled_from([0, 0.5, 0.9, 1]),
    percentile=st.sampled_from([0.01, 25, 50, 80, 87, 99.99]),
)
def test_bits_are_those_of_numpys_percentile(length, distinct, zeros, percentile):
    rng = np.random.default_rng(length)
    levels = np.append(10 ** rng.uniform(-44, 0, distinct), 1)
    values = (rng.choice(levels, (4, length)) * (rng.random((4, length)) >= zeros)).astype("f4")
    threshold = np.percentile(values, percentile, axis=1, keepdims=True, method="lower")
    assert np.array_equal(above_percentile(values, percentile), values > threshold)
