import os
import sys

import jax
import numpy as np
import pytest

from hiczarr.errors import InputError, ResourceError
from hiczarr.numerics import device


@pytest.mark.parametrize("name", ["cpu", "jax"])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-4), (np.float64, 1e-12)])
def test_answers_keep_their_precision(name, dtype, tolerance):
    root = np.random.default_rng(0).normal(size=(20, 60)).astype(dtype) / 8
    matrix, identity = device.matmul(root, root.T, name), np.eye(20)
    values, vectors = device.eigh(matrix, name)
    inverse = device.inverse(matrix, name)

    for found in (matrix, values, vectors, inverse):
        assert type(found) is np.ndarray and found.dtype == dtype
    assert (np.diff(values) >= 0).all()
    np.testing.assert_allclose(vectors * values @ vectors.T, root @ root.T, atol=tolerance)
    np.testing.assert_allclose(inverse @ matrix, identity, atol=tolerance)


def test_an_unknown_device_is_refused():
    with pytest.raises(InputError, match="cpu or gpu"):
        device.require("tpu")


def test_an_absent_gpu_is_an_error_and_not_a_fallback():
    if jax.default_backend() == "gpu":
        pytest.skip("this machine has a GPU")
    with pytest.raises(ResourceError, match="no GPU"):
        device.require("gpu")


def test_only_a_device_needs_jax(monkeypatch):
    monkeypatch.setitem(sys.modules, "jax", None)
    monkeypatch.delenv("XLA_PYTHON_CLIENT_PREALLOCATE", raising=False)
    assert device.inverse(np.eye(2) * 2)[0, 0] == 0.5
    with pytest.raises(ResourceError, match="needs JAX"):
        device.require("gpu")
    assert os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] == "false"  # Set before the import.
