"""PCA of each chromosome, then PCA of the joined scores, all from Gram matrices."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hiczarr.numerics.device import matmul
from hiczarr.numerics.eigen import leading
from hiczarr.numerics.kernel_pca import Components, centre, dual, principal_axes, working_precision


@dataclass(frozen=True, eq=False)
class FirstStage:
    """One chromosome's leading components."""

    values: np.ndarray
    vectors: np.ndarray
    means: np.ndarray
    """Of the Gram matrix's columns."""
    diagonal: np.ndarray
    """Of the centred Gram matrix."""


def kept_components(cells: int, features: int, share: float) -> int:
    """scHiCluster's rule."""
    return max(1, int(share * min(cells, features)) - 1)


def first_stage(gram: np.ndarray, count: int, tolerance: float, device: str = "cpu") -> FirstStage:
    """The Gram matrix may be overwritten."""
    gram = working_precision(gram)
    means = centre(gram)
    values, vectors = leading(gram, count, tolerance, device)
    return FirstStage(np.maximum(values, 0), vectors, means, gram.diagonal().copy())


def joined_gram(stages: Sequence[FirstStage], device: str = "cpu") -> np.ndarray:
    """The Gram matrix of these chromosomes' scores, side by side."""
    scores = np.hstack([stage.vectors * np.sqrt(stage.values) for stage in stages])
    return matmul(scores, scores.T, device)


def second_stage(
    joined: np.ndarray, stages: Sequence[FirstStage], count: int, device: str = "cpu"
) -> Components:
    """Its coefficients are chromosomes x cells x components, for each one's own Gram matrix."""
    values, vectors = principal_axes(joined, count, device)
    whitened = (vectors / np.sqrt(values)).astype(joined.dtype)
    each = [dual(stage.vectors @ (stage.vectors.T @ whitened)) for stage in stages]
    own, offset = np.zeros_like(vectors), np.zeros_like(values)
    for stage, coefficients in zip(stages, each, strict=True):
        own += stage.diagonal[:, None] * coefficients
        offset += stage.means @ coefficients
    return Components(vectors * np.sqrt(values), own, np.stack(each), offset)
