"""The cells that an embedding is solved on, and the Nyström extension to all others."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from hiczarr.steps.embed.kernel_pca import SPARE, Components, principal_rotation
from hiczarr.steps.embed.pca.features import Block, Features
from hiczarr.steps.embed.protocol import Fit
from hiczarr.store.draft import Draft
from hiczarr.store.reader import RunData

_CHUNK_BYTES = 2**23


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

    def read(self, chromosome: str, keep_in: Draft | None = None) -> Block:
        """The basis cells, scaled. A draft gets them unscaled, since a refit scales them anew."""
        features, key = self.features, f"{group(self.features, chromosome)}/cells"
        if self.kept is None:
            block = features.read(chromosome, self.rows)
        else:
            try:
                block = features.restore(chromosome, self.kept.arrays(key))
                if len(block) != len(self):
                    raise ValueError(f"it has {len(block)} rows")
            except (ValueError, KeyError, IndexError, TypeError) as error:
                problem = f"does not hold the basis cells: {error}"
                raise self.kept.location.damaged(f"{self.kept.path}/{key}", problem) from None
        if keep_in:
            for name, values in block.arrays().items():
                write_evenly(keep_in, f"{key}/{name}", values)
        return features.scaled(chromosome, block, self.scales[chromosome])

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
        """`found` was fitted to `rows`. `scores` has the other cells placed, and is filled in."""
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

    def without_first(self, skipped: int) -> Self:
        """Less its first components, unless no other would be left."""
        kept = slice(min(skipped, len(self.offset) - 1), None)
        scores, corrected = self.fit.scores, self.fit.corrected
        fit = Fit(scores[:, kept], None if corrected is None else corrected[:, kept])
        return type(self)(fit, self.coefficients[..., kept], self.offset[kept])
