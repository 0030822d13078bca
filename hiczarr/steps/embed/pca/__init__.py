"""The methods `pca`, `kpca` and `raw-pca`: principal components of imputed matrices."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from hiczarr.dataset.rows import landmarks
from hiczarr.execution.job import Job
from hiczarr.schema.embed import EmbedParameters, ProjectionLayout
from hiczarr.steps.embed.pca import kernels, linear, staged
from hiczarr.steps.embed.pca.basis import Basis, checked
from hiczarr.steps.embed.pca.features import Features
from hiczarr.steps.embed.pca.gram import Known, basis_gram, store_products
from hiczarr.steps.embed.protocol import Fit, Problem
from hiczarr.store.draft import Draft
from hiczarr.store.reader import RunData


def fit(job: Job, problem: Problem, training: np.ndarray, draft: Draft) -> Fit:
    parameters, features = problem.parameters, Features.of(problem)
    basis = _basis(problem, features, training)
    form: Literal["weights", "cells", "kernel"]
    if parameters.staged:
        solution = staged.solve(job, parameters, basis, training, staged.STORED)
        form = "weights" if linear.has_weights(basis, len(solution.offset)) else "cells"
        linear.write_terms(job, draft, basis, solution.coefficients)
    else:
        form = "weights" if _needs_no_cells(parameters, basis) else "kernel"
        job.require(
            memory=52 * len(basis) ** 2,
            disk=len(basis) * (4 * len(features) + sum(map(features.cell_bytes, features.bands))),
            remedy="Use fewer landmark cells, as with `embed --solver streamed --landmarks 512`.",
        )
        known = Known.find(job.store, features)
        if form == "kernel" or parameters.landmarks:
            basis = basis.keep(job, draft, Basis.stored(features, known.run) if known.run else None)
        gram = basis_gram(job, basis, known)
        known = store_products(job, draft, basis, known, gram)
        (solution,) = kernels.solve(job, parameters, basis, known, gram, [training])
        draft.write_array("norms", gram.diagonal().astype(np.float64))
        draft.write_array("coefficients", solution.coefficients)
        if form == "weights":
            shape = (len(features.bands), *solution.coefficients.shape)
            linear.write_terms(job, draft, basis, np.broadcast_to(solution.coefficients, shape))
    bins = {name: band.bins for name, band in features.bands.items()}
    draft.write_document(ProjectionLayout(form=form, bins=bins))
    draft.write_array("offset", solution.offset)
    basis.write(draft)
    return solution.fit


def refit(
    job: Job, problem: Problem, trainings: Sequence[np.ndarray], stored: RunData
) -> list[np.ndarray]:
    parameters, features = problem.parameters, Features.of(problem)
    if parameters.staged:
        return [
            staged.solve(
                job, parameters, _basis(problem, features, rows), rows, staged.FOLD
            ).fit.as_if_new
            for rows in trainings
        ]

    def solved(basis: Basis, known: Known, rows: Sequence[np.ndarray]) -> list[np.ndarray]:
        found = kernels.solve(job, parameters, basis, known, basis_gram(job, basis, known), rows)
        return [solution.fit.as_if_new for solution in found]

    basis = Basis.stored(features, stored)
    if not features.fitted:
        return solved(basis, Known.of(stored), trainings)
    refits = []
    for rows in trainings:  # Each has its own means, and so its own inner products.
        rescaled = replace(Basis.fit(features, basis.rows, rows), kept=basis.kept)
        refits += solved(rescaled, Known(), [rows])
    return refits


def transform(
    job: Job, problem: Problem, stored: RunData, chromosomes: Mapping[str, str]
) -> np.ndarray:
    layout = stored.document(ProjectionLayout)
    basis = Basis.stored(Features.matching(problem, layout.bins, chromosomes), stored)
    if layout.form == "weights":
        basis = replace(basis, kept=None)
    elif basis.kept is None:
        raise stored.location.damaged(stored.path, "does not hold what its projection names")
    offset = checked(stored, "offset", None)
    if layout.form == "kernel":
        return kernels.transform_stored(job, problem.parameters, basis, stored, offset)
    return linear.transform_stored(job, basis, stored, len(offset)) - offset


def _basis(problem: Problem, features: Features, training: np.ndarray) -> Basis:
    parameters = problem.parameters
    rows = landmarks(problem.cells.names, training, parameters.landmarks, parameters.seed)
    return Basis.fit(features, rows, training)


def _needs_no_cells(parameters: EmbedParameters, basis: Basis) -> bool:
    is_linear = parameters.kernel in (None, "linear")
    return is_linear and linear.has_weights(basis, parameters.components)
