"""Models that classify an embedding's scores: the stack, its base classifiers, and SCANN."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pkgutil import resolve_name

import numpy as np

from hiczarr.classifiers.novelty import Centroids
from hiczarr.classifiers.scores import Scores, Validation
from hiczarr.classifiers.weights import Layer, NetworkWeights, StackWeights, Weights
from hiczarr.schema.classify import ClassifyParameters
from hiczarr.schema.embed import IMPORTED, EmbedParameters
from hiczarr.steps.embed import ensure_embedding, named_embedding
from hiczarr.steps.embeddings.placing import place, refit
from hiczarr.steps.embeddings.planning import named_imputation
from hiczarr.steps.embeddings.result import Embedding
from hiczarr.steps.job import Job
from hiczarr.steps.models.protocol import Fit, Problem, Query, Source, StoredModel, Upstream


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
    kind = _KINDS[parameters.model.name]
    if upstream.embedding is None:
        components = upstream.components or kind.components
        embedding = ensure_embedding(job, _implied_embedding(job, kind, upstream))
    else:
        upstream.refuse(
            "an --embedding that is already made",
            *("imputation", "kernel", "resolution", "max_distance"),
        )
        embedding = named_embedding(job, upstream.embedding)
        components = upstream.components or embedding.scores.shape[1]
    missing, notes = np.empty(0, np.intp), []
    if embedding.parameters.method == IMPORTED:
        missing = np.flatnonzero(np.isnan(refit(job, embedding, [missing])[0]).any(axis=1))
    if not embedding.can_refit:
        notes.append(
            f"The {embedding.parameters.method} embedding cannot be refitted without the held-out "
            "cells, so these scores may be higher than new cells should expect."
        )
    return Source(
        {"projection": [embedding.run]},
        embedding.parameters.resolution or job.store.resolution,
        embedding.parameters.max_distance,
        components=components,
        missing=missing.tolist(),
        notes=notes,
    )


def fit(job: Job, problem: Problem) -> Sequence[Fit]:
    parameters, splits = problem.parameters, [*problem.folds, problem.final]
    embedding = Embedding.of(job.store, problem.source.inputs["projection"][0])
    nobody = np.empty(0, np.intp)
    held_out = [nobody if parameters.embed_together else fold.test for fold in problem.folds]
    tasks = [
        _Task(
            scores[split.train, : parameters.components],
            problem.labels[split.train],
            problem.cells.cis[split.train],
            scores[split.test, : parameters.components],
        )
        for split, scores in zip(splits, refit(job, embedding, [*held_out, nobody]), strict=True)
    ]
    return job.map(
        partial(_fit_split, parameters, problem.classes, job.device),
        tasks,
        label=f"Fitting {parameters.model.name}",
        memory=16 * (tasks[-1].training.nbytes + 4 * len(problem.labels) * problem.classes),
    )


def apply(job: Job, model: StoredModel, query: Query) -> Scores:
    reference = Embedding.of(model.store, model.store.inputs(model.run, "projection")[0])
    features = place(job, reference, query.chromosomes)[:, : model.parameters.components]
    with model.reading_weights():
        weights = _KINDS[model.parameters.model.name].weights.from_arrays(model.weights)
        return Scores(
            weights.logits(features), Centroids.from_arrays(model.weights).novelty(features)
        )


def _implied_embedding(job: Job, kind: Kind, upstream: Upstream) -> EmbedParameters:
    """With no options, the run that `embed --method` makes, of which leading components serve."""
    name = upstream.imputation
    imputation = named_imputation(job.store, name) if name else None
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
