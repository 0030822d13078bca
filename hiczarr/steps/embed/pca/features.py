"""What `pca` and `kpca` see of a cell: a walk's bits, or else the values off the diagonal."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from hiczarr.dataset.counts import CisCounts
from hiczarr.errors import InputError
from hiczarr.numerics.simd.bits import Bits
from hiczarr.steps.embed.protocol import Problem
from hiczarr.steps.impute.band import Band
from hiczarr.steps.impute.matrices import band_means, band_of, impute_counts
from hiczarr.steps.impute.result import Imputation

if TYPE_CHECKING:
    from hiczarr.numerics.simd.sparse_rows import SparseRows


Block = Any
"""One chromosome of some cells: `Bits` or `SparseRows`, which have the same products."""

_BLOCK_BYTES = 2**27


@dataclass(frozen=True, eq=False)
class Features:
    """Small and picklable: tasks read the store through it."""

    imputation: Imputation
    bands: Mapping[str, Band]
    """By the embedding's names for its chromosomes."""
    names: Mapping[str, str]
    """The imputation's name for each of those that it has."""
    logarithm: bool
    density: float
    """The mean number of a cell's contacts for each bin."""

    @classmethod
    def of(cls, problem: Problem) -> Self:
        assert problem.imputation
        bins = {c.name: problem.imputation.bands[c.name].bins for c in problem.chosen.chromosomes}
        return cls.matching(problem, bins, {name: name for name in bins})

    @classmethod
    def matching(cls, problem: Problem, bins: Mapping[str, int], names: Mapping[str, str]) -> Self:
        """The problem's cells, seen on the chromosomes of another store's embedding."""
        imputation = problem.imputation
        assert imputation
        bands = {name: band_of(count, imputation.parameters) for name, count in bins.items()}
        names = {name: names[name] for name in bands if names.get(name) in imputation.bands}
        for name, here in names.items():
            if imputation.bands[here] != bands[name]:
                raise InputError(
                    f"{here} has {imputation.bands[here].bins:,} bins here, and {bins[name]:,} in "
                    "the reference's embedding. The two stores need the same assembly."
                )
        density = float(problem.cells.cis.mean()) / sum(bins.values())
        return cls(imputation, bands, names, problem.parameters.method == "raw-pca", density)

    def __len__(self) -> int:
        return len(self.imputation)

    @property
    def binary(self) -> bool:
        return self.imputation.parameters.walks

    @property
    def fitted(self) -> bool:
        """Whether a cell's features depend on which cells are fitted."""
        return self.imputation.parameters.method == "bandnorm"

    def count(self, chromosome: str) -> int:
        band = self.bands[chromosome]
        return band.features if self.binary else band.features - band.bins

    def cell_bytes(self, chromosome: str) -> int:
        """About what one cell takes in memory."""
        band = self.bands[chromosome]
        return (
            band.width if self.binary else 1 + 8 * int(min(band.pixels, self.density * band.bins))
        )

    @property
    def largest(self) -> str:
        return max(self.bands, key=self.count)

    def read_bytes(self, cells: int) -> int:
        """The peak of reading any one chromosome of this many cells."""
        size = cells * self.cell_bytes(self.largest)
        return 3 * size if self.binary else 5 * size + 8 * self.bands[self.largest].features

    @property
    def by_size(self) -> list[str]:
        """The chromosomes in the order in which their tasks start: the longest first."""
        return sorted(self.bands, key=self.count, reverse=True)

    def block_cells(self, basis: int) -> int:
        """How many cells to take at once, when each meets this many basis cells."""
        return max(1, min(2**22 // max(basis, 512), _BLOCK_BYTES // self.cell_bytes(self.largest)))

    def blocks(self, cells: int, basis: int) -> Iterator[slice]:
        size = self.block_cells(basis)
        return (slice(start, min(start + size, cells)) for start in range(0, cells, size))

    def scale(self, chromosome: str, training: np.ndarray) -> np.ndarray | None:
        """The factor for each diagonal's values, fitted to these rows. Bits have none."""
        if self.binary:
            return None
        scale = np.ones(self.bands[chromosome].reach + 1, np.float32)
        if self.fitted:
            scale = band_means(self.imputation.totals(self.names[chromosome], training))
        scale[0] = 0
        return scale

    def read(self, chromosome: str, rows: np.ndarray) -> Block:
        """These cells, not yet scaled. The rows ascend."""
        band, name = self.bands[chromosome], self.names.get(chromosome)
        if self.binary:
            bits = self.imputation.bits(name, rows) if name else self._no_contacts(band, len(rows))
            return Bits(np.ascontiguousarray(bits), band.features)

        from scipy.sparse import csr_array

        from hiczarr.numerics.simd.sparse_rows import SparseRows

        if not name:
            return SparseRows(csr_array((len(rows), band.features), dtype=np.float32))
        block = SparseRows(self.imputation.sparse(name, rows))
        return block.with_values(np.log2(block.matrix.data + 1)) if self.logarithm else block

    def scaled(self, chromosome: str, block: Block, scale: np.ndarray | None) -> Block:
        if scale is None:
            return block
        bins = self.bands[chromosome].bins  # Each row of the matrix starts on the diagonal.
        return block.scaled(np.concatenate([scale[: bins - row] for row in range(bins)]))

    def restore(self, chromosome: str, arrays: Mapping[str, np.ndarray]) -> Bits | SparseRows:
        """The block whose `arrays` these are."""
        if self.binary:
            return Bits.of_arrays(arrays, self.bands[chromosome].features)

        from hiczarr.numerics.simd.sparse_rows import SparseRows

        return SparseRows.of_arrays(arrays, self.bands[chromosome].features)

    def _no_contacts(self, band: Band, cells: int) -> np.ndarray:
        nothing = np.empty(0, np.int32)
        empty = CisCounts(band.bins, np.zeros(2, np.intp), nothing, nothing, nothing)
        return np.repeat(impute_counts(empty, self.imputation.parameters).bits, cells, axis=0)
