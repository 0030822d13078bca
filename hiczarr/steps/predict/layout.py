"""A map of new cells among a reference's types, from a model that holds no cell.

Each type is a ring of radius 1, and types that score alike are near each other. A cell starts from
the mean of the rings, weighted by its probabilities. It then moves out as far as its scores are
unusual for the reference's cells of its best type.
"""

from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.spatial.distance import pdist

from hiczarr.classifiers.predictions import Predictions, Reason

_INSIDE = 0.95
"""The share of a type's reference cells that its ring stands for."""
_APART = 4.0
_SURER = 2.0
_NOVEL, _FARTHEST = 1.3, 1.9
_SPREADING_STEPS = 300


class ReferenceLayout(NamedTuple):
    cells: np.ndarray
    """Cells x 2, with NaN for a cell that has no probabilities."""
    types: np.ndarray
    """Types x 2: the centres of the rings."""


def reference_layout(
    predictions: Predictions, centres: np.ndarray, spread: np.ndarray
) -> ReferenceLayout:
    """`centres` and `spread` are those of the reference, as `Predictions.centres` gives them."""
    types, rows = _rings(centres), np.flatnonzero(predictions.best >= 0)
    found = predictions[rows]
    points, usual = found.coordinates.astype(float), centres[found.best]
    scale = np.maximum(spread, np.median(spread) / 2 + 1e-6)[found.best, None]
    # A cell that is surer than the reference's, as a deeper one is, is no less like them. So
    # whatever it has beyond their mean counts for no more than `_SURER` standard deviations.
    length = np.linalg.norm(usual, axis=1, keepdims=True) + 1e-12
    strength = np.maximum((points * usual).sum(axis=1, keepdims=True) / length**2, 1)
    beyond = _SURER * np.tanh((strength - 1) * length / scale / _SURER)
    residuals = (points / strength - usual) / scale + beyond * usual / length
    squares, freedom = np.square(residuals).sum(axis=1), len(centres) - 1
    direction = residuals @ np.linalg.lstsq(centres, types - types.mean(axis=0), 1e-4)[0]
    if freedom == 1:  # Two types give one axis. Noise on the other keeps the dots apart.
        noise = np.random.default_rng(0).standard_normal(len(rows))
        direction = np.column_stack([np.copysign(np.sqrt(squares), direction[:, 0]), noise])
        squares, freedom = squares + noise**2, 2
    # The radius that has the same quantile in two dimensions, with far cells drawn in.
    radius = np.sqrt(np.log(special.chdtrc(freedom, squares) + 1e-300) / np.log(1 - _INSIDE))
    radius = np.where(radius > 1, _FARTHEST - (_FARTHEST - 1) / np.maximum(radius, 1), radius)
    novel = found.reasons == Reason.UNLIKE_EVERY_KNOWN_TYPE
    radius[novel] = _NOVEL + radius[novel] * (1 - _NOVEL / _FARTHEST)
    angle = np.arctan2(direction[:, 1], direction[:, 0])
    cells = np.full((len(predictions.reasons), 2), np.nan, np.float32)
    start = np.where(novel[:, None], types[found.best], found.probabilities @ types)
    cells[rows] = start + radius[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
    return ReferenceLayout(cells, types.astype(np.float32))


def _rings(centres: np.ndarray) -> np.ndarray:
    """The types' first two principal components, pushed apart until no two rings touch."""
    if len(centres) == 2:
        return np.array([[-_APART / 2, 0], [_APART / 2, 0]])
    left, lengths, _ = np.linalg.svd(centres - centres.mean(axis=0), full_matrices=False)
    plane = left[:, :2] * lengths[:2]
    plane *= np.where((plane**3).sum(axis=0) < 0, -1, 1) / (np.abs(plane).max() or 1)
    plane = plane * _APART * len(plane) ** 0.5 / 3
    plane += np.random.default_rng(0).normal(0, 0.01, plane.shape)
    for _ in range(_SPREADING_STEPS):
        offsets = plane[:, None] - plane
        distances = np.linalg.norm(offsets, axis=2, keepdims=True) + 1e-9
        plane += 0.3 * (offsets * np.maximum(_APART / distances - 1, 0)).sum(axis=1)
    return plane * max(1, _APART / pdist(plane).min())
