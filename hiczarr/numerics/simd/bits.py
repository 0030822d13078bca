"""Products with rows of packed bits.

The inner product of two rows is the population count of their AND. Imputed matrices are smooth,
so set bits come in runs, and the sum of anything over a run is the difference of two of its
running sums. That is how one cell meets hundreds of cells, or of weights, at once: the work
follows the number of runs, a tenth of the number of set bits, and the answer is the same.

With a plain blocked popcount, `embed --method kpca` of 2,611 cells takes 1.8 times as long.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from hiczarr.numerics.jit import intrinsic, kernel, pointer
from hiczarr.numerics.simd.lanes import (
    LANES,
    add_product,
    aligned_empty,
    load,
    plus,
    spread,
    store,
    whole_lanes,
)

_BYTES = 31
_SPAN = 8 * _BYTES
"""Runs are cut into spans of this many bits, so that a position or a count fits a byte."""
_WIDE = 128
"""The cells that a run meets at once. Their running counts fill the first cache."""
_REGISTER = 32
_PANEL = 256 * _BYTES
"""The bytes of a row that are taken at once. Their count fits 16 bits."""
_FEW = 64
"""With fewer rows than this on one side, counting word by word is faster."""

# For each byte, the positions of its set bits, first bit first, in the bytes of a word.
_POSITIONS = np.array(
    [[*np.flatnonzero(bits), *[0] * 8][:8] for bits in np.unpackbits(np.c_[:256].astype("u1"), 1)],
    np.uint8,
).view(np.uint64)[:, 0]


@dataclass(frozen=True, eq=False)
class Bits:
    """Cells x features, as `numpy.packbits` rows that zeros pad to whole words."""

    packed: np.ndarray
    features: int

    @classmethod
    def of_arrays(cls, arrays: Mapping[str, np.ndarray], features: int) -> Self:
        packed = arrays["bits"]
        if packed.dtype != np.uint8 or packed.shape[1:] != (-(-features // 64) * 8,):
            raise ValueError(f"its bits are not rows of {features} features")
        return cls(np.ascontiguousarray(packed), features)

    def arrays(self) -> dict[str, np.ndarray]:
        return {"bits": self.packed}

    def __len__(self) -> int:
        return len(self.packed)

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self.packed[rows], self.features)

    def norms(self) -> np.ndarray:
        """Each row's inner product with itself."""
        return np.bitwise_count(self.packed.view(np.uint64)).sum(axis=1, dtype=np.float64)

    def add_gram(self, other: Self, gram: np.ndarray) -> None:
        """Add these rows' inner products with the other's. With itself, only those of the lower
        triangle are sure to be added."""
        if min(len(self), len(other)) < _FEW:
            _count_words(self.packed.view(np.uint64), other.packed.view(np.uint64), gram)
            return
        sums = aligned_empty(_SPAN + 1, _WIDE // 4).view(np.uint8)
        counts = aligned_empty(len(self), _WIDE // 2).view(np.uint16)
        sums[0] = counts[:] = 0
        for first, starts, edges in self._panels():
            _count_runs(starts, edges, other.packed, first, other is self, sums, counts, gram)

    def times(self, weights: np.ndarray) -> np.ndarray:
        """These rows times features x components weights. No row's result depends on another."""
        result = np.zeros((len(self), weights.shape[1]))
        weights = np.ascontiguousarray(weights, np.float32)
        for first, starts, edges in self._panels():
            _gather_runs(starts, edges, weights[8 * first : 8 * (first + _PANEL)], result)
        return result

    def combined(self, coefficients: np.ndarray) -> np.ndarray:
        """Features x components: these rows added up with cells x components coefficients."""
        weights = np.empty((self.features, coefficients.shape[1]), np.float32)
        padded = aligned_empty(len(self), whole_lanes(coefficients.shape[1]))
        padded[:] = np.pad(coefficients, [(0, 0), (0, -coefficients.shape[1] % LANES)])
        steps = aligned_empty(_SPAN + 1, padded.shape[1])
        for first, starts, edges in self._panels():
            _scatter_runs(starts, edges, padded, steps, weights[8 * first : 8 * (first + _PANEL)])
        return weights

    def _panels(self) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Each panel's first byte, then its runs as `_find_edges` lists them."""
        cells, width = self.packed.shape
        lists = -(-min(width, _PANEL) // _BYTES) * cells
        # Room for the worst case, of which only what is written takes memory.
        starts, edges = np.empty(lists + 1, np.uint64), np.empty(lists * _SPAN + 8, np.uint8)
        for first in range(0, width, _PANEL):
            _find_edges(self.packed, first, _POSITIONS, starts, edges)
            yield first, starts, edges


@intrinsic
def _popcount(_context: Any, _word: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.uint64(types.uint64), generate


@intrinsic
def _put_word(_context: Any, array: Any, _start: Any, _word: Any) -> Any:
    """Write eight bytes anywhere in an array of bytes."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        position = builder.gep(pointer(context, builder, array, arguments[0]), [arguments[1]])
        builder.store(arguments[2], builder.bitcast(position, ir.IntType(64).as_pointer()), align=1)
        return context.get_dummy_value()

    return types.none(array, types.uint64, types.uint64), generate


@intrinsic
def _add_runs(
    _context: Any, edges: Any, _first: Any, _last: Any, sums: Any, counts: Any, _row: Any
) -> Any:
    """`counts[row] += sums[stop] - sums[start]` for each run in `edges[first:last]`."""
    narrow, wide = (ir.VectorType(ir.IntType(bits), _REGISTER) for bits in (8, 16))
    index = ir.IntType(64)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        positions, table, rows = (
            pointer(context, builder, signature.args[i], arguments[i]) for i in (0, 3, 4)
        )

        def pieces(array: Any, row: Any, kind: Any) -> list[Any]:
            start = builder.gep(array, [builder.mul(builder.zext(row, index), index(_WIDE))])
            first = builder.bitcast(start, kind.as_pointer())
            return [builder.gep(first, [index(i)]) for i in range(_WIDE // _REGISTER)]

        totals = [
            cgutils.alloca_once_value(builder, narrow(None)) for _ in range(0, _WIDE, _REGISTER)
        ]
        with cgutils.for_range_slice(builder, arguments[1], arguments[2], index(2)) as (edge, _):
            for step, combine in enumerate((builder.sub, builder.add)):
                position = builder.load(builder.gep(positions, [builder.add(edge, index(step))]))
                for total, piece in zip(totals, pieces(table, position, narrow), strict=True):
                    builder.store(combine(builder.load(total), builder.load(piece, align=1)), total)
        for total, piece in zip(totals, pieces(rows, arguments[5], wide), strict=True):
            widened = builder.zext(builder.load(total), wide)
            builder.store(builder.add(builder.load(piece, align=2), widened), piece, align=2)
        return context.get_dummy_value()

    return types.none(edges, types.uint64, types.uint64, sums, counts, types.uint64), generate


@kernel
def _count_words(left: np.ndarray, right: np.ndarray, gram: np.ndarray) -> None:
    for j in range(len(right)):
        for i in range(len(left)):
            count = np.uint64(0)
            for word in range(left.shape[1]):
                count += _popcount(left[i, word] & right[j, word])
            gram[i, j] += count


@kernel
def _find_edges(
    packed: np.ndarray, panel: int, positions: np.ndarray, starts: np.ndarray, edges: np.ndarray
) -> None:
    """List where each run starts and stops in its span: span by span, and in one cell by cell."""
    cells, width = packed.shape
    end, one = np.uint64(0), np.uint64(1)
    starts[0] = end
    for span in range(-(-min(width - panel, _PANEL) // _BYTES)):
        first = panel + span * _BYTES
        for cell in range(cells):
            before = offset = np.uint64(0)
            for at in range(np.uint64(first), np.uint64(min(first + _BYTES, width))):
                byte = np.uint64(packed[cell, at])
                flips = byte ^ (byte >> one | before << np.uint64(7))
                _put_word(edges, end, positions[flips] + offset)
                end += _popcount(flips)
                before, offset = byte & one, offset + np.uint64(0x0808080808080808)
            _put_word(edges, end, offset)  # A run that is still open stops with the span.
            end += before
            starts[span * cells + cell + 1] = end


@kernel
def _count_runs(
    starts: np.ndarray,
    edges: np.ndarray,
    right: np.ndarray,
    panel: int,
    lower: bool,
    sums: np.ndarray,
    counts: np.ndarray,
    gram: np.ndarray,
) -> None:
    cells, width = len(gram), min(right.shape[1] - panel, _PANEL)
    spans, column = -(-width // _BYTES), np.zeros(_WIDE, np.uint8)
    for left_edge in range(0, len(right), _WIDE):
        wide, top = min(_WIDE, len(right) - left_edge), left_edge if lower else 0
        tile = right[left_edge : left_edge + wide]
        for span in range(spans):
            for byte in range(min(_BYTES, width - span * _BYTES)):
                for j in range(wide):
                    column[j] = tile[j, np.uint64(panel + span * _BYTES + byte)]
                for bit in range(8):
                    above, below = sums[8 * byte + bit], sums[8 * byte + bit + 1]
                    mask = np.uint8(128 >> bit)
                    for j in range(_WIDE):
                        below[j] = above[j] + (column[j] & mask != 0)
            for cell in range(top, cells):
                at = np.uint64(span * cells + cell)
                _add_runs(edges, starts[at], starts[at + np.uint64(1)], sums, counts, cell)
        for cell in range(top, cells):
            target = gram[cell, left_edge:]
            for j in range(wide):
                target[j] += counts[cell, j]
                counts[cell, j] = 0


@kernel
def _gather_runs(
    starts: np.ndarray, edges: np.ndarray, weights: np.ndarray, result: np.ndarray
) -> None:
    cells, components = result.shape
    sums = np.zeros((_SPAN + 1, components))
    for span in range(-(-len(weights) // _SPAN)):
        for position in range(_SPAN):
            feature = min(span * _SPAN + position, len(weights) - 1)  # No run reaches further.
            for k in range(components):
                sums[position + 1, k] = sums[position, k] + weights[feature, k]
        for cell in range(cells):
            at = span * cells + cell
            for edge in range(np.intp(starts[at]), np.intp(starts[at + 1]), 2):
                start, stop = edges[edge], edges[edge + 1]
                for k in range(components):
                    result[cell, k] += sums[stop, k] - sums[start, k]


@kernel
def _scatter_runs(
    starts: np.ndarray,
    edges: np.ndarray,
    coefficients: np.ndarray,
    steps: np.ndarray,
    weights: np.ndarray,
) -> None:
    (cells, wide), level = coefficients.shape, np.empty(weights.shape[1])
    for span in range(-(-len(weights) // _SPAN)):
        steps.fill(0)
        for cell in range(cells):
            at = span * cells + cell
            for edge in range(np.intp(starts[at]), np.intp(starts[at + 1]), 2):
                start, stop = edges[edge] * wide, edges[edge + 1] * wide
                for k in range(0, wide, LANES):
                    added = load(coefficients, cell * wide + k)
                    store(steps, start + k, plus(load(steps, start + k), added))
                    store(steps, stop + k, add_product(load(steps, stop + k), added, spread(-1.0)))
        for position in range(min(_SPAN, len(weights) - span * _SPAN)):
            for k in range(len(level)):
                level[k] = steps[position, k] + (level[k] if position else 0.0)
                weights[span * _SPAN + position, k] = level[k]
