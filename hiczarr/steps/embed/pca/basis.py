"""The cells that an embedding is solved on, and the Nyström extension to all others."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from hiczarr.execution.job import Job
from hiczarr.schema.embed import EmbedParameters
from hiczarr.steps.embed.kernel_pca import SPARE, Components, principal_rotation
from hiczarr.steps.embed.pca.features import Block, Features
from hiczarr.steps.embed.protocol import Fit
from hiczarr.store.draft import Draft
from hiczarr.store.reader import RunData

_CHUNK_BYTES = 2**23
_PIECE_CELLS = 256


@dataclass(frozen=True, eq=False)
class Basis:
    """All the fitted cells, or the landmarks among them. Small and picklable."""

    features: Features
    rows: np.ndarray
    scales: Mapping[str, np.ndarray | None]
    kept: RunData | None = None
    """A run that holds these cells. Landmarks lie in every chunk of the imputation."""

    @classmethod
    def fit(cls, features: Features, rows: np.ndarray, training: np.ndarray) -> Self:
        return cls(
            features, rows, {name: features.scale(name, training) for name in features.bands}
        )

    @classmethod
    def stored(cls, features: Features, run: RunData) -> Self:
        """The basis of a run, which may be another store's."""
        scales = {
            name: None
            if features.binary
            else checked(run, f"{group(features, name)}/scale", band.reach + 1)
            for name, band in features.bands.items()
        }
        holds = run.has(f"{group(features, features.largest)}/cells")
        return cls(features, checked(run, "basis", None), scales, run if holds else None)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def others(self) -> np.ndarray:
        return np.setdiff1d(np.arange(len(self.features)), self.rows)

    def read(self, chromosome: str) -> Block:
        """The basis cells, scaled."""
        return self.features.scaled(chromosome, self._unscaled(chromosome), self.scales[chromosome])

    def keep(self, job: Job, draft: Draft, earlier: "Basis | None" = None) -> Self:
        """Write the cells into a run, unscaled, since a refit scales them anew.

        Those that an `earlier` basis of the same features kept are copied from there.
        """
        features, pieces = self.features, []
        for name in features.by_size:
            step = len(self)
            if features.binary:
                width = features.bands[name].width
                step = max(1, min(step, _PIECE_CELLS, _CHUNK_BYTES // width))
                key = f"{group(features, name)}/cells/bits"
                draft.create_array(key, (len(self), width), (step, width), np.uint8)
            pieces += [(name, slice(first, first + step)) for first in range(0, len(self), step)]
        task, memory = partial(self._keep_piece, earlier), features.read_bytes(len(self))
        job.fill(draft, task, pieces, label="Reading the cells", memory=memory)
        return replace(self, kept=draft.reader())

    def read_like(self, chromosome: str, rows: np.ndarray) -> Block:
        """Any cells, scaled as the basis is."""
        block = self.features.read(chromosome, rows)
        return self.features.scaled(chromosome, block, self.scales[chromosome])

    def write(self, draft: Draft) -> None:
        """All but the cells themselves."""
        draft.write_array("basis", self.rows)
        for name, scale in self.scales.items():
            if scale is not None:
                draft.write_array(f"{group(self.features, name)}/scale", scale)

    def _unscaled(self, chromosome: str) -> Block:
        if self.kept is None:
            return self.features.read(chromosome, self.rows)
        key = f"{group(self.features, chromosome)}/cells"
        try:
            block = self.features.restore(chromosome, self.kept.arrays(key))
            if len(block) != len(self):
                raise ValueError(f"it has {len(block)} rows")
        except (ValueError, KeyError, IndexError, TypeError) as error:
            problem = f"does not hold the basis cells: {error}"
            raise self.kept.location.damaged(f"{self.kept.path}/{key}", problem) from None
        return block

    def _keep_piece(self, earlier: "Basis | None", part: Draft, piece: tuple[str, slice]) -> None:
        (name, span), features = piece, self.features
        key, rows = f"{group(features, name)}/cells", self.rows[span]
        if not features.binary:
            for array, values in features.read(name, rows).arrays().items():
                write_evenly(part, f"{key}/{array}", values)
            return
        bits = np.empty((len(rows), features.bands[name].width), np.uint8)
        old = np.isin(rows, earlier.rows if earlier and earlier.kept else ())
        if earlier and earlier.kept and old.any():
            at = np.searchsorted(earlier.rows, rows[old])
            bits[old] = earlier.kept.load(f"{key}/bits", slice(at[0], at[-1] + 1))[at - at[0]]
        if not old.all():
            bits[~old] = features.read(name, rows[~old]).packed
        part.write_rows(f"{key}/bits", span.start, bits)


def group(features: Features, chromosome: str) -> str:
    return f"chromosomes/{list(features.bands).index(chromosome)}"


def write_evenly(draft: Draft, name: str, values: np.ndarray) -> None:
    """In chunks of one size, since Zarr pads the last to the size of the others."""
    chunks = max(1, math.ceil(values.nbytes / _CHUNK_BYTES))
    draft.write_array(name, values, (math.ceil(len(values) / chunks), *values.shape[1:]))


def checked(run: RunData, name: str, *shape: int | None) -> np.ndarray:
    """An array of this shape, None being any length. The kernels that read it check no bounds."""
    stored = run.grid(name).shape
    lengths = zip(stored, shape, strict=False)
    if len(stored) != len(shape) or any(wanted not in (None, found) for found, wanted in lengths):
        raise run.location.damaged(f"{run.path}/{name}", "is not of its run's shape")
    return run.load(name)


def width(components: int, basis: int, training: int) -> int:
    """How many components to take from the basis. Landmarks give more, to choose from."""
    return components * (SPARE if basis < training else 1)


@dataclass(frozen=True, eq=False)
class Solution:
    fit: Fit
    coefficients: np.ndarray
    offset: np.ndarray

    @classmethod
    def of(
        cls,
        found: Components,
        rows: np.ndarray,
        scores: np.ndarray,
        training: np.ndarray,
        count: int,
    ) -> Self:
        """`found` was fitted to `rows`. `scores` has the other cells' rows, and is filled in."""
        scores[rows] = found.scores - found.self_term
        if len(rows) == len(training):
            ordinary = scores.copy()
            ordinary[rows] = found.scores
            return cls(Fit(ordinary, scores), found.coefficients, found.offset)
        # A type too rare to stand out among the landmarks does so among all the fitted cells, so
        # those choose the components. Landmarks stay corrected, or they would form a cluster.
        mean, axes = principal_rotation(scores[training], count)
        narrowed = ((scores - mean) @ axes).astype(np.float32)
        return cls(Fit(narrowed), found.coefficients @ axes, (found.offset + mean) @ axes)

    def last(self, parameters: EmbedParameters) -> Self:
        """Less the first components that the method skips, unless no other would be left."""
        skipped = parameters.wanted - parameters.components
        kept = slice(min(skipped, len(self.offset) - 1), None)
        scores, corrected = self.fit.scores, self.fit.corrected
        fit = Fit(scores[:, kept], None if corrected is None else corrected[:, kept])
        return type(self)(fit, self.coefficients[..., kept], self.offset[kept])
