"""Two-stage PCA over the store: tasks reduce chromosomes, and their sum is reduced again."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from hiczarr.numerics.eigen import EXACT
from hiczarr.numerics.kernel_pca import mirror
from hiczarr.numerics.two_stage import (
    FirstStage,
    first_stage,
    joined_gram,
    kept_components,
    second_stage,
)
from hiczarr.schema.embed import EmbedParameters
from hiczarr.steps.embeddings.basis import Basis
from hiczarr.steps.embeddings.linear import place_fitted
from hiczarr.steps.embeddings.solution import Solution, width
from hiczarr.steps.job import Job

STORED, FOLD = 0.003, 0.05
"""The truncated solver's tolerance for the largest chromosome. A fold only feeds a classifier."""


def solve(
    job: Job, parameters: EmbedParameters, basis: Basis, training: np.ndarray, tolerance: float
) -> Solution:
    features, square = basis.features, 4 * len(basis) ** 2
    assert parameters.share
    job.require(
        memory=int(square * (12 + parameters.share * len(features.bands))),
        remedy="Raise --memory, or fit fewer cells at once with --solver landmark and --landmarks.",
    )
    task = partial(_reduce, parameters, tolerance, job.device, basis)
    memory = features.read_bytes(len(basis)) + 7 * square
    stages: dict[str, FirstStage] = {}
    joined = None
    for own, gram in job.stream(task, features.groups, label="Reducing chromosomes", memory=memory):
        stages |= own
        joined = gram if joined is None else np.add(joined, gram, out=gram)
    assert joined is not None

    skipped = int(parameters.method == "raw-pca")  # Its first component is the cells' depth.
    count = parameters.components + skipped
    ordered = [stages[name] for name in features.bands]
    found = second_stage(joined, ordered, width(count, len(basis), len(training)), job.device)
    del joined, stages, ordered

    scores, others = np.empty((len(features), len(found.offset)), np.float32), basis.others
    scores[others] = place_fitted(job, basis, found.coefficients, others) - found.offset
    return Solution.of(found, basis.rows, scores, training, count).without_first(skipped)


def _reduce(
    parameters: EmbedParameters, tolerance: float, device: str, basis: Basis, names: Sequence[str]
) -> tuple[dict[str, FirstStage], np.ndarray]:
    features, stages = basis.features, {}
    gram = np.empty((len(basis), len(basis)), np.float32)
    for name in names:
        block = basis.read(name)
        gram.fill(0)
        block.add_gram(block, gram)
        # What a cut leaves behind follows a chromosome's size, so a small one's may be rough.
        ratio = features.count(features.largest) / max(features.count(name), 1)
        own = 100 * EXACT if parameters.solver == "exact" else tolerance * ratio**2
        count = kept_components(len(basis), features.count(name), parameters.share or 1)
        stages[name] = first_stage(mirror(gram), count, own, device)
    return stages, joined_gram(list(stages.values()), device)
