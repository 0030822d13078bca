"""SCANN's network in Keras, trained on JAX. The only module that imports Keras."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from types import ModuleType
from typing import Any

import numpy as np

from hiczarr.classifiers.weights import Layer, NetworkWeights
from hiczarr.numerics.device import jax_device, load_jax

State = tuple[list[Any], list[Any], list[Any]]
"""The trainable variables, the dropout layers' seeds and the optimiser's variables."""

# Keras numbers layers through global state while it builds them.
_BUILDING = threading.Lock()


@dataclass(frozen=True)
class Design:
    widths: tuple[int, ...]
    """Of the input, each hidden layer and the output."""
    dropout: float
    learning_rate: float


def keras_has_another_backend() -> bool:
    """Whether this process imported Keras before, with a backend that cannot be changed now."""
    with _BUILDING:
        return "keras" in sys.modules and sys.modules["keras"].backend.backend() != "jax"


@cache
def _keras() -> ModuleType:
    """Keras reads its backend from the environment on import, and by default wants TensorFlow."""
    load_jax("scann")  # Left to Keras, JAX would reserve most of any GPU.
    chosen = os.environ.get("KERAS_BACKEND")
    os.environ["KERAS_BACKEND"] = "jax"
    try:
        import keras
    finally:
        if chosen is None:
            del os.environ["KERAS_BACKEND"]
        else:
            os.environ["KERAS_BACKEND"] = chosen
    return keras


def train(
    design: Design,
    features: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    *,
    batch_size: int,
    seed: int,
    device: str,
) -> Iterator[NetworkWeights]:
    """Yield the network after each epoch, without end."""
    jax, target = load_jax("scann"), jax_device(device)
    with _BUILDING, jax.default_device(target):
        step, optimiser_state = _compiled_step(design)
    rng = np.random.default_rng(seed)
    start = [
        array.astype(np.float32)
        for inputs, outputs in pairwise(design.widths)
        for array in (rng.normal(0, inputs**-0.5, (inputs, outputs)), np.zeros(outputs))
    ]
    seeds = [rng.integers(2**32, size=2, dtype=np.uint32) for _ in design.widths[2:]]
    state = start, seeds if design.dropout else [], optimiser_state
    state = jax.device_put(state, target)
    columns = [array.astype(np.float32) for array in (features, targets, weights)]
    batches = -(-len(features) // batch_size)
    while True:
        # The last batch is filled from the first, so that one compiled shape serves throughout.
        for rows in np.resize(rng.permutation(len(features)), (batches, batch_size)):
            state = step(state, *(column[rows] for column in columns))
        arrays = [np.asarray(variable, dtype=np.float64) for variable in state[0]]
        yield NetworkWeights(tuple(map(Layer, arrays[::2], arrays[1::2])))


def build(design: Design) -> Any:
    """The network. Its outputs are logits: the loss applies each class's sigmoid."""
    keras = _keras()
    layers = [keras.Input(design.widths[:1])]
    for width in design.widths[1:-1]:
        layers += [keras.layers.Dense(width, "relu", kernel_initializer="zeros")]
        layers += [keras.layers.Dropout(design.dropout, seed=0)]
    layers += [keras.layers.Dense(design.widths[-1], kernel_initializer="zeros")]
    return keras.Sequential(layers)


@cache
def _compiled_step(design: Design) -> tuple[Callable[..., State], list[np.ndarray]]:
    """One update by Keras' stateless API: all folds share its compilation, and none its state."""
    jax, keras = load_jax("scann"), _keras()
    model, optimiser = build(design), keras.optimizers.Adam(design.learning_rate)
    optimiser.build(model.trainable_variables)
    cross_entropy = keras.losses.BinaryCrossentropy(from_logits=True)

    def loss(trainable: list[Any], seeds: list[Any], x: Any, y: Any, w: Any) -> tuple[Any, Any]:
        logits, seeds = model.stateless_call(trainable, seeds, x, training=True)
        return cross_entropy(y, logits, w), seeds

    def step(state: State, *batch: Any) -> State:
        trainable, seeds, moments = state
        gradients, seeds = jax.grad(loss, has_aux=True)(trainable, seeds, *batch)
        trainable, moments = optimiser.stateless_apply(moments, gradients, trainable)
        return trainable, seeds, moments

    return jax.jit(step), [np.asarray(variable) for variable in optimiser.variables]
