"""Products with rows that are mostly zeros. They offer what `bits.Bits` does."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from hiczarr.numerics.jit import kernel
from hiczarr.numerics.simd.lanes import LANES, add_product, aligned_empty, load, spread, store

_WIDE = 4 * LANES
"""The cells that one value meets at once. Their sums stay in registers."""


@dataclass(frozen=True, eq=False)
class SparseRows:
    """Cells x features, in float32."""

    matrix: csr_array

    @classmethod
    def of_arrays(cls, arrays: Mapping[str, np.ndarray], features: int) -> Self:
        parts = arrays["values"], arrays["columns"], arrays["starts"]
        matrix = csr_array(parts, shape=(len(parts[2]) - 1, features), dtype=np.float32)
        matrix.check_format(full_check=True)
        return cls(matrix)

    def arrays(self) -> dict[str, np.ndarray]:
        matrix = self.matrix
        return {"values": matrix.data, "columns": matrix.indices, "starts": matrix.indptr}

    def __len__(self) -> int:
        return self.matrix.shape[0]

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self.matrix[rows])

    def with_values(self, values: np.ndarray) -> Self:
        matrix = self.matrix
        return type(self)(csr_array((values, matrix.indices, matrix.indptr), shape=matrix.shape))

    def scaled(self, factors: np.ndarray) -> Self:
        """Each feature times its factor. Values that become zero cost no more work."""
        matrix = self.matrix.copy()
        matrix.data *= factors.take(matrix.indices)
        matrix.eliminate_zeros()
        return type(self)(matrix)

    def norms(self) -> np.ndarray:
        squares = self.with_values(np.square(self.matrix.data, dtype=np.float64))
        return squares.matrix.sum(axis=1)

    def add_gram(self, other: Self, gram: np.ndarray) -> None:
        starts, features = other.matrix.indptr, other.matrix.shape[1]
        cuts = starts[[*range(0, len(other), _WIDE), len(other)]]
        used = min(int(np.diff(cuts).max(initial=0)), features)
        table, slots = aligned_empty(used + 1, _WIDE), np.zeros(features, np.uint32)
        table.fill(0)
        _add_products(*self._compressed(), *other._compressed(), other is self, slots, table, gram)

    def times(self, weights: np.ndarray) -> np.ndarray:
        return self.matrix @ weights

    def combined(self, coefficients: np.ndarray) -> np.ndarray:
        return self.matrix.T @ coefficients.astype(np.float32)

    def _compressed(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        matrix = self.matrix
        return matrix.indptr.astype(np.uint64), matrix.indices.astype(np.uint32), matrix.data


@kernel
def _add_products(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    other_starts: np.ndarray,
    other_columns: np.ndarray,
    other_values: np.ndarray,
    lower: bool,
    slots: np.ndarray,
    table: np.ndarray,
    gram: np.ndarray,
) -> None:
    """Spread a few of the other's rows over a table, with a slot for each feature that they use."""
    cells, others = gram.shape
    sums = np.empty(_WIDE, np.float32)
    for first in range(0, others, _WIDE):
        wide, used = min(_WIDE, others - first), 0
        for j in range(wide):
            for at in range(other_starts[first + j], other_starts[first + j + 1]):
                if slots[other_columns[at]] == 0:  # The slot of all unused features stays zero.
                    used += 1
                    slots[other_columns[at]] = used
                table[slots[other_columns[at]], j] = other_values[at]
        for cell in range(first if lower else 0, cells):
            a = b = c = d = spread(0.0)
            for at in range(starts[cell], starts[cell + 1]):
                value, row = spread(values[at]), slots[columns[at]] * _WIDE
                a = add_product(a, value, load(table, row))
                b = add_product(b, value, load(table, row + LANES))
                c = add_product(c, value, load(table, row + 2 * LANES))
                d = add_product(d, value, load(table, row + 3 * LANES))
            for k, lanes in enumerate((a, b, c, d)):
                store(sums, k * LANES, lanes)
            target = gram[cell, first:]
            for j in range(wide):
                target[j] += sums[j]
        for at in range(other_starts[first], other_starts[first + wide]):
            slots[other_columns[at]] = 0
        table[: used + 1].fill(0)
