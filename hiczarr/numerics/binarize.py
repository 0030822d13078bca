"""Which values of a matrix are above a percentile of it."""

import math

import numpy as np

from hiczarr.numerics.jit import kernel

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
    placed by false position, with the Illinois rule to keep an end from sticking.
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
