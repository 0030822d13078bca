"""How a walk's matrix is stored: as bits above a percentile, and as a 16-bit triangle."""

import math

import numpy as np

from hiczarr.numerics.jit import kernel
from hiczarr.steps.impute.band import Band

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
            first, stop, factor = max(i - reach, 0), min(i + reach + 1, bins), scale[cell, i]
            for k in range(i - first):
                j = np.uint64(first + k)
                out[np.uint64(at + k)] = (
                    upper[np.uint64(diagonal[j] + i - first - k)] * across[j] * factor
                )
            at += i - first
            start = diagonal[i]
            for k in range(stop - i):
                out[np.uint64(at + k)] = (
                    upper[np.uint64(start + k)] * across[np.uint64(i + k)] * factor
                )
            out[at] = upper[start]  # Rounding the scale would break ties on the diagonal.
            at += stop - i


_LIKELY, _TWO = np.array([0.001, 2], np.float32).view(np.int32).tolist()


def above_percentile(values: np.ndarray, percentile: float) -> np.ndarray:
    """`values > numpy.percentile(values, percentile, axis=1)`, for float32 rows in [0, 2)."""
    # The percentile lies between two neighbouring values, and the lower one sets the same bits.
    last = values.shape[1] - 1
    thresholds = np.empty((len(values), 1), np.int32)
    keys = values.view(np.int32)  # Non-negative floats are ordered as their bit patterns are.
    _find_thresholds(keys, last - math.floor(last * (percentile / 100)), thresholds)
    return keys > thresholds


@kernel
def _find_thresholds(keys: np.ndarray, wanted: int, thresholds: np.ndarray) -> None:
    """For each row, a key that `wanted` keys are above; among ties, the least that fewer are above.

    Counting is one fast vector pass, so a dozen counts are quicker than one partition. They are
    chosen by false position, with the Illinois rule to keep an end from sticking.
    """
    guess = _LIKELY
    for row in range(len(keys)):
        low, high = -1, _TWO
        excess, lack = float(keys.shape[1] - wanted), float(wanted)
        side = 0
        while high - low > 1:
            guess = min(max(guess, low + 1), high - 1)
            key, above = np.int32(guess), np.int32(0)
            for j in range(keys.shape[1]):
                above = np.int32(above + (keys[row, j] > key))
            if above > wanted:
                lack /= 2 if side < 0 else 1
                low, excess, side = guess, float(above - wanted), -1
            else:
                excess /= 2 if side > 0 else 1
                high, lack, side = guess, float(wanted - above), 1
                if above == wanted:
                    break
            guess = low + int((high - low) * excess / (excess + lack))
        thresholds[row, 0] = guess = high
