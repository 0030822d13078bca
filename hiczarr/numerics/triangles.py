"""A walk's matrix as a triangle and a vector, and that triangle in 16 bits a pixel."""

import numpy as np

from hiczarr.numerics.band import Band
from hiczarr.numerics.jit import kernel

GAIN = 2**15
"""Values lie in [0, 1]. Times this, float16 holds them to 0.05% down to 2e-9, not just 6e-5."""


def unfold(pixels: np.ndarray, scale: np.ndarray, band: Band) -> np.ndarray:
    """Each cell's features: its symmetric pixel (i, j), times scale[i] / scale[j]."""
    features = np.empty((len(pixels), band.features), np.float32)
    _unfold(pixels, scale, 1 / scale, band.reach, band.diagonal, features)
    return features


def narrow(pixels: np.ndarray, halves: np.ndarray) -> None:
    """`halves[:] = pixels * GAIN` for contiguous pixels in [0, 1], several times faster."""
    _narrow(pixels.reshape(-1), halves.view(np.uint16).reshape(-1))


def widen(halves: np.ndarray) -> np.ndarray:
    pixels = halves.astype(np.float32)
    pixels *= 1 / GAIN
    return pixels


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


@kernel
def _narrow(pixels: np.ndarray, halves: np.ndarray) -> None:
    for p in range(len(pixels)):
        value = np.float32(abs(pixels[p]) * np.float32(GAIN))
        # Keep 10 of 23 mantissa bits, rounded, and move the exponent's bias from 127 to 15.
        normal = np.int32(((value.view(np.int32) + 0x1000) >> 13) - (112 << 10))
        # Beside 0.5, a float32's last place is float16's least value.
        tiny = np.int32(np.float32(value + np.float32(0.5)).view(np.int32) - 0x3F00_0000)
        halves[p] = normal if normal >= 1 << 10 else tiny
