"""The multiview model, which reads raw counts and so needs no imputation or embedding."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

from hiczarr.errors import InputError
from hiczarr.genome import AUTOSOMES, format_size
from hiczarr.schema.classify import working_resolution
from hiczarr.schema.impute import coarser_resolution, require_two_bins
from hiczarr.steps.classify.protocol import Source

if TYPE_CHECKING:
    from hiczarr.classifiers.predictions import Scores
    from hiczarr.execution.job import Job
    from hiczarr.schema.classify import ClassifyParameters
    from hiczarr.steps.classify.protocol import Fit, Problem, Query, StoredModel, Upstream


logger = logging.getLogger(__name__)


def prepare(job: Job, parameters: ClassifyParameters, upstream: Upstream) -> Source:
    whom = "multiview, which reads raw counts; try --model stack"
    upstream.refuse(whom, "embedding", "imputation", "kernel", "components")
    if parameters.embed_together:
        raise InputError(f"--embed-together has no meaning for {whom}.")
    chromosomes = job.store.genome.choice(upstream.chromosomes or AUTOSOMES)
    genome = job.store.genome.choose(chromosomes)
    lengths = [chromosome.length for chromosome in genome.chromosomes]
    asked = coarser_resolution(upstream.resolution, job.store.resolution)
    resolution = working_resolution(lengths, asked)
    require_two_bins(genome, resolution)
    if resolution != asked:
        logger.info(
            "multiview pools this genome's contacts in bins of %s.", format_size(resolution)
        )
    distance = upstream.max_distance
    if distance is not None and distance < resolution:
        raise InputError(
            f"--max-distance {format_size(distance)} is less than one of multiview's bins. "
            f"Give {format_size(resolution)} or more."
        )
    return Source({}, resolution, distance, chromosomes=chromosomes)


def fit(job: Job, problem: Problem) -> Sequence[Fit]:
    from hiczarr.steps.classify.multiview.tasks import fit_splits

    return fit_splits(job, problem)


def apply(job: Job, model: StoredModel, query: Query) -> Scores:
    from hiczarr.steps.classify.multiview.tasks import score_query

    return score_query(job, model, query)


def pools(model: StoredModel) -> bool:
    return model.run.recipe.algorithm > 2


def describe(parameters: ClassifyParameters) -> str:
    return (
        "hiczarr's multiview model, which combines ridge regressions on several views of the raw "
        "counts and also trains on thinned copies of the cells"
    )
