"""A walk's matrix as a triangle and a vector, and that triangle in 16 bits a pixel."""

import numpy as np

from hiczarr.numerics.band import Band
from hiczarr.numerics.jit import kernel

LEVELS = 65535
"""A pixel lies in [0, 1], and its fourth root is stored in this many steps.

That holds 1 to 0.003% and 1e-6 to 0.1%. Float16 is coarser at both ends.
"""


def unfold(pixels: np.ndarray, scale: np.ndarray, band: Band) -> np.ndarray:
    """Each cell's features: its symmetric pixel (i, j), times scale[i] / scale[j]."""
    features = np.empty((len(pixels), band.features), np.float32)
    _unfold(pixels, scale, 1 / scale, band.reach, band.diagonal, features)
    return features


@kernel
def narrow(pixels: np.ndarray, levels: np.ndarray) -> None:
    """Fill `levels`, which is uint16 and of the same shape."""
    for cell in range(len(pixels)):
        for p in range(pixels.shape[1]):
            root = np.sqrt(np.sqrt(abs(pixels[cell, p])))
            levels[cell, p] = min(np.int32(root * np.float32(LEVELS) + np.float32(0.5)), LEVELS)


def widen(levels: np.ndarray) -> np.ndarray:
    roots = levels / np.float32(LEVELS)
    return np.square(np.square(roots, out=roots), out=roots)


@kernel
def _unfold(
    pixels: np.ndarray,
    scale: np.ndarray,
    inverse: np.ndarray,
    reach: int,
    diagonal: np.ndarray,
    features: np.ndarray,
) -> None:
    bins = scale.shape[1]
    for cell in range(len(pixels)):
        upper, across, out = pixels[cell], inverse[cell], features[cell]
        at = 0
        for i in range(bins):
            first, stop, own = max(i - reach, 0), min(i + reach + 1, bins), scale[cell, i]
            for k in range(i - first):
                j = np.uint64(first + k)
                out[np.uint64(at + k)] = (
                    upper[np.uint64(diagonal[j] + i - first - k)] * across[j] * own
                )
            at += i - first
            start = diagonal[i]
            for k in range(stop - i):
                out[np.uint64(at + k)] = (
                    upper[np.uint64(start + k)] * across[np.uint64(i + k)] * own
                )
            out[at] = upper[start]  # Rounding the scale would break ties on the diagonal.
            at += stop - i
