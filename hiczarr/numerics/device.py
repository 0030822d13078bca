"""Where large solves, products and eigendecompositions run. The one owner of JAX.

Every function takes and returns NumPy arrays, so the logic around it is written once. The device
`cpu` is NumPy and never imports JAX. `gpu` is JAX on a GPU, and `jax` is JAX on whatever it
finds, which is how the GPU's path is tested on machines without one.
"""

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from hiczarr.errors import InputError, ResourceError

DEVICES = ("cpu", "gpu", "jax")


def require(device: str) -> None:
    """Refuse a device that is unknown or absent, before any work starts."""
    if device not in DEVICES:
        raise InputError(f"--device {device!r} is not a device; choose cpu or gpu.")
    if device != "cpu":
        jax_device(device)


def load_jax(purpose: str = "--device gpu") -> Any:
    """The module `jax`. Call this before anything else starts it, Keras included."""
    # Left alone, the first process to start JAX reserves most of any GPU, even for a CPU run.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    try:
        import jax
    except ImportError:
        raise ResourceError(
            f"{purpose} needs JAX, which is not installed. Install it with `pip install jax`, or "
            "from conda-forge on an Intel Mac. Only scann and the GPU need it."
        ) from None
    return jax


def jax_device(device: str) -> Any:
    """JAX's handle for a device, as `jax.default_device` takes it."""
    jax = load_jax()
    try:
        return jax.devices(None if device == "jax" else device)[0]
    except RuntimeError:
        raise ResourceError(
            "--device gpu was asked for, but JAX finds no GPU here. On a machine with an NVIDIA "
            "GPU, install its support with `pip install 'jax[cuda12]'`; or use --device cpu."
        ) from None


def matmul(left: np.ndarray, right: np.ndarray, device: str = "cpu") -> np.ndarray:
    return _run(lambda xp: xp.matmul, device, left, right)[0]


def inverse(matrices: np.ndarray, device: str = "cpu") -> np.ndarray:
    """The inverse of a matrix, or of each in a stack."""
    return _run(lambda xp: xp.linalg.inv, device, matrices)[0]


def eigh(matrix: np.ndarray, device: str = "cpu") -> tuple[np.ndarray, np.ndarray]:
    """A symmetric matrix's eigenvalues in ascending order, and its eigenvectors as columns."""
    values, vectors = _run(lambda xp: xp.linalg.eigh, device, matrix)
    return values, vectors


def _run(choose: Callable[[Any], Any], device: str, *arrays: np.ndarray) -> list[np.ndarray]:
    """Call the function that `choose` picks from NumPy, or its namesake in JAX."""
    if device == "cpu":
        result = choose(np)(*arrays)
        return list(result) if isinstance(result, tuple) else [result]
    jax, target = load_jax(), jax_device(device)
    # Left alone, JAX narrows float64 to float32, and on a GPU multiplies in 10 bits of mantissa.
    with jax.enable_x64(True), jax.default_matmul_precision("highest"):
        result = choose(jax.numpy)(*jax.device_put(arrays, target))
        return [np.array(leaf) for leaf in jax.tree.leaves(result)]
