"""Two-stage PCA from Gram matrices: of each chromosome, then of the joined scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from hiczarr.execution.job import Job
from hiczarr.numerics.device import matmul
from hiczarr.numerics.eigen import EXACT, leading
from hiczarr.schema.embed import EmbedParameters
from hiczarr.steps.embed.kernel_pca import (
    Components,
    centre,
    dual,
    mirror,
    principal_axes,
    working_precision,
)
from hiczarr.steps.embed.pca.basis import Basis, Solution, width
from hiczarr.steps.embed.pca.linear import transform_fitted

STORED, FOLD = 0.003, 0.05
"""The truncated solver's tolerance for the largest chromosome. A fold only feeds a classifier."""


@dataclass(frozen=True, eq=False)
class FirstStage:
    """One chromosome's leading components."""

    values: np.ndarray
    vectors: np.ndarray
    means: np.ndarray
    """Of the Gram matrix's columns."""
    diagonal: np.ndarray
    """Of the centred Gram matrix."""


Reduced = tuple[dict[str, FirstStage], np.ndarray]
"""Some chromosomes' first stages, and the Gram matrix of their scores side by side."""


def kept_components(cells: int, features: int, share: float) -> int:
    """scHiCluster's rule."""
    return max(1, int(share * min(cells, features)) - 1)


def first_stage(gram: np.ndarray, count: int, tolerance: float, device: str = "cpu") -> FirstStage:
    """The Gram matrix may be overwritten."""
    gram = working_precision(gram)
    means = centre(gram)
    values, vectors = leading(gram, count, tolerance, device)
    return FirstStage(np.maximum(values, 0), vectors, means, gram.diagonal().copy())


def second_stage(
    joined: np.ndarray, stages: Sequence[FirstStage], count: int, device: str = "cpu"
) -> Components:
    """Its coefficients are chromosomes x cells x components, for each one's own Gram matrix."""
    values, vectors = principal_axes(joined, count, device)
    whitened = (vectors / np.sqrt(values)).astype(joined.dtype)
    each = [dual(stage.vectors @ (stage.vectors.T @ whitened)) for stage in stages]
    self_term, offset = np.zeros_like(vectors), np.zeros_like(values)
    for stage, coefficients in zip(stages, each, strict=True):
        self_term += stage.diagonal[:, None] * coefficients
        offset += stage.means @ coefficients
    return Components(vectors * np.sqrt(values), self_term, np.stack(each), offset)


def solve(
    job: Job, parameters: EmbedParameters, basis: Basis, training: np.ndarray, tolerance: float
) -> Solution:
    features, square = basis.features, 4 * len(basis) ** 2
    assert parameters.share
    job.require(
        memory=int(square * (12 + parameters.share * len(features.bands))),
        remedy="Raise --memory, or use fewer cells at once with `embed --solver streamed`.",
    )
    task = partial(_reduce, parameters, tolerance, job.device, basis)
    memory = features.read_bytes(len(basis)) + 7 * square
    label = "Reducing chromosomes"
    stages, joined = job.reduce(task, _joined, features.by_size, label=label, memory=memory)

    count, ordered = parameters.wanted, [stages[name] for name in features.bands]
    wide = width(count, len(basis), len(training))
    second = partial(second_stage, joined, ordered, wide, job.device)
    found = job.call(second, label="Finding components", memory=4 * square)
    del joined, stages, ordered, second

    scores, others = np.empty((len(features), len(found.offset)), np.float32), basis.others
    scores[others] = transform_fitted(job, basis, found.coefficients, others) - found.offset
    return Solution.of(found, basis.rows, scores, training, count).last(parameters)


def _reduce(
    parameters: EmbedParameters, tolerance: float, device: str, basis: Basis, name: str
) -> Reduced:
    features, block = basis.features, basis.read(name)
    gram = np.zeros((len(basis), len(basis)), np.float32)
    block.add_gram(block, gram)
    # What a cut leaves behind follows a chromosome's size, so a small one's may be rough.
    ratio = features.count(features.largest) / max(features.count(name), 1)
    tolerance = 100 * EXACT if parameters.solver == "exact" else tolerance * ratio**2
    count = kept_components(len(basis), features.count(name), parameters.share or 1)
    stage = first_stage(mirror(gram), count, tolerance, device)
    scores = stage.vectors * np.sqrt(stage.values)
    return {name: stage}, matmul(scores, scores.T, device)


def _joined(first: Reduced, second: Reduced) -> Reduced:
    return first[0] | second[0], first[1] + second[1]
