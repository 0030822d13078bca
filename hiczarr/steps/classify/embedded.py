"""Models that classify an embedding's scores: the stack, its base classifiers, and SCANN."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pkgutil import resolve_name

import numpy as np

from hiczarr.classifiers.predictions import Scores, Validation
from hiczarr.classifiers.weights import Centroids, Layer, NetworkWeights, StackWeights, Weights
from hiczarr.execution.job import Job
from hiczarr.schema.classify import ClassifyParameters
from hiczarr.schema.embed import EmbedParameters
from hiczarr.steps.classify.protocol import Fit, Problem, Query, Source, StoredModel, Upstream
from hiczarr.steps.embed import ensure_embedding, named_embedding
from hiczarr.steps.embed.result import Embedding
from hiczarr.steps.embed.transform import refit, transform
from hiczarr.steps.impute import named_imputation

logger = logging.getLogger(__name__)

_NOBODY = np.empty(0, np.intp)


@dataclass(frozen=True)
class Kind:
    estimator: str
    """In `classifiers`. It is imported only to fit."""
    weights: type[Weights]
    embedding: str
    components: int


_KINDS = {
    "stack": Kind("stack:StackClassifier", StackWeights, "kpca", 40),
    "ridge": Kind("linear:RidgeBaseClassifier", Layer, "kpca", 40),
    "logistic": Kind("linear:LogisticBaseClassifier", Layer, "kpca", 40),
    "scann": Kind("scann:ScannClassifier", NetworkWeights, "pca", 50),
}


def prepare(job: Job, parameters: ClassifyParameters, upstream: Upstream) -> Source:
    if upstream.embedding is not None:
        return _named_source(job, upstream.embedding, upstream)
    kind = _KINDS[parameters.model.name]
    embedding = ensure_embedding(job, _implied_embedding(job, kind, upstream))
    return _source(job, embedding, upstream.components or kind.components)


def fit(job: Job, problem: Problem) -> Sequence[Fit]:
    parameters, splits = problem.parameters, [*problem.folds, problem.final]
    embedding = Embedding.of(job.store, problem.source.inputs["projection"][0])
    held_out = [_unseen(problem, fold.test) for fold in problem.folds]
    tasks = [
        _Task(
            scores[split.train, : parameters.components],
            problem.labels[split.train],
            problem.cells.cis[split.train],
            scores[split.test, : parameters.components],
        )
        for split, scores in zip(splits, refit(job, embedding, [*held_out, _NOBODY]), strict=True)
    ]
    return job.map(
        partial(_fit_split, parameters, problem.classes, job.device),
        tasks,
        label=f"Fitting {parameters.model.name}",
        memory=16 * (tasks[-1].training.nbytes + 4 * len(problem.labels) * problem.classes),
    )


def apply(job: Job, model: StoredModel, query: Query) -> Scores:
    reference = Embedding.of(model.store, model.store.inputs(model.run, "projection")[0])
    features = transform(job, reference, query.chromosomes)[:, : model.parameters.components]
    with model.reading_weights():
        weights = _KINDS[model.parameters.model.name].weights.from_arrays(model.weights)
        logits = weights.logits(features).reshape(len(features), len(model.card.classes))
        return Scores(logits, Centroids.from_arrays(model.weights).novelty(features))


def _unseen(problem: Problem, test: np.ndarray) -> np.ndarray:
    """The cells that a fold's embedding is fitted without: a donor's unlabelled ones too."""
    cells, column = problem.cells, problem.parameters.folds_from
    if problem.parameters.embed_together:
        return _NOBODY
    return test if column is None else cells.groups(column)[cells.column(column)[test[0]]]


def _source(job: Job, embedding: Embedding, components: int | None) -> Source:
    own = embedding.parameters
    resolution = own.resolution or job.store.resolution
    return Source({"projection": [embedding.run]}, resolution, own.max_distance, components)


def _named_source(job: Job, name: str, upstream: Upstream) -> Source:
    whom = "an --embedding that is already made"
    upstream.refuse(whom, "imputation", "kernel", "resolution", "max_distance")
    embedding = named_embedding(job, name)
    available = embedding.scores.shape[1]
    if (upstream.components or 0) > available:
        logger.info("The embedding %s has only %d components; using them all.", name, available)
    source = _source(job, embedding, min(upstream.components or available, available))
    if embedding.can_refit:
        return source
    (scores,) = refit(job, embedding, [_NOBODY])
    note = (
        f"The {embedding.parameters.method} embedding cannot be refitted without the held-out "
        "cells, so these scores may be higher than new cells should expect."
    )
    missing = np.flatnonzero(np.isnan(scores).any(axis=1)).tolist()
    return replace(source, missing=missing, notes=[note])


def _implied_embedding(job: Job, kind: Kind, upstream: Upstream) -> EmbedParameters:
    """With no options, the run that `embed --method` makes, of which leading components serve."""
    name, sizes = upstream.imputation, (upstream.resolution, upstream.max_distance)
    imputation = named_imputation(job.store, name, *sizes) if name else None
    method = "kpca" if upstream.kernel else kind.embedding
    parameters = EmbedParameters.given(
        method=method,
        components=upstream.components,
        kernel=upstream.kernel,
        imputation=imputation,
        resolution=upstream.resolution,
        max_distance=upstream.max_distance,
    )
    usual = EmbedParameters.model_fields["components"].default
    return parameters.model_copy(update={"components": max(usual, parameters.components)})


@dataclass(frozen=True)
class _Task:
    training: np.ndarray
    labels: np.ndarray
    depths: np.ndarray
    test: np.ndarray


def _fit_split(parameters: ClassifyParameters, classes: int, device: str, task: _Task) -> Fit:
    seen, labels = np.unique(task.labels, return_inverse=True)
    centroids = Centroids.fit(task.training, labels)

    def scores(features: np.ndarray, logits: np.ndarray | float) -> Scores:
        widened = np.full((len(features), classes), -np.inf)
        widened[:, seen] = logits
        return Scores(widened, centroids.novelty(features))

    if len(seen) == 1:
        return Fit(
            scores(task.test, 0), Validation(scores(task.training, 0), task.labels, task.depths)
        )
    settings = parameters.model.model_dump(exclude={"name"})
    estimator = resolve_name(f"hiczarr.classifiers.{_KINDS[parameters.model.name].estimator}")(
        **settings, random_state=parameters.seed
    )
    if "device" in estimator.get_params():
        estimator.set_params(device=device)
    weights, held = estimator.fit(task.training, labels).weights_, estimator.held_out_
    return Fit(
        scores(task.test, weights.logits(task.test)),
        Validation(
            scores(task.training[held.rows], held.logits),
            task.labels[held.rows],
            task.depths[held.rows],
        ),
        weights.arrays() | centroids.arrays(),
        getattr(estimator, "curves_", None),
    )
